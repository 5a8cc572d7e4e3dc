//! Assigns shared and private arrays addresses in the thread's workspace.
//!
//! The lanes' copies of a private array are interleaved, so that a uniform index gives a contiguous access:
//!
//! ```text
//! load shared a[i]    =>   load a.start + i * size
//! load private a[i]   =>   load a.start + (i * lanes + lane) * size
//! ```

use rustc_hash::FxHashMap;

use super::nest::LoopNest;
use crate::abi::entry::LINE_BYTES;
use crate::analysis::effects::used_allocations;
use crate::ir::*;

/// Replaces cell indices with addresses, and returns the bytes of private memory that one subgroup needs. Accesses that
/// already have an address are left alone.
pub fn assign_addresses(function: &mut Function, allocs: &Allocations, nest: &LoopNest) -> u64 {
    let mut unplaced = Vec::new();
    walk_insts(&function.body, &mut |inst| unplaced.extend(indexed_allocation(inst)));
    let (shared, private): (Vec<_>, Vec<_>) = used_allocations(&function.body)
        .into_iter()
        .filter(|alloc| unplaced.contains(alloc))
        .partition(|&alloc| allocs[alloc].shared);
    let lanes = i64::from(nest.lanes);
    let subgroup_bytes = |alloc| (allocs.bytes(&[alloc], |_| 0) * lanes as u64).next_multiple_of(LINE_BYTES);
    let private_bytes: u64 = private.iter().copied().map(subgroup_bytes).sum();
    Builder::rebuild(function, |b, body| {
        let mut starts = FxHashMap::default();
        let mut next = nest.shared;
        for alloc in shared {
            starts.insert(alloc, next);
            let bytes = shared_bytes(b, allocs, alloc);
            next = b.add(next, bytes);
        }
        let earlier = b.mul(nest.frame, Value::i64(private_bytes as i64));
        next = b.add(nest.private, earlier);
        for alloc in private {
            let lane = nest.lane(b);
            let own = b.mul(lane, Value::i64(allocs[alloc].cell.size().into()));
            starts.insert(alloc, b.add(next, own));
            next = b.add(next, Value::i64(subgroup_bytes(alloc) as i64));
        }
        b.expand(body, &mut |b, mut inst| {
            if let Some(alloc) = indexed_allocation(&inst) {
                let step = i64::from(allocs[alloc].cell.size()) * if allocs[alloc].shared { 1 } else { lanes };
                let cell = b.convert(inst.args[0], Sign::Unsigned, Type::I64);
                let offset = b.mul(cell, Value::i64(step));
                inst.args[0] = b.add(starts[&alloc], offset);
            }
            b.push(inst);
        });
    });
    private_bytes
}

/// The allocation that an instruction accesses, if it still does so by cell index.
fn indexed_allocation(inst: &Inst) -> Option<Allocation> {
    inst.op.access()?.space.alloc().filter(|_| inst.args[0].ty() != Type::Ptr)
}

fn shared_bytes(b: &mut Builder, allocs: &Allocations, alloc: Allocation) -> Value {
    let cells = match allocs.measure(Input::AllocationLength(alloc), |_| None) {
        Some(cells) => Value::i64(cells as i64),
        None => b.input(Input::AllocationLength(alloc), Type::I64),
    };
    let bytes = b.mul(cells, Value::i64(allocs[alloc].cell.size().into()));
    let beyond = b.add(bytes, Value::i64(LINE_BYTES as i64 - 1));
    b.and(beyond, Value::i64(-(LINE_BYTES as i64)))
}

//! Gives shared and private arrays addresses in the thread's workspace.
//!
//! The lanes' copies of a private cell lie side by side, so that a uniform index makes one contiguous access.

use rustc_hash::FxHashMap;

use super::LINE_BYTES;
use super::nest::Nest;
use crate::ir::*;
use crate::passes::require::used_roots;
use crate::roots::Roots;

/// Gives the private bytes of one subgroup. An access that has an address already keeps it.
pub fn address(function: &mut Function, roots: &Roots, nest: &Nest) -> u64 {
    let mut unplaced = Vec::new();
    walk_insts(&function.body, &mut |inst| unplaced.extend(root_of(inst)));
    let (shared, private): (Vec<_>, Vec<_>) = used_roots(&function.body)
        .into_iter()
        .filter(|root| unplaced.contains(root))
        .partition(|&root| roots[root].shared);
    let lanes = i64::from(nest.lanes);
    let private_bytes: u64 = private.iter().map(|&root| padded(roots.bytes(&[root], |_| 0) * lanes as u64)).sum();
    Builder::rebuild(function, |b, body| {
        let mut starts = FxHashMap::default();
        let mut next = nest.shared;
        for root in shared {
            starts.insert(root, next);
            let bytes = shared_bytes(b, roots, root);
            next = b.add(next, bytes);
        }
        let earlier = b.mul(nest.frame, Value::i64(private_bytes as i64));
        next = b.add(nest.private, earlier);
        for root in private {
            let lane = nest.lane(b);
            let own = b.mul(lane, Value::i64(roots[root].cell.size().into()));
            starts.insert(root, b.add(next, own));
            next = b.add(next, Value::i64(padded(roots.bytes(&[root], |_| 0) * lanes as u64) as i64));
        }
        b.expand(body, &mut |b, mut inst| {
            if let Some(root) = root_of(&inst) {
                let step = i64::from(roots[root].cell.size()) * if roots[root].shared { 1 } else { lanes };
                let cell = b.convert(inst.args[0], Sign::Unsigned, Type::I64);
                let offset = b.mul(cell, Value::i64(step));
                inst.args[0] = b.add(starts[&root], offset);
            }
            b.push(inst);
        });
    });
    private_bytes
}

fn root_of(inst: &Inst) -> Option<Root> {
    inst.op.access()?.space.root().filter(|_| inst.args[0].ty() != Type::Ptr)
}

fn padded(bytes: u64) -> u64 {
    bytes.next_multiple_of(LINE_BYTES)
}

fn shared_bytes(b: &mut Builder, roots: &Roots, root: Root) -> Value {
    let cells = match roots.measure(Input::RootLength(root), |_| None) {
        Some(cells) => Value::i64(cells as i64),
        None => b.input(Input::RootLength(root), Type::I64),
    };
    let bytes = b.mul(cells, Value::i64(roots[root].cell.size().into()));
    let beyond = b.add(bytes, Value::i64(LINE_BYTES as i64 - 1));
    b.and(beyond, Value::i64(-(LINE_BYTES as i64)))
}

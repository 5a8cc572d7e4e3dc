//! Builds the float atomics that a device lacks from integer ones, by compare-and-swap.
//!
//! Shared memory cannot be viewed as another type, so an array that needs that holds integers throughout.

use crate::abi::target::{Feature, Target};
use crate::ir::*;

pub fn expand(function: &mut Function, allocs: &mut Allocations, target: &Target) {
    let is_emulated = |op: &Op| match op {
        Op::Atomic(atomic, access, _) => access.storage.register().is_float() && !is_native(*atomic, *access, target),
        _ => false,
    };
    walk_insts(&function.body, &mut |inst| {
        if let Some(alloc) = inst.op.access().and_then(|access| access.space.alloc()).filter(|_| is_emulated(&inst.op))
        {
            allocs[alloc].cell = Storage::integer(allocs[alloc].cell.size());
        }
    });
    Builder::rebuild(function, |b, body| {
        b.expand(body, &mut |b, inst| {
            let is_retyped =
                |access: Access| access.space.alloc().is_some_and(|alloc| allocs[alloc].cell != access.storage);
            match inst.op.access() {
                Some(access) if is_retyped(access) || is_emulated(&inst.op) => on_bits(b, &inst, access),
                _ => b.push(inst),
            }
        });
    });
}

/// Whether the device has an instruction for an atomic.
pub fn is_native(atomic: Atomic, access: Access, target: &Target) -> bool {
    match (access.storage, access.space) {
        (Storage::F32 | Storage::F64, _) => atomic == Atomic::Add && target.has(native_add(access)),
        (Storage::I64, Space::Shared(_)) => target.has(Feature::SharedAtomic64),
        (Storage::I64, _) => target.has(Feature::GlobalAtomic64),
        _ => true,
    }
}

fn native_add(access: Access) -> Feature {
    match (access.space, access.storage) {
        (Space::Shared(_), Storage::F32) => Feature::SharedAtomicAddF32,
        (Space::Shared(_), _) => Feature::SharedAtomicAddF64,
        (_, Storage::F32) => Feature::GlobalAtomicAddF32,
        _ => Feature::GlobalAtomicAddF64,
    }
}

fn on_bits(b: &mut Builder, inst: &Inst, access: Access) {
    let access = Access { storage: Storage::integer(access.storage.size()), ..access };
    let ty = access.storage.register();
    let op = match inst.op {
        Op::Atomic(atomic @ (Atomic::Add | Atomic::Min(_) | Atomic::Max(_)), _, ordering) => {
            return swap_until_done(b, inst, atomic, access, ordering);
        }
        Op::Atomic(atomic, _, ordering) => Op::Atomic(atomic, access, ordering),
        Op::Load(_) => Op::Load(access),
        _ => Op::Store(access),
    };
    let mut args = inst.args.clone();
    args[1..].iter_mut().for_each(|value| *value = b.bitcast(*value, ty));
    let results = b.multiple(op, &args, &vec![ty; inst.results.len()]);
    inst.results.iter().zip(results).for_each(|(&result, bits)| b.define(result, bits));
}

fn swap_until_done(b: &mut Builder, inst: &Inst, atomic: Atomic, access: Access, ordering: Ordering) {
    let (place, operand, ty) = (inst.args[0], inst.args[1], access.storage.register());
    let (seen, label) = (b.var(ty), b.label());
    let first = b.typed(Op::Atomic(Atomic::Load, access, Ordering::relaxed(ordering.scope)), &[place], ty);
    b.set(seen, first);
    let attempt = b.nested(|b| {
        let expected = b.get(seen);
        let old = b.bitcast(expected, operand.ty());
        let new = match atomic {
            Atomic::Add => b.add(old, operand),
            _ => {
                let beats = if matches!(atomic, Atomic::Min(_)) { b.lt(operand, old) } else { b.lt(old, operand) };
                b.select(beats, operand, old)
            }
        };
        let new = b.bitcast(new, ty);
        // Most attempts at a minimum or a maximum change nothing. An update that orders memory must be made even so.
        if ordering.is_relaxed() {
            let is_same = b.eq(new, expected);
            b.when(is_same, |b| b.exit(label));
        }
        let found = b.typed(Op::Atomic(Atomic::CompareExchange, access, ordering), &[place, expected, new], ty);
        b.set(seen, found);
        let swapped = b.eq(found, expected);
        b.when(swapped, |b| b.exit(label));
    });
    b.repeat(label, None, attempt);
    let old = b.get(seen);
    b.define(inst.results[0], old);
}

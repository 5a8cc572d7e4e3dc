//! Rewrites loads, stores and atomics for a vector of lanes under a mask.
//!
//! Loads and stores get the mask as a last operand, and fast paths for a full mask and for contiguous addresses.
//! Atomics become scalar:
//!
//! ```text
//! atomic_add p, x   =>   atomic_add p, sum(x)                              if p is uniform and x is an integer
//!                        for each active lane k { atomic_add p[k], x[k] }  otherwise
//! ```

use super::shapes::{Shape, Shapes};
use super::subgroups;
use crate::ir::*;

/// How far ahead to prefetch. It is one page, because the CPU's own prefetcher stops at each page boundary.
const PREFETCH_BYTES: i64 = 4096;

/// Prefetches ahead of a contiguous global access. The access must be outside the kernel's loops, so that later
/// subgroups continue where it ends.
pub fn prefetch(b: &mut Builder, address: Value, access: Access, shapes: &Shapes) {
    if matches!(access.space, Space::Global(_))
        && shapes.of_value(address) == Shape::Linear(access.storage.size().into())
    {
        let ahead = b.add(address, Value::i64(PREFETCH_BYTES));
        b.effect(Op::Prefetch, &[ahead]);
    }
}

/// Emits a masked load or store, and returns the result of a load.
pub fn load_or_store(
    b: &mut Builder,
    inst: &Inst,
    access: Access,
    shapes: &Shapes,
    mask: Value,
    has_fast_paths: bool,
) -> Option<Value> {
    let (address, stored, size) = (inst.args[0], inst.args.get(1).copied(), i64::from(access.storage.size()));
    let load = |b: &mut Builder, address, mask| b.typed(Op::Load(access), &[address, mask], access.storage.register());
    let masked = |b: &mut Builder, address, mask| {
        let Some(value) = stored else { return Some(load(b, address, mask)) };
        b.effect(inst.op.clone(), &[address, value, mask]);
        None
    };
    // Test for a full mask, because some CPUs do not prefetch for masked accesses.
    let contiguous = |b: &mut Builder, address| {
        if mask == Value::TRUE {
            return masked(b, address, mask);
        }
        let is_full = subgroups::all(b, mask, Value::TRUE);
        let is_full = b.op(Op::Likely, &[is_full]);
        b.either(is_full, |b, is_full| masked(b, address, if is_full { Value::TRUE } else { mask }))
    };
    match shapes.of_value(address) {
        // No other thread sees private memory, so load, blend and store without a mask. LLVM can then promote the array
        // to registers.
        Shape::Linear(stride) if stride == size && matches!(access.space, Space::Private(_)) => {
            let old = load(b, address, Value::TRUE);
            let Some(value) = stored else { return Some(old) };
            let blend = b.select(mask, value, old);
            b.effect(inst.op.clone(), &[address, blend, Value::TRUE]);
            None
        }
        _ if !has_fast_paths => masked(b, address, mask),
        Shape::Linear(stride) if stride == size => contiguous(b, address),
        Shape::Likely(stride) if stride == size || stride == 0 && stored.is_none() => {
            let (linear, is_linear) = linearise(b, address, stride, mask);
            b.either(is_linear, |b, is_linear| match (is_linear, stride) {
                (true, 0) => masked(b, linear, mask),
                (true, _) => contiguous(b, linear),
                (false, _) => masked(b, address, mask),
            })
        }
        _ => masked(b, address, mask),
    }
}

/// Returns the linear address that has this stride and matches the first active lane, and a condition that is true if
/// it matches every active lane.
fn linearise(b: &mut Builder, address: Value, stride: i64, mask: Value) -> (Value, Value) {
    let (first, own) = (subgroups::first_lane(b, mask), b.work_id(Id::SubgroupLane, Type::I64));
    let (start, first) = (subgroups::shuffle(b, address, first), b.convert(first, Sign::Unsigned, Type::I64));
    let distance = b.sub(own, first);
    let offset = b.mul(distance, Value::i64(stride));
    let linear = b.add(start, offset);
    let [expected, actual] = [linear, address].map(|address| b.bitcast(address, Type::I64));
    let agrees = b.eq(expected, actual);
    (linear, subgroups::all(b, agrees, mask))
}

/// Emits an atomic as scalar atomics, and returns the old value if `is_used`.
pub fn atomic(b: &mut Builder, inst: &Inst, is_used: bool, shapes: &Shapes, width: u32, mask: Value) -> Option<Value> {
    let scalar = |b: &mut Builder, args: &[Value]| {
        let types: Vec<_> = inst.results.iter().map(|temp| temp.ty).collect();
        b.multiple(inst.op.clone(), args, &types).first().copied()
    };
    let is_uniform = shapes.is_uniform(inst.args[0]);
    let combination = match inst.op {
        Op::Atomic(Atomic::Load, ..) if is_uniform => return scalar(b, &inst.args),
        Op::Atomic(Atomic::Add, ..) => Some(Combine::Sum),
        Op::Atomic(Atomic::Min(sign), ..) => Some(Combine::Min(sign)),
        Op::Atomic(Atomic::Max(sign), ..) => Some(Combine::Max(sign)),
        _ => None,
    };
    // Integer sums, minima and maxima do not depend on order, so reduce across the lanes and do a single atomic.
    if let Some(how) = combination.filter(|_| is_uniform && !is_used && inst.args[1].ty().is_integer()) {
        let total = subgroups::combine(b, how, Scan::Reduce, inst.args[1], width, mask);
        return scalar(b, &[inst.args[0], total]).and(None);
    }
    let result = inst.results.first().filter(|_| is_used).map(|temp| b.var(temp.ty));
    result.into_iter().for_each(|var| b.set(var, Value::zero(var.ty)));
    let (pending, label, active) = (b.var(Type::I64), b.label(), subgroups::bits(b, mask));
    b.set(pending, active);
    let iteration = b.nested(|b| {
        let bits = b.get(pending);
        let lane = subgroups::lowest(b, bits);
        let args: Values = inst.args.iter().map(|&arg| subgroups::shuffle(b, arg, lane)).collect();
        if let Some((old, var)) = scalar(b, &args).zip(result) {
            let own = b.work_id(Id::SubgroupLane, Type::I32);
            let (is_own, others) = (b.eq(own, lane), b.get(var));
            let blend = b.select(is_own, old, others);
            b.set(var, blend);
        }
        let less = b.sub(bits, Value::i64(1));
        let rest = b.and(bits, less);
        b.set(pending, rest);
        let is_done = b.eq(rest, Value::i64(0));
        b.when(is_done, |b| b.exit(label));
    });
    b.repeat(label, None, iteration);
    result.map(|var| b.get(var))
}

/// Turns an atomic on shared memory into a load and a store, which is safe because one thread runs the whole group.
pub fn without_shared_atomics(b: &mut Builder, inst: Inst) {
    let Op::Atomic(atomic, access @ Access { space: Space::Shared(_), .. }, _) = inst.op else { return b.push(inst) };
    let old = b.typed(Op::Load(access), &inst.args[..1], access.storage.register());
    inst.results.iter().for_each(|&temp| b.define(temp, old));
    let op = match atomic {
        Atomic::Load => return,
        Atomic::Store | Atomic::Exchange => return b.effect(Op::Store(access), &inst.args),
        Atomic::CompareExchange => {
            let is_expected = b.eq(old, inst.args[1]);
            return b.when(is_expected, |b| b.effect(Op::Store(access), &[inst.args[0], inst.args[2]]));
        }
        _ if let Some(op) = atomic.combination(access.storage) => op,
        // `lower-atomics` has expanded the minima and maxima of floats.
        _ => return b.push(inst),
    };
    let new = b.op(op, &[old, inst.args[1]]);
    b.effect(Op::Store(access), &[inst.args[0], new]);
}

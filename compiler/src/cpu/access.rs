//! Memory accesses by several lanes at once. Afterwards every atomic is one of single values.

use super::shapes::{Shape, Shapes};
use super::subgroups;
use crate::ir::*;

/// A processor's own prefetcher stops at the end of each page.
const PREFETCH_BYTES: i64 = 4096;

/// For an access outside the kernel's loops, which the subgroups after this one will carry on.
pub fn prefetch(b: &mut Builder, place: Value, access: Access, shapes: &Shapes) {
    if matches!(access.space, Space::Global(_)) && shapes.of_value(place) == Shape::Linear(access.storage.size().into())
    {
        let ahead = b.add(place, Value::i64(PREFETCH_BYTES));
        b.effect(Op::Prefetch, &[ahead]);
    }
}

/// Gives the result of a load.
pub fn plain(
    b: &mut Builder,
    inst: &Inst,
    access: Access,
    shapes: &Shapes,
    mask: Value,
    has_fast_paths: bool,
) -> Option<Value> {
    let (place, stored, size) = (inst.args[0], inst.args.get(1).copied(), i64::from(access.storage.size()));
    let load = |b: &mut Builder, place, mask| b.typed(Op::Load(access), &[place, mask], access.storage.register());
    let masked = |b: &mut Builder, place, mask| {
        let Some(value) = stored else { return Some(load(b, place, mask)) };
        b.effect(inst.op.clone(), &[place, value, mask]);
        None
    };
    // Even processors that have masked accesses may not prefetch for them.
    let adjacent = |b: &mut Builder, place| {
        if mask == Value::TRUE {
            return masked(b, place, mask);
        }
        let is_full = subgroups::all(b, mask, Value::TRUE);
        let is_full = b.op(Op::Likely, &[is_full]);
        b.either(is_full, |b, is_full| masked(b, place, if is_full { Value::TRUE } else { mask }))
    };
    match shapes.of_value(place) {
        // No other thread has this memory, and with no mask LLVM can keep it in registers.
        Shape::Linear(stride) if stride == size && matches!(access.space, Space::Private(_)) => {
            let old = load(b, place, Value::TRUE);
            let Some(value) = stored else { return Some(old) };
            let blend = b.select(mask, value, old);
            b.effect(inst.op.clone(), &[place, blend, Value::TRUE]);
            None
        }
        _ if !has_fast_paths => masked(b, place, mask),
        Shape::Linear(stride) if stride == size => adjacent(b, place),
        Shape::Likely(stride) if stride == size || stride == 0 && stored.is_none() => {
            let (linear, is_linear) = straighten(b, place, stride, mask);
            b.either(is_linear, |b, is_linear| match (is_linear, stride) {
                (true, 0) => masked(b, linear, mask),
                (true, _) => adjacent(b, linear),
                (false, _) => masked(b, place, mask),
            })
        }
        _ => masked(b, place, mask),
    }
}

/// The place that has this stride and is right for the first active lane, and whether it is right for the others.
fn straighten(b: &mut Builder, place: Value, stride: i64, mask: Value) -> (Value, Value) {
    let (first, own) = (subgroups::first_lane(b, mask), b.work_id(Id::SubgroupLane, Type::I64));
    let (start, first) = (subgroups::shuffle(b, place, first), b.convert(first, Sign::Unsigned, Type::I64));
    let distance = b.sub(own, first);
    let offset = b.mul(distance, Value::i64(stride));
    let linear = b.add(start, offset);
    let [expected, actual] = [linear, place].map(|address| b.bitcast(address, Type::I64));
    let agrees = b.eq(expected, actual);
    (linear, subgroups::all(b, agrees, mask))
}

/// Gives the old value, if it is used.
pub fn atomic(b: &mut Builder, inst: &Inst, is_used: bool, shapes: &Shapes, width: u32, mask: Value) -> Option<Value> {
    let single = |b: &mut Builder, args: &[Value]| {
        let types: Vec<_> = inst.results.iter().map(|temp| temp.ty).collect();
        b.multiple(inst.op.clone(), args, &types).first().copied()
    };
    let is_one_place = shapes.is_uniform(inst.args[0]);
    let combination = match inst.op {
        Op::Atomic(Atomic::Load, ..) if is_one_place => return single(b, &inst.args),
        Op::Atomic(Atomic::Add, ..) => Some(Combine::Sum),
        Op::Atomic(Atomic::Min(sign), ..) => Some(Combine::Min(sign)),
        Op::Atomic(Atomic::Max(sign), ..) => Some(Combine::Max(sign)),
        _ => None,
    };
    // Integers give the same result in any order, so they can meet before they go to memory.
    if let Some(how) = combination.filter(|_| is_one_place && !is_used && inst.args[1].ty().is_integer()) {
        let total = subgroups::combine(b, how, Scan::Reduce, inst.args[1], width, mask);
        return single(b, &[inst.args[0], total]).and(None);
    }
    let result = inst.results.first().filter(|_| is_used).map(|temp| b.var(temp.ty));
    result.into_iter().for_each(|var| b.set(var, Value::zero(var.ty)));
    let (pending, label, active) = (b.var(Type::I64), b.label(), subgroups::bits(b, mask));
    b.set(pending, active);
    let turn = b.nested(|b| {
        let bits = b.get(pending);
        let lane = subgroups::lowest(b, bits);
        let args: Values = inst.args.iter().map(|&arg| subgroups::shuffle(b, arg, lane)).collect();
        if let Some((old, var)) = single(b, &args).zip(result) {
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
    b.repeat(label, None, turn);
    result.map(|var| b.get(var))
}

/// One thread runs a whole group, so an atomic in shared memory is a load and a store.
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
        Atomic::Add => Op::Add,
        Atomic::Min(sign) => Op::Min(sign),
        Atomic::Max(sign) => Op::Max(sign),
        Atomic::And => Op::And,
        Atomic::Or => Op::Or,
        Atomic::Xor => Op::Xor,
    };
    let new = b.op(op, &[old, inst.args[1]]);
    b.effect(Op::Store(access), &[inst.args[0], new]);
}

//! Expands subgroup operations into two primitives that ignore the mask: `Ballot`, which returns a 64-bit integer with
//! one bit for each lane, and `Shuffle`.
//!
//! ```text
//! any(c)   =>   ballot(mask & c) != 0
//! ```

use crate::ir::*;

pub fn bits(b: &mut Builder, condition: Value) -> Value {
    b.typed(Op::Subgroup(Subgroup::Ballot), &[condition], Type::I64)
}

pub fn any(b: &mut Builder, condition: Value) -> Value {
    let bits = bits(b, condition);
    b.ne(bits, Value::i64(0))
}

/// Whether a condition holds in every active lane.
pub fn all(b: &mut Builder, condition: Value, mask: Value) -> Value {
    let fails = b.not(condition);
    let fails = b.and(mask, fails);
    let any_fails = any(b, fails);
    b.not(any_fails)
}

pub fn shuffle(b: &mut Builder, value: Value, lane: Value) -> Value {
    b.op(Op::Subgroup(Subgroup::Shuffle), &[value, lane])
}

/// The index of the lowest set bit. `bits` must not be zero.
pub fn lowest(b: &mut Builder, bits: Value) -> Value {
    let (less, clear) = (b.sub(bits, Value::i64(1)), b.not(bits));
    let below = b.and(less, clear);
    let count = b.math(Math::BitCount, &[below]);
    b.convert(count, Sign::Unsigned, Type::I32)
}

pub fn first_lane(b: &mut Builder, mask: Value) -> Value {
    let bits = bits(b, mask);
    lowest(b, bits)
}

pub fn expand(b: &mut Builder, inst: &Inst, operation: Subgroup, width: u32, mask: Value) {
    let value = match operation {
        Subgroup::Shuffle => return b.push(inst.clone()),
        // The lanes of a vector run in step.
        Subgroup::Barrier => return,
        Subgroup::Ballot => {
            let holds = b.and(mask, inst.args[0]);
            let low = bits(b, holds);
            let words = [low, b.op(Op::Shr(Sign::Unsigned), &[low, Value::i64(32)]), Value::i64(0), Value::i64(0)];
            for (&temp, word) in inst.results.iter().zip(words) {
                let word = b.convert(word, Sign::Unsigned, Type::I32);
                b.define(temp, word);
            }
            return;
        }
        Subgroup::Elect => {
            let (own, first) = (b.work_id(Id::SubgroupLane, Type::I32), first_lane(b, mask));
            b.eq(own, first)
        }
        Subgroup::Any => {
            let holds = b.and(mask, inst.args[0]);
            any(b, holds)
        }
        Subgroup::All => all(b, inst.args[0], mask),
        Subgroup::BroadcastFirst => {
            let first = first_lane(b, mask);
            shuffle(b, inst.args[0], first)
        }
        Subgroup::Combine(how, scan) => combine(b, how, scan, inst.args[0], width, mask),
    };
    b.define(inst.results[0], value);
}

/// Emits a reduction or a scan as a Hillis-Steele scan, which doubles the distance between lanes at each step.
pub fn combine(b: &mut Builder, how: Combine, scan: Scan, value: Value, width: u32, mask: Value) -> Value {
    let (identity, own) = (identity(how, value.ty()), b.work_id(Id::SubgroupLane, Type::I32));
    let earlier = |b: &mut Builder, value: Value, distance: i32| {
        let (lane, exists) = (b.sub(own, Value::i32(distance)), b.le(Value::i32(distance), own));
        let lane = b.select(exists, lane, own);
        let found = shuffle(b, value, lane);
        b.select(exists, found, identity)
    };
    // Minimum and maximum ignore NaNs.
    let is_number = if matches!(how, Combine::Min(_) | Combine::Max(_)) { b.eq(value, value) } else { Value::TRUE };
    let counts = b.and(mask, is_number);
    let mut total = b.select(counts, value, identity);
    for step in 0..width.ilog2() {
        let before = earlier(b, total, 1 << step);
        total = apply(b, how, before, total);
    }
    match scan {
        Scan::Reduce => shuffle(b, total, Value::i32(width as i32 - 1)),
        Scan::Inclusive => total,
        Scan::Exclusive => earlier(b, total, 1),
    }
}

fn identity(how: Combine, ty: Type) -> Value {
    let highest = i64::MAX >> (64 - ty.bits());
    let (float, integer) = match how {
        Combine::Sum => (0.0, 0),
        Combine::Product => (1.0, 1),
        Combine::Min(sign) => (f64::INFINITY, if sign == Sign::Signed { highest } else { -1 }),
        Combine::Max(sign) => (f64::NEG_INFINITY, if sign == Sign::Signed { !highest } else { 0 }),
    };
    if ty.is_float() { Value::float(ty, float) } else { Value::integer(ty, integer) }
}

fn apply(b: &mut Builder, how: Combine, x: Value, y: Value) -> Value {
    let prefers_second = match how {
        Combine::Sum => return b.add(x, y),
        Combine::Product => return b.mul(x, y),
        Combine::Min(sign) => b.compare(Comparison::Lt, sign, y, x),
        Combine::Max(sign) => b.compare(Comparison::Lt, sign, x, y),
    };
    b.select(prefers_second, y, x)
}

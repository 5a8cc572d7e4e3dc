//! Expands Python's integer operations into machine ones, and rounding too where the driver gets it wrong.
//!
//! Only unsigned division is emitted, since Vulkan leaves the signed kinds undefined for negative operands.

use crate::abi::target::{Feature, Target};
use crate::ir::Sign::{Signed, Unsigned};
use crate::ir::*;

pub fn expand(b: &mut Builder, inst: Inst, target: &Target) {
    let value = match (&inst.op, &inst.args[..]) {
        (Op::Hint | Op::Within | Op::Aligned, &[value, ..]) => value,
        (Op::Likely, &[condition]) if target.cpu.is_none() => condition,
        (Op::MayOverlap(..), _) => Value::TRUE,
        (Op::FusableMul, &[x, y]) => b.mul(x, y),
        (Op::Math(Math::MulAdd), args) if !fma_alone_flushes(target, args[0].ty()) => b.math(Math::Fma, args),
        (&Op::Div(sign), &[x, y]) => divide(b, sign, x, y),
        (&Op::Mod(sign), &[x, y]) => modulo(b, sign, x, y),
        (Op::RangeLength, &[start, stop, step]) => range_length(b, start, stop, step),
        (Op::RangeItem, &[start, _, step, index]) => {
            let distance = b.mul(index, step);
            b.add(start, distance)
        }
        (Op::WrapIndex, &[index, extent]) => {
            let (is_negative, wrapped) = (b.lt(index, Value::zero(index.ty())), b.add(index, extent));
            b.select(is_negative, wrapped, index)
        }
        (&Op::Math(math @ (Math::Floor | Math::Ceil | Math::Trunc | Math::RoundEven)), &[x])
            if !target.has(if x.ty() == Type::F32 { Feature::ExactRounding32 } else { Feature::ExactRounding64 }) =>
        {
            round(b, math, x)
        }
        (Op::Opaque, &[value]) => opaque(b, value),
        _ => return b.push(inst),
    };
    b.define(inst.results[0], value);
}

pub fn opaque(b: &mut Builder, value: Value) -> Value {
    let bits = b.bitcast(value, value.ty().integer());
    let zero = b.input(Input::Zero, bits.ty());
    let hidden = b.xor(bits, zero);
    b.bitcast(hidden, value.ty())
}

/// Whether the `Fma` instruction flushes subnormals that a product and a sum keep. Those two are then written apart,
/// and left for the driver to fuse.
pub fn fma_alone_flushes(target: &Target, ty: Type) -> bool {
    let [others, fma] = if ty == Type::F32 {
        [Feature::KeepsSubnormals32, Feature::SubnormalFma32]
    } else {
        [Feature::KeepsSubnormals64, Feature::SubnormalFma64]
    };
    target.has(others) && !target.has(fma)
}

/// Adding and subtracting 2^23 (2^52 for float64) rounds to the nearest even. Floor, ceiling and truncation differ
/// from that by at most 1.
fn round(b: &mut Builder, math: Math, x: Value) -> Value {
    let ty = x.ty();
    let (whole, one) =
        (Value::float(ty, if ty == Type::F32 { 2f64.powi(23) } else { 2f64.powi(52) }), Value::float(ty, 1.0));
    let size = b.math(Math::Abs, &[x]);
    let raised = b.add(size, whole);
    let nearest = b.sub(raised, whole);
    let (is_over, is_under) = (b.lt(size, nearest), b.lt(nearest, size));
    let (less, more) = (b.sub(nearest, one), b.add(nearest, one));
    let (inward, outward) = (b.select(is_over, less, nearest), b.select(is_under, more, nearest));
    let is_negative = b.lt(x, Value::zero(ty));
    let rounded = match math {
        Math::Floor => b.select(is_negative, outward, inward),
        Math::Ceil => b.select(is_negative, inward, outward),
        Math::Trunc => inward,
        _ => nearest,
    };
    let [bits, rounded] = [x, rounded].map(|value| b.bitcast(value, ty.integer()));
    let sign = b.and(bits, Value::integer(ty.integer(), -1 << (ty.bits() - 1)));
    let signed = b.or(rounded, sign);
    let (signed, has_fraction) = (b.bitcast(signed, ty), b.lt(size, whole));
    b.select(has_fraction, signed, x)
}

/// The base-2 logarithm of a constant power of two.
fn exponent(divisor: Value) -> Option<Value> {
    let power = divisor.known().filter(|&value| value > 0 && value.count_ones() == 1)?;
    Some(Value::integer(divisor.ty(), power.ilog2().into()))
}

fn magnitude(b: &mut Builder, value: Value) -> Value {
    let negated = b.sub(Value::zero(value.ty()), value);
    b.max(value, negated)
}

fn divide(b: &mut Builder, sign: Sign, x: Value, y: Value) -> Value {
    let (zero, one) = (Value::zero(x.ty()), Value::integer(x.ty(), 1));
    if let Some(exponent) = exponent(y) {
        return b.op(Op::Shr(sign), &[x, exponent]);
    }
    if sign == Unsigned {
        let divisor = b.op(Op::Max(Unsigned), &[y, one]);
        return b.op(Op::Div(Unsigned), &[x, divisor]);
    }
    // With operands of opposite signs, the quotient is the complement of `(|x| - 1) / |y|`.
    let opposite = match y.known() {
        Some(1..) => b.lt(x, zero),
        _ => {
            let signs = b.xor(x, y);
            let (differ, is_nonzero) = (b.lt(signs, zero), b.ne(x, zero));
            b.and(differ, is_nonzero)
        }
    };
    let flip = b.select(opposite, Value::integer(x.ty(), -1), zero);
    let (dividend, divisor) = (magnitude(b, x), magnitude(b, y));
    let dividend = b.add(dividend, flip);
    let quotient = divide(b, Unsigned, dividend, divisor);
    b.xor(quotient, flip)
}

fn modulo(b: &mut Builder, sign: Sign, x: Value, y: Value) -> Value {
    if exponent(y).is_some() {
        let mask = b.sub(y, Value::integer(y.ty(), 1));
        return b.and(x, mask);
    }
    let is_zero = b.eq(y, Value::zero(y.ty()));
    let divisor = b.select(is_zero, Value::integer(y.ty(), 1), y);
    let quotient = divide(b, sign, x, y);
    let whole = b.mul(quotient, divisor);
    b.sub(x, whole)
}

fn range_length(b: &mut Builder, start: Value, stop: Value, step: Value) -> Value {
    let (ty, zero, one) = (start.ty(), Value::zero(start.ty()), Value::integer(start.ty(), 1));
    if (start, step) == (zero, one) {
        return b.op(Op::Max(Signed), &[stop, zero]);
    }
    let forward = b.le(zero, step);
    let (low, high) = (b.select(forward, start, stop), b.select(forward, stop, start));
    let mut length = b.sub(high, low);
    let stride = magnitude(b, step);
    if stride != one {
        let reach = b.sub(length, one);
        let steps = divide(b, Unsigned, reach, stride);
        length = b.add(steps, one);
    }
    let has_items = b.lt(low, high);
    let length = b.select(has_items, length, zero);
    let overflows = if ty == Type::I64 { b.lt(length, zero) } else { Value::FALSE };
    b.select(overflows, Value::integer(ty, i64::MAX), length)
}

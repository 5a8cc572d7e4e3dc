//! Keeps the driver from rounding one variant of a kernel differently from another.
//!
//! A driver folds an approximate function of constants to other bits than it computes at run time. And where it is left to
//! fuse a product into a sum, it may decline if the product is constant or has several uses. Which values are constant or
//! shared differs between variants, so such operands are hidden from it.
//!
//! ```text
//! a = fmuladd r, r, x; b = fmuladd r, r, y   =>   a = fmuladd r, r, x; b = fmuladd r, r ^ (zero & 1), y
//! ```

use rustc_hash::FxHashMap;

use super::arithmetic::{fma_alone_flushes, opaque};
use crate::abi::target::Target;
use crate::ir::*;

pub fn pin_rounding(function: &mut Function, target: &Target) {
    let is_constant = |args: &[Value]| args.iter().all(|arg| arg.constant().is_some());
    let mut uses: FxHashMap<[Value; 2], i64> = FxHashMap::default();
    Builder::rebuild(function, |b, body| {
        b.expand(body, &mut |b, mut inst| {
            match &inst.op {
                Op::Call(routine) if !routine.is_exact && is_constant(&inst.args) => {
                    inst.args.iter_mut().filter(|arg| arg.ty() != Type::Bool).for_each(|arg| *arg = opaque(b, *arg));
                }
                Op::Math(Math::MulAdd) if fma_alone_flushes(target, inst.args[0].ty()) => {
                    // A constant comes second. Its copies cost the least, since no work-item computes them for itself.
                    inst.args[..2].sort_by_key(|factor| factor.temp().map_or(u32::MAX, |temp| temp.id));
                    let earlier =
                        uses.entry([inst.args[0], inst.args[1]]).or_insert(is_constant(&inst.args[..2]).into());
                    if *earlier > 0 {
                        inst.args[1] = distinct_copy(b, inst.args[1], *earlier);
                    }
                    *earlier += 1;
                }
                _ => {}
            }
            b.push(inst);
        });
    });
}

/// A copy of a float that the driver cannot tell from it, or from a copy with another positive `number`.
fn distinct_copy(b: &mut Builder, value: Value, number: i64) -> Value {
    let ty = value.ty().integer();
    let (bits, zero) = (b.bitcast(value, ty), b.input(Input::Zero, ty));
    let own_zero = b.and(zero, Value::integer(ty, number));
    let copy = b.xor(bits, own_zero);
    b.bitcast(copy, value.ty())
}

//! Fuses a product into the sum that is its only use.
//!
//! ```text
//! p = fusable_mul a, b; s = add p, c   =>   s = fmuladd a, b, c
//! ```

use rustc_hash::FxHashMap;

use crate::abi::target::{Feature, Target};
use crate::ir::*;

pub fn fuse_products(function: &mut Function, target: &Target) {
    let mut products: FxHashMap<u32, ([Value; 2], u32)> = FxHashMap::default();
    walk(&function.body, &mut |stmt| {
        for temp in stmt.operands().iter().filter_map(|operand| operand.temp()) {
            products.entry(temp.id).and_modify(|product| product.1 += 1);
        }
        if let Stmt::Inst(Inst { op: Op::FusableMul, args, results, .. }) = stmt
            && target.has(if results[0].ty == Type::F32 { Feature::FusedFma32 } else { Feature::FusedFma64 })
        {
            products.insert(results[0].id, ([args[0], args[1]], 0));
        }
    });
    products.retain(|_, product| product.1 == 1);
    let factors = |value: Value| products.get(&value.temp()?.id).map(|product| product.0);
    Builder::rebuild(function, |b, body| {
        b.expand(body, &mut |b, inst| {
            let sides = if matches!(inst.op, Op::Add | Op::Sub) { &[0, 1][..] } else { &[] };
            let Some((side, [x, y])) = sides.iter().find_map(|&side| Some((side, factors(inst.args[side])?))) else {
                return b.push(inst);
            };
            let mut args = [x, y, inst.args[1 - side]];
            if inst.op == Op::Sub {
                let subtracted = if side == 0 { 2 } else { 0 };
                args[subtracted] = b.math(Math::Negate, &[args[subtracted]]);
            }
            b.push(Inst { op: Op::Math(Math::MulAdd), args: args.into(), ..inst });
        });
    });
}

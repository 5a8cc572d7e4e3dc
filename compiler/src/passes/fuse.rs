//! Fuses a product into the sum that is its only use.
//!
//! ```text
//! p = fusable_mul a, b; s = add p, c   =>   s = fmuladd a, b, c
//! ```
//!
//! This comes before any pass that depends on the launch, since those change how often a value is used, and every
//! variant must round alike.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::abi::target::{Feature, Target};
use crate::ir::*;

pub fn fuse_products(function: &mut Function, target: &Target) {
    let mut products: FxHashMap<u32, ([Value; 2], u32)> = FxHashMap::default();
    walk(&function.body, &mut |stmt| {
        let is_use = !matches!(stmt, Stmt::Inst(Inst { op: Op::Observe, .. }));
        for temp in stmt.operands().iter().filter_map(|operand| operand.temp()).filter(|_| is_use) {
            products.entry(temp.id).and_modify(|product| product.1 += 1);
        }
        if let Stmt::Inst(Inst { op: Op::FusableMul, args, results, .. }) = stmt
            && target.has(if results[0].ty == Type::F32 { Feature::FusedFma32 } else { Feature::FusedFma64 })
        {
            products.insert(results[0].id, ([args[0], args[1]], 0));
        }
    });
    let invariant = invariant_products(&function.body);
    products.retain(|id, product| product.1 == 1 && !invariant.contains(id));
    let factors = |value: Value| products.get(&value.temp()?.id).map(|product| product.0);
    Builder::rebuild(function, |b, body| {
        b.expand(body, &mut |b, inst| {
            if inst.op == Op::Observe {
                // A driver would not fuse a product that it can see another use of.
                let own = factors(inst.args[0]).map_or(inst.args[0], |[x, y]| {
                    let hidden = b.multiple(Op::Opaque, &[x], &[x.ty()])[0];
                    b.mul(hidden, y)
                });
                return b.define(inst.results[0], own);
            }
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
    super::remove_dead(function);
}

/// The products that are the same in each iteration of the innermost loop around them. A driver may hoist such a product,
/// and so round it, in one variant and not in another.
fn invariant_products(body: &[Stmt]) -> FxHashSet<u32> {
    let mut invariant = FxHashSet::default();
    walk(body, &mut |stmt| {
        let Stmt::Loop { counter, body, .. } = stmt else { return };
        let mut varying: FxHashSet<_> =
            assigned(body).iter().map(|var| var.id).chain(counter.map(|counter| counter.0.id)).collect();
        let mut stored = Vec::new();
        walk_insts(body, &mut |inst| stored.extend(inst.op.written()));
        walk(body, &mut |inner| match inner {
            Stmt::Inst(inst) => {
                let is_source = match inst.op {
                    Op::Get(var) => varying.contains(&var.id),
                    Op::Load(access) => stored.contains(&access.space),
                    ref op => !op.is_pure(),
                };
                if is_source || inst.args.iter().filter_map(|arg| arg.temp()).any(|temp| varying.contains(&temp.id)) {
                    varying.extend(inst.results.iter().map(|temp| temp.id));
                } else if inst.op == Op::FusableMul {
                    invariant.insert(inst.results[0].id);
                }
            }
            Stmt::Loop { counter, .. } => varying.extend(counter.map(|counter| counter.0.id)),
            _ => {}
        });
    });
    invariant
}

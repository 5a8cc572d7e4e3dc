//! Puts the kernel as it was written behind the guards of its fast form, and adds the loop over an invocation's repeats.
//!
//! ```text
//! guard c; fast   =>   block done { block retry { unless c { exit retry }; fast; exit done }; for each lane { original } }
//! ```
//!
//! Nothing with an effect comes before a guard, so starting again is safe.

use super::{faults, lanes};
use crate::abi::conditions::ConditionBuilder;
use crate::abi::grid::{Arrangement, Tiling};

use crate::ir::*;
use crate::passes::simplify;

pub fn attach_fallback(function: &mut Function, original: Body, conditions: &ConditionBuilder, tiling: &Tiling) {
    let repeats: u32 = tiling.repeats.iter().product();
    let has_guards = any_op(&function.body, |op| *op == Op::Guard);
    if has_guards {
        Builder::rebuild(function, |b, fast| {
            let (done, retry) = (b.label(), b.label());
            b.block(done, |b| {
                b.block(retry, |b| {
                    b.expand(fast, &mut |b, inst| match inst.op {
                        Op::Guard => {
                            let leave = b.nested(|b| b.exit(retry));
                            b.branch(inst.args[0], Vec::new(), leave);
                        }
                        _ => b.push(inst),
                    });
                    b.exit(done);
                });
                each_lane(b, original, conditions, tiling);
            });
        });
    }
    if repeats > 1 {
        Builder::rebuild(function, |b, mut body| {
            let repeat = b.temp(Type::I64);
            walk_insts_mut(&mut body, &mut |inst| {
                if inst.op == Op::Id(Id::Repeat) {
                    inst.become_copy(repeat.into());
                }
            });
            let count = b.hidden_count(repeats.into());
            b.count(repeat, count, |b| b.body.extend(body));
        });
    }
    if has_guards || repeats > 1 {
        simplify(function);
    }
}

fn each_lane(b: &mut Builder, original: Body, conditions: &ConditionBuilder, tiling: &Tiling) {
    let mut names = Renaming::default();
    for var in assigned(&original) {
        names.vars.insert(var.id, b.var(var.ty));
    }
    if tiling.items_each() == 1 {
        return names.copy(b, &original);
    }
    let (original, lane, count) =
        (b.nested(|b| faults::contain(b, original)), b.temp(Type::I64), b.hidden_count(tiling.lanes().into()));
    b.count(lane, count, |b| {
        let (mut rest, mut is_inside) = (lane.into(), Value::TRUE);
        let position = [0, 1, 2].map(|axis| {
            let length = Value::i64(tiling.tile[usize::from(axis)].into());
            let offset = b.op(Op::Mod(Sign::Unsigned), &[rest, length]);
            rest = b.op(Op::Div(Sign::Unsigned), &[rest, length]);
            let (position, limit) =
                (lanes::position(b, tiling, axis, offset), lanes::limit(b, conditions, tiling, axis));
            let is_before_end = b.lt(position, limit);
            is_inside = b.and(is_inside, is_before_end);
            position
        });
        lanes::bind_ids(b, &original, tiling.arrangement, position, &mut names);
        b.when(is_inside, |b| names.copy(b, &lanes::without_ids(&original, tiling.arrangement)));
        // The next group uses the same shared memory.
        if any_op(&original, |op| op.access().is_some_and(|access| matches!(access.space, Space::Shared(_))))
            && tiling.arrangement == Arrangement::AcrossGroups
        {
            b.effect(Op::Barrier(Scope::Group), &[]);
        }
    });
}

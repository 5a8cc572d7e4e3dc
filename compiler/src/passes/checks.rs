//! Check elimination: removes the bounds checks, guards and negative-index wrapping that range analysis proves needless.
//!
//! ```text
//! j = wrap(i, n); check j < n; load a[j]   =>   load a[i]      given the launch condition global_size <= n
//! ```
//!
//! Two smaller passes specialise on the strides of a launch, and on its arrays being disjoint.

use rustc_hash::FxHashSet;

use super::simplify;
use crate::abi::conditions::{ConditionBuilder, Node};
use crate::abi::target::Target;
use crate::analysis::bounds::Bounds;
use crate::analysis::effects;
use crate::analysis::ranges::{Stage, analyse};
use crate::analysis::uniformity::Uniformity;
use crate::ir::*;

enum Verdict {
    /// The statement's condition has this value.
    Is(bool),
    /// The result is the first operand.
    Unchanged,
    /// No operand is negative.
    Unsigned,
}

/// Returns the loops that are known to be short, and an estimate of a work-item's operations.
pub fn eliminate(
    function: &mut Function,
    conditions: &mut ConditionBuilder,
    target: &Target,
) -> (FxHashSet<Label>, Node) {
    let positional = Uniformity::of(function, &|inst| matches!(inst.op, Op::Id(_)).into(), &|_| false);
    let judge = |bounds: &mut Bounds, stmt: &Stmt, loops: usize| match stmt {
        Stmt::Inst(inst) => judge(bounds, inst),
        // A guard such as `if i < n` is not worth a variant of its own, but is often true throughout.
        Stmt::If { condition, .. } if loops == 0 && positional.mask(*condition) != 0 => {
            let preferred = bounds.conditions.preferred.len();
            let verdict = decide(bounds, *condition);
            bounds.conditions.preferred.truncate(preferred);
            verdict
        }
        _ => None,
    };
    let findings = analyse(function, conditions, target, Stage::EliminatingChecks, &judge);
    walk_mut(&mut function.body, &mut |stmt| match (findings.verdicts.get(stmt), stmt) {
        (Some(&Verdict::Is(holds)), Stmt::Inst(inst)) if matches!(inst.op, Op::MayOverlap(..)) => {
            (inst.op, inst.args) = (Op::Bitcast, [Value::bool(holds)][..].into());
        }
        (Some(&Verdict::Is(holds)), stmt) => stmt.operands_mut()[0] = Value::bool(holds),
        (Some(Verdict::Unchanged), Stmt::Inst(inst)) => {
            inst.op = Op::Bitcast;
            inst.args.truncate(1);
        }
        (Some(Verdict::Unsigned), Stmt::Inst(Inst { op: Op::Div(sign) | Op::Mod(sign), .. })) => *sign = Sign::Unsigned,
        _ => {}
    });
    simplify(function);
    (findings.short_loops, findings.cost)
}

fn decide(bounds: &mut Bounds, condition: Value) -> Option<Verdict> {
    [true, false].into_iter().find(|&holds| bounds.prove(condition, holds)).map(Verdict::Is)
}

fn judge(bounds: &mut Bounds, inst: &Inst) -> Option<Verdict> {
    let mut is_natural = |value| {
        let interval = bounds.of(value);
        bounds.at_least(interval, 0)
    };
    match inst.op {
        Op::WrapIndex => is_natural(inst.args[0]).then_some(Verdict::Unchanged),
        Op::Div(Sign::Signed) | Op::Mod(Sign::Signed) => {
            inst.args.iter().all(|&arg| is_natural(arg)).then_some(Verdict::Unsigned)
        }
        Op::Check(_) => bounds.prove(inst.args[0], true).then_some(Verdict::Is(true)),
        Op::MayOverlap(..) => bounds.prove(inst.results[0].into(), false).then_some(Verdict::Is(false)),
        Op::Hint => decide(bounds, inst.args[0]),
        _ => None,
    }
}

/// Replaces the stride of each contiguous axis by a constant.
pub fn assume_contiguous(function: &mut Function, conditions: &mut ConditionBuilder) {
    let Some(sample) = conditions.sample else { return };
    walk_mut(&mut function.body, &mut |stmt| {
        if let Stmt::Inst(inst) = stmt
            && let Op::Input(input @ Input::Stride(slot, axis)) = inst.op
            && let Some(array) = sample.array(slot)
        {
            let itemsize = i64::from(array.itemsize);
            let unit_axis =
                array.strides.iter().rposition(|&stride| stride == itemsize).unwrap_or(array.strides.len() - 1);
            if usize::from(axis) == unit_axis && conditions.want_equal(input, itemsize) {
                (inst.op, inst.args) = (Op::Bitcast, [Value::i64(itemsize)][..].into());
            }
        }
    });
}

/// Whether no written array shares memory with another. That matters only if a loop stores, since LLVM can then keep
/// loaded values in registers across the store.
pub fn assume_disjoint(function: &Function, conditions: &mut ConditionBuilder) -> bool {
    let stores_in_loop =
        |stmt: &Stmt| matches!(stmt, Stmt::Loop { body, .. } if effects::written(body) != Origins::default());
    let touched = effects::touched(&function.body);
    any_stmt(&function.body, &stores_in_loop)
        && conditions.all(|conditions| {
            effects::written(&function.body)
                .slots()
                .all(|a| touched.slots().all(|b| a == b || conditions.want_disjoint(a, b)))
        })
}

//! Check elimination: removes the bounds checks, guards and negative-index wrapping that range analysis proves needless.
//!
//! ```text
//! j = wrap(i, n); check j < n; load a[j]   =>   load a[i]      given the launch condition global_size <= n
//! r = mod i + 1, n                         =>   r = i + 1 < n ? i + 1 : i + 1 - n
//! ```

use rustc_hash::{FxHashMap, FxHashSet};

use super::simplify;
use crate::abi::conditions::Binary::{Add, Sub};
use crate::abi::conditions::{ConditionBuilder, Node};
use crate::abi::target::Target;
use crate::analysis::bounds::{Bounds, Interval};
use crate::analysis::ranges::{Findings, Stage, Verdicts, analyse};
use crate::analysis::uniformity::Uniformity;
use crate::ir::*;

pub enum Verdict {
    /// The statement's condition, or the instruction's result, has this value.
    Is(bool),
    /// The result is this operand.
    Operand(usize),
    /// No operand is negative.
    Unsigned,
    /// The dividend of a remainder is at most one divisor out of range, below it or above it.
    Near { below: bool, above: bool },
}

/// Returns the loops that are known to be short, and an estimate of a work-item's operations.
pub fn eliminate(
    function: &mut Function,
    conditions: &mut ConditionBuilder,
    target: &Target,
    is_thorough: bool,
) -> (FxHashSet<Label>, Node) {
    let findings = judge_all(function, conditions, target, Stage::EliminatingChecks, is_thorough);
    apply(function, &findings.verdicts);
    (findings.short_loops, findings.cost)
}

/// If `is_thorough`, every comparison, minimum and maximum is tried too.
pub fn judge_all(
    function: &Function,
    conditions: &mut ConditionBuilder,
    target: &Target,
    stage: Stage,
    is_thorough: bool,
) -> Findings<Verdict> {
    let positional = Uniformity::of_ids(function);
    let judge = |bounds: &mut Bounds, stmt: &Stmt, loops: usize| {
        if let Stmt::Inst(inst) = stmt
            && let Some(verdict) = judge(bounds, inst)
        {
            return Some(verdict);
        }
        // The rest is not worth a variant of its own. A guard such as `if i < n` is often true throughout, but any other
        // test may well change with the next launch, so that is decided only if it needs no new condition.
        let (start, is_positional) = (bounds.conditions.checkpoint(), positional.control_mask(stmt) != 0);
        let verdict = match stmt {
            Stmt::If { condition, .. } if loops == 0 && is_positional => decide(bounds, *condition),
            Stmt::Inst(inst) if inst.op == Op::Mod(Sign::Signed) || is_thorough => fold(bounds, inst),
            _ => None,
        };
        bounds.conditions.drop_preferred_since(start);
        let is_choice = matches!(stmt, Stmt::Inst(Inst { op: Op::Compare(..) | Op::Min(_) | Op::Max(_), .. }));
        let may_assume = is_positional && (!is_choice || stage != Stage::EliminatingChecks);
        let verdict = verdict.filter(|_| may_assume || !bounds.conditions.has_required_since(start));
        if verdict.is_none() {
            bounds.conditions.drop_required_since(start);
        }
        verdict.or_else(|| if let Stmt::Inst(inst) = stmt { as_unsigned(bounds, inst) } else { None })
    };
    analyse(function, conditions, target, stage, &judge)
}

/// `function` must not have been changed since it was judged.
pub fn apply(function: &mut Function, verdicts: &Verdicts<Verdict>) {
    let mut near = FxHashMap::default();
    walk_mut(&mut function.body, &mut |stmt| match (verdicts.get(stmt), stmt) {
        (Some(&Verdict::Is(holds)), Stmt::Inst(inst)) if !inst.results.is_empty() => {
            inst.become_copy(Value::bool(holds))
        }
        (Some(&Verdict::Is(holds)), stmt) => stmt.operands_mut()[0] = Value::bool(holds),
        (Some(&Verdict::Operand(index)), Stmt::Inst(inst)) => inst.become_copy(inst.args[index]),
        (Some(Verdict::Unsigned), Stmt::Inst(Inst { op: Op::Div(sign) | Op::Mod(sign), .. })) => *sign = Sign::Unsigned,
        (Some(&Verdict::Near { below, above }), Stmt::Inst(inst)) => drop(near.insert(inst.results[0], (below, above))),
        _ => {}
    });
    if !near.is_empty() {
        Builder::rebuild(function, |b, body| {
            b.expand(body, &mut |b, inst| match inst.results.first().and_then(|result| near.get(result)) {
                Some(&(below, above)) => wrap_once(b, &inst, below, above),
                None => b.push(inst),
            });
        });
    }
    simplify(function);
}

fn wrap_once(b: &mut Builder, remainder: &Inst, below: bool, above: bool) {
    let (mut value, divisor, zero) = (remainder.args[0], remainder.args[1], Value::zero(remainder.args[0].ty()));
    if above {
        let (fits, less) = (b.lt(value, divisor), b.sub(value, divisor));
        value = b.select(fits, value, less);
    }
    if below {
        value = b.op(Op::WrapIndex, &[value, divisor]);
    }
    let last = b.sub(divisor, Value::integer(zero.ty(), 1));
    let bounded = b.op(Op::Within, &[value, zero, last]);
    b.define(remainder.results[0], bounded);
}

fn decide(bounds: &mut Bounds, condition: Value) -> Option<Verdict> {
    [true, false].into_iter().find(|&holds| bounds.prove(condition, holds)).map(Verdict::Is)
}

fn is_natural(bounds: &mut Bounds, value: Value) -> bool {
    let interval = bounds.of(value);
    bounds.at_least(interval, 0)
}

/// Decides what is worth a launch condition.
fn judge(bounds: &mut Bounds, inst: &Inst) -> Option<Verdict> {
    match inst.op {
        Op::WrapIndex => is_natural(bounds, inst.args[0]).then_some(Verdict::Operand(0)),
        Op::Check(_) => bounds.prove(inst.args[0], true).then_some(Verdict::Is(true)),
        Op::MayOverlap(..) => bounds.prove(inst.results[0].into(), false).then_some(Verdict::Is(false)),
        Op::Hint => decide(bounds, inst.args[0]),
        _ => None,
    }
}

fn as_unsigned(bounds: &mut Bounds, inst: &Inst) -> Option<Verdict> {
    let divides = matches!(inst.op, Op::Div(Sign::Signed) | Op::Mod(Sign::Signed));
    (divides && inst.args.iter().all(|&arg| is_natural(bounds, arg))).then_some(Verdict::Unsigned)
}

/// Decides a comparison, or an operation that chooses by one.
fn fold(bounds: &mut Bounds, inst: &Inst) -> Option<Verdict> {
    let &[a, b] = &inst.args[..] else { return None };
    a.ty().is_integer().then_some(())?;
    match inst.op {
        Op::Compare(..) => decide(bounds, inst.results[0].into()),
        Op::Min(sign) | Op::Max(sign) => {
            let smaller = [(a, b), (b, a)].into_iter().position(|(x, y)| bounds.prove_order(x, y, 0, sign))?;
            Some(Verdict::Operand(if matches!(inst.op, Op::Min(_)) { smaller } else { 1 - smaller }))
        }
        Op::Mod(sign) => near_remainder(bounds, a, b, sign),
        _ => None,
    }
}

/// Finds that `(i + k) % n` needs no division.
fn near_remainder(bounds: &mut Bounds, dividend: Value, divisor: Value, sign: Sign) -> Option<Verdict> {
    let (x, y, zero) = (bounds.of(dividend), bounds.of(divisor), bounds.conditions.constant(0));
    let (low, twice) = (bounds.conditions.binary(Sub, zero, y.low), bounds.conditions.binary(Add, y.low, y.low));
    let reach = Interval { low: if sign == Sign::Signed { low } else { zero }, ..bounds.below(twice) };
    (bounds.at_least(y, 1) && bounds.is_within(x, reach)).then_some(())?;
    match (!bounds.at_least(x, 0), !bounds.prove_order(dividend, divisor, 1, Sign::Signed)) {
        (false, false) => Some(Verdict::Operand(0)),
        // A mask is cheaper still.
        _ if divisor.known().is_some_and(|divisor| divisor.count_ones() == 1) => None,
        (below, above) => Some(Verdict::Near { below, above }),
    }
}

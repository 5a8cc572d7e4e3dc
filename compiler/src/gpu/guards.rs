//! Speculates that what is nearly always so is so, under guards that otherwise send the invocation to its fallback.
//!
//! `guard_edges` assumes that the work-item lies well inside the grid, which decides the tests, clamps and wrapping that
//! only matter at its edges:
//!
//! ```text
//! load a[max(i - 1, 0)]   =>   guard 1 <= i; load a[i - 1]
//! ```
//!
//! `guard_checks` assumes that each check passes, that no index counts from the end, and that a float fits in 32 bits
//! when it becomes an integer. The lanes of an invocation can share a guard, and it needs no code to report a fault:
//!
//! ```text
//! j = wrap k, n; check j < n, k, n; load a[j]   =>   guard k < n; load a[k]
//! ```
//!
//! `guard_math` assumes that each math function takes its usual path, which has no branch.

use rustc_hash::{FxHashMap, FxHashSet};

use super::lanes;
use super::speculate::is_index;
use crate::abi::conditions::ConditionBuilder;
use crate::abi::grid::{Arrangement, Tiling};
use crate::abi::target::Target;
use crate::analysis::effects::{self, has_outward_exit, observes_group};
use crate::analysis::ranges::Stage;
use crate::ir::*;
use crate::passes::{checks, fast_path, simplify};

/// At most this share of an axis, at each end, is left to the fallback.
const EDGE_SHARE: u64 = 8;
/// Margins are zero or a power of two, up to this one.
const WIDEST_MARGIN: u32 = 20;
/// A float of smaller magnitude is converted in 32 bits.
const SMALL_FLOAT: i64 = 1 << 30;

pub fn guard_edges(function: &mut Function, conditions: &mut ConditionBuilder, target: &Target, tiling: &Tiling) {
    let Some(sample) = conditions.sample else { return };
    // A whole group must take the fallback together.
    if tiling.arrangement != Arrangement::AcrossGroups && !is_free(function, tiling) {
        return;
    }
    let lengths = if tiling.arrangement == Arrangement::AcrossGroups { sample.groups } else { sample.global };
    let attempt = |conditions: &mut ConditionBuilder, margins: [u32; 2]| {
        let mut guarded = function.clone();
        Builder::rebuild(&mut guarded, |b, body| {
            let inside = (0..3).map(|axis| is_inside(b, conditions, tiling, axis, lengths[usize::from(axis)], margins));
            let inside: Vec<_> = inside.collect();
            let all = b.all(inside);
            b.guard(all);
            b.body.extend(body);
        });
        simplify(&mut guarded);
        let verdicts = checks::judge_all(&guarded, conditions, target, Stage::Later(Tiling::PLAIN), true).verdicts;
        checks::apply(&mut guarded, &verdicts);
        guarded
    };
    let mut tests_left = |margins| {
        let start = conditions.checkpoint();
        let left = tests_in(&attempt(conditions, margins).body);
        conditions.rewind(start);
        left
    };
    // The narrowest margins that leave as few tests as the widest do.
    let (mut margins, fewest) = ([WIDEST_MARGIN; 2], tests_left([WIDEST_MARGIN; 2]));
    if fewest >= tests_in(&function.body) {
        return;
    }
    for end in 0..2 {
        let exponents = Vec::from_iter(0..WIDEST_MARGIN);
        margins[end] = exponents.partition_point(|&exponent| {
            margins[end] = exponent;
            tests_left(margins) > fewest
        }) as u32;
    }
    *function = attempt(conditions, margins);
}

/// Whether invocations can take the fallback one by one.
fn is_free(function: &Function, tiling: &Tiling) -> bool {
    matches!(tiling.arrangement, Arrangement::Adjacent | Arrangement::Strided) && !observes_group(&function.body)
}

/// The operations that choose, apart from those of the guard at the start.
fn tests_in(body: &[Stmt]) -> usize {
    let is_guard = |stmt: &Stmt| matches!(stmt, Stmt::Inst(inst) if inst.op == Op::Guard);
    let mut count = 0;
    walk(&body[body.iter().position(is_guard).unwrap_or(0)..], &mut |stmt| {
        count += usize::from(match stmt {
            Stmt::Inst(inst) => matches!(
                inst.op,
                Op::Compare(..) | Op::Min(_) | Op::Max(_) | Op::WrapIndex | Op::Mod(_) | Op::Select | Op::Check(_)
            ),
            other => matches!(other, Stmt::If { .. }),
        });
    });
    count
}

/// Each of the `exponents` is one more than the logarithm of the margin at that end, or zero for none.
fn is_inside(
    b: &mut Builder,
    conditions: &ConditionBuilder,
    tiling: &Tiling,
    axis: u8,
    length: u64,
    exponents: [u32; 2],
) -> Value {
    let [low, high] = exponents.map(|exponent| ((1u64 << exponent) / 2).min(length / EDGE_SHARE) as i64);
    let id = if tiling.arrangement == Arrangement::AcrossGroups { Id::Group(axis) } else { Id::Global(axis) };
    let (position, limit) = (b.work_id(id, Type::I64), lanes::limit(b, conditions, tiling, axis));
    let end = b.sub(limit, Value::i64(high));
    let tests = [(low > 0).then(|| b.le(Value::i64(low), position)), (high > 0).then(|| b.lt(position, end))];
    b.all(tests.into_iter().flatten())
}

pub fn guard_checks(function: &mut Function, conditions: &mut ConditionBuilder, tiling: &Tiling) {
    if is_free(function, tiling) && any_op(&function.body, |op| matches!(op, Op::Check(_))) {
        let (definitions, written) = (definitions(&function.body), effects::written(&function.body));
        Builder::rebuild(function, |b, body| {
            before_effects(b, body, tiling, &mut |b, mut early, late| {
                early.extend(take_movable(late, conditions, written));
                guard_tests(b, early, &definitions);
            });
        });
        simplify(function);
    }
}

pub fn guard_math(function: &mut Function, tiling: &Tiling) {
    if is_free(function, tiling) {
        Builder::rebuild(function, |b, body| {
            before_effects(b, body, tiling, &mut |b, mut early, late| {
                // From a check on, lanes run one after another, so a lane's effects come before the next one's guards.
                let checks = |stmt: &Stmt| any_op(std::slice::from_ref(stmt), |op| matches!(op, Op::Check(_)));
                let first = early.iter().position(checks).filter(|_| tiling.lanes() > 1);
                late.splice(..0, early.split_off(first.unwrap_or(early.len())));
                guard_calls(b, early);
            });
        });
        simplify(function);
    }
}

/// Has `rewrite` append the statements that no effect comes before. It also gets those that follow them.
fn before_effects(
    b: &mut Builder,
    mut body: Body,
    tiling: &Tiling,
    rewrite: &mut impl FnMut(&mut Builder, Body, &mut Body),
) {
    let mut late = body.split_off(body.iter().position(has_effect).unwrap_or(body.len()));
    rewrite(b, body, &mut late);
    // With several lanes, one's effect in a branch comes before the next one's tests in that branch.
    if let Some(first @ (Stmt::If { .. } | Stmt::Block { .. })) = late.first_mut().filter(|_| tiling.lanes() == 1) {
        first
            .bodies_mut()
            .for_each(|body| *body = b.nested(|b| before_effects(b, std::mem::take(body), tiling, rewrite)));
    }
    b.body.extend(late);
}

/// A wrong result does no harm until it steers something, so the calls in a run of arithmetic share one guard.
fn guard_calls(b: &mut Builder, body: Body) {
    let mut are_right = Value::TRUE;
    for mut stmt in body {
        if matches!(&stmt, Stmt::Inst(inst) if inst.op.is_pure() || matches!(inst.op, Op::Get(_) | Op::Set(_))) {
            let is_right = fast_path::follow(b, vec![stmt]);
            are_right = b.and(are_right, is_right);
            continue;
        }
        b.guard(std::mem::replace(&mut are_right, Value::TRUE));
        stmt.bodies_mut().for_each(|body| *body = b.nested(|b| guard_calls(b, std::mem::take(body))));
        b.body.push(stmt);
    }
    b.guard(are_right);
}

/// Whether a statement does something that must not be done twice.
fn has_effect(stmt: &Stmt) -> bool {
    any_op(std::slice::from_ref(stmt), |op| match op {
        Op::Store(access) => !matches!(access.space, Space::Private(_)),
        Op::Set(_) | Op::Check(_) | Op::Guard | Op::Spend => false,
        other => other.has_effect(),
    })
}

/// Removes the checks that can go ahead of all these statements, with what they need. A guard that fails early only
/// leads to the fallback, which has everything in order.
fn take_movable(late: &mut Body, conditions: &mut ConditionBuilder, written: Origins) -> Body {
    let (mut left_behind, mut moved, mut is_reached) = (FxHashSet::default(), Vec::new(), true);
    for stmt in std::mem::take(late) {
        let can_move = match &stmt {
            Stmt::Inst(inst) if is_reached && !inst.args.iter().any(|arg| left_behind.contains(arg)) => match inst.op {
                Op::Load(Access { space: Space::Global(origins), .. }) => conditions.want_apart(origins, written),
                ref op => op.is_pure() || matches!(op, Op::Check(_)),
            },
            _ => false,
        };
        if can_move {
            moved.push(stmt);
            continue;
        }
        let alone = std::slice::from_ref(&stmt);
        is_reached &= !has_outward_exit(alone) && !effects::has_loop(alone) && !any_op(alone, Op::is_test);
        left_behind.extend(direct_insts(alone).flat_map(|inst| &inst.results).map(|&temp| Value::from(temp)));
        late.push(stmt);
    }
    moved
}

/// Takes statements with no effect.
fn guard_tests(b: &mut Builder, body: Body, definitions: &FxHashMap<u32, Inst>) {
    let is_wrapped_index = |inst: &&Inst| inst.op == Op::WrapIndex && is_index(&body, definitions, inst);
    let indices: FxHashSet<_> = direct_insts(&body).filter(is_wrapped_index).map(|inst| inst.results[0]).collect();
    for mut stmt in body {
        let is_likely = |value: Value| {
            value.temp().is_some_and(|temp| definitions.get(&temp.id).is_some_and(|inst| inst.op == Op::Likely))
        };
        match stmt {
            Stmt::If { condition, then, .. } if is_likely(condition) && !has_outward_exit(&then) => {
                b.guard(condition);
                guard_tests(b, then, definitions);
            }
            Stmt::Inst(inst) => guard_inst(b, inst, &indices),
            _ => {
                stmt.bodies_mut()
                    .for_each(|body| *body = b.nested(|b| guard_tests(b, std::mem::take(body), definitions)));
                b.body.push(stmt);
            }
        }
    }
}

fn guard_inst(b: &mut Builder, inst: Inst, indices: &FxHashSet<Temp>) {
    b.span = inst.span;
    match (&inst.op, &inst.args[..]) {
        (Op::Check(_), &[condition, ..]) => b.guard(condition),
        (Op::WrapIndex, &[index, extent]) if indices.contains(&inst.results[0]) => {
            let is_within = b.below(index, extent);
            b.guard(is_within);
            b.define(inst.results[0], index);
        }
        (Op::Convert(Sign::Signed), &[float]) if float.ty().is_float() && inst.results[0].ty == Type::I64 => {
            let magnitude = b.math(Math::Abs, &[float]);
            let is_small = b.lt(magnitude, Value::float(float.ty(), SMALL_FLOAT as f64));
            b.guard(is_small);
            let narrow = b.convert(float, Sign::Signed, Type::I32);
            let bounded = b.op(Op::Within, &[narrow, Value::i32(-SMALL_FLOAT as i32), Value::i32(SMALL_FLOAT as i32)]);
            let wide = b.convert(bounded, Sign::Signed, Type::I64);
            b.define(inst.results[0], wide);
        }
        _ => b.push(inst),
    }
}

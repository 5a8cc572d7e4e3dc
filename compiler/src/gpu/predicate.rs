//! Takes the loads out of a branch and puts each under the branch's condition, so that those of several lanes overlap.
//!
//! ```text
//! if c { x = load p; y = f x; store q, y }   =>   if c { x = load p }; if c { y = f x; store q, y }
//! ```
//!
//! A lane then starts its load without waiting for the lane before it to use its own.
//!
//! An atomic that counts, as in `if c { slot = atomic.add p, 1; ... }`, is taken out too. It gets the condition as a third
//! operand, from which `interleave` makes one atomic for all the lanes.

use crate::analysis::uniformity::Uniformity;
use crate::ir::*;

/// The sum of so many counts as an invocation has lanes cannot wrap round to zero.
const LARGEST_COUNT: i64 = 1 << 20;

/// Runs a statement, as `emit` writes it, only if a condition holds. Otherwise an instruction's results are zero.
pub fn when(b: &mut Builder, condition: Value, mut stmt: Stmt, emit: impl FnOnce(&mut Builder, Stmt)) {
    let mut results = Vec::new();
    if let Stmt::Inst(inst) = &mut stmt {
        b.span = inst.span;
        for result in &mut inst.results {
            let (var, inner) = (b.var(result.ty), b.temp(result.ty));
            b.set(var, Value::zero(var.ty));
            results.push((std::mem::replace(result, inner), inner, var));
        }
    }
    b.when(condition, |b| {
        emit(b, stmt);
        results.iter().for_each(|&(_, inner, var)| b.set(var, inner.into()));
    });
    for (result, _, var) in results {
        let value = b.get(var);
        b.define(result, value);
    }
}

/// Does so for each branch in which lanes may differ, unless `is_kept` holds for its condition. `is_counter` says
/// whether an address is the same for a whole subgroup.
pub fn hoist_loads(
    b: &mut Builder,
    body: Body,
    lanes: &Uniformity,
    is_kept: &impl Fn(Value) -> bool,
    is_counter: &impl Fn(Value) -> bool,
) {
    for mut stmt in body {
        match &mut stmt {
            Stmt::If { condition, then, otherwise, .. } if lanes.mask(*condition) != 0 && !is_kept(*condition) => {
                let fails = b.not(*condition);
                hoist_from(b, *condition, then, is_counter);
                hoist_from(b, fails, otherwise, is_counter);
            }
            _ => stmt.bodies_mut().for_each(|body| {
                *body = b.nested(|b| hoist_loads(b, std::mem::take(body), lanes, is_kept, is_counter))
            }),
        }
        b.body.push(stmt);
    }
}

fn hoist_from(b: &mut Builder, condition: Value, arm: &mut Body, is_counter: &impl Fn(Value) -> bool) {
    let is_load = |inst: &Inst| matches!(inst.op, Op::Load(_));
    let counts = |inst: &Inst| match inst.op {
        Op::Atomic(Atomic::Add, Access { space: Space::Global(_), storage }, _) => {
            let is_small = inst.args[1].known().is_some_and(|step| (1..=LARGEST_COUNT).contains(&step));
            storage.register().is_integer() && is_small && is_counter(inst.args[0])
        }
        _ => false,
    };
    let is_cheap = |inst: &Inst| inst.op.is_pure() && !matches!(inst.op, Op::Call(_)) || matches!(inst.op, Op::Get(_));
    let has = |stmt: &Stmt, test: &dyn Fn(&Inst) -> bool| matches!(stmt, Stmt::Inst(inst) if test(inst));
    let leading =
        arm.iter().take_while(|stmt| has(stmt, &|inst| is_load(inst) || counts(inst) || is_cheap(inst))).count();
    let Some(last) = arm[..leading].iter().rposition(|stmt| !has(stmt, &is_cheap)) else { return };
    // An arm that only passes its load on waits for nothing.
    if has(&arm[last], &is_load) && arm[last + 1..].iter().all(|stmt| has(stmt, &|inst| matches!(inst.op, Op::Set(_))))
    {
        return;
    }
    for stmt in arm.drain(..=last) {
        match stmt {
            Stmt::Inst(ref inst) if is_load(inst) => when(b, condition, stmt, |b, stmt| b.body.push(stmt)),
            Stmt::Inst(mut inst) if counts(&inst) => {
                inst.args.push(condition);
                b.push(inst);
            }
            _ => b.body.push(stmt),
        }
    }
}

//! Makes a failed check end only its own work-item, where an invocation runs several.
//!
//! ```text
//! check c; store   =>   block L { unless c { fault; exit L }; store }
//! ```
//!
//! A work-item must still attend the barriers after it has failed. So in a kernel that has them, it clears a flag
//! instead, and touches no more memory.

use crate::analysis::effects::has_barrier;
use crate::analysis::uniformity::Uniformity;
use crate::ir::*;

fn is_check(op: &Op) -> bool {
    matches!(op, Op::Check(_))
}

/// Takes a body whose checks no barrier follows.
pub fn contain(b: &mut Builder, mut body: Body) {
    let first = body.iter().position(|stmt| any_op(std::slice::from_ref(stmt), is_check)).unwrap_or(body.len());
    let (rest, end) = (body.split_off(first), b.label());
    b.body.extend(body);
    if !rest.is_empty() {
        b.block(end, |b| b.expand(rest, &mut |b, inst| report(b, inst, &|b| b.exit(end))));
    }
}

/// Copies an instruction. A check reports its fault, and then runs `leave`.
fn report(b: &mut Builder, inst: Inst, leave: &dyn Fn(&mut Builder)) {
    let Op::Check(message) = inst.op else { return b.push(inst) };
    let failure = b.nested(|b| {
        let position = [0, 1, 2].map(|axis| b.work_id(Id::Global(axis), Type::I64));
        b.effect(Op::Fault(message), &[&position, &inst.args[1..]].concat());
        leave(b);
    });
    b.branch(inst.args[0], Vec::new(), failure);
}

/// Leaves no check in a kernel that sees its groups. Gives `None` if it cannot.
pub fn contain_among_barriers(function: &mut Function) -> Option<()> {
    if !has_barrier(&function.body) || !any_op(&function.body, is_check) {
        Builder::rebuild(function, contain);
        return Some(());
    }
    // A loop with a barrier may rely on a check that the whole group passes or fails together.
    let uniformity = Uniformity::in_group(function, &|_| false);
    let is_common =
        |stmt: &Stmt| matches!(stmt, Stmt::Inst(inst) if is_check(&inst.op) && uniformity.mask(inst.args[0]) == 0);
    (!any_stmt(&function.body, &is_common) && !any_op(&function.body, |op| matches!(op, Op::Subgroup(_))))
        .then_some(())?;
    Builder::rebuild(function, |b, body| {
        let is_alive = b.named_var("is_alive", Type::Bool);
        b.set(is_alive, Value::TRUE);
        while_alive(b, body, is_alive);
    });
    crate::passes::simplify(function);
    Some(())
}

fn while_alive(b: &mut Builder, body: Body, is_alive: Var) {
    let is_harmless = |op: &Op| op.is_pure() || matches!(op, Op::Get(_) | Op::Set(_) | Op::Barrier(_) | Op::Poll);
    for mut stmt in body {
        if stmt.bodies().any(|body| has_barrier(body)) {
            stmt.bodies_mut().for_each(|body| *body = b.nested(|b| while_alive(b, std::mem::take(body), is_alive)));
            b.body.push(stmt);
            continue;
        }
        // A loop may rely on a check to end, even if it only computes.
        let needs_flag = |inner: &Stmt| match inner {
            Stmt::Inst(inst) => !is_harmless(&inst.op),
            other => matches!(other, Stmt::Loop { .. }),
        };
        if !any_stmt(std::slice::from_ref(&stmt), &needs_flag) {
            b.body.push(stmt);
            continue;
        }
        let (flag, end) = (b.get(is_alive), b.label());
        super::predicate::when(b, flag, stmt, |b, stmt| {
            let die = |b: &mut Builder| {
                b.set(is_alive, Value::FALSE);
                b.exit(end);
            };
            match stmt {
                Stmt::Inst(inst) if !is_check(&inst.op) => b.push(inst),
                _ => b.block(end, |b| b.expand(vec![stmt], &mut |b, inst| report(b, inst, &die))),
            }
        });
    }
}

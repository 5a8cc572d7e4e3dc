//! What the passes on counted loops share.

use crate::analysis::effects::size;
use crate::ir::*;

/// The most instructions in a loop that is unrolled or speculated.
const UNROLLED_SIZE: usize = 160;

/// Applies `rewrite` to each counted loop, inner ones first.
pub(super) fn each_counted_loop(
    b: &mut Builder,
    body: Body,
    rewrite: &impl Fn(&mut Builder, Label, (Temp, Value), Body),
) {
    for mut stmt in body {
        stmt.bodies_mut().for_each(|body| *body = b.nested(|b| each_counted_loop(b, std::mem::take(body), rewrite)));
        match stmt {
            Stmt::Loop { label, counter: Some(counter), body, span } => {
                b.span = span;
                rewrite(b, label, counter, body);
            }
            other => b.body.push(other),
        }
    }
}

/// Reads the variables that a body assigns, and returns a closure that restores them, so that the body can be run again.
pub(super) fn save_variables(b: &mut Builder, body: &[Stmt]) -> impl FnOnce(&mut Builder) + use<> {
    let saved: Vec<_> = assigned(body).into_iter().map(|var| (var, b.get(var))).collect();
    |b: &mut Builder| saved.into_iter().for_each(|(var, value)| b.set(var, value))
}

/// Whether a work-item can run an operation again, or out of step with its neighbours, with no visible effect.
fn can_repeat(op: &Op) -> bool {
    matches!(op, Op::Get(_) | Op::Set(_) | Op::Load(_) | Op::Opaque) || op.is_pure()
}

/// Whether a loop's body is short and straight, and reads global memory but changes only variables.
pub(super) fn is_small_reader<'a>(body: impl Iterator<Item = &'a Stmt>) -> bool {
    let only_reads = |stmt: &'a Stmt| match stmt {
        Stmt::Inst(inst) if can_repeat(&inst.op) => Some(&inst.op),
        _ => None,
    };
    let cost = |op: &&Op| match op {
        Op::Call(routine) => routine.fast_path.as_ref().map_or(routine.size, |path| size(&path.body)),
        _ => 1,
    };
    body.map(only_reads).collect::<Option<Vec<_>>>().is_some_and(|ops| {
        ops.iter().map(cost).sum::<usize>() <= UNROLLED_SIZE
            && ops.iter().any(|op| matches!(op, Op::Load(Access { space: Space::Global(_), .. })))
    })
}

//! What the passes on counted loops share.

use crate::analysis::effects::usual_size;
use crate::ir::*;

/// The most instructions in a loop that is speculated.
const SPECULATED_SIZE: usize = 160;

/// Applies `rewrite` to each counted loop, inner ones first.
pub(super) fn each_counted_loop(
    b: &mut Builder,
    body: Body,
    rewrite: &mut impl FnMut(&mut Builder, Label, (Temp, Value), Body),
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
pub(super) fn can_repeat(op: &Op) -> bool {
    matches!(op, Op::Get(_) | Op::Set(_) | Op::Load(_) | Op::Opaque) || op.is_pure()
}

/// Whether a loop's body is short and straight, and reads global memory but changes only variables.
pub(super) fn is_small_reader<'a>(body: impl Iterator<Item = &'a Stmt>) -> bool {
    let straight: Body = body.cloned().collect();
    straight.iter().all(|stmt| matches!(stmt, Stmt::Inst(inst) if can_repeat(&inst.op)))
        && usual_size(&straight) <= SPECULATED_SIZE
        && any_op(&straight, |op| matches!(op, Op::Load(Access { space: Space::Global(_), .. })))
}

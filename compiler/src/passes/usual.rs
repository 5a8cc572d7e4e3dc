//! The way through a function on which every condition marked as usual holds. It has no branches for them.

use rustc_hash::FxHashSet;

use super::{copy_call, simplify};
use crate::ir::*;

/// For a pure function of one result. A second says whether that is the right one.
pub fn path(function: &Function) -> Option<Function> {
    let mut path = function.clone();
    let is_right = Builder::rebuild(&mut path, follow);
    path.results.push(is_right);
    let is_straight = path.body.iter().all(|stmt| matches!(stmt, Stmt::Inst(_)));
    (is_straight && is_right != Value::TRUE).then(|| {
        simplify(&mut path);
        path
    })
}

/// Appends the usual path through a body and its callees, and gives whether the body would have taken it. The arms of
/// the body's own marked branches must be pure.
pub(super) fn follow(b: &mut Builder, body: Body) -> Value {
    let (mut marked, mut is_right) = (FxHashSet::default(), Value::TRUE);
    for stmt in body {
        let holds = match stmt {
            Stmt::If { condition, then, .. } if marked.contains(&condition) => {
                let inner = follow(b, then);
                b.and(condition, inner)
            }
            Stmt::Inst(ref call @ Inst { op: Op::Call(ref routine), .. }) if let Some(path) = &routine.usual_path => {
                let (copy, results) = copy_call(b, call, path);
                b.body.extend(copy);
                b.span = call.span;
                b.define(call.results[0], results[0]);
                results[1]
            }
            _ => {
                if let Stmt::Inst(Inst { op: Op::Usual, results, .. }) = &stmt {
                    marked.insert(Value::from(results[0]));
                }
                b.body.push(stmt);
                continue;
            }
        };
        is_right = b.and(is_right, holds);
    }
    is_right
}

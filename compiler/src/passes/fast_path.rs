//! Builds a branch-free fast path of a function, by assuming that every condition marked `likely` is true.
//!
//! ```text
//! if likely c { y = short x } else { y = long x }   =>   y = short x; is_right = c
//! ```
//!
//! The caller runs the full function again if `is_right` is false.

use rustc_hash::FxHashSet;

use super::inline::copy_call;
use super::simplify;
use crate::ir::*;

/// Takes a pure function of one result. The fast path has a second, which says whether the first is right.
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

/// Appends the fast path through a body and its callees, and returns whether the body would have taken it. The arms of
/// the body's own marked branches must be pure.
pub fn follow(b: &mut Builder, body: Body) -> Value {
    let (mut marked, mut is_right) = (FxHashSet::default(), Value::TRUE);
    for stmt in body {
        let holds = match stmt {
            Stmt::If { condition, then, .. } if marked.contains(&condition) => {
                let inner = follow(b, then);
                b.and(condition, inner)
            }
            Stmt::Inst(ref call @ Inst { op: Op::Call(ref routine), .. }) if let Some(path) = &routine.fast_path => {
                let (copy, results) = copy_call(b, call, path);
                b.body.extend(copy);
                b.span = call.span;
                b.define(call.results[0], results[0]);
                results[1]
            }
            _ => {
                if let Stmt::Inst(Inst { op: Op::Likely, results, .. }) = &stmt {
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

/// Whether an address in a straight body depends on a call that has a fast path. A wrong result could send it anywhere.
pub fn steers_a_load(body: &[Stmt]) -> bool {
    let (mut speculative, mut steers) = (FxHashSet::default(), false);
    walk_insts(body, &mut |inst| {
        let depends = inst.args.iter().filter_map(|arg| arg.temp()).any(|temp| speculative.contains(&temp.id));
        let is_source = match &inst.op {
            Op::Call(routine) => routine.fast_path.is_some(),
            Op::Get(var) => speculative.contains(&var.id),
            _ => false,
        };
        steers |= depends && matches!(inst.op, Op::Load(_));
        match inst.op {
            Op::Set(var) if depends => speculative.extend([var.id]),
            _ if depends || is_source => speculative.extend(inst.results.iter().map(|temp| temp.id)),
            _ => {}
        }
    });
    steers
}

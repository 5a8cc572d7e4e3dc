//! Moves the handling of negative indices off the fast path, for work-items that run one at a time.
//!
//! ```text
//! j = wrap(i, n); check j < n   =>   j = i; if !(i < n) { j = wrap(i, n); check j < n }
//! ```

use rustc_hash::FxHashMap;

use super::Plan;
use crate::analysis::effects::has_barrier;
use crate::ir::*;
use crate::scoped::Scoped;

pub fn unwrap_indices(function: &mut Function, plan: &Plan) {
    // Around barriers, a branch costs more than it saves.
    if plan.lanes > 1 || plan.has_many_branches || has_barrier(&function.body) {
        return;
    }
    let definitions = definitions(&function.body);
    Builder::rebuild(function, |b, body| rewrite(b, body, &definitions, &mut Scoped::default()));
}

fn rewrite(b: &mut Builder, body: Body, definitions: &FxHashMap<u32, Inst>, renamed: &mut Scoped<Value, Value>) {
    let mark = renamed.mark();
    for mut stmt in body {
        let checked = wrapped_index(&stmt, definitions).filter(|found| renamed.get(&found.0).is_none());
        stmt.operands_mut().iter_mut().for_each(|operand| *operand = renamed.get(operand).unwrap_or(*operand));
        for body in stmt.bodies_mut() {
            *body = b.nested(|b| rewrite(b, std::mem::take(body), definitions, renamed));
        }
        let (Some((wrapped, index, extent)), Stmt::Inst(check)) = (checked, &stmt) else {
            b.body.push(stmt);
            continue;
        };
        b.span = check.span;
        let is_inside = b.below(index, extent);
        let is_inside = b.op(Op::Likely, &[is_inside]);
        let chosen = b.either(is_inside, |b, is_inside| {
            b.body.extend((!is_inside).then(|| stmt.clone()));
            Some(if is_inside { index } else { wrapped })
        });
        renamed.set(wrapped, chosen);
    }
    renamed.restore(mark);
}

/// For the check of an index: the index as wrapped, as written, and the extent.
fn wrapped_index(stmt: &Stmt, definitions: &FxHashMap<u32, Inst>) -> Option<(Value, Value, Value)> {
    let Stmt::Inst(Inst { op: Op::Check(_), args, .. }) = stmt else { return None };
    let defined_by = |value: Value, op: Op| definitions.get(&value.temp()?.id).filter(|inst| inst.op == op);
    let &[wrapped, extent] = &defined_by(args[0], Op::Compare(Comparison::Lt, Sign::Unsigned))?.args[..] else {
        return None;
    };
    let wrap = defined_by(wrapped, Op::WrapIndex).filter(|wrap| wrap.args[1] == extent)?;
    Some((wrapped, wrap.args[0], extent))
}

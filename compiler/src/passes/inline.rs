//! Replaces each call by the callee's body, unless the callee is to stay a function of its own.
//!
//! ```text
//! y = call double x   =>   y = add x, x
//! ```

use super::simplify;
use crate::ir::*;

/// Inlines every call that is not to stay a call.
pub fn inline_calls(function: &mut Function) {
    Builder::rebuild(function, |b, body| b.expand(body, &mut inline));
    // The first round folds branches, which frees blocks for the second.
    simplify(function);
    simplify(function);
}

fn inline(b: &mut Builder, inst: Inst) {
    let callee = match &inst.op {
        Op::Call(routine) if !routine.outlined => &routine.function,
        _ => return b.push(inst),
    };
    let (copy, results) = copy_call(b, &inst, callee);
    b.expand(copy, &mut inline);
    inst.results.iter().zip(results).for_each(|(&temp, result)| b.define(temp, result));
}

/// A callee's body and results, for the arguments of a call.
pub(super) fn copy_call(b: &mut Builder, call: &Inst, callee: &Function) -> (Body, Values) {
    let mut renaming = Renaming::default();
    renaming.values.extend(callee.params.iter().map(|param| param.id).zip(call.args.iter().copied()));
    let mut copy = b.nested(|b| {
        walk_insts(&callee.body, &mut |inst| {
            if let Op::Get(var) | Op::Set(var) = inst.op {
                renaming.vars.entry(var.id).or_insert_with(|| b.var(var.ty));
            }
        });
        // The callee's ids mean nothing here, and neither do the names that the caller has for them.
        let names = std::mem::take(&mut b.ids.names);
        renaming.copy(b, &callee.body);
        b.ids.names = names;
    });
    for (id, name) in &callee.ids.names {
        let renamed = renaming.vars.get(id).map(|var| var.id).or_else(|| Some(renaming.values.get(id)?.temp()?.id));
        if let Some(id) = renamed {
            b.ids.names.entry(id).or_insert_with(|| name.clone());
        }
    }
    walk_mut(&mut copy, &mut |stmt| {
        if let Stmt::Inst(Inst { span, .. }) | Stmt::If { span, .. } | Stmt::Loop { span, .. } = stmt {
            *span = span.or(call.span);
        }
    });
    (copy, callee.results.iter().map(|&result| renaming.value(result)).collect())
}

//! Inlines calls, and expands math functions into the library code that implements them.
//!
//! ```text
//! y = call double x   =>   y = add x, x
//! y = isnan x         =>   y = ne x, x
//! y = sin x           =>   y = call sin.float32 x
//! ```
//!
//! An outlined routine is never inlined here. LLVM optimises it once, and every kernel that calls it shares the result.

use super::simplify;
use crate::ir::*;

/// Inlines the calls of routines that are not outlined. Math functions stay single operations.
pub fn inline_calls(function: &mut Function) {
    Builder::rebuild(function, |b, body| b.expand(body, &mut inline));
    // The first round folds branches, which frees blocks for the second.
    simplify(function);
    simplify(function);
}

/// Turns each math function into a call of its library routine, and inlines those that are not outlined.
pub fn expand_math(function: &mut Function) {
    let mut needs_inlining = false;
    walk_mut(&mut function.body, &mut |stmt| {
        if let Stmt::Inst(inst) = stmt
            && let Op::Library(routine) = &inst.op
        {
            needs_inlining |= !routine.outlined;
            inst.op = Op::Call(routine.clone());
        }
    });
    if needs_inlining {
        inline_calls(function);
    }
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

/// Copies a callee's body with fresh ids and the call's arguments in place of its parameters. Also gives its results.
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

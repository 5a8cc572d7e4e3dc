//! Passes that keep a function within the typed IR's full set of operations. `lower` then narrows that set.

pub mod addresses;
pub mod aggregate;
pub mod convergence;
mod dead;
pub mod full_subgroups;
pub mod fuse;
pub mod induction;
pub mod merge;
pub mod notes;
pub mod polls;
pub mod precompute;
pub mod require;
mod simplify;
pub mod speculate;
mod tidy;
pub mod unroll;
pub mod usual;
pub mod varying;
pub mod widen;

use crate::ir::*;

pub use dead::remove_dead;
pub use simplify::simplify;

/// The operations in a body, with those of the functions that it calls.
pub fn size(body: &[Stmt]) -> usize {
    let mut size = 0usize;
    walk_insts(body, &mut |inst| {
        size = size.saturating_add(if let Op::Call(routine) = &inst.op { routine.size } else { 1 });
    });
    size
}

/// Inlines every call that is not to stay a call.
pub fn link(function: &mut Function) {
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
fn copy_call(b: &mut Builder, call: &Inst, callee: &Function) -> (Body, Values) {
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

/// The arrays that a body may write.
pub fn written(body: &[Stmt]) -> Origins {
    let mut written = Origins::default();
    walk_insts(body, &mut |inst| {
        if let Some(Space::Global(origins)) = inst.op.written() {
            written = written.union(origins);
        }
    });
    written
}

/// The arrays that a body may read or write.
pub fn touched(body: &[Stmt]) -> Origins {
    let mut touched = Origins::default();
    walk_insts(body, &mut |inst| {
        if let Some(Access { space: Space::Global(origins), .. }) = inst.op.access() {
            touched = touched.union(origins);
        }
    });
    touched
}

/// Whether a body only computes from its operands. A loop could be endless, unless it is the library's.
pub fn is_pure(body: &[Stmt], is_library: bool) -> bool {
    !any_stmt(body, &|stmt| match stmt {
        Stmt::Loop { .. } => !is_library,
        Stmt::Inst(inst) => match inst.op {
            Op::Get(_) | Op::Set(_) => false,
            Op::Input(_) | Op::Id(_) | Op::MayOverlap(..) => true,
            ref op => !op.is_pure(),
        },
        _ => false,
    })
}

pub fn observes_group(body: &[Stmt]) -> bool {
    any_op(body, |op| match op {
        Op::Id(id) => !matches!(id, Id::Global(_)),
        Op::Input(input) => matches!(input, Input::LocalSize(_) | Input::GroupCount(_)),
        Op::Barrier(_) | Op::Subgroup(_) => true,
        other => other.access().is_some_and(|access| matches!(access.space, Space::Shared(_))),
    })
}

pub fn has_barrier(body: &[Stmt]) -> bool {
    any_op(body, |op| matches!(op, Op::Barrier(_)))
}

pub fn has_loop(body: &[Stmt]) -> bool {
    any_stmt(body, &|stmt| matches!(stmt, Stmt::Loop { .. }))
}

/// Whether control can reach the end of a simplified body.
pub fn falls_through(body: &[Stmt]) -> bool {
    match body.last() {
        Some(Stmt::Exit(_)) => false,
        Some(Stmt::Inst(inst)) => !(matches!(inst.op, Op::Check(_)) && inst.args[0] == Value::FALSE),
        Some(Stmt::If { then, otherwise, .. }) => falls_through(then) || falls_through(otherwise),
        _ => true,
    }
}

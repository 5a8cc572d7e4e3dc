//! What a body may do: the memory that it touches, whether it is pure, and how large it is.

use crate::ir::*;

/// The operations in a body, with those of the functions that it calls.
pub fn size(body: &[Stmt]) -> usize {
    let mut size = 0usize;
    walk_insts(body, &mut |inst| {
        let own = if let Op::Call(routine) | Op::Library(routine) = &inst.op { routine.size } else { 1 };
        size = size.saturating_add(own);
    });
    size
}

/// As [`size`], but a call counts only the path that it nearly always takes.
pub fn usual_size(body: &[Stmt]) -> usize {
    let mut total = 0usize;
    walk_insts(body, &mut |inst| {
        total = total.saturating_add(match &inst.op {
            Op::Call(routine) => routine.fast_path.as_ref().map_or(routine.size, |path| size(&path.body)),
            _ => 1,
        });
    });
    total
}

/// The float operations of a body, on all its paths.
pub fn flops(body: &[Stmt]) -> u32 {
    let mut total = 0u32;
    walk_insts(body, &mut |inst| total = total.saturating_add(flops_of(inst)));
    total
}

pub fn flops_of(inst: &Inst) -> u32 {
    match &inst.op {
        _ if !inst.results.iter().any(|result| result.ty.is_float()) => 0,
        _ if !inst.args.iter().any(|arg| arg.ty().is_float()) => 0,
        Op::Call(routine) | Op::Library(routine) => routine.flops,
        Op::Math(Math::Fma | Math::MulAdd) => 2,
        Op::Math(Math::Negate | Math::Abs | Math::PackHalf | Math::UnpackHalf) => 0,
        Op::Add | Op::Sub | Op::Mul | Op::FusableMul | Op::Math(_) | Op::Atomic(Atomic::Add, ..) => 1,
        Op::Subgroup(Subgroup::Combine(..)) => 1,
        _ => 0,
    }
}

/// Whether devices may differ in the last bits of an operation's result.
pub fn is_approximate(op: &Op) -> bool {
    match op {
        Op::Math(math) => math.is_approximate(),
        Op::Call(routine) | Op::Library(routine) => !routine.is_exact,
        _ => false,
    }
}

/// The arrays that a body may read other than by an atomic.
pub fn loaded(body: &[Stmt]) -> Origins {
    let mut loaded = Origins::default();
    walk_insts(body, &mut |inst| {
        if let Op::Load(Access { space: Space::Global(origins), .. }) = inst.op {
            loaded = loaded.union(origins);
        }
    });
    loaded
}

/// Whether an `Exit` in a body leaves it.
pub fn has_outward_exit(body: &[Stmt]) -> bool {
    let (mut own, mut leaves) = (rustc_hash::FxHashSet::default(), false);
    walk(body, &mut |stmt| match stmt {
        Stmt::Exit(label) => leaves |= !own.contains(label),
        other => own.extend(other.label()),
    });
    leaves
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
        Op::Fence(ordering) | Op::Atomic(.., ordering) if ordering.scope != Scope::Device => true,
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
        Some(Stmt::Inst(inst)) => !(inst.op.is_test() && inst.args[0] == Value::FALSE),
        Some(Stmt::If { then, otherwise, .. }) => falls_through(then) || falls_through(otherwise),
        _ => true,
    }
}

/// The classes of shared and private arrays that a body touches.
pub fn used_allocations(body: &[Stmt]) -> Vec<Allocation> {
    let mut classes = Vec::new();
    walk_insts(body, &mut |inst| classes.extend(inst.op.access().and_then(|access| access.space.alloc())));
    classes.sort_unstable_by_key(|alloc| alloc.0);
    classes.dedup();
    classes
}

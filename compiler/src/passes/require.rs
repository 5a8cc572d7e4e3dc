//! Refuses a kernel that needs more than its device has, at the line that needs it.

use crate::abi::target::{Feature, Target};
use crate::analysis::effects::used_allocations;
use crate::error::Refusal;
use crate::ir::*;
use crate::limits;

pub fn require(body: &[Stmt], allocs: &Allocations, target: &Target) -> Result<(), Refusal> {
    let mut insts = Vec::new();
    walk_insts(body, &mut |inst| insts.push(inst));
    // An input has no line of its own, so its first use is the better place to point at.
    insts.sort_by_key(|inst| matches!(inst.op, Op::Input(_)));
    for inst in &insts {
        if let Some((_, what, hint)) = needs(inst, target).find(|need| !target.has(need.0)) {
            return Err(Refusal::new(inst.span, format!("this needs {what}, which {} lacks", target.name)).hint(hint));
        }
    }
    for (shared, kind, limit) in
        [(true, "shared", target.shared_bytes.into()), (false, "private", limits::PRIVATE_BYTES)]
    {
        let classes: Vec<_> =
            used_allocations(body).into_iter().filter(|&alloc| allocs[alloc].shared == shared).collect();
        let bytes = allocs.bytes(&classes, |_| 0);
        if let Some(&last) = classes.last().filter(|_| bytes > limit) {
            let message = format!("this kernel's {kind} arrays take {bytes} bytes, and the limit is {limit}");
            return Err(Refusal::new(allocs[last].span, message).hint("Make them smaller, or pass in a device array."));
        }
    }
    check_nesting(body, 0)
}

fn needs(inst: &Inst, target: &Target) -> impl Iterator<Item = (Feature, &'static str, &'static str)> {
    let types = || inst.args.iter().map(|arg| arg.ty()).chain(inst.results.iter().map(|temp| temp.ty));
    // A message's constants stay on the host.
    let is_message = matches!(inst.op, Op::Check(_) | Op::Print(_));
    let has_double = |stmt: &Stmt| stmt.operands().iter().any(|operand| operand.ty() == Type::F64);
    let calls_double = !target.has(Feature::Float64)
        && matches!(&inst.op, Op::Call(routine) if any_stmt(&routine.function.body, &has_double));
    let double = (calls_double || !is_message && types().any(|ty| ty == Type::F64)).then_some((
        Feature::Float64,
        "float64",
        "Use float32 arrays, and `np.float32(...)` on Python numbers that meet none, as in `np.float32(i) / n`.",
    ));
    let (wide_hint, narrow_hint) = ("Use a 32-bit dtype.", "Use aligned arrays of a 32- or 64-bit dtype.");
    let other = match (&inst.op, inst.op.access()) {
        (_, Some(Access { storage: Storage::I8, .. })) => Some((Feature::Storage8, "8-bit storage", narrow_hint)),
        (_, Some(Access { storage: Storage::I16, .. })) => Some((Feature::Storage16, "16-bit storage", narrow_hint)),
        (Op::Atomic(..), Some(access)) if access.storage.size() == 8 => Some(match access.space {
            Space::Shared(_) => (Feature::SharedAtomic64, "64-bit atomics on local memory", wide_hint),
            _ => (Feature::GlobalAtomic64, "64-bit atomics", wide_hint),
        }),
        (Op::Subgroup(_) | Op::Id(Id::SubgroupLane | Id::Subgroup | Id::SubgroupCount), _) => {
            Some((Feature::Subgroups, "subgroup operations", "Use local memory and a barrier."))
        }
        _ => None,
    };
    let wide_subgroup = (matches!(inst.op, Op::Subgroup(_)) && types().any(|ty| ty == Type::I64)).then_some((
        Feature::Subgroups64,
        "subgroup operations on 64-bit integers",
        "Cast the value with `np.int32(...)`.",
    ));
    [double, other, wide_subgroup].into_iter().flatten()
}

fn check_nesting(body: &[Stmt], depth: usize) -> Result<(), Refusal> {
    body.iter().try_for_each(|stmt| match stmt {
        Stmt::Loop { span, .. } if depth == limits::LOOP_NESTING => {
            Err(Refusal::new(*span, format!("loops are nested more than {depth} deep, with those of the callers")))
        }
        Stmt::Loop { body, .. } => check_nesting(body, depth + 1),
        other => other.bodies().try_for_each(|body| check_nesting(body, depth)),
    })
}

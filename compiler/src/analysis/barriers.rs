//! Checks what lowering promises of barriers.

use super::effects::has_barrier;
use super::uniformity::Uniformity;
use crate::ir::*;

/// Whether every branch and loop around a barrier takes the same path in all the work-items of a group. A load from one
/// address counts as uniform, since that is how a group reads the result of its vote.
pub fn are_uniform(function: &Function) -> bool {
    let differs = |inst: &Inst| match inst.op {
        Op::Id(id) => !matches!(id, Id::Group(_) | Id::DispatchGroup(_) | Id::SubgroupCount),
        ref op => matches!(op, Op::Atomic(..) | Op::Subgroup(_)),
    };
    let uniformity = Uniformity::of(function, &|inst| differs(inst).into(), &|_| false);
    !any_stmt(&function.body, &|stmt| !uniformity.is_uniform(stmt) && stmt.bodies().any(|body| has_barrier(body)))
}

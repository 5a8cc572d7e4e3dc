//! Decides how much of the tiling that a schedule asks for is right for a kernel.
//!
//! Work-items that cannot see their groups are unordered, so any of them may share an invocation. Those that can keep
//! their places: an invocation takes one from each of several groups, or several from one group. Either way the
//! invocations meet at the same barriers as the work-items did.

use super::{faults, ids, lanes};
use crate::abi::conditions::ConditionBuilder;
use crate::abi::grid::{Arrangement, Grid, Tiling};
use crate::abi::schedule::Schedule;
use crate::analysis::effects::{self, has_barrier, observes_group, used_allocations};
use crate::analysis::uniformity::Uniformity;
use crate::ir::*;
use crate::source::Span;
use crate::typed::TypedKernel;

/// The most operations in a coarsened kernel.
const COARSENED_SIZE: usize = 20_000;
/// The most bytes of private arrays that the lanes of an invocation may have between them.
const PRIVATE_BYTES: u64 = 1024;
/// The most repeats of a kernel with loops. A loop that is short enough never to poll must stay so when it is repeated.
const REPEATS_OF_LOOPS: u32 = 16;
/// Shared memory that is left for lowering.
const SPARE_SHARED_BYTES: u64 = 64;

pub fn plan_tiling(
    function: &mut Function,
    allocs: &Allocations,
    conditions: &mut ConditionBuilder,
    typed: &TypedKernel,
    schedule: &Schedule,
) -> Tiling {
    let (start, mut planned) = (conditions.checkpoint(), function.clone());
    let tiling = match observes_group(&function.body) {
        true => of_groups(&mut planned, conditions, typed, schedule),
        false => of_free_items(conditions, typed, schedule),
    };
    let shapes_alone = |tiling: &Tiling| tiling.items_each() == 1;
    match tiling.filter(|tiling| shapes_alone(tiling) || can_coarsen(&planned, allocs, typed, tiling)) {
        Some(tiling) => {
            *function = planned;
            tiling
        }
        None => {
            conditions.drop_required_since(start);
            Tiling::PLAIN
        }
    }
}

fn of_free_items(conditions: &mut ConditionBuilder, typed: &TypedKernel, schedule: &Schedule) -> Option<Tiling> {
    let (global, ndim) = (conditions.sample?.global, typed.grid.ndim());
    let mut tiling = Tiling { tile: schedule.tile, row: schedule.row, items: schedule.items, ..Tiling::PLAIN };
    tiling.repeats[usize::from(ndim) - 1] = schedule.repeats;
    // These conditions only keep a much smaller launch from running with idle lanes.
    for (axis, lanes) in (0..).zip(&mut tiling.tile) {
        while *lanes > 1 && !conditions.want_length(axis, (*lanes).into()) {
            *lanes /= 2;
        }
    }
    (tiling.items_each() == 1 || keeps_busy(conditions, typed, &tiling)).then_some(())?;
    if schedule.is_spread && tiling.lanes() > 1 {
        tiling.arrangement = Arrangement::Strided;
    }
    if tiling.arrangement == Arrangement::Strided || schedule.repeats > 1 {
        tiling.group = Some(tiling.group_for(global, ndim, &typed.target));
    }
    Some(tiling)
}

/// Whether enough invocations would remain.
fn keeps_busy(conditions: &mut ConditionBuilder, typed: &TypedKernel, tiling: &Tiling) -> bool {
    conditions.want_items((typed.target.saturation.min(1 << 16) / 8).saturating_mul(tiling.items_each().into()))
}

fn of_groups(
    function: &mut Function,
    conditions: &mut ConditionBuilder,
    typed: &TypedKernel,
    schedule: &Schedule,
) -> Option<Tiling> {
    let (own, tile) = (conditions.sample?.local, schedule.tile);
    let is_same = |(axis, length): (u8, u32)| conditions.want_equal(Input::LocalSize(axis), length.into());
    (matches!(typed.grid, Grid::Groups(_)) && tile != [1; 3] && (0..).zip(own).all(is_same)).then_some(())?;
    let mut tiling = Tiling { tile, arrangement: Arrangement::AcrossGroups, group: Some(own), ..Tiling::PLAIN };
    keeps_busy(conditions, typed, &tiling).then_some(())?;
    if schedule.is_spread {
        let sees_subgroups = |op: &Op| match op {
            Op::Id(id) => !matches!(id, Id::Global(_) | Id::Local(_) | Id::Group(_)),
            Op::Atomic(.., ordering) => ordering.scope == Scope::Subgroup,
            other => matches!(other, Op::Subgroup(_)),
        };
        let divides = (0..3).all(|axis| own[axis].is_multiple_of(tile[axis]));
        (divides && !any_op(&function.body, sees_subgroups)).then_some(())?;
        tiling.arrangement = Arrangement::WithinGroup;
        tiling.group = Some(std::array::from_fn(|axis| own[axis] / tile[axis]));
    }
    faults::contain_among_barriers(function)?;
    ids::split_ids(function, conditions, own);
    let uniformity = Uniformity::in_group(function, &|_| false);
    (!splits_a_barrier(&function.body, &uniformity)).then_some(tiling)
}

/// Whether some may reach a barrier that others skip.
fn splits_a_barrier(body: &[Stmt], uniformity: &Uniformity) -> bool {
    any_stmt(body, &|stmt| !uniformity.is_uniform(stmt) && stmt.bodies().any(|body| has_barrier(body)))
}

fn can_coarsen(function: &Function, allocs: &Allocations, typed: &TypedKernel, tiling: &Tiling) -> bool {
    let body = &function.body;
    // That driver limits the iterations of an invocation. Tests, which lower its saturation, coarsen there all the same.
    let may_be_cut_short = typed.target.is_old_lavapipe() && typed.target.saturation == u64::MAX;
    if effects::has_loop(body) && (may_be_cut_short || tiling.items_each() / tiling.lanes() > REPEATS_OF_LOOPS)
        || obstacle(body).is_some()
        || effects::usual_size(body) * tiling.lanes() as usize > COARSENED_SIZE
    {
        return false;
    }
    let (uniformity, mut bytes) = (lane_uniformity(function, allocs, tiling), [0, 0]);
    for alloc in used_allocations(body) {
        let Some(cells) = allocs.measure(Input::AllocationLength(alloc), |_| None) else { return false };
        let axes = (0..3).filter(|axis| uniformity.alloc_mask(alloc).unwrap_or(0) >> axis & 1 == 1);
        let copies: u32 = axes.map(|axis| tiling.tile[axis]).product();
        bytes[usize::from(allocs[alloc].shared)] += cells * u64::from(allocs[alloc].cell.size() * copies);
    }
    (bytes[0] <= PRIVATE_BYTES || tiling.lanes() == 1)
        && bytes[1] + SPARE_SHARED_BYTES <= typed.target.shared_bytes.into()
        && (tiling.arrangement != Arrangement::WithinGroup || !splits_a_barrier(body, &uniformity))
}

/// The first statement that keeps work-items from sharing an invocation, and what it is.
pub fn obstacle(body: &[Stmt]) -> Option<(Span, &'static str)> {
    let (used, mut found) = (used_values(body), None);
    let sees_others = |inner: &Stmt| matches!(inner, Stmt::Inst(Inst { op: Op::Atomic(..), results, .. }) if results.iter().any(|&old| used.contains(&old.into())));
    walk(body, &mut |stmt| {
        found = found.or_else(|| match stmt {
            Stmt::Loop { body, span, .. } if any_stmt(body, &sees_others) => {
                Some((*span, "this loop may wait for another work-item, as a lock does"))
            }
            Stmt::Inst(Inst { op: Op::Print(_), span, .. }) => Some((*span, "this line prints")),
            Stmt::Inst(inst) if !can_interleave(&inst.op) => {
                Some((inst.span, "this line orders memory between work-items"))
            }
            _ => None,
        });
    });
    found
}

/// Whether an operation means the same when it is interleaved with those of other work-items.
fn can_interleave(op: &Op) -> bool {
    match op {
        Op::Get(_) | Op::Set(_) | Op::Load(_) | Op::Store(_) | Op::Opaque | Op::Subgroup(_) => true,
        Op::Check(_) | Op::Fault(_) | Op::Spend | Op::Poll => true,
        Op::Atomic(.., ordering) => ordering.is_relaxed(),
        Op::Barrier(scope) => *scope != Scope::Device,
        other => other.is_pure(),
    }
}

/// Bit `n` of a mask says that a value may differ between lanes along axis `n`.
pub(super) fn lane_uniformity(function: &Function, allocs: &Allocations, tiling: &Tiling) -> Uniformity {
    let coarsened = (0..3).fold(0, |mask, axis| mask | u8::from(tiling.tile[axis] > 1) << axis);
    let mut own = used_allocations(&function.body);
    own.retain(|&alloc| !allocs[alloc].shared || tiling.arrangement == Arrangement::AcrossGroups);
    let source = |inst: &Inst| match inst.op {
        Op::Atomic(_, access, _) if access.space.alloc().is_none_or(|alloc| !own.contains(&alloc)) => coarsened,
        ref op => lanes::moving_axis(tiling.arrangement, op).map_or(0, |axis| coarsened & 1 << axis),
    };
    Uniformity::of_lanes(function, &source, &own)
}

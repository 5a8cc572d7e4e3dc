//! Thread coarsening: runs a tile of work-items, called *lanes* here, side by side in one invocation.
//!
//! ```text
//! x = load a[i]; store b[i], x   =>   x0 = load a[4i]; ... x3 = load a[4i+3]; store b[4i], x0; ... store b[4i+3], x3
//! ```
//!
//! The lanes' loads are then in flight together and can be joined, what they have in common is done once, and they meet
//! at one barrier. `plan` has chosen the tiling. A tile that reaches past the grid is left to the fallback, unless it can
//! be moved back inside.

use super::interleave::{Interleaver, Lane};
use super::plan::lane_uniformity;
use super::{faults, lanes, predicate};
use crate::abi::conditions::ConditionBuilder;
use crate::abi::grid::{Arrangement, Tiling};
use crate::abi::target::{Feature, Target};
use crate::analysis::effects;
use crate::analysis::uniformity::Uniformity;
use crate::ir::*;
use crate::passes::simplify;

/// How many times over a kernel may be copied for branches on which the lanes agree. A test on each axis takes three.
const LIKELY_COPIES: usize = 4;

pub fn coarsen(
    function: &mut Function,
    allocs: &mut Allocations,
    conditions: &mut ConditionBuilder,
    tiling: &Tiling,
    target: &Target,
    guards_edges: bool,
) {
    if tiling.items_each() == 1 {
        return;
    }
    Builder::rebuild(function, faults::contain);
    let has_loop = effects::has_loop(&function.body);
    // Lanes mostly agree on a test of their position, unless those that do have been decided already.
    let is_from_memory = |inst: &Inst| matches!(inst.op, Op::Load(_) | Op::Atomic(..) | Op::Subgroup(_)).into();
    let loaded = Uniformity::of(function, &is_from_memory, &|_| false);
    let agreed: rustc_hash::FxHashSet<_> =
        used_values(&function.body).into_iter().filter(|&value| !guards_edges && loaded.mask(value) == 0).collect();
    let mostly_agree = |condition| agreed.contains(&condition);
    let varying =
        Uniformity::of(function, &|inst| (!inst.op.is_pure() || matches!(inst.op, Op::Id(_))).into(), &|_| false);
    let is_counter = |place| target.has(Feature::Subgroups) && varying.mask(place) == 0 && !has_loop;
    let before = lane_uniformity(function, allocs, tiling);
    Builder::rebuild(function, |b, body| predicate::hoist_loads(b, body, &before, &mostly_agree, &is_counter));

    let ragged: Vec<u8> = (0..3).filter(|&axis| lanes::is_ragged(conditions, tiling, axis)).collect();
    // In a kernel with a loop, a few tiles that run their lanes one after another would end long after the rest.
    let overlaps = !ragged.is_empty() && has_loop && may_repeat_work(function, conditions);
    let (uniformity, used) = (lane_uniformity(function, allocs, tiling), used_values(&function.body));
    Builder::rebuild(function, |b, body| {
        let lanes = place_lanes(b, &body, conditions, tiling, &ragged, overlaps);
        let spare_size = LIKELY_COPIES * crate::analysis::effects::size(&body);
        let interleaver = Interleaver { lanes, uniformity, used: &used, mostly_agree: &mostly_agree, spare_size };
        interleaver.run(b, &lanes::without_ids(&body, tiling.arrangement), allocs);
    });
    simplify(function);
}

/// Whether a lane can repeat the work of another invocation's, all but its writes. It may read what that one has written,
/// so either the kernel reads nothing that it writes, or data steers none of its accesses and loops.
fn may_repeat_work(function: &Function, conditions: &mut ConditionBuilder) -> bool {
    let (body, used) = (&function.body, used_values(&function.body));
    let needs_its_write = |stmt: &Stmt| match stmt {
        Stmt::Inst(Inst { op: Op::Atomic(..), results, .. }) => results.iter().any(|&old| used.contains(&old.into())),
        Stmt::Inst(inst) => matches!(inst.op, Op::Fault(_)),
        _ => false,
    };
    let loaded = Uniformity::of_loads(function);
    let is_steered = |stmt: &Stmt| match stmt {
        Stmt::Inst(inst) => inst.op.access().is_some() && loaded.mask(inst.args[0]) != 0,
        _ => {
            let loads = |body: &Body| effects::has_loop(body) || any_op(body, |op| matches!(op, Op::Load(_)));
            !loaded.is_uniform(stmt) && (matches!(stmt, Stmt::Loop { .. }) || stmt.bodies().any(loads))
        }
    };
    let has_guards = any_op(body, |op| *op == Op::Guard);
    !any_stmt(body, &needs_its_write)
        && (!has_guards && !any_stmt(body, &is_steered)
            || conditions.want_apart(effects::loaded(body), effects::written(body)))
}

/// Axis 0 runs fastest. On a ragged axis, a lane past the end either fails a guard or `overlaps` an earlier work-item.
fn place_lanes(
    b: &mut Builder,
    body: &[Stmt],
    conditions: &ConditionBuilder,
    tiling: &Tiling,
    ragged: &[u8],
    overlaps: bool,
) -> Vec<Lane> {
    let mut placed = vec![([0; 3], [Value::i64(0); 3], Value::TRUE)];
    for (axis, length) in (0..3u8).zip(tiling.tile) {
        let own: Vec<_> =
            (0..length).map(|offset| lanes::position(b, tiling, axis, Value::i64(offset.into()))).collect();
        let mut along: Vec<_> = own.iter().map(|&position| (position, Value::TRUE)).collect();
        if ragged.contains(&axis) {
            let limit = lanes::limit(b, conditions, tiling, axis);
            if overlaps {
                along = overlapping(b, &own, limit, tiling.arrangement);
            } else {
                let is_inside = b.lt(own[own.len() - 1], limit);
                b.guard(is_inside);
            }
        }
        let mut longer = Vec::new();
        for (offset, (position, is_own)) in (0..).zip(along) {
            for &(mut offsets, mut ids, is_active) in &placed {
                (offsets[usize::from(axis)], ids[usize::from(axis)]) = (offset, position);
                longer.push((offsets, ids, b.and(is_active, is_own)));
            }
        }
        placed = longer;
    }
    let lane = |(offsets, ids, is_active)| {
        let mut names = Renaming::default();
        lanes::bind_ids(b, body, tiling.arrangement, ids, &mut names);
        Lane { offsets, is_active, names }
    };
    placed.into_iter().map(lane).collect()
}

/// Positions that all lie below a limit, each with whether it is the invocation's own.
fn overlapping(b: &mut Builder, own: &[Value], limit: Value, arrangement: Arrangement) -> Vec<(Value, Value)> {
    if arrangement != Arrangement::Adjacent {
        let last = b.sub(limit, Value::i64(1));
        return own.iter().map(|&position| (b.min(position, last), b.le(position, last))).collect();
    }
    // The whole tile moves back, so that its lanes stay neighbours. The plan has made sure that the axis holds one.
    let last_start = b.sub(limit, Value::i64(own.len() as i64));
    let start = b.min(own[0], last_start);
    let place = |offset| {
        let position = b.add(start, Value::i64(offset));
        (position, b.le(own[0], position))
    };
    (0..own.len() as i64).map(place).collect()
}

//! The schedules that are worth measuring for a kernel: a few from how it accesses memory, and then those near the best.

use crate::abi::conditions::ConditionBuilder;
use crate::abi::launch::{Launch, Strided};
use crate::abi::schedule::{Fixed, Schedule};
use crate::abi::target::WIDE_BYTES;
use crate::analysis::affine::Affine;
use crate::analysis::effects::{has_loop, observes_group, touched};
use crate::analysis::uniformity::Uniformity;
use crate::error::Error;
use crate::ir::*;
use crate::passes::privatise;
use crate::pipeline;
use crate::typed::TypedKernel;

/// The most bytes that the lanes of an invocation should load in a row. They should store no more than one access does,
/// since a store of part of a sector is slow.
const LOADED_SPAN: i64 = 64;
const MOST_LANES: u32 = 64;
const LONGEST_ROUND: u32 = 32;
const MOST_REPEATS: u32 = 256;
const GROUP_ITEMS: std::ops::RangeInclusive<u32> = 32..=1024;
const UNROLLED_SIZES: [u32; 3] = [150, 1200, 6000];
/// Far more is worth unrolling if that may bring a private array into registers.
const UNROLLED_FOR_REGISTERS: u32 = 30_000;

const START: Schedule = Schedule {
    is_thorough: true,
    unrolled_size: UNROLLED_SIZES[1],
    round: 4,
    guards_edges: true,
    guards_checks: true,
    row: 32,
    ..Schedule::QUICK
};

/// What a kernel offers to tuning.
#[derive(Clone)]
pub struct Choices {
    start: Schedule,
    ndim: usize,
    sees_groups: bool,
    has_loop: bool,
    had_loop: bool,
    has_private_array: bool,
    has_checks: bool,
    has_math: bool,
    can_privatise: bool,
    can_read_first: bool,
    is_aligned: bool,
    /// For each axis, the lanes that would make wide accesses of those that run along it.
    widths: [u32; 3],
    /// The axes along which neighbouring work-items load the same address in a loop.
    reuses: [bool; 3],
}

impl Choices {
    pub fn of(typed: &TypedKernel, launch: &Launch, fixed: Fixed) -> Result<Choices, Error> {
        let start = Schedule { fixed, ..START };
        let pipeline::Compilation { function, mut allocs, .. } = pipeline::before_scheduling(typed, launch, start)?;
        let axis_of = |inst: &Inst| match inst.op {
            Op::Id(Id::Global(axis) | Id::Group(axis)) => 1 << axis,
            _ => 0,
        };
        let (uniformity, body) = (Uniformity::of(&function, &axis_of, &|_| false), &function.body);
        let width = |axis| {
            let (mut affine, mut widest, mut most) = (Affine::along(axis, &function, &uniformity), 1, WIDE_BYTES);
            walk_insts(body, &mut |inst| {
                let Some(Access { space: Space::Global(_), storage }) = inst.op.access() else { return };
                let step = match affine.step(inst.args[0]).map(|step| step.known()) {
                    Some(Some(step)) if step != 0 && step.unsigned_abs() <= LOADED_SPAN as u64 => step.abs(),
                    // A step that is not affine may come of a flat index, or of wrapping round at an edge.
                    None if axis == 0 && !matches!(inst.op, Op::Atomic(..)) => storage.size().into(),
                    _ => return,
                };
                widest = widest.max(WIDE_BYTES >> (step | WIDE_BYTES).trailing_zeros());
                most = most.min(if inst.op.written().is_some() { WIDE_BYTES } else { LOADED_SPAN } / step);
            });
            1 << widest.min(most).max(1).ilog2()
        };
        let is_aligned = |array: &Strided| {
            let rows = array.strides.iter().filter(|stride| stride.abs() > LOADED_SPAN);
            rows.chain([&(array.address as i64)]).all(|bytes| bytes % WIDE_BYTES == 0)
        };
        let reuses = |axis: u8| {
            let shares = |stmt: &Stmt| match stmt {
                Stmt::Inst(Inst { op: Op::Load(access), args, .. }) => {
                    access.space.alloc().is_none() && uniformity.mask(args[0]) >> axis & 1 == 0
                }
                _ => false,
            };
            let has_reuse = |stmt: &Stmt| matches!(stmt, Stmt::Loop { body, .. } if uniformity.is_uniform(stmt) && any_stmt(body, &shares));
            axis < typed.grid.ndim() && any_stmt(body, &has_reuse)
        };
        Ok(Choices {
            start,
            ndim: typed.grid.ndim().into(),
            sees_groups: observes_group(body),
            has_loop: has_loop(body),
            had_loop: has_loop(&typed.function.body),
            has_private_array: any_op(body, |op| {
                op.access().is_some_and(|access| matches!(access.space, Space::Private(_)))
            }),
            has_checks: any_op(body, Op::is_test),
            has_math: any_op(body, |op| matches!(op, Op::Call(routine) if routine.fast_path.is_some())),
            can_privatise: !privatise::privatise(
                &mut function.clone(),
                &mut allocs,
                &mut ConditionBuilder::new(Some(launch)),
                &typed.target,
            )
            .is_empty(),
            can_read_first: any_op(body, |op| crate::gpu::atomics::can_skip(op).is_some()),
            widths: [0, 1, 2].map(width),
            is_aligned: touched(body).slots().filter_map(|slot| launch.array(slot)).all(is_aligned),
            reuses: [0, 1, 2].map(reuses),
        })
    }

    /// The schedules to measure first. The first of them is the best guess.
    pub fn proposals(&self) -> Vec<Schedule> {
        let start = Schedule { guards_edges: !self.reuses.contains(&true), ..self.start };
        let tiled = |tile| Schedule { tile, ..start };
        let spread = |tile| Schedule { is_spread: true, ..tiled(tile) };
        let along = |axis: usize, lanes| std::array::from_fn(|own| if own == axis { lanes } else { 1 });
        let (last, [across, down, _]) = (self.ndim - 1, self.widths);
        let mut all = Vec::new();
        if self.reuses.contains(&true) {
            let most = if self.reuses.iter().filter(|&&reuses| reuses).count() > 2 { [2, 2, 4] } else { [4; 3] };
            let tile: [u32; 3] = std::array::from_fn(|axis| if self.reuses[axis] { most[axis] } else { 1 });
            let half = tile.map(|lanes| lanes.div_ceil(2));
            all.extend([
                Schedule { row: 16, ..tiled(tile) },
                spread(tile),
                tiled(half),
                Schedule { round: 16, ..tiled(half) },
            ]);
        }
        if self.sees_groups {
            all.extend([tiled(along(0, 4)), tiled(along(0, 8)), tiled(along(last, 2)), spread(along(last, 4))]);
            all.extend([Schedule { is_spread: true, guards_edges: false, ..tiled(along(last, 8)) }, start]);
            return distinct(all);
        }
        if self.has_loop {
            all.extend([
                start,
                Schedule { round: 16, ..start },
                Schedule { unrolled_size: UNROLLED_SIZES[2], ..start },
            ]);
            all.extend([
                Schedule { round: 1, row: 16, ..start },
                Schedule { items: 128, row: 8, ..start },
                spread(along(0, 2)),
            ]);
            all.extend(self.has_private_array.then_some(Schedule { unrolled_size: UNROLLED_FOR_REGISTERS, ..start }));
        } else {
            let (wide, rows) = (tiled(along(0, across)), Schedule { row: 64, ..tiled(along(last.min(1), 4)) });
            // Unless accesses can be joined, lanes only keep more loads in flight, and should leave them coalesced.
            let apart = if self.ndim > 1 { rows } else { spread(along(0, 4)) };
            if self.ndim > 1 && down > 1 {
                // In narrow groups the accesses down columns coalesce, and each pair of invocations uses a sector of a row.
                let both = [Schedule { row: 8, ..tiled([across, down, 1]) }, Schedule { row: 2, ..tiled([4, 1, 1]) }];
                all.extend(if self.is_aligned { both } else { [both[1], both[0]] });
            }
            all.extend(if self.is_aligned || across == 1 { [wide, apart] } else { [apart, wide] });
            all.extend([spread(along(0, 4)), tiled(along(0, 2)), tiled(along(0, 2 * across))]);
            all.extend(
                (self.ndim > 1)
                    .then_some([tiled([across.min(8), 4, 1]), Schedule { tile: [2, 2, 1], ..rows }])
                    .into_iter()
                    .flatten(),
            );
            all.push(start);
        }
        all.push(Schedule { declares_constant: true, ..all[0] });
        // No guess speculates on data, since a kernel whose data defeats that would be several times slower.
        let pairs = [all[0], tiled(along(0, 2)), start].map(|schedule| Schedule { guards_math: true, ..schedule });
        all.extend(pairs.into_iter().filter(|_| self.has_math));
        all.extend(self.can_read_first.then_some(Schedule { reads_first: true, ..all[0] }));
        if self.can_privatise {
            let private = [(16, all[0]), (4, tiled(along(0, 16))), (64, all[0]), (2, all[0])]
                .map(|(repeats, model)| Schedule { privatises: true, repeats, ..model });
            all.splice(..0, private);
        }
        distinct(all)
    }

    /// The schedules that differ from this one in a single choice.
    pub fn neighbours(&self, best: Schedule) -> Vec<Schedule> {
        let mut all = Vec::new();
        for scale in [|value: u32| value * 2, |value: u32| value / 2] {
            for axis in 0..self.ndim {
                let mut tile = best.tile;
                tile[axis] = scale(tile[axis]);
                all.push(Schedule { tile, ..best });
            }
            let (row, items, round) = (scale(best.row), scale(best.items), scale(best.round));
            if !self.sees_groups {
                all.extend(
                    (self.ndim > 1)
                        .then_some([Schedule { row, ..best }, Schedule { row: scale(row), ..best }])
                        .into_iter()
                        .flatten(),
                );
                all.push(Schedule { items, ..best });
            }
            all.extend(self.had_loop.then_some(Schedule { round, ..best }));
            all.extend(best.privatises.then_some(Schedule { repeats: scale(best.repeats), ..best }));
        }
        all.extend(
            UNROLLED_SIZES
                .into_iter()
                .filter(|_| self.had_loop)
                .map(|unrolled_size| Schedule { unrolled_size, ..best }),
        );
        all.extend([
            Schedule { is_spread: !best.is_spread, ..best },
            Schedule { guards_edges: !best.guards_edges, ..best },
        ]);
        all.extend(self.has_checks.then_some(Schedule { guards_checks: !best.guards_checks, ..best }));
        all.extend(self.can_read_first.then_some(Schedule { reads_first: !best.reads_first, ..best }));
        all.extend(self.has_math.then_some(Schedule { guards_math: !best.guards_math, ..best }));
        all.push(Schedule { declares_constant: !best.declares_constant, ..best });
        all.retain(|schedule| *schedule != best);
        distinct(all)
    }
}

/// Drops the repeats, and the schedules that are out of range.
fn distinct(mut all: Vec<Schedule>) -> Vec<Schedule> {
    let mut seen = rustc_hash::FxHashSet::default();
    all.retain(|schedule| {
        (1..=MOST_LANES).contains(&schedule.tile.iter().product())
            && (1..=LONGEST_ROUND).contains(&schedule.round)
            && (1..=MOST_REPEATS).contains(&schedule.repeats)
            && GROUP_ITEMS.contains(&schedule.items)
            && (1..=schedule.items).contains(&schedule.row)
            && seen.insert(*schedule)
    });
    all
}

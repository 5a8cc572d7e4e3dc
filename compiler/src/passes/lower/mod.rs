//! Rewrites a kernel in the operations that a device has.
//!
//! Afterwards there are no checks, prints, polls, hints, ranges or signed divisions; ids are the device's own; and
//! every work-item of a group reaches every barrier.

mod arithmetic;
pub mod atomics;
mod collective;
mod extensions;
mod grid;
mod report;
mod rounding;

use crate::abi::conditions::ConditionBuilder;
use crate::abi::grid::{Grid, Tiling};
use crate::abi::status::Site;
use crate::abi::target::{Feature, Target};
use crate::analysis::effects;
use crate::ir::{Allocations, Builder, Function, Input, Op, Type, Value, any_op};

use crate::passes::privatise::{self, Privatised};
use crate::passes::simplify;
use crate::source::Span;
use crate::typed::TypedKernel;
use report::Reporter;
pub use report::{FAULT, is_stopped};

/// How invocations cover the grid.
#[derive(Clone, Copy)]
pub struct Coverage {
    pub tiling: Tiling,
    /// A type that holds any invocation's position.
    pub position: Type,
}

/// The longest axis whose invocations are counted in 32 bits, with room to round it up to whole groups.
const SHORT_AXIS: i64 = 1 << 30;

impl Coverage {
    pub const PLAIN: Coverage = Coverage { tiling: Tiling::PLAIN, position: Type::I64 };

    /// Counts positions in 32 bits if the grid is small enough, which becomes a launch condition.
    pub fn narrowest(tiling: Tiling, grid: Grid, conditions: &mut ConditionBuilder) -> Coverage {
        let limit = conditions.constant(SHORT_AXIS);
        let is_short = |conditions: &mut ConditionBuilder, axis| {
            conditions.input(Input::GlobalSize(axis), Type::I64).is_some_and(|size| conditions.assume(size, limit))
        };
        let are_short = conditions.all(|conditions| (0..grid.ndim()).all(|axis| is_short(conditions, axis)));
        Coverage { tiling, position: if are_short { Type::I32 } else { Type::I64 } }
    }
}

/// Lowers checks, prints and polls, and makes barriers uniform. `coverage` is `None` if no invocation lies outside
/// the grid.
pub fn control(
    function: &mut Function,
    allocs: &mut Allocations,
    typed: &TypedKernel,
    coverage: Option<Coverage>,
    privatised: &[Privatised],
    is_vectorised: bool,
) -> Vec<Site> {
    let has_loops = effects::has_loop(&function.body)
        || !privatised.is_empty()
        || any_op(&function.body, |op| matches!(op, Op::Call(_)));
    let uniformity = effects::has_barrier(&function.body).then(|| collective::uniformity(function));
    let sites = Builder::rebuild(function, |b, body| {
        let mut reporter = Reporter::new(b, &body);
        reporter.is_vectorised = is_vectorised;
        let (present, end) =
            (coverage.map_or(Value::TRUE, |coverage| grid::is_present(b, typed.grid, coverage)), b.label());
        privatise::clear(b, privatised);
        // A work-item that is stopped has nothing to report, so it skips the epilogue unless its group waits for it there.
        let finished = b.label();
        let stopped = if privatised.is_empty() { finished } else { end };
        b.block(finished, |b| {
            b.block(end, |b| match uniformity {
                Some(uniformity) => collective::lower(b, body, uniformity, &mut reporter, allocs, present, end),
                None => b.when(present, |b| {
                    b.expand(body, &mut |b, inst| {
                        let target = if inst.op == Op::Spend { stopped } else { end };
                        reporter.lower(b, inst, &|b| b.exit(target));
                    });
                    // The test of the grid's edge belongs to no line.
                    b.span = Span::NONE;
                }),
            });
            b.span = typed.span;
            privatise::merge(b, privatised);
            reporter.flush(b);
            if has_loops && !typed.target.has(Feature::LongLoops) {
                report::detect_cut_loops(b);
            }
        });
        reporter.sites
    });
    if has_loops && typed.target.is_old_lavapipe() {
        Builder::rebuild(function, grid::without_padding_lanes);
    }
    sites
}

/// Lowers ids, inputs and arithmetic. For the CPU, the loops around the kernel have already supplied the ids.
pub fn operations(function: &mut Function, target: &Target) {
    if target.cpu.is_none() {
        Builder::rebuild(function, |b, body| b.expand(body, &mut grid::expand_id));
        rounding::pin_rounding(function, target);
    }
    Builder::rebuild(function, |b, body| b.expand(body, &mut grid::expand_input));
    routine(function, target);
}

pub fn routine(function: &mut Function, target: &Target) {
    if target.cpu.is_none() {
        extensions::hide_scaled_extensions(function);
    }

    Builder::rebuild(function, |b, body| b.expand(body, &mut |b, inst| arithmetic::expand(b, inst, target)));
    simplify(function);
}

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

use crate::abi::conditions::ConditionBuilder;
use crate::abi::grid::Grid;
use crate::abi::status::Site;
use crate::abi::target::{Feature, Target};
use crate::analysis::effects;
use crate::ir::{Allocations, Builder, Function, Input, Op, Type, Value, any_op};
use crate::passes::fuse::fuse_products;
use crate::passes::privatise::Privatised;
use crate::passes::simplify;
use crate::typed::TypedKernel;
use report::Reporter;
pub use report::{FAULT, is_stopped};

/// How invocations cover the grid.
#[derive(Clone, Copy)]
pub struct Coverage {
    /// The work-items along each axis that one invocation runs.
    pub tile: [u32; 3],
    /// A type that holds any invocation's position.
    pub position: Type,
}

/// The longest axis whose invocations are counted in 32 bits, with room to round it up to whole groups.
const SHORT_AXIS: i64 = 1 << 30;

impl Coverage {
    pub const PLAIN: Coverage = Coverage { tile: [1; 3], position: Type::I64 };

    /// Counts positions in 32 bits if the grid is small enough, which becomes a launch condition.
    pub fn narrowest(tile: [u32; 3], grid: Grid, conditions: &mut ConditionBuilder) -> Coverage {
        let limit = conditions.constant(SHORT_AXIS);
        let is_short = |conditions: &mut ConditionBuilder, axis| {
            conditions.input(Input::GlobalSize(axis), Type::I64).is_some_and(|size| conditions.assume(size, limit))
        };
        let are_short = conditions.all(|conditions| (0..grid.ndim()).all(|axis| is_short(conditions, axis)));
        Coverage { tile, position: if are_short { Type::I32 } else { Type::I64 } }
    }
}

/// Lowers checks, prints and polls, and makes barriers uniform. `coverage` is `None` if no invocation lies outside
/// the grid.
pub fn control(
    function: &mut Function,
    allocs: &mut Allocations,
    typed: &TypedKernel,
    coverage: Option<Coverage>,
    privatised: Option<&Privatised>,
) -> Vec<Site> {
    let has_loops = effects::has_loop(&function.body) || any_op(&function.body, |op| matches!(op, Op::Call(_)));
    let uniformity = effects::has_barrier(&function.body).then(|| collective::uniformity(function));
    let sites = Builder::rebuild(function, |b, body| {
        let mut reporter = Reporter::new(b, &body);
        let (present, end) =
            (coverage.map_or(Value::TRUE, |coverage| grid::is_present(b, typed.grid, coverage)), b.label());
        privatised.iter().for_each(|privatised| privatised.clear(b));
        let lowered = b.nested(|b| match uniformity {
            Some(uniformity) => collective::lower(b, body, uniformity, &mut reporter, allocs, present, end),
            None => b.when(present, |b| b.expand(body, &mut |b, inst| reporter.lower(b, inst, &|b| b.exit(end)))),
        });
        b.body.push(crate::ir::Stmt::Block { label: end, body: lowered });
        b.span = typed.span;
        privatised.iter().for_each(|privatised| privatised.flush(b));
        reporter.flush(b);
        if has_loops && !typed.target.has(Feature::LongLoops) {
            report::detect_cut_loops(b);
        }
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
    }
    Builder::rebuild(function, |b, body| b.expand(body, &mut grid::expand_input));
    routine(function, target);
}

pub fn routine(function: &mut Function, target: &Target) {
    fuse_products(function, target);
    if target.cpu.is_none() {
        extensions::hide_scaled_extensions(function);
    }

    Builder::rebuild(function, |b, body| b.expand(body, &mut |b, inst| arithmetic::expand(b, inst, target)));
    simplify(function);
}

//! Rewrites a kernel in the operations that a device has.
//!
//! Afterwards there are no checks, prints, polls, hints, ranges or signed divisions; ids are the device's own; and
//! every work-item of a group reaches every barrier.

mod arithmetic;
mod atomics;
mod collective;
mod grid;
mod report;

use crate::front::TypedKernel;
use crate::ir::{Builder, Function, Op, Type, Value, any_op};
use crate::passes::{self, aggregate::Aggregate, fuse::fuse_products, simplify};
use crate::roots::Roots;
use crate::status::Site;
use crate::target::{Feature, Target};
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

/// The first half, after which every work-item of a group reaches every barrier. With no coverage, no invocation
/// lies outside the grid.
pub fn control(
    function: &mut Function,
    roots: &mut Roots,
    typed: &TypedKernel,
    coverage: Option<Coverage>,
    aggregate: Option<&Aggregate>,
) -> Vec<Site> {
    atomics::expand(function, roots, &typed.target);
    let has_loops = passes::has_loop(&function.body) || any_op(&function.body, |op| matches!(op, Op::Call(_)));
    let varying = passes::has_barrier(&function.body).then(|| collective::survey(function));
    let sites = Builder::rebuild(function, |b, body| {
        let mut reporter = Reporter::new(b, &body);
        let (present, end) =
            (coverage.map_or(Value::TRUE, |coverage| grid::is_present(b, typed.grid, coverage)), b.label());
        aggregate.iter().for_each(|aggregate| aggregate.clear(b));
        let lowered = b.nested(|b| match varying {
            Some(varying) => collective::lower(b, body, varying, &mut reporter, roots, present, end),
            None => b.when(present, |b| b.expand(body, &mut |b, inst| reporter.lower(b, inst, &|b| b.exit(end)))),
        });
        b.body.push(crate::ir::Stmt::Block { label: end, body: lowered });
        b.span = typed.span;
        aggregate.iter().for_each(|aggregate| aggregate.flush(b));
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

/// The second half. On a processor, the ids have been dealt with in between.
pub fn operations(function: &mut Function, target: &Target) {
    if target.processor.is_none() {
        Builder::rebuild(function, |b, body| b.expand(body, &mut grid::expand_id));
    }
    Builder::rebuild(function, |b, body| b.expand(body, &mut grid::expand_input));
    routine(function, target);
}

pub fn routine(function: &mut Function, target: &Target) {
    fuse_products(function, target);
    Builder::rebuild(function, |b, body| b.expand(body, &mut |b, inst| arithmetic::expand(b, inst, target)));
    simplify(function);
}

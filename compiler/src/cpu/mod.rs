//! Makes a kernel into a function that one thread calls for a run of groups.
//!
//! Neighbouring work-items are the *lanes* of a vector, and together a subgroup. Control flow that they may not agree
//! on becomes a mask, and loops over the subgroups go around the result. A kernel that gains nothing from vectors has
//! one lane.

mod access;
mod allocations;
mod choice;
mod frames;
mod indices;
mod live;
mod masks;
mod nest;
mod shapes;
mod subgroups;

pub use choice::{Plan, plan};
pub use frames::Frames;
pub use indices::unwrap_indices;
pub use shapes::{Shape, Shapes};

use crate::abi::target::Target;
use crate::analysis::effects::has_barrier;
use crate::ir::{Allocations, Builder, Function, Type, Value};
use crate::passes::privatise::Privatised;
use crate::passes::{lower, remove_dead};
use crate::typed::TypedKernel;
use live::Liveness;
use nest::Nest;

/// How a function's values lie in registers and in memory.
pub struct Lanes {
    pub count: u32,
    pub shapes: Shapes,
    pub frames: Frames,
}

/// What is known of a kernel once it has been lowered.
pub struct Lowered {
    pub lanes: Lanes,
    /// Of one subgroup.
    pub private_bytes: u64,
    pub has_barrier: bool,
    /// Whether a subgroup may run on from the end of one row of its group into the next.
    pub is_packed: bool,
    pub is_optimised: bool,
}

/// Takes a kernel that has been through [`lower::control`].
pub fn kernel(
    function: &mut Function,
    allocs: &Allocations,
    typed: &TypedKernel,
    plan: &Plan,
    aggregate: Option<&Privatised>,
) -> Lowered {
    let has_barrier = has_barrier(&function.body);
    let nest = Nest::new(function, plan, typed.grid.ndim(), has_barrier);
    let private_bytes = allocations::address(function, allocs, &nest);
    nest.place_work_items(function);
    lower::operations(function, &typed.target);
    let lanes = vectorise(function, plan.lanes, Value::TRUE, Shape::UNIFORM);
    nest.surround(function, aggregate);
    allocations::address(function, allocs, &nest);
    Builder::rebuild(function, |b, body| b.expand(body, &mut access::without_shared_atomics));
    Lowered {
        lanes,
        private_bytes,
        has_barrier,
        is_packed: plan.is_packed,
        is_optimised: !(typed.options.debug || plan.has_many_branches && plan.lanes > 1),
    }
}

/// With several lanes, the function gets a mask as a last parameter.
pub fn routine(function: &mut Function, count: u32, target: &Target) -> Lanes {
    lower::routine(function, target);
    if count == 1 {
        return vectorise(function, count, Value::TRUE, Shape::UNIFORM);
    }
    let mask = Builder::rebuild(function, |b, body| {
        b.body = body;
        b.temp(Type::Bool)
    });
    function.params.push(mask);
    vectorise(function, count, mask.into(), Shape::Varying)
}

fn vectorise(function: &mut Function, count: u32, mask: Value, params: Shape) -> Lanes {
    live::initialise(function);
    if count > 1 {
        let shapes = Shapes::of(function, &Liveness::of(&function.body), params);
        masks::apply(function, &shapes, count, mask);
        remove_dead(function);
    }
    let liveness = Liveness::of(&function.body);
    let shapes = if count > 1 { Shapes::of(function, &liveness, params) } else { Shapes::default() };
    Lanes { count, frames: Frames::of(&function.body, &liveness, &shapes, count), shapes }
}

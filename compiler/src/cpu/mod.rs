//! Lowers a kernel to a function that a CPU thread calls for a range of groups.
//!
//! Adjacent work-items become the *lanes* of a vector, and together form a subgroup. Divergent control flow is
//! predicated with a mask, and the result is wrapped in loops over groups and subgroups. A kernel that would not gain
//! from vectors has one lane.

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
mod yields;

pub use choice::{Plan, plan};
pub use frames::Frames;
pub use indices::unwrap_indices;
pub use shapes::{Shape, Shapes};
pub use yields::add_yields;

use crate::abi::target::Target;
use crate::ir::{Allocations, Builder, Function, Type, Value};
use crate::passes::privatise::Privatised;
use crate::passes::{lower, remove_dead};
use crate::typed::TypedKernel;
use live::Liveness;
use nest::LoopNest;

/// How a function's values are held: as scalars or vectors, and in registers or in the frame.
pub struct Lanes {
    pub count: u32,
    pub shapes: Shapes,
    pub frames: Frames,
}

/// What the back end and the runtime need to know about a lowered kernel.
pub struct Lowered {
    pub lanes: Lanes,
    /// The private memory of one subgroup.
    pub private_bytes: u64,
    /// Whether subgroups are suspended, so that each needs a frame and private memory of its own.
    pub has_frames: bool,
    /// Whether a subgroup may continue from one row of its group into the next.
    pub is_packed: bool,
    pub is_optimised: bool,
}

/// Vectorises a kernel and wraps it in its loop nest. It must have been through [`lower::control`].
pub fn kernel(
    function: &mut Function,
    allocs: &Allocations,
    typed: &TypedKernel,
    plan: &Plan,
    privatised: &[Privatised],
) -> Lowered {
    let has_frames = yields::suspends(&function.body);
    let nest = LoopNest::new(function, plan, typed.grid.ndim(), has_frames);
    let private_bytes = allocations::assign_addresses(function, allocs, &nest);
    nest.place_work_items(function);
    lower::operations(function, &typed.target);
    let lanes = vectorise(function, plan.lanes, Value::TRUE, Shape::UNIFORM);
    nest.wrap_in_loops(function, privatised, &lanes.frames);
    allocations::assign_addresses(function, allocs, &nest);
    Builder::rebuild(function, |b, body| b.expand(body, &mut access::without_shared_atomics));
    Lowered {
        lanes,
        private_bytes,
        has_frames,
        is_packed: plan.is_packed,
        is_optimised: !(typed.options.debug || plan.stands_for_gpu || plan.has_many_branches && plan.lanes > 1),
    }
}

/// Vectorises a function that is not inlined. With more than one lane, it gains a mask as its last parameter.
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

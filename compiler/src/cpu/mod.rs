//! Makes a kernel into a function that one thread calls for a run of groups.
//!
//! Neighbouring work-items are the *lanes* of a vector, and together a subgroup. Control flow that they may not agree
//! on becomes a mask, and loops over the subgroups go around the result. A kernel that gains nothing from vectors has
//! one lane.

mod access;
mod choice;
mod frames;
mod indices;
mod live;
mod masks;
mod nest;
mod roots;
mod shapes;
mod subgroups;

use std::ffi::{CStr, c_void};

pub use choice::{Plan, plan};
pub use frames::Frames;
pub use indices::unwrap_indices;
pub use shapes::{Shape, Shapes};

use crate::front::TypedKernel;
use crate::ir::{Builder, Function, Type, Value};
use crate::lower;
use crate::passes::aggregate::Aggregate;
use crate::passes::{has_barrier, remove_dead};
use crate::roots::Roots;
use crate::target::Target;
use live::Liveness;
use nest::Nest;

/// The name of the [`Entry`] in a variant's object code.
pub const ENTRY: &CStr = c"kernel";

/// Runs `count` groups along axis 0, from the one at `x`, `y` and `z`. Each thread's first call for a launch has the count
/// [`OPENING`], and its last has [`CLOSING`].
///
/// The inputs are the layout's fields and then its specialised words. The three areas after them are aligned to
/// [`LINE_BYTES`], and their sizes are in [`crate::Variant::workspace`]. The watcher is for [`crate::watch::Hook`].
pub type Entry = unsafe extern "C" fn(
    inputs: *const u32,
    shared: *mut u8,
    private: *mut u8,
    frames: *mut u8,
    watcher: *mut c_void,
    x: u64,
    y: u64,
    z: u64,
    count: i64,
);

pub const OPENING: i64 = 0;
pub const CLOSING: i64 = -1;

/// The positions of three of the parameters of an [`Entry`]. Those up to the frames share no memory.
pub const INPUTS: usize = 0;
pub const FRAMES: usize = 3;
pub const WATCHER: usize = 4;

pub const LINE_BYTES: u64 = 64;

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
    roots: &Roots,
    typed: &TypedKernel,
    plan: &Plan,
    aggregate: Option<&Aggregate>,
) -> Lowered {
    let has_barrier = has_barrier(&function.body);
    let nest = Nest::new(function, plan, typed.grid.ndim(), has_barrier);
    let private_bytes = roots::address(function, roots, &nest);
    nest.place_work_items(function);
    lower::operations(function, &typed.target);
    let lanes = vectorise(function, plan.lanes, Value::TRUE, Shape::UNIFORM);
    nest.surround(function, aggregate);
    roots::address(function, roots, &nest);
    Builder::rebuild(function, |b, body| b.expand(body, &mut access::without_shared_atomics));
    Lowered {
        lanes,
        private_bytes,
        has_barrier,
        is_packed: plan.is_packed,
        is_optimised: !(typed.options.debug || plan.is_tangled && plan.lanes > 1),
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

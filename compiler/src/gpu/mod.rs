//! Transformations of the IR for Vulkan devices. `crate::pipeline` puts them in order.

pub mod addresses;
pub mod atomics;
pub mod coarsen;
pub mod convergence;
pub mod fallback;
mod faults;
pub mod guards;
pub mod ids;
mod interleave;
mod lanes;
mod loops;
pub mod plan;
pub mod pointers;
mod predicate;
pub mod prefetch;
pub mod speculate;
pub mod unroll;
pub mod vectorise;

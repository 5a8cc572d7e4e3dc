//! Transformations of the IR for Vulkan devices. `crate::pipeline` puts them in order.

pub mod addresses;
pub mod coarsen;
pub mod convergence;
mod loops;
pub mod pointers;
pub mod speculate;
pub mod unroll;
pub mod vectorise;

//! A Vulkan device: its memory, its pipelines and its queue.

mod context;
mod device;
mod discovery;
mod dispatch;
mod executable;
mod heap;
mod marks;
mod matrix;
mod memory;
mod physical;
mod pipeline;
mod profile;
mod queue;
mod stopwatch;
mod timestamps;
mod transfer;
mod usm;
mod validation;

pub use context::Context;
pub use device::Gpu;
pub use discovery::{Findings, discover};
pub use executable::Executable;
pub use marks::Mark;
pub use physical::Physical;
pub use pipeline::{Constants, Pipeline, Spirv};
pub use usm::Allocation;
pub use validation::check_spirv;

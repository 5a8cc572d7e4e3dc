//! A Vulkan device: its memory, its pipelines and its queue.

mod context;
mod device;
mod dispatch;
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
pub use physical::{Physical, discover};
pub use pipeline::{Constants, Pipeline, Spirv};
pub use usm::Allocation;
pub use validation::check_spirv;

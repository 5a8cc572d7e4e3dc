//! The device session: Vulkan devices, their memory, compiled kernels and the queue of launches.
//!
//! All work on one device runs in the order in which it was queued. Nothing here knows of Python: a wait takes a
//! [`Interrupt`] callback, and a launch carries a tag that comes back with its faults.

mod adapter;
pub mod cache;
mod context;
mod control;
mod device;
mod disk;
mod dispatch;
mod error;
mod geometry;
mod kernel;
mod memory;
mod pipeline;
mod profile;
mod queue;
mod reports;
pub mod session;
mod transfer;
mod usm;
mod validation;

pub use adapter::{Adapter, Kind};
pub use context::Injection;
pub use device::{Device, Interrupt};
pub use dispatch::Dispatch;
pub use error::{Error, Result};
pub use geometry::{Geometry, default_group};
pub use kernel::{Effort, Kernel, Ready, on_compiler_stack};
pub use pipeline::Program;
pub use profile::Activity;
pub use reports::{Launched, Record, Reports, Tag};
pub use usm::{Memory, Usm, View};

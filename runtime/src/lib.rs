//! The device session: Vulkan devices and the processor, their memory, compiled kernels and launches.
//!
//! All work on one device runs in the order in which it was queued. Nothing here knows of Python: a wait takes a
//! [`Interrupt`] callback, and a launch carries a tag that comes back with its faults.

mod adapter;
pub mod cache;
pub mod check;
mod control;
mod cpu;
mod device;
mod disk;
mod error;
mod geometry;
mod kernel;
mod reports;
pub mod session;
mod usm;
mod vulkan;

pub use adapter::{Adapter, Kind};
pub use device::{Device, Dispatch, Injection, Interrupt};
pub use error::{Error, Result};
pub use geometry::{Geometry, default_group};
pub use kernel::{Effort, Kernel, Program, Ready, on_compiler_stack};
pub use reports::{Activity, Launched, Record, Reports, Tag};
pub use usm::{Memory, Usm, View};

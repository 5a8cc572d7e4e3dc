//! The runtime: Vulkan devices and the CPU, their memory, compiled kernels and launches.
//!
//! All work on one device runs in the order in which it was queued. Nothing here knows about Python: a wait takes an
//! [`Interrupt`] callback, and a launch carries a tag that comes back with its faults.

mod adapter;
pub mod cache;
pub mod check;
pub mod compiler_thread;
mod control;
pub mod costs;
mod cpu;
pub mod cuda;
mod device;
mod disk;
mod error;
mod geometry;
mod kernel;
mod program;
mod reports;
pub mod session;
pub mod tuning;
mod usm;
mod vulkan;
mod watch;

pub use adapter::{Adapter, Kind};
pub use device::{Device, Dispatch, Injection, Interrupt, POLL_INTERVAL};
pub use error::{Error, Result};
pub use geometry::{Geometry, default_group};
pub use kernel::{Effort, Kernel};
pub use program::{BuildStats, Program, Ready};
pub use reports::{Activity, Failures, Launched, Owner, Prints, Record, Reports, Tag};
pub use usm::{Memory, Usm, View};
pub use vulkan::{Executable, Findings, Mark};

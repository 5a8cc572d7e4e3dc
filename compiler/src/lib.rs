//! Compiles Python kernels: source, typed IR, LLVM IR, and then SPIR-V or the host's machine code.
//!
//! [`type_kernel`] gives a [`TypedKernel`] for one signature, and [`compile`] gives a [`Variant`] of it for a family
//! of launches. The crate does no I/O, and knows nothing of Python's objects or of Vulkan's API.

mod cpu;
pub mod dtype;
pub mod error;
mod fingerprint;
pub mod front;
pub mod host;
mod inspect;
pub mod ir;
pub mod launch;
pub mod layout;
pub mod limits;
mod llvm;
mod lower;
mod passes;
mod prove;
mod roots;
mod scoped;
pub mod source;
mod spirv;
pub mod status;
mod syntax;
pub mod target;
mod variant;
pub mod watch;

pub use cpu::{CLOSING, Entry, OPENING};
pub use error::Error;
pub use fingerprint::Fingerprint;
pub use front::{TypedKernel, type_kernel};
pub use inspect::Annotated;
pub use llvm::Loaded;
pub use passes::merge::Tiling;
pub use prove::Fit;
pub use variant::{Scratch, Variant, compile};

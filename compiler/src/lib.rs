//! Compiles Python kernels: source, typed IR, LLVM IR, and then SPIR-V or the host's machine code.
//!
//! [`type_kernel`] gives a [`TypedKernel`] for one signature, and [`compile`] gives a [`Variant`] of it for a family
//! of launches. The crate does no I/O, and knows nothing of Python's objects or of Vulkan's API.

pub mod abi;
mod analysis;
mod cpu;
mod elements;
pub mod error;
pub mod front;
mod gpu;
pub mod host;
pub mod inspect;
pub mod ir;
pub mod limits;
mod llvm;
mod passes;
mod pipeline;
mod scoped;
pub mod search;
pub mod source;
mod spirv;
mod syntax;
#[cfg(test)]
mod tests;
pub mod typed;
mod variant;

pub use error::Error;
pub use front::type_kernel;

pub use llvm::fingerprint::Fingerprint;
pub use llvm::{Loaded, host_cpu};
pub use passes::fix_inputs::fixable_inputs;
pub use pipeline::optional_passes;
pub use typed::TypedKernel;
pub use variant::{Scratch, Variant, compile};

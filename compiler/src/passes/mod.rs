//! Transformations of the IR that every target shares. `crate::pipeline` puts them in order.

pub mod active_lanes;
pub mod checks;
mod dead;
pub mod fast_path;
mod fuse;
mod inline;
pub mod instrument;
pub mod lower;
pub mod narrow;
pub mod polls;
pub mod precompute;
pub mod privatise;
pub mod require;
mod simplify;
mod tidy;

pub use dead::remove_dead;
pub use inline::{expand_math, inline_calls};
pub use simplify::simplify;

//! Transformations of the IR that every target shares. `crate::pipeline` puts them in order.

pub mod active_lanes;
pub mod checks;
mod dead;
pub mod fast_path;
pub mod finite;
pub mod fix_inputs;
pub mod floats;
mod fuse;
mod inline;
pub mod instrument;
pub mod layout;
pub mod lower;
pub mod narrow;
pub mod polls;
pub mod precompute;
pub mod privatise;
pub mod promote;
pub mod require;
pub mod runs;
mod simplify;
pub mod sums;
pub mod tables;
mod tidy;
pub mod unroll;

pub use dead::remove_dead;
pub use fuse::fuse_products;
pub use inline::{expand_math, inline_calls};
pub use simplify::simplify;

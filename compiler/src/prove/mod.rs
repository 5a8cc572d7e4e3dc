//! Derives launch conditions: facts about a launch's shapes and scalars under which checks and wide integers can go.
//!
//! Each integer gets bounds that are expressions of the launch's inputs. One real launch, the *sample*, says which
//! comparisons between them to rely on, and each of those becomes a condition that the host tests before every launch.
//! Without a sample only what always holds is used, which gives the general variant.

mod bounds;
mod conditions;
mod flow;
mod narrow;
mod settle;
mod tape;

pub use conditions::{Conditions, Fit};
pub use narrow::narrow;
pub use settle::{assume_disjoint, settle};
pub use tape::Tape;

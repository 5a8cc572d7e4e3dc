//! Questions about the IR. An analysis changes nothing, though it may add launch conditions on which its answers rely.

pub mod affine;
pub mod alignment;
pub mod barriers;
pub mod bounds;
pub mod effects;
pub mod ranges;
pub mod remarks;
pub mod uniformity;

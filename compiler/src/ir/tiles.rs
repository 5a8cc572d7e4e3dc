//! The descriptions of the operations that tiles add to the IR.

use super::dtype::DType;

/// A *run* is a few elements in a row of a tile that one work-item moves together.
///
/// The operation takes the first element's address, the stride, how many elements are left in the array's row, and whether
/// that row exists. Elements past the end are skipped, or load as zero. Narrow elements are packed into 32-bit words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Run {
    pub kind: RunKind,
    pub elements: u32,
    /// Whether it is the first of those that move one tile.
    pub is_first: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RunKind {
    Load,
    Store,
    AtomicAdd,
}

/// Where the *fragments* of an operand lie in shared memory, in words. A fragment is what a matrix unit takes at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fragments {
    /// From one fragment to the next along the result's axis, and along the axis that is summed.
    pub steps: [u32; 2],
    pub stride: u32,
    pub is_column_major: bool,
}

/// A subgroup's share of a product on matrix units.
///
/// The operation takes the places of the right and the left operand, the sums so far, and then the left operand's words if
/// those are in registers. It gives the new sums. Registers go by rows of fragments, and then by elements.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MatrixProduct {
    pub operand: DType,
    /// The rows, columns and terms of a fragment, and the number of fragments along each.
    pub shape: [u32; 3],
    pub counts: [u32; 3],
    pub left: Option<Fragments>,
    pub right: Fragments,
}

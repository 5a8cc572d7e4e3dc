//! How work-items are arranged: by the user in a grid, and by the compiler in invocations.

/// How a launch arranges its work-items.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Grid {
    /// Exactly the given work-items. The kernel cannot ask about groups.
    Range(u8),
    /// Exactly the given work-items, in groups of our choosing.
    Forall(u8),
    /// Whole groups of the user's choosing.
    Groups(u8),
}

impl Grid {
    pub fn ndim(self) -> u8 {
        let (Grid::Range(ndim) | Grid::Forall(ndim) | Grid::Groups(ndim)) = self;
        ndim
    }
}

/// How a variant maps work-items to invocations.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Tiling {
    /// The work-items along each axis that one invocation runs.
    pub tile: [u32; 3],
    /// How many invocations of a group should lie along axis 0.
    pub row: u32,
}

impl Tiling {
    /// One work-item for each invocation, in square groups, which suit any pattern of access.
    pub const PLAIN: Tiling = Tiling { tile: [1; 3], row: 16 };
}

//! How work-items are arranged: by the user in a grid, and by the compiler in invocations.

use super::target::Target;

/// How a launch arranges its work-items.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Grid {
    /// Exactly the given work-items. The kernel cannot ask about groups.
    Range(u8),
    /// Exactly the given work-items, in groups of our choosing.
    Forall(u8),
    /// Whole groups of the user's choosing.
    Groups(u8),
    /// Groups that work on tiles. Typing chooses their size, and so turns this into `Groups`.
    Tiles(u8),
}

impl Grid {
    pub fn ndim(self) -> u8 {
        let (Grid::Range(ndim) | Grid::Forall(ndim) | Grid::Groups(ndim) | Grid::Tiles(ndim)) = self;
        ndim
    }
}

/// Which work-items share an invocation. The pictures are of tiles of two, and each letter is an invocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arrangement {
    /// `aabbccdd`: neighbours, whose accesses can be joined.
    Adjacent,
    /// `abcdabcd`: those a group's length apart, whose accesses coalesce however they are aligned.
    Strided,
    /// `abcd|abcd`: those at the same place in neighbouring groups of the user's.
    AcrossGroups,
    /// `abab|cdcd`: those spread evenly through one group of the user's.
    WithinGroup,
}

/// How a variant maps work-items to invocations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tiling {
    /// The work-items along each axis that one invocation runs side by side.
    pub tile: [u32; 3],
    pub arrangement: Arrangement,
    /// How many tiles along each axis an invocation runs one after another.
    pub repeats: [u32; 3],
    /// The invocations of a group, if the code depends on them. Otherwise each launch gets a shape that suits it.
    pub group: Option<[u32; 3]>,
    /// How many invocations such a shape should have along axis 0, and in all.
    pub row: u32,
    pub items: u32,
}

impl Tiling {
    /// One work-item for each invocation, in the user's groups or else in square ones, which suit any pattern of access.
    pub const PLAIN: Tiling =
        Tiling { tile: [1; 3], arrangement: Arrangement::Adjacent, repeats: [1; 3], group: None, row: 16, items: 256 };

    pub fn lanes(&self) -> u32 {
        self.tile.iter().product()
    }

    /// The work-items along an axis that one invocation runs in all.
    pub fn items_along(&self, axis: usize) -> u32 {
        self.tile[axis] * self.repeats[axis]
    }

    /// The work-items that one invocation runs in all.
    pub fn items_each(&self) -> u32 {
        (0..3).map(|axis| self.items_along(axis)).product()
    }

    pub fn invocations(&self, global: [u64; 3]) -> [u64; 3] {
        std::array::from_fn(|axis| global[axis].div_ceil(self.items_along(axis).into()))
    }

    /// The shape of a group for a grid. An axis that is short leaves its share to the others.
    pub fn group_for(&self, global: [u64; 3], ndim: u8, target: &Target) -> [u32; 3] {
        if let Some(group) = self.group {
            return group;
        }
        let items = self.items.min(1 << target.max_group_items.ilog2()).min(target.max_group_size[0]);
        if ndim == 1 {
            return [items, 1, 1];
        }
        let invocations = self.invocations(global);
        let length = |axis: usize, most: u32| {
            (invocations[axis].min(most.into()) as u32).next_power_of_two().min(target.max_group_size[axis])
        };
        let x = length(0, self.row.min(items));
        let y = length(1, items / x);
        let z = length(2, items / (x * y));
        [length(0, items / (y * z)), y, z]
    }
}

impl std::fmt::Display for Tiling {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let [x, y, z] = self.tile;
        let which = match self.arrangement {
            Arrangement::Adjacent => "that are neighbours",
            Arrangement::Strided => "that lie a group apart",
            Arrangement::AcrossGroups => "from different groups",
            Arrangement::WithinGroup => "from one group",
        };
        let depth = if z > 1 { format!("{z} by ") } else { String::new() };
        write!(f, "each invocation runs {} work-items {which}, {depth}{y} by {x}", self.lanes())?;
        match self.items_each() / self.lanes() {
            1 => Ok(()),
            repeats => write!(f, ", {repeats} times over"),
        }
    }
}

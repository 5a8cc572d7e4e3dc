//! The choices that change a variant's speed and nothing else. The runtime's tuner measures which are best.

use serde::{Deserialize, Serialize};

/// A set of a kernel's [`crate::fixable_inputs`], with a bit for each.
pub type Fixed = u64;

/// What the passes are asked for. A pass does less where more would be wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Schedule {
    /// Whether to run the passes that take long for what they gain in a short launch.
    pub is_thorough: bool,
    /// The inputs that become constants.
    pub fixed: Fixed,
    /// The most operations that a loop may become when it is unrolled fully.
    pub unrolled_size: u32,
    /// The iterations that a longer loop runs side by side.
    pub round: u32,
    pub privatises: bool,
    /// Whether an atomic minimum or maximum is skipped when a load shows that it would change nothing.
    pub reads_first: bool,
    /// Whether the driver is told which arrays nothing writes. It then reorders their loads, for better or worse.
    pub declares_constant: bool,
    /// Whether the tests at the edges of the grid, the checks, and the rare paths of math functions are left to a fallback.
    pub guards_edges: bool,
    pub guards_checks: bool,
    pub guards_math: bool,
    /// As in [`super::grid::Tiling`]. The repeats lie along the last axis.
    pub tile: [u32; 3],
    pub repeats: u32,
    pub row: u32,
    pub items: u32,
    /// Whether a tile's work-items are strided, or in a kernel that sees its groups, lie within one group.
    pub is_spread: bool,
}

impl Schedule {
    /// For a first launch on a GPU, where the time to compile matters most.
    pub const QUICK: Schedule = Schedule {
        is_thorough: false,
        fixed: 0,
        unrolled_size: 0,
        round: 1,
        privatises: false,
        reads_first: false,
        guards_edges: false,
        guards_checks: false,
        guards_math: false,
        declares_constant: false,
        tile: [1; 3],
        repeats: 1,
        row: 16,
        items: 256,
        is_spread: false,
    };

    /// For the CPU, which is not tuned.
    pub const CPU: Schedule = Schedule { is_thorough: true, unrolled_size: 600, privatises: true, ..Schedule::QUICK };
}

impl std::fmt::Display for Schedule {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        if !self.is_thorough {
            return write!(f, "quick");
        }
        let Schedule { tile: [x, y, z], repeats, row, items, round, unrolled_size, .. } = *self;
        write!(
            f,
            "tile {x}x{y}x{z}, groups of {items} in rows of {row}, rounds of {round}, unrolls to {unrolled_size}"
        )?;
        let flags = [
            (self.is_spread, "spread".to_owned()),
            (repeats > 1, format!("{repeats} repeats")),
            (self.privatises, "private atomics".to_owned()),
            (self.reads_first, "reads before atomics".to_owned()),
            (self.guards_edges, "guards edges".to_owned()),
            (self.guards_checks, "guards checks".to_owned()),
            (self.guards_math, "guards math".to_owned()),
            (self.declares_constant, "constant loads".to_owned()),
            (self.fixed != 0, format!("fixes {} inputs", self.fixed.count_ones())),
        ];
        flags.iter().filter(|flag| flag.0).try_for_each(|flag| write!(f, ", {}", flag.1))
    }
}

//! What a kernel expects of a launch. `generated.rs` fills this in.

pub struct Kernel {
    pub name: &'static str,
    pub usage: &'static str,
    pub spirv: &'static [u8],
    /// The device that it was compiled for.
    pub device: &'static str,
    pub subgroup_size: u32,
    pub launch: Launch,
    pub axes: usize,
    /// Each takes a slot, in order.
    pub parameters: &'static [Parameter],
    /// The arrays that it took from its surroundings, as `.npy` files. They take the next slots.
    pub captured: &'static [(Parameter, &'static [u8])],
    pub push_constants: &'static [Field],
    /// The inputs that do not fit in push constants. They lie at [`Value::Spilled`].
    pub spilled: &'static [Field],
    pub specialisation_constants: &'static [Value],
    pub shared_bytes: Value,
    pub status: Status,
    pub sites: &'static [Site],
}

/// How Python launched it. In the first two, the last axis is the fastest, and in the others the first.
#[derive(Clone, Copy, PartialEq)]
pub enum Launch {
    Range,
    NdRange,
    Groups,
    Forall,
    /// It has the work-items of each group.
    Tiles(u32),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Array,
    Number,
    Local,
}

pub struct Parameter {
    pub name: &'static str,
    pub kind: Kind,
    /// As in the header of an `.npy` file, with its quotes.
    pub dtype: &'static str,
    pub itemsize: u64,
    /// An entry for each axis, with its extent if that is part of the code.
    pub shape: &'static [Option<u64>],
    pub is_written: bool,
}

pub struct Field {
    pub offset: usize,
    pub bytes: usize,
    pub value: Value,
}

/// Where there are two numbers, the first is a slot. Axis 0 of the grid is the fastest.
#[derive(Clone, Copy)]
pub enum Value {
    Constant(u64),
    /// The real (0) or imaginary (1) part.
    Number(usize, usize),
    Address(usize),
    Extent(usize, usize),
    /// In bytes.
    Stride(usize, usize),
    GlobalSize(usize),
    LocalSize(usize),
    GroupCount(usize),
    /// The first group of this dispatch.
    GroupOffset(usize),
    Status,
    Spilled,
    /// A constant, plus a multiple of the number of elements in each of these slots.
    Linear(u64, &'static [(usize, u64)]),
}

/// The size of the block in which the kernel reports, and offsets within it. It starts as zeros.
pub struct Status {
    pub bytes: usize,
    pub fault_count: usize,
    pub faults: usize,
    /// The count of bytes in `prints`. A record is there if it starts within `print_bytes`.
    pub printed: usize,
    pub prints: usize,
    pub print_bytes: usize,
    pub dropped: usize,
    /// Not zero if the driver left a loop early.
    pub cut_short: usize,
}

/// A place that can fault or print. Its record is 64-bit words: its index in the low half of the first, the work-item's
/// position on three axes, and each number that is not a constant.
pub struct Site {
    pub exception: Option<&'static str>,
    pub location: &'static str,
    pub pieces: &'static [Piece],
}

pub enum Piece {
    Text(&'static str),
    /// A dtype's name, and the number's bits if it is a constant.
    Number(&'static str, Option<u64>),
}

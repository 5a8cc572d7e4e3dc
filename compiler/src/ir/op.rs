//! The operations of the typed IR. Axis 0 of the grid is the fastest.

use std::sync::Arc;

use super::{Label, MatrixProduct, Message, Routine, Run, RunKind, Shared, Type, Var};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// Integers wrap. `Add` also takes a pointer and a number of bytes.
    Add,
    Sub,
    Mul,
    /// A float product that may be fused into a sum.
    FusableMul,
    /// Integer division, rounding down. A zero divisor counts as 1.
    Div(Sign),
    /// The remainder of `Div`.
    Mod(Sign),
    Min(Sign),
    Max(Sign),
    And,
    Or,
    Xor,
    /// The count of a shift is taken modulo the width.
    Shl,
    Shr(Sign),
    /// On floats, only `Ne` holds for a NaN.
    Compare(Comparison, Sign),
    Select,
    /// To the result's type. The sign is that of the integer side; a float must be in its range.
    Convert(Sign),
    Bitcast,
    Math(Math),
    /// Takes an index and an extent, and counts a negative index from the end.
    WrapIndex,
    /// The length of `range(start, stop, step)`.
    RangeLength,
    /// The item at an index within `range(start, stop, step)`; the index comes last.
    RangeItem,
    /// Passes on a condition that is worth proving before the launch.
    Hint,
    /// Passes on a condition that nearly always holds.
    Likely,
    /// Passes on a value for an inspection tool, whose use of it must not change how it is rounded. `fuse-products` removes it.
    Observe,
    /// Passes on an integer that is known to lie from its second operand to its third.
    Within,
    /// Passes on an address that is known to be a multiple of its second operand.
    Aligned,
    /// False if no array of one set shares memory with an array of the other.
    MayOverlap(Origins, Origins),
    Input(Input),
    Id(Id),

    Get(Var),
    Set(Var),
    /// Takes a place. Several results are consecutive elements, aligned as a whole.
    Load(Access),
    /// Takes a place and one value, or several as for `Load`.
    Store(Access),
    /// Takes a place and a condition. It is a `Load` if that holds, and otherwise gives zeros.
    LoadIf(Access),
    Run(Access, Run),
    Matrix(Access, Arc<MatrixProduct>),
    /// Takes a place and the operands, and gives the old value.
    Atomic(Atomic, Access, Ordering),
    Fence(Ordering),
    /// A group barrier, which orders memory at this scope.
    Barrier(Scope),
    Subgroup(Subgroup),
    Call(Shared<Routine>),
    /// A math function such as `sin`, with the pure library routine that `expand-math` will put in its place.
    Library(Shared<Routine>),
    /// Takes a condition and the message's values. Ends the work-item with a fault unless the condition holds.
    Check(Arc<Message>),
    /// Takes a condition. Unless it holds, the invocation starts again in the kernel's fallback. Nothing with an effect
    /// may come before it.
    Guard,
    /// Takes a work-item's position on three axes and the message's values. Reports that fault, and goes on.
    Fault(Arc<Message>),
    Print(Arc<Message>),
    /// Marks each iteration of a long loop that holds a barrier. Now and then the group votes here on whether to stop.
    Poll,
    /// Spends this much of the work-item's fuel. When that runs out, ends the work-item if the host asks for a stop.
    Spend,
    /// Passes on a value that no optimiser may see through.
    Opaque,
    /// Stands for returning a value, when a device function is shown on its own.
    Keep,
    /// Takes a place in a private allocation, where an array of this many cells is made anew. Only the race checker cares.
    Declare(Allocation, u64),
    /// Tells the race checker of the event with this index. Takes the place of an access.
    Watch(u32),
    /// On the CPU, asks for the memory at an address that will soon be accessed. It need not be valid.
    Prefetch,
    /// On the CPU, takes the index of a subgroup and whether it is just starting. If not, it goes on from the
    /// barrier or the yield at which it stopped. Those leave the block with this label.
    Resume(Label),
    /// On the CPU, lets the other subgroups of the group run before this one goes on.
    Yield,
}

impl Op {
    /// Whether the result depends on nothing but the operands and the work-item.
    pub fn is_pure(&self) -> bool {
        match self {
            Op::Call(routine) => routine.pure,
            Op::Get(_) | Op::Subgroup(_) | Op::Opaque => false,
            other if other.access().is_some() => false,
            other => !other.has_effect(),
        }
    }

    /// Whether the operation matters even when nothing uses its result.
    pub fn has_effect(&self) -> bool {
        match self {
            Op::Call(routine) => !routine.pure,
            Op::Run(_, run) => run.kind != RunKind::Load,
            Op::Set(_) | Op::Store(_) | Op::Atomic(..) | Op::Fence(_) | Op::Barrier(_) => true,
            Op::Subgroup(Subgroup::Barrier)
            | Op::Check(_)
            | Op::Guard
            | Op::Fault(_)
            | Op::Print(_)
            | Op::Poll
            | Op::Spend
            | Op::Keep
            | Op::Declare(..)
            | Op::Watch(_)
            | Op::Prefetch
            | Op::Yield
            | Op::Resume(_) => true,
            _ => false,
        }
    }

    /// Whether it is a fence or a barrier of any kind, across which no access may move.
    pub fn orders_memory(&self) -> bool {
        matches!(self, Op::Fence(_) | Op::Barrier(_) | Op::Subgroup(Subgroup::Barrier))
    }

    /// Whether what follows runs only if the first operand holds.
    pub fn is_test(&self) -> bool {
        matches!(self, Op::Check(_) | Op::Guard)
    }

    pub fn access_mut(&mut self) -> Option<&mut Access> {
        match self {
            Op::Load(access) | Op::Store(access) | Op::Atomic(_, access, _) => Some(access),
            _ => None,
        }
    }

    pub fn access(&self) -> Option<Access> {
        match self {
            Op::Load(access) | Op::Store(access) | Op::Atomic(_, access, _) => Some(*access),
            Op::LoadIf(access) | Op::Run(access, _) | Op::Matrix(access, _) => Some(*access),
            _ => None,
        }
    }

    pub fn written(&self) -> Option<Space> {
        match self {
            Op::Load(_) | Op::LoadIf(_) | Op::Matrix(..) | Op::Atomic(Atomic::Load, ..) => None,
            Op::Run(_, run) if run.kind == RunKind::Load => None,
            other => other.access().map(|access| access.space),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sign {
    Signed,
    Unsigned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comparison {
    Eq,
    Ne,
    Lt,
    Le,
}

/// Operations that the driver supplies, at the accuracy that Vulkan promises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Math {
    Negate,
    Abs,
    Divide,
    Sqrt,
    InverseSqrt,
    Fma,
    /// `a * b + c`, where the product need not be rounded.
    MulAdd,
    Floor,
    Ceil,
    Trunc,
    RoundEven,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Atan2,
    Exp,
    Exp2,
    Log,
    Log2,
    Pow,
    /// The position of the highest set bit of 32, or -1.
    HighestBit,
    BitCount,
    BitReverse,
    /// Between a float32 and the float16 in the low bits of one, rounding to the nearest.
    UnpackHalf,
    PackHalf,
}

/// Each operation by the name that library code and LLVM IR use for it.
const MATH: [(Math, &str); 28] = [
    (Math::Negate, "negate"),
    (Math::Abs, "fabs"),
    (Math::Divide, "divide"),
    (Math::Sqrt, "sqrt"),
    (Math::InverseSqrt, "rsqrt"),
    (Math::Fma, "fma"),
    (Math::MulAdd, "fmuladd"),
    (Math::Floor, "floor"),
    (Math::Ceil, "ceil"),
    (Math::Trunc, "trunc"),
    (Math::RoundEven, "roundeven"),
    (Math::Sin, "sin"),
    (Math::Cos, "cos"),
    (Math::Tan, "tan"),
    (Math::Asin, "asin"),
    (Math::Acos, "acos"),
    (Math::Atan, "atan"),
    (Math::Atan2, "atan2"),
    (Math::Exp, "exp"),
    (Math::Exp2, "exp2"),
    (Math::Log, "log"),
    (Math::Log2, "log2"),
    (Math::Pow, "pow"),
    (Math::HighestBit, "highest_bit"),
    (Math::BitCount, "ctpop"),
    (Math::BitReverse, "bitreverse"),
    (Math::UnpackHalf, "unpack_half"),
    (Math::PackHalf, "pack_half"),
];

impl Math {
    /// Whether Vulkan leaves the last bits of the result open.
    pub fn is_approximate(self) -> bool {
        use Math::*;
        !matches!(
            self,
            Negate
                | Abs
                | Fma
                | MulAdd
                | Floor
                | Ceil
                | Trunc
                | RoundEven
                | HighestBit
                | BitCount
                | BitReverse
                | UnpackHalf
                | PackHalf
        )
    }

    pub fn named(name: &str) -> Option<Math> {
        MATH.iter().find(|entry| entry.1 == name).map(|entry| entry.0)
    }

    pub fn name(self) -> &'static str {
        MATH[self as usize].1
    }
}

/// A value that the host supplies with each launch. Arguments are named by slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    /// The real (0) or imaginary (1) part of a number.
    Scalar(u16, u8),
    Address(u16),
    Extent(u16, u8),
    /// In bytes.
    Stride(u16, u8),
    GlobalSize(u8),
    GroupCount(u8),
    /// The first group of this dispatch, since a launch may take several.
    GroupOffset(u8),
    /// The address of the status block.
    Status,
    /// The number by which faults and prints name their launch.
    Serial,
    /// The address of the inputs that do not fit in push constants.
    Spill,
    /// Zero, which no optimiser can know.
    Zero,
    /// A result of the variant's host program.
    Computed(u32),
    LocalSize(u8),
    /// An extent of a `LocalAccessor`.
    LocalExtent(u16, u8),
    /// Where an allocation starts within the variable that holds it, in cells.
    AllocationBase(Allocation),
    /// The cells of the variable that holds an allocation.
    AllocationLength(Allocation),
}

impl Input {
    /// Whether it reaches the device as a specialisation constant, so that a new value needs a new pipeline.
    pub fn is_specialised(self) -> bool {
        matches!(
            self,
            Input::LocalSize(_) | Input::LocalExtent(..) | Input::AllocationBase(_) | Input::AllocationLength(_)
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Id {
    /// The work-item's position in the launch.
    Global(u8),
    Local(u8),
    Group(u8),
    /// The group's position within one dispatch.
    DispatchGroup(u8),
    /// How many tiles the invocation has run before this one.
    Repeat,
    LocalLinear,
    SubgroupLane,
    Subgroup,
    SubgroupCount,
}

/// One shared or private array of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Allocation(pub u32);

/// The argument slots into which a view may point.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Origins([u64; 4]);

impl Origins {
    pub fn of(slot: u16) -> Origins {
        let mut origins = Origins::default();
        origins.0[usize::from(slot / 64) % 4] = 1 << (slot % 64);
        origins
    }

    pub fn union(self, other: Origins) -> Origins {
        Origins(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }

    pub fn meets(self, other: Origins) -> bool {
        (0..4).any(|word| self.0[word] & other.0[word] != 0)
    }

    /// The slot, if there is just one.
    pub fn only(self) -> Option<u16> {
        self.slots().next().filter(|&slot| self == Origins::of(slot))
    }

    pub fn contains(self, slot: u16) -> bool {
        self.union(Origins::of(slot)) == self
    }

    pub fn slots(self) -> impl Iterator<Item = u16> {
        let bits = |word: u64| std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
        (0..).step_by(64).zip(self.0).flat_map(move |(first, word)| {
            bits(word).take_while(|&rest| rest != 0).map(move |rest| first + rest.trailing_zeros() as u16)
        })
    }
}

/// Where an access goes. Its place is a pointer in global memory, and a cell's index in an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    Global(Origins),
    Shared(Allocation),
    Private(Allocation),
    /// The block through which the host and the kernel signal each other.
    Status,
}

impl Space {
    pub fn alloc_mut(&mut self) -> Option<&mut Allocation> {
        match self {
            Space::Shared(alloc) | Space::Private(alloc) => Some(alloc),
            Space::Global(_) | Space::Status => None,
        }
    }

    pub fn alloc(self) -> Option<Allocation> {
        match self {
            Space::Shared(alloc) | Space::Private(alloc) => Some(alloc),
            Space::Global(_) | Space::Status => None,
        }
    }
}

/// A type in memory. 8- and 16-bit values load zero-extended to 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Storage {
    I8,
    I16,
    I32,
    I64,
    F32,
    F64,
}

impl Storage {
    pub fn integer(bytes: u32) -> Storage {
        match bytes {
            1 => Storage::I8,
            2 => Storage::I16,
            4 => Storage::I32,
            _ => Storage::I64,
        }
    }

    pub fn size(self) -> u32 {
        match self {
            Storage::I8 => 1,
            Storage::I16 => 2,
            Storage::I32 | Storage::F32 => 4,
            Storage::I64 | Storage::F64 => 8,
        }
    }

    pub fn register(self) -> Type {
        match self {
            Storage::I8 | Storage::I16 | Storage::I32 => Type::I32,
            Storage::I64 => Type::I64,
            Storage::F32 => Type::F32,
            Storage::F64 => Type::F64,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub space: Space,
    pub storage: Storage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Atomic {
    Load,
    Store,
    Exchange,
    /// Takes the expected value, then the new one.
    CompareExchange,
    Add,
    Min(Sign),
    Max(Sign),
    And,
    Or,
    Xor,
}

impl Atomic {
    /// The operation that makes one update of two, if their order does not matter.
    pub fn combination(self, storage: Storage) -> Option<Op> {
        Some(match self {
            Atomic::Add => Op::Add,
            _ if storage.register().is_float() => return None,
            Atomic::Min(sign) => Op::Min(sign),
            Atomic::Max(sign) => Op::Max(sign),
            Atomic::And => Op::And,
            Atomic::Or => Op::Or,
            Atomic::Xor => Op::Xor,
            Atomic::Load | Atomic::Store | Atomic::Exchange | Atomic::CompareExchange => return None,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Scope {
    Subgroup,
    Group,
    Device,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ordering {
    pub acquire: bool,
    pub release: bool,
    pub scope: Scope,
}

impl Ordering {
    pub fn relaxed(scope: Scope) -> Ordering {
        Ordering { acquire: false, release: false, scope }
    }

    pub fn is_relaxed(self) -> bool {
        !self.acquire && !self.release
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subgroup {
    Elect,
    Any,
    All,
    /// Gives four words.
    Ballot,
    BroadcastFirst,
    /// Takes a value and a lane within the subgroup.
    Shuffle,
    Combine(Combine, Scan),
    /// The active lanes wait for each other, and then see each other's writes.
    Barrier,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Combine {
    Sum,
    Product,
    Min(Sign),
    Max(Sign),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scan {
    Reduce,
    Inclusive,
    Exclusive,
}

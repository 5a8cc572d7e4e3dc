//! An optimised LLVM module as plain data, which the SPIR-V writer reads without touching LLVM.

use inkwell::llvm_sys::{LLVMIntPredicate, LLVMOpcode, LLVMRealPredicate};

use crate::ir::Op;
use crate::source::Line;

/// The kernel comes first.
pub struct Listing {
    pub functions: Vec<Listed>,
}

/// One function.
pub struct Listed {
    pub name: String,
    /// The first values are the parameters.
    pub params: usize,
    pub values: Vec<ValueInfo>,
    pub result: Option<Ty>,
    /// The reachable blocks, in reverse post-order.
    pub blocks: Vec<Block>,
}

pub struct ValueInfo {
    pub ty: Ty,
    pub name: String,
}

/// A scalar or vector type. A pointer is a 64-bit integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ty {
    pub float: bool,
    pub bits: u32,
    pub lanes: u32,
}

impl Ty {
    pub const BOOL: Ty = Ty::integer(1);
    pub const WORD: Ty = Ty::integer(32);

    pub const fn integer(bits: u32) -> Ty {
        Ty { float: false, bits, lanes: 1 }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    Value(usize),
    /// The bits of each lane.
    Const(Ty, Vec<u64>),
    Undefined(Ty),
}

pub struct Block {
    /// Each phi's result, and its incoming value from each predecessor block.
    pub phis: Vec<(usize, Vec<(usize, Operand)>)>,
    pub instructions: Vec<Instruction>,
    pub end: End,
}

pub struct Instruction {
    pub kind: Kind,
    pub operands: Vec<Operand>,
    pub result: Option<usize>,
    pub line: Option<Line>,
}

pub enum Kind {
    Plain(LLVMOpcode),
    IntCompare(LLVMIntPredicate),
    FloatCompare(LLVMRealPredicate),
    /// Loads and stores carry their alignment.
    Load(u32),
    /// A load of memory that nothing changes.
    ConstantLoad(u32),

    Store(u32),
    Operation(Op),
    /// A call of the function at this index in the listing.
    Call(usize),
}

/// A block's terminator.
pub enum End {
    Jump(usize),
    Branch(Operand, [usize; 2]),
    Return(Option<Operand>),
}

impl End {
    pub fn successors(&self) -> &[usize] {
        match self {
            End::Jump(target) => std::slice::from_ref(target),
            End::Branch(_, targets) => targets,
            End::Return(_) => &[],
        }
    }
}

//! What the front end hands to the rest of the compiler.

use std::sync::Arc;

use crate::abi::grid::Grid;
use crate::abi::target::Target;
use crate::host::Options;
use crate::ir::dtype::Scalar;
use crate::ir::{Allocations, Function, Input, Origins};
use crate::source::{Sources, Span};

/// A kernel for one signature, with its device functions linked in.
#[derive(Clone)]
pub struct TypedKernel {
    pub(crate) function: Function,
    pub(crate) allocs: Allocations,
    pub sources: Sources,
    pub span: Span,
    pub grid: Grid,
    pub options: Options,
    pub target: Target,
    /// The name of the parameter or captured array in each slot.
    pub slot_names: Vec<String>,
    /// The arrays that the kernel may write.
    pub written: Origins,
    /// Whether the kernel can tell how its work-items are grouped.
    pub observes_group: bool,
    /// False if it, or a function that it calls, has an index under `boundscheck=False`.
    pub(crate) checks_every_index: bool,
    pub promotions: Arc<[Promotion]>,
    /// The type of the number that a device function returns, or of each in a tuple. None if it returns anything else.
    pub results: Option<Vec<Scalar>>,
    /// The extents that were taken as constants, which every launch must have.
    pub fixed_extents: Vec<(Input, i64)>,
    pub(crate) constant_powers: usize,
}

impl TypedKernel {
    /// Whether two typings of one function mean the same, though one knew some values that the other takes as inputs.
    ///
    /// A known value can decide a branch, and so keep two types from joining; and a known exponent picks an algorithm.
    pub fn means_the_same(&self, other: &TypedKernel) -> bool {
        joins(&self.promotions) == joins(&other.promotions)
            && (self.constant_powers, &self.fixed_extents) == (other.constant_powers, &other.fixed_extents)
    }
}

/// The line and byte column at which a node starts, then those at which it ends.
pub type Site = [u32; 4];

pub struct Promotion {
    pub span: Span,
    pub site: Site,
    /// The turn of each enclosing unrolled loop to which this applies.
    pub turns: Vec<(Site, u32)>,
    pub place: Place,
}

pub enum Place {
    /// A variable, after an `if` or a loop.
    After(Arc<str>, Promoted),
    /// A variable, on entering a loop and on going round it.
    Turn(Arc<str>, Promoted),
    /// The value of an expression.
    Value(Promoted),
    Return(Promoted),
    /// No join: a variable is given a value of this type, which is of interest only to the user.
    Bound(Arc<str>, String),
    /// What holds within the function that is called here.
    Call(Arc<[Promotion]>),
}

#[derive(PartialEq, Eq)]
pub enum Promoted {
    Unchanged,
    Number(Scalar),
    Tuple(Vec<Promoted>),
}

/// The place and the resulting type of each join of different types, with those in callees.
fn joins(promotions: &[Promotion]) -> Vec<(Site, &Promoted)> {
    let mut found = Vec::new();
    for promotion in promotions {
        match &promotion.place {
            Place::Call(inner) => found.extend(joins(inner)),
            Place::Bound(..) => {}
            Place::After(_, ty) | Place::Turn(_, ty) | Place::Value(ty) | Place::Return(ty) => {
                found.push((promotion.site, ty))
            }
        }
    }
    found
}

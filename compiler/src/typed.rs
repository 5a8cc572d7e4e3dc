//! What the front end hands to the rest of the compiler.

use std::sync::Arc;

use rustc_hash::FxHashSet;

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
    /// For a kernel over tiles, the work-items of each group.
    pub tile_items: Option<u32>,
    /// If it uses matrix units: the same kernel without them, for the tools that run it on the CPU.
    pub without_units: Option<Box<TypedKernel>>,
    pub factors: Option<Factors>,
    pub options: Options,
    pub target: Target,
    /// The name of the parameter or captured array in each slot.
    pub slot_names: Vec<String>,
    /// The arrays that the kernel may write.
    pub written: Origins,
    /// Whether the kernel can tell how its work-items are grouped.
    pub observes_group: bool,
    /// False if it, or a function that it calls, has an index under `boundscheck=False`.
    pub checks_every_index: bool,
    pub(crate) annotations: Annotations,
    /// The type of the number that a device function returns, or of each in a tuple. None if it returns anything else.
    pub results: Option<Vec<Scalar>>,
    /// The extents that were taken as constants, which every launch must have.
    pub fixed_extents: Vec<(Input, i64)>,
    pub(crate) constant_powers: usize,
    /// How many typings of helpers it took over from earlier kernels.
    pub reused_helpers: usize,
    pub(crate) tables: Vec<Table>,
}

/// The arrays from which a kernel over tiles loads its products' factors. It cannot tell if it gets a copy in another layout.
#[derive(Clone)]
pub struct Factors {
    pub slots: Vec<u16>,
    /// About the rows, and the columns, of its largest product.
    pub side: u64,
}

/// The contents of a small captured array, as they lie in memory from its address on.
#[derive(Clone)]
pub struct Table {
    pub slot: u16,
    pub bytes: Arc<[u8]>,
}

impl TypedKernel {
    /// Whether two typings of one function mean the same, though one knew some values that the other takes as inputs.
    ///
    /// A known value can decide a branch, and so keep two types from joining; and a known exponent picks an algorithm.
    pub fn means_the_same(&self, other: &TypedKernel) -> bool {
        joins(&self.annotations) == joins(&other.annotations)
            && (self.constant_powers, &self.fixed_extents) == (other.constant_powers, &other.fixed_extents)
    }
}

/// What typing found at one place in the source.
pub enum Annotation {
    /// This many paths joined, and some value was promoted to this type.
    Join(Promoted, usize),
    /// A variable was given a value of this type. Only `%types` uses it.
    Bound(Arc<str>, String),
    /// The annotations of the function that is called here.
    Call(Annotations),
}

pub type Annotations = Arc<[(Span, Annotation)]>;

/// The types of the numbers in a value.
#[derive(PartialEq, Eq, Hash)]
pub enum Promoted {
    Unchanged,
    Number(Scalar),
    Tuple(Vec<Promoted>),
}

/// Visits every annotation but those of calls, with those in callees.
pub(crate) fn walk_annotations<'a>(annotations: &'a Annotations, visit: &mut impl FnMut(Span, &'a Annotation)) {
    for (span, annotation) in annotations.iter() {
        match annotation {
            Annotation::Call(inner) => walk_annotations(inner, visit),
            other => visit(*span, other),
        }
    }
}

fn joins(annotations: &Annotations) -> FxHashSet<(u32, &Promoted, usize)> {
    let mut found = FxHashSet::default();
    walk_annotations(annotations, &mut |span, annotation| {
        if let Annotation::Join(ty, paths) = annotation {
            found.insert((span.start, ty, *paths));
        }
    });
    found
}

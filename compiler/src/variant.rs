//! The list of passes from a typed kernel to SPIR-V, and what a launch needs to know of the result.

use std::sync::Arc;

use crate::error::Error;
use crate::front::TypedKernel;
use crate::ir::{Const, Input, Op, Root, Type, any_op};
use crate::launch::Launch;
use crate::layout::Layout;
use crate::llvm::{self, Unit};
use crate::lower::{self, Coverage};
use crate::passes::notes::{Note, notes};
use crate::passes::precompute::{HostProgram, precompute};
use crate::passes::require::{require, used_roots};
use crate::passes::{
    self, addresses, aggregate, induction,
    merge::{self, Tiling},
    polls, speculate, widen,
};
use crate::prove::{self, Conditions, Fit, Tape};
use crate::source::Span;
use crate::status::Site;
use crate::{Fingerprint, fingerprint, spirv};

/// The longest axis whose invocations are counted in 32 bits, with room to round it up to whole groups.
const SHORT_AXIS: i64 = 1 << 30;

/// A kernel compiled for the launches that meet its conditions.
pub struct Variant {
    pub typed: Arc<TypedKernel>,
    pub tiling: Tiling,
    /// Whether it was compiled for every launch.
    pub is_general: bool,
    /// The places that may fault or print.
    pub sites: Vec<Site>,
    /// Whether work-items can tell what others have done, so that the order of their prints means something.
    pub is_cooperative: bool,
    conditions: Conditions,
    host_program: HostProgram,
    shared: Vec<Root>,
    pub(crate) notes: Vec<(Span, Note)>,
    pub(crate) unit: Unit,
}

/// Room for a launch's sums, kept from one to the next.
#[derive(Default)]
pub struct Scratch {
    nodes: Vec<i64>,
    computed: Vec<Const>,
}

/// Lowers a kernel for launches like `sample`, or without one, for every launch. LLVM runs only if the
/// [`Variant::spirv`] is asked for.
pub fn compile(typed: &Arc<TypedKernel>, sample: Option<&Launch>) -> Result<Variant, Error> {
    let (mut function, mut roots, target) = (typed.function.clone(), typed.roots.clone(), &typed.target);
    let optimises = !typed.options.debug;
    passes::simplify(&mut function);
    // A device function on its own is shown as a kernel would run it, on values that the host does not have.
    let is_helper = any_op(&function.body, |op| *op == Op::Keep);
    let host_program = if is_helper { HostProgram::default() } else { precompute(&mut function) };
    require(&function.body, &roots, target).map_err(|refusal| refusal.resolve(&typed.sources))?;
    let is_cooperative = any_op(&function.body, |op| matches!(op, Op::Barrier(_) | Op::Atomic(..) | Op::Subgroup(_)));

    let mut tape = Tape::new(sample.filter(|_| optimises));
    let mut settled = prove::settle(&mut function, &mut tape, target);
    let notes = notes(&function, &settled.short_loops);
    let disjoint = prove::assume_disjoint(&function, &mut tape);
    let aggregate = aggregate::aggregate(&mut function, &mut roots, &mut tape, target);
    let tiling @ Tiling { tile, .. } =
        merge::merge_work_items(&mut function, &mut tape, target, &mut settled.short_loops);
    polls::add_polls(&mut function, &settled.short_loops);
    if optimises {
        passes::simplify(&mut function);
        if tape.sample.is_some() {
            speculate::speculate(&mut function);
            induction::unroll(&mut function);
        }
        addresses::split_constants(&mut function);
        widen::widen_accesses(&mut function, &mut tape);
        induction::step_pointers(&mut function);
        prove::narrow(&mut function, &mut tape, target, tile);
    }
    let limit = tape.constant(SHORT_AXIS);
    let is_short = |tape: &mut Tape, axis| {
        tape.input(Input::GlobalSize(axis), Type::I64).is_some_and(|size| tape.assume(size, limit))
    };
    let position =
        if tape.all(|tape| (0..typed.grid.ndim()).all(|axis| is_short(tape, axis))) { Type::I32 } else { Type::I64 };

    let sites = lower::kernel(&mut function, &mut roots, typed, Coverage { tile, position }, aggregate);
    let shared = used_roots(&function.body).into_iter().filter(|&root| roots[root].shared).collect();
    let layout = Layout::of(&function, &roots, target.push_constant_bytes);
    let unit = Unit { function, roots, layout, disjoint };
    let conditions = Conditions::new(&tape, settled.cost);
    Ok(Variant {
        typed: typed.clone(),
        notes,
        tiling,
        is_general: tape.sample.is_none(),
        sites,
        is_cooperative,
        conditions,
        host_program,
        shared,
        unit,
    })
}

impl Variant {
    pub fn layout(&self) -> &Layout {
        &self.unit.layout
    }

    /// Also gives an estimate of the operations that one work-item does before it ends or sees the stop flag.
    pub fn fit(&self, launch: &Launch, scratch: &mut Scratch) -> (Fit, u64) {
        self.conditions.evaluate(launch, &mut scratch.nodes)
    }

    /// Gives the bits of each input that comes from the launch or is computed from it.
    pub fn inputs<'a>(&'a self, launch: &'a Launch, scratch: &'a mut Scratch) -> impl Fn(Input) -> Option<u64> + 'a {
        self.host_program.run(launch, &mut scratch.computed);
        move |input| match input {
            Input::Computed(step) => Some(scratch.computed[step as usize].bits),
            Input::RootBase(_) => self.unit.roots.measure(input, |slot| Some(local_elements(launch, slot))),
            Input::RootLength(_) => {
                self.unit.roots.measure(input, |slot| Some(local_elements(launch, slot))).map(|cells| cells.max(1))
            }
            _ => launch.input(input),
        }
    }

    pub fn shared_bytes(&self, launch: &Launch) -> u64 {
        self.unit.roots.bytes(&self.shared, |slot| local_elements(launch, slot))
    }

    /// Variants with one fingerprint have the same SPIR-V.
    pub fn fingerprint(&self) -> Fingerprint {
        fingerprint::of(&self.unit, &self.typed)
    }

    pub fn spirv(&self) -> Result<Vec<u32>, Error> {
        spirv::write(&llvm::listing(&self.unit, &self.typed, self.typed.options.debug)?, &self.unit, &self.typed)
    }
}

fn local_elements(launch: &Launch, slot: u16) -> u64 {
    launch.local_shape(slot).unwrap_or_default().iter().fold(1, |count, &extent| count.saturating_mul(extent as u64))
}

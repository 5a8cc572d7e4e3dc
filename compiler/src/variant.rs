//! The list of passes from a typed kernel to its code, and what a launch needs to know of the result.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::error::Error;
use crate::front::TypedKernel;
use crate::ir::{Const, Function, Input, Label, Op, Root, Type, any_op};
use crate::launch::Launch;
use crate::layout::Layout;
use crate::llvm::{self, Unit};
use crate::lower::{self, Coverage};
use crate::passes::aggregate::Aggregate;
use crate::passes::notes::{Note, notes};
use crate::passes::precompute::{HostProgram, precompute};
use crate::passes::require::{require, used_roots};
use crate::passes::{
    self, addresses, aggregate, convergence, induction,
    merge::{self, Tiling},
    polls, speculate, unroll, widen,
};
use crate::prove::{self, Conditions, Fit, Tape};
use crate::roots::Roots;
use crate::source::Span;
use crate::status::Site;
use crate::target::Processor;
use crate::watch::{self, Event};
use crate::{Fingerprint, cpu, fingerprint, spirv};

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
    /// Whether it has a loop that may be long.
    pub is_polled: bool,
    /// What it tells the race checker of, if it was compiled for that.
    pub events: Vec<Event>,
    /// Kept on a processor, so that the same variant can be shown as a GPU would get it.
    pub(crate) sample: Option<Launch>,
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
/// [`Variant::code`] is asked for.
pub fn compile(typed: &Arc<TypedKernel>, sample: Option<&Launch>) -> Result<Variant, Error> {
    let (mut function, mut roots, target) = (typed.function.clone(), typed.roots.clone(), &typed.target);
    let watches = target.processor.as_ref().is_some_and(|processor| processor.watches);
    if !watches {
        watch::drop_declarations(&mut function);
    }
    passes::simplify(&mut function);
    // A device function on its own is shown as a kernel would run it, on values that the host does not have.
    let is_helper = any_op(&function.body, |op| *op == Op::Keep);
    let host_program = if is_helper { HostProgram::default() } else { precompute(&mut function) };
    require(&function.body, &roots, target).map_err(|refusal| refusal.resolve(&typed.sources))?;
    let is_cooperative = any_op(&function.body, |op| matches!(op, Op::Barrier(_) | Op::Atomic(..) | Op::Subgroup(_)));

    let mut tape = Tape::new(sample.filter(|_| !typed.options.debug));
    let mut settled = prove::settle(&mut function, &mut tape, target);
    passes::full_subgroups::fold_active_lanes(&mut function, &mut tape, typed.grid, target.subgroup_size);
    let mut notes = notes(&function, &settled.short_loops);
    let is_polled = notes.iter().any(|note| note.1 == Note::Polled);
    notes.retain(|note| note.1 != Note::Double || target.processor.is_none());
    let disjoint = prove::assume_disjoint(&function, &mut tape);
    let events = if watches { watch::instrument(&mut function, &typed.sources) } else { Vec::new() };
    let aggregate = (!watches).then(|| aggregate::aggregate(&mut function, &mut roots, &mut tape, target)).flatten();
    let mut stage = Stage { function: &mut function, roots: &mut roots, typed, tape: &mut tape, aggregate };
    let (tiling, sites, cpu) = match &target.processor {
        Some(processor) => stage.for_processor(processor, &settled.short_loops)?,
        None => stage.for_vulkan(&mut settled.short_loops),
    };

    let shared = used_roots(&function.body).into_iter().filter(|&root| roots[root].shared).collect();
    let layout = Layout::of(&function, &roots, target.push_constant_bytes);
    Ok(Variant {
        typed: typed.clone(),
        notes,
        tiling,
        is_general: tape.sample.is_none(),
        sites,
        events,
        is_cooperative,
        is_polled,
        conditions: Conditions::new(&tape, settled.cost),
        host_program,
        shared,
        sample: sample.filter(|_| cpu.is_some()).cloned(),
        unit: Unit { function, roots, layout, disjoint, cpu },
    })
}

/// A kernel whose checks have been settled, where the ways to the two kinds of target part.
struct Stage<'a, 'launch> {
    function: &'a mut Function,
    roots: &'a mut Roots,
    typed: &'a TypedKernel,
    tape: &'a mut Tape<'launch>,
    aggregate: Option<Aggregate>,
}

type Staged = (Tiling, Vec<Site>, Option<cpu::Lowered>);

impl Stage<'_, '_> {
    fn for_vulkan(&mut self, short_loops: &mut FxHashSet<Label>) -> Staged {
        let Stage { function, roots, typed, tape, aggregate } = self;
        let tiling @ Tiling { tile, .. } = merge::merge_work_items(function, tape, &typed.target, short_loops);
        polls::add_polls(function, short_loops);
        if !typed.options.debug {
            passes::simplify(function);
            if tape.sample.is_some() {
                speculate::speculate(function, typed.checks_every_index);
                unroll::unroll(function);
            }
            addresses::split_constants(function);
            widen::widen_accesses(function, tape);
            induction::step_pointers(function);
            prove::narrow(function, tape, &typed.target, tile, &|_| true);
        }
        convergence::anchor_loop_exits(function);
        let limit = tape.constant(SHORT_AXIS);
        let is_short = |tape: &mut Tape, axis| {
            tape.input(Input::GlobalSize(axis), Type::I64).is_some_and(|size| tape.assume(size, limit))
        };
        let are_short = tape.all(|tape| (0..typed.grid.ndim()).all(|axis| is_short(tape, axis)));
        let coverage = Coverage { tile, position: if are_short { Type::I32 } else { Type::I64 } };
        let sites = lower::control(function, roots, typed, Some(coverage), aggregate.as_ref());
        lower::operations(function, &typed.target);
        (tiling, sites, None)
    }

    fn for_processor(&mut self, processor: &Processor, short_loops: &FxHashSet<Label>) -> Result<Staged, Error> {
        let Stage { function, roots, typed, tape, aggregate } = self;
        let plan = cpu::plan(function, typed, processor, tape).map_err(|refusal| refusal.resolve(&typed.sources))?;
        // Around barriers, a branch costs more than it saves.
        if plan.lanes == 1 && !plan.is_tangled && !passes::has_barrier(&function.body) {
            cpu::unwrap_indices(function);
        } else if plan.lanes > 1 && !typed.options.debug {
            prove::narrow(function, tape, &typed.target, [1; 3], &|stmt| plan.gains_by_narrowing(stmt));
        }
        polls::add_polls(function, short_loops);
        let coverage = (!plan.is_clipped).then_some(Coverage { tile: [1; 3], position: Type::I64 });
        let sites = lower::control(function, roots, typed, coverage, None);
        Ok((plan.tiling, sites, Some(cpu::kernel(function, roots, typed, &plan, aggregate.as_ref()))))
    }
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
    pub fn inputs<'a>(
        &'a self,
        launch: &'a Launch,
        scratch: &'a mut Scratch,
    ) -> Result<impl Fn(Input) -> Option<u64> + 'a, Error> {
        self.host_program.run(launch, &mut scratch.computed)?;
        Ok(move |input| match input {
            Input::Computed(step) => Some(scratch.computed[step as usize].bits),
            _ => self.direct_input(launch, input),
        })
    }

    /// The bits of an input that needs no host program, as every specialisation constant is.
    pub fn direct_input(&self, launch: &Launch, input: Input) -> Option<u64> {
        let cells = || self.unit.roots.measure(input, |slot| Some(local_elements(launch, slot)));
        match input {
            Input::RootBase(_) => cells(),
            Input::RootLength(_) => cells().map(|cells| cells.max(1)),
            _ => launch.input(input),
        }
    }

    pub fn shared_bytes(&self, launch: &Launch) -> u64 {
        self.unit.roots.bytes(&self.shared, |slot| local_elements(launch, slot))
    }

    /// The bytes of shared memory, private memory and frames that an [`crate::Entry`] needs for a launch.
    pub fn workspace(&self, launch: &Launch) -> [u64; 3] {
        let Some(lowered) = &self.unit.cpu else { return [0; 3] };
        let ([x, y, z], lanes) = (launch.local.map(u64::from), u64::from(lowered.lanes.count));
        let subgroups = match (lowered.has_barrier, lowered.is_packed) {
            (false, _) => 1,
            (true, true) => (x * y * z).div_ceil(lanes),
            (true, false) => x.div_ceil(lanes) * y * z,
        };
        let shared = self.shared_bytes(launch) + cpu::LINE_BYTES * self.shared.len() as u64;
        [shared, subgroups * lowered.private_bytes, subgroups * lowered.lanes.frames.bytes]
            .map(|bytes| bytes.next_multiple_of(cpu::LINE_BYTES))
    }

    /// Variants with one fingerprint have the same code.
    pub fn fingerprint(&self) -> Fingerprint {
        fingerprint::of(&self.unit, &self.typed)
    }

    /// A SPIR-V module, or for a processor, an object file for [`crate::Loaded`].
    pub fn code(&self) -> Result<Vec<u8>, Error> {
        let Variant { unit, typed, .. } = self;
        if unit.cpu.is_some() {
            return llvm::object(unit, typed);
        }
        let words = spirv::write(&llvm::listing(unit, typed, typed.options.debug)?, unit, typed)?;
        Ok(words.into_iter().flat_map(u32::to_ne_bytes).collect())
    }
}

pub(crate) fn local_elements(launch: &Launch, slot: u16) -> u64 {
    launch.local_shape(slot).unwrap_or_default().iter().fold(1, |count, &extent| count.saturating_mul(extent as u64))
}

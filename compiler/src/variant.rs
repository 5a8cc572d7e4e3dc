//! A compiled kernel, and what a launch needs to know of it.

use std::sync::Arc;

use crate::abi::conditions::{Conditions, Fit};
use crate::abi::entry::LINE_BYTES;
use crate::abi::grid::Tiling;
use crate::abi::launch::Launch;
use crate::abi::layout::Layout;
use crate::abi::schedule::Schedule;
use crate::abi::status::Site;
use crate::abi::watch::Event;
use crate::analysis::effects::used_allocations;
use crate::analysis::remarks::Remark;
use crate::error::Error;
use crate::ir::{Allocation, Const, Input, Op, any_op};
use crate::llvm::fingerprint::{self, Fingerprint};
use crate::llvm::{self, Unit};
use crate::passes::precompute::HostProgram;
use crate::pipeline::{self, Compilation};
use crate::source::Span;
use crate::spirv;
use crate::typed::TypedKernel;

/// A kernel compiled for the launches that meet its conditions.
pub struct Variant {
    pub typed: Arc<TypedKernel>,
    pub schedule: Schedule,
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
    /// The launch that it was compiled for, from which inspection compiles it again.
    pub(crate) sample: Option<Launch>,
    conditions: Conditions,
    host_program: HostProgram,
    shared: Vec<Allocation>,
    pub(crate) remarks: Vec<(Span, Remark)>,
    pub(crate) unit: Unit,
}

/// Scratch buffers for evaluating launch conditions, reused so that a launch does not allocate.
#[derive(Default)]
pub struct Scratch {
    nodes: Vec<i64>,
    computed: Vec<Const>,
}

/// Lowers a kernel for launches like `sample`, or without one, for every launch. LLVM runs only if the
/// [`Variant::code`] is asked for.
pub fn compile(typed: &Arc<TypedKernel>, sample: Option<&Launch>, schedule: Schedule) -> Result<Variant, Error> {
    let Compilation {
        function,
        allocs,
        conditions,
        host_program,
        cost,
        remarks,
        disjoint,
        constant,
        events,
        tiling,
        sites,
        lowered,
        ..
    } = pipeline::run(typed, sample, schedule, &mut |_, _, _| {})?;
    let shared = used_allocations(&function.body).into_iter().filter(|&alloc| allocs[alloc].shared).collect();
    let layout = Layout::of(&function, &allocs, typed.target.push_constant_bytes);
    Ok(Variant {
        typed: typed.clone(),
        schedule,
        tiling,
        is_general: conditions.sample.is_none(),
        sites,
        events,
        is_cooperative: any_op(&typed.function.body, |op| {
            matches!(op, Op::Barrier(_) | Op::Atomic(..) | Op::Subgroup(_))
        }),
        is_polled: remarks.iter().any(|remark| remark.1 == Remark::Polled),
        remarks,
        conditions: Conditions::new(&conditions, cost),
        host_program,
        shared,
        sample: sample.cloned(),
        unit: Unit {
            function,
            allocs,
            layout,
            disjoint,
            constant,
            expands: schedule.is_thorough || sample.is_none(),
            declares_constant: schedule.declares_constant,
            cpu: lowered,
        },
    })
}

impl Variant {
    pub fn layout(&self) -> &Layout {
        &self.unit.layout
    }

    /// Returns the fit, and an estimate of the operations that one work-item does before it ends or polls.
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
        let cells = || self.unit.allocs.measure(input, |slot| Some(local_elements(launch, slot)));
        match input {
            Input::AllocationBase(_) => cells(),
            Input::AllocationLength(_) => cells().map(|cells| cells.max(1)),
            _ => launch.input(input),
        }
    }

    pub fn shared_bytes(&self, launch: &Launch) -> u64 {
        self.unit.allocs.bytes(&self.shared, |slot| local_elements(launch, slot))
    }

    /// The bytes of shared memory, private memory and frames that an [`crate::Entry`] needs for a launch.
    pub fn workspace(&self, launch: &Launch) -> [u64; 3] {
        let Some(lowered) = &self.unit.cpu else { return [0; 3] };
        let ([x, y, z], lanes) = (launch.local.map(u64::from), u64::from(lowered.lanes.count));
        let subgroups = match (lowered.has_frames, lowered.is_packed) {
            (false, _) => 1,
            (true, true) => (x * y * z).div_ceil(lanes),
            (true, false) => x.div_ceil(lanes) * y * z,
        };
        let shared = self.shared_bytes(launch) + LINE_BYTES * self.shared.len() as u64;
        [shared, subgroups * lowered.private_bytes, subgroups * lowered.lanes.frames.bytes]
            .map(|bytes| bytes.next_multiple_of(LINE_BYTES))
    }

    /// On the CPU, the work-items that share a vector.
    pub fn lanes(&self) -> Option<u32> {
        self.unit.cpu.as_ref().map(|lowered| lowered.lanes.count)
    }

    /// Variants with one fingerprint have the same code.
    pub fn fingerprint(&self) -> Fingerprint {
        fingerprint::of(&self.unit, &self.typed)
    }

    /// A SPIR-V module, or for the CPU, an object file for [`crate::Loaded`].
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

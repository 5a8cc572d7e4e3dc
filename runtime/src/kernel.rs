//! The variants of one typed kernel on one device, and the choice between them for a launch.

use std::sync::Arc;
use std::time::{Duration, Instant};

use lapilli_compiler::abi::conditions::Fit;
use lapilli_compiler::abi::grid::Tiling;
use lapilli_compiler::abi::launch::Launch;
use lapilli_compiler::abi::target::{CpuTarget, Target};
use lapilli_compiler::ir::Input;
use lapilli_compiler::{Scratch, TypedKernel, Variant};
use parking_lot::Mutex;

use crate::cache::{self, Module, Provenance};
use crate::vulkan::{Constants, Pipeline};
use crate::{Device, Error, Geometry, Result};

/// Past this many fast variants, a launch that none suits gets the general one.
const FAST_VARIANTS: usize = 8;

pub struct Kernel {
    pub typed: Arc<TypedKernel>,
    /// The general variant, if there is one, comes last.
    programs: Mutex<Vec<Arc<Program>>>,
    /// Whether fast variants are compiled at all.
    specialises: bool,
}

/// A variant and its code.
pub struct Program {
    pub variant: Variant,
    pub(crate) module: Arc<Module>,
    /// Whether it may write to the status block.
    pub(crate) reports: bool,
}

impl Program {
    /// None if it is for the processor.
    pub fn spirv(&self) -> Option<&[u32]> {
        if let Module::Spirv(spirv) = &*self.module { Some(&spirv.words) } else { None }
    }
}

/// All that a launch needs has been compiled.
#[derive(Clone)]
pub struct Ready {
    pub program: Arc<Program>,
    /// None on the processor.
    pub(crate) pipeline: Option<Arc<Pipeline>>,
    /// An estimate of each work-item's operations.
    pub(crate) cost: u64,
}

impl Ready {
    pub fn statistics(&self) -> Result<Vec<(String, String)>> {
        match (&*self.program.module, &self.pipeline) {
            (Module::Spirv(spirv), Some(pipeline)) => spirv.statistics(pipeline),
            _ => Ok(Vec::new()),
        }
    }
}

/// What it took to get a launch ready.
#[derive(Default)]
pub struct Effort {
    /// Where the code came from, if there is a new variant.
    pub provenance: Option<Provenance>,
    pub analysis: Duration,
    /// LLVM and the SPIR-V writer or the JIT, or else the cache.
    pub code: Duration,
    pub driver: Duration,
}

fn timed<T>(elapsed: &mut Duration, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    *elapsed = start.elapsed();
    result
}

impl Kernel {
    pub fn new(typed: TypedKernel, specialises: bool) -> Kernel {
        Kernel { typed: Arc::new(typed), programs: Mutex::default(), specialises }
    }

    fn choose(&self, geometry: &Geometry, launch: &mut Launch, scratch: &mut Scratch) -> Option<(Arc<Program>, u64)> {
        geometry.arrange(launch, Tiling::PLAIN, &self.typed.target);
        let programs = self.programs.lock();
        let mut suiting = |least| {
            programs.iter().find_map(|program| match program.variant.fit(launch, scratch) {
                (fit, cost) if fit >= least && (least == Fit::Right || !program.variant.is_general) => {
                    Some((program.clone(), cost))
                }
                _ => None,
            })
        };
        let settles = programs.len() >= FAST_VARIANTS || programs.last().is_some_and(|last| last.variant.is_general);
        suiting(Fit::Best).or_else(|| settles.then(|| suiting(Fit::Right)).flatten())
    }

    /// Sets the launch's sizes for the variant that is to run it.
    fn arrange(&self, program: &Program, geometry: &Geometry, launch: &mut Launch) {
        if program.variant.tiling != Tiling::PLAIN {
            geometry.arrange(launch, program.variant.tiling, &self.typed.target);
        }
    }

    fn has_room(&self, program: &Program, launch: &Launch) -> Result<()> {
        let (needed, target) = (program.variant.shared_bytes(launch), &self.typed.target);
        if needed <= target.shared_bytes.into() {
            return Ok(());
        }
        let message = format!(
            "this launch needs {needed} bytes of local memory, and {} has {}",
            target.name, target.shared_bytes
        );
        Err(Error::BadLaunch(format!("{message}. Make its LocalAccessors and shared arrays smaller.")))
    }

    /// What runs this launch, if that needs no compiling. Sets the launch's sizes.
    pub fn find(
        &self,
        device: &Device,
        geometry: &Geometry,
        launch: &mut Launch,
        scratch: &mut Scratch,
    ) -> Option<Ready> {
        let (program, cost) = self.choose(geometry, launch, scratch)?;
        self.arrange(&program, geometry, launch);
        let pipeline = match &*program.module {
            Module::Spirv(spirv) => Some(spirv.pipeline(&device.gpu()?.context, &constants(&program, launch))?),
            Module::Native(_) => self.has_room(&program, launch).ok().map(|()| None)?,
        };
        Some(Ready { program, pipeline, cost })
    }

    fn add_variant(&self, launch: &Launch, effort: &mut Effort) -> Result<Arc<Program>> {
        let is_fast = self.specialises && self.programs.lock().len() < FAST_VARIANTS;
        let variant =
            timed(&mut effort.analysis, || lapilli_compiler::compile(&self.typed, is_fast.then_some(launch)))?;
        let (module, provenance) = timed(&mut effort.code, || cache::module(&variant))?;
        effort.provenance = Some(provenance);
        let reports = variant.layout().fields().any(|field| field.input == Input::Serial);
        let program = Arc::new(Program { variant, module, reports });
        self.programs.lock().push(program.clone());
        Ok(program)
    }

    /// As `find`, compiling what is missing. It must run on a [`crate::compiler_thread`].
    pub fn build(
        &self,
        device: &Device,
        geometry: &Geometry,
        launch: &mut Launch,
        scratch: &mut Scratch,
    ) -> Result<(Ready, Effort)> {
        let (mut effort, _no_exit) = (Effort::default(), crate::compiler_thread::delay_exit());
        let chosen = self.choose(geometry, launch, scratch);
        let program = chosen.map_or_else(|| self.add_variant(launch, &mut effort), |chosen| Ok(chosen.0))?;
        let (_, cost) = program.variant.fit(launch, scratch);
        self.has_room(&program, launch).and(device.usable())?;
        self.arrange(&program, geometry, launch);
        let (Module::Spirv(spirv), Some(gpu)) = (&*program.module, device.gpu()) else {
            return Ok((Ready { program, pipeline: None, cost }, effort));
        };
        let constants = constants(&program, launch);
        let found = spirv.pipeline(&gpu.context, &constants);
        let pipeline =
            timed(&mut effort.driver, || found.map_or_else(|| spirv.build_pipeline(&gpu.context, constants), Ok))?;
        Ok((Ready { program, pipeline: Some(pipeline), cost }, effort))
    }

    /// The same kernel for the race checker on the processor, with the groups and subgroups of its own device.
    pub fn watched(&self, cpu: &Device) -> Kernel {
        let (mut typed, host) = (TypedKernel::clone(&self.typed), &cpu.adapter().target);
        let cpu = host.cpu.clone().map(|cpu| CpuTarget { watches: true, ..cpu });
        typed.target =
            Target { features: host.features, push_constant_bytes: host.push_constant_bytes, cpu, ..typed.target };
        Kernel::new(typed, self.specialises)
    }
}

fn constants(program: &Program, launch: &Launch) -> Constants {
    let value = |&input| program.variant.direct_input(launch, input).unwrap_or(0).min(u32::MAX.into()) as u32;
    program.variant.layout().specialised.iter().map(value).collect()
}

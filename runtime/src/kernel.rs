//! Holds the variants of one typed kernel on one device, and chooses or compiles one for each launch.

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

/// Once a kernel has this many fast variants, a launch that suits none of them gets the general variant.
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
    /// The SPIR-V words, or `None` for the CPU.
    pub fn spirv(&self) -> Option<&[u32]> {
        if let Module::Spirv(spirv) = &*self.module { Some(&spirv.words) } else { None }
    }
}

/// Everything that a launch needs, compiled.
#[derive(Clone)]
pub struct Ready {
    pub program: Arc<Program>,
    /// `None` on the CPU.
    pub(crate) pipeline: Option<Arc<Pipeline>>,
    /// The estimated number of operations of one work-item.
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

/// Where the time went in compiling for a launch.
#[derive(Default)]
pub struct BuildStats {
    /// Where the code came from, if there is a new variant.
    pub provenance: Option<Provenance>,
    pub analysis: Duration,
    /// The time in LLVM and the SPIR-V writer or JIT, or in loading from the cache.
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

    /// Finds a variant for the launch, and its cost. It accepts one that is correct but not the fastest only when no
    /// more fast variants will be compiled.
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
        let stops_specialising =
            programs.len() >= FAST_VARIANTS || programs.last().is_some_and(|last| last.variant.is_general);
        suiting(Fit::Best).or_else(|| stops_specialising.then(|| suiting(Fit::Right)).flatten())
    }

    /// Adjusts the launch's sizes if the variant is coarsened or prefers another group shape.
    fn arrange(&self, program: &Program, geometry: &Geometry, launch: &mut Launch) {
        if program.variant.tiling != Tiling::PLAIN {
            geometry.arrange(launch, program.variant.tiling, &self.typed.target);
        }
    }

    fn check_shared_memory(&self, program: &Program, launch: &Launch) -> Result<()> {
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

    /// Returns the code for a launch if it is already compiled, and sets the launch's sizes.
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
            Module::Native(_) => self.check_shared_memory(&program, launch).ok().map(|()| None)?,
        };
        Some(Ready { program, pipeline, cost })
    }

    fn add_variant(&self, launch: &Launch, stats: &mut BuildStats) -> Result<Arc<Program>> {
        let is_fast = self.specialises && self.programs.lock().len() < FAST_VARIANTS;
        let variant = timed(&mut stats.analysis, || lapilli_compiler::compile(&self.typed, is_fast.then_some(launch)))?;
        let (module, provenance) = timed(&mut stats.code, || cache::module(&variant))?;
        stats.provenance = Some(provenance);
        let reports = variant.layout().fields().any(|field| field.input == Input::Serial);
        let program = Arc::new(Program { variant, module, reports });
        self.programs.lock().push(program.clone());
        Ok(program)
    }

    /// Like [`Kernel::find`], but compiles what is missing. It must run on a [`crate::compiler_thread`].
    pub fn build(
        &self,
        device: &Device,
        geometry: &Geometry,
        launch: &mut Launch,
        scratch: &mut Scratch,
    ) -> Result<(Ready, BuildStats)> {
        let (mut stats, _no_exit) = (BuildStats::default(), crate::compiler_thread::delay_exit());
        let chosen = self.choose(geometry, launch, scratch);
        let program = chosen.map_or_else(|| self.add_variant(launch, &mut stats), |chosen| Ok(chosen.0))?;
        let (_, cost) = program.variant.fit(launch, scratch);
        self.check_shared_memory(&program, launch).and(device.usable())?;
        self.arrange(&program, geometry, launch);
        let (Module::Spirv(spirv), Some(gpu)) = (&*program.module, device.gpu()) else {
            return Ok((Ready { program, pipeline: None, cost }, stats));
        };
        let constants = constants(&program, launch);
        let found = spirv.pipeline(&gpu.context, &constants);
        let pipeline =
            timed(&mut stats.driver, || found.map_or_else(|| spirv.build_pipeline(&gpu.context, constants), Ok))?;
        Ok((Ready { program, pipeline: Some(pipeline), cost }, stats))
    }

    /// A copy of the kernel for the race checker. It runs on the CPU, with the group limits and subgroup size of its
    /// original device.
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

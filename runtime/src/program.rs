//! A variant with its code, and with the pipeline for one launch.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use lapilli_compiler::abi::grid::Tiling;
use lapilli_compiler::abi::launch::Launch;
use lapilli_compiler::abi::schedule::Schedule;
use lapilli_compiler::ir::Input;
use lapilli_compiler::{TypedKernel, Variant};

use crate::cache::{self, Module, Provenance};
use crate::tuning::{Measured, Tuner};
use crate::vulkan::{Constants, Context, Executable, Pipeline};
use crate::{Error, Geometry, Result};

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

    /// Compiles for launches like `sample`, or without one, for every launch.
    pub(crate) fn compile(
        typed: &Arc<TypedKernel>,
        sample: Option<&Launch>,
        schedule: Schedule,
        stats: &mut BuildStats,
    ) -> Result<Arc<Program>> {
        let variant = timed(&mut stats.analysis, || lapilli_compiler::compile(typed, sample, schedule))?;
        Program::of(variant, stats)
    }

    pub(crate) fn of(variant: Variant, stats: &mut BuildStats) -> Result<Arc<Program>> {
        let (module, provenance) = timed(&mut stats.code, || cache::module(&variant))?;
        stats.provenance = Some(provenance);
        let reports = variant.layout().fields().any(|field| field.input == Input::Serial);
        Ok(Arc::new(Program { variant, module, reports }))
    }

    /// Takes a launch that is arranged plainly, and adjusts its sizes to the variant's tiling.
    fn arrange(&self, geometry: &Geometry, launch: &mut Launch) {
        if self.variant.tiling != Tiling::PLAIN {
            geometry.arrange(launch, self.variant.tiling, &self.variant.typed.target);
        }
    }

    fn check_shared_memory(&self, launch: &Launch) -> Result<()> {
        let (needed, target) = (self.variant.shared_bytes(launch), &self.variant.typed.target);
        if needed <= target.shared_bytes.into() {
            return Ok(());
        }
        let message = format!(
            "this launch needs {needed} bytes of local memory, and {} has {}",
            target.name, target.shared_bytes
        );
        Err(Error::BadLaunch(format!("{message}. Make its LocalAccessors and shared arrays smaller.")))
    }

    fn constants(&self, launch: &Launch) -> Constants {
        let value = |&input| self.variant.direct_input(launch, input).unwrap_or(0).min(u32::MAX.into()) as u32;
        self.variant.layout().specialised.iter().map(value).collect()
    }

    /// Sets the launch's sizes, and gives the code for it unless the driver has yet to compile that. The CPU has no `context`.
    pub(crate) fn find(
        self: Arc<Self>,
        context: Option<&Arc<Context>>,
        geometry: &Geometry,
        launch: &mut Launch,
        cost: u64,
    ) -> Option<Ready> {
        self.arrange(geometry, launch);
        let pipeline = match &*self.module {
            Module::Spirv(spirv) => Some(spirv.pipeline(context?, &self.constants(launch))?),
            Module::Native(_) => self.check_shared_memory(launch).ok().map(|()| None)?,
        };
        Some(Ready { program: self, pipeline, cost, tuner: Weak::new() })
    }

    /// As [`Program::find`], but has the driver compile what is missing.
    pub(crate) fn build(
        self: Arc<Self>,
        context: Option<&Arc<Context>>,
        geometry: &Geometry,
        launch: &mut Launch,
        cost: u64,
        stats: &mut BuildStats,
    ) -> Result<Ready> {
        self.check_shared_memory(launch)?;
        self.arrange(geometry, launch);
        let mut pipeline = None;
        if let (Module::Spirv(spirv), Some(context)) = (&*self.module, context) {
            context.usable()?;
            let constants = self.constants(launch);
            let found = spirv.pipeline(context, &constants);
            pipeline =
                Some(timed(&mut stats.driver, || found.map_or_else(|| spirv.build_pipeline(context, constants), Ok))?);
        }
        Ok(Ready { program: self, pipeline, cost, tuner: Weak::new() })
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
    pub(crate) tuner: Weak<Tuner>,
}

impl Ready {
    /// The variants that were timed on launches like this one.
    pub fn measured(&self) -> Vec<Measured> {
        self.tuner.upgrade().map_or(Vec::new(), |tuner| tuner.measured(&self.program))
    }

    /// What the driver tells of the code. It is empty on the CPU, and where the driver tells nothing.
    pub fn executable(&self) -> Result<Executable> {
        match (&*self.program.module, &self.pipeline) {
            (Module::Spirv(spirv), Some(pipeline)) => spirv.describe(pipeline),
            _ => Ok(Executable::default()),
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

pub(crate) fn timed<T>(elapsed: &mut Duration, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    *elapsed += start.elapsed();
    result
}

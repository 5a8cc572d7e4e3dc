//! Holds the variants of one typed kernel on one device, and chooses or compiles one for each launch.

use std::sync::Arc;

use lapilli_compiler::abi::conditions::Fit;
use lapilli_compiler::abi::grid::Tiling;
use lapilli_compiler::abi::launch::Launch;
use lapilli_compiler::abi::schedule::Schedule;
use lapilli_compiler::abi::target::{CpuTarget, Target};
use lapilli_compiler::abi::watch::Watch;
use lapilli_compiler::search::Choices;
use lapilli_compiler::{Scratch, TypedKernel};
use parking_lot::Mutex;

use crate::costs::USUAL_LANES;
use crate::program::timed;
use crate::tuning::{self, Mode, Routed, Tuner};
use crate::{BuildStats, Device, Geometry, Kind, Program, Ready, Result};

/// Once a kernel has this many fast variants, a launch that suits none of them gets the general variant.
const FAST_VARIANTS: usize = 8;

/// How much work goes into the variant that a launch waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// None: every launch gets the general variant.
    General,
    /// Little, since the kernel may be edited at any moment, and tuning will replace the variant if it matters.
    Quick,
    /// That of the best guess at a schedule. This is for a library, whose kernels stay in the cache.
    Thorough,
}

pub struct Kernel {
    pub typed: Arc<TypedKernel>,
    /// The general variant, if there is one, comes last.
    programs: Mutex<Vec<Arc<Program>>>,
    effort: Effort,
    tuner: Option<Arc<Tuner>>,
}

impl Kernel {
    pub fn new(typed: TypedKernel, effort: Effort) -> Kernel {
        let typed = Arc::new(typed);
        let can_tune = effort != Effort::General
            && typed.target.cpu.is_none()
            && !typed.options.debug
            && typed.tile_items.is_none();
        let tuner = (can_tune && tuning::mode() == Mode::On).then(|| Tuner::new(typed.clone()));
        Kernel { typed, programs: Mutex::default(), effort, tuner }
    }

    /// Whether a launch may have a variant that was compiled quickly. A profile should show the kernel at its best.
    fn accepts_quick(&self, device: &Device) -> bool {
        self.tuner.is_none() || self.effort == Effort::Quick && !device.is_profiling()
    }

    /// Finds a variant for the launch, and its cost. It accepts one that is correct but not the fastest only when no
    /// more fast variants will be compiled.
    fn choose(
        &self,
        device: &Device,
        geometry: &Geometry,
        launch: &mut Launch,
        scratch: &mut Scratch,
    ) -> Option<(Arc<Program>, u64)> {
        geometry.arrange(launch, Tiling::PLAIN, &self.typed.target);
        let (programs, accepts_quick) = (self.programs.lock(), self.accepts_quick(device));
        let mut suiting = |least| {
            let is_fast = |program: &Program| {
                !program.variant.is_general && (accepts_quick || program.variant.schedule.is_thorough)
            };
            let mut able = programs.iter().filter(|program| least == Fit::Right || is_fast(program));
            able.find_map(|program| match program.variant.fit(launch, scratch) {
                (fit, cost) if fit >= least => Some((program.clone(), cost)),
                _ => None,
            })
        };
        let stops_specialising =
            programs.len() >= FAST_VARIANTS || programs.last().is_some_and(|last| last.variant.is_general);
        suiting(Fit::Best).or_else(|| stops_specialising.then(|| suiting(Fit::Right)).flatten())
    }

    /// Returns the code for a launch if it is already compiled, and sets the launch's sizes.
    pub fn find(
        &self,
        device: &Device,
        geometry: &Geometry,
        launch: &mut Launch,
        scratch: &mut Scratch,
    ) -> Option<Ready> {
        let (program, cost) = self.choose(device, geometry, launch, scratch)?;
        program.find(device.gpu().map(|gpu| &gpu.context), geometry, launch, cost)
    }

    fn first_schedule(&self, device: &Device, launch: &Launch) -> Result<Schedule> {
        Ok(match tuning::mode() {
            _ if self.typed.tile_items.is_some() => Schedule::QUICK,
            // The profiler runs little of a launch, and counts a loop as well as it would its copies.
            _ if self.typed.target.cpu.as_ref().is_some_and(|cpu| cpu.watch == Some(Watch::Costs)) => {
                Schedule { unrolled_size: 0, ..Schedule::CPU }
            }
            _ if self.typed.target.cpu.is_some() => Schedule::CPU,
            Mode::On if self.accepts_quick(device) => Schedule::QUICK,
            Mode::On | Mode::Off => Choices::of(&self.typed, launch, 0)?.proposals()[0],
            Mode::Random(seed) => tuning::random_schedule(&self.typed, launch, seed)?,
        })
    }

    fn add_variant(&self, device: &Device, launch: &Launch, stats: &mut BuildStats) -> Result<Arc<Program>> {
        let sample = (self.effort != Effort::General && self.programs.lock().len() < FAST_VARIANTS).then_some(launch);
        let schedule = timed(&mut stats.analysis, || {
            sample.map_or(Ok(Schedule::QUICK), |sample| self.first_schedule(device, sample))
        })?;
        let program = Program::compile(&self.typed, sample, schedule, stats)?;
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
        let chosen = self.choose(device, geometry, launch, scratch);
        let program = chosen.map_or_else(|| self.add_variant(device, launch, &mut stats), |chosen| Ok(chosen.0))?;
        let (_, cost) = program.variant.fit(launch, scratch);
        device.usable()?;
        if let Some((tuner, gpu)) = self.tuner.as_ref().zip(device.gpu()) {
            tuner.recall(&gpu.context, &program, geometry, launch, cost);
        }
        let ready = program.build(device.gpu().map(|gpu| &gpu.context), geometry, launch, cost, &mut stats)?;
        Ok((ready, stats))
    }

    /// Takes the code that was found or built for a launch that is about to be made, and gives the code to make it with.
    pub fn route(
        &self,
        device: &Device,
        ready: Ready,
        geometry: &Geometry,
        launch: &mut Launch,
        scratch: &mut Scratch,
    ) -> Routed {
        match self.tuner.as_ref().zip(device.gpu()) {
            Some((tuner, gpu)) => tuner.route(gpu, ready, geometry, launch, scratch),
            None => Routed::untimed(ready),
        }
    }

    /// A copy of the kernel for the race checker or the profiler. It runs on the CPU, with the group limits and subgroup
    /// size of its `home` device.
    pub fn watched(&self, home: &Device, cpu: &Device, watch: Watch) -> Kernel {
        let (mut typed, host) =
            (self.typed.without_units.as_deref().unwrap_or(&self.typed).clone(), &cpu.adapter().target);
        let mut cpu = host.cpu.clone().map(|cpu| CpuTarget { watch: Some(watch), ..cpu });
        if let Some(cpu) = cpu.as_mut().filter(|_| watch == Watch::Costs) {
            let is_gpu = matches!(home.adapter().kind, Kind::Discrete | Kind::Integrated);
            (cpu.lanes, cpu.insists) = (if is_gpu { typed.target.subgroup_size.min(64) } else { USUAL_LANES }, true);
        }
        typed.target =
            Target { features: host.features, push_constant_bytes: host.push_constant_bytes, cpu, ..typed.target };
        Kernel::new(typed, self.effort)
    }
}

//! The CPU device. It has no queue: a launch has finished when its call returns.

mod block;
mod threads;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

use lapilli_compiler::Scratch;
use lapilli_compiler::abi::target::{Feature, Features, Target};
use lapilli_compiler::abi::{layout, status};
use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};
use smallvec::{SmallVec, smallvec};
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

pub use block::Block;
use threads::Job;

use crate::adapter::{pipeline_options, setting};
use crate::cache::Module;

use crate::device::{take_injected_failure, wrong_device};
use crate::reports::{Status, with_status};
use crate::watch::Tool;
use crate::{Activity, Adapter, Dispatch, Error, Injection, Interrupt, Kind, Reports, Result, session};

/// The stack size of a worker thread, large enough for the register spills of a very large kernel.
const STACK_BYTES: usize = 64 << 20;

pub fn adapter() -> Adapter {
    let mut cpu = lapilli_compiler::host_cpu();
    let subgroup_size = cpu.lanes;
    if let Some(lanes) = setting::<u32>("LAPILLI_LANES").filter(|lanes| lanes.is_power_of_two() && *lanes <= 64) {
        cpu.insist_on(lanes);
    }
    let mut features = Features::all();
    features.set(Feature::ExactHalf, false);
    [Feature::FusedFma32, Feature::FusedFma64].into_iter().for_each(|fma| features.set(fma, cpu.has_fma()));
    Adapter {
        kind: Kind::Cpu,
        driver: format!("LLVM for {}", cpu.model),
        memory_bytes: memory_bytes().unwrap_or(u64::MAX),
        target: Target {
            name: "cpu".to_owned(),
            features,
            push_constant_bytes: u32::MAX,
            // These limits are the largest that GPUs have, so that any kernel that runs on a GPU runs here.
            shared_bytes: 64 << 10,
            max_group_items: 1024,
            max_group_size: [1024; 3],
            subgroup_size,
            saturation: setting("LAPILLI_SATURATION").unwrap_or(1 << 12),
            matrix_units: Vec::new(),
            cpu: Some(cpu),
            pipeline: pipeline_options(),
        },
        vulkan: None,
    }
}

/// The machine's memory, or the container's limit if there is one.
fn memory_bytes() -> Option<u64> {
    let system =
        System::new_with_specifics(RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram())).ok()?;
    Some(system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory))
}

pub struct Cpu {
    adapter: &'static Adapter,
    pool: ThreadPool,
    used: Arc<AtomicU64>,
    failing_allocations: AtomicU32,
    /// Unused status blocks. Each launch takes its own, so that launches from several threads can run concurrently.
    spare: Mutex<Vec<Status<Block>>>,
    unread: Mutex<Reports>,
    profile: Mutex<Option<Vec<(Activity, Duration)>>>,
    /// Counts the requests to stop. A launch stops when this changes.
    stops: AtomicU64,
}

impl Cpu {
    pub fn open(adapter: &'static Adapter) -> Result<Cpu> {
        let pool = ThreadPoolBuilder::new().thread_name(|_| "lapilli-cpu".into()).stack_size(STACK_BYTES).build()?;
        let (used, failing_allocations, spare, unread, profile, stops) = Default::default();
        Ok(Cpu { adapter, pool, used, failing_allocations, spare, unread, profile, stops })
    }

    pub fn usable(&self) -> Result<()> {
        session::not_forked()
    }

    pub fn inject(&self, injection: Injection) {
        if let Injection::OutOfMemory(count) = injection {
            self.failing_allocations.store(count, Relaxed);
        }
    }

    pub fn memory_usage(&self) -> (u64, u64) {
        (self.used.load(Relaxed), 0)
    }

    /// The memory that arrays do not use. We enforce this limit because the OS overcommits, and would kill the process
    /// when the pages were touched.
    pub fn free_bytes(&self) -> u64 {
        self.adapter.memory_bytes.saturating_sub(self.used.load(Relaxed))
    }

    pub fn out_of_memory(&self, requested: u64) -> Error {
        self.adapter.out_of_memory(requested, self.used.load(Relaxed))
    }

    pub fn allocate(&self, bytes: u64) -> Result<Block> {
        self.usable()?;
        let is_injected = take_injected_failure(&self.failing_allocations);
        let block = (!is_injected && bytes <= self.free_bytes()).then(|| Block::new(bytes, self.used.clone()));
        block.flatten().ok_or_else(|| self.out_of_memory(bytes))
    }

    pub fn with_reports<T>(&self, take: impl FnOnce(&mut Reports) -> T) -> Result<T> {
        self.usable().map(|()| take(&mut self.unread.lock()))
    }

    pub fn start_profile(&self) -> Result<()> {
        self.usable()?;
        self.profile.lock().get_or_insert_default();
        Ok(())
    }

    pub fn finish_profile(&self, _: Interrupt) -> Result<Vec<(Activity, Duration)>> {
        self.usable().map(|()| self.profile.lock().take().unwrap_or_default())
    }

    pub fn timed<T>(&self, activity: impl FnOnce() -> Activity, work: impl FnOnce() -> T) -> T {
        if self.profile.lock().is_none() {
            return work();
        }
        let start = Instant::now();
        let result = work();
        if let Some(profile) = &mut *self.profile.lock() {
            profile.push((activity(), start.elapsed()));
        }
        result
    }

    /// Stops every running launch, as if the thread that made it had been interrupted.
    pub fn stop(&self, _: Interrupt) -> Result<()> {
        self.stops.fetch_add(1, Relaxed);
        self.usable()
    }

    fn status(&self) -> Result<Status<Block>> {
        let fresh = || Block::new(status::BYTES.into(), Arc::default()).map(Status::new);
        let spare = self.spare.lock().pop();
        spare.or_else(fresh).ok_or_else(|| self.out_of_memory(status::BYTES.into()))
    }

    pub(crate) fn run(
        &self,
        dispatch: &Dispatch,
        scratch: &mut Scratch,
        tool: Option<&dyn Tool>,
        interrupt: Interrupt,
    ) -> Result<()> {
        self.usable()?;
        let Dispatch { ready, launch, .. } = *dispatch;
        let (variant, Module::Native(code)) = (&ready.program.variant, &*ready.program.module) else {
            return Err(wrong_device());
        };
        let mut status = self.status()?;
        let serial = if ready.program.reports { status.expect(dispatch.launched(0)) } else { 0 };
        let (fields, known) = (variant.layout(), variant.inputs(launch, scratch)?);
        let mut inputs: SmallVec<[u64; 64]> = smallvec![0; fields.flat().count()];
        layout::pack(
            fields.flat(),
            bytemuck::cast_slice_mut(&mut inputs),
            with_status(status.address(), serial, &known),
        );
        let (stops, mut is_stopped) = (self.stops.load(Relaxed), false);
        let mut should_stop = || {
            // Another thread's launch may be occupying the workers, so an interrupt stops all launches.
            self.stops.fetch_add(interrupt().into(), Relaxed);
            is_stopped = self.stops.load(Relaxed) != stops;
            let should_stop = is_stopped || tool.is_some_and(Tool::has_seen_enough);
            status.set_stop(should_stop);
            should_stop
        };
        let job = Job::new(code, &inputs, variant, launch, ready.cost, tool);
        if tool.is_none_or(Tool::is_real) {
            self.timed(|| Activity::Launch(dispatch.launched(0)), || job.run(&self.pool, &mut should_stop));
            status.collect(&mut self.unread.lock());
        } else {
            job.run(&self.pool, &mut should_stop);
            status.collect(&mut Reports::default());
        }
        status.set_stop(false);
        self.spare.lock().push(status);
        if is_stopped { Err(Error::Interrupted) } else { Ok(()) }
    }
}

//! An open device: one interface over the Vulkan and CPU back ends.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use lapilli_compiler::Scratch;
use lapilli_compiler::abi::launch::Launch;
use lapilli_compiler::abi::target::{Features, Target};

use crate::cpu::Cpu;
use crate::tuning::Trial;
use crate::vulkan::{Gpu, Mark};
use crate::{Activity, Adapter, Error, Launched, Owner, Ready, Reports, Result, Tag};

/// Polled during a wait. If it returns true, all work is stopped.
pub type Interrupt<'a> = &'a mut dyn FnMut() -> bool;

/// The time between polls of an [`Interrupt`].
pub const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// A simulated failure, for testing recovery.
pub enum Injection {
    /// Only a Vulkan device can be lost.
    DeviceLost,
    /// This many allocations fail.
    OutOfMemory(u32),
}

/// Whether this allocation is one of the `remaining` that [`Injection::OutOfMemory`] makes fail.
pub(crate) fn take_injected_failure(remaining: &AtomicU32) -> bool {
    remaining.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1)).is_ok()
}

/// A launch that is ready to run.
pub struct Dispatch<'a> {
    pub ready: &'a Ready,
    pub launch: &'a Launch,
    /// The group that the user asked for. The launch's own may be the compiler's choice.
    pub group: Option<[u32; 3]>,
    pub tag: &'a Tag,
    pub owner: Owner,
    /// An essential launch, such as one that fills a new array, runs even after an interrupt.
    pub is_essential: bool,
    /// Set if a tuner wants to know how long the launch takes.
    pub trial: Option<Trial>,
    /// The first chunk that has not been recorded.
    pub next_chunk: u64,
}

impl Dispatch<'_> {
    pub(crate) fn launched(&self, time: u64) -> Launched {
        let (program, tag) = (self.ready.program.clone(), self.tag.clone());
        Launched {
            program,
            global: self.launch.global,
            local: self.group.unwrap_or(self.launch.local),
            tag,
            owner: self.owner,
            time,
        }
    }
}

pub struct Device {
    /// Unique to each opening of an adapter.
    pub id: u64,
    adapter: &'static Adapter,
    measured: OnceLock<Target>,
    pub(crate) backend: Backend,
}

pub(crate) enum Backend {
    Vulkan(Arc<Gpu>),
    Cpu(Box<Cpu>),
}

/// Calls a method that both back ends have.
macro_rules! either {
    ($device:ident.$method:ident($($arg:expr),*)) => {
        match &$device.backend {
            Backend::Vulkan(gpu) => gpu.$method($($arg),*),
            Backend::Cpu(cpu) => cpu.$method($($arg),*),
        }
    };
}

impl Device {
    pub(crate) fn open(adapter: &'static Adapter) -> Result<Arc<Device>> {
        static OPENED: AtomicU64 = AtomicU64::new(0);
        let (backend, measured) = match &adapter.vulkan {
            Some(physical) => (Backend::Vulkan(Gpu::open(adapter, physical)?), OnceLock::new()),
            None => (Backend::Cpu(Box::new(Cpu::open(adapter)?)), adapter.target.clone().into()),
        };
        Ok(Arc::new(Device { id: OPENED.fetch_add(1, Relaxed) + 1, adapter, measured, backend }))
    }

    pub fn adapter(&self) -> &'static Adapter {
        self.adapter
    }

    pub(crate) fn gpu(&self) -> Option<&Gpu> {
        if let Backend::Vulkan(gpu) = &self.backend { Some(gpu) } else { None }
    }

    pub(crate) fn cpu(&self) -> Result<&Cpu> {
        let Backend::Cpu(cpu) = &self.backend else {
            return Err(Error::BadLaunch(format!("{} is not the CPU", self.adapter.target.name)));
        };
        Ok(cpu)
    }

    /// The target with its probed features, once [`Device::set_features`] has been called.
    pub fn target(&self) -> Option<&Target> {
        self.measured.get()
    }

    pub fn set_features(&self, features: Features) -> &Target {
        self.measured.get_or_init(|| Target { features, ..self.adapter.target.clone() })
    }

    pub fn inject(&self, injection: Injection) {
        either!(self.inject(injection));
    }

    pub fn usable(&self) -> Result<()> {
        either!(self.usable())
    }

    pub(crate) fn is_lost(&self) -> bool {
        self.gpu().is_some_and(|gpu| gpu.context.is_lost())
    }

    /// The bytes that arrays hold, and those kept for reuse.
    pub fn memory_usage(&self) -> (u64, u64) {
        either!(self.memory_usage())
    }

    /// How many batches of work it has had.
    pub fn submissions(&self) -> u64 {
        self.gpu().map_or(0, |gpu| gpu.context.recorded.load(Relaxed))
    }

    /// Frees all the memory that is kept for reuse.
    pub fn release_memory(&self, interrupt: Interrupt) -> Result<()> {
        self.gpu().map_or(Ok(()), |gpu| gpu.release_memory(interrupt))
    }

    /// Whether launches are queued with [`Device::dispatch`]. If not, each is made with [`Device::run`].
    pub fn has_queue(&self) -> bool {
        self.gpu().is_some()
    }

    /// Queues a launch, and returns whether all of it was queued. If not, call [`Device::drain`] and try again.
    pub fn dispatch(&self, dispatch: &mut Dispatch, scratch: &mut Scratch) -> Result<bool> {
        let (gpu, pipeline) = self.gpu().zip(dispatch.ready.pipeline.as_ref()).ok_or_else(wrong_device)?;
        gpu.dispatch(dispatch, pipeline, scratch)
    }

    /// Marks the end of the work queued so far, on a device that has a queue.
    pub fn mark(&self, is_timed: bool) -> Result<Mark> {
        let Backend::Vulkan(gpu) = &self.backend else { return Err(wrong_device()) };
        Mark::new(gpu, is_timed)
    }

    /// Runs a launch to completion.
    pub fn run(&self, dispatch: &Dispatch, scratch: &mut Scratch, interrupt: Interrupt) -> Result<()> {
        self.cpu()?.run(dispatch, scratch, None, interrupt)
    }

    /// Runs a copy within host memory. On the CPU device, it counts as device work in a profile.
    pub(crate) fn copy_on_host(&self, kind: &'static str, bytes: usize, copy: impl FnOnce()) {
        match &self.backend {
            Backend::Vulkan(_) => copy(),
            Backend::Cpu(cpu) => cpu.timed(|| Activity::Transfer(kind, bytes as u64), copy),
        }
    }

    /// Whether so much has been queued that the caller should [`Device::drain`] before it queues more.
    pub fn is_backed_up(&self) -> bool {
        self.gpu().is_some_and(Gpu::is_backed_up)
    }

    /// Waits for all queued work, and collects its faults and prints.
    pub fn drain(&self, interrupt: Interrupt) -> Result<()> {
        self.gpu().map_or_else(|| self.usable(), |gpu| gpu.drain(interrupt))
    }

    /// Waits a short while for the queued work. See [`crate::tuning::Routed::is_far_ahead`].
    pub fn let_catch_up(&self, interrupt: Interrupt) -> Result<()> {
        self.gpu().map_or(Ok(()), |gpu| gpu.let_catch_up(interrupt))
    }

    pub(crate) fn is_profiling(&self) -> bool {
        self.gpu().is_some_and(|gpu| gpu.is_profiling.load(Relaxed))
    }

    pub fn start_profile(&self) -> Result<()> {
        either!(self.start_profile())
    }

    /// Ends the profile, and returns the device time of each launch and copy in it.
    pub fn finish_profile(&self, interrupt: Interrupt) -> Result<Vec<(Activity, Duration)>> {
        either!(self.finish_profile(interrupt))
    }

    /// Calls `take` on the reports of the drained launches, with the device locked.
    pub fn with_reports<T>(&self, take: impl FnOnce(&mut Reports) -> T) -> Result<T> {
        either!(self.with_reports(take))
    }

    /// Stops the running kernel and cancels the queued ones. The reports list the threads whose launches were affected.
    pub fn stop(&self, interrupt: Interrupt) -> Result<()> {
        either!(self.stop(interrupt))
    }
}

pub(crate) fn wrong_device() -> Error {
    Error::BadLaunch("this code is for another kind of device".into())
}

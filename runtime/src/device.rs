//! An open device of either kind.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use lapilli_compiler::Scratch;
use lapilli_compiler::abi::launch::Launch;
use lapilli_compiler::abi::target::{Features, Target};

use crate::cpu::Cpu;
use crate::vulkan::Gpu;
use crate::{Activity, Adapter, Error, Launched, Owner, Ready, Reports, Result, Tag};

/// Called now and then during a wait. If it answers true, all work is stopped.
pub type Interrupt<'a> = &'a mut dyn FnMut() -> bool;

/// The time between two such calls.
pub const NAP: Duration = Duration::from_millis(20);

/// A failure to act out, so that recovery from it can be tested.
pub enum Injection {
    /// Only a Vulkan device can be lost.
    DeviceLost,
    /// This many allocations fail.
    OutOfMemory(u32),
}

pub struct Dispatch<'a> {
    pub ready: &'a Ready,
    pub launch: &'a Launch,
    pub tag: &'a Tag,
    pub owner: Owner,
    /// An essential launch, such as one that fills a new array, runs even after an interrupt.
    pub is_essential: bool,
    /// The first chunk that has not been recorded.
    pub next_chunk: u64,
}

impl Dispatch<'_> {
    pub(crate) fn launched(&self, time: u64) -> Launched {
        let (program, tag) = (self.ready.program.clone(), self.tag.clone());
        Launched { program, global: self.launch.global, local: self.launch.local, tag, owner: self.owner, time }
    }
}

pub struct Device {
    /// Differs for each opening of each adapter.
    pub id: u64,
    adapter: &'static Adapter,
    measured: OnceLock<Target>,
    pub(crate) backend: Backend,
}

pub(crate) enum Backend {
    Vulkan(Arc<Gpu>),
    Cpu(Box<Cpu>),
}

/// Calls the method that both kinds have.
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
            return Err(Error::BadLaunch(format!("{} is not the processor", self.adapter.target.name)));
        };
        Ok(cpu)
    }

    /// The target with its measured features, once they have been given.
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

    /// Gives back all the memory that is kept for reuse.
    pub fn release_memory(&self, interrupt: Interrupt) -> Result<()> {
        self.gpu().map_or(Ok(()), |gpu| gpu.release_memory(interrupt))
    }

    /// Whether launches are queued with [`Device::dispatch`]. If not, each is made with [`Device::run`].
    pub fn has_queue(&self) -> bool {
        self.gpu().is_some()
    }

    /// Queues a launch, and says whether all of it fitted. If not, [`Device::drain`] and call again.
    pub fn dispatch(&self, dispatch: &mut Dispatch, scratch: &mut Scratch) -> Result<bool> {
        let (gpu, pipeline) = self.gpu().zip(dispatch.ready.pipeline.as_ref()).ok_or_else(misplaced)?;
        gpu.dispatch(dispatch, pipeline, scratch)
    }

    /// Runs a launch to its end.
    pub fn run(&self, dispatch: &Dispatch, scratch: &mut Scratch, interrupt: Interrupt) -> Result<()> {
        self.cpu()?.run(dispatch, scratch, None, interrupt)
    }

    /// Does a copy in the host's memory, which is the device's own work if that is the processor.
    pub(crate) fn copy_here(&self, kind: &'static str, bytes: usize, copy: impl FnOnce()) {
        match &self.backend {
            Backend::Vulkan(_) => copy(),
            Backend::Cpu(cpu) => cpu.timed(|| Activity::Transfer(kind, bytes as u64), copy),
        }
    }

    /// Whether so much has been queued that the caller should [`Device::drain`] before it queues more.
    pub fn is_backed_up(&self) -> bool {
        self.gpu().is_some_and(Gpu::is_backed_up)
    }

    /// Waits for all that has been queued, and reads what it reported.
    pub fn drain(&self, interrupt: Interrupt) -> Result<()> {
        self.gpu().map_or_else(|| self.usable(), |gpu| gpu.drain(interrupt))
    }

    pub fn start_profile(&self) -> Result<()> {
        either!(self.start_profile())
    }

    /// Gives the device's time for each launch and copy since the profile started.
    pub fn finish_profile(&self, interrupt: Interrupt) -> Result<Vec<(Activity, Duration)>> {
        either!(self.finish_profile(interrupt))
    }

    /// Lets the caller take from what the launches that have been drained reported. The device is locked meanwhile.
    pub fn with_reports<T>(&self, take: impl FnOnce(&mut Reports) -> T) -> Result<T> {
        either!(self.with_reports(take))
    }

    /// Ends the running kernel and drops the queued ones. Each thread that had made one of them is noted in the reports.
    pub fn stop(&self, interrupt: Interrupt) -> Result<()> {
        either!(self.stop(interrupt))
    }
}

pub(crate) fn misplaced() -> Error {
    Error::BadLaunch("this code is for another kind of device".into())
}

//! The devices of this process. Each is opened on first use, and again after it has been lost.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::{Adapter, Device, Error, Findings, Kind, Result, cpu, cuda, vulkan};

static ADAPTERS: OnceLock<(Vec<Adapter>, Findings)> = OnceLock::new();
static OPEN: Mutex<Vec<Arc<Device>>> = Mutex::new(Vec::new());
/// Held during the slow opening of a device, so that `OPEN` is only ever locked briefly.
static OPENING: Mutex<()> = Mutex::new(());
static HAS_STARTED: AtomicBool = AtomicBool::new(false);
static IS_FORKED: AtomicBool = AtomicBool::new(false);

/// Call this in the child after a fork. The child inherits neither our threads nor the driver's threads and mappings.
pub fn note_fork() {
    IS_FORKED.store(HAS_STARTED.load(Relaxed), Relaxed);
}

pub fn not_forked() -> Result<()> {
    if IS_FORKED.load(Relaxed) { Err(Error::Forked) } else { Ok(()) }
}

fn discovered() -> Result<&'static (Vec<Adapter>, Findings)> {
    not_forked()?;
    HAS_STARTED.store(true, Relaxed);
    Ok(ADAPTERS.get_or_init(|| {
        let (mut adapters, findings) = vulkan::discover();
        adapters.push(cpu::adapter());
        adapters.sort_by_key(|adapter| adapter.kind);
        (adapters, findings)
    }))
}

/// All adapters, most preferred first.
pub fn adapters() -> Result<&'static [Adapter]> {
    Ok(&discovered()?.0)
}

pub fn findings() -> Result<&'static Findings> {
    Ok(&discovered()?.1)
}

/// The index of the adapter that can exchange memory with one of CUDA's GPUs.
pub fn index_of(gpu: &cuda::Gpu) -> Result<Option<usize>> {
    let is_same = |physical: &vulkan::Physical| physical.shares_with_cuda && physical.uuid == gpu.uuid;
    Ok(adapters()?.iter().position(|adapter| adapter.vulkan.as_ref().is_some_and(is_same)))
}

pub fn cpu_index() -> Result<usize> {
    Ok(adapters()?.partition_point(|adapter| adapter.kind < Kind::Cpu))
}

/// Drops the lost devices, so that their next use reopens them. Call it once the user has been told of the loss.
pub fn forget_lost() {
    let lost: Vec<_> = OPEN.lock().extract_if(.., |device| device.is_lost()).collect();
    drop(lost);
}

pub fn open_devices() -> Vec<Arc<Device>> {
    not_forked().map_or(Vec::new(), |()| OPEN.lock().clone())
}

/// Returns the device if it is already open and usable. This never waits for one to open.
pub fn opened(index: usize) -> Option<Arc<Device>> {
    let adapter = not_forked().ok().and(ADAPTERS.get()?.0.get(index))?;
    OPEN.lock().iter().find(|device| std::ptr::eq(device.adapter(), adapter) && device.usable().is_ok()).cloned()
}

pub fn device(index: usize) -> Result<Arc<Device>> {
    let adapter = adapters()?.get(index).ok_or_else(|| Error::BadLaunch(format!("there is no device {index}")))?;
    let _opening = OPENING.lock();
    if let Some(device) = open_devices().into_iter().find(|device| std::ptr::eq(device.adapter(), adapter)) {
        return device.usable().map(|()| device);
    }
    let device = Device::open(adapter)?;
    OPEN.lock().push(device.clone());
    Ok(device)
}

/// Stops all work in LLVM and the drivers, so that their exit handlers can run safely. No device may be used
/// afterwards.
pub fn shut_down() {
    if not_forked().is_ok() {
        crate::compiler_thread::close();
        // A device that has been lost has nothing running.
        open_devices().iter().for_each(|device| drop(device.stop(&mut || false)));
    }
}

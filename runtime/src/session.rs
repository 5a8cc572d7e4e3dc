//! The devices of this process. Each is opened on first use, and again after it has been lost.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::{Adapter, Device, Error, Result, adapter};

static ADAPTERS: OnceLock<std::result::Result<Vec<Adapter>, String>> = OnceLock::new();
static OPEN: Mutex<Vec<Arc<Device>>> = Mutex::new(Vec::new());
/// Held while a device is opened, which is slow, so that `OPEN` never is for long.
static OPENING: Mutex<()> = Mutex::new(());
static HAS_STARTED: AtomicBool = AtomicBool::new(false);
static IS_FORKED: AtomicBool = AtomicBool::new(false);

/// To be called in the child after a fork. The driver's threads and mappings are not inherited.
pub fn note_fork() {
    IS_FORKED.store(HAS_STARTED.load(Relaxed), Relaxed);
}

pub fn not_forked() -> Result<()> {
    if IS_FORKED.load(Relaxed) { Err(Error::Forked) } else { Ok(()) }
}

/// Best first.
pub fn adapters() -> Result<&'static [Adapter]> {
    not_forked()?;
    HAS_STARTED.store(true, Relaxed);
    ADAPTERS.get_or_init(adapter::discover).as_deref().map_err(|cause| Error::NoDevice(cause.clone()))
}

/// Lets go of a lost device, once the user has been told, so that its next use opens it again.
pub fn forget_lost() {
    let lost: Vec<_> = OPEN.lock().extract_if(.., |device| device.context.is_lost()).collect();
    drop(lost);
}

pub fn open_devices() -> Vec<Arc<Device>> {
    not_forked().map_or(Vec::new(), |()| OPEN.lock().clone())
}

/// A device that is open and usable, with no wait.
pub fn opened(index: usize) -> Option<Arc<Device>> {
    let adapter = not_forked().ok().and(ADAPTERS.get()?.as_ref().ok()?.get(index))?;
    OPEN.lock().iter().find(|device| std::ptr::eq(device.adapter(), adapter) && device.usable().is_ok()).cloned()
}

pub fn device(index: usize) -> Result<Arc<Device>> {
    let adapter = adapters()?.get(index).ok_or_else(|| Error::NoDevice(format!("there is no device {index}")))?;
    let _opening = OPENING.lock();
    if let Some(device) = open_devices().into_iter().find(|device| std::ptr::eq(device.adapter(), adapter)) {
        return device.usable().map(|()| device);
    }
    let device = Device::open(adapter)?;
    OPEN.lock().push(device.clone());
    Ok(device)
}

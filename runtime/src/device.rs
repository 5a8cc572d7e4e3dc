//! An open device: allocation, waiting and stopping.
//!
//! The lock on the queue is never held during a wait, so a thread that waits holds up no other.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, Weak};
use std::thread::Thread;
use std::time::{Duration, Instant};

use lapilli_compiler::target::{Features, Target};
use parking_lot::{Mutex, MutexGuard};

use crate::context::{Context, Injection};
use crate::memory::{Buffer, Place, Pool};
use crate::profile::{Activity, Profile};
use crate::queue::{PATIENCE, Queue};
use crate::reports::{Reports, Status};
use crate::{Adapter, Error, Kind, Result, validation};

/// Called now and then during a wait. If it answers true, all work is stopped.
pub type Interrupt<'a> = &'a mut dyn FnMut() -> bool;

/// Waking from sleep takes longer than a short kernel does, so a wait spins first, unless the device is the processor.
const SPIN: Duration = Duration::from_millis(5);
const NAP: Duration = Duration::from_millis(20);
/// How long the thread that submits left-over work stays awake after the last submission.
const VIGIL: Duration = Duration::from_millis(100);

pub(crate) struct Work {
    pub queue: Queue,
    pub status: Status,
    pub profile: Option<Profile>,
    /// Dispatches since the device was last seen idle.
    pub backlog: u32,
    /// While the stop flag is set, how far the work had got before that.
    pub stopped_at: Option<u64>,
    is_flusher_awake: bool,
}

pub struct Device {
    /// Differs for each opening of each adapter.
    pub id: u64,
    work: Mutex<Work>,
    flusher: OnceLock<Thread>,
    measured: OnceLock<Target>,
    pub(crate) pool: Arc<Pool>,
    pub(crate) context: Arc<Context>,
}

impl Device {
    pub(crate) fn open(adapter: &'static Adapter) -> Result<Arc<Device>> {
        static OPENED: AtomicU64 = AtomicU64::new(0);
        let context = Arc::new(Context::new(adapter)?);
        let pool = Pool::new(context.clone())?;
        let (queue, status) = (Queue::new(context.clone(), pool.clone())?, Status::new(&pool)?);
        let work =
            Mutex::new(Work { queue, status, profile: None, backlog: 0, stopped_at: None, is_flusher_awake: false });
        let id = OPENED.fetch_add(1, Relaxed) + 1;
        let device = Arc::new(Device { id, work, flusher: OnceLock::new(), measured: OnceLock::new(), pool, context });
        let weak = Arc::downgrade(&device);
        let flusher = std::thread::Builder::new().name("lapilli-flusher".into()).spawn(move || flush_leftovers(&weak));
        let flusher = flusher.map_err(|_| Error::Driver(ash::vk::Result::ERROR_OUT_OF_HOST_MEMORY))?;
        device.flusher.get_or_init(|| flusher.thread().clone());
        Ok(device)
    }

    pub fn adapter(&self) -> &'static Adapter {
        self.context.adapter
    }

    /// The target with its measured features, once they have been given.
    pub fn target(&self) -> Option<&Target> {
        self.measured.get()
    }

    pub fn set_features(&self, features: Features) -> &Target {
        self.measured.get_or_init(|| Target { features, ..self.adapter().target.clone() })
    }

    pub fn inject(&self, injection: Injection) {
        self.context.inject(injection);
    }

    pub fn usable(&self) -> Result<()> {
        self.context.usable()
    }

    pub(crate) fn work(&self) -> Result<MutexGuard<'_, Work>> {
        self.usable()?;
        Ok(self.work.lock())
    }

    /// Makes sure that what has just been recorded starts soon, whatever the host does next.
    pub(crate) fn start_soon(&self, work: &mut Work) -> Result<()> {
        work.queue.pace()?;
        if work.queue.has_open_batch() && !std::mem::replace(&mut work.is_flusher_awake, true) {
            self.flusher.get().into_iter().for_each(Thread::unpark);
        }
        Ok(())
    }

    pub(crate) fn allocate(&self, bytes: u64, place: Place) -> Result<Buffer> {
        self.pool.allocate(bytes, place)
    }

    /// The bytes that arrays hold, and those kept for reuse.
    pub fn memory_usage(&self) -> (u64, u64) {
        self.pool.usage()
    }

    /// Gives every unused buffer back to the driver.
    pub fn release_memory(&self, interrupt: Interrupt) -> Result<()> {
        self.drain(interrupt)?;
        self.pool.trim(true)
    }

    pub(crate) fn wait_until(&self, time: u64, interrupt: Interrupt) -> Result<()> {
        let spin_until = Instant::now() + if self.adapter().kind == Kind::Software { Duration::ZERO } else { SPIN };
        while Instant::now() < spin_until {
            if self.context.completed()? >= time {
                return Ok(());
            }
        }
        while !self.context.sleep_until(time, NAP)? {
            if interrupt() {
                self.stop(interrupt)?;
                return Err(Error::Interrupted);
            }
        }
        Ok(())
    }

    /// Waits for all that has been queued, and reads what it reported.
    pub fn drain(&self, interrupt: Interrupt) -> Result<()> {
        loop {
            let time = self.work()?.queue.submit()?;
            self.wait_until(time, interrupt)?;
            let mut work = self.work()?;
            work.queue.end_burst();
            self.context.destroy_retired(time);
            if work.queue.finished(time) {
                work.status.collect();
                work.profile.iter_mut().try_for_each(Profile::collect)?;
                work.backlog = 0;
                if let Some(stopped_at) = work.stopped_at.take() {
                    // Nobody expects the results of a launch that they interrupted.
                    work.status.unread.cut_short.take_if(|launch| launch.time > stopped_at);
                    work.status.set_stop(false);
                }
                break;
            }
            // Another thread has queued more. The block cannot be read under a running kernel, so if there is
            // anything in it, that work is waited for too.
            if work.status.is_quiet() && work.stopped_at.is_none() {
                break;
            }
        }
        self.pool.trim(false)?;
        validation::check_layer()
    }

    pub fn start_profile(&self) -> Result<()> {
        let mut work = self.work()?;
        if work.profile.is_none() {
            work.profile = Some(Profile::new(self.context.clone())?);
        }
        Ok(())
    }

    /// Gives the device's time for each launch and copy since the profile started.
    pub fn finish_profile(&self, interrupt: Interrupt) -> Result<Vec<(Activity, Duration)>> {
        let drained = self.drain(interrupt);
        let profile = self.work()?.profile.take();
        drained.map(|()| profile.map_or(Vec::new(), |mut profile| std::mem::take(&mut profile.finished)))
    }

    /// Hands over what the launches that have been drained reported.
    pub fn take_reports(&self) -> Result<Reports> {
        Ok(std::mem::take(&mut self.work()?.status.unread))
    }

    /// Hands over only their prints.
    pub fn take_prints(&self) -> Result<Reports> {
        let unread = &mut self.work()?.status.unread;
        Ok(Reports {
            prints: std::mem::take(&mut unread.prints),
            dropped_prints: std::mem::take(&mut unread.dropped_prints),
            ..Reports::default()
        })
    }

    /// Ends the running kernel and drops the queued ones. Copies, and launches that are essential, still run.
    pub fn stop(&self, interrupt: Interrupt) -> Result<()> {
        {
            let mut work = self.work()?;
            // A second interrupt gives up waiting. The flag stays set, and the next wait clears it.
            if work.stopped_at.is_some() {
                return Ok(());
            }
            work.stopped_at = Some(self.context.completed()?);
            work.status.set_stop(true);
            work.queue.cancel();
        }
        self.drain(interrupt)
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        self.flusher.get().into_iter().for_each(Thread::unpark);
    }
}

/// Submits a batch that has waited long enough for more launches.
fn flush_leftovers(device: &Weak<Device>) {
    std::thread::park();
    loop {
        std::thread::sleep(PATIENCE);
        let Some(device) = device.upgrade() else { return };
        let Ok(mut work) = device.work() else { return };
        // A failure marks the device as lost, which its next use reports.
        if work.queue.idle_for() > PATIENCE && work.queue.submit().is_err() {
            return;
        }
        work.is_flusher_awake = work.queue.idle_for() < VIGIL;
        if !work.is_flusher_awake {
            drop(work);
            drop(device);
            std::thread::park();
        }
    }
}

//! An open Vulkan device: waiting for its work, stopping it, and submitting batches in the background.
//!
//! The queue's lock is never held during a wait, so a waiting thread does not block the others.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, Weak};
use std::thread::Thread;
use std::time::{Duration, Instant};

use lapilli_compiler::abi::status;
use parking_lot::{Mutex, MutexGuard};

use super::context::Context;
use super::marks::Marks;
use super::memory::{Buffer, Place, Pool};
use super::profile::Profile;
use super::queue::{BATCH_TIMEOUT, Queue};
use super::stopwatch::Stopwatch;
use super::{Physical, validation};
use crate::device::POLL_INTERVAL;
use crate::reports::{Reports, Status};
use crate::{Activity, Adapter, Error, Injection, Interrupt, Kind, Owner, Result};

/// A wait spins this long before it sleeps, because waking takes longer than a short kernel. Software devices do not
/// spin, since they need the CPU themselves.
const SPIN: Duration = Duration::from_millis(5);
const CATCH_UP_TIMEOUT: Duration = Duration::from_millis(200);
/// How long the flusher thread stays awake after the last submission.
const FLUSHER_IDLE_TIMEOUT: Duration = Duration::from_millis(100);

/// The state behind the queue's lock.
pub(crate) struct Work {
    pub queue: Queue,
    pub status: Status<Buffer>,
    unread: Reports,
    /// Each thread that has launched since the device was last idle, and the time at which its last launch completes.
    pub launchers: Vec<(Owner, u64)>,
    pub profile: Option<Profile>,
    pub stopwatch: Option<Stopwatch>,
    pub marks: Marks,
    /// Dispatches since the device was last seen idle.
    pub backlog: u32,
    /// While the stop flag is set, the time that had completed when it was set.
    pub stopped_at: Option<u64>,
    is_flusher_awake: bool,
}

impl Work {
    pub fn report_trials(&mut self) -> Result<()> {
        let is_stopped = self.stopped_at.is_some();
        self.stopwatch.iter_mut().try_for_each(|stopwatch| stopwatch.report(is_stopped))
    }
}

pub struct Gpu {
    pub(crate) is_profiling: AtomicBool,
    /// The time that had completed when [`Gpu::let_catch_up`] last gave up.
    stalled_at: Mutex<Option<u64>>,
    work: Mutex<Work>,
    flusher: OnceLock<Thread>,
    pub(super) pool: Arc<Pool>,
    pub(crate) context: Arc<Context>,
}

impl Gpu {
    pub fn open(adapter: &'static Adapter, physical: &'static Physical) -> Result<Arc<Gpu>> {
        let context = Arc::new(Context::new(adapter, physical)?);
        let pool = Pool::new(context.clone());
        let queue = Queue::new(context.clone(), pool.clone())?;
        let status = Status::new(pool.allocate(status::BYTES.into(), Place::Control)?);
        let (unread, launchers, profile, backlog, stopped_at, is_flusher_awake) = Default::default();
        let stopwatch = Stopwatch::new(context.clone());
        let work = Mutex::new(Work {
            queue,
            status,
            unread,
            launchers,
            profile,
            stopwatch,
            marks: Marks::default(),
            backlog,
            stopped_at,
            is_flusher_awake,
        });
        let device = Arc::new(Gpu {
            is_profiling: AtomicBool::new(false),
            stalled_at: Mutex::default(),
            work,
            flusher: OnceLock::new(),
            pool,
            context,
        });
        let weak = Arc::downgrade(&device);
        let flusher = std::thread::Builder::new().name("lapilli-flusher".into()).spawn(move || flush_batches(&weak));
        let flusher = flusher.map_err(|_| Error::Driver(ash::vk::Result::ERROR_OUT_OF_HOST_MEMORY))?;
        device.flusher.get_or_init(|| flusher.thread().clone());
        Ok(device)
    }

    pub fn adapter(&self) -> &'static Adapter {
        self.context.adapter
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

    /// Ensures that the work just recorded is submitted soon, even if the host never waits for it.
    pub(crate) fn start_soon(&self, work: &mut Work) -> Result<()> {
        work.queue.pace()?;
        if work.queue.has_open_batch() && !std::mem::replace(&mut work.is_flusher_awake, true) {
            self.flusher.get().into_iter().for_each(Thread::unpark);
        }
        Ok(())
    }

    pub fn memory_usage(&self) -> (u64, u64) {
        self.pool.usage()
    }

    /// Gives every unused buffer back to the driver.
    pub fn release_memory(&self, interrupt: Interrupt) -> Result<()> {
        self.drain(interrupt)?;
        self.pool.trim(true)
    }

    /// Waits a short while for the queued work, so that what is launched next can gain from its timings. It does not wait
    /// for a device that has finished nothing since it last gave up.
    pub fn let_catch_up(&self, interrupt: Interrupt) -> Result<()> {
        let time = self.work()?.queue.submit()?;
        if *self.stalled_at.lock() != Some(self.context.completed()?)
            && !self.wait_within(time, Some(Instant::now() + CATCH_UP_TIMEOUT), interrupt)?
        {
            *self.stalled_at.lock() = Some(self.context.completed()?);
        }
        let mut work = self.work()?;
        work.queue.end_burst();
        work.report_trials()
    }

    pub(crate) fn wait_until(&self, time: u64, interrupt: Interrupt) -> Result<()> {
        self.wait_within(time, None, interrupt).map(drop)
    }

    /// Returns false if the deadline passes first.
    fn wait_within(&self, time: u64, deadline: Option<Instant>, interrupt: Interrupt) -> Result<bool> {
        let spin_until = Instant::now() + if self.adapter().kind == Kind::Software { Duration::ZERO } else { SPIN };
        while Instant::now() < spin_until {
            if self.context.completed()? >= time {
                return Ok(true);
            }
        }
        while !self.context.sleep_until(time, POLL_INTERVAL)? {
            if interrupt() {
                self.stop(interrupt)?;
                return Err(Error::Interrupted);
            }
            if deadline.is_some_and(|deadline| deadline < Instant::now()) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn drain(&self, interrupt: Interrupt) -> Result<()> {
        loop {
            let time = self.work()?.queue.submit()?;
            self.wait_until(time, interrupt)?;
            let mut work = self.work()?;
            work.queue.end_burst();
            work.report_trials()?;
            work.marks.collect(&self.context)?;
            self.context.destroy_retired(time);
            if work.queue.finished(time) {
                let Work { status, unread, .. } = &mut *work;
                status.collect(unread);
                work.profile.iter_mut().try_for_each(Profile::collect)?;
                work.backlog = 0;
                work.launchers.clear();
                if let Some(stopped_at) = work.stopped_at.take() {
                    // An interrupted launch has no expected results, so do not report that it was cut short.
                    for (_, failures) in &mut work.unread.failures {
                        failures.cut_short.take_if(|launch| launch.time > stopped_at);
                    }
                    work.status.set_stop(false);
                }
                break;
            }
            // Another thread has queued more work. The status block cannot be collected while a kernel runs, so if it
            // holds anything, wait for that work too.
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
            self.is_profiling.store(true, Relaxed);
        }
        Ok(())
    }

    pub fn finish_profile(&self, interrupt: Interrupt) -> Result<Vec<(Activity, Duration)>> {
        let drained = self.drain(interrupt);
        self.is_profiling.store(false, Relaxed);
        let profile = self.work()?.profile.take();
        drained.map(|()| profile.map_or(Vec::new(), |mut profile| std::mem::take(&mut profile.finished)))
    }

    pub fn with_reports<T>(&self, take: impl FnOnce(&mut Reports) -> T) -> Result<T> {
        Ok(take(&mut self.work()?.unread))
    }

    /// Stops the running kernel and cancels the queued ones. Copies and essential launches still run.
    pub fn stop(&self, interrupt: Interrupt) -> Result<()> {
        {
            let mut work = self.work()?;
            // A second interrupt gives up waiting. The flag stays set, and the next wait clears it.
            if work.stopped_at.is_some() {
                return Ok(());
            }
            let completed = self.context.completed()?;
            work.status.set_stop(true);
            work.stopped_at = Some(completed);
            let Work { launchers, unread, .. } = &mut *work;
            unread
                .interrupted
                .extend(launchers.drain(..).filter(|launcher| launcher.1 > completed).map(|launcher| launcher.0));
            work.queue.cancel();
        }
        self.drain(interrupt)
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        self.flusher.get().into_iter().for_each(Thread::unpark);
    }
}

/// The flusher thread. It submits an open batch once no submission has happened for [`BATCH_TIMEOUT`].
fn flush_batches(device: &Weak<Gpu>) {
    std::thread::park();
    loop {
        std::thread::sleep(BATCH_TIMEOUT);
        let Some(device) = device.upgrade() else { return };
        let Ok(mut work) = device.work() else { return };
        // A failure marks the device as lost, which its next use reports.
        if work.queue.idle_for() > BATCH_TIMEOUT && work.queue.submit().is_err() {
            return;
        }
        work.is_flusher_awake = work.queue.idle_for() < FLUSHER_IDLE_TIMEOUT;
        if !work.is_flusher_awake {
            drop(work);
            drop(device);
            std::thread::park();
        }
    }
}

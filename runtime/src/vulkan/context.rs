//! A logical Vulkan device, and the timeline semaphore that tracks its progress. A *time* is a value of that semaphore.
//!
//! Every other Vulkan object holds its context, so the device is destroyed last.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::Duration;

use ash::prelude::VkResult;
use ash::vk;
use parking_lot::Mutex;

use super::Physical;
use crate::{Adapter, Error, Injection, Kind, Result, session};

const BUDGET_SECONDS: f64 = 0.03;

pub struct Context {
    pub adapter: &'static Adapter,
    pub physical: &'static Physical,
    pub device: ash::Device,
    pub timeline: vk::Semaphore,
    pub layout: vk::PipelineLayout,
    /// The time at which all the work recorded so far is complete.
    pub recorded: AtomicU64,
    pub failing_allocations: AtomicU32,
    is_lost: AtomicBool,
    will_be_lost: AtomicBool,
    /// Dropped pipelines, each with the time after which it can be destroyed.
    retired: Mutex<Vec<(u64, vk::Pipeline)>>,
}

impl Context {
    pub fn new(adapter: &'static Adapter, physical: &'static Physical) -> Result<Context> {
        let device = physical.open(&adapter.target).map_err(Error::Driver)?;
        let mut kind = vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        let pushed = [vk::PushConstantRange::default()
            .stage_flags(vk::ShaderStageFlags::COMPUTE)
            .size(adapter.target.push_constant_bytes)];
        // SAFETY: the device is valid and has timeline semaphores, and the range is within its limit.
        let (timeline, layout) = unsafe {
            let timeline = device.create_semaphore(&vk::SemaphoreCreateInfo::default().push_next(&mut kind), None);
            (
                timeline,
                device.create_pipeline_layout(
                    &vk::PipelineLayoutCreateInfo::default().push_constant_ranges(&pushed),
                    None,
                ),
            )
        };
        let (recorded, failing_allocations, is_lost, will_be_lost, retired) = Default::default();
        let (timeline, layout) = (timeline.map_err(Error::Driver)?, layout.map_err(Error::Driver)?);
        Ok(Context {
            adapter,
            physical,
            device,
            timeline,
            layout,
            recorded,
            failing_allocations,
            is_lost,
            will_be_lost,
            retired,
        })
    }

    /// The operations that the device does in about [`BUDGET_SECONDS`].
    pub fn budget(&self) -> u64 {
        if self.adapter.kind == Kind::Software { 1 << 27 } else { self.physical.cores << 32 }
    }

    /// The operations that would take this many seconds.
    pub fn cost_of(&self, seconds: f64) -> u64 {
        (seconds / BUDGET_SECONDS * self.budget() as f64) as u64
    }

    pub fn inject(&self, injection: Injection) {
        match injection {
            Injection::DeviceLost => self.will_be_lost.store(true, Relaxed),
            Injection::OutOfMemory(count) => self.failing_allocations.store(count, Relaxed),
        }
    }

    pub fn is_lost(&self) -> bool {
        self.is_lost.load(Relaxed)
    }

    pub fn usable(&self) -> Result<()> {
        session::not_forked()?;
        if self.is_lost() { Err(Error::Lost(self.adapter.target.name.clone())) } else { Ok(()) }
    }

    /// Converts a driver result, and remembers if the device was lost.
    pub fn check<T>(&self, result: VkResult<T>) -> Result<T> {
        if self.will_be_lost.load(Relaxed) || matches!(result, Err(vk::Result::ERROR_DEVICE_LOST)) {
            self.is_lost.store(true, Relaxed);
            self.usable()?;
        }
        result.map_err(Error::Driver)
    }

    pub fn completed(&self) -> Result<u64> {
        // SAFETY: the semaphore is a timeline of this device.
        self.check(unsafe { self.device.get_semaphore_counter_value(self.timeline) })
    }

    /// Waits for the timeline to reach a submitted value, and returns false on a timeout.
    pub fn sleep_until(&self, time: u64, timeout: Duration) -> Result<bool> {
        let (semaphores, values) = ([self.timeline], [time]);
        let info = vk::SemaphoreWaitInfo::default().semaphores(&semaphores).values(&values);
        // SAFETY: the semaphore is a timeline of this device.
        match unsafe { self.device.wait_semaphores(&info, timeout.as_nanos() as u64) } {
            Err(vk::Result::TIMEOUT) => self.check(Ok(false)),
            other => self.check(other).map(|()| true),
        }
    }

    pub fn retire(&self, pipeline: vk::Pipeline) {
        self.retired.lock().push((self.recorded.load(Relaxed), pipeline));
    }

    pub fn destroy_retired(&self, completed: u64) {
        for (_, pipeline) in self.retired.lock().extract_if(.., |entry| entry.0 <= completed) {
            // SAFETY: the pipeline has been dropped, and all the work recorded before then is complete.
            unsafe { self.device.destroy_pipeline(pipeline, None) };
        }
    }

    /// Waits for all work, so that objects can be destroyed. Returns false in a forked process, which must not destroy
    /// them.
    pub fn may_destroy(&self) -> bool {
        // SAFETY: no other thread is using the queue, since this is only called while dropping it or an object that
        // outlived it.
        session::not_forked()
            .is_ok_and(|()| unsafe { self.device.device_wait_idle() } != Err(vk::Result::ERROR_OUT_OF_HOST_MEMORY))
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if self.may_destroy() {
            self.destroy_retired(u64::MAX);
            // SAFETY: the device is idle. Its other objects each held this context, so they have been dropped.
            unsafe {
                self.device.destroy_pipeline_layout(self.layout, None);
                self.device.destroy_semaphore(self.timeline, None);
                self.device.destroy_device(None);
            }
        }
    }
}

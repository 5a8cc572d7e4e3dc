//! Records work into command buffers, and decides when to submit them.
//!
//! A submission costs as much as several launches. So the first launch of a burst is submitted at once, and the rest in
//! batches that double in size. A memory barrier separates each operation from the next.
//!
//! A desktop's driver resets the GPU if one submission runs for a few seconds, so a batch also has a budget of estimated work.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use ash::vk;

use super::context::Context;
use super::memory::{Buffer, Place, Pool};
use crate::Result;
use crate::control::{self, Control, Mapped};

/// How long an open batch waits for more work before it is submitted.
pub const BATCH_TIMEOUT: Duration = Duration::from_micros(500);
const MAX_BATCH: u32 = 128;
const ARENA_BYTES: u32 = 64 << 10;

/// What must wait at a barrier, besides kernels and copies.
pub enum Reader {
    Device,
    Host,
    /// The read of an indirect dispatch's group counts, which a device would otherwise do far ahead.
    Counts,
}

/// One command buffer, which is submitted as a unit.
pub struct Batch {
    pub commands: vk::CommandBuffer,
    pub pipeline: vk::Pipeline,
    /// The estimated operations of all its work, and of its dispatches that cannot be cancelled.
    cost: u64,
    pub committed_cost: u64,
    /// The arena offsets of the group counts of its indirect dispatches, which can be cancelled.
    pub cancellable: Vec<u32>,
    /// Holds those counts, and inputs that do not fit in push constants.
    arena: Option<Control<Buffer>>,
    arena_used: u32,
    operations: u32,
    /// The timeline value that it signals on completion.
    pub time: u64,
}

pub struct Queue {
    queue: vk::Queue,
    command_pool: vk::CommandPool,
    open: Option<Batch>,
    submitted: VecDeque<Batch>,
    spare: Vec<Batch>,
    batch_size: u32,
    last_submission: Instant,
    pool: Arc<Pool>,
    context: Arc<Context>,
}

impl Queue {
    pub fn new(context: Arc<Context>, pool: Arc<Pool>) -> Result<Queue> {
        let family = context.physical.queue_family;
        let info = vk::CommandPoolCreateInfo::default()
            .queue_family_index(family)
            .flags(vk::CommandPoolCreateFlags::RESET_COMMAND_BUFFER);
        // SAFETY: the device was opened with one queue of this family.
        let (queue, command_pool) =
            unsafe { (context.device.get_device_queue(family, 0), context.device.create_command_pool(&info, None)) };
        let (command_pool, submitted) = (context.check(command_pool)?, VecDeque::new());
        Ok(Queue {
            queue,
            command_pool,
            open: None,
            submitted,
            spare: Vec::new(),
            batch_size: 1,
            last_submission: Instant::now(),
            pool,
            context,
        })
    }

    pub fn has_open_batch(&self) -> bool {
        self.open.is_some()
    }

    pub fn idle_for(&self) -> Duration {
        self.last_submission.elapsed()
    }

    pub fn committed_cost(&self) -> u64 {
        self.submitted.iter().chain(&self.open).fold(0, |cost, batch| cost.saturating_add(batch.committed_cost))
    }

    /// Returns the batch in which to record the next operation, ordered after all earlier ones, with `arena_bytes` free
    /// in its arena.
    pub fn next_operation(&mut self, cost: u64, arena_bytes: u32) -> Result<&mut Batch> {
        let is_full = |batch: &Batch| {
            batch.arena_used + arena_bytes > ARENA_BYTES || batch.cost.saturating_add(cost) > self.context.budget()
        };
        if self.open.as_ref().is_some_and(is_full) {
            self.submit()?;
        }
        let batch = match self.open.take() {
            Some(batch) => {
                batch.barrier(&self.context, Reader::Device);
                batch
            }
            None => self.begin()?,
        };
        let batch = self.open.insert(batch);
        (batch.operations, batch.cost) = (batch.operations + 1, batch.cost.saturating_add(cost));
        if arena_bytes > 0 && batch.arena.is_none() {
            batch.arena = Some(Control { buffer: self.pool.allocate(ARENA_BYTES.into(), Place::Control)? });
        }
        Ok(batch)
    }

    fn begin(&mut self) -> Result<Batch> {
        if self.spare.is_empty() {
            self.reclaim()?;
        }
        let (device, spare) = (&self.context.device, self.spare.pop());
        let info = vk::CommandBufferAllocateInfo::default().command_pool(self.command_pool).command_buffer_count(1);
        let (commands, arena, mut cancellable) = match spare {
            Some(spare) => (spare.commands, spare.arena, spare.cancellable),
            // SAFETY: the pool is this device's, and `&mut self` keeps other threads from it.
            None => (self.context.check(unsafe { device.allocate_command_buffers(&info) })?[0], None, Vec::new()),
        };
        let once = vk::CommandBufferBeginInfo::default().flags(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT);
        // SAFETY: the buffer is new or has finished running, and its pool lets it be reset.
        self.context.check(unsafe { device.begin_command_buffer(commands, &once) })?;
        cancellable.clear();
        let time = self.context.recorded.fetch_add(1, Relaxed) + 1;
        Ok(Batch {
            commands,
            pipeline: vk::Pipeline::null(),
            cost: 0,
            committed_cost: 0,
            cancellable,
            arena,
            arena_used: 0,
            operations: 0,
            time,
        })
    }

    /// Submits the open batch if it is full, or if it starts a new burst.
    pub fn pace(&mut self) -> Result<()> {
        let operations = self.open.as_ref().map_or(0, |batch| batch.operations);
        if operations >= self.batch_size || operations == 1 && self.idle_for() > BATCH_TIMEOUT {
            self.batch_size = (2 * operations).min(MAX_BATCH);
            self.submit()?;
        }
        Ok(())
    }

    /// Submits the open batch, and returns the time at which all work is complete.
    pub fn submit(&mut self) -> Result<u64> {
        if let Some(batch) = self.open.take() {
            batch.barrier(&self.context, Reader::Host);
            let (commands, semaphores, times) = ([batch.commands], [self.context.timeline], [batch.time]);
            self.submitted.push_back(batch);
            let mut timeline = vk::TimelineSemaphoreSubmitInfo::default().signal_semaphore_values(&times);
            let info = vk::SubmitInfo::default()
                .command_buffers(&commands)
                .signal_semaphores(&semaphores)
                .push_next(&mut timeline);
            let device = &self.context.device;
            // SAFETY: `&mut self` keeps other threads from the queue, and what the commands use outlives `times`.
            let sent = unsafe {
                device
                    .end_command_buffer(commands[0])
                    .and_then(|()| device.queue_submit(self.queue, &[info], vk::Fence::null()))
            };
            // After any failure here the timeline would never reach this batch, so treat the device as lost.
            self.context.check(sent.map_err(|_| vk::Result::ERROR_DEVICE_LOST))?;
            self.last_submission = Instant::now();
        }
        Ok(self.context.recorded.load(Relaxed))
    }

    pub fn reclaim(&mut self) -> Result<()> {
        let completed = self.context.completed()?;
        self.finished(completed);
        Ok(())
    }

    /// Recycles the batches that are complete at this time, and returns whether none remain.
    pub fn finished(&mut self, time: u64) -> bool {
        self.spare.extend(std::iter::from_fn(|| self.submitted.pop_front_if(|batch| batch.time <= time)));
        self.submitted.is_empty() && self.open.is_none()
    }

    /// The next launch starts a new burst.
    pub fn end_burst(&mut self) {
        self.batch_size = 1;
    }

    /// Zeroes the group count of every indirect dispatch, which cancels those that have not started.
    pub fn cancel(&mut self) {
        for batch in self.submitted.iter_mut().chain(&mut self.open) {
            batch
                .arena
                .iter_mut()
                .for_each(|arena| batch.cancellable.iter().for_each(|&offset| arena.write(offset, 0)));
        }
        control::publish();
    }
}

impl Batch {
    /// Makes what is recorded next wait for all that came before.
    pub fn barrier(&self, context: &Context, reader: Reader) {
        use vk::{AccessFlags as Access, PipelineStageFlags as Stage};
        let (stages, writes) = (Stage::COMPUTE_SHADER | Stage::TRANSFER, Access::SHADER_WRITE | Access::TRANSFER_WRITE);
        let (stage, access) = match reader {
            Reader::Device => Default::default(),
            Reader::Host => (Stage::HOST, Access::HOST_READ),
            Reader::Counts => (Stage::DRAW_INDIRECT, Access::INDIRECT_COMMAND_READ),
        };
        let barriers = [vk::MemoryBarrier::default()
            .src_access_mask(writes)
            .dst_access_mask(writes | Access::SHADER_READ | Access::TRANSFER_READ | access)];
        let (after, flags) = (stages | stage, vk::DependencyFlags::empty());
        // SAFETY: the buffer is being recorded, by this thread alone.
        unsafe { context.device.cmd_pipeline_barrier(self.commands, stages, after, flags, &barriers, &[], &[]) };
    }

    /// Writes words into the space reserved by [`Queue::next_operation`], and returns their offset in the arena, their
    /// location in a buffer of the driver's, and their address.
    pub fn place(&mut self, words: &[u32]) -> (u32, (vk::Buffer, u64), u64) {
        let offset = self.arena_used;
        self.arena_used += (4 * words.len() as u32).next_multiple_of(16);
        let Some(arena) = &mut self.arena else { return Default::default() };
        (offset..).step_by(4).zip(words).for_each(|(at, &word)| arena.write(at, word));
        let (buffer, start) = arena.buffer.location();
        (offset, (buffer, start + u64::from(offset)), arena.buffer.address() + u64::from(offset))
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if self.context.may_destroy() {
            // SAFETY: the device is idle, and destroying the pool frees its buffers.
            unsafe { self.context.device.destroy_command_pool(self.command_pool, None) };
        }
    }
}

//! Copies between host memory and the device, through pooled staging buffers.
//!
//! A large copy is pipelined in chunks: the device transfers one while host threads copy the next.

use std::collections::VecDeque;

use ash::vk;
use ndarray::{ArrayView1, ArrayViewMut1, Axis};

use super::Gpu;
use super::memory::{Buffer, Place};
use super::profile::Profile;
use crate::usm::{copy_in_parallel, within};
use crate::{Activity, Interrupt, Result};

const CHUNK_BYTES: usize = 16 << 20;
const CHUNKS_IN_FLIGHT: usize = 3;
/// The most that one command moves. AMD's driver gets one of more than 2 GiB wrong.
const COMMAND_BYTES: u64 = 1 << 30;
/// A GPU does about this many operations in the time that it takes to copy a byte.
const COST_OF_BYTE: u64 = 32;

impl Gpu {
    /// Queues a copy between buffers of this device, which must not overlap.
    pub(crate) fn copy(
        &self,
        (to, to_offset): (&Buffer, u64),
        (from, from_offset): (&Buffer, u64),
        bytes: u64,
    ) -> Result<()> {
        within(to.capacity(), to_offset, bytes).and(within(from.capacity(), from_offset, bytes))?;

        let kind = match (to.place(), from.place()) {
            (Place::Staging | Place::Host, Place::Device) => "download",
            (Place::Device, Place::Staging | Place::Host) => "upload",
            _ => "copy",
        };
        // SAFETY: the region is not empty and lies within both buffers, which the pool keeps until the work is
        // complete.
        self.transfer(kind, bytes, |device, commands, start, size| unsafe {
            let ((to, to_start), (from, from_start)) = (to.location(), from.location());
            let (src_offset, dst_offset) = (from_start + from_offset + start, to_start + to_offset + start);
            device.cmd_copy_buffer(commands, from, to, &[vk::BufferCopy { src_offset, dst_offset, size }])
        })
    }

    /// Queues the filling of a whole buffer with one word.
    pub(crate) fn fill(&self, buffer: &Buffer, word: u32) -> Result<()> {
        // SAFETY: the range is whole words of the buffer, which the pool keeps until the work is complete.
        self.transfer("fill", buffer.capacity(), |device, commands, start, size| unsafe {
            let (buffer, offset) = buffer.location();
            device.cmd_fill_buffer(commands, buffer, offset + start, size, word)
        })
    }

    /// `record` gets the start and the size of each piece.
    fn transfer(
        &self,
        kind: &'static str,
        bytes: u64,
        record: impl Fn(&ash::Device, vk::CommandBuffer, u64, u64),
    ) -> Result<()> {
        let mut work = self.work()?;
        for start in (0..bytes).step_by(COMMAND_BYTES as usize) {
            let size = COMMAND_BYTES.min(bytes - start);
            let commands = work.queue.next_operation(COST_OF_BYTE * size, 0)?.commands;
            Profile::around(
                &mut work.profile,
                commands,
                || (start == 0).then_some(Activity::Transfer(kind, bytes)),
                || record(&self.context.device, commands, start, size),
            );
            work.backlog += 1;
        }
        self.start_soon(&mut work)
    }

    pub fn is_backed_up(&self) -> bool {
        self.work().is_ok_and(|work| work.backlog >= self.max_backlog())
    }

    fn staging(&self, bytes: usize) -> Result<Buffer> {
        self.pool.allocate(bytes.min(CHUNK_BYTES).next_power_of_two() as u64, Place::Staging)
    }

    /// Queues an upload. On return, `bytes` has been read, but the last chunks may still be in flight.
    pub(crate) fn upload(
        &self,
        buffer: &Buffer,
        offset: u64,
        bytes: ArrayView1<u8>,
        interrupt: Interrupt,
    ) -> Result<()> {
        let mut in_flight = VecDeque::new();
        for (chunk, start) in bytes.axis_chunks_iter(Axis(0), CHUNK_BYTES).zip((offset..).step_by(CHUNK_BYTES)) {
            let is_full = in_flight.len() == CHUNKS_IN_FLIGHT;
            let mut staging = match in_flight.pop_front_if(|_| is_full) {
                Some((staging, time)) => self.wait_until(time, interrupt).map(|()| staging)?,
                None => self.staging(bytes.len())?,
            };
            copy_in_parallel(ArrayViewMut1::from(&mut staging.bytes()[..chunk.len()]), chunk);
            self.copy((buffer, start), (&staging, 0), chunk.len() as u64)?;
            in_flight.push_back((staging, self.work()?.queue.submit()?));
        }
        drop(in_flight);
        // Uploads queued behind a long kernel each hold staging memory, so drain before that grows too large.
        if self.pool.busy_staging()? > (4 * CHUNKS_IN_FLIGHT * CHUNK_BYTES) as u64 {
            self.drain(interrupt)
        } else {
            Ok(())
        }
    }

    /// Waits for all earlier work.
    pub(crate) fn download(
        &self,
        buffer: &Buffer,
        offset: u64,
        mut bytes: ArrayViewMut1<u8>,
        interrupt: Interrupt,
    ) -> Result<()> {
        let total = bytes.len();
        let mut chunks = bytes.axis_chunks_iter_mut(Axis(0), CHUNK_BYTES).zip((offset..).step_by(CHUNK_BYTES));
        let (mut in_flight, mut spare) = (VecDeque::new(), None);
        loop {
            for (chunk, start) in chunks.by_ref().take(CHUNKS_IN_FLIGHT - in_flight.len()) {
                let staging = spare.take().map_or_else(|| self.staging(total), Ok)?;
                self.copy((&staging, 0), (buffer, start), chunk.len() as u64)?;
                in_flight.push_back((chunk, staging, self.work()?.queue.submit()?));
            }
            let Some((chunk, mut staging, time)) = in_flight.pop_front() else { return self.drain(interrupt) };
            self.wait_until(time, interrupt)?;
            let length = chunk.len();
            copy_in_parallel(chunk, ArrayView1::from(&staging.bytes()[..length]));
            spare = Some(staging);
        }
    }
}

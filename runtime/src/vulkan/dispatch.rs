//! Records a launch as one or more dispatches, in a way that an interrupt can cancel.
//!
//! A submitted dispatch cannot be withdrawn, and short work-items never poll the stop flag. So a costly grid is split
//! into *chunks* of bounded cost. Once enough work is queued, chunks become indirect dispatches, whose group counts an
//! interrupt sets to zero. The chunks that fit in the device's budget make a *part*, which is one operation of the queue.
//! A device reads ahead all the counts up to the next barrier, so one before each part bounds the work that can no longer
//! be cancelled.

use std::ops::Range;

use ash::vk;
use lapilli_compiler::Scratch;
use lapilli_compiler::abi::launch::Launch;
use lapilli_compiler::abi::layout::{self, pack};
use lapilli_compiler::ir::Input;
use smallvec::SmallVec;

use super::device::Work;
use super::profile::Profile;
use super::queue::Reader;
use super::stopwatch::Stopwatch;
use super::{Gpu, Pipeline};
use crate::reports::with_status;
use crate::{Activity, Dispatch, Kind, Result};

pub const PUSH_BYTES: usize = 256;
/// The most chunks that one call records.
const CHUNKS_AT_ONCE: u64 = 256;
const COUNTS_BYTES: u32 = 16;
/// A chunk has at least this many groups for each core, however costly they are, since fewer would leave the GPU idle.
const GROUPS_PER_CORE: u64 = 32;

/// How a launch is split.
#[derive(Clone, Copy)]
struct Chunks {
    /// The groups along each axis of one chunk, and the chunks along each axis of the launch.
    shape: [u64; 3],
    counts: [u64; 3],
    total: u64,
    cost: u64,
    /// Whether they are plain dispatches, which cannot be cancelled.
    are_direct: bool,
}

impl Gpu {
    pub(crate) fn max_backlog(&self) -> u32 {
        if self.adapter().kind == Kind::Software { 512 } else { 4096 }
    }

    /// The number of groups along each axis of one chunk.
    fn chunk_shape(&self, launch: &Launch, group_cost: u64) -> [u64; 3] {
        let cores = self.context.physical.cores;
        let least_groups = if self.adapter().kind == Kind::Software { cores } else { GROUPS_PER_CORE * cores };
        let mut room = (self.context.budget() / group_cost).max(least_groups);
        std::array::from_fn(|axis| {
            let length = launch.groups[axis].min(self.context.physical.max_groups[axis].into()).min(room);
            room /= length;
            length
        })
    }

    pub fn dispatch(&self, dispatch: &mut Dispatch, pipeline: &Pipeline, scratch: &mut Scratch) -> Result<bool> {
        let Dispatch { ready, launch, .. } = *dispatch;
        let (variant, budget) = (&ready.program.variant, self.context.budget());
        let items = launch.local.iter().product::<u32>() * variant.tiling.items_each();
        let group_cost = ready.cost.saturating_mul(items.into());
        let shape = self.chunk_shape(launch, group_cost);
        let counts: [u64; 3] = std::array::from_fn(|axis| launch.groups[axis].div_ceil(shape[axis]));
        let (total, cost) = (counts.iter().product::<u64>(), group_cost.saturating_mul(shape.iter().product()));

        let known = variant.inputs(launch, scratch)?;
        let mut guard = self.work()?;
        let work = &mut *guard;
        if work.stopped_at.is_some() || work.backlog >= self.max_backlog() {
            return Ok(false);
        }
        work.report_trials()?;
        let mut committed = work.queue.committed_cost();
        if committed.saturating_add(cost) > budget {
            work.queue.reclaim()?;
            committed = work.queue.committed_cost();
        }
        let is_affordable = committed == 0 || committed.saturating_add(cost) <= budget;
        if dispatch.is_essential && !is_affordable {
            return Ok(false);
        }
        let chunks =
            Chunks { shape, counts, total, cost, are_direct: dispatch.is_essential || total == 1 && is_affordable };
        let in_part = (budget / cost.max(1)).clamp(1, CHUNKS_AT_ONCE);
        let end = total.min(dispatch.next_chunk + if dispatch.is_essential { in_part } else { CHUNKS_AT_ONCE });
        let mut serial = None;
        while dispatch.next_chunk < end {
            let part = dispatch.next_chunk..end.min(dispatch.next_chunk + in_part);
            self.record_part(work, dispatch, pipeline, &known, (&chunks, part), &mut serial)?;
        }
        self.start_soon(work)?;
        Ok(end == total)
    }

    /// `serial` is that of the earlier parts, if there were any.
    fn record_part(
        &self,
        work: &mut Work,
        dispatch: &mut Dispatch,
        pipeline: &Pipeline,
        known: &impl Fn(Input) -> Option<u64>,
        (chunks, part): (&Chunks, Range<u64>),
        serial: &mut Option<u32>,
    ) -> Result<()> {
        let (Dispatch { ready, launch, .. }, Chunks { shape, counts, are_direct, .. }) = (&*dispatch, *chunks);
        let (ready, launch, device, count) = (*ready, *launch, &self.context.device, part.end - part.start);
        let (fields, status) = (ready.program.variant.layout(), work.status.address());
        let spill_bytes = layout::bytes(&fields.spilled).next_multiple_of(16);
        let arena_bytes = spill_bytes + if are_direct { 0 } else { COUNTS_BYTES * count as u32 };
        let batch = work.queue.next_operation(chunks.cost.saturating_mul(count), arena_bytes)?;
        let (commands, time, is_first) = (batch.commands, batch.time, serial.is_none());
        if !dispatch.is_essential {
            work.launchers.retain(|launcher| launcher.0 != dispatch.owner);
            work.launchers.push((dispatch.owner, time));
        }
        let serial = *serial.insert(match ready.program.reports {
            true if is_first => work.status.expect(dispatch.launched(time)),
            true => work.status.prolong_last(time),
            false => 0,
        });

        let value = with_status(status, serial, known);
        let mut spilled: SmallVec<[u32; 128]> = smallvec::smallvec![0; spill_bytes as usize / 4];
        pack(fields.spilled.iter().copied(), &mut spilled, value);
        let (.., spill) = batch.place(&spilled);

        if std::mem::replace(&mut batch.pipeline, pipeline.handle) != pipeline.handle {
            // SAFETY: the command buffer is being recorded under the lock, and a pipeline is only destroyed after the
            // work that uses it.
            unsafe { device.cmd_bind_pipeline(batch.commands, vk::PipelineBindPoint::COMPUTE, batch.pipeline) };
        }
        // The first part stands for the whole.
        let trial = dispatch.trial.take().map(|trial| trial.of_share(count as f64 / chunks.total as f64));
        if !are_direct {
            batch.barrier(&self.context, Reader::Counts);
        }
        let launched = || dispatch.launched(time);
        let record_chunk = |chunk: u64| {
            let position = [chunk % counts[0], chunk / counts[0] % counts[1], chunk / (counts[0] * counts[1])];
            let first: [u64; 3] = std::array::from_fn(|axis| position[axis] * shape[axis]);
            let [x, y, z] = std::array::from_fn(|axis| shape[axis].min(launch.groups[axis] - first[axis]) as u32);
            let mut pushed = [0; PUSH_BYTES / 4];
            pack(fields.pushed.iter().copied(), &mut pushed, |input| match input {
                Input::GroupOffset(axis) => first[usize::from(axis)],
                Input::Spill => spill,
                other => value(other),
            });
            let pushed = &bytemuck::cast_slice(&pushed)[..layout::bytes(&fields.pushed) as usize];
            // SAFETY: the buffer is being recorded under the lock. The inputs and group counts are within the device's
            // limits, and the launch meets the variant's conditions, so its checks keep it within its arrays.
            unsafe {
                if !pushed.is_empty() {
                    device.cmd_push_constants(
                        batch.commands,
                        self.context.layout,
                        vk::ShaderStageFlags::COMPUTE,
                        0,
                        pushed,
                    );
                }
                if are_direct {
                    batch.committed_cost = batch.committed_cost.saturating_add(chunks.cost);
                    device.cmd_dispatch(batch.commands, x, y, z);
                } else {
                    let (offset, (buffer, start), _) = batch.place(&[x, y, z]);
                    batch.cancellable.push(offset);
                    device.cmd_dispatch_indirect(batch.commands, buffer, start);
                }
            }
        };
        let starts_launch = part.start == 0;
        Profile::around(
            &mut work.profile,
            commands,
            || starts_launch.then(|| Activity::Launch(launched())),
            || Stopwatch::around(&mut work.stopwatch, trial, commands, time, || part.for_each(record_chunk)),
        );
        work.backlog += count as u32;
        dispatch.next_chunk += count;
        Ok(())
    }
}

//! Records a launch as one or more dispatches, in a way that an interrupt can cancel.
//!
//! A submitted dispatch cannot be withdrawn, and short work-items never poll the stop flag. So a costly grid is split
//! into *chunks* of bounded cost. Once enough work is queued, chunks become indirect dispatches, whose group counts an
//! interrupt sets to zero. A device reads ahead all the counts up to the next barrier, so barriers are inserted to
//! bound the work that can no longer be cancelled.

use ash::vk;
use lapilli_compiler::Scratch;
use lapilli_compiler::abi::launch::Launch;
use lapilli_compiler::abi::layout::{self, pack};
use lapilli_compiler::ir::Input;
use smallvec::SmallVec;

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

impl Gpu {
    /// The operations that the device does in a few hundredths of a second, and the number of groups that saturates it.
    fn chunk_limits(&self) -> (u64, u64) {
        match self.adapter().kind {
            Kind::Discrete => (1 << 39, 4096),
            Kind::Integrated => (1 << 34, 256),
            Kind::Cpu | Kind::Software => (1 << 27, 4),
        }
    }

    pub(crate) fn max_backlog(&self) -> u32 {
        if self.adapter().kind == Kind::Software { 512 } else { 4096 }
    }

    /// The number of groups along each axis of one chunk.
    fn chunk_shape(&self, launch: &Launch, group_cost: u64) -> [u64; 3] {
        let (budget, least_groups) = self.chunk_limits();
        let mut room = (budget / group_cost).max(least_groups);
        std::array::from_fn(|axis| {
            let length = launch.groups[axis].min(self.context.physical.max_groups[axis].into()).min(room);
            room /= length;
            length
        })
    }

    pub fn dispatch(&self, dispatch: &mut Dispatch, pipeline: &Pipeline, scratch: &mut Scratch) -> Result<bool> {
        let Dispatch { ready, launch, .. } = *dispatch;
        let (variant, device) = (&ready.program.variant, &self.context.device);
        let items = launch.local.iter().product::<u32>() * variant.tiling.items_each();
        let group_cost = ready.cost.saturating_mul(items.into());
        let shape = self.chunk_shape(launch, group_cost);
        let counts: [u64; 3] = std::array::from_fn(|axis| launch.groups[axis].div_ceil(shape[axis]));
        let (chunks, chunk_cost) = (counts.iter().product::<u64>(), group_cost.saturating_mul(shape.iter().product()));

        let known = variant.inputs(launch, scratch)?;
        let mut guard = self.work()?;
        let work = &mut *guard;
        if work.stopped_at.is_some() || work.backlog >= self.max_backlog() {
            return Ok(false);
        }
        work.report_trials()?;
        let budget = self.chunk_limits().0;
        let side_by_side = (budget / chunk_cost.max(1)).clamp(1, CHUNKS_AT_ONCE);
        let end = chunks.min(dispatch.next_chunk + if dispatch.is_essential { side_by_side } else { CHUNKS_AT_ONCE });
        let mut committed = work.queue.committed_cost();
        if committed.saturating_add(chunk_cost) > budget {
            work.queue.reclaim()?;
            committed = work.queue.committed_cost();
        }
        let is_affordable = committed == 0 || committed.saturating_add(chunk_cost) <= budget;
        if dispatch.is_essential && !is_affordable {
            return Ok(false);
        }
        let is_direct = dispatch.is_essential || chunks == 1 && is_affordable;
        let (fields, status) = (variant.layout(), work.status.address());
        let spill_bytes = layout::bytes(&fields.spilled).next_multiple_of(16);
        let batch = work.queue.next_operation(
            spill_bytes + if is_direct { 0 } else { COUNTS_BYTES * (end - dispatch.next_chunk) as u32 },
        )?;
        let (commands, time) = (batch.commands, batch.time);
        if !dispatch.is_essential {
            work.launchers.retain(|launcher| launcher.0 != dispatch.owner);
            work.launchers.push((dispatch.owner, time));
        }
        let serial = if ready.program.reports { work.status.expect(dispatch.launched(time)) } else { 0 };

        let value = with_status(status, serial, &known);
        let mut spilled: SmallVec<[u32; 128]> = smallvec::smallvec![0; spill_bytes as usize / 4];
        pack(fields.spilled.iter().copied(), &mut spilled, value);
        let (.., spill) = batch.place(&spilled);

        if std::mem::replace(&mut batch.pipeline, pipeline.handle) != pipeline.handle {
            // SAFETY: the command buffer is being recorded under the lock, and a pipeline is only destroyed after the
            // work that uses it.
            unsafe { device.cmd_bind_pipeline(batch.commands, vk::PipelineBindPoint::COMPUTE, batch.pipeline) };
        }
        // Of a launch that takes several calls, the first part stands for the whole.
        let trial = dispatch.trial.take().map(|trial| trial.of_share(end as f64 / chunks as f64));
        let launched = || dispatch.launched(time);
        let record_chunk = |chunk: u64| {
            if !is_direct && (chunk - dispatch.next_chunk).is_multiple_of(side_by_side) {
                batch.barrier(&self.context, Reader::Counts);
            }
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
                if is_direct {
                    batch.committed_cost = batch.committed_cost.saturating_add(chunk_cost);
                    device.cmd_dispatch(batch.commands, x, y, z);
                } else {
                    let (arena, offset, _) = batch.place(&[x, y, z]);
                    batch.cancellable.push(offset);
                    device.cmd_dispatch_indirect(batch.commands, arena, offset.into());
                }
            }
        };
        Profile::around(
            &mut work.profile,
            commands,
            || Activity::Launch(launched()),
            || {
                Stopwatch::around(&mut work.stopwatch, trial, commands, time, || {
                    (dispatch.next_chunk..end).for_each(record_chunk)
                })
            },
        );
        work.backlog += (end - std::mem::replace(&mut dispatch.next_chunk, end)) as u32;
        self.start_soon(work)?;
        Ok(end == chunks)
    }
}

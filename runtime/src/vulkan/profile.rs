//! Times launches and copies with the device's timestamp queries.

use std::sync::Arc;
use std::time::Duration;

use ash::vk;

use super::context::Context;
use crate::{Activity, Result};

/// The capacity of a profile, which exceeds what can be queued between two drains.
const OPERATIONS: u32 = 8192;

pub struct Profile {
    queries: vk::QueryPool,
    /// The activities whose timestamps have not been read. Activity `n` uses queries `2n` and `2n + 1`.
    running: Vec<Activity>,
    pub finished: Vec<(Activity, Duration)>,
    context: Arc<Context>,
}

impl Profile {
    pub fn new(context: Arc<Context>) -> Result<Profile> {
        if context.physical.timestamp_bits == 0 {
            return Err(crate::Error::Driver(vk::Result::ERROR_FEATURE_NOT_PRESENT));
        }
        let info = vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP).query_count(2 * OPERATIONS);
        // SAFETY: the device is valid, and its queue has timestamps.
        let queries = context.check(unsafe { context.device.create_query_pool(&info, None) })?;
        Ok(Profile { queries, running: Vec::new(), finished: Vec::new(), context })
    }

    /// Records `work` between two timestamps, if there is a profile.
    pub fn around(
        profile: &mut Option<Profile>,
        commands: vk::CommandBuffer,
        activity: impl FnOnce() -> Activity,
        work: impl FnOnce(),
    ) {
        let Some(profile) = profile.as_mut().filter(|profile| profile.running.len() < OPERATIONS as usize) else {
            return work();
        };
        let (device, first) = (&profile.context.device, 2 * profile.running.len() as u32);
        // SAFETY: the buffer is being recorded under the queue's lock, and no unfinished work uses these two queries.
        let stamp = |query| unsafe {
            device.cmd_reset_query_pool(commands, profile.queries, query, 1);
            device.cmd_write_timestamp(commands, vk::PipelineStageFlags::BOTTOM_OF_PIPE, profile.queries, query);
        };
        stamp(first);
        work();
        stamp(first + 1);
        profile.running.push(activity());
    }

    /// Reads the timestamps. All work must be done.
    pub fn collect(&mut self) -> Result<()> {
        let (mut ticks, physical) = (vec![0u64; 2 * self.running.len()], self.context.physical);
        if !ticks.is_empty() {
            let flags = vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT;
            // SAFETY: each of these queries has been written by work that was submitted.
            let read = unsafe { self.context.device.get_query_pool_results(self.queries, 0, &mut ticks, flags) };
            self.context.check(read)?;
        }
        let elapsed = |pair: &[u64]| {
            let ticks = pair[1].wrapping_sub(pair[0]) & u64::MAX >> (64 - physical.timestamp_bits);
            Duration::from_nanos((ticks as f64 * f64::from(physical.tick_nanoseconds)) as u64)
        };
        self.finished.extend(self.running.drain(..).zip(ticks.chunks(2).map(elapsed)));
        Ok(())
    }
}

impl Drop for Profile {
    fn drop(&mut self) {
        // If work is still running, the query pool is left to be freed with the device.
        if self.running.is_empty() && crate::session::not_forked().is_ok() {
            // SAFETY: every query that was recorded has been read, so no work uses the pool.
            unsafe { self.context.device.destroy_query_pool(self.queries, None) };
        }
    }
}

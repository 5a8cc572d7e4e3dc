//! Pairs of timestamp queries, each of which times one operation on the device.

use std::sync::Arc;
use std::time::Duration;

use ash::vk;

use super::context::Context;
use crate::Result;

pub struct Timestamps {
    queries: vk::QueryPool,
    /// Whether work that has been recorded may still write to a query.
    pub is_in_use: bool,
    context: Arc<Context>,
}

impl Timestamps {
    pub fn new(context: Arc<Context>, pairs: u32) -> Result<Timestamps> {
        if context.physical.timestamp_bits == 0 {
            return Err(crate::Error::Driver(vk::Result::ERROR_FEATURE_NOT_PRESENT));
        }
        let info = vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP).query_count(2 * pairs);
        // SAFETY: the device is valid, and its queue has timestamps.
        let queries = context.check(unsafe { context.device.create_query_pool(&info, None) })?;
        Ok(Timestamps { queries, is_in_use: false, context })
    }

    /// Records `work` between the two timestamps of a pair, which no unfinished work may be using.
    pub fn around(&mut self, pair: u32, commands: vk::CommandBuffer, work: impl FnOnce()) {
        let device = &self.context.device;
        // SAFETY: the buffer is being recorded under the queue's lock, and no unfinished work uses the query.
        let stamp = |query| unsafe {
            device.cmd_reset_query_pool(commands, self.queries, query, 1);
            device.cmd_write_timestamp(commands, vk::PipelineStageFlags::BOTTOM_OF_PIPE, self.queries, query);
        };
        stamp(2 * pair);
        work();
        stamp(2 * pair + 1);
        self.is_in_use = true;
    }

    /// The time between the timestamps of a pair whose work is complete.
    pub fn read(&self, pair: u32) -> Result<Duration> {
        self.ticks(pair).map(|ticks| Timestamps::between(&self.context, ticks))
    }

    /// The clock's readings at the timestamps of a pair whose work is complete.
    pub fn ticks(&self, pair: u32) -> Result<[u64; 2]> {
        let mut ticks = [0u64; 2];
        let flags = vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT;
        // SAFETY: both queries have been written by work that was submitted.
        let read = unsafe { self.context.device.get_query_pool_results(self.queries, 2 * pair, &mut ticks, flags) };
        self.context.check(read).map(|()| ticks)
    }

    /// The time between two readings of a device's clock, which may have wrapped round.
    pub fn between(context: &Context, ticks: [u64; 2]) -> Duration {
        let physical = context.physical;
        let elapsed = ticks[1].wrapping_sub(ticks[0]) & u64::MAX >> (64 - physical.timestamp_bits);
        Duration::from_nanos((elapsed as f64 * f64::from(physical.tick_nanoseconds)) as u64)
    }
}

impl Drop for Timestamps {
    fn drop(&mut self) {
        // If work is still running, the query pool is left to be freed with the device.
        if !self.is_in_use && crate::session::not_forked().is_ok() {
            // SAFETY: no work uses the pool.
            unsafe { self.context.device.destroy_query_pool(self.queries, None) };
        }
    }
}

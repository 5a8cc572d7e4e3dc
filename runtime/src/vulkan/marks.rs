//! Marks points in the queue, and reads the device's clock at each. The user's events are made of these.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use super::Gpu;
use super::context::Context;
use super::timestamps::Timestamps;
use crate::{Error, Result};

/// A point in a device's queue.
pub struct Mark {
    gpu: Arc<Gpu>,
    /// The times at which the work before it is complete, and at which the clock has been read.
    after: u64,
    time: u64,
    ticks: Arc<OnceLock<u64>>,
}

/// The queries of the marks that the device may not have reached. A mark keeps its reading, so its query can be reused.
#[derive(Default)]
pub struct Marks {
    /// Oldest first, each with the time at which it completes and the place for its reading.
    running: VecDeque<(Timestamps, u64, Arc<OnceLock<u64>>)>,
    spare: Vec<Timestamps>,
}

impl Marks {
    /// Reads the clock for the marks that have been reached.
    pub fn collect(&mut self, context: &Context) -> Result<()> {
        let completed = if self.running.is_empty() { 0 } else { context.completed()? };
        while let Some((mut timestamps, _, ticks)) = self.running.pop_front_if(|running| running.1 <= completed) {
            let [reading, _] = timestamps.ticks(0)?;
            ticks.get_or_init(|| reading);
            timestamps.is_in_use = false;
            self.spare.push(timestamps);
        }
        Ok(())
    }
}

impl Mark {
    /// Marks the end of the work queued so far. The mark is submitted at once, since a delay would count as device time.
    pub(crate) fn new(gpu: &Arc<Gpu>, is_timed: bool) -> Result<Mark> {
        let (mut work, ticks) = (gpu.work()?, Arc::default());
        let after = gpu.context.recorded.load(Relaxed);
        if is_timed && gpu.context.physical.timestamp_bits > 0 {
            work.marks.collect(&gpu.context)?;
            let mut timestamps = work.marks.spare.pop().map_or_else(|| Timestamps::new(gpu.context.clone(), 1), Ok)?;
            let batch = work.queue.next_operation(0, 0)?;
            timestamps.around(0, batch.commands, || ());
            let running = (timestamps, batch.time, Arc::clone(&ticks));
            work.marks.running.push_back(running);
        }
        Ok(Mark { gpu: gpu.clone(), after, time: work.queue.submit()?, ticks })
    }

    pub fn is_reached(&self) -> Result<bool> {
        self.gpu.usable()?;
        Ok(self.gpu.context.completed()? >= self.after)
    }

    /// The seconds from `start` to this mark, which are negative if it is the earlier. Both must have been waited for.
    pub fn seconds_since(&self, start: &Mark) -> Result<f64> {
        if start.time > self.time {
            return start.seconds_since(self).map(|seconds| -seconds);
        }
        Ok(Timestamps::between(&self.gpu.context, [start.reading()?, self.reading()?]).as_secs_f64())
    }

    fn reading(&self) -> Result<u64> {
        self.gpu.work()?.marks.collect(&self.gpu.context)?;
        let name = &self.gpu.adapter().target.name;
        self.ticks.get().copied().ok_or_else(|| Error::BadLaunch(format!("{name} has no clock for events")))
    }
}

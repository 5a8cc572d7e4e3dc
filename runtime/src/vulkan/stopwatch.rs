//! Times the launches that a tuner asks about, and reports each once it has completed.

use std::collections::VecDeque;
use std::sync::Arc;

use ash::vk;

use super::context::Context;
use super::timestamps::Timestamps;
use crate::Result;
use crate::tuning::Trial;

/// The most trials that can be running. Any more are dropped, and their tuners ask again.
const PAIRS: u32 = 256;

pub struct Stopwatch {
    timestamps: Timestamps,
    /// Oldest first, each with its pair of timestamps and the time at which it completes.
    running: VecDeque<(Trial, u32, u64)>,
    next_pair: u32,
    context: Arc<Context>,
}

impl Stopwatch {
    /// None if the device has no timestamps.
    pub fn new(context: Arc<Context>) -> Option<Stopwatch> {
        let timestamps = Timestamps::new(context.clone(), PAIRS).ok()?;
        Some(Stopwatch { timestamps, running: VecDeque::with_capacity(PAIRS as usize), next_pair: 0, context })
    }

    /// Records `work` in a batch that completes at `time`, and times it if there is a trial.
    pub fn around(
        stopwatch: &mut Option<Stopwatch>,
        trial: Option<Trial>,
        commands: vk::CommandBuffer,
        time: u64,
        work: impl FnOnce(),
    ) {
        let Some((this, trial)) = stopwatch.as_mut().filter(|this| this.running.len() < PAIRS as usize).zip(trial)
        else {
            return work();
        };
        this.timestamps.around(this.next_pair, commands, work);
        this.running.push_back((trial, this.next_pair, time));
        this.next_pair = (this.next_pair + 1) % PAIRS;
    }

    /// Reports the trials that have completed. After a stop they were cut short, and are dropped.
    pub fn report(&mut self, is_stopped: bool) -> Result<()> {
        let completed = if self.running.is_empty() { 0 } else { self.context.completed()? };
        while let Some((trial, pair, _)) = self.running.pop_front_if(|running| running.2 <= completed) {
            if !is_stopped {
                trial.finish(self.timestamps.read(pair)?);
            }
        }
        self.timestamps.is_in_use = !self.running.is_empty();
        Ok(())
    }
}

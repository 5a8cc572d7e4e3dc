//! Times launches and copies with the device's timestamp queries.

use std::sync::Arc;
use std::time::Duration;

use ash::vk;

use super::context::Context;
use super::timestamps::Timestamps;
use crate::{Activity, Result};

/// The capacity of a profile, which exceeds what can be queued between two drains.
const OPERATIONS: u32 = 8192;

pub struct Profile {
    timestamps: Timestamps,
    /// The activities whose timestamps have not been read. Activity `n` uses pair `n`. None continues the one before.
    running: Vec<Option<Activity>>,
    pub finished: Vec<(Activity, Duration)>,
}

impl Profile {
    pub fn new(context: Arc<Context>) -> Result<Profile> {
        Ok(Profile { timestamps: Timestamps::new(context, OPERATIONS)?, running: Vec::new(), finished: Vec::new() })
    }

    /// Records `work` between two timestamps, if there is a profile.
    pub fn around(
        profile: &mut Option<Profile>,
        commands: vk::CommandBuffer,
        activity: impl FnOnce() -> Option<Activity>,
        work: impl FnOnce(),
    ) {
        let Some(profile) = profile.as_mut().filter(|profile| profile.running.len() < OPERATIONS as usize) else {
            return work();
        };
        profile.timestamps.around(profile.running.len() as u32, commands, work);
        profile.running.push(activity());
    }

    /// Reads the timestamps. All work must be done.
    pub fn collect(&mut self) -> Result<()> {
        for (pair, activity) in (0..).zip(self.running.drain(..)) {
            let time = self.timestamps.read(pair)?;
            match activity {
                Some(activity) => self.finished.push((activity, time)),
                None => self.finished.last_mut().into_iter().for_each(|last| last.1 += time),
            }
        }
        self.timestamps.is_in_use = false;
        Ok(())
    }
}

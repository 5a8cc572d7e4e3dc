//! Decides which candidate each launch runs, and which is the fastest, from the times of earlier launches.
//!
//! Candidates enter in rounds. Each is timed a few times, and drops out sooner the further behind it is. Noise only ever
//! adds to a time, so the least counts.

/// How many times the best time a candidate may take and still be timed again, after each of its timings.
const PATIENCE: [f64; 4] = [2.0, 1.15, 1.05, 1.02];
/// The share of its time that a candidate must save to replace the best.
const LEAST_GAIN: f64 = 0.01;

pub struct Candidate<T> {
    pub code: T,
    /// The least seconds that an operation took.
    pub rate: Option<f64>,
    timings: usize,
    is_running: bool,
    is_out: bool,
}

pub struct Contest<T> {
    pub candidates: Vec<Candidate<T>>,
    pub best: usize,
    /// The seconds that all launches have taken, and those that trials have taken beyond what the best would have.
    pub spent: f64,
    pub lost: f64,
}

impl<T> Contest<T> {
    pub fn new(first: T) -> Contest<T> {
        let mut contest = Contest { candidates: Vec::new(), best: 0, spent: 0.0, lost: 0.0 };
        contest.enter(first);
        contest
    }

    pub fn enter(&mut self, code: T) -> usize {
        self.candidates.push(Candidate { code, rate: None, timings: 0, is_running: false, is_out: false });
        self.candidates.len() - 1
    }

    /// Takes a candidate for the best until it has been timed.
    pub fn favour(&mut self, index: usize) {
        self.best = index;
    }

    pub fn best_rate(&self) -> Option<f64> {
        self.candidates[self.best].rate
    }

    /// A candidate that is waiting to be timed. It counts as running until it is finished or abandoned.
    pub fn start_trial(&mut self) -> Option<usize> {
        let waiting = self.candidates.iter_mut().enumerate().filter(|(_, own)| !own.is_out && !own.is_running);
        let (index, candidate) = waiting.min_by_key(|(_, own)| own.timings)?;
        candidate.is_running = true;
        Some(index)
    }

    pub fn abandon(&mut self, index: usize) {
        self.candidates[index].is_running = false;
    }

    pub fn withdraw(&mut self, index: usize) {
        (self.candidates[index].is_running, self.candidates[index].is_out) = (false, true);
        if index == self.best && self.best_rate().is_none() {
            self.best = 0;
        }
    }

    pub fn finish(&mut self, index: usize, rate: f64, work: f64) {
        self.lost += (rate - self.best_rate().unwrap_or(rate)).max(0.0) * work;
        let own = &mut self.candidates[index];
        (own.rate, own.timings, own.is_running) =
            (Some(own.rate.map_or(rate, |old| old.min(rate))), own.timings + 1, false);
        let rates = || self.candidates.iter().enumerate().filter_map(|(index, own)| Some((index, own.rate?)));
        let Some((fastest, least)) = rates().min_by(|a, b| a.1.total_cmp(&b.1)) else { return };
        if self.best_rate().is_some_and(|best| least < best * (1.0 - LEAST_GAIN)) {
            self.best = fastest;
        }
        for own in self.candidates.iter_mut().filter(|own| own.timings > 0) {
            own.is_out |= PATIENCE.get(own.timings - 1).is_none_or(|patience| own.rate > Some(least * patience));
        }
    }

    /// Whether no candidate is left to time.
    pub fn is_decided(&self) -> bool {
        self.candidates.iter().all(|own| own.is_out)
    }

    /// Has the best timed again beside the next round, since the device's clock may have changed.
    pub fn reopen(&mut self) {
        let best = &mut self.candidates[self.best];
        (best.timings, best.is_out) = (best.timings.min(2), false);
    }
}

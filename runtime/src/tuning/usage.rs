//! Follows the launches that no search covers, to tell when they have taken long enough to tune, and which of their
//! inputs stay the same.

use lapilli_compiler::abi::schedule::Fixed;

/// A shorter launch costs little more than its own overhead, in seconds.
const SHORTEST_LAUNCH: f64 = 5e-6;
/// A single launch must take this many times the threshold, since it may be the only one.
const SINGLE_LAUNCH_FACTOR: f64 = 20.0;
/// The most launches between two that are timed.
const LONGEST_GAP: u64 = 256;

#[derive(Default)]
pub struct Usage {
    /// The launches so far, and their estimated operations.
    launches: u64,
    work: f64,
    /// Each input's last value, and the work before the first launch that had it.
    inputs: Vec<(u64, f64)>,
    last_work: f64,
    /// The seconds that an operation took when a launch was last timed.
    rate: Option<f64>,
    next_timed: u64,
    pub is_timing: bool,
}

impl Usage {
    /// Counts a launch, and returns whether it should be timed.
    pub fn note(&mut self, values: impl Iterator<Item = u64>, work: f64) -> bool {
        for (index, value) in values.enumerate() {
            match self.inputs.get_mut(index) {
                Some(input) if input.0 == value => {}
                Some(input) => *input = (value, self.work),
                None => self.inputs.push((value, 0.0)),
            }
        }
        let has_grown = work > 2.0 * self.last_work;
        (self.launches, self.work, self.last_work) = (self.launches + 1, self.work + work, work);
        let is_due = !self.is_timing && (has_grown || self.launches >= self.next_timed);
        if is_due {
            (self.is_timing, self.next_timed) = (true, self.launches + self.launches.min(LONGEST_GAP));
        }
        is_due
    }

    pub fn timed(&mut self, rate: f64) {
        self.rate = Some(rate);
    }

    /// Whether the launches may yet be tuned. It is so until one has been timed.
    pub fn is_promising(&self) -> bool {
        self.rate.is_none_or(|rate| rate * self.last_work >= SHORTEST_LAUNCH)
    }

    /// Whether the launches have taken this many seconds.
    pub fn has_taken(&self, seconds: f64) -> bool {
        let least = if self.launches > 1 { seconds } else { seconds * SINGLE_LAUNCH_FACTOR };
        self.is_promising() && self.rate.is_some_and(|rate| rate * self.work >= least)
    }

    /// The inputs that have kept their value for most of the work.
    pub fn steady_inputs(&self) -> Fixed {
        (0..).zip(&self.inputs).fold(0, |fixed, (bit, input)| fixed | Fixed::from(input.1 < self.work / 2.0) << bit)
    }
}

//! Tunes a kernel by timing variants of it on the user's own launches. No launch is run twice, since all variants give the
//! same result.
//!
//! `usage` follows a kernel until it has taken long enough to repay the effort. A `search` then compiles candidates in the
//! background, a `contest` finds the fastest, and the schedules near that one make the next round. The winner is kept on disk.

mod contest;
mod search;
#[cfg(test)]
mod tests;
mod usage;

use std::hash::BuildHasher;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

use lapilli_compiler::abi::conditions::Fit;
use lapilli_compiler::abi::grid::Tiling;
use lapilli_compiler::abi::launch::Launch;
use lapilli_compiler::abi::schedule::Schedule;
use lapilli_compiler::ir::Input;
use lapilli_compiler::search::Choices;
use lapilli_compiler::{Scratch, TypedKernel, fixable_inputs};
use parking_lot::Mutex;

use crate::vulkan::{Context, Gpu};
use crate::{Geometry, Kind, Program, Ready, Result};
use search::{Search, Subject};
use usage::Usage;

/// A launch of fewer estimated operations than this many for each invocation that saturates the device is left alone.
const LEAST_WORK: u64 = 64;
/// A launch of any size is tuned if each work-item does this many operations.
const LONG_ITEM: u64 = 2000;
/// The device time after which a kernel is first tuned, in seconds. It doubles with each further search.
const GPU_THRESHOLD: f64 = 2e-3;
/// A software device compiles on the cores that run its kernels.
const SOFTWARE_THRESHOLD: f64 = 0.5;
/// A timing lowers a cost by at most this factor, since the next launch may have other data.
const GREATEST_DISCOUNT: u64 = 256;
const KEPT_SEARCHES: usize = 8;
/// While timings matter, the host waits for the device after this many launches.
const RUN_AHEAD: u32 = 16;

/// Counts the trials and the compilations that have been started or finished.
static EVENTS: AtomicU64 = AtomicU64::new(0);

/// A number that changes for as long as launches are being tuned.
pub fn activity() -> u64 {
    EVENTS.fetch_add(search::is_compiling().into(), Relaxed)
}

/// What `LAPILLI_TUNING` asks for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    On,
    /// Each variant gets the best guess at a schedule.
    Off,
    /// For testing: each variant gets a schedule that a search could reach, chosen by this seed.
    Random(u64),
}

pub(crate) fn mode() -> Mode {
    static MODE: LazyLock<Mode> =
        LazyLock::new(|| match std::env::var("LAPILLI_TUNING").unwrap_or_default().as_str() {
            "off" => Mode::Off,
            other => other.strip_prefix("random:").and_then(|seed| seed.parse().ok()).map_or(Mode::On, Mode::Random),
        });
    *MODE
}

pub(crate) fn random_schedule(typed: &TypedKernel, launch: &Launch, seed: u64) -> Result<Schedule> {
    let source = typed.sources.iter().next().map(|source| &source.text);
    let mut random = fastrand::Rng::with_seed(rustc_hash::FxBuildHasher.hash_one((seed, source, launch.global)));
    let inputs = (1 << fixable_inputs(typed).len().min(63)) - 1;
    let fixed = [0, inputs & random.u64(..), inputs, inputs][random.usize(..4)];
    let choices = Choices::of(typed, launch, fixed)?;
    let mut schedule = random.choice(choices.proposals()).filter(|_| random.u8(..10) > 0).unwrap_or(Schedule::QUICK);
    for _ in 0..if schedule.is_thorough { random.u8(..4) } else { 0 } {
        schedule = random.choice(choices.neighbours(schedule)).unwrap_or(schedule);
    }
    // Tests make small launches, in which whole tiles fit only if the groups are small too.
    let (items, repeats) = (schedule.items >> random.u32(..8), schedule.repeats.min(random.u32(2..5)));
    let [guards_math, reads_first] = [(); 2].map(|()| random.bool());
    let varied = Schedule { items: items.max(1), repeats, guards_math, reads_first, ..schedule };
    Ok(if schedule.is_thorough { varied } else { schedule })
}

/// The code for a launch, and what its tuner wants done.
pub struct Routed {
    pub ready: Ready,
    pub trial: Option<Trial>,
    /// Whether the caller should [`crate::Device::let_catch_up`] afterwards. Otherwise a loop would queue all its launches
    /// before the first had been timed.
    pub is_far_ahead: bool,
}

impl Routed {
    pub(crate) fn untimed(ready: Ready) -> Routed {
        Routed { ready, trial: None, is_far_ahead: false }
    }
}

/// A request to time one launch. If it is dropped, the tuner asks again.
pub struct Trial {
    tuner: Weak<Tuner>,
    /// The id of a search and the index of its candidate, unless it is a launch that no search covers.
    candidate: Option<(u32, usize)>,
    work: f64,
    time: Option<Duration>,
}

impl Trial {
    /// For when only this share of the launch is timed.
    pub(crate) fn of_share(mut self, share: f64) -> Trial {
        self.work *= share;
        self
    }

    pub(crate) fn finish(mut self, time: Duration) {
        self.time = Some(time);
    }
}

impl Drop for Trial {
    fn drop(&mut self) {
        // In a forked process, the lock may be held by a thread that no longer exists.
        if let Some(tuner) = self.tuner.upgrade().filter(|_| crate::session::not_forked().is_ok()) {
            tuner.conclude(self);
        }
    }
}

/// A variant that a search has timed.
pub struct Measured {
    pub schedule: Schedule,
    /// Its best time, for a launch the size of the one that started the search.
    pub seconds: f64,
    pub is_chosen: bool,
}

pub struct Tuner {
    typed: Arc<TypedKernel>,
    inputs: Vec<Input>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    usage: Usage,
    /// The last launch that `usage` had timed.
    timed: Option<Subject>,
    /// Newest first.
    searches: Vec<Search>,
    searches_started: u32,
    launches_ahead: u32,
    /// The seconds that an estimated operation took when a launch was last timed.
    rate: Option<f64>,
}

impl Tuner {
    pub(crate) fn new(typed: Arc<TypedKernel>) -> Arc<Tuner> {
        let inputs = fixable_inputs(&typed).into_iter().map(|input| input.0).collect();
        Arc::new(Tuner { typed, inputs, state: Mutex::default() })
    }

    /// The estimated operations of a launch, unless it is too small to tune.
    fn work(&self, geometry: &Geometry, cost: u64) -> Option<f64> {
        let work = geometry.global.iter().fold(cost, |work, &size| work.saturating_mul(size));
        let least = if cost < LONG_ITEM { LEAST_WORK * self.typed.target.saturation.min(1 << 16) } else { 1 };
        (work >= least).then_some(work as f64)
    }

    /// Takes a launch that is arranged plainly.
    fn values<'a>(&'a self, launch: &'a Launch) -> impl Iterator<Item = u64> + 'a {
        self.inputs.iter().map(|&input| launch.input(input).unwrap_or(0))
    }

    pub(crate) fn route(
        self: &Arc<Self>,
        gpu: &Gpu,
        first: Ready,
        geometry: &Geometry,
        launch: &mut Launch,
        scratch: &mut Scratch,
    ) -> Routed {
        let Some(work) = self.work(geometry, first.cost) else { return Routed::untimed(first) };
        let estimate = first.cost;
        let (target, may_time) = (&self.typed.target, !gpu.is_profiling.load(Relaxed));
        let mut ready_with = |launch: &mut Launch, program: &Arc<Program>| {
            geometry.arrange(launch, Tiling::PLAIN, target);
            let (fit, cost) = program.variant.fit(launch, scratch);
            (fit != Fit::Wrong).then(|| program.clone().find(Some(&gpu.context), geometry, launch, cost))?
        };
        let state = &mut *self.state.lock();
        let served = state.searches.iter_mut().find_map(|search| {
            geometry.arrange(launch, Tiling::PLAIN, target);
            search.covers(self, launch, work).then_some(())?;
            let (ready, index) = search.serve(self, work, may_time, |program| ready_with(launch, program))?;
            Some((ready, index.map(|index| Some((search.id, index))), !search.is_idle()))
        });
        let (mut ready, timed, needs_timings) = served.unwrap_or_else(|| {
            geometry.arrange(launch, Tiling::PLAIN, target);
            let is_timed = may_time && state.usage.note(self.values(launch), work);
            if is_timed {
                state.timed = Some(Subject::new(&gpu.context, &first.program, geometry, launch, work));
            }
            geometry.arrange(launch, first.program.variant.tiling, target);
            (first, is_timed.then_some(None), state.usage.is_promising())
        });
        ready.tuner = Arc::downgrade(self);
        // The queue splits a launch by its cost, which for a loop on data is a guess until it has been timed.
        if let Some(rate) = state.rate.filter(|_| ready.program.variant.is_polled) {
            ready.cost = gpu.context.cost_of(rate * estimate as f64).max(estimate / GREATEST_DISCOUNT).max(1);
        }
        let trial = timed.map(|candidate| Trial { tuner: Arc::downgrade(self), candidate, work, time: None });
        state.launches_ahead = if needs_timings && may_time { (state.launches_ahead + 1) % RUN_AHEAD } else { 1 };
        Routed { ready, trial, is_far_ahead: state.launches_ahead == 0 && gpu.adapter().kind != Kind::Software }
    }

    fn conclude(self: &Arc<Self>, trial: &Trial) {
        let (state, rate) = (&mut *self.state.lock(), trial.time.map(|time| time.as_secs_f64() / trial.work));
        state.rate = rate.or(state.rate);
        if let Some((id, index)) = trial.candidate {
            EVENTS.fetch_add(1, Relaxed);
            return state
                .searches
                .iter_mut()
                .filter(|search| search.id == id)
                .for_each(|search| search.conclude(self, index, rate, trial.work));
        }
        state.usage.is_timing = false;
        rate.into_iter().for_each(|rate| state.usage.timed(rate));
        let is_repaid = |subject: &mut Subject| {
            let first = if subject.context.adapter.kind == Kind::Software { SOFTWARE_THRESHOLD } else { GPU_THRESHOLD };
            state.usage.has_taken(first * f64::from(state.searches_started).exp2())
        };
        if let Some(subject) = state.timed.take_if(is_repaid) {
            let fixed = std::mem::take(&mut state.usage).steady_inputs();
            state.add(|id| Search::start(self, id, subject, fixed));
        }
    }

    /// Compiles the variant that an earlier process chose for launches like this one, if there is one.
    pub(crate) fn recall(
        &self,
        context: &Arc<Context>,
        first: &Arc<Program>,
        geometry: &Geometry,
        launch: &Launch,
        cost: u64,
    ) {
        let subject = self.work(geometry, cost).map(|work| Subject::new(context, first, geometry, launch, work));
        if let Some((winner, subject)) = subject.and_then(|subject| Some((subject.stored_winner(self)?, subject))) {
            self.state.lock().add(|id| Search::recalled(id, subject, winner));
        }
    }

    pub(crate) fn measured(&self, program: &Arc<Program>) -> Vec<Measured> {
        self.state.lock().searches.iter().find_map(|search| search.measured(program)).unwrap_or_default()
    }
}

impl State {
    fn add(&mut self, search: impl FnOnce(u32) -> Search) {
        self.searches.truncate(KEPT_SEARCHES - 1);
        self.searches.insert(0, search(self.searches_started));
        self.searches_started += 1;
    }
}

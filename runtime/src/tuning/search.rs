//! The search for the best schedule of one kernel for one kind of launch, and the threads that compile its candidates.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use lapilli_compiler::abi::grid::Tiling;
use lapilli_compiler::abi::launch::{Argument, Launch};
use lapilli_compiler::abi::schedule::{Fixed, Schedule};
use lapilli_compiler::search::Choices;
use lapilli_compiler::{Fingerprint, limits};
use rayon::{ThreadPool, ThreadPoolBuilder};
use rustc_hash::FxHashSet;

use super::contest::Contest;
use super::{EVENTS, Measured, Tuner};
use crate::vulkan::Context;
use crate::{BuildStats, Geometry, Program, Ready, compiler_thread, disk};

/// The seconds that the launches must have taken before each round after the first.
const ROUNDS: [f64; 5] = [0.01, 0.03, 0.06, 0.1, 0.2];
/// A round also waits until the time lost in trials is at most this share of all.
const LOST_SHARE: f64 = 0.25;
/// A search serves launches down to this share of its own subject's size.
const SMALLEST_SHARE: f64 = 0.25;
const MOST_THREADS: usize = 8;

static JOBS: AtomicUsize = AtomicUsize::new(0);

pub fn is_compiling() -> bool {
    JOBS.load(Relaxed) > 0
}

/// Runs a job on a thread that gives way to all others, unless its tuner has gone by then.
fn in_background(tuner: &Arc<Tuner>, job: impl FnOnce(&Arc<Tuner>) + Send + 'static) {
    static POOL: LazyLock<Option<ThreadPool>> = LazyLock::new(|| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let pool =
            ThreadPoolBuilder::new().num_threads((cores / 2).clamp(1, MOST_THREADS)).stack_size(limits::STACK_BYTES);
        pool.thread_name(|_| "lapilli-tuner".into()).start_handler(|_| _ = rustix::process::nice(10)).build().ok()
    });
    let (Some(pool), tuner) = (&*POOL, Arc::downgrade(tuner)) else { return };
    JOBS.fetch_add(1, Relaxed);
    pool.spawn_fifo(move || {
        let _no_exit = compiler_thread::delay_exit();
        if let Some(tuner) = tuner.upgrade() {
            job(&tuner);
        }
        EVENTS.fetch_add(1, Relaxed);
        JOBS.fetch_sub(1, Relaxed);
    });
}

/// A candidate that the compiler or the driver fails on is only left out, since the launches have code that works.
fn attempt<T>(work: impl FnOnce() -> Option<T>) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok()?
}

/// The launch for which candidates are compiled.
#[derive(Clone)]
pub struct Subject {
    pub context: Arc<Context>,
    /// The variant that it has without tuning.
    first: Arc<Program>,
    geometry: Geometry,
    launch: Launch,
    work: f64,
}

impl Subject {
    /// Takes a launch that is arranged plainly.
    pub fn new(
        context: &Arc<Context>,
        first: &Arc<Program>,
        geometry: &Geometry,
        launch: &Launch,
        work: f64,
    ) -> Subject {
        Subject { context: context.clone(), first: first.clone(), geometry: *geometry, launch: launch.clone(), work }
    }

    /// The name of its choice on disk. Scalars are left out, since they may change from one launch to the next.
    fn key(&self) -> Fingerprint {
        let arrays = self.launch.arguments.iter().filter_map(|argument| match argument {
            Argument::Array(array) => Some((&array.shape, &array.strides)),
            _ => None,
        });
        let described = format!("choice {:?} {:?}", self.geometry, Vec::from_iter(arrays));
        blake3::keyed_hash(&self.first.variant.fingerprint(), described.as_bytes()).into()
    }

    pub fn stored_winner(&self, tuner: &Tuner) -> Option<Arc<Program>> {
        self.compile(tuner, serde_json::from_slice(&disk::load(&self.key())?).ok()?, |_| true)
    }

    /// Gives nothing if the schedule comes to code for which `is_new` is false.
    fn compile(
        &self,
        tuner: &Tuner,
        schedule: Schedule,
        is_new: impl FnOnce((Fingerprint, Tiling)) -> bool,
    ) -> Option<Arc<Program>> {
        attempt(|| {
            let (variant, stats) = (
                lapilli_compiler::compile(&tuner.typed, Some(&self.launch), schedule).ok()?,
                &mut BuildStats::default(),
            );
            let group = variant.tiling.group_for(self.launch.global, self.geometry.grid.ndim(), &tuner.typed.target);
            let shape = Tiling {
                group: Some(group).filter(|_| variant.tiling != Tiling::PLAIN),
                row: 0,
                items: 0,
                ..variant.tiling
            };
            is_new((variant.fingerprint(), shape)).then_some(())?;
            let ready = Program::of(variant, stats).ok()?.build(
                Some(&self.context),
                &self.geometry,
                &mut self.launch.clone(),
                0,
                stats,
            );
            Some(ready.ok()?.program)
        })
    }
}

pub struct Search {
    pub id: u32,
    subject: Arc<Subject>,
    fixed: Fixed,
    contest: Contest<Arc<Program>>,
    /// None until the kernel has been analysed, and again once the search is over.
    choices: Option<Choices>,
    tried: FxHashSet<Schedule>,
    compiled: FxHashSet<(Fingerprint, Tiling)>,
    /// The jobs of this round that have not finished.
    jobs: usize,
    rounds: usize,
    /// The best candidate when this round began, and the last whose schedule was stored.
    incumbent: usize,
    stored: Option<usize>,
}

impl Search {
    fn new(id: u32, subject: Subject, fixed: Fixed, first: Arc<Program>) -> Search {
        let (choices, tried, compiled, jobs, rounds, incumbent, stored) = Default::default();
        let (subject, contest) = (Arc::new(subject), Contest::new(first));
        Search { id, subject, fixed, contest, choices, tried, compiled, jobs, rounds, incumbent, stored }
    }

    pub fn recalled(id: u32, subject: Subject, winner: Arc<Program>) -> Search {
        let mut search = Search::new(id, subject, winner.variant.schedule.fixed, winner);
        search.contest.withdraw(0);
        search.stored = Some(0);
        search
    }

    pub fn start(tuner: &Arc<Tuner>, id: u32, subject: Subject, fixed: Fixed) -> Search {
        let first = subject.first.clone();
        let search = Search { jobs: 1, ..Search::new(id, subject, fixed, first) };
        let subject = search.subject.clone();
        in_background(tuner, move |tuner| {
            let winner = subject.stored_winner(tuner).filter(|winner| winner.variant.schedule.fixed == fixed);
            let choices = attempt(|| Choices::of(&tuner.typed, &subject.launch, fixed).ok());
            with_search(tuner, id, |search| match (winner, choices) {
                (Some(winner), _) => *search = Search::recalled(id, Subject::clone(&subject), winner),
                (None, choices) => {
                    (search.jobs, search.choices) = (0, choices.clone());
                    search.compile_round(tuner, choices.map_or(Vec::new(), |choices| choices.proposals()));
                }
            });
        });
        search
    }

    fn compile_round(&mut self, tuner: &Arc<Tuner>, schedules: Vec<Schedule>) {
        let is_first_round = self.tried.is_empty();
        self.incumbent = self.contest.best;
        for (position, schedule) in schedules.into_iter().filter(|&schedule| self.tried.insert(schedule)).enumerate() {
            let (id, subject) = (self.id, self.subject.clone());
            self.jobs += 1;
            in_background(tuner, move |tuner| {
                let is_new = |code| with_search(tuner, id, |search| search.compiled.insert(code)).unwrap_or(false);
                let program = subject.compile(tuner, schedule, is_new);
                with_search(tuner, id, |search| {
                    search.jobs -= 1;
                    let index = program.map(|program| search.contest.enter(program));
                    // Long launches may all be queued before any trial ends, and should then get the best guess.
                    if let Some(index) = index.filter(|_| is_first_round && position == 0 && search.contest.best == 0) {
                        search.contest.favour(index);
                    }
                });
            });
        }
    }

    /// Takes a launch that is arranged plainly.
    pub fn covers(&self, tuner: &Tuner, launch: &Launch, work: f64) -> bool {
        let mut pairs = (0..).zip(tuner.values(launch).zip(tuner.values(&self.subject.launch)));
        work >= SMALLEST_SHARE * self.subject.work && pairs.all(|(bit, (a, b))| a == b || self.fixed >> bit & 1 == 0)
    }

    /// Whether it has no use for timings at present.
    pub fn is_idle(&self) -> bool {
        self.jobs == 0 && self.contest.is_decided() && self.choices.is_none()
    }

    /// The code for a launch, and the candidate's index if it is to be timed. `ready` fails for code that does not fit.
    pub fn serve(
        &mut self,
        tuner: &Arc<Tuner>,
        work: f64,
        may_time: bool,
        mut ready: impl FnMut(&Arc<Program>) -> Option<Ready>,
    ) -> Option<(Ready, Option<usize>)> {
        if !self.is_idle() {
            EVENTS.fetch_add(1, Relaxed);
            self.contest.spent += self.contest.best_rate().unwrap_or(0.0) * work;
            self.advance(tuner);
            if let Some(index) = may_time.then(|| self.contest.start_trial()).flatten() {
                match ready(&self.contest.candidates[index].code) {
                    Some(ready) => return Some((ready, Some(index))),
                    None => self.contest.withdraw(index),
                }
            }
        }
        Some((ready(&self.contest.candidates[self.contest.best].code)?, None))
    }

    pub fn conclude(&mut self, tuner: &Arc<Tuner>, index: usize, rate: Option<f64>, work: f64) {
        match rate {
            Some(rate) => self.contest.finish(index, rate, work),
            None => self.contest.abandon(index),
        }
        self.advance(tuner);
    }

    /// Once a round is decided, stores its winner, and then ends the search or starts the next round when that is due.
    fn advance(&mut self, tuner: &Arc<Tuner>) {
        if self.jobs > 0 || !self.contest.is_decided() {
            return;
        }
        let Contest { best, spent, lost, .. } = self.contest;
        let schedule = Schedule { fixed: self.fixed, ..self.contest.candidates[best].code.variant.schedule };
        if self.stored.replace(best) != Some(best) {
            let subject = self.subject.clone();
            in_background(tuner, move |_| {
                drop(serde_json::to_vec(&schedule).map(|text| disk::store(&subject.key(), &text)))
            });
        }
        let has_improved = self.rounds == 0 || best != self.incumbent;
        match (&self.choices, ROUNDS.get(self.rounds).filter(|_| has_improved && schedule.is_thorough)) {
            (Some(choices), Some(&due)) if spent >= due && lost <= LOST_SHARE * spent => {
                let neighbours = choices.neighbours(schedule);
                self.rounds += 1;
                self.contest.reopen();
                self.compile_round(tuner, neighbours);
            }
            (_, Some(_)) => {}
            (_, None) => self.choices = None,
        }
    }

    /// None unless the program is one of its candidates.
    pub fn measured(&self, program: &Arc<Program>) -> Option<Vec<Measured>> {
        let candidates = &self.contest.candidates;
        let measured = candidates.iter().enumerate().filter_map(|(index, own)| {
            let (schedule, is_chosen) = (own.code.variant.schedule, index == self.contest.best);
            Some(Measured { schedule, seconds: own.rate? * self.subject.work, is_chosen })
        });
        candidates.iter().any(|own| Arc::ptr_eq(&own.code, program)).then(|| measured.collect())
    }
}

fn with_search<T>(tuner: &Tuner, id: u32, work: impl FnOnce(&mut Search) -> T) -> Option<T> {
    tuner.state.lock().searches.iter_mut().find(|search| search.id == id).map(work)
}

//! Checks the tuner's decisions on made-up timings.

use super::contest::Contest;
use super::usage::Usage;

/// Runs trials until the contest is decided, and returns how many each candidate had.
fn decide(contest: &mut Contest<f64>, mut noise: impl FnMut() -> f64) -> Vec<usize> {
    let mut trials = vec![0; contest.candidates.len()];
    while let Some(index) = contest.start_trial() {
        trials[index] += 1;
        contest.finish(index, contest.candidates[index].code * noise(), 1.0);
    }
    assert!(contest.is_decided());
    trials
}

fn contest_of(rates: &[f64]) -> Contest<f64> {
    let mut contest = Contest::new(rates[0]);
    rates[1..].iter().for_each(|&rate| _ = contest.enter(rate));
    contest
}

#[test]
fn the_fastest_wins_and_the_slowest_drops_out_first() {
    let mut contest = contest_of(&[1.0, 0.5, 5.0, 0.55]);
    assert_eq!(decide(&mut contest, || 1.0), [2, 5, 1, 3]);
    assert_eq!(contest.best, 1);
}

#[test]
fn a_gain_within_the_noise_does_not_replace_the_best() {
    let mut contest = contest_of(&[1.0, 0.995]);
    decide(&mut contest, || 1.0);
    assert_eq!(contest.best, 0);
}

#[test]
fn noisy_timings_choose_a_candidate_near_the_fastest() {
    let mut rng = fastrand::Rng::with_seed(0);
    for _ in 0..1000 {
        let rates: Vec<_> = (0..rng.usize(1..20)).map(|_| 1.0 + 3.0 * rng.f64()).collect();
        let mut contest = contest_of(&rates);
        decide(&mut contest, || 1.0 + 0.1 * rng.f64());
        assert!(rates.iter().all(|rate| rates[contest.best] < 1.12 * rate), "{rates:?}");
    }
}

#[test]
fn a_trial_that_never_ran_is_offered_again_unless_it_is_withdrawn() {
    let mut contest = contest_of(&[1.0]);
    assert_eq!((contest.start_trial(), contest.start_trial()), (Some(0), None));
    contest.abandon(0);
    assert_eq!(contest.start_trial(), Some(0));
    contest.withdraw(0);
    assert!(contest.start_trial().is_none() && contest.is_decided());
}

#[test]
fn a_guess_gives_way_once_it_measures_slower() {
    let mut contest = contest_of(&[1.0, 1.5]);
    contest.favour(1);
    decide(&mut contest, || 1.0);
    assert_eq!(contest.best, 0);
    let guess = contest.enter(0.5);
    contest.favour(guess);
    contest.withdraw(guess);
    assert_eq!(contest.best, 0, "or once it turns out not to fit");
}

/// Notes launches that each take this many seconds, and returns how many of them were timed.
fn launch(usage: &mut Usage, launches: u64, seconds: f64, inputs: impl Fn(u64) -> [u64; 3]) -> usize {
    let is_timed = |&number: &u64| {
        let is_timed = usage.note(inputs(number).into_iter(), 1.0);
        usage.is_timing = false;
        usage.timed(seconds);
        is_timed
    };
    (0..launches).filter(is_timed).count()
}

#[test]
fn few_launches_are_timed() {
    assert!(launch(&mut Usage::default(), 100_000, 1e-6, |_| [0; 3]) < 500);
}

#[test]
fn tuning_waits_for_launches_that_will_repay_it() {
    let is_repaid = |launches, seconds| {
        let mut usage = Usage::default();
        launch(&mut usage, launches, seconds, |_| [0; 3]);
        usage.has_taken(2e-3)
    };
    assert!(is_repaid(30, 1e-4) && !is_repaid(10, 1e-4));
    assert!(is_repaid(1, 0.1) && !is_repaid(1, 0.01), "a single launch may be the only one");
    assert!(!is_repaid(100_000, 1e-6), "these cost little more than their overhead");
}

#[test]
fn only_inputs_that_have_stopped_changing_are_fixed() {
    let mut usage = Usage::default();
    launch(&mut usage, 100, 1e-4, |number| [7, number, number.min(3)]);
    assert_eq!(usage.steady_inputs(), 0b101);
}

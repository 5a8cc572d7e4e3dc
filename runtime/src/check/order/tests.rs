//! Checks which accesses releases and acquires order, by example and against explicit happens-before sets.

use std::collections::BTreeSet;

use super::*;

const RELAXED: Ordering = Ordering { acquire: false, release: false, scope: Scope::Device };
const ACQUIRE: Ordering = Ordering { acquire: true, ..RELAXED };
const RELEASE: Ordering = Ordering { release: true, ..RELAXED };
const FLAG: u64 = 0;
const OTHER_FLAG: u64 = 8;

/// Drives a [`SyncOrder`] as a watcher does, one group after another.
struct Run {
    order: SyncOrder,
    now: Moment,
}

impl Run {
    fn new() -> Run {
        Run { order: SyncOrder::default(), now: Moment { group: 0, time: 1, barrier: 1 } }
    }

    fn access(&self, item: usize) -> AccessRecord {
        AccessRecord::new(self.now.group, item, self.now.time, 0, Touch::Write)
    }

    fn atomic(&mut self, item: usize, location: u64, touch: Touch, ordering: Ordering) {
        self.order.before_atomic(item, location, touch, ordering, self.now);
        self.now.time += 1;
        self.order.after_atomic(item, location, touch, ordering, self.now);
    }

    fn store(&mut self, item: usize, location: u64, ordering: Ordering) {
        self.atomic(item, location, Touch::AtomicWrite, ordering);
    }

    fn load(&mut self, item: usize, location: u64, ordering: Ordering) {
        self.atomic(item, location, Touch::AtomicRead, ordering);
    }

    fn fence(&mut self, item: usize, ordering: Ordering) {
        self.now.time += 1;
        self.order.fence(item, ordering, self.now);
    }

    fn barrier(&mut self, scope: Scope) {
        self.now = Moment { time: self.now.time + 1, barrier: self.now.time + 1, ..self.now };
        self.order.barrier(scope, self.now);
    }

    fn next_group(&mut self) {
        self.now = Moment { group: self.now.group + 1, time: self.now.time + 1, barrier: self.now.time + 1 };
        self.order.begin_group();
    }

    fn sees(&self, item: usize, access: AccessRecord) -> bool {
        self.order.orders(access, item, self.now.group)
    }
}

#[test]
fn a_flag_orders_only_with_both_a_release_and_an_acquire_in_scope() {
    let scopes = [Scope::Group, Scope::Device];
    let either =
        |strong: Ordering| scopes.map(|scope| [RELAXED, strong].map(|base| Ordering { scope, ..base })).concat();
    for store in either(RELEASE) {
        for load in either(ACQUIRE) {
            for crosses_groups in [false, true] {
                let mut run = Run::new();
                let data = run.access(0);
                run.store(0, FLAG, store);
                if crosses_groups {
                    run.next_group();
                }
                run.load(1, FLAG, load);
                let is_in_scope = !crosses_groups || store.scope.min(load.scope) == Scope::Device;
                assert_eq!(run.sees(1, data), store.release && load.acquire && is_in_scope, "{store:?} {load:?}");
            }
        }
    }
}

#[test]
fn a_release_covers_only_its_own_earlier_accesses() {
    let mut run = Run::new();
    let (before, neighbour) = (run.access(0), run.access(1));
    run.store(0, FLAG, RELEASE);
    let after = run.access(0);
    run.load(2, FLAG, ACQUIRE);
    assert_eq!([before, neighbour, after].map(|access| run.sees(2, access)), [true, false, false]);
}

#[test]
fn an_acquire_sees_neither_later_releases_nor_other_locations() {
    let mut run = Run::new();
    let data = run.access(0);
    run.store(2, FLAG, RELEASE);
    run.load(1, FLAG, ACQUIRE);
    run.store(0, FLAG, RELEASE);
    run.load(1, OTHER_FLAG, ACQUIRE);
    assert!(!run.sees(1, data));
}

#[test]
fn order_is_transitive_across_locations() {
    let mut run = Run::new();
    let data = run.access(0);
    run.store(0, FLAG, RELEASE);
    run.next_group();
    run.load(0, FLAG, ACQUIRE);
    run.store(0, OTHER_FLAG, RELEASE);
    run.next_group();
    assert!(!run.sees(0, data));
    run.load(0, OTHER_FLAG, ACQUIRE);
    assert!(run.sees(0, data) && !run.sees(1, data));
}

#[test]
fn fences_give_order_to_relaxed_atomics() {
    let mut run = Run::new();
    let before = run.access(0);
    run.fence(0, RELEASE);
    let after = run.access(0);
    run.store(0, FLAG, RELAXED);
    run.next_group();
    run.load(0, FLAG, RELAXED);
    assert!(!run.sees(0, before));
    run.fence(0, ACQUIRE);
    assert!(run.sees(0, before) && !run.sees(0, after));
}

#[test]
fn after_a_barrier_one_work_item_publishes_what_another_fenced() {
    let mut run = Run::new();
    let (fenced, unfenced) = (run.access(1), run.access(2));
    run.fence(1, RELEASE);
    run.barrier(Scope::Group);
    run.store(0, FLAG, RELAXED);
    run.next_group();
    run.load(0, FLAG, ACQUIRE);
    assert!(run.sees(0, fenced) && !run.sees(0, unfenced));
}

#[test]
fn only_a_device_barrier_acts_as_a_fence_between_groups() {
    for scope in [Scope::Group, Scope::Device] {
        let mut run = Run::new();
        let data = run.access(1);
        run.barrier(scope);
        run.store(0, FLAG, RELAXED);
        run.next_group();
        run.load(0, FLAG, RELAXED);
        run.barrier(scope);
        assert_eq!(run.sees(1, data), scope == Scope::Device);
    }
}

/// The reference keeps, for each work-item and location, the full set of the accesses that it is ordered after.
#[test]
fn random_programs_agree_with_explicit_happens_before_sets() {
    const ITEMS: usize = 3;
    const LOCATIONS: usize = 3;

    let mut ordered_across_groups = 0;
    for seed in 0..3000 {
        let (mut rng, mut run, mut accesses) = (fastrand::Rng::with_seed(seed), Run::new(), Vec::new());
        let mut known: [BTreeSet<usize>; ITEMS] = Default::default();
        let [mut to_group, mut to_device]: [[BTreeSet<usize>; LOCATIONS]; 2] = Default::default();
        for step in 0..40 {
            let (item, location) = (rng.usize(..ITEMS), rng.usize(..LOCATIONS));
            match rng.u32(..16) {
                0 => {
                    run.next_group();
                    (known, to_group) = Default::default();
                }
                1 => {
                    run.barrier(Scope::Group);
                    known = std::array::from_fn(|_| known.iter().flatten().copied().collect());
                }
                2..6 => {
                    known[item].insert(accesses.len());
                    accesses.push(run.access(item));
                }
                _ => {
                    let scope = if rng.u32(..3) == 0 { Scope::Group } else { Scope::Device };
                    let ordering = Ordering { acquire: rng.bool(), release: rng.bool(), scope };
                    run.atomic(item, location as u64, Touch::AtomicUpdate, ordering);
                    let mut channels = [&mut to_group[location], &mut to_device[location]];
                    let channels = &mut channels[..if scope == Scope::Device { 2 } else { 1 }];
                    if ordering.acquire {
                        known[item].extend(channels.iter().flat_map(|channel| channel.iter()));
                    }
                    if ordering.release {
                        channels.iter_mut().for_each(|channel| channel.extend(&known[item]));
                    }
                }
            }
            for (index, &access) in accesses.iter().enumerate() {
                let is_own_group = access.group() == run.now.group;
                // The watcher handles program order and barriers before it asks.
                if !is_own_group || access.local() != item && access.time() >= run.now.barrier {
                    let expected = known[item].contains(&index);
                    assert_eq!(run.sees(item, access), expected, "seed {seed}, step {step}, access {index}");
                    ordered_across_groups += usize::from(expected && !is_own_group);
                }
            }
        }
    }
    assert!(ordered_across_groups > 1000);
}

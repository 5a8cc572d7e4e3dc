//! The order that releases and acquires give.
//!
//! A work-item that acquires an atomic's location comes after every release to that location so far. So it need only
//! remember the location and the time, however many work-items have passed through it.

use std::collections::VecDeque;
use std::rc::Rc;

use lapilli_compiler::ir::{Ordering, Scope};
use lapilli_compiler::watch::{Action, Event, Touch};
use rustc_hash::FxHashMap;

use super::shadow::Mark;

/// A location, and the group that acquired it if its scope was no wider.
type Channel = (u64, Option<u64>);

/// When each channel was last acquired.
type Known = FxHashMap<Channel, u64>;

/// What a release makes visible: the work-item's own accesses so far, its group's up to a barrier, and what it knew.
#[derive(Clone)]
struct Snapshot {
    local: Option<usize>,
    time: u64,
    barrier: u64,
    is_wide: bool,
    known: Rc<Known>,
}

struct Release {
    time: u64,
    group: u64,
    snapshot: Snapshot,
}

/// Of a work-item, or since its barriers, of a whole group.
#[derive(Default)]
struct Knowledge {
    known: Known,
    /// What relaxed atomics have read, which an acquiring fence makes known.
    pending: Known,
    /// What the last releasing fence leaves for relaxed atomics to publish.
    fenced: Option<Snapshot>,
}

#[derive(Default)]
struct Location {
    by_group: FxHashMap<u64, Vec<Release>>,
    /// The releases that pass on what was acquired elsewhere.
    relaying: Vec<Release>,
}

/// A work-item, and where its group has got to.
#[derive(Clone, Copy)]
pub struct Moment {
    pub group: u64,
    pub time: u64,
    pub barrier: u64,
}

#[derive(Default)]
pub struct Order {
    items: FxHashMap<usize, Knowledge>,
    group: Knowledge,
    locations: FxHashMap<u64, Location>,
}

/// Roughly the memory that one release takes.
pub const RELEASE_BYTES: usize = 2 * size_of::<Release>();

pub fn is_needed(events: &[Event]) -> bool {
    let orders = |event: &Event| match event.action {
        Action::Access(.., ordering) | Action::Fence(ordering) => !ordering.is_relaxed(),
        Action::Barrier(scope) => scope == Scope::Device,
    };
    events.iter().any(orders)
        && events.iter().any(|event| matches!(event.action, Action::Access(_, touch, _) if touch.is_atomic()))
}

fn learn(known: &mut Known, more: impl IntoIterator<Item = (Channel, u64)>) {
    for (channel, time) in more {
        let own = known.entry(channel).or_default();
        *own = time.max(*own);
    }
}

/// What a fence of some scope makes of these.
fn within(pending: &Known, scope: Scope, group: u64) -> impl Iterator<Item = (Channel, u64)> {
    let narrow = (scope < Scope::Device).then_some(group);
    pending.iter().map(move |(&(location, limit), &time)| ((location, limit.or(narrow)), time))
}

impl Order {
    pub fn begin_group(&mut self) {
        self.items.clear();
        self.group = Knowledge::default();
    }

    /// `at` is just after the barrier.
    pub fn barrier(&mut self, scope: Scope, at: Moment) {
        let mut is_fenced = scope == Scope::Device;
        for (_, own) in self.items.drain() {
            learn(&mut self.group.known, own.known);
            learn(&mut self.group.pending, own.pending);
            is_fenced |= own.fenced.is_some_and(|fence| fence.is_wide);
        }
        learn(&mut self.group.known, within(&self.group.pending, scope, at.group));
        if is_fenced {
            let known = Rc::new(self.group.known.clone());
            self.group.fenced =
                Some(Snapshot { local: None, time: at.time, barrier: at.barrier, is_wide: true, known });
        }
    }

    /// `at` is later than all of the work-item's accesses.
    pub fn fence(&mut self, local: usize, ordering: Ordering, at: Moment) {
        let own = self.items.entry(local).or_default();
        if ordering.acquire {
            let read = within(&own.pending, ordering.scope, at.group);
            learn(&mut own.known, read.chain(within(&self.group.pending, ordering.scope, at.group)));
        }
        if ordering.release {
            let fenced = self.snapshot(local, ordering.scope, at);
            self.items.entry(local).or_default().fenced = Some(fenced);
        }
    }

    fn snapshot(&self, local: usize, scope: Scope, at: Moment) -> Snapshot {
        let mut known = self.group.known.clone();
        learn(&mut known, self.items.get(&local).into_iter().flat_map(|own| own.known.clone()));
        let is_wide = scope == Scope::Device;
        Snapshot { local: Some(local), time: at.time, barrier: at.barrier, is_wide, known: Rc::new(known) }
    }

    pub fn before_atomic(&mut self, local: usize, location: u64, touch: Touch, ordering: Ordering, at: Moment) {
        if touch.reads() && self.locations.contains_key(&location) {
            let own = self.items.entry(local).or_default();
            let channel = (location, (ordering.scope < Scope::Device).then_some(at.group));
            if ordering.acquire { &mut own.known } else { &mut own.pending }.insert(channel, at.time);
        }
    }

    /// Gives the number of releases that it made. `at` is later than the atomic's own access.
    pub fn after_atomic(&mut self, local: usize, location: u64, touch: Touch, ordering: Ordering, at: Moment) -> usize {
        if !touch.writes() {
            return 0;
        }
        let own = ordering.release.then(|| self.snapshot(local, ordering.scope, at));
        let fenced = self.items.get(&local).and_then(|own| own.fenced.clone());
        let mut made = 0;
        for mut snapshot in [own, fenced, self.group.fenced.clone()].into_iter().flatten() {
            snapshot.is_wide &= ordering.scope == Scope::Device;
            let (released, time, group) = (self.locations.entry(location).or_default(), at.time, at.group);
            if snapshot.known.keys().any(|channel| channel.0 != location) {
                released.relaying.push(Release { time, group, snapshot: snapshot.clone() });
            }
            released.by_group.entry(group).or_default().push(Release { time, group, snapshot });
            made += 1;
        }
        made
    }

    /// Whether a chain of releases and acquires leads from an access to a work-item of the running group.
    pub fn leads(&self, from: Mark, local: usize, group: u64) -> bool {
        let own = self.items.get(&local).into_iter().flat_map(|own| &own.known);
        let mut queue: VecDeque<_> =
            own.chain(&self.group.known).map(|(&channel, &time)| (channel, time, group)).collect();
        let (mut relays, mut seen) = (VecDeque::new(), FxHashMap::default());
        loop {
            // The chain is nearly always one link, so the longer ones are tried last.
            while let Some(((location, limit), time, acquirer)) = queue.pop_front() {
                let reaches =
                    move |release: &&Release| release.group == acquirer || release.snapshot.is_wide && limit.is_none();
                let Some(released) = self.locations.get(&location) else { continue };
                let since = seen.entry((location, limit, acquirer)).or_insert(from.time());
                let times = (std::mem::replace(since, time.max(*since)), time);
                let own = released.by_group.get(&from.group()).map_or(&[][..], |own| between(own, times));
                if own.iter().filter(reaches).any(|release| release.snapshot.covers(from)) {
                    return true;
                }
                relays.push_back(between(&released.relaying, times).iter().filter(reaches));
            }
            let Some(relaying) = relays.pop_front() else { return false };
            for release in relaying {
                queue.extend(release.snapshot.known.iter().map(|(&channel, &time)| (channel, time, release.group)));
            }
        }
    }
}

/// Those after the first time, up to the second.
fn between(releases: &[Release], (after, until): (u64, u64)) -> &[Release] {
    let [start, end] = [after, until.max(after)].map(|time| releases.partition_point(|release| release.time <= time));
    &releases[start..end]
}

impl Snapshot {
    fn covers(&self, access: Mark) -> bool {
        access.time() < self.barrier || self.local == Some(access.local()) && access.time() < self.time
    }
}

//! Tracks the happens-before order that releases, acquires and subgroup barriers create.
//!
//! An acquire of a location is ordered after every earlier release to that location. So instead of a vector clock, a
//! work-item only records the location and the time, however many work-items have released to it. [`SyncOrder::orders`]
//! follows those records backwards when two accesses conflict.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use lapilli_compiler::abi::watch::{Action, Event, Touch};
use lapilli_compiler::ir::{Ordering, Scope};
use rustc_hash::FxHashMap;

use super::shadow::AccessRecord;

/// An atomic's location, and the acquiring group if the acquire's scope was narrower than the device.
type Channel = (u64, Option<u64>);

/// Each acquire that saw a new release, with the time of the latest release that it saw.
type Log = Rc<RefCell<Vec<(Channel, u64)>>>;

/// Each of these work-items' accesses before the paired time. They are sorted by work-item.
type Accesses = Rc<[(usize, u64)]>;

/// What has been acquired. The log is append-only, so a length identifies its state at any earlier time.
#[derive(Default)]
struct Known {
    latest: FxHashMap<Channel, u64>,
    log: Log,
}

/// What a release makes visible.
#[derive(Clone)]
struct Snapshot {
    /// The release covers all of the group's accesses before this time.
    barrier: u64,
    /// It also covers these.
    items: Accesses,
    /// What the releaser had acquired, as prefixes of logs. The release passes that on.
    known: Rc<[(Log, usize)]>,
    is_device_scope: bool,
}

struct Release {
    time: u64,
    group: u64,
    snapshot: Snapshot,
}

/// The synchronisation state of one work-item, or the state that barriers have shared with the whole group.
#[derive(Default)]
struct SyncState {
    known: Known,
    /// The releases that relaxed atomics have read from. A later acquire fence acquires them.
    pending: FxHashMap<Channel, u64>,
    /// The snapshot of the last release fence. A later relaxed atomic write publishes it.
    fenced: Option<Snapshot>,
    /// What subgroup barriers have ordered before the work-item.
    met: Accesses,
}

#[derive(Default)]
struct Location {
    last_release: u64,
    by_group: FxHashMap<u64, Vec<Release>>,
    /// The releases that pass on something that was acquired at another location.
    relaying: Vec<Release>,
    /// The releases that pass on only what was acquired at this location. At device scope they add nothing, since an
    /// acquire sees the earlier releases directly. They are kept apart so that a busy counter is quick to search.
    repeating: Vec<Release>,
    has_narrow_release: bool,
}

/// The running group, the current time, and the time of the group's last barrier.
#[derive(Clone, Copy)]
pub struct Moment {
    pub group: u64,
    pub time: u64,
    pub barrier: u64,
}

#[derive(Default)]
pub struct SyncOrder {
    items: FxHashMap<usize, SyncState>,
    group: SyncState,
    locations: FxHashMap<u64, Location>,
}

/// An estimate of the memory for one release and its acquires.
pub const RELEASE_BYTES: usize = 8 * size_of::<Release>();

/// Whether a kernel has a subgroup barrier, or can synchronise through atomics: it has an atomic, and an operation with
/// an ordering.
pub fn is_needed(events: &[Event]) -> bool {
    let orders = |event: &Event| match event.action {
        Action::Access(.., ordering) | Action::Fence(ordering) => !ordering.is_relaxed(),
        Action::Barrier(scope) => scope == Scope::Device,
        Action::SubgroupBarrier | Action::Declare(..) | Action::Work(_) => false,
    };
    let is_atomic = |event: &Event| matches!(event.action, Action::Access(_, touch, _) if touch.is_atomic());
    events.iter().any(orders) && events.iter().any(is_atomic)
        || events.iter().any(|event| matches!(event.action, Action::SubgroupBarrier))
}

/// The latest time of each work-item.
fn union(accesses: impl Iterator<Item = (usize, u64)>) -> Accesses {
    let mut all: Vec<_> = accesses.collect();
    all.sort_unstable_by_key(|&(item, time)| (item, std::cmp::Reverse(time)));
    all.dedup_by_key(|access| access.0);
    all.into()
}

/// The time before which a work-item's accesses are included, if it is listed.
fn time_in(accesses: &Accesses, local: usize) -> Option<u64> {
    accesses.binary_search_by_key(&local, |item| item.0).ok().map(|index| accesses[index].1)
}

impl SyncState {
    /// Takes on what another work-item has acquired or has read.
    fn learn_from(&mut self, other: &SyncState) {
        self.known.learn(other.known.latest.iter().map(|(&channel, &time)| (channel, time)));
        for (&channel, &time) in &other.pending {
            self.pending.entry(channel).and_modify(|latest| *latest = time.max(*latest)).or_insert(time);
        }
    }
}

impl Known {
    fn learn(&mut self, more: impl IntoIterator<Item = (Channel, u64)>) {
        for (channel, time) in more {
            let latest = self.latest.entry(channel).or_default();
            if time > *latest {
                *latest = time;
                self.log.borrow_mut().push((channel, time));
            }
        }
    }

    fn so_far(&self) -> (Log, usize) {
        (self.log.clone(), self.log.borrow().len())
    }
}

/// The pending reads as a fence of this scope acquires them. A narrower scope limits them to the group.
fn within(pending: &FxHashMap<Channel, u64>, scope: Scope, group: u64) -> impl Iterator<Item = (Channel, u64)> {
    let narrow = (scope < Scope::Device).then_some(group);
    pending.iter().map(move |(&(location, limit), &time)| ((location, limit.or(narrow)), time))
}

impl SyncOrder {
    pub fn begin_group(&mut self) {
        self.items.clear();
        self.group = SyncState::default();
    }

    /// Shares every work-item's state with the group, so any of them can publish what another has fenced. `at` is the
    /// time just after the barrier.
    pub fn barrier(&mut self, scope: Scope, at: Moment) {
        let (group, mut fences) = (&mut self.group, Vec::new());
        for (_, own) in self.items.drain() {
            group.learn_from(&own);
            fences.extend(own.fenced.filter(|fence| fence.is_device_scope));
        }
        if scope == Scope::Device {
            group.known.learn(std::mem::take(&mut group.pending));
            let known = [group.known.so_far()].into();
            group.fenced = Some(Snapshot { barrier: at.barrier, items: [].into(), known, is_device_scope: true });
        } else if let Some(fenced) = Snapshot::merged(&fences) {
            group.fenced = Some(fenced);
        }
    }

    /// Shares the state of some work-items among them, and orders their accesses before `at`.
    pub fn subgroup_barrier(&mut self, locals: &[usize], at: Moment) {
        let (mut all, mut fences, mut earlier) = (SyncState::default(), Vec::<Snapshot>::new(), Vec::<Accesses>::new());
        for own in locals.iter().filter_map(|local| self.items.get(local)) {
            all.learn_from(own);
            // Work-items that met at the last barrier still hold the same lists, which need merging only once.
            let is_new = |fence: &&Snapshot| !fences.iter().any(|other| Rc::ptr_eq(&other.items, &fence.items));
            fences.extend(own.fenced.as_ref().filter(|fence| fence.is_device_scope).filter(is_new).cloned());
            if !earlier.iter().any(|other| Rc::ptr_eq(other, &own.met)) {
                earlier.push(own.met.clone());
            }
        }
        let before = earlier.iter().flat_map(|met| met.iter().copied());
        let (met, fenced) =
            (union(locals.iter().map(|&local| (local, at.time)).chain(before)), Snapshot::merged(&fences));
        for &local in locals {
            let own = self.items.entry(local).or_default();
            own.learn_from(&all);
            (own.met, own.fenced) = (met.clone(), fenced.clone().or(own.fenced.take()));
        }
    }

    /// Records a fence. `at` must be later than all of the work-item's accesses.
    pub fn fence(&mut self, local: usize, ordering: Ordering, at: Moment) {
        let own = self.items.entry(local).or_default();
        if ordering.acquire {
            let read = within(&own.pending, ordering.scope, at.group);
            own.known.learn(read.chain(within(&self.group.pending, ordering.scope, at.group)));
            own.pending.retain(|_, _| ordering.scope < Scope::Device);
        }
        if ordering.release {
            let fenced = self.snapshot(local, ordering.scope, at);
            self.items.entry(local).or_default().fenced = Some(fenced);
        }
    }

    fn known_to(&self, local: usize) -> impl Iterator<Item = (Log, usize)> {
        let logs = self.items.get(&local).into_iter().chain([&self.group]).map(|own| own.known.so_far());
        logs.filter(|log| log.1 > 0)
    }

    fn snapshot(&self, local: usize, scope: Scope, at: Moment) -> Snapshot {
        let met = self.items.get(&local).into_iter().flat_map(|own| own.met.iter().copied());
        let (items, known) = (union(met.chain([(local, at.time)])), self.known_to(local).collect());
        Snapshot { barrier: at.barrier, items, known, is_device_scope: scope == Scope::Device }
    }

    /// Records the acquiring half of an atomic.
    pub fn before_atomic(&mut self, local: usize, location: u64, touch: Touch, ordering: Ordering, at: Moment) {
        let Some(released) = self.locations.get(&location).filter(|_| touch.reads()) else { return };
        let own = self.items.entry(local).or_default();
        let read = [((location, (ordering.scope < Scope::Device).then_some(at.group)), released.last_release)];
        if ordering.acquire { own.known.learn(read) } else { own.pending.extend(read) }
    }

    /// Records the releasing half of an atomic, and returns the number of releases made. `at` must be later than the
    /// atomic's own access.
    pub fn after_atomic(&mut self, local: usize, location: u64, touch: Touch, ordering: Ordering, at: Moment) -> usize {
        if !touch.writes() {
            return 0;
        }
        let own = ordering.release.then(|| self.snapshot(local, ordering.scope, at));
        let fenced = self.items.get(&local).and_then(|own| own.fenced.clone());
        let mut made = 0;
        for mut snapshot in [own, fenced, self.group.fenced.clone()].into_iter().flatten() {
            snapshot.is_device_scope &= ordering.scope == Scope::Device;
            let (released, time, group) = (self.locations.entry(location).or_default(), at.time, at.group);
            let is_foreign = |(log, length): &(Log, usize)| *length > 1 || log.borrow()[0].0.0 != location;
            let mut acquired = snapshot.known.iter().filter(|log| log.1 > 0).peekable();
            if acquired.peek().is_some() {
                let list = if acquired.any(is_foreign) { &mut released.relaying } else { &mut released.repeating };
                list.push(Release { time, group, snapshot: snapshot.clone() });
            }
            released.has_narrow_release |= !snapshot.is_device_scope;
            released.by_group.entry(group).or_default().push(Release { time, group, snapshot });
            (released.last_release, made) = (time, made + 1);
        }
        made
    }

    /// Whether subgroup barriers, or a chain of releases and acquires, order the access `from` before work-item `local` of
    /// the running group.
    pub fn orders(&self, from: AccessRecord, local: usize, group: u64) -> bool {
        let met = self.items.get(&local).and_then(|own| time_in(&own.met, from.local()));
        if from.group() == group && met.is_some_and(|time| from.time() < time) {
            return true;
        }
        let mut logs: VecDeque<_> = self.known_to(local).map(|log| (log, group)).collect();
        let (mut relays, mut read_to, mut seen) = (VecDeque::new(), FxHashMap::default(), FxHashMap::default());
        loop {
            // The chain is nearly always just the latest acquire, so search breadth first and newest first.
            while let Some(((log, length), acquirer)) = logs.pop_front() {
                let read = read_to.entry(Rc::as_ptr(&log)).or_insert(0);
                let unread = std::mem::replace(read, length.max(*read)).min(length)..length;
                for &((location, limit), time) in log.borrow()[unread].iter().rev() {
                    let Some(released) = self.locations.get(&location).filter(|_| time > from.time()) else { continue };
                    let reaches = move |release: &&Release| {
                        release.group == acquirer || release.snapshot.is_device_scope && limit.is_none()
                    };
                    let since = seen.entry((location, limit, acquirer)).or_insert(from.time());
                    let times = (std::mem::replace(since, time.max(*since)), time);
                    let own = released.by_group.get(&from.group()).map_or(&[][..], |own| between(own, times));
                    if own.iter().filter(reaches).any(|release| release.snapshot.covers(from)) {
                        return true;
                    }
                    relays.push_back(between(&released.relaying, times).iter().filter(reaches));
                    if limit.is_some() || released.has_narrow_release {
                        relays.push_back(between(&released.repeating, times).iter().filter(reaches));
                    }
                }
            }
            let Some(relaying) = relays.pop_front() else { return false };
            for release in relaying {
                logs.extend(release.snapshot.known.iter().map(|log| (log.clone(), release.group)));
            }
        }
    }
}

/// The releases with `after < time <= until`.
fn between(releases: &[Release], (after, until): (u64, u64)) -> &[Release] {
    let [start, end] = [after, until.max(after)].map(|time| releases.partition_point(|release| release.time <= time));
    &releases[start..end]
}

impl Snapshot {
    fn covers(&self, access: AccessRecord) -> bool {
        access.time() < time_in(&self.items, access.local()).unwrap_or(self.barrier)
    }

    /// One fence of the device's scope that stands for several since the same barrier.
    fn merged(fences: &[Snapshot]) -> Option<Snapshot> {
        let items = union(fences.iter().flat_map(|fence| fence.items.iter().copied()));
        let known = fences.iter().flat_map(|fence| fence.known.iter().cloned()).collect();
        Some(Snapshot { barrier: fences.first()?.barrier, items, known, is_device_scope: true })
    }
}

#[cfg(test)]
mod tests;

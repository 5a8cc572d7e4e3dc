//! The per-thread half of the race checker. It receives the events of the groups that one thread runs.

use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;

use lapilli_compiler::abi::watch::{Action, Hook, Touch};
use lapilli_compiler::ir::{Access, Allocation, Ordering, Space};

use super::lanes::Lanes;
use super::local::{Private, Shared};
use super::order::{Moment, RELEASE_BYTES, SyncOrder};
use super::shadow::{AccessRecord, HappensBefore};
use super::{Check, Fault, PAGE_CELLS};
use crate::watch::{Places, each_lane};

/// Distinguishes a location in shared memory from a global address.
const SHARED_LOCATION: u64 = 1 << 63;

#[repr(C)]
pub(super) struct Watcher<'a> {
    /// This must be the first field, because the kernel loads it from the watcher's address.
    hook: Hook,
    clock: Clock<'a>,
    /// The number of barriers that the group has passed. `passed` counts them for each subgroup, indexed by its first
    /// work-item.
    barriers: u64,
    passed: Vec<u64>,
    /// Indexed by allocation, and created on first use.
    shared: Vec<Option<Shared>>,
    private: Vec<Option<Private>>,
    has_found_unset: bool,
    is_done: bool,
}

struct Clock<'a> {
    check: &'a Check<'a>,
    now: Moment,
    order: Option<SyncOrder>,
}

impl HappensBefore for Clock<'_> {
    #[inline]
    fn happens_before(&self, earlier: AccessRecord, later: AccessRecord) -> bool {
        earlier.group() == later.group() && earlier.time() < self.now.barrier
            || earlier.is_by_same_item(later)
            || self.order.as_ref().is_some_and(|order| order.orders(earlier, later.local(), later.group()))
    }

    #[inline]
    fn two_records_suffice(&self) -> bool {
        self.order.is_none()
    }

    fn spend(&self, bytes: usize) {
        self.check.spent.fetch_add(bytes as u64, Relaxed);
    }
}

/// # Safety
/// Only an instrumented kernel may call this, as [`Hook`] describes.
unsafe extern "C" fn hook(watcher: *mut c_void, event: u32, first: u64, active: u64, start: u64, stride: i64) {
    // SAFETY: the kernel passes back the pointer that `begin` returned, on the same thread, and `places` is used only
    // during this call.
    let (watcher, places) = unsafe { (&mut *watcher.cast::<Watcher>(), Places::new(active, start, stride)) };
    if !watcher.is_done {
        watcher.on_event(event as usize, first as usize, active, places);
    }
}

#[inline]
fn tracker_for<T>(all: &mut Vec<Option<T>>, alloc: Allocation, make: impl FnOnce() -> T) -> &mut T {
    if all.len() <= alloc.0 as usize {
        all.resize_with(alloc.0 as usize + 1, || None);
    }
    all[alloc.0 as usize].get_or_insert_with(make)
}

impl<'a> Watcher<'a> {
    pub fn new(check: &'a Check<'a>) -> Watcher<'a> {
        let (now, items) = (Moment { group: 0, time: 0, barrier: 0 }, check.launch.local.iter().product::<u32>());
        let clock = Clock { check, now, order: check.has_ordering.then(SyncOrder::default) };
        let (barriers, shared, private, has_found_unset, is_done) = Default::default();
        Watcher { hook, clock, barriers, passed: vec![0; items as usize], shared, private, has_found_unset, is_done }
    }

    /// Starts a group, and returns the pointer that the kernel passes to the hook.
    pub fn begin(&mut self, group: u64) -> *mut c_void {
        (self.clock.now.group, self.barriers) = (group, 0);
        self.synchronise();
        self.passed.fill(0);
        self.shared.iter_mut().flatten().for_each(|shared| shared.begin_group(self.clock.now.time));
        self.private.iter_mut().flatten().for_each(Private::begin_group);
        self.clock.order.iter_mut().for_each(SyncOrder::begin_group);
        std::ptr::from_mut(self).cast()
    }

    fn tick(&mut self) -> Moment {
        self.clock.now.time += 1;
        self.clock.now
    }

    /// Orders everything that the group has done before everything that it will do.
    fn synchronise(&mut self) {
        self.clock.now.barrier = self.tick().time;
        self.shared.iter_mut().flatten().for_each(Shared::pass_barrier);
    }

    #[inline]
    fn on_event(&mut self, event: usize, first: usize, active: u64, places: Places) {
        let check = self.clock.check;
        match check.variant.events[event].action {
            Action::Barrier(scope) => {
                self.passed[first] += 1;
                if self.passed[first] > self.barriers {
                    self.barriers += 1;
                    self.synchronise();
                    self.clock.order.iter_mut().for_each(|order| order.barrier(scope, self.clock.now));
                }
            }
            Action::Fence(ordering) => {
                let at = self.tick();
                if let Some(order) = &mut self.clock.order {
                    each_lane(active).for_each(|lane| order.fence(first + lane, ordering, at));
                }
            }
            Action::SubgroupBarrier => {
                let (at, items) = (self.tick(), each_lane(active).map(|lane| first + lane).collect::<Vec<_>>());
                self.clock.order.iter_mut().for_each(|order| order.subgroup_barrier(&items, at));
            }
            Action::Declare(alloc, cells) => {
                let lanes = Lanes { first: self.record(first, event, Touch::Write), active, places };
                self.private.get_mut(alloc.0 as usize).into_iter().flatten().for_each(|own| own.declare(lanes, cells));
            }
            Action::Work(_) => {}
            Action::Access(Access { space: Space::Global(_), .. }, ..)
                if !check.is_tracked[event] && check.unset.is_empty() => {}
            Action::Access(ref access, touch, ordering) if touch.is_atomic() && check.has_ordering => {
                for lane in each_lane(active) {
                    self.ordered_atomic(event, first + lane, places.of(lane), access, touch, ordering);
                }
            }
            Action::Access(ref access, touch, _) => {
                self.access(Lanes { first: self.record(first, event, touch), active, places }, access, touch);
            }
        }
    }

    #[inline]
    fn record(&self, local: usize, event: usize, touch: Touch) -> AccessRecord {
        AccessRecord::new(self.clock.now.group, local, self.clock.now.time, event, touch)
    }

    fn ordered_atomic(
        &mut self,
        event: usize,
        local: usize,
        place: u64,
        access: &Access,
        touch: Touch,
        ordering: Ordering,
    ) {
        let location = access.space.alloc().map_or(place, |alloc| SHARED_LOCATION | u64::from(alloc.0) << 32 | place);
        let at = self.clock.now;
        self.clock.order.iter_mut().for_each(|order| order.before_atomic(local, location, touch, ordering, at));
        self.access(Lanes::single(self.record(local, event, touch), place), access, touch);
        let at = self.tick();
        let made =
            self.clock.order.as_mut().map_or(0, |order| order.after_atomic(local, location, touch, ordering, at));
        self.clock.spend(made * RELEASE_BYTES);
    }

    #[inline]
    fn access(&mut self, lanes: Lanes, access: &Access, touch: Touch) {
        let check = self.clock.check;
        let cells = |alloc| check.variant.allocation_cells(alloc, check.launch) as usize;
        let fault = match access.space {
            Space::Shared(alloc) => {
                tracker_for(&mut self.shared, alloc, || Shared::new(cells(alloc))).access(lanes, touch, &self.clock)
            }
            Space::Private(alloc) => {
                tracker_for(&mut self.private, alloc, || Private::new(cells(alloc), self.passed.len()))
                    .access(lanes, touch)
            }
            _ => {
                let unset = check.unset.access(lanes, access.storage.size(), touch);
                self.in_global(lanes, access.storage.size()).or(unset)
            }
        };
        if let Some(fault) = fault.filter(|fault| fault.rival.is_some() || !self.has_found_unset) {
            check.report(access.space, &fault);
            (self.is_done, self.has_found_unset) = (fault.rival.is_some(), true);
        }
        self.is_done |= check.is_exhausted();
    }

    fn in_global(&self, lanes: Lanes, bytes: u32) -> Option<Fault> {
        for (record, place) in lanes.each() {
            let end = place.saturating_add(bytes.into());
            for region in
                self.clock.check.regions.iter().filter(|region| region.span.start < end && place < region.span.end)
            {
                let [low, high] = [place.max(region.span.start), end.min(region.span.end) - 1]
                    .map(|address| (address - region.span.start) >> region.cell_bits);
                for cell in low..=high {
                    let mut page = region.pages[(cell / PAGE_CELLS) as usize].lock();
                    if let Err(rival) = page.record((cell % PAGE_CELLS) as usize, record, 0, &self.clock) {
                        return Some(Fault { place, record, rival: Some(rival) });
                    }
                }
            }
        }
        None
    }
}

//! One thread's part of a check: it follows the groups that the thread runs, one after another.

use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;

use fixedbitset::FixedBitSet;
use lapilli_compiler::ir::{Access, Ordering, Root, Space};
use lapilli_compiler::watch::{Action, Hook, Touch};

use super::order::{Moment, Order, RELEASE_BYTES};
use super::shadow::{History, Mark, Page};
use super::{Check, PAGE_CELLS};

/// Sets the locations in shared memory apart from addresses.
const SHARED_LOCATION: u64 = 1 << 63;

#[repr(C)]
pub struct Watcher<'a> {
    /// The kernel finds this at the start.
    hook: Hook,
    clock: Clock<'a>,
    /// When the group began.
    start: u64,
    /// How many barriers the group has passed, and each subgroup, by its first work-item.
    barriers: u64,
    passed: Vec<u64>,
    /// By root. Each is made on first use.
    shared: Vec<Option<Shared>>,
    /// Which cells of each root each work-item has written.
    private: Vec<FixedBitSet>,
    has_found_unset: bool,
    is_done: bool,
}

struct Clock<'a> {
    check: &'a Check<'a>,
    now: Moment,
    order: Option<Order>,
}

struct Shared {
    page: Page,
    /// For each cell, the barrier since which more plain reads need no notice.
    saturated: Vec<u64>,
}

/// An access that races with an earlier one, or with none, that read unset memory.
type Fault = (Mark, Option<Mark>);

impl History for Clock<'_> {
    #[inline]
    fn is_before(&self, earlier: Mark, later: Mark) -> bool {
        earlier.group() == later.group() && earlier.time() < self.now.barrier
            || earlier.is_by_same_item(later)
            || self.order.as_ref().is_some_and(|order| order.leads(earlier, later.local(), later.group()))
    }

    fn two_suffice(&self) -> bool {
        self.order.is_none()
    }

    fn spend(&self, bytes: usize) {
        self.check.spent.fetch_add(bytes as u64, Relaxed);
    }
}

unsafe extern "C" fn hook(watcher: *mut c_void, event: u32, first: u64, lanes: u64, places: *const u64) {
    // SAFETY: the kernel passes back what `begin` gave, on the same thread, with a place up to the last active lane.
    let (watcher, places) = unsafe {
        (&mut *watcher.cast::<Watcher>(), std::slice::from_raw_parts(places, 64 - lanes.leading_zeros() as usize))
    };
    if !watcher.is_done {
        watcher.notice(event as usize, first as usize, lanes, places);
    }
}

fn active(mut lanes: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (lanes != 0).then_some(lanes.trailing_zeros() as usize);
        lanes &= lanes.wrapping_sub(1);
        lane
    })
}

impl<'a> Watcher<'a> {
    pub fn new(check: &'a Check<'a>) -> Watcher<'a> {
        let (now, items) = (Moment { group: 0, time: 0, barrier: 0 }, check.launch.local.iter().product::<u32>());
        let clock = Clock { check, now, order: check.has_ordering.then(Order::default) };
        let (start, barriers, shared, private, has_found_unset, is_done) = Default::default();
        Watcher {
            hook,
            clock,
            start,
            barriers,
            passed: vec![0; items as usize],
            shared,
            private,
            has_found_unset,
            is_done,
        }
    }

    /// Gives what the kernel is to pass to its hook.
    pub fn begin(&mut self, group: u64) -> *mut c_void {
        self.clock.now.group = group;
        self.meet();
        (self.start, self.barriers) = (self.clock.now.time, 0);
        self.passed.fill(0);
        self.private.iter_mut().for_each(FixedBitSet::clear);
        self.clock.order.iter_mut().for_each(Order::begin_group);
        std::ptr::from_mut(self).cast()
    }

    fn tick(&mut self) -> Moment {
        self.clock.now.time += 1;
        self.clock.now
    }

    /// All that the group has done comes before all that it will do.
    fn meet(&mut self) {
        self.clock.now.barrier = self.tick().time;
        self.shared.iter_mut().flatten().for_each(|shared| shared.page.settle());
    }

    fn notice(&mut self, event: usize, first: usize, lanes: u64, places: &[u64]) {
        let check = self.clock.check;
        match check.variant.events[event].action {
            Action::Barrier(scope) => {
                self.passed[first] += 1;
                if self.passed[first] > self.barriers {
                    self.barriers += 1;
                    self.meet();
                    self.clock.order.iter_mut().for_each(|order| order.barrier(scope, self.clock.now));
                }
            }
            Action::Fence(ordering) => {
                let at = self.tick();
                self.clock
                    .order
                    .iter_mut()
                    .for_each(|order| active(lanes).for_each(|lane| order.fence(first + lane, ordering, at)));
            }
            Action::Access(access, touch, ordering) if touch.is_atomic() && check.has_ordering => {
                for lane in active(lanes) {
                    self.ordered_atomic(event, first + lane, places[lane], access, touch, ordering);
                }
            }
            Action::Access(access, touch, _) => self.access(event, first, lanes, places, access, touch),
        }
    }

    fn ordered_atomic(
        &mut self,
        event: usize,
        local: usize,
        place: u64,
        access: Access,
        touch: Touch,
        ordering: Ordering,
    ) {
        let location = access.space.root().map_or(place, |root| SHARED_LOCATION | u64::from(root.0) << 32 | place);
        let at = self.clock.now;
        self.clock.order.iter_mut().for_each(|order| order.before_atomic(local, location, touch, ordering, at));
        self.access(event, local, 1, &[place], access, touch);
        let at = self.tick();
        let made =
            self.clock.order.as_mut().map_or(0, |order| order.after_atomic(local, location, touch, ordering, at));
        self.clock.spend(made * RELEASE_BYTES);
    }

    fn access(&mut self, event: usize, first: usize, lanes: u64, places: &[u64], access: Access, touch: Touch) {
        let check = self.clock.check;
        let mark = Mark::new(self.clock.now.group, first, self.clock.now.time, event, touch);
        let fault = match access.space {
            Space::Shared(root) => self.in_shared(root, mark, touch, lanes, places),
            Space::Private(root) => self.in_private(root, mark, touch, lanes, places),
            _ if check.matters[event] => self.in_global(mark, access.storage.size(), lanes, places),
            _ => return,
        };
        if let Some((culprit, rival)) = fault {
            check.report(access.space, places[culprit.local() - first], culprit, rival);
            (self.is_done, self.has_found_unset) = (rival.is_some(), true);
        }
        self.is_done |= check.is_exhausted();
    }

    fn in_shared(&mut self, root: Root, first: Mark, touch: Touch, lanes: u64, places: &[u64]) -> Option<Fault> {
        let (check, barrier, index) = (self.clock.check, self.clock.now.barrier, root.0 as usize);
        if self.shared.len() <= index {
            self.shared.resize_with(index + 1, || None);
        }
        let Shared { page, saturated } = self.shared[index].get_or_insert_with(|| {
            let cells = check.variant.root_cells(root, check.launch) as usize;
            Shared { page: Page::new(cells), saturated: vec![0; cells] }
        });
        let mut unset = None;
        for lane in active(lanes) {
            let cell = places[lane] as usize;
            // A kernel with no bounds checks may be outside its array.
            let Some(since) = saturated.get_mut(cell).filter(|since| touch != Touch::Read || **since != barrier) else {
                continue;
            };
            let mark = first.in_lane(lane);
            match page.touch(cell, mark, self.start, &self.clock) {
                Err(rival) => return Some((mark, Some(rival))),
                Ok(seen) => {
                    *since = if touch == Touch::Read && seen.is_saturated { barrier } else { 0 };
                    if touch.reads() && !seen.was_written && !self.has_found_unset {
                        unset.get_or_insert((mark, None));
                    }
                }
            }
        }
        unset
    }

    fn in_private(&mut self, root: Root, first: Mark, touch: Touch, lanes: u64, places: &[u64]) -> Option<Fault> {
        let (check, items, index) = (self.clock.check, self.passed.len(), root.0 as usize);
        self.private.resize_with(self.private.len().max(index + 1), FixedBitSet::new);
        let written = &mut self.private[index];
        if written.is_empty() {
            written.grow(items * check.variant.root_cells(root, check.launch) as usize);
        }
        let cells = (written.len() / items) as u64;
        let mut inside = active(lanes).filter(|&lane| places[lane] < cells);
        let bit = |lane: usize| places[lane] as usize * items + first.local() + lane;
        if touch.writes() {
            written.extend(inside.map(bit));
            return None;
        }
        inside.find(|&lane| !self.has_found_unset && !written[bit(lane)]).map(|lane| (first.in_lane(lane), None))
    }

    fn in_global(&self, first: Mark, bytes: u32, lanes: u64, places: &[u64]) -> Option<Fault> {
        let regions = &self.clock.check.regions;
        for lane in active(lanes) {
            let (start, end, mark) = (places[lane], places[lane].saturating_add(bytes.into()), first.in_lane(lane));
            for region in regions.iter().filter(|region| region.span.start < end && start < region.span.end) {
                let [low, high] = [start.max(region.span.start), end.min(region.span.end) - 1]
                    .map(|address| (address - region.span.start) >> region.cell_bits);
                for cell in low..=high {
                    let mut page = region.pages[(cell / PAGE_CELLS) as usize].lock();
                    if let Err(rival) = page.touch((cell % PAGE_CELLS) as usize, mark, 0, &self.clock) {
                        return Some((mark, Some(rival)));
                    }
                }
            }
        }
        None
    }
}

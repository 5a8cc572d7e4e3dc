//! One thread's part of a check: it follows the groups that the thread runs, one after another.

use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;

use lapilli_compiler::abi::watch::{Action, Hook, Touch};
use lapilli_compiler::ir::{Access, Allocation, Ordering, Space};

use super::lanes::{Lanes, Places, each_lane};
use super::local::{Private, Shared};
use super::order::{Moment, Order, RELEASE_BYTES};
use super::shadow::{History, Mark};
use super::{Check, Fault, PAGE_CELLS};

/// Sets the locations in shared memory apart from addresses.
const SHARED_LOCATION: u64 = 1 << 63;

#[repr(C)]
pub struct Watcher<'a> {
    /// The kernel finds this at the start.
    hook: Hook,
    clock: Clock<'a>,
    /// How many barriers the group has passed, and each subgroup, by its first work-item.
    barriers: u64,
    passed: Vec<u64>,
    /// By root. Each is made on first use.
    shared: Vec<Option<Shared>>,
    private: Vec<Option<Private>>,
    has_found_unset: bool,
    is_done: bool,
}

struct Clock<'a> {
    check: &'a Check<'a>,
    now: Moment,
    order: Option<Order>,
}

impl History for Clock<'_> {
    #[inline]
    fn is_before(&self, earlier: Mark, later: Mark) -> bool {
        earlier.group() == later.group() && earlier.time() < self.now.barrier
            || earlier.is_by_same_item(later)
            || self.order.as_ref().is_some_and(|order| order.leads(earlier, later.local(), later.group()))
    }

    #[inline]
    fn two_suffice(&self) -> bool {
        self.order.is_none()
    }

    fn spend(&self, bytes: usize) {
        self.check.spent.fetch_add(bytes as u64, Relaxed);
    }
}

unsafe extern "C" fn hook(watcher: *mut c_void, event: u32, first: u64, active: u64, start: u64, stride: i64) {
    // SAFETY: the kernel passes back what `begin` gave, on the same thread.
    let (watcher, places) = unsafe { (&mut *watcher.cast::<Watcher>(), Places::new(active, start, stride)) };
    if !watcher.is_done {
        watcher.notice(event as usize, first as usize, active, places);
    }
}

#[inline]
fn of_root<T>(all: &mut Vec<Option<T>>, root: Allocation, make: impl FnOnce() -> T) -> &mut T {
    if all.len() <= root.0 as usize {
        all.resize_with(root.0 as usize + 1, || None);
    }
    all[root.0 as usize].get_or_insert_with(make)
}

impl<'a> Watcher<'a> {
    pub fn new(check: &'a Check<'a>) -> Watcher<'a> {
        let (now, items) = (Moment { group: 0, time: 0, barrier: 0 }, check.launch.local.iter().product::<u32>());
        let clock = Clock { check, now, order: check.has_ordering.then(Order::default) };
        let (barriers, shared, private, has_found_unset, is_done) = Default::default();
        Watcher { hook, clock, barriers, passed: vec![0; items as usize], shared, private, has_found_unset, is_done }
    }

    /// Gives what the kernel is to pass to its hook.
    pub fn begin(&mut self, group: u64) -> *mut c_void {
        (self.clock.now.group, self.barriers) = (group, 0);
        self.meet();
        self.passed.fill(0);
        self.shared.iter_mut().flatten().for_each(|shared| shared.begin_group(self.clock.now.time));
        self.private.iter_mut().flatten().for_each(Private::begin_group);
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
        self.shared.iter_mut().flatten().for_each(Shared::pass_barrier);
    }

    #[inline]
    fn notice(&mut self, event: usize, first: usize, active: u64, places: Places) {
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
                if let Some(order) = &mut self.clock.order {
                    each_lane(active).for_each(|lane| order.fence(first + lane, ordering, at));
                }
            }
            Action::Declare(root, cells) => {
                let lanes = Lanes { first: self.mark(first, event, Touch::Write), active, places };
                self.private.get_mut(root.0 as usize).into_iter().flatten().for_each(|own| own.declare(lanes, cells));
            }
            Action::Access(Access { space: Space::Global(_), .. }, ..) if !check.matters[event] => {}
            Action::Access(ref access, touch, ordering) if touch.is_atomic() && check.has_ordering => {
                for lane in each_lane(active) {
                    self.ordered_atomic(event, first + lane, places.of(lane), access, touch, ordering);
                }
            }
            Action::Access(ref access, touch, _) => {
                self.access(Lanes { first: self.mark(first, event, touch), active, places }, access, touch);
            }
        }
    }

    #[inline]
    fn mark(&self, local: usize, event: usize, touch: Touch) -> Mark {
        Mark::new(self.clock.now.group, local, self.clock.now.time, event, touch)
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
        let location = access.space.alloc().map_or(place, |root| SHARED_LOCATION | u64::from(root.0) << 32 | place);
        let at = self.clock.now;
        self.clock.order.iter_mut().for_each(|order| order.before_atomic(local, location, touch, ordering, at));
        self.access(Lanes::single(self.mark(local, event, touch), place), access, touch);
        let at = self.tick();
        let made =
            self.clock.order.as_mut().map_or(0, |order| order.after_atomic(local, location, touch, ordering, at));
        self.clock.spend(made * RELEASE_BYTES);
    }

    #[inline]
    fn access(&mut self, lanes: Lanes, access: &Access, touch: Touch) {
        let check = self.clock.check;
        let cells = |root| check.variant.allocation_cells(root, check.launch) as usize;
        let fault = match access.space {
            Space::Shared(root) => {
                of_root(&mut self.shared, root, || Shared::new(cells(root))).access(lanes, touch, &self.clock)
            }
            Space::Private(root) => {
                of_root(&mut self.private, root, || Private::new(cells(root), self.passed.len())).access(lanes, touch)
            }
            _ => self.in_global(lanes, access.storage.size()),
        };
        if let Some(fault) = fault.filter(|fault| fault.rival.is_some() || !self.has_found_unset) {
            check.report(access.space, &fault);
            (self.is_done, self.has_found_unset) = (fault.rival.is_some(), true);
        }
        self.is_done |= check.is_exhausted();
    }

    fn in_global(&self, lanes: Lanes, bytes: u32) -> Option<Fault> {
        for (mark, place) in lanes.each() {
            let end = place.saturating_add(bytes.into());
            for region in
                self.clock.check.regions.iter().filter(|region| region.span.start < end && place < region.span.end)
            {
                let [low, high] = [place.max(region.span.start), end.min(region.span.end) - 1]
                    .map(|address| (address - region.span.start) >> region.cell_bits);
                for cell in low..=high {
                    let mut page = region.pages[(cell / PAGE_CELLS) as usize].lock();
                    if let Err(rival) = page.touch((cell % PAGE_CELLS) as usize, mark, 0, &self.clock) {
                        return Some(Fault { place, mark, rival: Some(rival) });
                    }
                }
            }
        }
        None
    }
}

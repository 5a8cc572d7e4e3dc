//! The race checker. It runs a launch on the CPU, with instrumentation that reports every access.
//!
//! Two accesses to one element race if one writes, they are not both atomic, and neither *happens before* the other.
//! One happens before another by program order in a work-item, by a barrier between them in one group, or by a release
//! and an acquire. The test does not depend on which access ran first, so a race is found even if it did no harm in
//! this run.

mod lanes;
mod local;
mod mirror;
mod order;
mod shadow;
mod unset;
mod watcher;

use std::ffi::c_void;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use lapilli_compiler::abi::launch::Launch;
use lapilli_compiler::abi::watch::{Action, Event};
use lapilli_compiler::ir::Space;
use lapilli_compiler::{Scratch, Variant};
use parking_lot::Mutex;

pub use mirror::Mirror;
use shadow::{AccessRecord, Page};
pub use unset::Unset;
use watcher::Watcher;

use crate::watch::Tool;
use crate::{Device, Dispatch, Error, Interrupt, Result};

/// The shadow of global memory is split into pages of this many cells, each with its own lock.
const PAGE_CELLS: u64 = 1024;

/// One work-item's access.
pub struct Party {
    pub position: [u64; 3],
    pub group: u64,
    pub event: Event,
}

/// A race or an uninitialised read, as reported to the user.
pub struct Finding {
    pub element: String,
    pub space: Space,
    pub access: Party,
    /// The access that it races with, or `None` for an uninitialised read.
    pub rival: Option<Party>,
}

/// A [`Finding`] before it is translated into names and positions.
struct Fault {
    place: u64,
    record: AccessRecord,
    rival: Option<AccessRecord>,
}

/// A range of addresses that the launch may write. Written arrays that overlap share one region.
struct Region {
    span: Range<u64>,
    /// The base-2 logarithm of the cell size, which is that of the narrowest access to the region.
    cell_bits: u32,
    pages: Vec<Mutex<Page>>,
}

/// The state of one checked launch, shared by all threads.
struct Check<'a> {
    variant: &'a Variant,
    launch: &'a Launch,
    regions: Vec<Region>,
    unset: &'a Unset<'a>,
    /// For each event in global memory, whether it may access a region. The others cannot race.
    is_tracked: Vec<bool>,
    /// Whether releases and acquires may order work-items, in addition to barriers.
    has_ordering: bool,
    /// The bytes of shadow memory in use. The check gives up once they exceed `budget`.
    spent: AtomicU64,
    budget: u64,
    /// The finding to report. A race wins over an uninitialised read, which it often causes. Then the lowest group
    /// wins.
    finding: Mutex<Option<Finding>>,
}

impl Device {
    /// Like [`Device::run`], for a kernel from [`crate::Kernel::watched`].
    pub fn check(
        &self,
        dispatch: &Dispatch,
        unset: &Unset,
        scratch: &mut Scratch,
        interrupt: Interrupt,
    ) -> Result<Option<Finding>> {
        let cpu = self.cpu()?;
        let check = Check::new(&dispatch.ready.program.variant, dispatch.launch, unset, cpu.free_bytes() / 2);
        cpu.run(dispatch, scratch, Some(&check), interrupt)?;
        match (check.is_exhausted(), check.finding.into_inner()) {
            (true, None) => Err(Error::TooLargeToCheck(check.budget)),
            (_, finding) => Ok(finding),
        }
    }
}

/// The addresses of the array argument in `slot`, unless it is empty.
fn span_of(launch: &Launch, slot: u16) -> Option<Range<u64>> {
    launch.array(slot).map(|array| array.span()).filter(|span| !span.is_empty())
}

impl Tool for Check<'_> {
    /// Releases and acquires are timed by a single clock, so kernels that have them are checked on one thread.
    fn needs_one_thread(&self) -> bool {
        self.has_ordering
    }

    fn run_groups(&self, groups: &mut dyn Iterator<Item = u64>, run: &dyn Fn(*mut c_void, u64)) {
        let mut watcher = Watcher::new(self);
        groups.for_each(|group| run(watcher.begin(group), group));
    }

    fn has_seen_enough(&self) -> bool {
        false
    }

    fn is_real(&self) -> bool {
        true
    }
}

impl<'a> Check<'a> {
    fn new(variant: &'a Variant, launch: &'a Launch, unset: &'a Unset, budget: u64) -> Check<'a> {
        let span = |slot| span_of(launch, slot);
        let mut spans: Vec<_> = variant.typed.written.slots().filter_map(span).collect();
        spans.sort_by_key(|span| span.start);
        spans.dedup_by(|next, merged| {
            let overlaps = next.start < merged.end;
            merged.end = merged.end.max(if overlaps { next.end } else { 0 });
            overlaps
        });
        // The size in bytes of an event's access, if it may fall within the range.
        let width = |event: &Event, within: &Range<u64>| {
            let Action::Access(access, ..) = event.action else { return None };
            let Space::Global(origins) = access.space else { return None };
            let meets = origins.slots().filter_map(span).any(|own| own.start < within.end && within.start < own.end);
            meets.then_some(access.storage.size())
        };
        let region = |span: &Range<u64>| {
            let cell_bits = variant.events.iter().filter_map(|event| width(event, span)).min().unwrap_or(1).ilog2();
            let span = span.start >> cell_bits << cell_bits..span.end;
            let pages = ((span.end - span.start) >> cell_bits) / PAGE_CELLS + 1;
            Region { span, cell_bits, pages: (0..pages).map(|_| Mutex::new(Page::new(PAGE_CELLS as usize))).collect() }
        };
        let is_tracked = |event| spans.iter().any(|span| width(event, span).is_some());
        Check {
            variant,
            launch,
            regions: spans.iter().map(region).collect(),
            unset,
            is_tracked: variant.events.iter().map(is_tracked).collect(),
            has_ordering: order::is_needed(&variant.events),
            spent: AtomicU64::new(0),
            budget,
            finding: Mutex::default(),
        }
    }

    #[inline]
    fn is_exhausted(&self) -> bool {
        self.spent.load(Relaxed) > self.budget
    }

    fn party(&self, record: AccessRecord) -> Party {
        let Launch { groups, local, .. } = self.launch;
        let (mut group, mut item) = (record.group(), record.local() as u64);
        let position = std::array::from_fn(|axis| {
            let size = u64::from(local[axis]);
            let position = group % groups[axis] * size + item % size;
            (group, item) = (group / groups[axis], item / size);
            position
        });
        Party { position, group: record.group(), event: self.variant.events[record.event()].clone() }
    }

    fn report(&self, space: Space, &Fault { place, record, rival }: &Fault) {
        let element = match space {
            Space::Shared(alloc) | Space::Private(alloc) => self.variant.name_cell(alloc, place, self.launch),
            Space::Global(origins) => self.variant.name_address(origins, place, self.launch),
            Space::Status => return,
        };
        let new = Finding { element, space, access: self.party(record), rival: rival.map(|rival| self.party(rival)) };
        let rank = |finding: &Finding| (finding.rival.is_none(), finding.access.group);
        let mut finding = self.finding.lock();
        if finding.as_ref().is_none_or(|old| rank(&new) < rank(old)) {
            *finding = Some(new);
        }
    }
}

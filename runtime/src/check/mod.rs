//! The race checker. It runs a launch on the processor, and is told of each access.
//!
//! Two accesses to one element race if one writes, they are not both atomic, and neither *happens before* the other:
//! by being the same work-item's, by a barrier between them in one group, or by a release and an acquire. None of that
//! depends on which ran first, so one run finds a race that any schedule could show.

mod lanes;
mod local;
mod mirror;
mod order;
mod shadow;
mod watcher;

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use lapilli_compiler::abi::launch::Launch;
use lapilli_compiler::abi::watch::{Action, Event};
use lapilli_compiler::ir::Space;
use lapilli_compiler::{Scratch, Variant};
use parking_lot::Mutex;

pub use mirror::Mirror;
use shadow::{Mark, Page};
pub(crate) use watcher::Watcher;

use crate::{Device, Dispatch, Error, Interrupt, Result};

/// Global memory is shadowed in pages of this many cells, each with a lock of its own.
const PAGE_CELLS: u64 = 1024;

/// One work-item's access.
pub struct Party {
    pub position: [u64; 3],
    pub group: u64,
    pub event: Event,
}

pub struct Finding {
    pub element: String,
    pub space: Space,
    pub access: Party,
    /// The access that it races with. With none, it read what nothing had written.
    pub rival: Option<Party>,
}

/// A finding, as a watcher has it.
struct Fault {
    place: u64,
    mark: Mark,
    rival: Option<Mark>,
}

/// Addresses that a launch may write, with all the arrays that overlap them.
struct Region {
    span: Range<u64>,
    /// A cell is the smallest access, of 2 to this power bytes.
    cell_bits: u32,
    pages: Vec<Mutex<Page>>,
}

pub(crate) struct Check<'a> {
    variant: &'a Variant,
    launch: &'a Launch,
    regions: Vec<Region>,
    /// For each event in global memory, whether it may touch a region.
    matters: Vec<bool>,
    /// Whether anything but a barrier within a group can order two work-items.
    has_ordering: bool,
    /// The memory that has gone into records of accesses, and the most that may.
    spent: AtomicU64,
    budget: u64,
    /// Any race goes before a read of unset memory, which is often its consequence. Then earlier groups go first.
    finding: Mutex<Option<Finding>>,
}

impl Device {
    /// As [`Device::run`], for a kernel that is [`crate::Kernel::watched`].
    pub fn check(&self, dispatch: &Dispatch, scratch: &mut Scratch, interrupt: Interrupt) -> Result<Option<Finding>> {
        let cpu = self.cpu()?;
        let check = Check::new(&dispatch.ready.program.variant, dispatch.launch, cpu.room() / 2);
        cpu.run(dispatch, scratch, Some(&check), interrupt)?;
        match (check.is_exhausted(), check.finding.into_inner()) {
            (true, None) => Err(Error::TooLargeToCheck(check.budget)),
            (_, finding) => Ok(finding),
        }
    }
}

impl<'a> Check<'a> {
    fn new(variant: &'a Variant, launch: &'a Launch, budget: u64) -> Check<'a> {
        let span = |slot| launch.array(slot).map(|array| array.span()).filter(|span| !span.is_empty());
        let mut spans: Vec<_> = variant.typed.written.slots().filter_map(span).collect();
        spans.sort_by_key(|span| span.start);
        spans.dedup_by(|next, merged| {
            let overlaps = next.start < merged.end;
            merged.end = merged.end.max(if overlaps { next.end } else { 0 });
            overlaps
        });
        // The bytes of an event's access, if it may fall in a span.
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
        Check {
            variant,
            launch,
            regions: spans.iter().map(region).collect(),
            matters: variant.events.iter().map(|event| spans.iter().any(|span| width(event, span).is_some())).collect(),
            has_ordering: order::is_needed(&variant.events),
            spent: AtomicU64::new(0),
            budget,
            finding: Mutex::default(),
        }
    }

    /// Releases and acquires are followed by one clock.
    pub fn needs_one_thread(&self) -> bool {
        self.has_ordering
    }

    #[inline]
    fn is_exhausted(&self) -> bool {
        self.spent.load(Relaxed) > self.budget
    }

    fn party(&self, mark: Mark) -> Party {
        let Launch { groups, local, .. } = self.launch;
        let (mut group, mut item) = (mark.group(), mark.local() as u64);
        let position = std::array::from_fn(|axis| {
            let size = u64::from(local[axis]);
            let position = group % groups[axis] * size + item % size;
            (group, item) = (group / groups[axis], item / size);
            position
        });
        Party { position, group: mark.group(), event: self.variant.events[mark.event()].clone() }
    }

    fn report(&self, space: Space, &Fault { place, mark, rival }: &Fault) {
        let element = match space {
            Space::Shared(root) | Space::Private(root) => self.variant.name_cell(root, place, self.launch),
            Space::Global(origins) => self.variant.name_address(origins, place, self.launch),
            Space::Status => return,
        };
        let new = Finding { element, space, access: self.party(mark), rival: rival.map(|rival| self.party(rival)) };
        let rank = |finding: &Finding| (finding.rival.is_none(), finding.access.group);
        let mut finding = self.finding.lock();
        if finding.as_ref().is_none_or(|old| rank(&new) < rank(old)) {
            *finding = Some(new);
        }
    }
}

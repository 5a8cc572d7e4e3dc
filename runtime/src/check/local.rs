//! Checks one group's shared arrays for races, and its shared and private arrays for uninitialised reads.
//!
//! Out-of-range cells are ignored, since a kernel without bounds checks may produce them.

use fixedbitset::FixedBitSet;
use lapilli_compiler::abi::watch::Touch;

use super::Fault;
use super::lanes::Lanes;
use super::shadow::{HappensBefore, Page};
use crate::watch::Places;

/// The limit on deferred reads.
const DEFERRED: usize = 1 << 18;

pub struct Shared {
    page: Page,
    written: FixedBitSet,
    /// The time at which the group began. Older records belong to earlier groups.
    start: u64,
    /// Reads since the last barrier. They cannot race unless a write comes before the next barrier, which is rare, so
    /// they are only recorded in the page when one does.
    deferred: Vec<Lanes<'static>>,
    has_write: bool,
}

impl Shared {
    pub fn new(cells: usize) -> Shared {
        let written = FixedBitSet::with_capacity(cells);
        Shared { page: Page::new(cells), written, start: 0, deferred: Vec::new(), has_write: false }
    }

    pub fn begin_group(&mut self, time: u64) {
        self.start = time;
        self.written.clear();
    }

    pub fn pass_barrier(&mut self) {
        self.page.clear_overflow();
        self.deferred.clear();
        self.has_write = false;
    }

    /// Checks an access. A race is reported in preference to an uninitialised read.
    #[inline]
    pub fn access(&mut self, lanes: Lanes, touch: Touch, history: &impl HappensBefore) -> Option<Fault> {
        let unset = touch.reads().then(|| self.unset(lanes)).flatten();
        if !touch.writes() && !self.has_write && history.two_records_suffice() && self.deferred.len() < DEFERRED {
            match lanes.places {
                Places::Linear { start, stride } => {
                    self.deferred.push(Lanes { places: Places::Linear { start, stride }, ..lanes });
                }
                Places::Scattered(_) => {
                    self.deferred.extend(lanes.each().map(|(record, cell)| Lanes::single(record, cell)))
                }
            }
            return unset;
        }
        if touch.writes() && !std::mem::replace(&mut self.has_write, true) {
            let mut deferred = std::mem::take(&mut self.deferred);
            deferred.drain(..).for_each(|earlier| _ = self.note(earlier, false, history));
            self.deferred = deferred;
        }
        self.note(lanes, touch.writes(), history).or(unset)
    }

    #[inline]
    fn unset(&self, lanes: Lanes) -> Option<Fault> {
        if let Places::Linear { start, stride: stride @ (0 | 1) } = lanes.places {
            let end = start.saturating_add(1 + stride as u64 * u64::from(lanes.active.checked_ilog2()?));
            if end <= self.written.len() as u64 && self.written.contains_all_in_range(start as usize..end as usize) {
                return None;
            }
        }
        let is_unset = |cell: usize| cell < self.written.len() && !self.written[cell];
        let (record, place) = lanes.each().find(|&(_, cell)| is_unset(cell as usize))?;
        Some(Fault { place, record, rival: None })
    }

    fn note(&mut self, lanes: Lanes, writes: bool, history: &impl HappensBefore) -> Option<Fault> {
        let cells = self.written.len() as u64;
        for (record, place) in lanes.each().filter(|access| access.1 < cells) {
            if let Err(rival) = self.page.record(place as usize, record, self.start, history) {
                return Some(Fault { place, record, rival: Some(rival) });
            }
            if writes {
                self.written.insert(place as usize);
            }
        }
        None
    }
}

/// Which cells each work-item has written.
pub struct Private {
    cells: u64,
    written: FixedBitSet,
}

impl Private {
    pub fn new(cells: usize, items: usize) -> Private {
        Private { cells: cells as u64, written: FixedBitSet::with_capacity(cells * items) }
    }

    pub fn begin_group(&mut self) {
        self.written.clear();
    }

    /// Marks `cells` cells as uninitialised again, when the array's declaration is executed.
    pub fn declare(&mut self, lanes: Lanes, cells: u64) {
        for (record, place) in lanes.each().filter(|access| access.1.saturating_add(cells) <= self.cells) {
            let first = record.local() * self.cells as usize + place as usize;
            self.written.remove_range(first..first + cells as usize);
        }
    }

    pub fn access(&mut self, lanes: Lanes, touch: Touch) -> Option<Fault> {
        for (record, place) in lanes.each().filter(|access| access.1 < self.cells) {
            let bit = record.local() * self.cells as usize + place as usize;
            if touch.writes() {
                self.written.insert(bit);
            } else if !self.written[bit] {
                return Some(Fault { place, record, rival: None });
            }
        }
        None
    }
}

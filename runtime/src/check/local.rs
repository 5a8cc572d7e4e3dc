//! One group's shared arrays, and its work-items' private ones. A kernel with no bounds checks may be outside them.

use fixedbitset::FixedBitSet;
use lapilli_compiler::abi::watch::Touch;

use super::Fault;
use super::lanes::{Lanes, Places};
use super::shadow::{History, Page};

/// The most reads that are put off.
const DEFERRED: usize = 1 << 18;

pub struct Shared {
    page: Page,
    written: FixedBitSet,
    /// When the group began.
    start: u64,
    /// Most reads fall between two barriers with no write, and so cannot race. They are looked at only if one comes.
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
        self.page.settle();
        self.deferred.clear();
        self.has_write = false;
    }

    /// A race goes before a read of unset memory.
    #[inline]
    pub fn access(&mut self, lanes: Lanes, touch: Touch, history: &impl History) -> Option<Fault> {
        let unset = touch.reads().then(|| self.unset(lanes)).flatten();
        if !touch.writes() && !self.has_write && history.two_suffice() && self.deferred.len() < DEFERRED {
            match lanes.places {
                Places::Linear { start, stride } => {
                    self.deferred.push(Lanes { places: Places::Linear { start, stride }, ..lanes });
                }
                Places::Scattered(_) => {
                    self.deferred.extend(lanes.each().map(|(mark, cell)| Lanes::single(mark, cell)))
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
        lanes.each().find(|&(_, cell)| is_unset(cell as usize)).map(|(mark, place)| Fault { place, mark, rival: None })
    }

    fn note(&mut self, lanes: Lanes, writes: bool, history: &impl History) -> Option<Fault> {
        let cells = self.written.len() as u64;
        for (mark, place) in lanes.each().filter(|access| access.1 < cells) {
            if let Err(rival) = self.page.touch(place as usize, mark, self.start, history) {
                return Some(Fault { place, mark, rival: Some(rival) });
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

    pub fn declare(&mut self, lanes: Lanes, cells: u64) {
        for (mark, place) in lanes.each().filter(|access| access.1.saturating_add(cells) <= self.cells) {
            let first = mark.local() * self.cells as usize + place as usize;
            self.written.remove_range(first..first + cells as usize);
        }
    }

    pub fn access(&mut self, lanes: Lanes, touch: Touch) -> Option<Fault> {
        for (mark, place) in lanes.each().filter(|access| access.1 < self.cells) {
            let bit = mark.local() * self.cells as usize + place as usize;
            if touch.writes() {
                self.written.insert(bit);
            } else if !self.written[bit] {
                return Some(Fault { place, mark, rival: None });
            }
        }
        None
    }
}

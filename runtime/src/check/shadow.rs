//! Shadow memory: for each cell, the earlier accesses that a later one could still race with.

use lapilli_compiler::abi::watch::Touch;
use rustc_hash::FxHashMap;

const LOCAL_BITS: u32 = 16;
const EVENT_BITS: u32 = 21;
const KIND_BITS: u32 = 2;

/// One access, packed into two words: its group and work-item, its time on the thread's clock, its event and its kind.
/// Time 0 marks an empty slot.
#[derive(Clone, Copy, Default)]
pub struct AccessRecord {
    item: u64,
    stamp: u64,
}

/// Bit 0 is set for a write, and bit 1 for an atomic.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Kind(u64);

impl Kind {
    const WRITE: Kind = Kind(1);

    #[inline]
    fn conflicts_with(self, other: Kind) -> bool {
        (self.0 | other.0) & 1 != 0 && self.0 & other.0 & 2 == 0
    }
}

impl AccessRecord {
    #[inline]
    pub fn new(group: u64, local: usize, time: u64, event: usize, touch: Touch) -> AccessRecord {
        let kind = u64::from(touch.writes()) | u64::from(touch.is_atomic()) << 1;
        AccessRecord {
            item: group << LOCAL_BITS | local as u64,
            stamp: (time << EVENT_BITS | event as u64) << KIND_BITS | kind,
        }
    }

    /// The same access, made by the work-item `lane` lanes further on.
    #[inline]
    pub fn in_lane(self, lane: usize) -> AccessRecord {
        AccessRecord { item: self.item + lane as u64, ..self }
    }

    #[inline]
    pub fn group(self) -> u64 {
        self.item >> LOCAL_BITS
    }

    #[inline]
    pub fn local(self) -> usize {
        self.item as usize % (1 << LOCAL_BITS)
    }

    #[inline]
    pub fn is_by_same_item(self, other: AccessRecord) -> bool {
        self.item == other.item
    }

    #[inline]
    pub fn time(self) -> u64 {
        self.stamp >> (EVENT_BITS + KIND_BITS)
    }

    pub fn event(self) -> usize {
        (self.stamp >> KIND_BITS) as usize % (1 << EVENT_BITS)
    }

    #[inline]
    fn kind(self) -> Kind {
        Kind(self.stamp % (1 << KIND_BITS))
    }
}

/// The happens-before relation between accesses.
pub trait HappensBefore {
    fn happens_before(&self, earlier: AccessRecord, later: AccessRecord) -> bool;

    /// Whether two concurrent accesses of one kind can represent any number of them. With releases they cannot, because
    /// a later access may be ordered after those two but not after the rest.
    fn two_records_suffice(&self) -> bool;

    /// Counts shadow memory against the budget.
    fn spend(&self, bytes: usize);
}

pub struct Page {
    cells: usize,
    /// Layer `n` holds each cell's `n`th record. Most cells have only one, so layers are allocated on demand.
    layers: Vec<Box<[AccessRecord]>>,
    /// Further concurrent accesses, by cell and kind, for when two of a kind do not suffice.
    overflow: FxHashMap<(usize, Kind), Vec<AccessRecord>>,
}

impl Page {
    pub fn new(cells: usize) -> Page {
        Page { cells, layers: Vec::new(), overflow: FxHashMap::default() }
    }

    /// Drops the overflow records. Every access so far must happen before every later one.
    pub fn clear_overflow(&mut self) {
        self.overflow.clear();
    }

    /// Records an access, or returns an earlier one that it races with. Records older than `since` are ignored, because
    /// they belong to an earlier group's memory.
    #[inline(always)]
    pub fn record(
        &mut self,
        cell: usize,
        new: AccessRecord,
        since: u64,
        history: &impl HappensBefore,
    ) -> Result<(), AccessRecord> {
        let (kind, mut kept) = (new.kind(), 0);
        // Count the concurrent records of the same kind, and note whether they all come from a single other group. A
        // barrier in that group would order them all, so they could not represent the new access.
        let (mut peers, mut other_group, mut in_one_other_group) = (0, None, true);
        for layer in 0..self.layers.len() {
            let old = std::mem::take(&mut self.layers[layer][cell]);
            if old.time() < since.max(1) {
                break;
            }
            if old.kind() == kind || old.kind().conflicts_with(kind) {
                match history.happens_before(old, new) {
                    // Any later access that races with the old one also races with the new one, so drop the old one.
                    true if kind == Kind::WRITE || kind == old.kind() => continue,
                    true => {}
                    false if old.kind().conflicts_with(kind) => return Err(old),
                    false => {
                        in_one_other_group &=
                            old.group() != new.group() && *other_group.get_or_insert(old.group()) == old.group();
                        peers += 1;
                    }
                }
            }
            self.layers[kept][cell] = old;
            kept += 1;
        }
        if !self.overflow.is_empty() {
            self.check_overflow(cell, new, history)?;
        }
        if peers < 2 || in_one_other_group {
            if kept == self.layers.len() {
                history.spend(self.cells * size_of::<AccessRecord>());
                self.layers.push(vec![AccessRecord::default(); self.cells].into());
            }
            self.layers[kept][cell] = new;
        } else if !history.two_records_suffice() {
            let records = self.overflow.entry((cell, kind)).or_default();
            records.pop_if(|last| last.is_by_same_item(new));
            history.spend(size_of::<AccessRecord>());
            records.push(new);
        }
        Ok(())
    }

    fn check_overflow(
        &mut self,
        cell: usize,
        new: AccessRecord,
        history: &impl HappensBefore,
    ) -> Result<(), AccessRecord> {
        for kind in (0..1 << KIND_BITS).map(Kind).filter(|kind| kind.conflicts_with(new.kind())) {
            let records = self.overflow.get(&(cell, kind)).map_or(&[][..], Vec::as_slice);
            records.iter().find(|&&old| !history.happens_before(old, new)).map_or(Ok(()), |&rival| Err(rival))?;
            if new.kind() == Kind::WRITE {
                self.overflow.remove(&(cell, kind));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;

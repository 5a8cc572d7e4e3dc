//! The earlier accesses to each cell that a later one could still race with.

use lapilli_compiler::abi::watch::Touch;
use rustc_hash::FxHashMap;

const LOCAL_BITS: u32 = 16;
const EVENT_BITS: u32 = 21;
const KIND_BITS: u32 = 2;

/// One access: who made it, when by its thread's clock, and where in the kernel. Time 0 means none.
#[derive(Clone, Copy, Default)]
pub struct Mark {
    item: u64,
    stamp: u64,
}

/// Bit 0 is set if it writes, and bit 1 if it is atomic.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Kind(u64);

impl Kind {
    const WRITE: Kind = Kind(1);

    #[inline]
    fn conflicts_with(self, other: Kind) -> bool {
        (self.0 | other.0) & 1 != 0 && self.0 & other.0 & 2 == 0
    }
}

impl Mark {
    #[inline]
    pub fn new(group: u64, local: usize, time: u64, event: usize, touch: Touch) -> Mark {
        let kind = u64::from(touch.writes()) | u64::from(touch.is_atomic()) << 1;
        Mark {
            item: group << LOCAL_BITS | local as u64,
            stamp: (time << EVENT_BITS | event as u64) << KIND_BITS | kind,
        }
    }

    /// The same access by the work-item this many lanes on.
    #[inline]
    pub fn in_lane(self, lane: usize) -> Mark {
        Mark { item: self.item + lane as u64, ..self }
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
    pub fn is_by_same_item(self, other: Mark) -> bool {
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

/// What decides whether two accesses are in order.
pub trait History {
    fn is_before(&self, earlier: Mark, later: Mark) -> bool;

    /// Whether two concurrent accesses can stand for any number. With releases they cannot, since a later access may
    /// come after those two and not the rest.
    fn two_suffice(&self) -> bool;

    fn spend(&self, bytes: usize);
}

pub struct Page {
    cells: usize,
    /// A cell's marks are in the first few of these. Most cells have one, so each is made only when it is needed.
    layers: Vec<Box<[Mark]>>,
    /// The concurrent accesses beyond two of a kind.
    surplus: FxHashMap<(usize, Kind), Vec<Mark>>,
}

impl Page {
    pub fn new(cells: usize) -> Page {
        Page { cells, layers: Vec::new(), surplus: FxHashMap::default() }
    }

    /// For when every access so far comes before every later one.
    pub fn settle(&mut self) {
        self.surplus.clear();
    }

    /// Notes an access, or gives one that it races with. Marks from before `since` are of memory that has gone.
    #[inline(always)]
    pub fn touch(&mut self, cell: usize, new: Mark, since: u64, history: &impl History) -> Result<(), Mark> {
        let (kind, mut kept) = (new.kind(), 0);
        // Of the concurrent marks of the same kind: how many, and whether all are of the one other group.
        let (mut peers, mut stranger, mut are_strangers) = (0, None, true);
        for layer in 0..self.layers.len() {
            let old = std::mem::take(&mut self.layers[layer][cell]);
            if old.time() < since.max(1) {
                break;
            }
            if old.kind() == kind || old.kind().conflicts_with(kind) {
                match history.is_before(old, new) {
                    // Whatever would race with the old one races with the new.
                    true if kind == Kind::WRITE || kind == old.kind() => continue,
                    true => {}
                    false if old.kind().conflicts_with(kind) => return Err(old),
                    false => {
                        are_strangers &=
                            old.group() != new.group() && *stranger.get_or_insert(old.group()) == old.group();
                        peers += 1;
                    }
                }
            }
            self.layers[kept][cell] = old;
            kept += 1;
        }
        if !self.surplus.is_empty() {
            self.against_surplus(cell, new, history)?;
        }
        if peers < 2 || are_strangers {
            if kept == self.layers.len() {
                history.spend(self.cells * size_of::<Mark>());
                self.layers.push(vec![Mark::default(); self.cells].into());
            }
            self.layers[kept][cell] = new;
        } else if !history.two_suffice() {
            let marks = self.surplus.entry((cell, kind)).or_default();
            marks.pop_if(|last| last.is_by_same_item(new));
            history.spend(size_of::<Mark>());
            marks.push(new);
        }
        Ok(())
    }

    fn against_surplus(&mut self, cell: usize, new: Mark, history: &impl History) -> Result<(), Mark> {
        for kind in (0..1 << KIND_BITS).map(Kind).filter(|kind| kind.conflicts_with(new.kind())) {
            let marks = self.surplus.get(&(cell, kind)).map_or(&[][..], Vec::as_slice);
            marks.iter().find(|&&old| !history.is_before(old, new)).map_or(Ok(()), |&rival| Err(rival))?;
            if new.kind() == Kind::WRITE {
                self.surplus.remove(&(cell, kind));
            }
        }
        Ok(())
    }
}

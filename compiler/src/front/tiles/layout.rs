//! Chooses and rearranges the layouts of tiles. Every extent is rounded up to a power of two, so an index is a row of bits.

use crate::abi::matrix::Holder::{self, Item, Register};
use crate::abi::matrix::{MatrixUnit, TileLayout};
use crate::abi::target::WIDE_BYTES;
use crate::ir::dtype::DType;

pub const ROWS: usize = 0;
pub const COLUMNS: usize = 1;

/// The bits of an index along each axis.
pub type Bits = [usize; 2];

const ALL: usize = usize::MAX;

/// The bits of an index that one wide access covers.
fn run_bits(dtype: DType) -> usize {
    (WIDE_BYTES as u32 / dtype.size()).ilog2() as usize
}

/// Deals out the bits of a tile's indices, from the lowest up. Each step takes at most as many as are left.
struct Dealer {
    layout: TileLayout,
    bits: Bits,
    /// The bits of a work-item's number that are still free.
    items: std::ops::Range<u8>,
}

impl Dealer {
    fn new(start: TileLayout, bits: Bits, items: u32) -> Dealer {
        Dealer { items: start.used_items().count_ones() as u8..items.ilog2() as u8, layout: start, bits }
    }

    fn left(&self, axis: usize) -> usize {
        self.bits[axis] - self.layout.0[axis].len()
    }

    fn registers(mut self, axis: usize, count: usize) -> Dealer {
        let (first, count) = (self.layout.registers().ilog2() as u8, count.min(self.left(axis)));
        self.layout.0[axis].extend((first..).take(count).map(Register));
        self
    }

    fn items(mut self, axis: usize, count: usize) -> Dealer {
        let count = count.min(self.left(axis));
        self.layout.0[axis].extend(self.items.by_ref().take(count).map(Item));
        self
    }

    fn finish(self) -> TileLayout {
        self.registers(COLUMNS, ALL).registers(ROWS, ALL).layout
    }
}

impl TileLayout {
    /// For moving a tile to or from global memory. Each work-item has runs of 16 bytes, and neighbours have the next runs.
    pub fn coalesced(bits: Bits, dtype: DType, items: u32) -> TileLayout {
        let along = if bits[COLUMNS] == 0 { ROWS } else { COLUMNS };
        let dealer = Dealer::new(TileLayout::default(), bits, items);
        dealer.registers(along, run_bits(dtype)).items(along, ALL).items(1 - along, ALL).finish()
    }

    /// For the sums of a product without matrix units. Each work-item has blocks whose sides are up to one wide load.
    pub fn blocked(bits: Bits, dtype: DType, items: u32) -> TileLayout {
        let (spare, run) = ((bits[ROWS] + bits[COLUMNS]).saturating_sub(items.ilog2() as usize), run_bits(dtype));
        let dealer = Dealer::new(TileLayout::default(), bits, items);
        let dealer = dealer.registers(COLUMNS, spare.div_ceil(2).min(run)).registers(ROWS, (spare / 2).min(run));
        // Work-items take as many bits of the columns as leaves each with a share that is nearly square.
        let columns = bits[COLUMNS].saturating_sub(spare.div_ceil(2));
        let first = columns.min(3);
        dealer
            .items(COLUMNS, first)
            .items(ROWS, bits[ROWS].saturating_sub(spare / 2))
            .items(COLUMNS, ALL)
            .items(ROWS, ALL)
            .finish()
    }

    /// For the sums of a product on matrix units. Subgroups get whole rows, or else shares that are as square as may be.
    pub fn of_sums(fragment: &TileLayout, bits: Bits, items: u32, has_whole_rows: bool) -> TileLayout {
        let mut dealer = Dealer::new(fragment.clone(), bits, items);
        for _ in dealer.items.clone() {
            let least = if has_whole_rows { 1 } else { dealer.left(COLUMNS) };
            let axis = if dealer.left(ROWS) >= least { ROWS } else { COLUMNS };
            dealer = dealer.items(axis, 1);
        }
        dealer.finish()
    }

    /// For a left operand that goes from registers straight to the matrix units, if subgroups have whole rows.
    pub fn of_left(unit: &MatrixUnit, bits: Bits, items: u32) -> Option<TileLayout> {
        Some(Dealer::new(unit.left.clone()?, bits, items).items(ROWS, ALL).finish())
    }

    pub fn bits(&self) -> Bits {
        self.0.each_ref().map(Vec::len)
    }

    /// The elements that each work-item holds.
    pub fn registers(&self) -> usize {
        1 << self.0.iter().flatten().filter(|holder| matches!(holder, Register(_))).count()
    }

    /// The position of each register's element, from that of the work-item's first.
    pub fn offsets(&self) -> impl Iterator<Item = [i64; 2]> + '_ {
        (0..self.registers()).map(|register| self.element(0, register))
    }

    /// The inverse of `offsets`. It ignores the bits that registers do not hold.
    pub fn register_at(&self, offsets: [i64; 2]) -> usize {
        let bits = |axis: usize| (0..).zip(&self.0[axis]).filter(move |(bit, _)| offsets[axis] >> bit & 1 == 1);
        bits(ROWS).chain(bits(COLUMNS)).map(|(_, holder)| if let Register(bit) = holder { 1 << bit } else { 0 }).sum()
    }

    /// The bits of an index that work-items hold.
    pub fn item_mask(&self, axis: usize) -> i64 {
        self.element(usize::MAX, 0)[axis]
    }

    /// The bits of a work-item's number that it names.
    pub fn used_items(&self) -> i32 {
        self.0.iter().flatten().map(|holder| if let Item(bit) = holder { 1 << bit } else { 0 }).sum()
    }

    /// Whether each work-item holds the same elements in both.
    pub fn has_same_items(&self, other: &TileLayout) -> bool {
        let agree = |pair: (&Holder, &Holder)| pair.0 == pair.1 || matches!(pair, (Register(_), Register(_)));
        self.bits() == other.bits() && self.0.iter().flatten().zip(other.0.iter().flatten()).all(agree)
    }

    pub fn transposed(&self) -> TileLayout {
        TileLayout([self.0[COLUMNS].clone(), self.0[ROWS].clone()])
    }

    /// Keeps only some bits of an axis. The registers that remain keep their order.
    pub fn keeping(&self, axis: usize, keeps: impl Fn(Holder) -> bool) -> TileLayout {
        let mut layout = self.clone();
        layout.0[axis].retain(|&holder| keeps(holder));
        let kept = layout.0.concat();
        for holder in layout.0.iter_mut().flatten() {
            if let Register(bit) = holder {
                *bit = (0..*bit).filter(|&lower| kept.contains(&Register(lower))).count() as u8;
            }
        }
        layout
    }

    /// The layout in which a smaller tile lines up with this one when it is broadcast.
    pub fn narrowed_to(&self, bits: Bits) -> TileLayout {
        self.keeping(ROWS, |_| bits[ROWS] > 0).keeping(COLUMNS, |_| bits[COLUMNS] > 0)
    }

    /// The same, but each work-item has the whole of an axis.
    pub fn gathered(&self, axis: usize) -> TileLayout {
        Dealer { layout: self.keeping(axis, |_| false), bits: self.bits(), items: 0..0 }.finish()
    }

    /// The axis along which the first registers hold neighbours, and how many do.
    pub fn run(&self) -> (usize, usize) {
        let axis = if self.0[ROWS].first() == Some(&Register(0)) { ROWS } else { COLUMNS };
        (axis, 1 << (0..).zip(&self.0[axis]).take_while(|&(bit, holder)| *holder == Register(bit)).count())
    }
}

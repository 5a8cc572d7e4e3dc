//! Passes tiles between work-items through shared memory.
//!
//! A kernel has one scratch array of 32-bit words, which each exchange uses between two barriers. A tile that does not fit
//! passes through in *windows*, each of which has the elements whose indices agree in their high bits.

use std::collections::{BTreeMap, BTreeSet};

use super::layout::{Bits, COLUMNS, ROWS};
use crate::abi::matrix::{Holder, TileLayout};
use crate::abi::target::Feature;
use crate::front::value::{Number, Val};
use crate::front::{Res, Scope};
use crate::ir::dtype::Scalar;
use crate::ir::{Access, AllocationInfo, Id, Op, Scope as MemoryScope, Sign, Space, Storage, Type, Value};

/// The words of a wide access. Each row of a sheet is padded by as many, so that its columns fall in different banks.
const WIDE: i64 = 4;
/// The bytes of shared memory that are left for votes and for the results of atomics.
const RESERVED_BYTES: u32 = 128;

/// How one window of a tile lies in the scratch array.
#[derive(Clone, Copy)]
pub struct Sheet {
    pub start: i64,
    pub bits: Bits,
    /// The axis along which elements are neighbours.
    pub along: usize,
    pub element_bytes: i64,
}

impl Sheet {
    /// The words from one row to the next.
    pub fn stride(&self) -> i64 {
        let width = ((self.element_bytes << self.bits[self.along]) as u64).div_ceil(4 * WIDE as u64) as i64 * WIDE;
        if self.bits[1 - self.along] == 0 { width } else { width + WIDE }
    }

    pub fn end(&self) -> i64 {
        self.start + (self.stride() << self.bits[1 - self.along])
    }

    /// The words from the start to an element.
    fn offset(&self, position: [i64; 2]) -> i64 {
        let within = |axis: usize| position[axis] & ((1 << self.bits[axis]) - 1);
        within(1 - self.along) * self.stride() + within(self.along) * self.element_bytes / 4
    }

    /// Whether a register's element is in the window that starts at this position, for some work-items.
    fn may_hold(&self, layout: &TileLayout, offsets: [i64; 2], window: [i64; 2]) -> bool {
        let differing = |axis: usize| offsets[axis] ^ (window[axis] & !layout.item_mask(axis));
        [ROWS, COLUMNS].into_iter().all(|axis| differing(axis) >> self.bits[axis] == 0)
    }
}

/// The words that a number of this type takes.
pub fn words_of(ty: Scalar) -> i64 {
    i64::from(ty.dtype.size().div_ceil(4))
}

/// Groups the words at some offsets into wide accesses where it can.
fn accesses(offsets: &[i64]) -> Vec<(i64, usize)> {
    let (mut found, mut rest) = (Vec::new(), offsets);
    while let Some(&first) = rest.first() {
        let is_wide = first % WIDE == 0 && rest.get(WIDE as usize - 1) == Some(&(first + WIDE - 1));
        let count = if is_wide { WIDE as usize } else { 1 };
        found.push((first, count));
        rest = &rest[count..];
    }
    found
}

impl Scope<'_, '_> {
    /// The work-item's number within its group. Its low bits are its lane.
    fn item_number(&mut self) -> Value {
        if !self.typer.target.has(Feature::Subgroups) {
            return self.b.work_id(Id::LocalLinear, Type::I32);
        }
        let [subgroup, lane] = [Id::Subgroup, Id::SubgroupLane].map(|id| self.b.work_id(id, Type::I32));
        let first = self.b.mul(subgroup, Value::i32(self.typer.target.subgroup_size as i32));
        self.b.add(first, lane)
    }

    /// The index that the work-item's number gives to these bits.
    pub(super) fn gather_bits(&mut self, holders: &[Holder]) -> Value {
        let (item, mut masks) = (self.item_number(), BTreeMap::<i32, i32>::new());
        for (to, holder) in (0..).zip(holders) {
            if let &Holder::Item(from) = holder {
                *masks.entry(to - i32::from(from)).or_default() |= 1 << from;
            }
        }
        masks.into_iter().fold(Value::i32(0), |index, (shift, mask)| {
            let (field, how) =
                (self.b.and(item, Value::i32(mask)), if shift < 0 { Op::Shr(Sign::Unsigned) } else { Op::Shl });
            let moved = self.b.op(how, &[field, Value::i32(shift.abs())]);
            self.b.or(index, moved)
        })
    }

    /// The index of the work-item's first element along an axis. It is written as a product, to show its alignment.
    pub(super) fn first_index(&mut self, layout: &TileLayout, axis: usize) -> Value {
        let low = layout.0[axis].iter().take_while(|holder| matches!(holder, Holder::Register(_))).count();
        let scaled = self.gather_bits(&layout.0[axis][low..]);
        let scaled = self.b.convert(scaled, Sign::Unsigned, Type::I64);
        self.b.mul(scaled, Value::i64(1 << low))
    }

    /// Whether this is the first of the work-items that hold copies of the same elements.
    pub(super) fn is_first_holder(&mut self, layout: &TileLayout) -> Value {
        let (item, unused) = (self.item_number(), (self.items() as i32 - 1) & !layout.used_items());
        let copy = self.b.and(item, Value::i32(unused));
        self.b.eq(copy, Value::i32(0))
    }

    pub(super) fn scratch_words(&self) -> i64 {
        (self.typer.target.shared_bytes.saturating_sub(RESERVED_BYTES) / 4).into()
    }

    /// The scratch array, which grows to hold a sheet.
    pub(super) fn scratch(&mut self, sheet: &Sheet) -> Access {
        let allocs = &mut self.typer.allocs;
        let alloc =
            *self.typer.scratch.get_or_insert_with(|| allocs.add(AllocationInfo::internal("tiles", Storage::I32, 0)));
        allocs[alloc].cells = allocs[alloc].cells.max(sheet.end() as u64);
        allocs[alloc].shape = vec![allocs[alloc].cells as i64];
        Access { space: Space::Shared(alloc), storage: Storage::I32 }
    }

    pub(super) fn wait_for_group(&mut self) {
        self.b.effect(Op::Barrier(MemoryScope::Group), &[]);
    }

    /// Where the work-item's first element lies in a sheet.
    pub(super) fn first_place(&mut self, sheet: &Sheet, layout: &TileLayout) -> Value {
        let [row, column] = [1 - sheet.along, sheet.along].map(|axis| {
            let holders = &layout.0[axis];
            self.gather_bits(&holders[..sheet.bits[axis].min(holders.len())])
        });
        let bytes = self.b.mul(column, Value::i32(sheet.element_bytes as i32));
        let across = self.b.op(Op::Shr(Sign::Unsigned), &[bytes, Value::i32(2)]);
        let down = self.b.mul(row, Value::i32(sheet.stride() as i32));
        let place = self.b.add(down, across);
        self.b.add(place, Value::i32(sheet.start as i32))
    }

    /// Whether the work-item has elements in a window.
    fn is_in_window(&mut self, sheet: &Sheet, layout: &TileLayout, window: [i64; 2]) -> Value {
        [ROWS, COLUMNS].into_iter().fold(Value::TRUE, |all, axis| {
            let (own, wanted) =
                (self.gather_bits(&layout.0[axis][sheet.bits[axis]..]), window[axis] & layout.item_mask(axis));
            let matches = self.b.eq(own, Value::i32((wanted >> sheet.bits[axis]) as i32));
            self.b.and(all, matches)
        })
    }

    /// Writes the work-item's part of a window. `words` has all its registers, in order.
    pub(super) fn write_sheet(&mut self, sheet: &Sheet, layout: &TileLayout, window: [i64; 2], words: &[Value]) {
        let mut at_offset = BTreeMap::new();
        for (index, &word) in (0..).zip(words) {
            let offsets = layout.element(0, (4 * index / sheet.element_bytes) as usize);
            if sheet.may_hold(layout, offsets, window) {
                at_offset.insert(sheet.offset(offsets) + index % (sheet.element_bytes / 4).max(1), word);
            }
        }
        let (access, first) = (self.scratch(sheet), self.first_place(sheet, layout));
        let conditions = [self.is_first_holder(layout), self.is_in_window(sheet, layout, window)];
        let writes = self.b.all(conditions);
        self.b.when(writes, |b| {
            for (offset, count) in accesses(&Vec::from_iter(at_offset.keys().copied())) {
                let place = b.add(first, Value::i32(offset as i32));
                let values = at_offset.range(offset..).take(count).map(|entry| *entry.1);
                b.effect(Op::Store(access), &Vec::from_iter([place].into_iter().chain(values)));
            }
        });
    }

    /// Reads the numbers at some positions, which count from the place `first`.
    pub(super) fn read_sheet(
        &mut self,
        sheet: &Sheet,
        first: Value,
        positions: &[[i64; 2]],
        ty: Scalar,
    ) -> Vec<Number> {
        let words = |position: &[i64; 2]| sheet.offset(*position)..sheet.offset(*position) + words_of(ty);
        let offsets = BTreeSet::from_iter(positions.iter().flat_map(words));
        let (access, mut at_offset) = (self.scratch(sheet), BTreeMap::new());
        for (offset, count) in accesses(&Vec::from_iter(offsets)) {
            let place = self.b.add(first, Value::i32(offset as i32));
            at_offset.extend((offset..).zip(self.b.multiple(Op::Load(access), &[place], &vec![Type::I32; count])));
        }
        let number = |position| {
            let mut words = words(position).map(|offset| at_offset[&offset]);
            Number::from_parts(ty, |_, register| self.join_words(&mut words, register))
        };
        positions.iter().map(number).collect()
    }

    pub(super) fn split_into_words(&mut self, numbers: &[Number]) -> Vec<Value> {
        let mut words = Vec::new();
        for part in numbers.iter().flat_map(|&number| Val::from(number).leaves()) {
            if part.ty() == Type::Bool {
                words.push(self.b.select(part, Value::i32(1), Value::i32(0)));
                continue;
            }
            let bits = self.b.bitcast(part, part.ty().integer());
            for shift in (0..part.ty().bits()).step_by(32) {
                let lowered = self.b.op(Op::Shr(Sign::Unsigned), &[bits, Value::integer(bits.ty(), shift.into())]);
                words.push(self.b.convert(lowered, Sign::Unsigned, Type::I32));
            }
        }
        words
    }

    fn join_words(&mut self, words: &mut impl Iterator<Item = Value>, ty: Type) -> Value {
        let mut bits = Value::zero(ty.integer());
        for (shift, word) in (0..ty.bits()).step_by(32).zip(words) {
            let wide = self.b.convert(word, Sign::Unsigned, bits.ty());
            let raised = self.b.shl(wide, Value::integer(bits.ty(), shift.into()));
            bits = self.b.or(bits, raised);
        }
        if ty == Type::Bool { self.b.ne(bits, Value::i32(0)) } else { self.b.bitcast(bits, ty) }
    }

    /// Takes the numbers in the registers of one layout, and gives those in the registers of another.
    pub(super) fn relayout(&mut self, numbers: &[Number], from: &TileLayout, to: &TileLayout) -> Res<Vec<Number>> {
        if from.has_same_items(to) {
            return Ok(to.offsets().map(|offsets| numbers[from.register_at(offsets)]).collect());
        }
        let (bits, ty) = (from.bits(), numbers[0].ty);
        let along = if bits[COLUMNS] < 2 && bits[ROWS] > bits[COLUMNS] { ROWS } else { COLUMNS };
        let mut sheet = Sheet { start: 0, bits, along, element_bytes: 4 * words_of(ty) };
        while sheet.end() > self.scratch_words() {
            sheet.bits[if sheet.bits[1 - along] > 0 { 1 - along } else { along }] -= 1;
        }
        let words = self.split_into_words(numbers);
        let mut found = vec![Number::constant(ty, [0; 2]); to.registers()];
        let starts = |axis: usize| (0..1i64 << bits[axis]).step_by(1 << sheet.bits[axis]);
        for window in starts(ROWS).flat_map(|row| starts(COLUMNS).map(move |column| [row, column])) {
            self.count_operation()?;
            self.wait_for_group();
            self.write_sheet(&sheet, from, window, &words);
            self.wait_for_group();
            let positions = Vec::from_iter(to.offsets().filter(|&offsets| sheet.may_hold(to, offsets, window)));
            let (first, is_own) = (self.first_place(&sheet, to), self.is_in_window(&sheet, to, window));
            for (number, &position) in self.read_sheet(&sheet, first, &positions, ty).into_iter().zip(&positions) {
                let register = to.register_at(position);
                found[register] = self.select_number(is_own, number, found[register]);
            }
        }
        Ok(found)
    }
}

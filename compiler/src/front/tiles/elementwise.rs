//! Element-wise work on tiles, which each work-item does on its own registers.
//!
//! A *cell* is an element as a tile holds it: a number of the tile's dtype, or for a packed one, its bits.

use super::layout::{COLUMNS, ROWS};
use super::{Form, Tile, is_packed, spelled};
use crate::abi::matrix::TileLayout;
use crate::front::ufunc::Ufunc;
use crate::front::value::{Number, Val};
use crate::front::{Res, Scope};
use crate::ir::Value;
use crate::ir::dtype::{DType, Kind, Scalar};
use crate::syntax::BinaryOp;

/// The most operations and operands of a tile that is left to be computed where it is used.
const DEFERRED_NODES: usize = 24;

pub fn word(value: Value) -> Number {
    Number::new(Scalar::of(DType::U32), value)
}

fn nodes(val: &Val) -> usize {
    1 + val.tile().filter(|tile| tile.layout().is_none()).map_or(0, |_| val.parts().iter().map(nodes).sum())
}

/// Only integer results have faults: those of a cast from a float, a division, a power and a shift.
fn may_fault(tile: &Tile, operands: &[Val]) -> bool {
    use BinaryOp::{Add, Mul, Sub};
    tile.dtype.kind() == Kind::Integer
        && match tile.form {
            Form::Cast => operands[0].tile().is_some_and(|own| own.dtype.kind() >= Kind::Float),
            _ => !matches!(tile.form, Form::Map(Ufunc::Binary(Add | Sub | Mul))),
        }
}

/// How many of `count` elements of a type share a word.
pub fn in_a_word(dtype: DType, count: usize) -> usize {
    (4 / dtype.size() as usize).clamp(1, count)
}

impl Scope<'_, '_> {
    pub(super) fn encode(&mut self, number: Number, dtype: DType) -> Res<Number> {
        if dtype.is_half() {
            return self.half_bits(number, dtype).map(|bits| word(bits.re));
        }
        let number = self.cast(number, Scalar::of(dtype))?;
        let unsigned = if dtype.size() == 1 { DType::U8 } else { DType::U16 };
        Ok(if is_packed(dtype) { word(self.wrap(number.re, unsigned)) } else { number })
    }

    /// A cell as a kernel reads it.
    fn decode(&mut self, cell: Number, dtype: DType) -> Res<Number> {
        let number = if is_packed(dtype) { self.with_bits(cell.re, dtype)? } else { cell };
        self.cast(number, dtype.read())
    }

    /// The cells in a held tile's registers.
    pub(super) fn cells(&mut self, tile: &Tile, parts: &[Val], layout: &TileLayout) -> Vec<Number> {
        let numbers = Vec::from_iter(parts.iter().filter_map(Val::as_number));
        if !is_packed(tile.dtype) {
            return numbers;
        }
        let words = Vec::from_iter(numbers.iter().map(|number| number.re));
        let each = in_a_word(tile.dtype, layout.registers());
        self.b.unpack(&words, tile.dtype.size(), each).into_iter().map(word).collect()
    }

    pub(super) fn of_cells(&mut self, tile: &Tile, layout: TileLayout, cells: Vec<Number>) -> Val {
        let tile = tile.with_form(Form::Held(layout));
        if !is_packed(tile.dtype) {
            return tile.of(cells.into_iter().map(|cell| cell.strong().into()));
        }
        let bits = Vec::from_iter(cells.iter().map(|cell| cell.re));
        let words = self.b.regroup(&bits, tile.dtype.size(), 1, in_a_word(tile.dtype, bits.len()));
        tile.of(words.into_iter().map(|value| word(value).into()))
    }

    /// Converts numbers to the tile's dtype, as a store does.
    pub(super) fn of_numbers(&mut self, tile: &Tile, layout: TileLayout, mut numbers: Vec<Number>) -> Res<Val> {
        // A NaN in the padding would fault on its way to an integer.
        if numbers[0].ty.kind() == Kind::Float && (tile.dtype.kind() == Kind::Integer || self.typer.probes.checks_nan) {
            self.pad(&mut numbers, tile.extents, &layout, 0)?;
        }
        let cells = numbers.into_iter().map(|number| self.encode(number, tile.dtype)).collect::<Res<_>>()?;
        Ok(self.of_cells(tile, layout, cells))
    }

    /// The same tile, in registers of this layout.
    pub(super) fn held_in(&mut self, val: &Val, layout: &TileLayout) -> Res<Val> {
        let (tile, val) = self.tile_operand(val)?;
        match tile.layout() {
            Some(own) if own == layout => Ok(val),
            Some(own) => {
                let cells = self.cells(&tile, val.parts(), own);
                let cells = self.relayout(&cells, own, layout)?;
                Ok(self.of_cells(&tile, layout.clone(), cells))
            }
            None => {
                let numbers = self.numbers_in(if tile.form == Form::Cast { &val.parts()[0] } else { &val }, layout)?;
                self.of_numbers(&tile, layout.clone(), numbers)
            }
        }
    }

    /// The layout that a tile has, or else should get.
    pub(super) fn layout_for(&self, tile: &Tile) -> TileLayout {
        tile.layout().cloned().unwrap_or_else(|| self.coalesced(tile))
    }

    /// For each register of a layout, the element of a tile or a number that is broadcast to it.
    pub(super) fn numbers_in(&mut self, val: &Val, layout: &TileLayout) -> Res<Vec<Number>> {
        let Some(tile) = val.tile() else { return Ok(vec![self.number(val, "an operand")?; layout.registers()]) };
        let own = layout.narrowed_to(tile.bits());
        let numbers = match &tile.form {
            Form::Uniform => return self.numbers_in(&val.parts()[0], layout),
            Form::Product | Form::Cast => return self.held_in(val, &own).and_then(|val| self.numbers_in(&val, layout)),
            Form::Held(held) => {
                let cells = self.cells(tile, val.parts(), held);
                let cells = self.relayout(&cells, held, &own)?;
                cells.into_iter().map(|cell| self.decode(cell, tile.dtype)).collect::<Res<_>>()?
            }
            &Form::Indices(axis) => {
                let first = self.first_index(&own, axis);
                own.offsets()
                    .map(|offsets| Number::int(self.b.add(first, Value::i64(offsets[axis]))).strong())
                    .collect()
            }
            &Form::Map(ufunc) => {
                let numbers = self.mapped(ufunc, val.parts(), tile.extents, &own)?;
                numbers.into_iter().map(|number| self.cast(number, tile.dtype.read())).collect::<Res<Vec<_>>>()?
            }
        };
        Ok(layout.offsets().map(|offsets| numbers[own.register_at(offsets)]).collect())
    }

    /// Whether each register holds an element of a tile with these extents, rather than padding.
    fn are_elements(&mut self, extents: [i64; 2], layout: &TileLayout) -> Vec<Value> {
        let ragged = [ROWS, COLUMNS].into_iter().filter(|&axis| extents[axis] < 1 << layout.bits()[axis]);
        let firsts = Vec::from_iter(ragged.map(|axis| (axis, self.first_index(layout, axis))));
        let is_element = |offsets: [i64; 2]| {
            firsts.iter().fold(Value::TRUE, |all, &(axis, first)| {
                let is_within = self.b.lt(first, Value::i64(extents[axis] - offsets[axis]));
                self.b.and(all, is_within)
            })
        };
        layout.offsets().map(is_element).collect()
    }

    /// Sets the padding, which may hold anything, to a harmless value.
    pub(super) fn pad(
        &mut self,
        numbers: &mut [Number],
        extents: [i64; 2],
        layout: &TileLayout,
        value: i64,
    ) -> Res<()> {
        let value = self.cast(Number::int(Value::i64(value)), numbers[0].ty)?;
        self.pad_with(numbers, extents, layout, value);
        Ok(())
    }

    pub(super) fn pad_with(&mut self, numbers: &mut [Number], extents: [i64; 2], layout: &TileLayout, value: Number) {
        for (is_element, number) in self.are_elements(extents, layout).into_iter().zip(numbers) {
            *number = self.select_number(is_element, *number, value);
        }
    }

    fn mapped(&mut self, ufunc: Ufunc, operands: &[Val], extents: [i64; 2], layout: &TileLayout) -> Res<Vec<Number>> {
        let mut columns = Vec::new();
        for operand in operands {
            let mut numbers = self.numbers_in(operand, layout)?;
            // No check may fail on the padding. That of `--nan` lets a NaN pass, and the others are of integers.
            match numbers[0].ty.kind() {
                _ if !operand.is_tile() => {}
                Kind::Bool | Kind::Integer => self.pad(&mut numbers, extents, layout, 1)?,
                _ if self.typer.probes.checks_nan => {
                    let nan = Number::from_parts(numbers[0].ty, |_, register| Value::float(register, f64::NAN));
                    self.pad_with(&mut numbers, extents, layout, nan);
                }
                _ => {}
            }
            columns.push(numbers);
        }
        let apply = |register: usize| {
            self.count_operation()?;
            self.apply(ufunc, &Vec::from_iter(columns.iter().map(|numbers| numbers[register])))
        };
        (0..layout.registers()).map(apply).collect()
    }

    /// Computes a tile now if an operand of its shape is in registers, or if it has grown too large to compute at each use.
    fn settle(&mut self, tile: Tile, operands: Vec<Val>) -> Res<Val> {
        let whole = operands.iter().filter_map(Val::tile).filter(|operand| operand.extents == tile.extents);
        let (layout, origin) = self.meeting_layout(whole).unzip();
        let plain = self.coalesced(&tile);
        let may_fault = self.typer.probes.checks_nan || may_fault(&tile, &operands);
        let val = Tile { origin: origin.flatten(), ..tile }.of(operands);
        if may_fault && layout.is_none() {
            // A fault belongs here, even if the tile is never used. Only the checks will be left of this.
            self.held_in(&val, &plain)?;
        }
        match layout.or((nodes(&val) > DEFERRED_NODES).then_some(plain)) {
            Some(layout) => self.held_in(&val, &layout),
            None => Ok(val),
        }
    }

    pub fn tile_ufunc(&mut self, ufunc: Ufunc, operands: Vec<Val>) -> Res<Val> {
        if let (Ufunc::Binary(BinaryOp::Add), [a, b]) = (ufunc, &operands[..])
            && let Some(sum) = self.accumulate(a, b, false)?
        {
            return Ok(sum);
        }
        let (mut shape, mut prepared) = (Vec::new(), Vec::new());
        for operand in operands {
            if !operand.is_tile() && operand.shape().is_none_or(<[Value]>::is_empty) && operand.items().is_none() {
                prepared.push(self.unboxed(&operand).and_then(|operand| self.as_operand(operand))?);
                continue;
            }
            let (tile, val) = self.tile_operand(&operand)?;
            shape = self.broadcast_tiles(&shape, tile.shape())?;
            prepared.push(val);
        }
        self.replace_huge_integers(ufunc, &mut prepared);
        let dtype = self.result_type(&prepared, |this, numbers| this.apply(ufunc, numbers))?;
        let tile = self.new_tile(&shape, dtype)?.with_form(Form::Map(ufunc));
        self.settle(tile, prepared)
    }

    fn broadcast_tiles(&self, a: &[i64], b: &[i64]) -> Res<Vec<i64>> {
        let (longer, shorter) = if a.len() >= b.len() { (a, b) } else { (b, a) };
        let mut shape = longer.to_vec();
        for (extent, &other) in shape.iter_mut().rev().zip(shorter.iter().rev()) {
            if *extent != other && other.min(*extent) != 1 {
                return self.refuse_with(
                    format!("tiles of shapes {} and {} do not broadcast", spelled(a), spelled(b)),
                    "A vector lines up with the rows. `v[:, None]` makes it a column.",
                );
            }
            *extent = other.max(*extent);
        }
        Ok(shape)
    }

    pub fn cast_tile(&mut self, val: &Val, dtype: DType) -> Res<Val> {
        let (tile, val) = self.tile_operand(val)?;
        if tile.dtype == dtype {
            return Ok(val);
        }
        self.result_type(std::slice::from_ref(&val), |this, numbers| this.cast_to(numbers[0], dtype))?;
        self.settle(Tile { dtype, form: Form::Cast, ..tile }, vec![val])
    }

    /// `tile op= other` gives a new tile, but as in NumPy, one of the same shape and dtype.
    pub fn update_tile(&mut self, op: BinaryOp, val: Val, other: Val) -> Res<Val> {
        let (tile, val) = self.tile_operand(&val)?;
        if op == BinaryOp::Add
            && let Some(sum) = self.accumulate(&val, &other, true)?
        {
            return Ok(sum);
        }
        let (val_text, result) = (val.describe(), self.binary(op, val, other)?);
        if !result.tile().is_some_and(|own| own.shape() == tile.shape() && own.dtype.kind() <= tile.dtype.kind()) {
            let message = format!("cannot update {} in place with {}", val_text, result.describe());
            return self.refuse_with(message, "Assign instead, as in `t = t * x`.");
        }
        self.cast_tile(&result, tile.dtype)
    }
}

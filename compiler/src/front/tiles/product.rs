//! Products of tiles. The operands are staged in shared memory, a slice of the summed axis at a time, and each work-item
//! keeps its sums in registers. `units.rs` does the work if the device has a matrix unit that suits, and this file if not.

use super::exchange::{Sheet, words_of};
use super::layout::{COLUMNS, ROWS};
use super::{Form, Tile, spelled};
use crate::abi::matrix::TileLayout;
use crate::front::ufunc::Ufunc;
use crate::front::value::{Number, Val};
use crate::front::{Res, Scope};
use crate::ir::dtype::{DType, Kind, Scalar};
use crate::ir::{Type, Value, Var};
use crate::syntax::BinaryOp;

/// The terms that one iteration of the loop of a product adds on a GPU.
const TERMS_AT_ONCE: i64 = 8;

/// A factor on its way to shared memory.
pub struct Factor {
    pub layout: TileLayout,
    pub words: Vec<Value>,
    pub sheet: Sheet,
    /// Its axis that is summed over.
    pub summed: usize,
}

impl Scope<'_, '_> {
    /// `a @ b`. The product of two matrices is left pending, so that `accumulate` can add it to a tile as it is made.
    pub fn tile_product(&mut self, a: &Val, b: &Val) -> Res<Val> {
        let ((left, a), (right, b)) = (self.tile_operand(a)?, self.tile_operand(b)?);
        let factors = [a.with_ndim(2), if right.ndim == 1 { b.turned(2) } else { b }];
        let [terms, columns] = factors[1].tile().map_or(right.extents, |tile| tile.extents);
        if left.extents[COLUMNS] != terms {
            let (a, b, own) = (spelled(left.shape()), spelled(right.shape()), left.extents[COLUMNS]);
            return self.refuse_with(
                format!("cannot multiply tiles of shapes {a} and {b}: the first has {own} columns and the second {terms} rows"),
                "`.T` transposes a tile at no cost.",
            );
        }
        let dtype = match (left.dtype, right.dtype) {
            (DType::I8, DType::I8) => DType::I32,
            (a, b) if a.is_half() && b.is_half() => DType::F32,
            _ => self.result_type(&factors, |this, numbers| this.apply(Ufunc::Binary(BinaryOp::Mul), numbers))?,
        };
        let product = self.new_tile(&[left.extents[ROWS], columns], dtype)?.with_form(Form::Product).of(factors);
        if (left.ndim, right.ndim) == (2, 2) {
            return Ok(product);
        }
        let (tile, product) = self.tile_operand(&product)?;
        Ok(match (left.ndim, right.ndim) {
            (1, 2) => product.with_ndim(1),
            (2, 1) => product.turned(1),
            _ => self.numbers_in(&product, &self.layout_for(&tile))?[0].into(),
        })
    }

    /// Computes a pending product. Any other value is returned as it is.
    pub fn finish_product(&mut self, val: Val) -> Res<Val> {
        if val.is_pending_product() { self.multiply_tiles(&val, &Val::int(Value::i64(0))) } else { Ok(val) }
    }

    /// `a + b`, if one is a pending product and the other can be the start of its sums.
    pub(super) fn accumulate(&mut self, a: &Val, b: &Val, is_in_place: bool) -> Res<Option<Val>> {
        let (product, start) = if b.is_pending_product() { (b, a) } else { (a, b) };
        // Outside an update, two int32 tiles add up to int64.
        let suits = |(own, other): (&Tile, &Tile)| {
            (own.shape(), own.dtype) == (other.shape(), other.dtype) && (is_in_place || own.dtype.kind() >= Kind::Float)
        };
        if !product.is_pending_product() || !product.tile().zip(start.tile()).is_some_and(suits) {
            return Ok(None);
        }
        let start = self.finish_product(start.clone())?;
        self.multiply_tiles(product, &start).map(Some)
    }

    fn multiply_tiles(&mut self, product: &Val, start: &Val) -> Res<Val> {
        let [a, b] = [&product.parts()[0], &product.parts()[1]];
        let (Some(tile), Some(left), Some(right)) = (product.tile(), a.tile(), b.tile()) else {
            return Ok(product.clone());
        };
        let ([rows, columns], words) = (tile.bits(), self.typer.tiles.found.products.entry(self.b.span).or_default());
        *words = (*words).max(u64::from(tile.dtype.size().div_ceil(4)) << (rows + columns));
        let unit =
            self.unit_for(left.dtype, [rows, columns, left.bits()[COLUMNS]]).filter(|_| left.dtype == right.dtype);
        let layout = match unit.as_ref().and_then(|unit| unit.sums.as_ref()) {
            Some(fragment) => {
                TileLayout::of_sums(fragment, tile.bits(), self.items(), self.typer.tiles.known.has_whole_rows)
            }
            None => TileLayout::blocked(tile.bits(), tile.dtype, self.items()),
        };
        let sums = match start.tile() {
            Some(_) => self.held_in(start, &layout)?.parts().iter().filter_map(Val::as_number).collect(),
            None => vec![self.number_as(start, "a sum", Scalar::of(tile.dtype))?; layout.registers()],
        };
        let sums = match unit {
            Some(unit) => self.on_units(&unit, [a, b], sums, &layout)?,
            None => self.in_registers([a, b], sums, &layout)?,
        };
        Ok(self.of_cells(tile, layout, sums))
    }

    /// Makes the slices as thick as will fit, and gives the bits of their thickness.
    pub(super) fn slice_factors(&mut self, factors: &mut [Factor], least_bits: usize) -> Res<usize> {
        let mut bits = factors[0].sheet.bits[factors[0].summed];
        loop {
            let mut end = 0;
            for factor in factors.iter_mut() {
                (factor.sheet.start, factor.sheet.bits[factor.summed]) = (end, bits);
                end = factor.sheet.end();
            }
            if end <= self.scratch_words() {
                return Ok(bits);
            }
            if bits <= least_bits {
                let (needed, limit, device) = (4 * end, 4 * self.scratch_words(), &self.typer.target.name);
                let message =
                    format!("this product needs {needed} bytes of shared memory, and the limit on {device} is {limit}");
                return self.refuse_with(message, "Use tiles that are nearer to square.");
            }
            bits -= 1;
        }
    }

    /// Puts the slice that starts at this term into shared memory.
    pub(super) fn stage(&mut self, factors: &[Factor], first: i64) -> Res<()> {
        self.count_operation()?;
        self.wait_for_group();
        for factor in factors {
            let window = if factor.summed == ROWS { [first, 0] } else { [0, first] };
            self.write_sheet(&factor.sheet, &factor.layout, window, &factor.words);
        }
        self.wait_for_group();
        Ok(())
    }

    fn in_registers(&mut self, operands: [&Val; 2], sums: Vec<Number>, layout: &TileLayout) -> Res<Vec<Number>> {
        let (ty, mut factors) = (sums[0].ty, Vec::new());
        for (operand, summed) in operands.into_iter().zip([COLUMNS, ROWS]) {
            let (tile, val) = self.tile_operand(operand)?;
            let layout = self.layout_for(&tile);
            let numbers = self.numbers_in(&val, &layout)?;
            let mut numbers = numbers.into_iter().map(|number| self.cast(number, ty)).collect::<Res<Vec<_>>>()?;
            self.pad(&mut numbers, tile.extents, &layout, 0)?;
            let sheet = Sheet { start: 0, bits: tile.bits(), along: 1 - summed, element_bytes: 4 * words_of(ty) };
            factors.push(Factor { layout, words: self.split_into_words(&numbers), sheet, summed });
        }
        let (terms, thickness) = (1i64 << factors[1].sheet.bits[ROWS], 1i64 << self.slice_factors(&mut factors, 0)?);
        let at_once = if self.typer.target.cpu.is_some() { 1 } else { TERMS_AT_ONCE.min(thickness) };
        let vars =
            Vec::from_iter(sums.iter().map(|sum| [sum.re, sum.im].map(|part| self.b.named_var("sum", part.ty()))));
        self.set_sums(&vars, &sums);
        for first in (0..terms).step_by(thickness as usize) {
            self.stage(&factors, first)?;
            let (round, label) = (self.b.temp(Type::I32), self.b.label());
            let (body, _) = self.nested(|this| {
                let (mut sums, first) =
                    (this.get_sums(&vars, ty), this.b.mul(round.into(), Value::i32(at_once as i32)));
                (0..at_once).try_for_each(|term| this.add_term(&factors, layout, first, term, &mut sums))?;
                this.set_sums(&vars, &sums);
                Ok(())
            })?;
            self.b.repeat(label, Some((round, Value::i32((thickness / at_once) as i32))), body);
        }
        Ok(self.get_sums(&vars, ty))
    }

    fn set_sums(&mut self, vars: &[[Var; 2]], sums: &[Number]) {
        for (vars, &sum) in vars.iter().zip(sums) {
            vars.iter().zip(Val::from(sum).leaves()).for_each(|(&var, part)| self.b.set(var, part));
        }
    }

    fn get_sums(&mut self, vars: &[[Var; 2]], ty: Scalar) -> Vec<Number> {
        vars.iter().map(|vars| Number::from_parts(ty, |part, _| self.b.get(vars[usize::from(part)]))).collect()
    }

    /// Adds the products of one column of the left slice and one row of the right. Their index is `first + term`.
    fn add_term(
        &mut self,
        factors: &[Factor],
        layout: &TileLayout,
        first: Value,
        term: i64,
        sums: &mut [Number],
    ) -> Res<()> {
        let [left, right] = [&factors[0], &factors[1]].map(|factor| {
            let own = layout.keeping(factor.summed, |_| false);
            let start = self.first_place(&factor.sheet, &own);
            let skipped = self.b.mul(first, Value::i32(factor.sheet.stride() as i32));
            let place = self.b.add(start, skipped);
            let at_term = |mut offsets: [i64; 2]| {
                offsets[factor.summed] = term;
                offsets
            };
            (self.read_sheet(&factor.sheet, place, &Vec::from_iter(own.offsets().map(at_term)), sums[0].ty), own)
        });
        for (sum, offsets) in sums.iter_mut().zip(layout.offsets()) {
            let [a, b] = [&left, &right].map(|(numbers, own)| numbers[own.register_at(offsets)]);
            let product = self.binary_numbers(BinaryOp::Mul, a, b)?;
            *sum = self.binary_numbers(BinaryOp::Add, *sum, product)?;
        }
        Ok(())
    }
}

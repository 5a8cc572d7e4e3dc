//! Products on matrix units. The right operand always comes from shared memory. The left comes from registers if it is in
//! the unit's own layout, as the result of an earlier product may be.

use std::sync::Arc;

use super::elementwise::in_a_word;
use super::exchange::Sheet;
use super::layout::{COLUMNS, ROWS};
use super::product::Factor;
use super::{Origin, Tile};
use crate::abi::matrix::{Holder, MatrixUnit, TileLayout};
use crate::front::value::{Number, Val};
use crate::front::{Res, Scope};
use crate::ir::dtype::{DType, Scalar};
use crate::ir::{Access, Fragments, MatrixProduct, Op, Storage, Value};
use crate::source::Span;

/// The words that some elements along an axis take in a sheet.
fn span_of(sheet: &Sheet, axis: usize, elements: u32) -> u32 {
    if axis == sheet.along { sheet.element_bytes as u32 * elements / 4 } else { sheet.stride() as u32 * elements }
}

impl Scope<'_, '_> {
    /// A unit for a product whose rows, columns and terms have these bits.
    pub(super) fn unit_for(&self, dtype: DType, bits: [usize; 3]) -> Option<MatrixUnit> {
        let fits = |unit: &&MatrixUnit| unit.shape.iter().zip(bits).all(|(own, bits)| own.ilog2() as usize <= bits);
        self.typer
            .target
            .matrix_units
            .iter()
            .filter(fits)
            .find(|unit| unit.operand == dtype && unit.sums.is_some())
            .cloned()
    }

    /// The layout for a load whose tile an earlier attempt found to be a left operand again and again.
    pub(super) fn left_operand_layout(&self, tile: &Tile, span: Span) -> Option<TileLayout> {
        self.typer.tiles.known.left_operands.contains(&span).then_some(())?;
        let [rows, terms] = tile.bits();
        TileLayout::of_left(&self.unit_for(tile.dtype, [rows, usize::MAX, terms])?, tile.bits(), self.items())
    }

    /// A factor's packed words in a layout, with zeros as padding.
    fn packed_words(&mut self, val: &Val, layout: &TileLayout) -> Res<Vec<Value>> {
        let (tile, mut val) = self.held_in(val, layout).and_then(|val| self.tile_operand(&val))?;
        if tile.extents.iter().any(|extent| extent.count_ones() > 1) {
            let mut cells = self.cells(&tile, val.parts(), layout);
            self.pad(&mut cells, tile.extents, layout, 0)?;
            val = self.of_cells(&tile, layout.clone(), cells);
        }
        Ok(val.leaves())
    }

    /// The layout in which a left operand can skip shared memory, if it is in one that has the same work-items.
    fn direct_layout(&mut self, unit: &MatrixUnit, tile: &Tile) -> Option<TileLayout> {
        let layout = TileLayout::of_left(unit, tile.bits(), self.items())?;
        let is_invariant = |origin: &Origin| {
            // Scopes are numbered as they start. A later one is a helper, which may have been called in this very loop.
            origin.scope <= self.id && self.loops.len() > if origin.scope == self.id { origin.loops } else { 0 }
        };
        let (invariant, found) = (tile.origin.filter(is_invariant), &mut self.typer.tiles.found);
        found.left_operands.extend(invariant.map(|origin| origin.span));
        // A tile that has its layout from no load, and was not transposed, comes from another product.
        let is_chained = tile.origin.is_none() && tile.layout().is_some_and(|own| own.run().0 == COLUMNS);
        found.has_whole_rows |= invariant.is_some() || is_chained;
        let is_ready = tile.layout().is_none_or(|own| own.has_same_items(&layout));
        (is_ready && self.typer.tiles.known.has_whole_rows).then_some(layout)
    }

    pub(super) fn on_units(
        &mut self,
        unit: &MatrixUnit,
        operands: [&Val; 2],
        mut sums: Vec<Number>,
        layout: &TileLayout,
    ) -> Res<Vec<Number>> {
        self.typer.tiles.has_units = true;
        let (mut factors, mut direct) = (Vec::new(), None);
        for (operand, summed) in operands.into_iter().zip([COLUMNS, ROWS]) {
            let (tile, val) = self.tile_operand(operand)?;
            if let Some(own) = (summed == COLUMNS).then(|| self.direct_layout(unit, &tile)).flatten() {
                direct = Some(self.packed_words(&val, &own)?);
                continue;
            }
            let fills_words = |own: &&TileLayout| own.run().1 >= in_a_word(tile.dtype, 4);
            let own = tile.layout().filter(fills_words).cloned().unwrap_or_else(|| self.coalesced(&tile));
            let sheet =
                Sheet { start: 0, bits: tile.bits(), along: own.run().0, element_bytes: tile.dtype.size().into() };
            factors.push(Factor { words: self.packed_words(&val, &own)?, layout: own, sheet, summed });
        }
        let (last, depth) = (factors.len() - 1, unit.shape[2]);
        let terms = 1u32 << factors[last].sheet.bits[ROWS];
        let thickness = 1u32 << self.slice_factors(&mut factors, depth.ilog2() as usize)?;

        // Above the bits of a fragment, an axis has those of the subgroups, and then those of each one's further fragments.
        let above = |axis: usize| &layout.0[axis][unit.shape[axis].ilog2() as usize..];
        let subgroups =
            |axis: usize| 1u32 << above(axis).iter().filter(|holder| matches!(holder, Holder::Item(_))).count();
        let [rows, columns] = [ROWS, COLUMNS].map(|axis| (1 << above(axis).len()) / subgroups(axis));
        let fragments = |&Factor { ref sheet, summed, .. }: &Factor| Fragments {
            steps: [
                span_of(sheet, 1 - summed, unit.shape[1 - summed] * subgroups(1 - summed)),
                span_of(sheet, summed, depth),
            ],
            stride: sheet.stride() as u32,
            is_column_major: sheet.along == ROWS,
        };
        let product = Arc::new(MatrixProduct {
            operand: unit.operand,
            shape: unit.shape,
            counts: [rows, columns, thickness / depth],
            left: direct.is_none().then(|| fragments(&factors[0])),
            right: fragments(&factors[last]),
        });
        let places = [&factors[last], &factors[0]].map(|Factor { sheet, summed, .. }| {
            let subgroup = self.gather_bits(above(1 - summed));
            let skipped = self.b.mul(subgroup, Value::i32(span_of(sheet, 1 - summed, unit.shape[1 - summed]) as i32));
            self.b.add(skipped, Value::i32(sheet.start as i32))
        });
        for first in (0..terms).step_by(thickness as usize) {
            self.stage(&factors, first.into())?;
            let mut args = Vec::from_iter(places.into_iter().chain(sums.iter().map(|sum| sum.re)));
            for row in direct.iter().flat_map(|words: &Vec<Value>| words.chunks(words.len() / rows as usize)) {
                let share = |earlier: u32| row.len() * earlier as usize / terms as usize;
                args.extend(&row[share(first)..share(first + thickness)]);
            }
            let (access, types) = (self.scratch(&factors[last].sheet), vec![sums[0].re.ty(); sums.len()]);
            let results = self.b.multiple(Op::Matrix(access, product.clone()), &args, &types);
            sums.iter_mut().zip(results).for_each(|(sum, result)| sum.re = result);
        }
        Ok(sums)
    }

    /// For the probe that measures a unit: one product of fragments that lie row by row in a shared array of words.
    ///
    /// It takes the unit's index, the array, the place of the right operand, and the place or the words of the left.
    pub fn try_matrix_unit(&mut self, args: &[Val]) -> Res<Val> {
        let unit =
            args.first().and_then(Val::known).and_then(|index| self.typer.target.matrix_units.get(index as usize));
        let (Some(MatrixUnit { operand, shape, .. }), [_, Val::View(view), right, left]) = (unit.cloned(), args) else {
            return self.refuse("there is no such matrix unit");
        };
        let rows_of =
            |length: u32| Fragments { steps: [0; 2], stride: length * operand.size() / 4, is_column_major: false };
        let words = left.items().map(|_| left.leaves());
        let product = MatrixProduct {
            operand,
            shape,
            counts: [1; 3],
            left: words.is_none().then(|| rows_of(shape[2])),
            right: rows_of(shape[1]),
        };
        let ty = Scalar::of(if operand.is_half() { DType::F32 } else { DType::I32 });
        let types = vec![ty.dtype.register(); (shape[0] * shape[1] / self.typer.target.subgroup_size) as usize];
        let mut operands = Vec::from_iter([right, left].map(|place| Value::i32(place.known().unwrap_or(0) as i32)));
        operands.extend(types.iter().copied().map(Value::zero).chain(words.unwrap_or_default()));
        let access = Access { space: view.space, storage: Storage::I32 };
        let sums = self.b.multiple(Op::Matrix(access, Arc::new(product)), &operands, &types);
        Ok(Val::tuple(sums.into_iter().map(|sum| Number::new(ty, sum).into())))
    }
}

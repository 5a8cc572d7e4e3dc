//! Loads and stores of tiles. Each work-item moves its registers in runs, which `passes/runs.rs` makes wide where it can.

use super::elementwise::{in_a_word, word};
use super::layout::{COLUMNS, ROWS};
use super::{Form, Origin, Tile, TileFunction, is_packed};
use crate::abi::matrix::TileLayout;
use crate::abi::target::WIDE_BYTES;
use crate::front::call::Args;
use crate::front::value::{Number, Val, View};
use crate::front::{Res, Scope};
use crate::ir::dtype::{DType, Kind, Scalar};
use crate::ir::{Access, Message, Op, Run, RunKind, Sign, Space, Type, Value};

/// The part of an array that a tile covers.
struct Region {
    access: Access,
    dtype: DType,
    place: Value,
    /// Along the tile's rows and columns: the array's stride, and in 32 bits, how many of the tile's elements it has.
    strides: [Value; 2],
    remaining: [Value; 2],
    /// Whether the position on the array's leading axes is within it.
    is_inside: Value,
}

/// The elements of each run, and the operands that say where each run is.
type Runs = (usize, Vec<[Value; 4]>);

impl Scope<'_, '_> {
    fn tile_array(&self, array: &Val, function: &str) -> Res<(View, DType)> {
        match array {
            Val::View(view) if matches!(view.space, Space::Global(_)) => {
                let dtype = self.dtype_of(&view.element)?;
                if u32::from(view.alignment) < dtype.real().size() {
                    let hint = "Make the dtype with `align=True`, or copy the array.";
                    return self.refuse_with(format!("`{function}` needs an array whose elements are aligned"), hint);
                }
                Ok((View::clone(view), dtype))
            }
            other => self.refuse(format!("`{function}` needs an array in global memory, not {}", other.describe())),
        }
    }

    /// The tile lies along the array's last axes.
    fn region(&mut self, view: &View, offset: &Val, tile: &Tile, name: &str) -> Res<Region> {
        let given = offset.items().unwrap_or(std::slice::from_ref(offset));
        let ndim = view.shape.len();
        if given.len() != ndim || tile.ndim > ndim {
            return self.refuse_with(
                format!(
                    "the numbers of axes do not fit: `{name}` has {ndim}, the offset {}, and the tile {}",
                    given.len(),
                    tile.ndim
                ),
                "Give an offset for each axis of the array. The tile lies along its last axes.",
            );
        }
        let offsets = given.iter().map(|offset| self.integer(offset, "an offset")).collect::<Res<Vec<_>>>()?;
        let template = format!("the offset {} of a tile of `{name}` is negative", Message::tuple(ndim));
        let mut region = Region {
            access: Access { space: view.space, storage: tile.dtype.storage() },
            dtype: tile.dtype,
            place: view.place,
            strides: [Value::i64(0); 2],
            remaining: [Value::i32(1); 2],
            is_inside: Value::TRUE,
        };
        for (axis, &offset) in offsets.iter().enumerate() {
            let is_natural = self.b.le(Value::i64(0), offset);
            self.check_bounds(is_natural, &template, &offsets);
            let bytes = self.b.mul(offset, view.strides[axis]);
            region.place = self.b.add(region.place, bytes);
            if axis + tile.ndim < ndim {
                let is_inside = self.b.lt(offset, view.shape[axis]);
                region.is_inside = self.b.and(region.is_inside, is_inside);
                continue;
            }
            let (own, remaining) = (axis + 2 - ndim, self.b.sub(view.shape[axis], offset));
            let remaining = self.b.max(remaining, Value::i64(0));
            let remaining = self.b.min(remaining, Value::i64(tile.extents[own]));
            region.remaining[own] = self.b.convert(remaining, Sign::Signed, Type::I32);
            region.strides[own] = view.strides[axis];
        }
        Ok(region)
    }

    fn runs(&mut self, region: &Region, layout: &TileLayout) -> Runs {
        let (along, neighbours) = layout.run();
        let length = neighbours.min((WIDE_BYTES as u32 / region.dtype.size()) as usize);
        let (mut first, mut remaining) = (region.place, region.remaining);
        for axis in [ROWS, COLUMNS] {
            let index = self.first_index(layout, axis);
            let bytes = self.b.mul(index, region.strides[axis]);
            let index = self.b.convert(index, Sign::Signed, Type::I32);
            (first, remaining[axis]) = (self.b.add(first, bytes), self.b.sub(remaining[axis], index));
        }
        let locate = |offsets: [i64; 2]| {
            let place = [ROWS, COLUMNS].into_iter().fold(first, |place, axis| {
                let bytes = self.b.mul(Value::i64(offsets[axis]), region.strides[axis]);
                self.b.add(place, bytes)
            });
            let has_row = self.b.lt(Value::i32(offsets[1 - along] as i32), remaining[1 - along]);
            let left = self.b.sub(remaining[along], Value::i32(offsets[along] as i32));
            [place, region.strides[along], left, self.b.and(region.is_inside, has_row)]
        };
        (length, layout.offsets().step_by(length).map(locate).collect())
    }

    /// The runs of the imaginary parts.
    fn imaginary(&mut self, (length, runs): &Runs, dtype: DType) -> Runs {
        let half = Value::i64(dtype.real().size().into());
        (*length, runs.iter().map(|&[place, stride, left, row]| [self.b.add(place, half), stride, left, row]).collect())
    }

    /// Gives words that each hold `each` elements.
    fn load_runs(&mut self, region: &Region, (length, runs): &Runs, each: usize) -> Vec<Value> {
        let (packed, mut words) = (in_a_word(region.dtype, *length), Vec::new());
        for (index, operands) in runs.iter().enumerate() {
            let run = Run { kind: RunKind::Load, elements: *length as u32, is_first: index == 0 };
            let types = vec![region.access.storage.register(); length / packed];
            words.extend(self.b.multiple(Op::Run(region.access, run), operands, &types));
        }
        self.b.regroup(&words, region.dtype.size(), packed, each)
    }

    pub(super) fn load_tile(&mut self, function: &str, args: Args) -> Res<Val> {
        let name = args.first_text.clone();
        let [array, offset, shape, fill] = self.take(function, args, ["array", "offset", "shape", "fill?"])?;
        let ((view, dtype), shape) = (self.tile_array(&array, function)?, self.shape_argument(&shape)?);
        let origin = Origin { span: self.b.span, scope: self.id, loops: self.loops.len() };
        let tile = Tile { origin: Some(origin), ..self.new_tile(&shape, dtype)? };
        let layout = self.left_operand_layout(&tile, origin.span).unwrap_or_else(|| self.coalesced(&tile));
        let region = self.region(&view, &offset, &tile, &name)?;
        let fill = match fill {
            Val::None => Number::constant(Scalar::of(if is_packed(dtype) { DType::U32 } else { dtype }), [0; 2]),
            _ => self.number_for(&fill, "`fill`", dtype.kind()).and_then(|fill| self.encode(fill, dtype))?,
        };
        let is_zero = [fill.re, fill.im].iter().all(|&part| part == Value::zero(part.ty()));

        let runs = self.runs(&region, &layout);
        if is_packed(dtype) && is_zero {
            let words = self.load_runs(&region, &runs, in_a_word(dtype, layout.registers()));
            return Ok(tile.with_form(Form::Held(layout)).of(words.into_iter().map(|value| word(value).into())));
        }
        let mut cells =
            Vec::from_iter(self.load_runs(&region, &runs, 1).into_iter().map(|re| Number::new(fill.ty, re)));
        if dtype.kind() == Kind::Complex {
            let runs = self.imaginary(&runs, dtype);
            cells.iter_mut().zip(self.load_runs(&region, &runs, 1)).for_each(|(cell, im)| cell.im = im);
        }
        for (index, cell) in cells.iter_mut().enumerate() {
            if dtype == DType::Bool {
                *cell = Number::new(Scalar::of(dtype), self.b.ne(cell.re, Value::i32(0)));
            }
            if !is_zero {
                let [_, _, left, has_row] = runs.1[index / runs.0];
                let has_column = self.b.lt(Value::i32((index % runs.0) as i32), left);
                let is_loaded = self.b.and(has_row, has_column);
                *cell = self.select_number(is_loaded, *cell, fill);
            }
        }
        Ok(self.of_cells(&tile, layout, cells))
    }

    pub(super) fn store_tile(&mut self, function: TileFunction, shown: &str, args: Args) -> Res<()> {
        let name = args.first_text.clone();
        let [array, offset, val] = self.take(shown, args, ["array", "offset", "tile"])?;
        let (view, dtype) = self.tile_array(&array, shown)?;
        let kind = if function == TileFunction::Store { RunKind::Store } else { RunKind::AtomicAdd };
        if kind == RunKind::AtomicAdd && (dtype.size() < 4 || dtype.kind() == Kind::Complex) {
            return self.refuse(format!("an atomic needs 32- or 64-bit integers or floats, not {}", dtype.name()));
        }
        let (tile, val) = self.cast_tile(&val, dtype).and_then(|val| self.tile_operand(&val))?;
        // A tile that was transposed has its runs down the columns, where they would not coalesce.
        let own = tile.layout().filter(|layout| layout.run().0 == COLUMNS || tile.bits()[COLUMNS] == 0);
        let layout = own.cloned().unwrap_or_else(|| self.coalesced(&tile));
        let val = self.held_in(&val, &layout)?;
        let mut region = self.region(&view, &offset, &tile, &name)?;
        self.check_writable(&view, &name);
        let is_holder = self.is_first_holder(&layout);
        region.is_inside = self.b.and(region.is_inside, is_holder);

        let (runs, numbers) =
            (self.runs(&region, &layout), Vec::from_iter(val.parts().iter().filter_map(Val::as_number)));
        let mut parts = vec![(runs.clone(), Vec::from_iter(numbers.iter().map(|number| number.re)))];
        if dtype.kind() == Kind::Complex {
            parts.push((self.imaginary(&runs, dtype), numbers.iter().map(|number| number.im).collect()));
        }
        let mut is_first = true;
        for ((length, runs), mut words) in parts {
            for bit in words.iter_mut().filter(|word| word.ty() == Type::Bool) {
                *bit = self.b.select(*bit, Value::i32(1), Value::i32(0));
            }
            let (held, packed) = (layout.registers() / words.len(), in_a_word(dtype, length));
            let words = self.b.regroup(&words, dtype.size(), held, packed);
            for (operands, values) in runs.iter().zip(words.chunks(length / packed)) {
                let run = Run { kind, elements: length as u32, is_first: std::mem::take(&mut is_first) };
                self.b.effect(Op::Run(region.access, run), &[operands, values].concat());
            }
        }
        Ok(())
    }
}

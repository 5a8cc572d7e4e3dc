//! Reduces a tile along an axis: first in each work-item's registers, then across a subgroup, and last across the group.

use super::Tile;
use super::layout::{COLUMNS, ROWS};
use crate::abi::matrix::{Holder, TileLayout};
use crate::abi::target::Feature;
use crate::front::call::Args;
use crate::front::reduction::Reduction::{self, *};
use crate::front::reduction::accumulator_type;
use crate::front::ufunc::{Nan, Ufunc};
use crate::front::value::{Number, Val};
use crate::front::{Res, Scope};
use crate::ir::dtype::{Kind, Scalar};
use crate::ir::{Id, Subgroup, Type, Value};
use crate::syntax::BinaryOp;

/// The numbers in a work-item's registers, and which elements they are.
type Registers = (Vec<Number>, TileLayout);

impl Scope<'_, '_> {
    pub(super) fn reduce_tile(&mut self, reduction: Reduction, shown: &str, mut args: Args) -> Res<Val> {
        let keeps = args.keywords.extract_if(.., |keyword| &*keyword.0 == "keepdims").next();
        let keeps = keeps.map_or(Ok(0), |keyword| self.constant(&keyword.1, "`keepdims`"))? != 0;
        let [val, axis] = self.take(shown, args, ["a", "axis?"])?;
        let (tile, val) = self.tile_operand(&val)?;
        let mut axes = Vec::from_iter(0..tile.ndim);
        if axis != Val::None {
            let given = axis.items().unwrap_or(std::slice::from_ref(&axis));
            axes = given.iter().map(|axis| self.axis(axis, tile.ndim)).collect::<Res<_>>()?;
        }
        axes.iter_mut().for_each(|axis| *axis += 2 - tile.ndim);
        if !matches!(axes[..], [_] | [ROWS, COLUMNS] | [COLUMNS, ROWS]) {
            return self.refuse("a tile is reduced along one or both of its axes, each given once");
        }
        let combine = match reduction {
            Sum | Mean | Any => Ufunc::Binary(BinaryOp::Add),
            Prod | All => Ufunc::Binary(BinaryOp::Mul),
            Min => Ufunc::Minimum(Nan::Wins),
            Max => Ufunc::Maximum(Nan::Wins),
            Argmin | Argmax => {
                let hint = "Compare it with its extreme, and take the least of `np.where(matches, indices, size)`.";
                return self.refuse_with(format!("`{shown}` does not take a tile"), hint);
            }
        };
        self.typer.tiles.found.has_whole_rows |= axes == [COLUMNS];

        let (ty, mut layout) = (accumulator_type(reduction, tile.dtype.read()), self.layout_for(&tile));
        let numbers = self.numbers_in(&val, &layout)?;
        let mut numbers = numbers.into_iter().map(|number| self.cast(number, ty)).collect::<Res<Vec<_>>>()?;
        let identity = self.identity(reduction, ty)?;
        self.pad_with(&mut numbers, tile.extents, &layout, identity);
        let mut extents = tile.extents;
        for &axis in &axes {
            (numbers, layout) = self.reduce_along(combine, (numbers, layout), axis)?;
            extents[axis] = 1;
        }
        if reduction == Mean {
            let count = Number::int(Value::i64(axes.iter().map(|&axis| tile.extents[axis]).product()));
            numbers =
                numbers.into_iter().map(|sum| self.binary_numbers(BinaryOp::Div, sum, count)).collect::<Res<_>>()?;
        }
        if !keeps && axes.len() == tile.ndim {
            return Ok(numbers[0].into());
        }
        let reduced = self.of_numbers(&Tile { extents, dtype: ty.dtype, origin: None, ..tile }, layout, numbers)?;
        Ok(match axes[0] {
            _ if keeps => reduced,
            ROWS => reduced.with_ndim(1),
            _ => reduced.turned(1),
        })
    }

    /// The number that changes nothing in a reduction.
    fn identity(&mut self, reduction: Reduction, ty: Scalar) -> Res<Number> {
        let (least, most) = if ty.kind() == Kind::Integer { ty.dtype.bounds() } else { (0, 1) };
        let whole = match reduction {
            Min | Max if ty.kind() >= Kind::Float => {
                let infinity = if reduction == Min { f64::INFINITY } else { f64::NEG_INFINITY };
                return Ok(Number::from_parts(ty, |_, register| Value::float(register, infinity)));
            }
            Min => most,
            Max => least,
            Prod | All => 1,
            _ => 0,
        };
        self.cast(Number::int(Value::i64(whole as i64)), ty)
    }

    /// Every work-item that had a part of a row or a column ends up with its result.
    fn reduce_along(&mut self, combine: Ufunc, registers: Registers, axis: usize) -> Res<Registers> {
        let (mut numbers, layout) = self.reduce_registers(combine, registers, axis)?;
        let target = self.typer.target;
        let lane_bits = if target.has(Feature::Subgroups) { target.subgroup_size.ilog2() as u8 } else { 0 };
        for bit in (0..lane_bits).filter(|&bit| layout.0[axis].contains(&Holder::Item(bit))) {
            let lane = self.b.work_id(Id::SubgroupLane, Type::I32);
            let partner = self.b.xor(lane, Value::i32(1 << bit));
            // Both lanes must get the same bits, and a maximum of zeros or a fused product depends on the order.
            let is_first = self.b.lt(lane, partner);
            for number in &mut numbers {
                let other = self.exchange(Subgroup::Shuffle, &Val::from(*number), &[partner])?;
                let other = self.number(&other, "an element")?;
                let ordered = [(*number, other), (other, *number)].map(|(a, b)| self.select_number(is_first, a, b));
                *number = self.apply(combine, &ordered)?;
            }
        }
        let layout = layout.keeping(axis, |holder| matches!(holder, Holder::Item(bit) if bit >= lane_bits));
        let gathered = layout.gathered(axis);
        let numbers = self.relayout(&numbers, &layout, &gathered)?;
        self.reduce_registers(combine, (numbers, gathered), axis)
    }

    fn reduce_registers(&mut self, combine: Ufunc, (numbers, layout): Registers, axis: usize) -> Res<Registers> {
        let reduced = layout.keeping(axis, |holder| matches!(holder, Holder::Item(_)));
        let mut groups = vec![Vec::new(); reduced.registers()];
        for (offsets, number) in layout.offsets().zip(numbers) {
            groups[reduced.register_at(offsets)].push(number);
        }
        // A tree has shorter chains than a running total, and less error.
        let tree = |mut level: Vec<Number>| {
            while level.len() > 1 {
                level = level.chunks(2).map(|pair| self.apply(combine, pair)).collect::<Res<_>>()?;
            }
            Ok(level[0])
        };
        Ok((groups.into_iter().map(tree).collect::<Res<_>>()?, reduced))
    }
}

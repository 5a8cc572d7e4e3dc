//! Reductions and products of arrays. Elements are combined one by one, in row-major order.

use super::index::Window;
use super::ufunc::Ufunc;
use super::value::{Lazy, LazyOp, Number, Val};
use super::{Res, Scope};
use crate::ir::dtype::{DType, Kind, Scalar};
use crate::ir::{Message, Type, Value};
use crate::syntax::{BinaryOp, CompareOp};

named_enum! {
    Reduction {
        Sum = "sum", Prod = "prod", Mean = "mean", Min = "min", Max = "max", Argmin = "argmin", Argmax = "argmax",
        Any = "any", All = "all",
    }
}
use Reduction::*;

/// The type of a reduction's accumulator.
pub fn accumulator_type(reduction: Reduction, element: Scalar) -> Scalar {
    Scalar::of(match (reduction, element.kind()) {
        (Any | All, _) => DType::Bool,
        (Mean, Kind::Bool | Kind::Integer) => DType::F64,
        (Sum | Prod, Kind::Bool) => DType::I64,
        (Sum | Prod, _) if element.dtype == DType::U32 => DType::U64,
        _ => element.dtype,
    })
}

impl Scope<'_, '_> {
    pub(super) fn axis(&mut self, val: &Val, ndim: usize) -> Res<usize> {
        let axis = self.constant(val, "an axis")?;
        match usize::try_from(if axis < 0 { axis + ndim as i64 } else { axis }) {
            Ok(axis) if axis < ndim => Ok(axis),
            _ => self.refuse(format!("axis {axis} is out of range for {ndim} dimensions")),
        }
    }

    pub(super) fn reduce(&mut self, reduction: Reduction, array: Val, axis: &Val) -> Res<Val> {
        let array = self.array_operand(array)?;
        let element = self.read_type(&array)?;
        let shape = array.shape().unwrap_or_default().to_vec();
        let given = axis.items().unwrap_or(std::slice::from_ref(axis));
        let mut axes: Vec<_> = match axis {
            Val::None => (0..shape.len()).collect(),
            _ => given.iter().map(|axis| self.axis(axis, shape.len())).collect::<Res<_>>()?,
        };
        axes.sort_unstable();
        if axes.windows(2).any(|pair| pair[0] == pair[1]) {
            return self.refuse("an axis is given twice");
        }
        if let Min | Max | Argmin | Argmax = reduction {
            let count = self.product(&axes.iter().map(|&axis| shape[axis]).collect::<Vec<_>>());
            self.check_nonzero(count, "ValueError", &format!("`{}` of an empty array", reduction.name()));
        }
        if axes.len() == shape.len() {
            return Ok(self.reduce_at(reduction, &array, &axes, &[])?.into());
        }
        let shape = (0..shape.len()).filter(|axis| !axes.contains(axis)).map(|axis| shape[axis]).collect();
        let dtype =
            if let Argmin | Argmax = reduction { DType::I64 } else { accumulator_type(reduction, element).dtype };
        Ok(Lazy::fresh(LazyOp::Reduce(reduction, axes), dtype, shape, vec![array]).into())
    }

    /// Reduces over `axes`, with the other axes at `kept`.
    pub(super) fn reduce_at(
        &mut self,
        reduction: Reduction,
        array: &Val,
        axes: &[usize],
        kept: &[Value],
    ) -> Res<Number> {
        let shape = array.shape().unwrap_or_default();
        let extents: Vec<_> = axes.iter().map(|&axis| shape[axis]).collect();
        let ty = accumulator_type(reduction, self.read_type(array)?);
        let read = |this: &mut Self, reduced: &[Value]| {
            let mut indices = kept.to_vec();
            axes.iter().zip(reduced).for_each(|(&axis, &index)| indices.insert(axis, index));
            let element = this.element(array, &indices)?;
            this.number_as(&element, "an element", ty)
        };
        let first = match reduction {
            Sum | Mean | Any => self.cast(Number::int(Value::i64(0)), ty)?,
            Prod | All => self.cast(Number::int(Value::i64(1)), ty)?,
            Min | Max | Argmin | Argmax => read(self, &vec![Value::i64(0); axes.len()])?,
        };
        let (parts, position) =
            ([first.re, first.im].map(|part| self.b.named_var(reduction.name(), part.ty())), self.b.var(Type::I64));
        let get = |this: &mut Self| Number::from_parts(ty, |part, _| this.b.get(parts[usize::from(part)]));
        let set = |this: &mut Self, number: Number| {
            parts.iter().zip([number.re, number.im]).for_each(|(&var, part)| this.b.set(var, part))
        };
        set(self, first);
        self.b.set(position, Value::i64(0));
        self.each_index(&extents, &[], &mut |this, indices| {
            let (running, next) = (get(this), read(this, indices)?);
            let updated = match reduction {
                Sum | Mean | Any => this.binary_numbers(BinaryOp::Add, running, next)?,
                Prod | All => this.binary_numbers(BinaryOp::Mul, running, next)?,
                Min | Max | Argmin | Argmax => {
                    let beats = this.beats_best(matches!(reduction, Max | Argmax), running, next)?;
                    let (here, best) = (this.ravel(&extents, indices), this.b.get(position));
                    let best = this.b.select(beats, here, best);
                    this.b.set(position, best);
                    Number::new(ty, this.b.select(beats, next.re, running.re))
                }
            };
            set(this, updated);
            Ok(())
        })?;
        let total = get(self);
        match reduction {
            Argmin | Argmax => Ok(Number::int(self.b.get(position)).strong()),
            Mean => {
                let count = Number::int(self.product(&extents));
                self.binary_numbers(BinaryOp::Div, total, count)
            }
            _ => Ok(total),
        }
    }

    /// Whether `next` takes the place of the best so far. As in NumPy, the first NaN wins.
    pub(super) fn beats_best(&mut self, greatest: bool, best: Number, next: Number) -> Res<Value> {
        let holds = self.compare_numbers(if greatest { CompareOp::Ge } else { CompareOp::Le }, best, next)?.re;
        let (beaten, is_number) = (self.b.not(holds), self.b.eq(best.re, best.re));
        Ok(self.b.and(beaten, is_number))
    }

    /// Turns an index for each axis into a row-major position.
    pub(super) fn ravel(&mut self, shape: &[Value], indices: &[Value]) -> Value {
        shape.iter().zip(indices).fold(Value::i64(0), |position, (&extent, &index)| {
            let scaled = self.b.mul(position, extent);
            self.b.add(scaled, index)
        })
    }

    pub(super) fn dot(&mut self, a: Val, b: Val) -> Res<Val> {
        if a.is_tile() || b.is_tile() {
            return self.tile_product(&a, &b);
        }
        let (a, b) = (self.array_operand(a)?, self.array_operand(b)?);
        let (Some(left @ ([_] | [_, _])), Some(right @ ([_] | [_, _]))) = (a.shape(), b.shape()) else {
            let (a, b) = (a.describe(), b.describe());
            return self.refuse(format!("a product needs vectors or matrices, not {a} and {b}"));
        };
        let inner = left.len() - 1;
        let aligned = self.b.eq(left[inner], right[0]);
        let template =
            format!("shapes {} and {} are not aligned", Message::tuple(left.len()), Message::tuple(right.len()));
        self.b.check(aligned, Message::fault("ValueError", &template), &[left, right].concat());
        let rows = Window::arranged(left, (0..left.len()).map(Some).chain((1..right.len()).map(|_| None)));
        let mut columns = Window::arranged(right, (0..right.len()).map(Some));
        columns.axes[0].extent = left[inner];
        let operands = vec![self.window(&a, &rows), self.window(&b, &columns)];
        let products = self.ufunc(Ufunc::Binary(BinaryOp::Mul), operands)?;
        let dtype = self.read_type(&products)?.dtype;
        let total = self.reduce(Sum, products, &Val::int(Value::i64(inner as i64)))?;
        // Unlike `sum`, a product keeps bool and uint32.
        self.astype(total, dtype)
    }
}

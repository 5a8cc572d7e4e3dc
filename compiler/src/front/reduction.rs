//! Reductions and products of arrays. Elements are combined one by one, in row-major order.

use super::index::Window;
use super::value::{Lazy, LazyOp, Number, Val};
use super::{Res, Scope};
use crate::ir::dtype::{DType, Kind, Scalar};
use crate::ir::{Message, Type, Value};
use crate::syntax::{BinaryOp, CompareOp};

pub const REDUCTIONS: [&str; 9] = ["sum", "prod", "mean", "min", "max", "argmin", "argmax", "any", "all"];

/// The type in which a reduction keeps its running value.
fn running_type(name: &str, element: Scalar) -> Scalar {
    Scalar::of(match (name, element.kind()) {
        ("any" | "all", _) => DType::Bool,
        ("mean", Kind::Bool | Kind::Integer) => DType::F64,
        ("sum" | "prod", Kind::Bool) => DType::I64,
        ("sum" | "prod", _) if element.dtype == DType::U32 => DType::U64,
        _ => element.dtype,
    })
}

fn result_type(name: &str, element: Scalar) -> Scalar {
    if name.starts_with("arg") { Scalar::of(DType::I64) } else { running_type(name, element) }
}

impl Scope<'_, '_> {
    pub(super) fn axis(&mut self, val: &Val, ndim: usize) -> Res<usize> {
        let axis = self.constant(val, "an axis")?;
        match usize::try_from(if axis < 0 { axis + ndim as i64 } else { axis }) {
            Ok(axis) if axis < ndim => Ok(axis),
            _ => self.refuse(format!("axis {axis} is out of range for {ndim} dimensions")),
        }
    }

    pub(super) fn reduce(&mut self, name: &str, array: Val, axis: &Val) -> Res<Val> {
        let array = self.array_operand(array)?;
        let element = self.read_type(&array)?;
        let shape = array.shape().unwrap_or_default().to_vec();
        let mut axes: Vec<_> = match axis {
            Val::None => (0..shape.len()).collect(),
            _ => axis
                .items()
                .unwrap_or(std::slice::from_ref(axis))
                .iter()
                .map(|axis| self.axis(axis, shape.len()))
                .collect::<Res<_>>()?,
        };
        axes.sort_unstable();
        if axes.windows(2).any(|pair| pair[0] == pair[1]) {
            return self.refuse("an axis is given twice");
        }
        if name.ends_with("min") || name.ends_with("max") {
            let count = self.product(&axes.iter().map(|&axis| shape[axis]).collect::<Vec<_>>());
            let has_elements = self.b.ne(count, Value::i64(0));
            self.b.check(has_elements, Message::fault("ValueError", &format!("`{name}` of an empty array")), &[]);
        }
        if axes.len() == shape.len() {
            return Ok(self.reduce_at(name, &array, &axes, &[])?.into());
        }
        let shape = (0..shape.len()).filter(|axis| !axes.contains(axis)).map(|axis| shape[axis]).collect();
        let dtype = result_type(name, element).dtype;
        Ok(Lazy::fresh(LazyOp::Reduce(name.into(), axes), dtype, shape, vec![array]).into())
    }

    /// Reduces over `axes`, with the other axes at `kept`.
    pub(super) fn reduce_at(&mut self, name: &str, array: &Val, axes: &[usize], kept: &[Value]) -> Res<Number> {
        let shape = array.shape().unwrap_or_default();
        let extents: Vec<_> = axes.iter().map(|&axis| shape[axis]).collect();
        let ty = running_type(name, self.read_type(array)?);
        let read = |this: &mut Self, reduced: &[Value]| {
            let mut indices = kept.to_vec();
            axes.iter().zip(reduced).for_each(|(&axis, &index)| indices.insert(axis, index));
            let element = this.element(array, &indices)?;
            this.number_as(&element, "an element", ty)
        };
        let first = match name {
            "sum" | "mean" | "any" => self.cast(Number::int(Value::i64(0)), ty)?,
            "prod" | "all" => self.cast(Number::int(Value::i64(1)), ty)?,
            _ => read(self, &vec![Value::i64(0); axes.len()])?,
        };
        let (parts, position) =
            ([first.re, first.im].map(|part| self.b.named_var(name, part.ty())), self.b.var(Type::I64));
        let get = |this: &mut Self| Number::from_parts(ty, |part, _| this.b.get(parts[usize::from(part)]));
        let set = |this: &mut Self, number: Number| {
            parts.iter().zip([number.re, number.im]).for_each(|(&var, part)| this.b.set(var, part))
        };
        set(self, first);
        self.b.set(position, Value::i64(0));
        self.each_index(&extents, &[], &mut |this, indices| {
            let (running, next) = (get(this), read(this, indices)?);
            let updated = match name {
                "sum" | "mean" | "any" => this.binary_numbers(BinaryOp::Add, running, next)?,
                "prod" | "all" => this.binary_numbers(BinaryOp::Mul, running, next)?,
                _ => {
                    let beats = this.displaces(name.ends_with("max"), running, next)?;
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
        match name {
            "argmin" | "argmax" => Ok(Number::int(self.b.get(position)).strong()),
            "mean" => {
                let count = Number::int(self.product(&extents));
                self.binary_numbers(BinaryOp::Div, total, count)
            }
            _ => Ok(total),
        }
    }

    /// Whether `next` takes the place of the best so far. As in NumPy, the first NaN wins.
    pub(super) fn displaces(&mut self, greatest: bool, best: Number, next: Number) -> Res<Value> {
        let holds = self.compare_numbers(if greatest { CompareOp::Ge } else { CompareOp::Le }, best, next)?.re;
        let (beaten, is_number) = (self.b.not(holds), self.b.eq(best.re, best.re));
        Ok(self.b.and(beaten, is_number))
    }

    pub(super) fn ravel(&mut self, shape: &[Value], indices: &[Value]) -> Value {
        shape.iter().zip(indices).fold(Value::i64(0), |position, (&extent, &index)| {
            let scaled = self.b.mul(position, extent);
            self.b.add(scaled, index)
        })
    }

    pub(super) fn dot(&mut self, a: Val, b: Val) -> Res<Val> {
        let (a, b) = (self.array_operand(a)?, self.array_operand(b)?);
        let (Some(left @ ([_] | [_, _])), Some(right @ ([_] | [_, _]))) = (a.shape(), b.shape()) else {
            return self.refuse(format!(
                "a product needs vectors or matrices, not {} and {}",
                a.describe(),
                b.describe()
            ));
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
        let products = self.ufunc("multiply", operands)?;
        let dtype = self.read_type(&products)?.dtype;
        let total = self.reduce("sum", products, &Val::int(Value::i64(inner as i64)))?;
        // Unlike `sum`, a product keeps bool and uint32.
        self.astype(total, dtype)
    }
}

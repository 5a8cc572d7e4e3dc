//! Arithmetic on whole arrays. It allocates nothing: each element is computed where it is used.

use super::index::Window;
use super::value::{Lazy, LazyOp, Number, Val};
use super::{Res, Scope, Stop};
use crate::ir::dtype::{DType, Scalar};
use crate::ir::{Message, Value};

impl Scope<'_, '_> {
    /// Applies the NumPy ufunc of this name to numbers, or lazily to arrays.
    pub(super) fn ufunc(&mut self, name: &str, operands: Vec<Val>) -> Res<Val> {
        let mut operands = operands.into_iter().map(|val| self.array_operand(val)).collect::<Res<Vec<_>>>()?;
        self.without_huge(name, &mut operands);
        let mut shape = Vec::new();
        for other in operands.iter().filter_map(Val::shape) {
            shape = self.broadcast(&shape, other);
        }
        if shape.is_empty() {
            return Ok(self.map_element(name, &operands, &[], &[])?.into());
        }
        let dtype = self.result_type(&operands, |this, numbers| this.apply(name, numbers))?;
        Ok(Lazy::fresh(LazyOp::Map(name.into()), dtype, shape, operands).into())
    }

    pub(super) fn array_operand(&mut self, val: Val) -> Res<Val> {
        if val.items().is_some() { self.array_of(&val, None) } else { self.as_operand(val) }
    }

    pub(super) fn astype(&mut self, val: Val, dtype: DType) -> Res<Val> {
        let Some(shape) = val.shape().map(<[Value]>::to_vec) else {
            let number = self.number_for(&val, &format!("the argument of `{}`", dtype.name()), dtype.kind())?;
            return Ok(self.cast_to(number, dtype)?.into());
        };
        let operands = vec![val];
        self.result_type(&operands, |this, numbers| this.cast_to(numbers[0], dtype))?;
        Ok(Lazy::fresh(LazyOp::Cast, dtype, shape, operands).into())
    }

    pub(super) fn read_type(&mut self, val: &Val) -> Res<Scalar> {
        match val.element() {
            Some(element) => Ok(self.dtype_of(&element)?.read()),
            None => Ok(self.number(val, "an operand")?.ty),
        }
    }

    /// Tries an operation on stand-ins for the operands' elements, and throws the code away.
    fn result_type(&mut self, operands: &[Val], apply: impl FnOnce(&mut Self, &[Number]) -> Res<Number>) -> Res<DType> {
        let mut numbers = Vec::new();
        for operand in operands {
            let stand_in = Number::from_parts(self.read_type(operand)?, |_, register| self.b.temp(register).into());
            numbers.push(operand.as_number().unwrap_or(stand_in));
        }
        let (_, result) = self.nested(|this| apply(this, &numbers))?;
        Ok(result.ok_or(Stop::Diverged)?.ty.dtype)
    }

    fn is_one(&mut self, extent: Value) -> Value {
        let is_one = self.b.eq(extent, Value::i64(1));
        self.b.hint(is_one)
    }

    fn broadcast(&mut self, a: &[Value], b: &[Value]) -> Vec<Value> {
        let (longer, shorter) = if a.len() >= b.len() { (a, b) } else { (b, a) };
        let (mut shape, mut fits) = (longer.to_vec(), Value::TRUE);
        for (extent, &other) in shape.iter_mut().rev().zip(shorter.iter().rev()) {
            let (yields, other_yields, equal) = (self.is_one(*extent), self.is_one(other), self.b.eq(*extent, other));
            let either = self.b.or(yields, other_yields);
            let agrees = self.b.or(either, equal);
            fits = self.b.and(fits, agrees);
            // Once the check has passed, a constant extent other than 1 is the result.
            *extent = match other_yields {
                Value::FALSE => other,
                Value::TRUE => *extent,
                _ => self.b.select(yields, other, *extent),
            };
        }
        let template = format!("shapes {} and {} do not broadcast", Message::tuple(a.len()), Message::tuple(b.len()));
        self.b.check(fits, Message::fault("ValueError", &template), &[a, b].concat());
        shape
    }

    /// Checks that an array of one shape can be assigned to a view of another.
    pub(super) fn check_fits(&mut self, source: &[Value], destination: &[Value]) -> Res<()> {
        let extents = destination.iter().rev().copied().chain(std::iter::repeat(Value::i64(1)));
        let fits = source.iter().rev().zip(extents).fold(Value::TRUE, |fits, (&source, destination)| {
            let (yields, equal) = (self.is_one(source), self.b.eq(source, destination));
            let agrees = self.b.or(yields, equal);
            self.b.and(fits, agrees)
        });
        let shapes = [source, destination].map(|shape| Message::tuple(shape.len()));
        let template = format!("cannot broadcast shape {} into shape {}", shapes[0], shapes[1]);
        self.b.check(fits, Message::fault("ValueError", &template), &[source, destination].concat());
        Ok(())
    }

    /// `value` on an axis that runs with the result, and zero on one that is stretched to it.
    pub(super) fn unless_stretched(&mut self, own: Value, result: Value, value: Value) -> Value {
        if own == result {
            return value;
        }
        let is_stretched = self.is_one(own);
        self.b.select(is_stretched, Value::i64(0), value)
    }

    /// The element at `indices` of a value that is broadcast to `shape`.
    pub(super) fn broadcast_element(&mut self, val: &Val, shape: &[Value], indices: &[Value]) -> Res<Val> {
        let Some(own) = val.shape() else { return Ok(val.clone()) };
        let mut own_indices = vec![Value::i64(0); own.len()];
        for ((slot, &own), (&result, &index)) in
            own_indices.iter_mut().zip(own).rev().zip(shape.iter().zip(indices).rev())
        {
            *slot = self.unless_stretched(own, result, index);
        }
        self.element(val, &own_indices)
    }

    fn map_element(&mut self, name: &str, operands: &[Val], shape: &[Value], indices: &[Value]) -> Res<Number> {
        let mut numbers = Vec::new();
        for operand in operands {
            let element = self.broadcast_element(operand, shape, indices)?;
            numbers.push(self.number(&element, "an operand")?);
        }
        self.apply(name, &numbers)
    }

    /// The element at indices that are known to be within the array.
    pub(super) fn element(&mut self, array: &Val, indices: &[Value]) -> Res<Val> {
        self.spend()?;
        let lazy = match array {
            Val::Lazy(lazy) => lazy,
            Val::View(view) => {
                let element = self.view_window(view, &Window::at(indices));
                return self.load(&element);
            }
            scalar => return Ok(scalar.clone()),
        };
        let source = &lazy.operands[0];
        let number = match &lazy.op {
            LazyOp::Map(name) => self.map_element(name, &lazy.operands, &lazy.shape, indices)?,
            LazyOp::Reduce(name, axes) => self.reduce_at(name, source, axes, indices)?,
            LazyOp::Cast => {
                let element = self.element(source, indices)?;
                let number = self.number(&element, "an element")?;
                self.cast_to(number, lazy.dtype)?
            }
            LazyOp::Window(sources) => {
                let mut starts: Vec<_> = lazy.operands[1..].iter().flat_map(Val::leaves).collect();
                let steps = starts.split_off(starts.len() - sources.len());
                for ((source, step), &index) in sources.iter().zip(steps).zip(indices) {
                    if let &Some(axis) = source {
                        let distance = self.b.mul(index, step);
                        starts[axis] = self.b.add(starts[axis], distance);
                    }
                }
                return self.element(source, &starts);
            }
        };
        Ok(self.cast(number, lazy.dtype.read())?.into())
    }
}

//! Arithmetic on whole arrays. It allocates nothing: each element is computed where it is used.

use super::index::Window;
use super::ufunc::Ufunc;
use super::value::{Lazy, LazyOp, Number, Val};
use super::{Res, Scope, Stop};
use crate::ir::dtype::{DType, Scalar};
use crate::ir::{Message, Value};

impl Scope<'_, '_> {
    /// Applies a ufunc to numbers, or lazily to arrays.
    pub(super) fn ufunc(&mut self, ufunc: Ufunc, operands: Vec<Val>) -> Res<Val> {
        if operands.iter().any(Val::is_tile) {
            return self.tile_ufunc(ufunc, operands);
        }
        let mut operands = operands.into_iter().map(|val| self.array_operand(val)).collect::<Res<Vec<_>>>()?;
        self.replace_huge_integers(ufunc, &mut operands);
        let mut shape = Vec::new();
        for other in operands.iter().filter_map(Val::shape) {
            shape = self.broadcast(&shape, other);
        }
        if shape.is_empty() {
            return Ok(self.map_element(ufunc, &operands, &[], &[])?.into());
        }
        let dtype = self.result_type(&operands, |this, numbers| this.apply(ufunc, numbers))?;
        Ok(Lazy::fresh(LazyOp::Map(ufunc), dtype, shape, operands).into())
    }

    pub(super) fn array_operand(&mut self, val: Val) -> Res<Val> {
        if val.items().is_some() { self.array_of(&val, None) } else { self.as_operand(val) }
    }

    pub(super) fn astype(&mut self, val: Val, dtype: DType) -> Res<Val> {
        if val.is_tile() {
            return self.cast_tile(&val, dtype);
        }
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

    /// Finds an operation's result type by applying it to placeholder elements and discarding the code.
    pub(super) fn result_type(
        &mut self,
        operands: &[Val],
        apply: impl FnOnce(&mut Self, &[Number]) -> Res<Number>,
    ) -> Res<DType> {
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

    /// NumPy's rule for one axis: an extent broadcasts to `target` if it is 1 or equals it.
    fn broadcasts_to(&mut self, extent: Value, target: Value) -> Value {
        let (is_one, is_equal) = (self.is_one(extent), self.b.eq(extent, target));
        self.b.or(is_one, is_equal)
    }

    /// Checks that two shapes broadcast together, and gives the resulting shape.
    fn broadcast(&mut self, a: &[Value], b: &[Value]) -> Vec<Value> {
        let (longer, shorter) = if a.len() >= b.len() { (a, b) } else { (b, a) };
        let (mut shape, mut fits) = (longer.to_vec(), Value::TRUE);
        for (extent, &other) in shape.iter_mut().rev().zip(shorter.iter().rev()) {
            let (is_one, other_fits) = (self.is_one(*extent), self.broadcasts_to(other, *extent));
            let agrees = self.b.or(is_one, other_fits);
            fits = self.b.and(fits, agrees);
            // Once the check has passed, a constant extent other than 1 is the result.
            *extent = match self.is_one(other) {
                Value::FALSE => other,
                Value::TRUE => *extent,
                _ => self.b.select(is_one, other, *extent),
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
            let agrees = self.broadcasts_to(source, destination);
            self.b.and(fits, agrees)
        });
        let shapes = [source, destination].map(|shape| Message::tuple(shape.len()));
        let template = format!("cannot broadcast shape {} into shape {}", shapes[0], shapes[1]);
        self.b.check(fits, Message::fault("ValueError", &template), &[source, destination].concat());
        Ok(())
    }

    /// Gives `value` (an index or a stride), or zero if the operand's extent `own` is broadcast to `result`.
    pub(super) fn unless_broadcast(&mut self, own: Value, result: Value, value: Value) -> Value {
        if own == result {
            return value;
        }
        let is_broadcast = self.is_one(own);
        self.b.select(is_broadcast, Value::i64(0), value)
    }

    /// The element at `indices` of a value that is broadcast to `shape`.
    pub(super) fn broadcast_element(&mut self, val: &Val, shape: &[Value], indices: &[Value]) -> Res<Val> {
        let Some(own) = val.shape() else { return Ok(val.clone()) };
        let mut own_indices = vec![Value::i64(0); own.len()];
        for ((slot, &own), (&result, &index)) in
            own_indices.iter_mut().zip(own).rev().zip(shape.iter().zip(indices).rev())
        {
            *slot = self.unless_broadcast(own, result, index);
        }
        self.element(val, &own_indices)
    }

    fn map_element(&mut self, ufunc: Ufunc, operands: &[Val], shape: &[Value], indices: &[Value]) -> Res<Number> {
        let mut numbers = Vec::new();
        for operand in operands {
            let element = self.broadcast_element(operand, shape, indices)?;
            numbers.push(self.number(&element, "an operand")?);
        }
        self.apply(ufunc, &numbers)
    }

    /// The element at indices that are known to be within the array.
    pub(super) fn element(&mut self, array: &Val, indices: &[Value]) -> Res<Val> {
        self.count_operation()?;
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
            LazyOp::Map(ufunc) => self.map_element(*ufunc, &lazy.operands, &lazy.shape, indices)?,
            LazyOp::Reduce(reduction, axes) => self.reduce_at(*reduction, source, axes, indices)?,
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

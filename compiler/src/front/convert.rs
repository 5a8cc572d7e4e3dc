//! Conversions between the types of numbers, and from values to what an operation needs of them.

use super::builtin::Builtin;
use super::constants::as_float;
use super::value::{Number, Val};
use super::{Res, Scope};
use crate::ir::dtype::{DType, Element, Kind, Scalar};
use crate::ir::{Message, Op, Sign, Type, Value};

pub const HUGE_HINT: &str = "Such a constant can only be compared, divided with `/`, or used with a float. \
Integers wrap at 64 bits, so a final `% 2**64` can be a cast to `np.uint64`.";

impl Scope<'_, '_> {
    /// Converts an operand to a type that it was promoted to. As in NumPy, a Python int must fit.
    pub(super) fn promote(&mut self, number: Number, to: Scalar) -> Res<Number> {
        if number.ty == Scalar::INT && to.kind() == Kind::Integer && to.dtype != DType::I64 {
            let (low, high) = to.dtype.bounds();
            let above = self.b.le(Value::i64(low as i64), number.re);
            let below = self.b.le(number.re, Value::i64(high.min(i64::MAX.into()) as i64));
            let fits = self.b.and(above, below);
            let template = format!("Python integer {{}} out of bounds for {to}");
            self.b.check(fits, Message::fault("OverflowError", &template), &[number.re]);
        }
        self.cast(number, to)
    }

    pub(super) fn number_as(&mut self, val: &Val, what: &str, to: Scalar) -> Res<Number> {
        let number = self.number_for(val, what, to.kind())?;
        self.cast(number, to)
    }

    /// A number that is about to become one of this kind. An integer of any size can become a float.
    pub(super) fn number_for(&mut self, val: &Val, what: &str, kind: Kind) -> Res<Number> {
        if kind >= Kind::Float { self.number(&as_float(val), what) } else { self.number(val, what) }
    }

    /// Converts as a store does: integers wrap, and floats are truncated.
    pub(super) fn cast(&mut self, number: Number, to: Scalar) -> Res<Number> {
        let (from, register) = (number.ty, to.dtype.register());
        if from.dtype == to.dtype {
            return Ok(Number { ty: to, ..number });
        }
        let value = match (from.kind(), to.kind()) {
            (_, Kind::Bool) => {
                let zero = Value::zero(number.re.ty());
                let (re, im) = (self.b.ne(number.re, zero), self.b.ne(number.im, zero));
                self.b.or(re, im)
            }
            (_, Kind::Complex) => {
                let re = self.cast(Number::new(from.real(), number.re), to.real())?.re;
                let im = if from.kind() == Kind::Complex {
                    self.b.convert(number.im, Sign::Signed, register)
                } else {
                    Value::zero(register)
                };
                return Ok(Number { ty: to, re, im });
            }
            (Kind::Complex, _) => {
                return self
                    .refuse_with(format!("cannot convert {from} to {to}"), "Use `.real`, `.imag` or `abs(...)`.");
            }
            (Kind::Bool, _) => {
                let one = if register.is_float() { Value::float(register, 1.0) } else { Value::integer(register, 1) };
                self.b.select(number.re, one, Value::zero(register))
            }
            (Kind::Float, Kind::Integer) => {
                let whole = self.library_number("truncate", &[number])?;
                return self.cast(whole, to);
            }
            (Kind::Integer, Kind::Integer) => {
                let resized = self.b.convert(number.re, from.dtype.sign(), register);
                let fits = to.dtype.bounds().0 <= from.dtype.bounds().0 && from.dtype.bounds().1 <= to.dtype.bounds().1;
                if fits { resized } else { self.wrap(resized, to.dtype) }
            }
            _ => self.b.convert(number.re, from.dtype.sign(), register),
        };
        Ok(Number::new(to, value))
    }

    /// Casts to a dtype, which may be a 16-bit float.
    pub(super) fn cast_to(&mut self, number: Number, dtype: DType) -> Res<Number> {
        if !dtype.is_half() {
            return self.cast(number, Scalar::of(dtype));
        }
        let bits = self.half_bits(number, dtype)?;
        self.half_value(bits.re, dtype)
    }

    pub(super) fn half_bits(&mut self, number: Number, dtype: DType) -> Res<Number> {
        // Going through float32 would round a double twice, which is what `ml_dtypes` does for bfloat16.
        let through = if number.ty.dtype == DType::F64 && dtype == DType::F16 { DType::F64 } else { DType::F32 };
        let number = self.cast(number, Scalar::of(through))?;
        self.library_number(if dtype == DType::F16 { "half_bits" } else { "bfloat16_bits" }, &[number])
    }

    /// The float32 for the 16 bits of a float of this type.
    pub(super) fn half_value(&mut self, bits: Value, dtype: DType) -> Res<Number> {
        if dtype == DType::F16 {
            return self.library_number("half_value", &[Number::new(Scalar::of(DType::U32), bits)]);
        }
        let widened = self.b.shl(bits, Value::i32(16));
        Ok(Number::new(Scalar::of(dtype), self.b.bitcast(widened, Type::F32)))
    }

    /// Brings a register back into the range of an 8- or 16-bit type.
    pub(super) fn wrap(&mut self, value: Value, dtype: DType) -> Value {
        let spare = 32 - 8 * dtype.size() as i32;
        match (dtype.kind(), dtype.sign()) {
            (Kind::Integer, Sign::Unsigned) if spare > 0 => self.b.and(value, Value::i32(dtype.bounds().1 as i32)),
            (Kind::Integer, Sign::Signed) if spare > 0 => {
                let raised = self.b.shl(value, Value::i32(spare));
                self.b.op(Op::Shr(Sign::Signed), &[raised, Value::i32(spare)])
            }
            _ => value,
        }
    }

    pub(super) fn common_type(&self, a: Scalar, b: Scalar) -> Res<Scalar> {
        match a.promote(b) {
            Some(ty) => Ok(ty),
            None => self.refuse_with(
                format!("{a} and {b} have no common integer type"),
                "Cast one of them, with `np.int64(...)` or `np.uint64(...)`.",
            ),
        }
    }

    /// Reads an array that has no axes, such as a reduction's result, which serves wherever a number does.
    pub(super) fn unboxed(&mut self, val: &Val) -> Res<Val> {
        if val.shape().is_some_and(<[Value]>::is_empty) { self.element(val, &[]) } else { Ok(val.clone()) }
    }

    pub(super) fn number(&mut self, val: &Val, what: &str) -> Res<Number> {
        let val = self.unboxed(val)?;
        let val = if let Val::Member(..) = val { self.as_operand(val)? } else { val };
        match (val.as_number(), &val) {
            (Some(number), _) => Ok(number),
            (_, Val::Huge(_)) => self.refuse_with(format!("{what} is an integer of more than 64 bits"), HUGE_HINT),
            _ if val.is_tile() => self.refuse_with(
                format!("{what} must be a number, not a {}", val.describe()),
                "Use NumPy's functions on a tile, reduce it, or write it out with `lp.tiles.store`.",
            ),
            (_, Val::Item(_)) => {
                self.refuse_with(format!("{what} must be a number, not the item"), super::work_item::ITEM_HINT)
            }
            _ => self.refuse(format!("{what} must be a number, not {}", val.describe())),
        }
    }

    /// An index or a count, as a 64-bit integer. A `uint64` past the signed range stays too large.
    pub(super) fn integer(&mut self, val: &Val, what: &str) -> Res<Value> {
        let number = self.number(val, what)?;
        match number.ty.kind() {
            Kind::Integer if number.ty.dtype == DType::U64 => {
                Ok(self.b.op(Op::Min(Sign::Unsigned), &[number.re, Value::integer(Type::I64, i64::MAX)]))
            }
            Kind::Integer | Kind::Bool => Ok(self.cast(number, Scalar::INT)?.re),
            _ => self.refuse_with(
                format!("{what} must be an integer, not {}", number.ty),
                "Use `//` to divide integers, or `int(...)` to truncate.",
            ),
        }
    }

    pub(super) fn constant(&mut self, val: &Val, what: &str) -> Res<i64> {
        match self.integer(val, what)?.known() {
            Some(value) => Ok(value),
            None => self
                .refuse_with(format!("{what} must be known when the kernel is compiled"), "Use a literal or a global."),
        }
    }

    /// What a `dtype=` argument names.
    pub(super) fn element_type(&self, val: &Val) -> Res<Element> {
        let named = match val {
            Val::DType(element) => return Ok(element.clone()),
            Val::ScalarType(dtype) => Some(*dtype),
            Val::Str(name) => DType::named(name),
            Val::Builtin(Builtin::Python(class), _) => class.scalar_type().map(|ty| ty.dtype),
            _ => None,
        };
        match named {
            Some(dtype) => Ok(Element::Number(dtype)),
            None => {
                self.refuse_with(format!("this {} is not a dtype", val.describe()), "Use one such as `np.float32`.")
            }
        }
    }

    pub(super) fn dtype_of(&self, element: &Element) -> Res<DType> {
        match element {
            Element::Number(dtype) => Ok(*dtype),
            Element::Record(_) => self.refuse_with(format!("{element} is not a number"), "Pick one of its fields."),
        }
    }
}

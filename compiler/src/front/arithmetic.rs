//! Python's operators on numbers.

use super::ufunc::{HYPOT, POW};
use super::value::Number;
use super::{Res, Scope};
use crate::abi::target::Feature;
use crate::host::{ErrorModel, Role};
use crate::ir::dtype::{DType, Kind, Scalar};
use crate::ir::{Comparison, Math, Message, Op, Sign, Type, Value};
use crate::syntax::{BinaryOp, CompareOp, UnaryOp};

impl Scope<'_, '_> {
    pub(super) fn unary_number(&mut self, op: UnaryOp, number: Number) -> Res<Number> {
        let number = if number.ty == Scalar::BOOL { self.cast(number, Scalar::INT)? } else { number };
        let ty = number.ty;
        let value = match (op, ty.kind()) {
            (UnaryOp::Not, _) => {
                let truth = self.cast(number, Scalar::BOOL)?.re;
                return Ok(Number::new(Scalar::BOOL, self.b.not(truth)));
            }
            (UnaryOp::Plus | UnaryOp::Minus, Kind::Bool) => {
                return self.refuse_with("a NumPy bool has no sign", "Use `not`, or `int(...)` first.");
            }
            (UnaryOp::Plus, _) => return Ok(number),
            (UnaryOp::Minus, Kind::Integer) => self.b.sub(Value::zero(number.re.ty()), number.re),
            (UnaryOp::Minus, _) => {
                return Ok(Number::from_parts(ty, |part, _| {
                    self.b.math(Math::Negate, &[[number.re, number.im][usize::from(part)]])
                }));
            }
            (UnaryOp::Invert, Kind::Bool | Kind::Integer) => self.b.not(number.re),
            (UnaryOp::Invert, _) => return self.refuse(format!("`~` needs an integer, not {ty}")),
        };
        Ok(Number::new(ty, self.wrap(value, ty.dtype)))
    }

    /// An operator as the user wrote it, rather than as part of a ufunc.
    pub(super) fn operator_on_numbers(&mut self, op: BinaryOp, a: Number, b: Number) -> Res<Number> {
        // `//` and `%` on integers have a check of their own.
        let are_whole = a.ty.kind().max(b.ty.kind()) <= Kind::Integer;
        let needs_check = op == BinaryOp::Div || matches!(op, BinaryOp::FloorDiv | BinaryOp::Mod) && !are_whole;
        if needs_check && self.options.error_model == ErrorModel::Python {
            let divisor = self.cast(b, Scalar::BOOL)?.re;
            self.b.check(divisor, Message::fault("ZeroDivisionError", "division by zero"), &[]);
        }
        self.binary_numbers(op, a, b)
    }

    pub(super) fn binary_numbers(&mut self, op: BinaryOp, a: Number, b: Number) -> Res<Number> {
        use BinaryOp::*;
        let integers = a.ty.kind().max(b.ty.kind()) <= Kind::Integer;
        let python = a.ty.python && b.ty.python;
        let is_fraction = op == Div || op == Pow && python && b.known().is_some_and(|exponent| exponent < 0);
        if integers && is_fraction && python && self.options.error_model != ErrorModel::NumPy {
            let divisor = self.cast(if op == Div { b } else { a }, Scalar::BOOL)?.re;
            self.b.check(divisor, Message::fault("ZeroDivisionError", "division by zero"), &[]);
        }
        let ty =
            if integers && is_fraction { Scalar { dtype: DType::F64, python } } else { self.common_type(a.ty, b.ty)? };
        let ty = match (ty.kind(), op) {
            (Kind::Bool, And | Or | Xor) => ty,
            (Kind::Bool, _) if python => Scalar::INT,
            (Kind::Bool, Add) => return self.binary_numbers(Or, a, b),
            (Kind::Bool, Mul) => return self.binary_numbers(And, a, b),
            (Kind::Bool, Sub) => {
                return self.refuse_with("NumPy bools cannot be subtracted", "Use `^`, or `int(...)` first.");
            }
            (Kind::Bool, _) => Scalar::of(DType::I8),
            _ => ty,
        };
        let float_constant = b.re.constant().filter(|_| b.ty.kind() == Kind::Float).map(|constant| constant.float());
        let exponent = b.known().map(|value| value as f64).or(float_constant);
        self.typer.tally.constant_powers +=
            usize::from(op == Pow && exponent.is_some() && self.def.info.role != Role::Library);
        // A mask keeps the low bits of a negative Python int, which would not fit an unsigned type.
        let is_mask = op == And && ty.dtype == DType::U64;
        let mut convert = |number| if is_mask { self.cast(number, ty) } else { self.promote(number, ty) };
        let (x, y) = (convert(a)?, convert(b)?);
        let result = match (ty.kind(), op) {
            (_, MatMul)
            | (Kind::Float, Shl | Shr | And | Or | Xor)
            | (Kind::Complex, FloorDiv | Mod | Shl | Shr | And | Or | Xor) => {
                return self.refuse(format!("`{}` does not apply to {} and {}", op.symbol(), a.ty, b.ty));
            }
            (_, Pow) => self.power(x, y, exponent)?,
            (Kind::Complex, _) => self.complex_arithmetic(op, x, y)?,
            (Kind::Float, _) => self.float_arithmetic(op, x, y)?,
            _ => Number::new(ty, self.integer_arithmetic(op, ty, x.re, y.re)),
        };
        Ok(Number { ty, ..result })
    }

    fn integer_arithmetic(&mut self, op: BinaryOp, ty: Scalar, a: Value, b: Value) -> Value {
        let (sign, zero) = (ty.dtype.sign(), Value::zero(a.ty()));
        let value = match op {
            BinaryOp::And => return self.b.and(a, b),
            BinaryOp::Or => return self.b.or(a, b),
            BinaryOp::Xor => return self.b.xor(a, b),
            BinaryOp::Add => self.b.add(a, b),
            BinaryOp::Sub => self.b.sub(a, b),
            BinaryOp::FloorDiv | BinaryOp::Mod => {
                let (operation, name) =
                    if op == BinaryOp::Mod { (Op::Mod(sign), "modulo") } else { (Op::Div(sign), "division") };
                if self.options.error_model == ErrorModel::NumPy {
                    let is_zero = self.b.eq(b, zero);
                    let divisor = self.b.select(is_zero, Value::integer(b.ty(), 1), b);
                    let result = self.b.op(operation, &[a, divisor]);
                    self.b.select(is_zero, zero, result)
                } else {
                    self.check_nonzero(b, "ZeroDivisionError", &format!("integer {name} by zero"));
                    self.b.op(operation, &[a, b])
                }
            }
            BinaryOp::Shl | BinaryOp::Shr => {
                if ty.python {
                    let is_count = self.b.le(zero, b);
                    self.b.check(is_count, Message::fault("ValueError", "negative shift count {}"), &[b]);
                }
                let within = self.b.below(b, Value::integer(a.ty(), 8 * i64::from(ty.dtype.size())));
                let within = self.b.hint(within);
                let shifted = self.b.op(if op == BinaryOp::Shl { Op::Shl } else { Op::Shr(sign) }, &[a, b]);
                let beyond = match (op, sign) {
                    (BinaryOp::Shr, Sign::Signed) => {
                        self.b.op(Op::Shr(sign), &[a, Value::integer(a.ty(), i64::from(a.ty().bits()) - 1)])
                    }
                    _ => zero,
                };
                self.b.select(within, shifted, beyond)
            }
            _ => self.b.mul(a, b),
        };
        self.wrap(value, ty.dtype)
    }

    pub(super) fn multiply(&mut self, a: Value, b: Value) -> Value {
        self.b.op(if self.options.fma { Op::FusableMul } else { Op::Mul }, &[a, b])
    }

    fn float_arithmetic(&mut self, op: BinaryOp, a: Number, b: Number) -> Res<Number> {
        let value = match op {
            BinaryOp::Add => self.b.add(a.re, b.re),
            BinaryOp::Sub => self.b.sub(a.re, b.re),
            BinaryOp::Mul => self.multiply(a.re, b.re),
            BinaryOp::Div => match exact_reciprocal(b.re) {
                Some(reciprocal) => self.b.mul(a.re, reciprocal),
                None => return self.correctly_rounded(Math::Divide, &[a, b]),
            },
            BinaryOp::FloorDiv => return self.library_number("floor_divide", &[a, b]),
            _ => return self.library_number("modulo", &[a, b]),
        };
        Ok(Number::new(a.ty, value))
    }

    /// Division or the square root: the driver's where that is exact, and otherwise the library's.
    pub(super) fn correctly_rounded(&mut self, math: Math, args: &[Number]) -> Res<Number> {
        let exact = match (math, args[0].re.ty()) {
            (Math::Divide, Type::F32) => Feature::ExactDivide32,
            (Math::Divide, _) => Feature::ExactDivide64,
            (_, Type::F32) => Feature::ExactSqrt32,
            _ => Feature::ExactSqrt64,
        };
        let values: Vec<_> = args.iter().map(|arg| arg.re).collect();
        if self.options.fastmath
            || self.typer.target.has(exact)
            || values.iter().all(|value| value.constant().is_some())
        {
            return Ok(Number::new(args[0].ty, self.b.math(math, &values)));
        }
        Ok(Number { ty: args[0].ty, ..self.library_number(math.name(), args)? })
    }

    fn complex_arithmetic(&mut self, op: BinaryOp, a: Number, b: Number) -> Res<Number> {
        let (re, im) = match op {
            BinaryOp::Add => (self.b.add(a.re, b.re), self.b.add(a.im, b.im)),
            BinaryOp::Sub => (self.b.sub(a.re, b.re), self.b.sub(a.im, b.im)),
            BinaryOp::Mul => {
                let [rr, ii, ri, ir] =
                    [(a.re, b.re), (a.im, b.im), (a.re, b.im), (a.im, b.re)].map(|(x, y)| self.multiply(x, y));
                (self.b.sub(rr, ii), self.b.add(ri, ir))
            }
            _ => return self.library_number("complex_divide", &[a, b]),
        };
        Ok(Number { ty: a.ty, re, im })
    }

    /// `exponent` is the value of `b`, if that is a real constant.
    fn power(&mut self, a: Number, b: Number, exponent: Option<f64>) -> Res<Number> {
        let one = self.cast(Number::int(Value::i64(1)), a.ty)?;
        // Up to the fourth power, repeated products of floats stay within the bound for `pow`.
        let (least, most) = match a.ty.kind() {
            Kind::Integer => (0.0, 64.0),
            Kind::Complex => (1.0, 3.0),
            _ => (-1.0, if a.re.constant().is_some() { 2.0 } else { 4.0 }),
        };
        if let Some(exponent) = exponent.filter(|exponent| exponent.fract() == 0.0 && (least..=most).contains(exponent))
        {
            let count = exponent.abs() as u32;
            let mut result = if count == 0 { one } else { a };
            for bit in (0..count.checked_ilog2().unwrap_or(0)).rev() {
                result = self.binary_numbers(BinaryOp::Mul, result, result)?;
                if count >> bit & 1 == 1 {
                    result = self.binary_numbers(BinaryOp::Mul, result, a)?;
                }
            }
            return if exponent < 0.0 { self.binary_numbers(BinaryOp::Div, one, result) } else { Ok(result) };
        }
        match a.ty.kind() {
            Kind::Complex => self.library_number("complex_power", &[a, b]),
            Kind::Float if exponent.is_some() && a.re.constant().is_some() => {
                Ok(Number::new(a.ty, self.b.math(Math::Pow, &[a.re, b.re])))
            }
            Kind::Float if exponent == Some(0.5) && self.options.fastmath => self.correctly_rounded(Math::Sqrt, &[a]),
            Kind::Float if exponent == Some(0.5) => self.library_number("half_power", &[a]),
            Kind::Float => self.float_function(POW, &[a, b]),
            _ => {
                let is_whole = self.compare_numbers(CompareOp::Ge, b, Number::int(Value::i64(0)))?.re;
                let shown = self.cast(b, Scalar::INT)?.re;
                let template = "an integer cannot be raised to the negative power {}; make the base a float";
                self.b.check(is_whole, Message::fault("ValueError", template), &[shown]);
                self.library_number("integer_power", &[a, b])
            }
        }
    }

    pub(super) fn compare_numbers(&mut self, op: CompareOp, a: Number, b: Number) -> Res<Number> {
        let (how, a, b) = match op {
            CompareOp::Eq => (Comparison::Eq, a, b),
            CompareOp::Ne => (Comparison::Ne, a, b),
            CompareOp::Lt => (Comparison::Lt, a, b),
            CompareOp::Le => (Comparison::Le, a, b),
            CompareOp::Gt => (Comparison::Lt, b, a),
            _ => (Comparison::Le, b, a),
        };
        let result = Scalar { dtype: DType::Bool, python: a.ty.python && b.ty.python };
        let ty = match a.ty.kind().max(b.ty.kind()) {
            Kind::Bool => Some(Scalar::of(DType::I32)),
            Kind::Integer => exact_integer_type(a, b).promote(exact_integer_type(b, a)),
            _ => a.ty.promote(b.ty),
        };
        let Some(ty) = ty else { return Ok(Number::new(result, self.compare_mixed_signs(how, a, b)?)) };
        let (a, b) = (self.cast(a, ty)?, self.cast(b, ty)?);
        let real = self.b.compare(how, ty.dtype.sign(), a.re, b.re);
        let holds = match (ty.kind(), how) {
            (Kind::Complex, Comparison::Lt | Comparison::Le) => {
                return self.refuse_with("complex numbers have no order", "Compare `.real`, `.imag` or `abs(...)`.");
            }
            (Kind::Complex, _) => {
                let imaginary = self.b.compare(how, Sign::Signed, a.im, b.im);
                self.b.op(if how == Comparison::Eq { Op::And } else { Op::Or }, &[real, imaginary])
            }
            _ => real,
        };
        Ok(Number::new(result, holds))
    }

    /// Compares a `uint64` with a signed integer by their values.
    fn compare_mixed_signs(&mut self, how: Comparison, a: Number, b: Number) -> Res<Value> {
        let signed_first = a.ty.dtype != DType::U64;
        let (x, y) = (self.cast(a, Scalar::INT)?.re, self.cast(b, Scalar::INT)?.re);
        let is_negative = self.b.lt(if signed_first { x } else { y }, Value::i64(0));
        let if_negative = how == Comparison::Ne || how != Comparison::Eq && signed_first;
        let unsigned = self.b.compare(how, Sign::Unsigned, x, y);
        Ok(self.b.select(is_negative, Value::bool(if_negative), unsigned))
    }

    /// The lesser or greater number as Python's `min` and `max` find it: the first, unless the second beats it.
    pub(super) fn extreme(&mut self, greatest: bool, a: Number, b: Number) -> Res<Number> {
        let ty = self.common_type(a.ty, b.ty)?;
        if ty.kind() == Kind::Integer && (ty.dtype == DType::I64 || a.ty == b.ty) {
            let args = [self.cast(a, ty)?.re, self.cast(b, ty)?.re];
            let op = if greatest { Op::Max(ty.dtype.sign()) } else { Op::Min(ty.dtype.sign()) };
            return Ok(Number::new(ty, self.b.op(op, &args)));
        }
        let beats = self.compare_numbers(if greatest { CompareOp::Gt } else { CompareOp::Lt }, b, a)?.re;
        let chosen = self.choose(beats, b.into(), a.into())?;
        self.number(&chosen, "the result")
    }

    pub(super) fn absolute(&mut self, number: Number) -> Res<Number> {
        let number = if number.ty == Scalar::BOOL { self.cast(number, Scalar::INT)? } else { number };
        let value = match (number.ty.kind(), number.ty.dtype.sign()) {
            (_, Sign::Unsigned) => number.re,
            (Kind::Integer, _) => {
                let negated = self.unary_number(UnaryOp::Minus, number)?.re;
                self.b.max(number.re, negated)
            }
            (Kind::Complex, _) => {
                let parts = [number.re, number.im].map(|part| Number::new(number.ty.real(), part));
                self.float_function(HYPOT, &parts)?.re
            }
            _ => self.b.math(Math::Abs, &[number.re]),
        };
        Ok(Number::new(number.ty.real(), value))
    }
}

/// A type that holds an integer's value, and is the other operand's if the integer is a constant that fits there.
fn exact_integer_type(number: Number, other: Number) -> Scalar {
    let (low, high) = other.ty.dtype.bounds();
    let fits = other.ty.kind() == Kind::Integer && number.known().is_some_and(|value| (low..=high).contains(&value));
    Scalar::of(if fits { other.ty.dtype } else { number.ty.dtype })
}

/// Dividing by a power of two is multiplying by its reciprocal, if both are normal numbers.
fn exact_reciprocal(divisor: Value) -> Option<Value> {
    let value = divisor.constant()?.float();
    let is_power = value.to_bits() << 12 == 0 && (1e-30..1e30).contains(&value.abs());
    is_power.then(|| Value::float(divisor.ty(), value.recip()))
}

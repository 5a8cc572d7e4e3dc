//! NumPy's ufuncs and the `math` module, on single numbers.

use super::value::{Number, Val};
use super::{Res, Scope};
use crate::ir::dtype::{DType, Kind, Scalar};
use crate::ir::{Math, Type, Value};
use crate::syntax::{BinaryOp, CompareOp, UnaryOp};

const OPERATORS: [(&str, BinaryOp); 12] = [
    ("add", BinaryOp::Add),
    ("subtract", BinaryOp::Sub),
    ("multiply", BinaryOp::Mul),
    ("divide", BinaryOp::Div),
    ("floor_divide", BinaryOp::FloorDiv),
    ("remainder", BinaryOp::Mod),
    ("power", BinaryOp::Pow),
    ("left_shift", BinaryOp::Shl),
    ("right_shift", BinaryOp::Shr),
    ("bitwise_and", BinaryOp::And),
    ("bitwise_or", BinaryOp::Or),
    ("bitwise_xor", BinaryOp::Xor),
];

pub const COMPARISONS: [(&str, CompareOp); 6] = [
    ("equal", CompareOp::Eq),
    ("not_equal", CompareOp::Ne),
    ("less", CompareOp::Lt),
    ("less_equal", CompareOp::Le),
    ("greater", CompareOp::Gt),
    ("greater_equal", CompareOp::Ge),
];

/// The functions of floats: the name in `math` and in the library, NumPy's name, and the number of arguments.
const FLOAT_FUNCTIONS: [(&str, &str, usize); 40] = [
    ("sqrt", "sqrt", 1),
    ("cbrt", "cbrt", 1),
    ("exp", "exp", 1),
    ("exp2", "exp2", 1),
    ("expm1", "expm1", 1),
    ("log", "log", 1),
    ("log2", "log2", 1),
    ("log10", "log10", 1),
    ("log1p", "log1p", 1),
    ("sin", "sin", 1),
    ("cos", "cos", 1),
    ("tan", "tan", 1),
    ("asin", "arcsin", 1),
    ("acos", "arccos", 1),
    ("atan", "arctan", 1),
    ("atan2", "arctan2", 2),
    ("sinh", "sinh", 1),
    ("cosh", "cosh", 1),
    ("tanh", "tanh", 1),
    ("asinh", "arcsinh", 1),
    ("acosh", "arccosh", 1),
    ("atanh", "arctanh", 1),
    ("hypot", "hypot", 2),
    ("pow", "", 2),
    ("fmod", "fmod", 2),
    ("remainder", "", 2),
    ("erf", "", 1),
    ("erfc", "", 1),
    ("gamma", "", 1),
    ("lgamma", "", 1),
    ("fabs", "fabs", 1),
    ("copysign", "copysign", 2),
    ("nextafter", "nextafter", 2),
    ("degrees", "degrees", 1),
    ("radians", "radians", 1),
    ("isnan", "isnan", 1),
    ("isinf", "isinf", 1),
    ("isfinite", "isfinite", 1),
    ("signbit", "signbit", 1),
    ("logaddexp", "logaddexp", 2),
];

pub fn of_operator(op: BinaryOp) -> Option<&'static str> {
    OPERATORS.get(op as usize).map(|entry| entry.0)
}

/// The number of operands of a ufunc that kernels have.
pub fn arity(name: &str) -> Option<usize> {
    match name {
        "positive" | "negative" | "invert" | "logical_not" | "absolute" | "sign" | "square" | "reciprocal"
        | "conjugate" => Some(1),
        "floor" | "ceil" | "trunc" | "rint" | "deg2rad" | "rad2deg" | "real" | "imag" | "angle" => Some(1),
        "logical_and" | "logical_or" | "logical_xor" | "minimum" | "maximum" | "fmin" | "fmax" | "ldexp" => Some(2),
        "where" | "clip" => Some(3),
        _ if OPERATORS.iter().any(|entry| entry.0 == name) || COMPARISONS.iter().any(|entry| entry.0 == name) => {
            Some(2)
        }
        _ => FLOAT_FUNCTIONS.iter().find(|entry| entry.1 == name).map(|entry| entry.2),
    }
}

fn rounding(name: &str) -> Option<Math> {
    match name {
        "floor" => Some(Math::Floor),
        "ceil" => Some(Math::Ceil),
        "trunc" => Some(Math::Trunc),
        "rint" => Some(Math::RoundEven),
        _ => None,
    }
}

impl Scope<'_, '_> {
    /// A ufunc on numbers. Its result is always one of NumPy's types.
    pub(super) fn apply(&mut self, name: &str, args: &[Number]) -> Res<Number> {
        let mut args = args.to_vec();
        let operands = usize::from(name == "where");
        if args[operands..].iter().all(|arg| arg.ty.python) {
            args.iter_mut().for_each(|arg| *arg = arg.strong());
        }
        let (a, b) = (args[0], args[args.len() - 1]);
        let is_integer = args.iter().all(|arg| arg.ty.kind() <= Kind::Integer);
        let result = match name {
            _ if let Some(entry) = OPERATORS.iter().find(|entry| entry.0 == name) => {
                self.binary_numbers(entry.1, a, b)?
            }
            _ if let Some(entry) = COMPARISONS.iter().find(|entry| entry.0 == name) => {
                self.compare_numbers(entry.1, a, b)?
            }
            "positive" => self.unary_number(UnaryOp::Plus, a)?,
            "negative" => self.unary_number(UnaryOp::Minus, a)?,
            "invert" => self.unary_number(UnaryOp::Invert, a)?,
            "logical_not" => self.unary_number(UnaryOp::Not, a)?,
            "logical_and" | "logical_or" | "logical_xor" => {
                let (a, b) = (self.cast(a, Scalar::BOOL)?, self.cast(b, Scalar::BOOL)?);
                self.apply(&name.replace("logical", "bitwise"), &[a, b])?
            }
            "absolute" => self.absolute(a)?,
            "square" => self.binary_numbers(BinaryOp::Mul, a, a)?,
            "reciprocal" if is_integer => {
                return self.refuse_with("`reciprocal` of an integer is not a fraction", "Use `1 / x`.");
            }
            "reciprocal" if a.ty.kind() == Kind::Complex => self.library_number("complex_reciprocal", &[a])?,
            "reciprocal" => self.binary_numbers(BinaryOp::Div, Number::int(Value::i64(1)), a)?,
            "real" => Number::new(a.ty.real(), a.re),
            "imag" => Number::new(a.ty.real(), a.im),
            "angle" => self.float_function("atan2", &[a.im, a.re].map(|part| Number::new(a.ty.real(), part)))?,
            "conjugate" if a.ty.kind() == Kind::Complex => Number { im: self.b.math(Math::Negate, &[a.im]), ..a },
            "conjugate" => a,
            "minimum" | "maximum" | "fmin" | "fmax" => {
                let ty = self.common_type(a.ty, b.ty)?;
                let (a, b) = (self.promote(a, ty)?, self.promote(b, ty)?);
                let plain = self.extreme(name.contains("max"), a, b)?;
                // `plain` is `a` whenever there is a NaN. `minimum` wants the NaN, and `fmin` the number.
                let tested = if name.starts_with('f') { a.re } else { b.re };
                let is_nan = self.b.ne(tested, tested);
                Number::new(ty, self.b.select(is_nan, b.re, plain.re))
            }
            "clip" => {
                let raised = self.apply("maximum", &args[..2])?;
                self.apply("minimum", &[raised, b])?
            }
            "where" => {
                let ty = self.common_type(args[1].ty, b.ty)?;
                let (condition, x, y) =
                    (self.cast(a, Scalar::BOOL)?.re, self.promote(args[1], ty)?, self.promote(b, ty)?);
                Number { ty, re: self.b.select(condition, x.re, y.re), im: self.b.select(condition, x.im, y.im) }
            }
            "floor" | "ceil" | "trunc" if is_integer => a,
            "fmod" if is_integer => {
                let ty = self.common_type(a.ty, b.ty)?;
                let args = [self.promote(a, ty)?, self.promote(b, ty)?];
                self.library_number("integer_fmod", &args)?
            }
            "sign" if a.ty.kind() == Kind::Integer => self.library_number("sign", &[a])?,
            "ldexp" => self.ldexp(a, &b.into())?,
            "deg2rad" => self.float_function("radians", &args)?,
            "rad2deg" => self.float_function("degrees", &args)?,
            _ => self.float_function(
                FLOAT_FUNCTIONS.iter().find(|entry| entry.1 == name).map_or(name, |entry| entry.0),
                &args,
            )?,
        };
        Ok(result.strong())
    }

    /// The operands in their common type, which is at least a float.
    fn floats(&mut self, args: &[Number]) -> Res<Vec<Number>> {
        let inexact = args.iter().map(|arg| arg.ty).filter(|ty| ty.kind() >= Kind::Float);
        let ty = inexact.into_iter().try_fold(Scalar::FLOAT, |ty, other| self.common_type(ty, other))?;
        args.iter().map(|&arg| self.cast(arg, ty)).collect()
    }

    pub(super) fn float_function(&mut self, name: &str, args: &[Number]) -> Res<Number> {
        let args = self.floats(args)?;
        let (ty, values) = (args[0].ty, args.iter().map(|arg| arg.re).collect::<Vec<_>>());
        // Vulkan's own functions are for float32 alone, and its `pow` is undefined for a negative base.
        // A processor has none, and the library's are faster there than the C library's.
        let has_own = self.options.fastmath && values[0].ty() == Type::F32 && self.typer.target.cpu.is_none();
        let is_fast = has_own && name != "pow";
        let result = match (name, rounding(name).or(Math::named(name).filter(|&math| is_fast || math == Math::Abs))) {
            _ if ty.kind() == Kind::Complex => self.library_number(&format!("complex_{name}"), &args)?,
            ("sqrt", _) => self.correctly_rounded(Math::Sqrt, &args)?,
            (_, Some(math)) => Number::new(ty, self.b.math(math, &values)),
            ("pow", _) if has_own => self.library_number("fast_pow", &args)?,
            _ => self.library_number(name, &args)?,
        };
        Ok(if result.ty.dtype == ty.dtype { Number { ty, ..result } } else { result })
    }

    fn ldexp(&mut self, fraction: Number, exponent: &Val) -> Res<Number> {
        let args = [self.floats(&[fraction])?[0], Number::int(self.integer(exponent, "the exponent")?)];
        self.library_number("ldexp", &args)
    }

    /// A function of the `math` module. It gives Python's types, but keeps float32.
    pub(super) fn math_function(&mut self, name: &str, vals: &[Val]) -> Res<Val> {
        let what = format!("the argument of `math.{name}`");
        if let Some(array) = vals.iter().find(|val| val.shape().is_some_and(|shape| !shape.is_empty())) {
            return self.refuse_with(
                format!("{what} must be a number, not {}", array.describe()),
                "Index it, or use NumPy's ufunc.",
            );
        }
        let args = vals.iter().map(|val| self.number_for(val, &what, Kind::Float)).collect::<Res<Vec<_>>>()?;
        if args.iter().any(|arg| arg.ty.kind() == Kind::Complex) {
            return self.refuse_with(format!("{what} must be real"), "Use `cmath` or NumPy for complex numbers.");
        }
        let result: Val = match (name, &args[..]) {
            ("floor" | "ceil" | "trunc", &[x]) => {
                let whole = self.apply(name, &[x])?;
                self.cast(whole, Scalar::INT)?.into()
            }
            ("log", [_, _]) => {
                let args = self.floats(&args)?;
                let (x, base) = (self.float_function("log", &args[..1])?, self.float_function("log", &args[1..])?);
                self.binary_numbers(BinaryOp::Div, x, base)?.into()
            }
            ("hypot", [_, _, _, ..]) => {
                let args = self.floats(&args)?;
                args[1..]
                    .iter()
                    .try_fold(args[0], |length, &next| self.float_function("hypot", &[length, next]))?
                    .into()
            }
            ("ldexp", &[x, _]) => self.ldexp(x, &vals[1])?.into(),
            ("modf" | "frexp", [_]) => {
                let args = self.floats(&args)?;
                self.library(name, &args)?
            }
            _ => match FLOAT_FUNCTIONS.iter().find(|entry| entry.0 == name) {
                Some(entry) if entry.2 == args.len() => self.float_function(name, &args)?.into(),
                None if !matches!(name, "floor" | "ceil" | "trunc" | "ldexp" | "modf" | "frexp") => {
                    return self.refuse_with(
                        format!("`math.{name}` is not available in kernels"),
                        "Write it as a device function.",
                    );
                }
                _ => return self.refuse(format!("`math.{name}` does not take {} arguments", args.len())),
            },
        };
        Ok(as_python(&result))
    }
}

/// Gives each number Python's type, unless it has single precision.
pub fn as_python(val: &Val) -> Val {
    match val {
        Val::Number(number) => {
            let python = matches!(number.ty.dtype, DType::Bool | DType::I64 | DType::F64 | DType::C128);
            Number { ty: Scalar { python, ..number.ty }, ..*number }.into()
        }
        other => other.with_parts(other.parts().iter().map(as_python).collect()),
    }
}

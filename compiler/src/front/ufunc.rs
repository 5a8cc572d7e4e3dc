//! The table of element-wise operations, and what each does to single numbers.
//!
//! NumPy's ufuncs, the `math` and `operator` modules, and the ufuncs of device arrays all come from [`UFUNCS`].

use super::value::{Number, Val};
use super::{Res, Scope};
use crate::ir::dtype::{DType, Kind, Scalar};
use crate::ir::{Math, Type, Value};
use crate::syntax::BinaryOp::{self, *};
use crate::syntax::CompareOp::{self, Eq, Ge, Gt, Le, Lt, Ne};
use crate::syntax::UnaryOp::{self, *};

/// An element-wise operation. The variant is its type rule, and the payload chooses the implementation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ufunc {
    /// These three promote their operands as the operator does.
    Unary(UnaryOp),
    Binary(BinaryOp),
    Compare(CompareOp),
    /// Converts the operands to bool.
    Logical(BinaryOp),
    /// Converts the operands to their common float or complex type.
    Float(FloatFunction),
    /// As `Float`, but an integer is returned unchanged.
    Rounding(FloatFunction),
    /// As `Float`, but integers go to the library function that has the prefix `integer_`.
    FloatOrInteger(FloatFunction),
    /// These two convert the operands to their common type.
    Minimum(Nan),
    Maximum(Nan),
    /// The rest have rules of their own.
    Absolute,
    Sign,
    Square,
    Reciprocal,
    Real,
    Imag,
    Angle,
    Conjugate,
    Ldexp,
    BitwiseCount,
    Where,
}
use Ufunc::*;

/// Whether a NaN operand becomes the result, or gives way to the other operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Nan {
    Wins,
    Loses,
}

/// The name of a function in `math` and in the library, and the machine instruction for it, if there is one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FloatFunction(&'static str, Option<Math>);

pub const ATAN2: FloatFunction = FloatFunction("atan2", Some(Math::Atan2));
pub const HYPOT: FloatFunction = FloatFunction("hypot", None);
pub const LOG: FloatFunction = FloatFunction("log", Some(Math::Log));
pub const POW: FloatFunction = FloatFunction("pow", Some(Math::Pow));
pub const RINT: FloatFunction = FloatFunction("rint", Some(Math::RoundEven));
pub const TRUNC: FloatFunction = FloatFunction("trunc", Some(Math::Trunc));

const fn library(name: &'static str) -> Ufunc {
    Float(FloatFunction(name, None))
}

const fn machine(name: &'static str, instruction: Math) -> Ufunc {
    Float(FloatFunction(name, Some(instruction)))
}

/// NumPy's name (empty if only `math` has the function), the number of operands, and the operation.
#[rustfmt::skip]
const UFUNCS: &[(&str, usize, Ufunc)] = &[
    // Operators.
    ("positive", 1, Unary(Plus)), ("negative", 1, Unary(Minus)), ("invert", 1, Unary(Invert)),
    ("add", 2, Binary(Add)), ("subtract", 2, Binary(Sub)), ("multiply", 2, Binary(Mul)), ("power", 2, Binary(Pow)),
    ("divide", 2, Binary(Div)), ("floor_divide", 2, Binary(FloorDiv)), ("remainder", 2, Binary(Mod)),
    ("left_shift", 2, Binary(Shl)), ("right_shift", 2, Binary(Shr)),
    ("bitwise_and", 2, Binary(And)), ("bitwise_or", 2, Binary(Or)), ("bitwise_xor", 2, Binary(Xor)),
    ("bitwise_count", 1, BitwiseCount),
    ("equal", 2, Compare(Eq)), ("less", 2, Compare(Lt)), ("greater", 2, Compare(Gt)),
    ("not_equal", 2, Compare(Ne)), ("less_equal", 2, Compare(Le)), ("greater_equal", 2, Compare(Ge)),
    ("logical_and", 2, Logical(And)), ("logical_or", 2, Logical(Or)), ("logical_xor", 2, Logical(Xor)),
    ("logical_not", 1, Unary(Not)),
    // Selection, and the parts of a number.
    ("minimum", 2, Minimum(Nan::Wins)), ("maximum", 2, Maximum(Nan::Wins)),
    ("fmin", 2, Minimum(Nan::Loses)), ("fmax", 2, Maximum(Nan::Loses)), ("where", 3, Where),
    ("absolute", 1, Absolute), ("fabs", 1, machine("fabs", Math::Abs)), ("sign", 1, Sign),
    ("real", 1, Real), ("imag", 1, Imag), ("angle", 1, Angle), ("conjugate", 1, Conjugate),
    // Rounding, and the representation of floats.
    ("floor", 1, Rounding(FloatFunction("floor", Some(Math::Floor)))), ("trunc", 1, Rounding(TRUNC)),
    ("ceil", 1, Rounding(FloatFunction("ceil", Some(Math::Ceil)))), ("rint", 1, Float(RINT)),
    ("fmod", 2, FloatOrInteger(FloatFunction("fmod", None))), ("", 2, library("remainder")),
    ("isnan", 1, library("isnan")), ("isinf", 1, library("isinf")), ("isfinite", 1, library("isfinite")),
    ("signbit", 1, library("signbit")), ("copysign", 2, library("copysign")),
    ("nextafter", 2, library("nextafter")), ("ldexp", 2, Ldexp),
    // Powers and logarithms.
    ("square", 1, Square), ("reciprocal", 1, Reciprocal), ("", 2, Float(POW)),
    ("sqrt", 1, machine("sqrt", Math::Sqrt)), ("cbrt", 1, library("cbrt")), ("hypot", 2, Float(HYPOT)),
    ("exp", 1, machine("exp", Math::Exp)), ("exp2", 1, machine("exp2", Math::Exp2)), ("expm1", 1, library("expm1")),
    ("log", 1, Float(LOG)), ("log2", 1, machine("log2", Math::Log2)), ("log10", 1, library("log10")),
    ("log1p", 1, library("log1p")), ("logaddexp", 2, library("logaddexp")),
    // Circular, hyperbolic and special functions.
    ("sin", 1, machine("sin", Math::Sin)), ("arcsin", 1, machine("asin", Math::Asin)),
    ("cos", 1, machine("cos", Math::Cos)), ("arccos", 1, machine("acos", Math::Acos)),
    ("tan", 1, machine("tan", Math::Tan)), ("arctan", 1, machine("atan", Math::Atan)), ("arctan2", 2, Float(ATAN2)),
    ("degrees", 1, library("degrees")), ("rad2deg", 1, library("degrees")),
    ("radians", 1, library("radians")), ("deg2rad", 1, library("radians")),
    ("sinh", 1, library("sinh")), ("cosh", 1, library("cosh")), ("tanh", 1, library("tanh")),
    ("arcsinh", 1, library("asinh")), ("arccosh", 1, library("acosh")), ("arctanh", 1, library("atanh")),
    ("", 1, library("erf")), ("", 1, library("erfc")), ("", 1, library("gamma")), ("", 1, library("lgamma")),
];

/// NumPy's names for the element-wise functions that kernels have.
pub fn ufunc_names() -> Vec<&'static str> {
    UFUNCS.iter().map(|row| row.0).filter(|name| !name.is_empty()).collect()
}

impl Ufunc {
    /// The operation behind a function of NumPy, and its number of operands.
    pub fn of_numpy(name: &str) -> Option<(Ufunc, usize)> {
        UFUNCS.iter().find(|row| row.0 == name).map(|row| (row.2, row.1))
    }

    /// The operation behind a function of the `math` module, and its number of operands.
    pub fn of_math(name: &str) -> Option<(Ufunc, usize)> {
        UFUNCS.iter().find_map(|&(numpy_name, arity, ufunc)| match ufunc {
            Float(function) | FloatOrInteger(function) if function.0 == name => Some((Float(function), arity)),
            Rounding(_) | Ldexp if numpy_name == name => Some((ufunc, arity)),
            _ => None,
        })
    }

    /// The operation behind a function of the `operator` module.
    pub fn of_operator(name: &str) -> Option<Ufunc> {
        UFUNCS.iter().map(|row| row.2).find(|ufunc| match ufunc {
            Unary(op @ Minus) => op.function() == name,
            Binary(op) => op.function() == name,
            Compare(op) => op.function() == Some(name),
            _ => false,
        })
    }
}

impl Scope<'_, '_> {
    /// Chooses between two numbers of one type.
    pub(super) fn select_number(&mut self, condition: Value, a: Number, b: Number) -> Number {
        Number { ty: a.ty, re: self.b.select(condition, a.re, b.re), im: self.b.select(condition, a.im, b.im) }
    }

    /// Applies a ufunc to numbers. The result always has one of NumPy's types.
    pub(super) fn apply(&mut self, ufunc: Ufunc, args: &[Number]) -> Res<Number> {
        let mut args = args.to_vec();
        // Python's numbers adapt to a NumPy operand if there is one. The condition of `where` does not count.
        if args[usize::from(ufunc == Where)..].iter().all(|arg| arg.ty.python) {
            args.iter_mut().for_each(|arg| *arg = arg.strong());
        }
        let (a, b) = (args[0], args[args.len() - 1]);
        let is_integer = args.iter().all(|arg| arg.ty.kind() <= Kind::Integer);
        let result = match ufunc {
            Unary(op) => self.unary_number(op, a)?,
            Binary(op) => self.binary_numbers(op, a, b)?,
            Compare(op) => self.compare_numbers(op, a, b)?,
            Logical(op) => {
                let (a, b) = (self.cast(a, Scalar::BOOL)?, self.cast(b, Scalar::BOOL)?);
                self.binary_numbers(op, a, b)?
            }
            Rounding(_) if is_integer => a,
            FloatOrInteger(function) if is_integer => {
                let args = self.promote_together(a, b)?;
                self.library_number(&format!("integer_{}", function.0), &args)?
            }
            Float(function) | Rounding(function) | FloatOrInteger(function) => self.float_function(function, &args)?,
            Minimum(nan) | Maximum(nan) => {
                let [a, b] = self.promote_together(a, b)?;
                // This gives `a` whenever either operand is a NaN, so only the cases that need `b` remain.
                let extreme = self.extreme(matches!(ufunc, Maximum(_)), a, b)?;
                let tested = if nan == Nan::Loses { a.re } else { b.re };
                let is_nan = self.b.ne(tested, tested);
                Number::new(a.ty, self.b.select(is_nan, b.re, extreme.re))
            }
            Absolute => self.absolute(a)?,
            Sign if a.ty.kind() == Kind::Integer => self.library_number("sign", &[a])?,
            Sign => self.float_function(FloatFunction("sign", None), &args)?,
            Square => self.binary_numbers(Mul, a, a)?,
            Reciprocal if is_integer => {
                return self.refuse_with("`reciprocal` of an integer is not a fraction", "Use `1 / x`.");
            }
            Reciprocal if a.ty.kind() == Kind::Complex => self.library_number("complex_reciprocal", &[a])?,
            Reciprocal => self.binary_numbers(Div, Number::int(Value::i64(1)), a)?,
            Real => Number::new(a.ty.real(), a.re),
            Imag => Number::new(a.ty.real(), a.im),
            Angle => self.float_function(ATAN2, &[a.im, a.re].map(|part| Number::new(a.ty.real(), part)))?,
            Conjugate if a.ty.kind() == Kind::Complex => Number { im: self.b.math(Math::Negate, &[a.im]), ..a },
            Conjugate => a,
            Ldexp => self.ldexp(a, &b.into())?,
            BitwiseCount => {
                let operand = self.integer_operand(&a.into(), "np.bitwise_count")?;
                let count = self.library_number("bit_count", &[operand])?;
                self.cast(count, Scalar::of(DType::U8))?
            }
            Where => {
                let (condition, [x, y]) = (self.cast(a, Scalar::BOOL)?.re, self.promote_together(args[1], b)?);
                self.select_number(condition, x, y)
            }
        };
        Ok(result.strong())
    }

    pub(super) fn promote_together(&mut self, a: Number, b: Number) -> Res<[Number; 2]> {
        let ty = self.common_type(a.ty, b.ty)?;
        Ok([self.promote(a, ty)?, self.promote(b, ty)?])
    }

    /// Converts the operands to the common type of the float and complex ones, or to `float` if there are none.
    pub(super) fn as_floats(&mut self, args: &[Number]) -> Res<Vec<Number>> {
        let mut inexact = args.iter().map(|arg| arg.ty).filter(|ty| ty.kind() >= Kind::Float);
        let ty = inexact.try_fold(Scalar::FLOAT, |ty, other| self.common_type(ty, other))?;
        args.iter().map(|&arg| self.cast(arg, ty)).collect()
    }

    /// Uses the machine instruction if it is exact or `fastmath` allows it, and otherwise the library.
    pub(super) fn float_function(&mut self, function: FloatFunction, args: &[Number]) -> Res<Number> {
        let (FloatFunction(name, instruction), args) = (function, self.as_floats(args)?);
        let (ty, values) = (args[0].ty, args.iter().map(|arg| arg.re).collect::<Vec<_>>());
        // Vulkan's approximate functions exist only for float32. On the CPU, our library is faster than the C library.
        let is_fast = self.options.fastmath && values[0].ty() == Type::F32 && self.typer.target.cpu.is_none();
        let is_exact = |math| matches!(math, Math::Abs | Math::Floor | Math::Ceil | Math::Trunc | Math::RoundEven);
        let result = match instruction {
            _ if ty.kind() == Kind::Complex => self.library_number(&format!("complex_{name}"), &args)?,
            Some(Math::Sqrt) => self.correctly_rounded(Math::Sqrt, &args)?,
            // Vulkan's `pow` is undefined for a negative base, so the library wraps it.
            Some(Math::Pow) if is_fast => self.library_number("fast_pow", &args)?,
            Some(math) if is_fast || is_exact(math) => Number::new(ty, self.b.math(math, &values)),
            _ => self.library_number(name, &args)?,
        };
        Ok(if result.ty.dtype == ty.dtype { Number { ty, ..result } } else { result })
    }

    pub(super) fn ldexp(&mut self, fraction: Number, exponent: &Val) -> Res<Number> {
        let args = [self.as_floats(&[fraction])?[0], Number::int(self.integer(exponent, "the exponent")?)];
        self.library_number("ldexp", &args)
    }
}

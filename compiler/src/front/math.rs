//! The `math` and `cmath` modules. Their results have Python's types, except that single precision is kept.

use super::call::Args;
use super::integers::IntegerFunction;
use super::ufunc::{HYPOT, LOG, Ufunc};
use super::value::{Number, Val};
use super::{Res, Scope};
use crate::ir::dtype::{DType, Kind, Scalar};
use crate::syntax::BinaryOp;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MathFunction {
    /// An element-wise operation, and its usual number of operands.
    Ufunc(Ufunc, usize),
    /// `modf` or `frexp`: a library function that splits a float into a pair.
    Split,
    Integer(IntegerFunction),
    Unavailable,
}

impl MathFunction {
    pub fn named(name: &str) -> MathFunction {
        match Ufunc::of_math(name) {
            Some((ufunc, arity)) => MathFunction::Ufunc(ufunc, arity),
            None if matches!(name, "modf" | "frexp") => MathFunction::Split,
            None => IntegerFunction::named(name).map_or(MathFunction::Unavailable, MathFunction::Integer),
        }
    }
}

impl Scope<'_, '_> {
    pub(super) fn real_arguments(&mut self, name: &str, vals: &[Val]) -> Res<Vec<Number>> {
        let what = format!("the argument of `math.{name}`");
        if let Some(array) = vals.iter().find(|val| val.shape().is_some_and(|shape| !shape.is_empty())) {
            let message = format!("{what} must be a number, not {}", array.describe());
            return self.refuse_with(message, "Index it, or use NumPy's ufunc.");
        }
        let args = vals.iter().map(|val| self.number_for(val, &what, Kind::Float)).collect::<Res<Vec<_>>>()?;
        if args.iter().any(|arg| arg.ty.kind() == Kind::Complex) {
            return self.refuse_with(format!("{what} must be real"), "Use `cmath` or NumPy for complex numbers.");
        }
        Ok(args)
    }

    pub(super) fn math_function(&mut self, function: MathFunction, name: &str, vals: &[Val]) -> Res<Val> {
        if let MathFunction::Integer(function) = function {
            return self.integer_function(function, vals);
        }
        // NumPy has no `erf`, so a tile could not get one otherwise.
        if let (MathFunction::Ufunc(ufunc @ Ufunc::Float(_), 1), [val]) = (function, vals)
            && val.tile().is_some_and(|tile| tile.dtype().kind() == Kind::Float)
        {
            return self.tile_ufunc(ufunc, vec![val.clone()]);
        }
        let args = self.real_arguments(name, vals)?;
        let result = match (function, &args[..]) {
            (MathFunction::Ufunc(rounding @ Ufunc::Rounding(_), _), &[x]) => {
                let whole = self.apply(rounding, &[x])?;
                self.cast(whole, Scalar::INT)?
            }
            (MathFunction::Ufunc(Ufunc::Float(LOG), _), [_, _]) => {
                let args = self.as_floats(&args)?;
                let (x, base) = (self.float_function(LOG, &args[..1])?, self.float_function(LOG, &args[1..])?);
                self.binary_numbers(BinaryOp::Div, x, base)?
            }
            (MathFunction::Ufunc(Ufunc::Float(HYPOT), _), [_, _, _, ..]) => {
                let args = self.as_floats(&args)?;
                args[1..].iter().try_fold(args[0], |length, &next| self.float_function(HYPOT, &[length, next]))?
            }
            (MathFunction::Ufunc(Ufunc::Ldexp, _), &[x, _]) => self.ldexp(x, &vals[1])?,
            (MathFunction::Ufunc(Ufunc::Float(function), arity), _) if arity == args.len() => {
                self.float_function(function, &args)?
            }
            (MathFunction::Split, [_]) => {
                let args = self.as_floats(&args)?;
                return Ok(as_python(&self.library(name, &args)?));
            }
            (MathFunction::Unavailable, _) => {
                let message = format!("`math.{name}` is not available in kernels");
                return self.refuse_with(message, "Write it as a device function.");
            }
            _ => return self.refuse(format!("`math.{name}` does not take {} arguments", args.len())),
        };
        Ok(as_python(&result.into()))
    }

    pub(super) fn cmath_function(&mut self, is_phase: bool, name: &str, args: Args) -> Res<Val> {
        let [value] = self.take(&format!("cmath.{name}"), args, ["z"])?;
        let number = self.number(&value, "the argument")?;
        let dtype = if number.ty.kind() >= Kind::Float { number.ty.dtype.complex() } else { DType::C128 };
        let z = [self.cast(number, Scalar::of(dtype))?];
        let result =
            if is_phase { self.apply(Ufunc::Angle, &z)? } else { self.library_number(&format!("complex_{name}"), &z)? };
        Ok(as_python(&result.into()))
    }
}

/// Gives each number Python's type, unless it has single precision.
fn as_python(val: &Val) -> Val {
    match val {
        Val::Number(number) => {
            let python = matches!(number.ty.dtype, DType::Bool | DType::I64 | DType::F64 | DType::C128);
            Number { ty: Scalar { python, ..number.ty }, ..*number }.into()
        }
        other => other.with_parts(other.parts().iter().map(as_python).collect()),
    }
}

//! The integer functions of `math`, and `pow` with a modulus. The library has the algorithms.

use super::call::Args;
use super::value::{Number, Val};
use super::{Res, Scope};
use crate::ir::Value;
use crate::ir::dtype::{DType, Scalar};

named_enum! {
    IntegerFunction { Gcd = "gcd", Lcm = "lcm", Isqrt = "isqrt", Factorial = "factorial", Comb = "comb", Perm = "perm", }
}
use IntegerFunction::*;

impl Scope<'_, '_> {
    pub(super) fn integer_function(&mut self, function: IntegerFunction, vals: &[Val]) -> Res<Val> {
        let (function, vals) = match (function, vals) {
            (Perm, [_] | [_, Val::None]) => (Factorial, &vals[..1]),
            other => other,
        };
        let (name, shown) = (function.name(), format!("math.{}", function.name()));
        let args = vals.iter().map(|val| self.wide_integer(val, &shown)).collect::<Res<Vec<_>>>()?;
        let result = match (function, args.len()) {
            (Gcd | Lcm, _) => {
                let identity = Number::new(Scalar::of(DType::U64), Value::i64((function == Lcm).into()));
                let all = args.iter().try_fold(identity, |so_far, &next| {
                    let next = self.library_number("magnitude", &[next])?;
                    self.library_number(name, &[so_far, next])
                })?;
                self.library_number("fitted", &[all])?
            }
            (Isqrt | Factorial, 1) | (Comb | Perm, 2) => self.library_number(name, &args)?,
            (_, count) => return self.refuse(format!("`{shown}` does not take {count} arguments")),
        };
        Ok(Val::int(result.re))
    }

    /// The result lies between zero and the modulus, so it has the type of the modulus.
    pub(super) fn modular_power(&mut self, operands: [Val; 3]) -> Res<Val> {
        let ty = self.integer_operand(&operands[2], "pow")?.ty;
        let args = operands.iter().map(|val| self.wide_integer(val, "pow")).collect::<Res<Vec<_>>>()?;
        let result = self.library_number("modular_power", &args)?;
        Ok(self.cast(result, ty)?.into())
    }

    pub(super) fn is_close(&mut self, args: Args) -> Res<Val> {
        if args.positional.len() > 2 {
            return self.refuse_with("`math.isclose` takes two numbers", "Name `rel_tol=` and `abs_tol=`.");
        }
        let mut vals = self.take("math.isclose", args, ["a", "b", "rel_tol?", "abs_tol?"])?;
        for (tolerance, default) in vals[2..].iter_mut().zip([1e-9f64, 0.0]).filter(|pair| *pair.0 == Val::None) {
            *tolerance = Number::constant(Scalar::FLOAT, [default.to_bits(), 0]).into();
        }
        let numbers = self.real_arguments("isclose", &vals)?;
        let floats = self.as_floats(&numbers)?;
        Ok(Val::bool(self.library_number("isclose", &floats)?.re))
    }

    /// An int64, unless only a `uint64` can hold it.
    fn wide_integer(&mut self, val: &Val, function: &str) -> Res<Number> {
        let number = self.integer_operand(val, function)?;
        if number.ty.dtype == DType::U64 { Ok(number) } else { self.cast(number, Scalar::INT) }
    }
}

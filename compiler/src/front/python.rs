//! Python's built-in functions.

use super::call::Args;
use super::reduction::Reduction;
use super::ufunc::{RINT, Ufunc};
use super::value::{IteratorKind, Number, Tag, Val};
use super::{Res, Scope};
use crate::ir::Value;
use crate::ir::dtype::{Kind, Scalar};
use crate::syntax::BinaryOp;

named_enum! {
    PythonFunction {
        Abs = "abs", All = "all", Any = "any", Bool = "bool", Complex = "complex", Divmod = "divmod",
        Enumerate = "enumerate", Float = "float", Getattr = "getattr", Hasattr = "hasattr", Int = "int", Len = "len",
        Max = "max", Min = "min", Pow = "pow", Print = "print", Range = "range", Reversed = "reversed", Round = "round",
        Slice = "slice", Sum = "sum", Tuple = "tuple", Zip = "zip",
    }
}
use PythonFunction::*;

impl PythonFunction {
    /// The type that it stands for, if it is one of Python's classes of numbers.
    pub fn scalar_type(self) -> Option<Scalar> {
        match self {
            Bool => Some(Scalar::BOOL),
            Int => Some(Scalar::INT),
            Float => Some(Scalar::FLOAT),
            Complex => Some(Scalar::COMPLEX),
            _ => None,
        }
    }
}

impl Scope<'_, '_> {
    pub(super) fn python_function(&mut self, function: PythonFunction, args: Args) -> Res<Val> {
        let name = function.name();
        match function {
            Print => self.print(args),
            Range => self.range(args),
            Min | Max => self.extreme_of(function, args),
            Len if let [val] = &args.positional[..]
                && let Some(tile) = val.tile() =>
            {
                Ok(Val::int(Value::i64(tile.shape()[0])))
            }
            Len => {
                let [sequence] = self.take(name, args, ["sequence"])?;
                self.length(&sequence).map(Val::int)
            }
            Bool => {
                let [value] = self.take(name, args, ["x"])?;
                self.truth(&value).map(Val::bool)
            }
            Int | Float => {
                let [value] = self.take(name, args, ["x"])?;
                if let (Float, Val::Str(text)) = (function, &value)
                    && let Ok(constant) = text.trim().parse::<f64>()
                {
                    return Ok(Number::constant(Scalar::FLOAT, [constant.to_bits(), 0]).into());
                }
                let ty = if function == Int { Scalar::INT } else { Scalar::FLOAT };
                Ok(self.number_as(&value, &format!("the argument of `{name}`"), ty)?.into())
            }
            Complex => {
                let [re, im] = self.take(name, args, ["real", "imag?"])?;
                let re = self.number(&re, "the real part")?;
                if im == Val::None {
                    return Ok(self.cast(re, Scalar::COMPLEX)?.into());
                }
                let im = self.number(&im, "the imaginary part")?;
                let (re, im) = (self.cast(re, Scalar::FLOAT)?.re, self.cast(im, Scalar::FLOAT)?.re);
                Ok(Number { ty: Scalar::COMPLEX, re, im }.into())
            }
            Abs => match self.take(name, args, ["x"])? {
                [array] if array.is_array() => self.ufunc(Ufunc::Absolute, vec![array]),
                [value] => {
                    let number = self.number(&value, "the argument of `abs`")?;
                    Ok(self.absolute(number)?.into())
                }
            },
            Round => self.round(args),
            Pow => match self.take(name, args, ["base", "exp", "mod?"])? {
                [base, exponent, Val::None] => self.binary(BinaryOp::Pow, base, exponent),
                operands => self.modular_power(operands),
            },
            Divmod => {
                let [a, b] = self.take(name, args, ["a", "b"])?;
                Ok(Val::tuple([
                    self.binary(BinaryOp::FloorDiv, a.clone(), b.clone())?,
                    self.binary(BinaryOp::Mod, a, b)?,
                ]))
            }
            Sum => self.fold(Reduction::Sum, args),
            Any => self.fold(Reduction::Any, args),
            All => self.fold(Reduction::All, args),
            Enumerate => {
                let [iterable, start] = self.take(name, args, ["iterable", "start?"])?;
                let start = if start == Val::None { Val::int(Value::i64(0)) } else { start };
                Ok(self.iterator(IteratorKind::Enumerate, [iterable, start]))
            }
            Zip if args.keywords.is_empty() => Ok(self.iterator(IteratorKind::Zip, args.positional)),
            Reversed => Ok(self.iterator(IteratorKind::Reversed, self.take(name, args, ["sequence"])?)),
            Tuple => {
                let [iterable] = self.take(name, args, ["iterable"])?;
                self.expand(&iterable).map(Val::tuple)
            }
            Slice => Ok(match (args.positional.len(), self.take(name, args, ["start", "stop?", "step?"])?) {
                (1, [stop, ..]) => Val::compound(Tag::Slice, [Val::None, stop, Val::None]),
                (_, parts) => Val::compound(Tag::Slice, parts),
            }),
            Getattr => {
                let has_default = args.positional.len() == 3;
                let [object, attribute, default] = self.take(name, args, ["object", "name", "default?"])?;
                let Val::Str(attribute) = attribute else {
                    return self.refuse("the name in `getattr` must be a constant string");
                };
                let found = self.attribute(&object, &attribute);
                if has_default { found.or(Ok(default)) } else { found }
            }
            Hasattr => match self.take(name, args, ["object", "name"])? {
                [object, Val::Str(attribute)] => {
                    Ok(Val::bool(Value::bool(self.attribute(&object, &attribute).is_ok())))
                }
                _ => self.refuse("the name in `hasattr` must be a constant string"),
            },
            Zip => self.refuse("`zip` is not available in kernels in this form"),
        }
    }

    fn range(&mut self, args: Args) -> Res<Val> {
        let bounds = args
            .positional
            .iter()
            .map(|bound| self.integer(bound, "an argument of `range`"))
            .collect::<Res<Vec<_>>>()?;
        let [start, stop, step] = match (&bounds[..], args.keywords.len()) {
            (&[stop], 0) => [Value::i64(0), stop, Value::i64(1)],
            (&[start, stop], 0) => [start, stop, Value::i64(1)],
            (&[start, stop, step], 0) => [start, stop, step],
            _ => return self.refuse("`range` takes one to three arguments, without keywords"),
        };
        self.check_nonzero(step, "ValueError", "the step of `range` must not be zero");
        Ok(Val::compound(Tag::Range, [start, stop, step].map(Val::int)))
    }

    fn extreme_of(&mut self, function: PythonFunction, args: Args) -> Res<Val> {
        let name = function.name();
        if !args.keywords.is_empty() {
            return self.refuse(format!("`{name}` takes no keyword arguments in a kernel"));
        }
        let items = match &args.positional[..] {
            [array] if let Some([_]) = array.shape() => return self.extreme_element(function, array),
            [sequence] => self.expand(sequence)?,
            items => items.to_vec(),
        };
        let numbers =
            items.iter().map(|item| self.number(item, &format!("an argument of `{name}`"))).collect::<Res<Vec<_>>>()?;
        let Some((&first, rest)) = numbers.split_first() else { return self.refuse(format!("`{name}` of nothing")) };
        Ok(rest.iter().try_fold(first, |best, &next| self.extreme(function == Max, best, next))?.into())
    }

    /// Unlike NumPy's reduction, Python's `min` and `max` pass over a NaN that does not come first.
    fn extreme_element(&mut self, function: PythonFunction, vector: &Val) -> Res<Val> {
        let (name, length, ty) = (function.name(), self.length(vector)?, self.read_type(vector)?);
        self.check_nonzero(length, "ValueError", &format!("`{name}` of an empty array"));
        let best = self.b.named_var(name, ty.dtype.register());
        let first = self.element(vector, &[Value::i64(0)])?;
        let first = self.number(&first, "an element")?;
        self.b.set(best, first.re);
        self.counted_loop(length, |this, index| {
            let (so_far, next) = (Number::new(ty, this.b.get(best)), this.element(vector, &[index])?);
            let next = this.number(&next, "an element")?;
            let better = this.extreme(function == Max, so_far, next)?;
            this.b.set(best, better.re);
            Ok(())
        })?;
        Ok(Number::new(ty, self.b.get(best)).into())
    }

    /// Python's `sum`, `any` and `all`, which reduce an array along its first axis only.
    fn fold(&mut self, reduction: Reduction, args: Args) -> Res<Val> {
        let (is_sum, is_all) = (reduction == Reduction::Sum, reduction == Reduction::All);
        let [iterable, start] = self.take(reduction.name(), args, ["iterable", "start?"])?;
        let items = if iterable.shape().is_some() {
            let ty = self.read_type(&iterable)?;
            let total = self.reduce(reduction, iterable, &Val::int(Value::i64(0)))?;
            match total.as_number() {
                // Python adds the elements in their own type, where NumPy would widen.
                Some(number) if is_sum && ty.kind() == Kind::Integer => vec![self.cast(number, ty)?.into()],
                _ => vec![total],
            }
        } else {
            self.expand(&iterable)?
        };
        if is_sum {
            let start = if start == Val::None { Val::int(Value::i64(0)) } else { start };
            return items.into_iter().try_fold(start, |total, item| self.binary(BinaryOp::Add, total, item));
        }
        let truths = items.iter().map(|item| self.truth(item)).collect::<Res<Vec<_>>>()?;
        let combine = |a, b| if is_all { self.b.and(a, b) } else { self.b.or(a, b) };
        Ok(Val::bool(truths.into_iter().fold(Value::bool(is_all), combine)))
    }

    fn round(&mut self, args: Args) -> Res<Val> {
        let [value, digits] = self.take("round", args, ["number", "ndigits?"])?;
        let number = self.number(&value, "the argument of `round`")?;
        if digits == Val::None {
            let whole = if number.ty.kind() == Kind::Float { self.float_function(RINT, &[number])? } else { number };
            return Ok(self.cast(whole, Scalar::INT)?.into());
        }
        let digits = self.constant(&digits, "the number of digits")?;
        if number.ty.kind() != Kind::Float || digits.abs() > 22 {
            return self.refuse("`round` with digits needs a float, and at most 22 digits");
        }
        let scale = Number::constant(Scalar::FLOAT, [10f64.powi(digits.abs() as i32).to_bits(), 0]);
        if number.ty.python {
            let function = if digits < 0 { "round_to_multiple" } else { "round_to_fraction" };
            return Ok(Number { ty: number.ty, ..self.library_number(function, &[number, scale])? }.into());
        }
        // NumPy scales, rounds and scales back, where Python rounds the exact value.
        let (there, back) = if digits < 0 { (BinaryOp::Div, BinaryOp::Mul) } else { (BinaryOp::Mul, BinaryOp::Div) };
        let scaled = self.binary_numbers(there, number, scale)?;
        let whole = self.float_function(RINT, &[scaled])?;
        Ok(self.binary_numbers(back, whole, scale)?.into())
    }
}

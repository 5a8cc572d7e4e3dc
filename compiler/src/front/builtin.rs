//! Python's built-in functions, and the way to every other function that the compiler knows by name.

use super::call::Args;
use super::value::{IteratorKind, Number, Tag, Val};
use super::{Purpose, Res, Scope, ufunc};
use crate::ir::dtype::{DType, Kind, Scalar};
use crate::ir::{Message, Value};
use crate::syntax::{BinaryOp, CompareOp, UnaryOp};

pub fn python_type(builtin: &str) -> Option<Scalar> {
    match builtin.strip_prefix("builtins.")? {
        "bool" => Some(Scalar::BOOL),
        "int" => Some(Scalar::INT),
        "float" => Some(Scalar::FLOAT),
        "complex" => Some(Scalar::COMPLEX),
        _ => None,
    }
}

impl Scope<'_, '_> {
    pub(super) fn call_builtin(&mut self, qualified: &str, args: Args) -> Res<Val> {
        let (module, name) = qualified.split_once('.').unwrap_or_default();
        if matches!(module, "math" | "cmath" | "operator" | "intrinsic") && !args.keywords.is_empty() {
            return self.refuse(format!("`{qualified}` takes no keyword arguments"));
        }
        match module {
            "math" => self.math_function(name, &args.positional),
            "cmath" => self.cmath_function(name, args),
            "numpy" => self.numpy_function(name, args),
            "operator" => self.operator_function(name, args),
            "lapilli" => self.kernel_api(name, args),
            "intrinsic" => self.intrinsic(name, &args.positional),
            "debugger" if self.typer.purpose == Purpose::Simulate => Ok(Val::None),
            "debugger" => self.refuse_with(
                "a debugger cannot stop a device",
                "Run the launch in the simulator: `%%simulate`, or `kernel_api.call_kernel`.",
            ),
            _ => self.python_builtin(name, args),
        }
    }

    fn python_builtin(&mut self, name: &str, args: Args) -> Res<Val> {
        match name {
            "print" => self.print(args),
            "range" => self.range(args),
            "min" | "max" => self.extreme_of(name, args),
            "len" => {
                let [sequence] = self.take(name, args, ["sequence"])?;
                self.length(&sequence).map(Val::int)
            }
            "bool" => {
                let [value] = self.take(name, args, ["x"])?;
                self.truth(&value).map(Val::bool)
            }
            "int" | "float" => {
                let [value] = self.take(name, args, ["x"])?;
                if let ("float", Val::Str(text)) = (name, &value)
                    && let Ok(constant) = text.trim().parse::<f64>()
                {
                    return Ok(Number::constant(Scalar::FLOAT, [constant.to_bits(), 0]).into());
                }
                let ty = if name == "int" { Scalar::INT } else { Scalar::FLOAT };
                Ok(self.number_as(&value, &format!("the argument of `{name}`"), ty)?.into())
            }
            "complex" => {
                let [re, im] = self.take(name, args, ["real", "imag?"])?;
                let re = self.number(&re, "the real part")?;
                if im == Val::None {
                    return Ok(self.cast(re, Scalar::COMPLEX)?.into());
                }
                let im = self.number(&im, "the imaginary part")?;
                Ok(Number {
                    ty: Scalar::COMPLEX,
                    re: self.cast(re, Scalar::FLOAT)?.re,
                    im: self.cast(im, Scalar::FLOAT)?.re,
                }
                .into())
            }
            "abs" => match self.take(name, args, ["x"])? {
                [array] if array.shape().is_some() => self.ufunc("absolute", vec![array]),
                [value] => {
                    let number = self.number(&value, "the argument of `abs`")?;
                    Ok(self.absolute(number)?.into())
                }
            },
            "round" => self.round(args),
            "pow" => {
                let [base, exponent] = self.take(name, args, ["base", "exp"])?;
                self.binary(BinaryOp::Pow, base, exponent)
            }
            "divmod" => {
                let [a, b] = self.take(name, args, ["a", "b"])?;
                Ok(Val::tuple([
                    self.binary(BinaryOp::FloorDiv, a.clone(), b.clone())?,
                    self.binary(BinaryOp::Mod, a, b)?,
                ]))
            }
            "sum" | "any" | "all" => self.fold(name, args),
            "enumerate" => {
                let [iterable, start] = self.take(name, args, ["iterable", "start?"])?;
                let start = if start == Val::None { Val::int(Value::i64(0)) } else { start };
                Ok(self.iterator(IteratorKind::Enumerate, [iterable, start]))
            }
            "zip" if args.keywords.is_empty() => Ok(self.iterator(IteratorKind::Zip, args.positional)),
            "reversed" => Ok(self.iterator(IteratorKind::Reversed, self.take(name, args, ["sequence"])?)),
            "tuple" => {
                let [iterable] = self.take(name, args, ["iterable"])?;
                self.expand(&iterable).map(Val::tuple)
            }
            "slice" => Ok(match (args.positional.len(), self.take(name, args, ["start", "stop?", "step?"])?) {
                (1, [stop, ..]) => Val::compound(Tag::Slice, [Val::None, stop, Val::None]),
                (_, parts) => Val::compound(Tag::Slice, parts),
            }),
            "getattr" => {
                let has_default = args.positional.len() == 3;
                let [object, attribute, default] = self.take(name, args, ["object", "name", "default?"])?;
                let Val::Str(attribute) = attribute else {
                    return self.refuse("the name in `getattr` must be a constant string");
                };
                let found = self.attribute(&object, &attribute);
                if has_default { found.or(Ok(default)) } else { found }
            }
            "hasattr" => match self.take(name, args, ["object", "name"])? {
                [object, Val::Str(attribute)] => {
                    Ok(Val::bool(Value::bool(self.attribute(&object, &attribute).is_ok())))
                }
                _ => self.refuse("the name in `hasattr` must be a constant string"),
            },
            _ => self.refuse(format!("`{name}` is not available in kernels in this form")),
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
        let moves = self.b.ne(step, Value::i64(0));
        self.b.check(moves, Message::fault("ValueError", "the step of `range` must not be zero"), &[]);
        Ok(Val::compound(Tag::Range, [start, stop, step].map(Val::int)))
    }

    fn extreme_of(&mut self, name: &str, args: Args) -> Res<Val> {
        if !args.keywords.is_empty() {
            return self.refuse(format!("`{name}` takes no keyword arguments in a kernel"));
        }
        let items = match &args.positional[..] {
            [array] if array.shape().is_some_and(|shape| shape.len() == 1) => return self.extreme_element(name, array),
            [sequence] => self.expand(sequence)?,
            items => items.to_vec(),
        };
        let numbers =
            items.iter().map(|item| self.number(item, &format!("an argument of `{name}`"))).collect::<Res<Vec<_>>>()?;
        let Some((&first, rest)) = numbers.split_first() else { return self.refuse(format!("`{name}` of nothing")) };
        Ok(rest.iter().try_fold(first, |best, &next| self.extreme(name == "max", best, next))?.into())
    }

    /// Unlike NumPy's reduction, Python's `min` and `max` pass over a NaN that does not come first.
    fn extreme_element(&mut self, name: &str, vector: &Val) -> Res<Val> {
        let (length, ty) = (self.length(vector)?, self.read_type(vector)?);
        let has_elements = self.b.ne(length, Value::i64(0));
        self.b.check(has_elements, Message::fault("ValueError", &format!("`{name}` of an empty array")), &[]);
        let best = self.b.named_var(name, ty.dtype.register());
        let first = self.element(vector, &[Value::i64(0)])?;
        let first = self.number(&first, "an element")?;
        self.b.set(best, first.re);
        self.counted(length, |this, index| {
            let (so_far, next) = (Number::new(ty, this.b.get(best)), this.element(vector, &[index])?);
            let next = this.number(&next, "an element")?;
            let better = this.extreme(name == "max", so_far, next)?;
            this.b.set(best, better.re);
            Ok(())
        })?;
        Ok(Number::new(ty, self.b.get(best)).into())
    }

    fn fold(&mut self, name: &str, args: Args) -> Res<Val> {
        let [iterable, start] = self.take(name, args, ["iterable", "start?"])?;
        let items = if iterable.shape().is_some() {
            let ty = self.read_type(&iterable)?;
            let total = self.reduce(name, iterable, &Val::int(Value::i64(0)))?;
            match total.as_number() {
                // Python adds the elements in their own type, where NumPy would widen.
                Some(number) if name == "sum" && ty.kind() == Kind::Integer => vec![self.cast(number, ty)?.into()],
                _ => vec![total],
            }
        } else {
            self.expand(&iterable)?
        };
        if name == "sum" {
            let start = if start == Val::None { Val::int(Value::i64(0)) } else { start };
            return items.into_iter().try_fold(start, |total, item| self.binary(BinaryOp::Add, total, item));
        }
        let truths = items.iter().map(|item| self.truth(item)).collect::<Res<Vec<_>>>()?;
        let combine = |a, b| if name == "all" { self.b.and(a, b) } else { self.b.or(a, b) };
        Ok(Val::bool(truths.into_iter().fold(Value::bool(name == "all"), combine)))
    }

    fn round(&mut self, args: Args) -> Res<Val> {
        let [value, digits] = self.take("round", args, ["number", "ndigits?"])?;
        let number = self.number(&value, "the argument of `round`")?;
        if digits == Val::None {
            let whole = if number.ty.kind() == Kind::Float { self.float_function("rint", &[number])? } else { number };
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
        let whole = self.float_function("rint", &[scaled])?;
        Ok(self.binary_numbers(back, whole, scale)?.into())
    }

    fn cmath_function(&mut self, name: &str, args: Args) -> Res<Val> {
        let [value] = self.take(&format!("cmath.{name}"), args, ["z"])?;
        let number = self.number(&value, "the argument")?;
        let dtype = if number.ty.kind() >= Kind::Float { number.ty.dtype.complex() } else { DType::C128 };
        let number = self.cast(number, Scalar::of(dtype))?;
        let result =
            if name == "phase" { self.apply("angle", &[number])? } else { self.float_function(name, &[number])? };
        Ok(ufunc::as_python(&result.into()))
    }

    fn operator_function(&mut self, name: &str, args: Args) -> Res<Val> {
        use {BinaryOp::*, CompareOp::*};
        let binary = [("add", Add), ("sub", Sub), ("mul", Mul), ("truediv", Div), ("floordiv", FloorDiv), ("mod", Mod)];
        let bitwise = [("pow", Pow), ("lshift", Shl), ("rshift", Shr), ("and_", And), ("or_", Or), ("xor", Xor)];
        let comparisons = [("eq", Eq), ("ne", Ne), ("lt", Lt), ("le", Le), ("gt", Gt), ("ge", Ge)];
        match &args.positional[..] {
            [a, b] if let Some(entry) = binary.iter().chain(&bitwise).find(|entry| entry.0 == name) => {
                self.binary(entry.1, a.clone(), b.clone())
            }
            [a, b] if let Some(entry) = comparisons.iter().find(|entry| entry.0 == name) => self.compare(entry.1, a, b),
            [a] if name == "neg" => self.unary(UnaryOp::Minus, a.clone()),
            _ => self.refuse(format!("`operator.{name}` is not available in kernels with these arguments")),
        }
    }
}

//! The machine operations from which library code is built. They check nothing.

use super::value::{Number, Val};
use super::{Res, Scope};
use crate::abi::target::Feature;
use crate::ir::dtype::{DType, Scalar};
use crate::ir::{Math, Message, Op, Sign, Type, Value};

impl Scope<'_, '_> {
    pub(super) fn intrinsic(&mut self, name: &str, args: &[Val]) -> Res<Val> {
        match (name, args) {
            ("has_feature", [Val::Str(feature)]) if let Some(feature) = Feature::named(feature) => {
                return Ok(Val::bool(Value::bool(self.typer.target.has(feature))));
            }
            ("fail", [Val::Str(exception), Val::Str(message)]) => {
                let exception = if &**exception == "OverflowError" { "OverflowError" } else { "ValueError" };
                self.b.check(Value::FALSE, Message::fault(exception, message), &[]);
                return Err(super::Stop::Diverged);
            }
            _ => {}
        }
        let numbers = args.iter().map(|arg| self.number(arg, "an operand")).collect::<Res<Vec<_>>>()?;
        let Some(&first) = numbers.first() else { return self.refuse(format!("`{name}` needs an operand")) };
        let is_single = first.re.ty().bits() == 32;
        let pick = |single, double| Scalar::of(if is_single { single } else { double });
        let (ty, op) = match name {
            "to_bits" => (pick(DType::U32, DType::U64), Op::Bitcast),
            "from_bits" => (pick(DType::F32, DType::F64), Op::Bitcast),
            "to_int32" => (Scalar::of(DType::I32), Op::Convert(Sign::Signed)),
            "to_int64" => (Scalar::INT, Op::Convert(Sign::Signed)),
            "shift_left" => (first.ty, Op::Shl),
            "shift_right" => (first.ty, Op::Shr(first.ty.dtype.sign())),
            "int_divide" => (first.ty, Op::Div(first.ty.dtype.sign())),
            "int_modulo" => (first.ty, Op::Mod(first.ty.dtype.sign())),
            "opaque" => (first.ty, Op::Opaque),
            "usually" => (first.ty, Op::Likely),
            "make_complex" if let [re, im] = numbers[..] => {
                let ty = self.common_type(re.ty, im.ty)?;
                return Ok(Number {
                    ty: Scalar::of(ty.dtype.complex()),
                    re: self.cast(re, ty)?.re,
                    im: self.cast(im, ty)?.re,
                }
                .into());
            }
            _ => match Math::named(name) {
                Some(Math::HighestBit) if first.re.ty() == Type::I32 => {
                    (Scalar::of(DType::I32), Op::Math(Math::HighestBit))
                }
                Some(math) => {
                    (numbers.iter().try_fold(first.ty, |ty, other| self.common_type(ty, other.ty))?, Op::Math(math))
                }
                None => return self.refuse(format!("there is no intrinsic `{name}` of these arguments")),
            },
        };
        let values = match numbers[..] {
            [only] => vec![only.re],
            _ => numbers.iter().map(|&number| Ok(self.cast(number, ty)?.re)).collect::<Res<_>>()?,
        };
        Ok(Number::new(ty, self.b.typed(op, &values, ty.dtype.register())).into())
    }
}

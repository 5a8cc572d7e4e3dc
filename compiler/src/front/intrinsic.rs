//! The machine operations from which library code is built. They check nothing.

use super::value::{Number, Val};
use super::{Res, Scope};
use crate::abi::target::Feature;
use crate::ir::dtype::{DType, Scalar};
use crate::ir::{Math, Message, Op, Sign, Type, Value};

named_enum! {
    Intrinsic {
        HasFeature = "has_feature", Fail = "fail", Opaque = "opaque", Likely = "likely", MakeComplex = "make_complex",
        ToBits = "to_bits", FromBits = "from_bits", ToInt32 = "to_int32", ToInt64 = "to_int64",
        ShiftLeft = "shift_left", ShiftRight = "shift_right", IntDivide = "int_divide", IntModulo = "int_modulo",
        HighestBit = "highest_bit", Fma = "fma", MulAdd = "fmuladd", Divide = "divide", Sqrt = "sqrt",
        InverseSqrt = "rsqrt", Pow = "pow",  UnpackHalf = "unpack_half", PackHalf = "pack_half",
        CountOnes = "count_ones", ReverseWord = "reverse_word", Refuse = "refuse", TryMatrixUnit = "try_matrix_unit",
    }
}
use Intrinsic::*;

impl Scope<'_, '_> {
    pub(super) fn intrinsic(&mut self, intrinsic: Intrinsic, name: &str, args: &[Val]) -> Res<Val> {
        match (intrinsic, args) {
            (HasFeature, [Val::Str(feature)]) if let Some(feature) = Feature::named(feature) => {
                return Ok(Val::bool(Value::bool(self.typer.target.has(feature))));
            }
            (Fail, [Val::Str(exception), Val::Str(message)]) => {
                let exception = if &**exception == "OverflowError" { "OverflowError" } else { "ValueError" };
                self.b.check(Value::FALSE, Message::fault(exception, message), &[]);
                return Err(super::Stop::Diverged);
            }
            (Refuse, [Val::Str(message), Val::Str(hint)]) => return self.refuse_with(&**message, &**hint),
            (TryMatrixUnit, _) => return self.try_matrix_unit(args),
            _ => {}
        }
        let numbers = args.iter().map(|arg| self.number(arg, "an operand")).collect::<Res<Vec<_>>>()?;
        let Some(&first) = numbers.first() else { return self.refuse(format!("`{name}` needs an operand")) };
        let is_single = first.re.ty().bits() == 32;
        let pick = |single, double| Scalar::of(if is_single { single } else { double });
        let common = numbers[1..].iter().try_fold(first.ty, |ty, other| self.common_type(ty, other.ty));
        let (ty, op) = match intrinsic {
            ToBits => (pick(DType::U32, DType::U64), Op::Bitcast),
            FromBits => (pick(DType::F32, DType::F64), Op::Bitcast),
            ToInt32 => (Scalar::of(DType::I32), Op::Convert(Sign::Signed)),
            ToInt64 => (Scalar::INT, Op::Convert(Sign::Signed)),
            ShiftLeft => (first.ty, Op::Shl),
            ShiftRight => (first.ty, Op::Shr(first.ty.dtype.sign())),
            IntDivide => (first.ty, Op::Div(first.ty.dtype.sign())),
            IntModulo => (first.ty, Op::Mod(first.ty.dtype.sign())),
            Opaque => (first.ty, Op::Opaque),
            Likely => (first.ty, Op::Likely),
            HighestBit if first.re.ty() == Type::I32 => (Scalar::of(DType::I32), Op::Math(Math::HighestBit)),
            CountOnes if first.re.ty() == Type::I32 => (Scalar::of(DType::I32), Op::Math(Math::BitCount)),
            ReverseWord if first.re.ty() == Type::I32 => (first.ty, Op::Math(Math::BitReverse)),
            Fma => (common?, Op::Math(Math::Fma)),
            MulAdd => (common?, Op::Math(Math::MulAdd)),
            Divide => (common?, Op::Math(Math::Divide)),
            Sqrt => (common?, Op::Math(Math::Sqrt)),
            InverseSqrt => (common?, Op::Math(Math::InverseSqrt)),
            UnpackHalf => (first.ty, Op::Math(Math::UnpackHalf)),
            PackHalf => (first.ty, Op::Math(Math::PackHalf)),
            Pow => (common?, Op::Math(Math::Pow)),
            MakeComplex if let [re, im] = numbers[..] => {
                let ty = common?;
                let (re, im) = (self.cast(re, ty)?.re, self.cast(im, ty)?.re);
                return Ok(Number { ty: Scalar::of(ty.dtype.complex()), re, im }.into());
            }
            HasFeature | Fail | Refuse | TryMatrixUnit | HighestBit | CountOnes | ReverseWord | MakeComplex => {
                return self.refuse(format!("there is no intrinsic `{name}` of these arguments"));
            }
        };
        let values = match numbers[..] {
            [only] => vec![only.re],
            _ => numbers.iter().map(|&number| Ok(self.cast(number, ty)?.re)).collect::<Res<_>>()?,
        };
        Ok(Number::new(ty, self.b.typed(op, &values, ty.dtype.register())).into())
    }
}

//! The bits of a single number: bit casts, and the functions that count or move bits within the operand's own width.

use super::call::Args;
use super::value::{Number, Val};
use super::{Res, Scope};
use crate::ir::dtype::{DType, Kind, Scalar};
use crate::ir::{Op, Sign, Type, Value};

named_enum! {
    /// A function of `lapilli`, which the library has under the same name.
    BitFunction { Clz = "clz", Ctz = "ctz", BitReverse = "bit_reverse", MulHigh = "mul_high", }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BitMethod {
    View,
    /// The library has it under the method's name.
    Count,
}

/// The methods of a number.
pub const METHODS: [(&str, BitMethod); 3] =
    [("view", BitMethod::View), ("bit_count", BitMethod::Count), ("bit_length", BitMethod::Count)];

impl Scope<'_, '_> {
    pub(super) fn bit_function(&mut self, function: BitFunction, args: Args) -> Res<Val> {
        let name = function.name();
        let operands = match function {
            BitFunction::MulHigh => {
                let [a, b] = self.take(name, args, ["a", "b"])?;
                let (a, b) = (self.integer_operand(&a, name)?, self.integer_operand(&b, name)?);
                self.promote_together(a, b)?.to_vec()
            }
            _ => {
                let [x] = self.take(name, args, ["x"])?;
                vec![self.integer_operand(&x, name)?]
            }
        };
        let ty = if matches!(function, BitFunction::Clz | BitFunction::Ctz) { Scalar::INT } else { operands[0].ty };
        let result = self.library_number(name, &operands)?;
        Ok(self.cast(result, ty)?.into())
    }

    pub(super) fn bit_method(&mut self, receiver: &Val, method: BitMethod, name: &str, args: Args) -> Res<Val> {
        if method == BitMethod::View {
            let ([dtype], number) = (self.take(name, args, ["dtype"])?, self.number(receiver, "the value")?);
            let dtype = self.dtype_of(&self.element_type(&dtype)?)?;
            return Ok(self.view_as(number, dtype)?.into());
        }
        let ([], number) = (self.take(name, args, [])?, self.integer_operand(receiver, name)?);
        let count = self.library_number(name, &[number])?;
        Ok(self.cast(count, Scalar::INT)?.into())
    }

    /// An operand of a function of integers. A bool counts as a Python int.
    pub(super) fn integer_operand(&mut self, val: &Val, function: &str) -> Res<Number> {
        let number = self.number(val, &format!("an operand of `{function}`"))?;
        match number.ty.kind() {
            Kind::Integer => Ok(number),
            Kind::Bool => self.cast(number, Scalar::INT),
            _ => self.refuse_with(
                format!("`{function}` needs an integer, not {}", number.ty),
                "Use `int(x)` for the value of a float, or `np.float32(x).view(np.uint32)` for its bits.",
            ),
        }
    }

    fn view_as(&mut self, number: Number, to: DType) -> Res<Number> {
        // A 16-bit float is held as a float32, which does not say of which kind it was. It is taken for a float16.
        let from = if number.ty.dtype == DType::F32 && to.size() == 2 { DType::F16 } else { number.ty.dtype };
        if number.ty.python || from.size() != to.size() {
            let message = match number.ty.python {
                true => format!("a Python {} has no `view`", number.ty),
                false => format!("{} cannot be viewed as {}, which has another size", number.ty, to.name()),
            };
            let hint = "Cast it first, as in `np.int32(x).view(np.float32)`. An element of a narrow integer type reads as 64 bits.";
            return self.refuse_with(message, hint);
        }
        if from == to {
            return Ok(number);
        }
        let bits = self.bits_of(number, from)?;
        self.with_bits(bits, to)
    }

    /// The bits of a number of at most eight bytes, as the low bits of an integer register.
    fn bits_of(&mut self, number: Number, dtype: DType) -> Res<Value> {
        Ok(match dtype {
            DType::Bool => self.cast(number, Scalar::of(DType::U8))?.re,
            DType::F16 | DType::BF16 => self.half_bits(number, dtype)?.re,
            DType::C64 => {
                let [low, high] = [number.re, number.im].map(|part| {
                    let word = self.b.bitcast(part, Type::I32);
                    self.b.convert(word, Sign::Unsigned, Type::I64)
                });
                let high = self.b.shl(high, Value::i64(32));
                self.b.or(high, low)
            }
            _ => self.b.bitcast(number.re, number.re.ty().integer()),
        })
    }

    pub(super) fn with_bits(&mut self, bits: Value, dtype: DType) -> Res<Number> {
        let ty = Scalar::of(dtype);
        match dtype {
            DType::Bool => self.cast(Number::new(Scalar::of(DType::U32), bits), ty),
            DType::F16 | DType::BF16 => {
                let bits = self.wrap(bits, DType::U16);
                self.half_value(bits, dtype)
            }
            DType::C64 => {
                let high = self.b.op(Op::Shr(Sign::Unsigned), &[bits, Value::i64(32)]);
                let [re, im] = [bits, high].map(|half| {
                    let word = self.b.convert(half, Sign::Unsigned, Type::I32);
                    self.b.bitcast(word, Type::F32)
                });
                Ok(Number { ty, re, im })
            }
            _ => {
                let value = self.b.bitcast(bits, dtype.register());
                Ok(Number::new(ty, self.wrap(value, dtype)))
            }
        }
    }

    /// The bits of any number in 32-bit words, of which there are at most four.
    pub(super) fn words_of(&mut self, number: Number) -> Res<Vec<Value>> {
        let number = if number.ty.kind() == Kind::Bool { self.cast(number, Scalar::of(DType::U32))? } else { number };
        let mut words = Vec::new();
        for part in Val::from(number).leaves() {
            let bits = self.b.bitcast(part, part.ty().integer());
            words.push(self.b.convert(bits, Sign::Unsigned, Type::I32));
            if bits.ty() == Type::I64 {
                let high = self.b.op(Op::Shr(Sign::Unsigned), &[bits, Value::i64(32)]);
                words.push(self.b.convert(high, Sign::Unsigned, Type::I32));
            }
        }
        Ok(words)
    }
}

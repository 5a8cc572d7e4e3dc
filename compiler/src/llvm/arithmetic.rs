//! Emits the operations that map to LLVM instructions, on scalars or on vectors.

use inkwell::llvm_sys::core::LLVMBuildGEP2;
use inkwell::types::{AsTypeRef, BasicTypeEnum};
use inkwell::values::{AsValueRef, BasicValueEnum, InstructionOpcode};
use inkwell::{FloatPredicate, IntPredicate};

use super::build::{Emitter, llvm_type, vector_of};
use crate::error::Error;
use crate::ir::{Comparison, Inst, Math, Op, Sign, Type, Value};

impl<'c> Emitter<'c, '_> {
    /// Returns `None` if LLVM has no instruction for the operation.
    pub fn arithmetic(
        &self,
        inst: &Inst,
        args: &[BasicValueEnum<'c>],
        ty: Type,
    ) -> Result<Option<BasicValueEnum<'c>>, Error> {
        use BasicValueEnum::VectorValue as Vector;
        use InstructionOpcode as Code;
        let pick = |integer, float| if ty.is_float() { float } else { integer };
        let binary = |opcode| self.b.build_binop(opcode, args[0], args[1], "");
        Ok(Some(match (&inst.op, args) {
            (Op::Add, _) if ty == Type::Ptr => self.offset(args[0], args[1]),
            (&Op::Compare(how, sign), _) => self.compare(how, sign, inst.args[0].ty(), args[0], args[1])?,
            (Op::Select, &[Vector(condition), a, b]) => self.b.build_select(condition, a, b, "")?,
            (Op::Select, _) => self.b.build_select(args[0].into_int_value(), args[1], args[2], "")?,
            (&Op::Convert(sign), _) => self.convert(args[0], inst.args[0].ty(), sign, ty)?,
            (Op::Bitcast, _) => self.reinterpret(args[0], ty)?,
            (Op::Math(Math::Negate), &[Vector(value)]) => self.b.build_float_neg(value, "")?.into(),
            (Op::Math(Math::Negate), _) => self.b.build_float_neg(args[0].into_float_value(), "")?.into(),
            (Op::Add, _) => binary(pick(Code::Add, Code::FAdd))?,
            (Op::Sub, _) => binary(pick(Code::Sub, Code::FSub))?,
            (Op::Mul, _) => binary(pick(Code::Mul, Code::FMul))?,
            (Op::Math(Math::Divide), _) => binary(Code::FDiv)?,
            (Op::Div(Sign::Unsigned), _) => binary(Code::UDiv)?,
            (Op::And, _) => binary(Code::And)?,
            (Op::Or, _) => binary(Code::Or)?,
            (Op::Xor, _) => binary(Code::Xor)?,
            (Op::Shl, _) => self.shift(Code::Shl, args, ty)?,
            (Op::Shr(Sign::Signed), _) => self.shift(Code::AShr, args, ty)?,
            (Op::Shr(Sign::Unsigned), _) => self.shift(Code::LShr, args, ty)?,
            _ => return Ok(None),
        }))
    }

    /// Adds a byte offset to a pointer. Either operand may be a vector.
    pub fn offset(&self, pointer: BasicValueEnum<'c>, bytes: BasicValueEnum<'c>) -> BasicValueEnum<'c> {
        let (byte, mut index) = (self.context.i8_type().as_type_ref(), bytes.as_value_ref());
        // SAFETY: an `i8` GEP with one index is well formed for any pointer, and it is not marked `inbounds`.
        unsafe {
            let moved =
                LLVMBuildGEP2(self.b.as_mut_ptr(), byte, pointer.as_value_ref(), &raw mut index, 1, c"".as_ptr());
            BasicValueEnum::new(moved)
        }
    }

    /// `element`, or a vector of it with as many lanes as `model`.
    pub fn as_wide_as(&self, model: BasicValueEnum<'c>, element: BasicTypeEnum<'c>) -> BasicTypeEnum<'c> {
        let BasicTypeEnum::VectorType(vector) = model.get_type() else { return element };
        vector_of(element, vector.get_size() as usize)
    }

    /// A constant with as many lanes as `model`.
    pub fn constant_like(&self, model: BasicValueEnum<'c>, constant: Value) -> Result<BasicValueEnum<'c>, Error> {
        if model.is_vector_value() { self.to_vector(constant) } else { self.value(constant) }
    }

    pub fn reinterpret(&self, value: BasicValueEnum<'c>, ty: Type) -> Result<BasicValueEnum<'c>, Error> {
        let is_pointer = value.get_type() == self.as_wide_as(value, llvm_type(self.context, Type::Ptr));
        let opcode = match (is_pointer, ty == Type::Ptr) {
            (true, false) => InstructionOpcode::PtrToInt,
            (false, true) => InstructionOpcode::IntToPtr,
            _ => InstructionOpcode::BitCast,
        };
        Ok(self.b.build_cast(opcode, value, self.as_wide_as(value, llvm_type(self.context, ty)), "")?)
    }

    fn shift(
        &self,
        opcode: InstructionOpcode,
        args: &[BasicValueEnum<'c>],
        ty: Type,
    ) -> Result<BasicValueEnum<'c>, Error> {
        let most = self.constant_like(args[1], Value::integer(ty, i64::from(ty.bits()) - 1))?;
        let count = self.b.build_binop(InstructionOpcode::And, args[1], most, "")?;
        Ok(self.b.build_binop(opcode, args[0], count, "")?)
    }

    fn compare(
        &self,
        how: Comparison,
        sign: Sign,
        ty: Type,
        a: BasicValueEnum<'c>,
        b: BasicValueEnum<'c>,
    ) -> Result<BasicValueEnum<'c>, Error> {
        use BasicValueEnum::{FloatValue, VectorValue};
        use IntPredicate::*;
        let float = [FloatPredicate::OEQ, FloatPredicate::UNE, FloatPredicate::OLT, FloatPredicate::OLE][how as usize];
        let integer = if sign == Sign::Signed { [EQ, NE, SLT, SLE] } else { [EQ, NE, ULT, ULE] }[how as usize];
        Ok(match (a, b) {
            (VectorValue(a), VectorValue(b)) if ty.is_float() => self.b.build_float_compare(float, a, b, "")?.into(),
            (VectorValue(a), VectorValue(b)) => self.b.build_int_compare(integer, a, b, "")?.into(),
            (FloatValue(a), FloatValue(b)) => self.b.build_float_compare(float, a, b, "")?.into(),
            _ => self.b.build_int_compare(integer, a.into_int_value(), b.into_int_value(), "")?.into(),
        })
    }

    pub fn convert(
        &self,
        value: BasicValueEnum<'c>,
        from: Type,
        sign: Sign,
        to: Type,
    ) -> Result<BasicValueEnum<'c>, Error> {
        use InstructionOpcode::*;
        let pick = |signed, unsigned| if sign == Sign::Signed { signed } else { unsigned };
        let opcode = match (from.is_float(), to.is_float(), from.bits() < to.bits()) {
            (true, true, true) => FPExt,
            (true, true, false) => FPTrunc,
            (true, false, _) => pick(FPToSI, FPToUI),
            (false, true, _) => pick(SIToFP, UIToFP),
            (false, false, true) => pick(SExt, ZExt),
            (false, false, false) => Trunc,
        };
        Ok(self.b.build_cast(opcode, value, self.as_wide_as(value, llvm_type(self.context, to)), "")?)
    }
}

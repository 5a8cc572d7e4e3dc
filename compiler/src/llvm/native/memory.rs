//! Emits memory accesses for the CPU: scalar, contiguous, gather and scatter, and atomic.

use inkwell::AtomicOrdering;
use inkwell::attributes::AttributeLoc;
use inkwell::llvm_sys::LLVMAtomicRMWBinOp as Update;
use inkwell::llvm_sys::core::LLVMBuildAtomicRMW;
use inkwell::values::{AsValueRef, BasicValue, BasicValueEnum, InstructionOpcode, InstructionValue};

use crate::cpu::Shape;
use crate::error::Error;
use crate::ir::{Access, Atomic, Inst, Op, Ordering, Sign, Value};
use crate::llvm::build::{Emitter, align, vector_of};
use crate::llvm::calls::attribute;
use crate::llvm::llvm_error;

impl<'c> Emitter<'c, '_> {
    /// Emits a load or a store. An extra last operand is the mask.
    pub(super) fn access(&self, inst: &Inst, access: Access) -> Result<Option<BasicValueEnum<'c>>, Error> {
        let (place, stored) = (inst.args[0], matches!(inst.op, Op::Store(_)).then(|| inst.args[1]));
        if [place].into_iter().chain(stored).all(|value| self.shape(value) == Shape::UNIFORM) {
            return match stored {
                Some(value) => self.store(access, self.value(place)?, &[self.value(value)?]).map(|()| None),
                None => self.load(access, self.value(place)?, 1).map(Some),
            };
        }
        let is_contiguous = self.shape(place) == Shape::Linear(access.storage.size().into());
        let place = if is_contiguous { self.value(place)? } else { self.to_vector(place)? };
        let mask = self.to_vector(inst.args.get(1 + usize::from(stored.is_some())).copied().unwrap_or(Value::TRUE))?;
        let ty = vector_of(self.stored_type(access.storage), self.lanes() as usize);
        let resize = |opcode, value: BasicValueEnum<'c>, ty| {
            if access.storage.size() < 4 { self.b.build_cast(opcode, value, ty, "") } else { Ok(value) }
        };
        let (name, args, place_index) = match stored {
            Some(value) => {
                let value = resize(InstructionOpcode::Trunc, self.to_vector(value)?, ty)?;
                (if is_contiguous { "masked.store" } else { "masked.scatter" }, [value, place, mask], 1)
            }
            None => (if is_contiguous { "masked.load" } else { "masked.gather" }, [place, mask, ty.const_zero()], 0),
        };
        let call = self.intrinsic(name, &[ty, place.get_type()], &args)?;
        call.add_attribute(
            AttributeLoc::Param(place_index),
            attribute(self.context, "align", access.storage.size().into()),
        );
        self.last_instruction().map(|call| self.add_alias_scopes(call, access)).transpose()?;
        let words = vector_of(self.context.i32_type().into(), self.lanes() as usize);
        let loaded = call.try_as_basic_value().basic();
        Ok(loaded.map(|loaded| resize(InstructionOpcode::ZExt, loaded, words)).transpose()?)
    }

    pub(super) fn atomic(
        &self,
        inst: &Inst,
        atomic: Atomic,
        access: Access,
        order: Ordering,
    ) -> Result<Option<BasicValueEnum<'c>>, Error> {
        let args = inst.args.iter().map(|&arg| self.value(arg)).collect::<Result<Vec<_>, _>>()?;
        let (place, ordering) = (args[0].into_pointer_value(), ordering(order));
        let make_atomic = |instruction: InstructionValue| {
            align(instruction, access.storage.size())?;
            instruction.set_atomic_ordering(ordering).map_err(llvm_error)
        };
        let update = match atomic {
            Atomic::Load => {
                let value = self.b.build_load(self.stored_type(access.storage), place, "")?;
                return value.as_instruction_value().map(make_atomic).transpose().map(|_| Some(value));
            }
            Atomic::Store => return make_atomic(self.b.build_store(place, args[1])?).map(|()| None),
            Atomic::CompareExchange => {
                let on_failure = if order.acquire { AtomicOrdering::Acquire } else { AtomicOrdering::Monotonic };
                let outcome = self.b.build_cmpxchg(place, args[1], args[2], ordering, on_failure)?;
                return Ok(Some(self.b.build_extract_value(outcome, 0, "")?));
            }
            Atomic::Exchange => Update::LLVMAtomicRMWBinOpXchg,
            Atomic::Add if access.storage.register().is_float() => Update::LLVMAtomicRMWBinOpFAdd,
            Atomic::Add => Update::LLVMAtomicRMWBinOpAdd,
            Atomic::Min(Sign::Signed) => Update::LLVMAtomicRMWBinOpMin,
            Atomic::Min(Sign::Unsigned) => Update::LLVMAtomicRMWBinOpUMin,
            Atomic::Max(Sign::Signed) => Update::LLVMAtomicRMWBinOpMax,
            Atomic::Max(Sign::Unsigned) => Update::LLVMAtomicRMWBinOpUMax,
            Atomic::And => Update::LLVMAtomicRMWBinOpAnd,
            Atomic::Or => Update::LLVMAtomicRMWBinOpOr,
            Atomic::Xor => Update::LLVMAtomicRMWBinOpXor,
        };
        // SAFETY: the operand is a scalar of the type that the operation takes. inkwell's wrapper accepts only
        // integers.
        Ok(Some(unsafe {
            let (place, operand) = (place.as_value_ref(), args[1].as_value_ref());
            BasicValueEnum::new(LLVMBuildAtomicRMW(self.b.as_mut_ptr(), update, place, operand, ordering.into(), 0))
        }))
    }

    pub(super) fn prefetch(&self, place: Value) -> Result<(), Error> {
        let (place, [to_read, into_nearest_cache, is_data]) =
            (self.value(place)?, [0, 3, 1].map(|flag| self.word(flag).into()));
        self.intrinsic("prefetch", &[place.get_type()], &[place, to_read, into_nearest_cache, is_data]).map(drop)
    }

    pub(super) fn fence(&self, order: Ordering) -> Result<(), Error> {
        Ok(self.b.build_fence(ordering(order), false, "").map(drop)?)
    }
}

/// The IR does not distinguish acquire-release from sequential consistency, so it gets the stronger of the two.
fn ordering(order: Ordering) -> AtomicOrdering {
    match (order.acquire, order.release) {
        (false, false) => AtomicOrdering::Monotonic,
        (true, false) => AtomicOrdering::Acquire,
        (false, true) => AtomicOrdering::Release,
        (true, true) => AtomicOrdering::SequentiallyConsistent,
    }
}

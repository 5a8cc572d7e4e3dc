//! Represents values on the CPU, as scalars or vectors and in registers or in the subgroup's frame, and suspends and
//! resumes subgroups at barriers.
//!
//! The shared emitter calls these methods for Vulkan too, where no value is a vector or in a frame.

use inkwell::types::{BasicTypeEnum, VectorType};
use inkwell::values::{BasicValueEnum, InstructionOpcode, IntValue, PointerValue};

use super::Resumption;
use crate::abi::entry;
use crate::cpu::{Frames, Shape};
use crate::error::Error;
use crate::ir::{Inst, Label, Type, Value};
use crate::llvm::build::{Emitter, llvm_type, vector_of};

impl<'c> Emitter<'c, '_> {
    pub(super) fn lanes(&self) -> u32 {
        self.native.as_ref().map_or(1, |native| native.lanes.count)
    }

    pub(super) fn shape(&self, value: Value) -> Shape {
        self.native.as_ref().map_or(Shape::UNIFORM, |native| native.lanes.shapes.of_value(value))
    }

    pub fn is_vector(&self, id: u32) -> bool {
        self.native.as_ref().is_some_and(|native| native.lanes.shapes.of_id(id).is_vector())
    }

    pub fn is_in_frame(&self, id: u32) -> bool {
        self.native.as_ref().is_some_and(|native| native.lanes.frames.slots.contains_key(&id))
    }

    pub fn type_of(&self, id: u32, ty: Type) -> BasicTypeEnum<'c> {
        vector_of(llvm_type(self.context, ty), if self.is_vector(id) { self.lanes() as usize } else { 1 })
    }

    /// `value` as a vector if the temporary or variable `id` is one, and as a scalar otherwise.
    pub fn value_for(&self, id: u32, value: Value) -> Result<BasicValueEnum<'c>, Error> {
        if self.is_vector(id) { self.to_vector(value) } else { self.value(value) }
    }

    /// Broadcasts a scalar to every lane.
    pub fn splat(&self, value: BasicValueEnum<'c>) -> Result<BasicValueEnum<'c>, Error> {
        let (BasicTypeEnum::VectorType(ty), false) =
            (vector_of(value.get_type(), self.lanes() as usize), value.is_vector_value())
        else {
            return Ok(value);
        };
        let first = self.b.build_insert_element(ty.get_poison(), value, self.word(0), "")?;
        let from_first = self.context.i32_type().vec_type(self.lanes()).const_zero();
        Ok(self.b.build_shuffle_vector(first, ty.get_poison(), from_first, "")?.into())
    }

    /// `value` as a vector. A linear value becomes `first + lane * stride`.
    pub fn to_vector(&self, value: Value) -> Result<BasicValueEnum<'c>, Error> {
        let first = self.value(value)?;
        let Shape::Linear(stride @ (..=-1 | 1..)) = self.shape(value) else { return self.splat(first) };
        let ty = llvm_type(self.context, value.ty().integer()).into_int_type();
        let step = |lane: u32| {
            ty.const_int(stride.wrapping_mul(lane.into()) as u64 & u64::MAX >> (64 - value.ty().bits()), false)
        };
        let steps = VectorType::const_vector(&(0..self.lanes()).map(step).collect::<Vec<_>>()).into();
        if value.ty() == Type::Ptr {
            return Ok(self.offset(first, steps));
        }
        Ok(self.b.build_binop(InstructionOpcode::Add, self.splat(first)?, steps, "")?)
    }

    /// A condition as a 64-bit integer with one bit for each lane.
    pub(super) fn ballot(&self, condition: Value) -> Result<BasicValueEnum<'c>, Error> {
        let narrow = self.context.custom_width_int_type(self.lanes().try_into().unwrap_or(std::num::NonZeroU32::MIN));
        let bits = self.b.build_bit_cast(self.to_vector(condition)?, narrow.map_err(Error::bug)?, "")?.into_int_value();
        Ok(self.b.build_int_z_extend_or_bit_cast(bits, self.context.i64_type(), "")?.into())
    }

    pub(super) fn shuffle(&self, value: Value, lane: Value) -> Result<BasicValueEnum<'c>, Error> {
        if self.shape(value) == Shape::UNIFORM {
            return self.value(value);
        }
        let values = self.to_vector(value)?.into_vector_value();
        let pick = |lane: IntValue<'c>| self.b.build_extract_element(values, lane, "");
        let lanes = if self.shape(lane) == Shape::UNIFORM { self.value(lane)? } else { self.to_vector(lane)? };
        let last = self.constant_like(lanes, Value::i32(self.lanes() as i32 - 1))?;
        let lanes = self.b.build_binop(InstructionOpcode::And, lanes, last, "")?;
        if !lanes.is_vector_value() {
            return Ok(pick(lanes.into_int_value())?);
        }
        // LLVM folds these extracts and inserts into one permutation.
        let lanes = lanes.into_vector_value();
        let gathered = (0..self.lanes().into()).try_fold(values.get_type().get_poison(), |gathered, own| {
            let lane = self.b.build_extract_element(lanes, self.word(own), "")?.into_int_value();
            self.b.build_insert_element(gathered, pick(lane)?, self.word(own), "")
        });
        Ok(gathered?.into())
    }

    /// The address and alignment of a value that is spilled to the frame.
    pub fn frame_slot(&self, id: u32) -> Result<Option<(PointerValue<'c>, u32)>, Error> {
        let slot =
            self.native.as_ref().and_then(|native| native.lanes.frames.slots.get(&id).zip(native.resumption.as_ref()));
        let Some((&(offset, alignment), resumption)) = slot else { return Ok(None) };
        let place = self.offset(resumption.frame, self.value(Value::i64(offset as i64))?);
        Ok(Some((place.into_pointer_value(), alignment as u32)))
    }

    /// Finds the subgroup's frame and reads its resume point. `connect_barriers` adds the jump to that point.
    pub(super) fn resume(&mut self, inst: &Inst, suspend: Label) -> Result<(), Error> {
        let bytes = self.native.as_ref().map_or(0, |native| native.lanes.frames.bytes);
        let offset = self.b.build_int_mul(self.integer(inst.args[0])?, self.integer(Value::i64(bytes as i64))?, "")?;
        let frame = self.offset(self.own.get_params()[entry::FRAMES], offset.into());
        let stopped_at = self.b.build_load(self.context.i32_type(), frame.into_pointer_value(), "")?;
        let place =
            self.b.build_select(self.integer(inst.args[1])?, self.word(Frames::START).into(), stopped_at, "place")?;
        self.b.build_store(frame.into_pointer_value(), self.word(Frames::DONE))?;
        let (dispatch, start) = (self.block("dispatch"), self.block("begin"));
        self.jump(dispatch, dispatch)?;
        start.move_after(dispatch).ok();
        self.b.position_at_end(start);
        let places = vec![(self.word(Frames::START), start)];
        let resumption = Resumption { frame, dispatch: (dispatch, place.into_int_value()), places, suspend };
        if let Some(native) = &mut self.native {
            native.resumption = Some(resumption);
        }
        Ok(())
    }

    /// Suspends the subgroup: stores its resume point, marked with `flags`, and goes on to the next subgroup.
    pub(super) fn suspend(&mut self, flags: u64) -> Result<(), Error> {
        let after = self.block("barrier");
        let resumption = self.native.as_mut().and_then(|native| native.resumption.as_mut());
        let resumption = resumption.ok_or_else(|| Error::bug("a barrier has no frame"))?;
        let number = self.context.i32_type().const_int((Frames::START + resumption.places.len() as u64) | flags, false);
        resumption.places.push((number, after));
        self.b.build_store(resumption.frame.into_pointer_value(), number)?;
        let end = self.ends[&resumption.suspend];
        self.jump(end, after)
    }

    /// Emits the switch over the resume points, once every barrier has been emitted.
    pub fn connect_barriers(&self) -> Result<(), Error> {
        if let Some(Resumption { dispatch: (block, place), places, suspend, .. }) =
            self.native.as_ref().and_then(|native| native.resumption.as_ref())
        {
            self.b.position_at_end(*block);
            self.b.build_switch(*place, self.ends[suspend], places)?;
        }
        Ok(())
    }
}

//! Emits each IR operation for the CPU.

use inkwell::intrinsics::Intrinsic;
use inkwell::llvm_sys::core::LLVMBuildFreeze;
use inkwell::types::BasicTypeEnum;
use inkwell::values::{AsValueRef, BasicMetadataValueEnum, BasicValueEnum, CallSiteValue, InstructionOpcode};

use crate::abi::entry;
use crate::abi::watch::SCATTERED;
use crate::cpu;
use crate::error::Error;
use crate::ir::{Id, Inst, Math, Op, Routine, Shared, Subgroup, Type, Value};
use crate::llvm::build::{Emitter, declare, llvm_type, vector_of};
use crate::llvm::calls;

impl<'c> Emitter<'c, '_> {
    pub fn on_cpu(&mut self, inst: &Inst, ty: Type) -> Result<Option<BasicValueEnum<'c>>, Error> {
        match inst.op {
            Op::Load(access) | Op::Store(access) => self.access(inst, access),
            Op::Atomic(atomic, access, order) => self.atomic(inst, atomic, access, order),
            Op::Fence(order) => self.fence(order).map(|()| None),
            Op::Prefetch => self.prefetch(inst.args[0]).map(|()| None),
            Op::Resume(suspend) => self.resume(inst, suspend).map(|()| None),
            Op::Barrier(_) => self.suspend(0).map(|()| None),
            Op::Yield => self.suspend(cpu::Frames::YIELDED).map(|()| None),
            Op::Watch(event) => self.watch(event, &inst.args).map(|()| None),
            Op::Id(Id::SubgroupLane) => self.value(Value::zero(ty)).map(Some),
            Op::Subgroup(Subgroup::Ballot) => self.ballot(inst.args[0]).map(Some),
            Op::Subgroup(Subgroup::Shuffle) => self.shuffle(inst.args[0], inst.args[1]).map(Some),
            Op::Call(ref routine) => self.call_routine(routine, inst),
            _ => self.compute(inst, ty).map(Some),
        }
    }

    fn compute(&self, inst: &Inst, ty: Type) -> Result<BasicValueEnum<'c>, Error> {
        let unlowered = || Error::bug(format!("{:?} was not lowered", inst.op));
        let result = inst.results.first().ok_or_else(unlowered)?;
        // Keep a uniform base pointer or select condition scalar, which makes the gather or the select cheaper.
        let stays_scalar = |index: usize| {
            index == 0 && (inst.op == Op::Select || ty == Type::Ptr) && self.shape(inst.args[0]) == cpu::Shape::UNIFORM
        };
        let operand =
            |(index, &arg)| if stays_scalar(index) { self.value(arg) } else { self.value_for(result.id, arg) };
        let args = inst.args.iter().enumerate().map(operand).collect::<Result<Vec<_>, _>>()?;
        let unary = |name: &str, args: &[BasicValueEnum<'c>]| {
            self.intrinsic(name, &[args[0].get_type()], args)?.try_as_basic_value().basic().ok_or_else(unlowered)
        };
        match (self.arithmetic(inst, &args, ty)?, &inst.op) {
            (Some(value), Op::Convert(_)) if inst.args[0].ty().is_float() && !ty.is_float() => {
                // An inactive lane may hold an out-of-range float, and the resulting poison must not reach a mask.
                // SAFETY: `freeze` accepts any value.
                Ok(unsafe {
                    BasicValueEnum::new(LLVMBuildFreeze(self.b.as_mut_ptr(), value.as_value_ref(), c"".as_ptr()))
                })
            }
            (Some(value), _) => Ok(value),
            (None, Op::Likely) => unary("expect", &[args[0], self.constant_like(args[0], Value::TRUE)?]),
            (None, Op::Math(Math::InverseSqrt)) => {
                let one = self.constant_like(args[0], Value::float(ty, 1.0))?;
                Ok(self.b.build_binop(InstructionOpcode::FDiv, one, unary("sqrt", &args)?, "")?)
            }
            (None, Op::Math(Math::HighestBit)) => {
                let (zeros, top) = (unary("ctlz", &[args[0], self.value(Value::FALSE)?])?, i64::from(ty.bits()) - 1);
                let top = self.constant_like(zeros, Value::integer(ty, top))?;
                Ok(self.b.build_binop(InstructionOpcode::Sub, top, zeros, "")?)
            }
            (None, Op::Math(math @ (Math::PackHalf | Math::UnpackHalf))) => self.convert_half(*math, args[0]),
            (None, Op::Math(math)) => unary(math.name(), &args),
            (None, op) => unary(calls::min_max_name(op).ok_or_else(unlowered)?, &args),
        }
    }

    /// The CPU's own kernels convert in software, but a tool may run one that was typed for a GPU.
    fn convert_half(&self, math: Math, value: BasicValueEnum<'c>) -> Result<BasicValueEnum<'c>, Error> {
        use InstructionOpcode::{BitCast, FPExt, FPTrunc, Trunc, ZExt};
        let lanes = if let BasicValueEnum::VectorValue(vector) = value { vector.get_type().get_size() } else { 1 };
        let context = self.context;
        let [half, float, short, word] = [
            context.f16_type().into(),
            context.f32_type().into(),
            context.i16_type().into(),
            context.i32_type().into(),
        ]
        .map(|ty| vector_of(ty, lanes as usize));
        let casts = match math {
            Math::PackHalf => [(FPTrunc, half), (BitCast, short), (ZExt, word), (BitCast, float)],
            _ => [(BitCast, word), (Trunc, short), (BitCast, half), (FPExt, float)],
        };
        casts.into_iter().try_fold(value, |value, (how, ty)| Ok(self.b.build_cast(how, value, ty, "")?))
    }

    pub(super) fn intrinsic(
        &self,
        name: &str,
        overloads: &[BasicTypeEnum<'c>],
        args: &[BasicValueEnum<'c>],
    ) -> Result<CallSiteValue<'c>, Error> {
        let function =
            Intrinsic::find(&format!("llvm.{name}")).and_then(|found| found.get_declaration(self.module, overloads));
        let args: Vec<BasicMetadataValueEnum> = args.iter().map(|&arg| arg.into()).collect();
        Ok(self.b.build_call(function.ok_or_else(|| Error::bug(format!("LLVM has no `{name}`")))?, &args, "")?)
    }

    /// Calls a function that is not inlined. It has a scalar version for uniform arguments, and a vector version that
    /// also takes the mask.
    fn call_routine(&mut self, routine: &Shared<Routine>, inst: &Inst) -> Result<Option<BasicValueEnum<'c>>, Error> {
        let (result, function) = (inst.results[0], &routine.function);
        let (lanes, given) =
            if self.is_vector(result.id) { (self.lanes(), inst.args.len()) } else { (1, function.params.len()) };
        let args = inst.args[..given].iter().map(|&arg| Ok(self.value_for(result.id, arg)?.into()));
        let args = args.collect::<Result<Vec<BasicMetadataValueEnum>, Error>>()?;
        let name = format!("{}.x{lanes}", function.name);
        let callee = self.module.get_function(&name).unwrap_or_else(|| {
            let wide = |ty| vector_of(llvm_type(self.context, ty), lanes as usize);
            let params: Vec<_> = inst.args[..given].iter().map(|arg| wide(arg.ty()).into()).collect();
            let callee = declare(self.module, &name, &params, Some(wide(result.ty)));
            self.native.iter_mut().for_each(|native| native.callees.push((routine.clone(), lanes, callee)));
            callee
        });
        Ok(self.b.build_call(callee, &args, "")?.try_as_basic_value().basic())
    }

    /// Calls the race checker's [`crate::abi::watch::Hook`]. The operands are the address or cell, the first work-item,
    /// and an optional mask.
    fn watch(&self, event: u32, args: &[Value]) -> Result<(), Error> {
        let (start, stride) = match self.shape(args[0]) {
            cpu::Shape::Linear(stride) if stride != SCATTERED => (self.value(args[0])?, stride),
            _ => {
                let places = self.to_vector(args[0])?;
                let buffer = self.entry.build_alloca(places.get_type(), "places")?;
                self.b.build_store(buffer, places)?;
                (self.b.build_ptr_to_int(buffer, self.context.i64_type(), "")?.into(), SCATTERED)
            }
        };
        let (watcher, lanes) =
            (self.own.get_params()[entry::WATCHER], self.ballot(args.get(2).copied().unwrap_or(Value::TRUE))?);
        let args = [
            watcher,
            self.word(event.into()).into(),
            self.value(args[1])?,
            lanes,
            start,
            self.value(Value::i64(stride))?,
        ];
        let signature = self.context.void_type().fn_type(&args.map(|arg| arg.get_type().into()), false);
        let hook =
            self.b.build_load(self.context.ptr_type(Default::default()), watcher.into_pointer_value(), "hook")?;
        self.b.build_indirect_call(signature, hook.into_pointer_value(), &args.map(Into::into), "")?;
        Ok(())
    }
}

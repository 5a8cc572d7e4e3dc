//! Builds one function's LLVM module. A kernel's inputs are its parameters, in the order of its layout.

use inkwell::basic_block::BasicBlock;
use inkwell::builder::{Builder, BuilderError};
use inkwell::context::Context;
use inkwell::module::Module;
use inkwell::types::{BasicMetadataTypeEnum, BasicType, BasicTypeEnum};
use inkwell::values::{
    BasicMetadataValueEnum, BasicValue, BasicValueEnum, FunctionValue, InstructionOpcode, InstructionValue,
    PointerValue,
};
use inkwell::{AddressSpace, FloatPredicate, IntPredicate};
use rustc_hash::FxHashMap;

use super::{Unit, calls};
use crate::error::Error;
use crate::front::TypedKernel;
use crate::ir::{
    Access, Comparison, Function, Input, Inst, Label, Math, Op, Origins, Sign, Space, Stmt, Storage, Temp, Type, Value,
    Var,
};
use crate::roots::Roots;
use crate::source::Span;

/// The name of the metadata that holds an instruction's source and line.
pub const LINE: &str = "lapilli.line";

/// What each function named `lapilli.*` stands for.
pub type Operations = FxHashMap<String, Op>;

impl From<BuilderError> for Error {
    fn from(error: BuilderError) -> Error {
        Error::bug(error.to_string())
    }
}

pub fn kernel<'c>(
    context: &'c Context,
    unit: &Unit,
    typed: &TypedKernel,
    with_lines: bool,
) -> Result<(Module<'c>, Operations), Error> {
    let specialised = unit.layout.specialised.iter().map(|&input| (input, Type::I32));
    let inputs: Vec<_> = unit.layout.fields().map(|field| (field.input, field.ty)).chain(specialised).collect();
    let mut emitter = Emitter::new(
        context,
        &unit.function,
        &inputs.iter().map(|input| input.1).collect::<Vec<_>>(),
        &unit.roots,
        typed,
    );
    for (&input, param) in inputs.iter().zip(emitter.own.get_param_iter()) {
        param.set_name(&calls::input_name(input.0, &typed.slot_names));
        emitter.inputs.insert(input, param);
    }
    (emitter.disjoint, emitter.with_lines) = (unit.disjoint, with_lines);
    emitter.finish()
}

pub fn routine<'c>(context: &'c Context, function: &Function, typed: &TypedKernel) -> Result<Module<'c>, Error> {
    let mut emitter = Emitter::new(
        context,
        function,
        &function.params.iter().map(|param| param.ty).collect::<Vec<_>>(),
        &typed.roots,
        typed,
    );
    for (&temp, param) in function.params.iter().zip(emitter.own.get_params()) {
        emitter.define(temp, param);
    }
    Ok(emitter.finish()?.0)
}

struct Emitter<'c, 'a> {
    context: &'c Context,
    module: Module<'c>,
    b: Builder<'c>,
    /// Appends to the first block, which holds the variables.
    entry: Builder<'c>,
    own: FunctionValue<'c>,
    function: &'a Function,
    roots: &'a Roots,
    typed: &'a TypedKernel,
    disjoint: bool,
    with_lines: bool,
    inputs: FxHashMap<(Input, Type), BasicValueEnum<'c>>,
    values: FxHashMap<u32, BasicValueEnum<'c>>,
    variables: FxHashMap<u32, PointerValue<'c>>,
    ends: FxHashMap<Label, BasicBlock<'c>>,
    operations: Operations,
}

fn llvm_type(context: &Context, ty: Type) -> BasicTypeEnum<'_> {
    match ty {
        Type::Bool => context.bool_type().into(),
        Type::I32 => context.i32_type().into(),
        Type::I64 => context.i64_type().into(),
        Type::F32 => context.f32_type().into(),
        Type::F64 => context.f64_type().into(),
        Type::Ptr => context.ptr_type(AddressSpace::from(1)).into(),
    }
}

fn vector_of(element: BasicTypeEnum<'_>, count: usize) -> BasicTypeEnum<'_> {
    match element {
        BasicTypeEnum::FloatType(ty) if count > 1 => ty.vec_type(count as u32).into(),
        BasicTypeEnum::IntType(ty) if count > 1 => ty.vec_type(count as u32).into(),
        scalar => scalar,
    }
}

fn declare<'c>(
    module: &Module<'c>,
    name: &str,
    params: &[BasicMetadataTypeEnum<'c>],
    result: Option<BasicTypeEnum<'c>>,
) -> FunctionValue<'c> {
    let ty = result.map_or_else(
        || module.get_context().void_type().fn_type(params, false),
        |result| result.fn_type(params, false),
    );
    module.add_function(name, ty, None)
}

impl<'c, 'a> Emitter<'c, 'a> {
    fn new(
        context: &'c Context,
        function: &'a Function,
        params: &[Type],
        roots: &'a Roots,
        typed: &'a TypedKernel,
    ) -> Self {
        let module = context.create_module(&function.name);
        let params: Vec<_> = params.iter().map(|&ty| llvm_type(context, ty).into()).collect();
        let own = declare(
            &module,
            &function.name,
            &params,
            function.results.first().map(|result| llvm_type(context, result.ty())),
        );
        let (b, entry) = (context.create_builder(), context.create_builder());
        let (inputs, values, variables, ends, operations) = Default::default();
        Emitter {
            context,
            module,
            b,
            entry,
            own,
            function,
            roots,
            typed,
            disjoint: false,
            with_lines: false,
            inputs,
            values,
            variables,
            ends,
            operations,
        }
    }

    fn finish(mut self) -> Result<(Module<'c>, Operations), Error> {
        let (entry, start) = (self.block("entry"), self.block("start"));
        self.entry.position_at_end(entry);
        self.b.position_at_end(start);
        self.body(&self.function.body)?;
        let result = self.function.results.first().map(|&result| self.value(result)).transpose()?;
        self.b.build_return(result.as_ref().map(|result| result as &dyn BasicValue))?;
        self.entry.build_unconditional_branch(start)?;
        Ok((self.module, self.operations))
    }

    fn block(&self, name: &str) -> BasicBlock<'c> {
        self.context.append_basic_block(self.own, name)
    }

    /// Ends the current block with a jump, unless it has ended, and continues in `next`.
    fn jump(&self, target: BasicBlock<'c>, next: BasicBlock<'c>) -> Result<(), Error> {
        if let Some(current) = self.b.get_insert_block() {
            if current.get_terminator().is_none() {
                self.b.build_unconditional_branch(target)?;
            }
            next.move_after(current).ok();
        }
        self.b.position_at_end(next);
        Ok(())
    }

    fn name_of(&self, id: u32) -> &'a str {
        self.function.ids.names.get(&id).map_or("", |name| name)
    }

    fn define(&mut self, temp: Temp, value: BasicValueEnum<'c>) {
        if value.get_name().is_empty() {
            value.set_name(self.name_of(temp.id));
        }
        self.values.insert(temp.id, value);
    }

    fn value(&self, value: Value) -> Result<BasicValueEnum<'c>, Error> {
        let constant = match value {
            Value::Temp(temp) => {
                return self
                    .values
                    .get(&temp.id)
                    .copied()
                    .ok_or_else(|| Error::bug(format!("{temp:?} is not defined")));
            }
            Value::Const(constant) => constant,
        };
        let bits_type = if constant.ty == Type::Bool { Type::Bool } else { constant.ty.integer() };
        let bits = llvm_type(self.context, bits_type).into_int_type().const_int(constant.bits, false);
        self.reinterpret(bits.into(), constant.ty)
    }

    fn reinterpret(&self, value: BasicValueEnum<'c>, ty: Type) -> Result<BasicValueEnum<'c>, Error> {
        let opcode = match (value.is_pointer_value(), ty == Type::Ptr) {
            (true, false) => InstructionOpcode::PtrToInt,
            (false, true) => InstructionOpcode::IntToPtr,
            _ => InstructionOpcode::BitCast,
        };
        Ok(self.b.build_cast(opcode, value, llvm_type(self.context, ty), "")?)
    }

    fn variable(&mut self, var: Var) -> Result<PointerValue<'c>, Error> {
        if let Some(&variable) = self.variables.get(&var.id) {
            return Ok(variable);
        }
        let variable = self.entry.build_alloca(llvm_type(self.context, var.ty), self.name_of(var.id))?;
        Ok(*self.variables.entry(var.id).or_insert(variable))
    }

    fn body(&mut self, body: &[Stmt]) -> Result<(), Error> {
        for stmt in body {
            let before = self.last_instruction();
            match stmt {
                Stmt::Inst(inst) => {
                    self.inst(inst)?;
                    self.note_line(before, inst.span)?;
                }
                Stmt::Exit(label) => drop(self.b.build_unconditional_branch(self.ends[label])?),
                Stmt::If { condition, then, otherwise, span } => {
                    let [first, second, end] = ["then", "else", "endif"].map(|name| self.block(name));
                    self.b.build_conditional_branch(self.value(*condition)?.into_int_value(), first, second)?;
                    self.note_line(before, *span)?;
                    for (block, arm) in [(first, then), (second, otherwise)] {
                        self.jump(end, block)?;
                        self.body(arm)?;
                    }
                    self.jump(end, end)?;
                }
                Stmt::Block { label, body } => {
                    let end = self.block("end");
                    self.ends.insert(*label, end);
                    self.body(body)?;
                    self.jump(end, end)?;
                }
                Stmt::Loop { label, counter, body, span } => self.repeat(*label, *counter, body, *span)?,
            }
        }
        Ok(())
    }

    fn repeat(&mut self, label: Label, counter: Option<(Temp, Value)>, body: &[Stmt], span: Span) -> Result<(), Error> {
        let [head, end] = ["loop", "endloop"].map(|name| self.block(name));
        self.ends.insert(label, end);
        let Some((temp, count)) = counter else {
            self.jump(head, head)?;
            self.body(body)?;
            return self.jump(head, end);
        };
        let (ty, variable) =
            (llvm_type(self.context, temp.ty).into_int_type(), self.variable(Var { id: temp.id, ty: temp.ty })?);
        self.b.build_store(variable, ty.const_zero())?;
        self.jump(head, head)?;
        let index = self.b.build_load(ty, variable, "")?.into_int_value();
        self.define(temp, index.into());
        let [turn, latch] = ["turn", "next"].map(|name| self.block(name));
        let goes_on = self.b.build_int_compare(IntPredicate::SLT, index, self.value(count)?.into_int_value(), "")?;
        self.b.build_conditional_branch(goes_on, turn, end)?;
        self.note_line(None, span)?;
        self.jump(turn, turn)?;
        self.body(body)?;
        self.jump(latch, latch)?;
        self.b.build_store(variable, self.b.build_int_nsw_add(index, ty.const_int(1, false), "")?)?;
        self.note_line(None, span)?;
        self.jump(head, end)
    }

    fn inst(&mut self, inst: &Inst) -> Result<(), Error> {
        let args = inst.args.iter().map(|&arg| self.value(arg)).collect::<Result<Vec<_>, _>>()?;
        let ty = inst.results.first().map_or(Type::Bool, |result| result.ty);
        let result = match inst.op {
            Op::Input(input) => self.inputs.get(&(input, ty)).copied(),
            Op::Get(var) => {
                let variable = self.variable(var)?;
                Some(self.b.build_load(llvm_type(self.context, ty), variable, "")?)
            }
            Op::Set(var) => {
                let variable = self.variable(var)?;
                self.b.build_store(variable, args[0]).map(|_| None)?
            }
            Op::Load(access) if access.space.root().is_none() => {
                Some(self.load(access, args[0], inst.results.len())?)
            }
            Op::Store(access) if access.space.root().is_none() => {
                self.store(access, args[0], &args[1..]).map(|()| None)?
            }
            _ => match self.arithmetic(inst, &args, ty)? {
                Some(result) => Some(result),
                None => self.call(inst, &args)?,
            },
        };
        match (result, &inst.results[..]) {
            (Some(result), &[only]) => self.define(only, result),
            (Some(vector), results) => {
                for (index, &temp) in (0..).zip(results) {
                    let element = self.b.build_extract_element(
                        vector.into_vector_value(),
                        self.context.i32_type().const_int(index, false),
                        "",
                    )?;
                    self.define(temp, element);
                }
            }
            (None, _) => {}
        }
        Ok(())
    }

    fn last_instruction(&self) -> Option<InstructionValue<'c>> {
        self.b.get_insert_block()?.get_last_instruction()
    }

    /// Marks the instructions of the current block that follow `before`.
    fn note_line(&self, before: Option<InstructionValue<'c>>, span: Span) -> Result<(), Error> {
        let Some(line) = self.with_lines.then(|| self.typed.sources.line(span)).flatten() else { return Ok(()) };
        let fields =
            [line.source, line.number].map(|field| self.context.i32_type().const_int(field.into(), false).into());
        let added =
            std::iter::successors(self.last_instruction(), |instruction| instruction.get_previous_instruction());
        added
            .take_while(|&instruction| Some(instruction) != before)
            .try_for_each(|instruction| self.annotate(instruction, LINE, &fields))
    }

    fn annotate(
        &self,
        instruction: InstructionValue<'c>,
        kind: &str,
        items: &[BasicMetadataValueEnum<'c>],
    ) -> Result<(), Error> {
        instruction
            .set_metadata(self.context.metadata_node(items), self.context.get_kind_id(kind))
            .map_err(|error| Error::bug(error.to_string()))
    }

    /// The operations that are instructions in LLVM.
    fn arithmetic(
        &self,
        inst: &Inst,
        args: &[BasicValueEnum<'c>],
        ty: Type,
    ) -> Result<Option<BasicValueEnum<'c>>, Error> {
        use InstructionOpcode as Code;
        let pick = |integer, float| if ty.is_float() { float } else { integer };
        let opcode = match inst.op {
            Op::Add if ty == Type::Ptr => {
                // SAFETY: one index into bytes is well formed for any pointer, and nothing is promised of the result.
                let moved = unsafe {
                    self.b.build_gep(
                        self.context.i8_type(),
                        args[0].into_pointer_value(),
                        &[args[1].into_int_value()],
                        "",
                    )
                };
                return Ok(Some(moved?.into()));
            }
            Op::Compare(how, sign) => return self.compare(how, sign, args[0], args[1]).map(Some),
            Op::Select => return Ok(Some(self.b.build_select(args[0].into_int_value(), args[1], args[2], "")?)),
            Op::Convert(sign) => return self.convert(args[0], inst.args[0].ty(), sign, ty).map(Some),
            Op::Bitcast => return self.reinterpret(args[0], ty).map(Some),
            Op::Math(Math::Negate) => return Ok(Some(self.b.build_float_neg(args[0].into_float_value(), "")?.into())),
            Op::Add => pick(Code::Add, Code::FAdd),
            Op::Sub => pick(Code::Sub, Code::FSub),
            Op::Mul => pick(Code::Mul, Code::FMul),
            Op::Math(Math::Divide) => Code::FDiv,
            Op::Div(Sign::Unsigned) => Code::UDiv,
            Op::And => Code::And,
            Op::Or => Code::Or,
            Op::Xor => Code::Xor,
            Op::Shl => Code::Shl,
            Op::Shr(Sign::Signed) => Code::AShr,
            Op::Shr(Sign::Unsigned) => Code::LShr,
            _ => return Ok(None),
        };
        let mut second = args[1];
        if matches!(inst.op, Op::Shl | Op::Shr(_)) {
            second =
                self.b.build_binop(Code::And, second, self.value(Value::integer(ty, i64::from(ty.bits()) - 1))?, "")?;
        }
        Ok(Some(self.b.build_binop(opcode, args[0], second, "")?))
    }

    fn compare(
        &self,
        how: Comparison,
        sign: Sign,
        a: BasicValueEnum<'c>,
        b: BasicValueEnum<'c>,
    ) -> Result<BasicValueEnum<'c>, Error> {
        use IntPredicate::*;
        if let (BasicValueEnum::FloatValue(a), BasicValueEnum::FloatValue(b)) = (a, b) {
            let predicate =
                [FloatPredicate::OEQ, FloatPredicate::UNE, FloatPredicate::OLT, FloatPredicate::OLE][how as usize];
            return Ok(self.b.build_float_compare(predicate, a, b, "")?.into());
        }
        let predicate = if sign == Sign::Signed { [EQ, NE, SLT, SLE] } else { [EQ, NE, ULT, ULE] }[how as usize];
        Ok(self.b.build_int_compare(predicate, a.into_int_value(), b.into_int_value(), "")?.into())
    }

    fn convert(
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
        Ok(self.b.build_cast(opcode, value, llvm_type(self.context, to), "")?)
    }

    fn stored_type(&self, storage: Storage) -> BasicTypeEnum<'c> {
        match storage {
            Storage::I8 => self.context.i8_type().into(),
            Storage::I16 => self.context.i16_type().into(),
            wide => llvm_type(self.context, wide.register()),
        }
    }

    fn load(&self, access: Access, place: BasicValueEnum<'c>, count: usize) -> Result<BasicValueEnum<'c>, Error> {
        let value =
            self.b.build_load(vector_of(self.stored_type(access.storage), count), place.into_pointer_value(), "")?;
        value.as_instruction_value().into_iter().try_for_each(|load| self.describe(load, access, count))?;
        if access.storage.size() < 4 {
            Ok(self.b.build_cast(InstructionOpcode::ZExt, value, self.context.i32_type(), "")?)
        } else {
            Ok(value)
        }
    }

    fn store(&self, access: Access, place: BasicValueEnum<'c>, values: &[BasicValueEnum<'c>]) -> Result<(), Error> {
        let value = match vector_of(self.stored_type(access.storage), values.len()) {
            BasicTypeEnum::VectorType(ty) => (0..)
                .zip(values)
                .try_fold(ty.get_poison(), |vector, (index, &value)| {
                    self.b.build_insert_element(vector, value, self.context.i32_type().const_int(index, false), "")
                })?
                .into(),
            narrow if access.storage.size() < 4 => {
                self.b.build_cast(InstructionOpcode::Trunc, values[0], narrow, "")?
            }
            _ => values[0],
        };
        self.describe(self.b.build_store(place.into_pointer_value(), value)?, access, values.len())
    }

    /// Gives an access its alignment, and says which arrays it cannot touch.
    fn describe(&self, instruction: InstructionValue<'c>, access: Access, count: usize) -> Result<(), Error> {
        instruction
            .set_alignment(access.storage.size() * count as u32)
            .map_err(|error| Error::bug(error.to_string()))?;
        let (Space::Global(origins), true) = (access.space, self.disjoint) else { return Ok(()) };
        let domain = self.context.metadata_node(&[self.context.metadata_string("arguments").into()]);
        let scopes = |own: bool, origins: Origins| -> Vec<BasicMetadataValueEnum> {
            let slots = (0..).zip(&self.typed.slot_names).filter(|&(slot, _)| origins.contains(slot) == own);
            let name = |(slot, name)| self.context.metadata_string(&format!("{slot}: {name}"));
            slots.map(|slot| self.context.metadata_node(&[name(slot).into(), domain.into()]).into()).collect()
        };
        self.annotate(instruction, "alias.scope", &scopes(true, origins))?;
        self.annotate(instruction, "noalias", &scopes(false, origins))
    }

    fn call(&mut self, inst: &Inst, args: &[BasicValueEnum<'c>]) -> Result<Option<BasicValueEnum<'c>>, Error> {
        let mut args: Vec<BasicMetadataValueEnum> = args.iter().map(|&arg| arg.into()).collect();
        let mut types: Vec<_> = inst.args.iter().map(|arg| llvm_type(self.context, arg.ty()).into()).collect();
        if inst.op.access().is_some_and(|access| access.space.root().is_some()) && inst.args[0].ty() == Type::I64 {
            args[0] = self.convert(self.value(inst.args[0])?, Type::I64, Sign::Unsigned, Type::I32)?.into();
            types[0] = self.context.i32_type().into();
        }
        let name = calls::name(&inst.op, inst.args.first().map_or(Type::Bool, |arg| arg.ty()), self.roots);
        let callee = self.module.get_function(&name).unwrap_or_else(|| {
            let result =
                inst.results.first().map(|result| vector_of(llvm_type(self.context, result.ty), inst.results.len()));
            let callee = declare(&self.module, &name, &types, result);
            if !name.starts_with("llvm.") {
                calls::add_attributes(self.context, callee, &inst.op);
            }
            self.operations.insert(name, inst.op.clone());
            callee
        });
        Ok(self.b.build_call(callee, &args, "")?.try_as_basic_value().basic())
    }
}

//! Builds one function in LLVM IR, for either target: its control flow, variables, loads and stores.
//!
//! Variables become `alloca`s, which LLVM promotes to registers.

use std::cell::RefCell;

use inkwell::basic_block::BasicBlock;
use inkwell::builder::{Builder, BuilderError};
use inkwell::context::Context;
use inkwell::module::Module;
use inkwell::types::{BasicMetadataTypeEnum, BasicType, BasicTypeEnum};
use inkwell::values::{
    BasicMetadataValueEnum, BasicValue, BasicValueEnum, FunctionValue, InstructionOpcode, InstructionValue, IntValue,
    PointerValue,
};
use inkwell::{AddressSpace, IntPredicate};
use rustc_hash::FxHashMap;

use super::native::Native;
use super::{Unit, calls, llvm_error};
use crate::error::Error;
use crate::ir::{
    Access, Allocations, Function, Input, Inst, Label, Op, Origins, Sign, Space, Stmt, Storage, Temp, Type, Value,
};
use crate::source::Span;
use crate::typed::TypedKernel;

/// The name of the metadata that holds an instruction's source and line.
pub const LINE: &str = "lapilli.line";

/// The name of the metadata which says that nothing changes the memory that a load reads.
pub const INVARIANT: &str = "invariant.load";

/// The operation that each function named `lapilli.*` stands for.
pub type Operations = FxHashMap<String, Op>;

impl From<BuilderError> for Error {
    fn from(error: BuilderError) -> Error {
        Error::bug(error.to_string())
    }
}

/// Builds a kernel's module for Vulkan. The kernel's inputs become parameters, in the order of its layout.
pub fn kernel<'c>(
    context: &'c Context,
    unit: &Unit,
    typed: &TypedKernel,
    with_lines: bool,
) -> Result<(Module<'c>, Operations), Error> {
    let specialised = unit.layout.specialised.iter().map(|&input| (input, Type::I32));
    let inputs: Vec<_> = unit.layout.fields().map(|field| (field.input, field.ty)).chain(specialised).collect();
    let params: Vec<_> = inputs.iter().map(|input| llvm_type(context, input.1).into()).collect();
    let (module, function) = (context.create_module(&unit.function.name), &unit.function);
    let own = declare(&module, &function.name, &params, None);
    let mut emitter = Emitter::new(context, &module, own, function, &unit.allocs, typed);
    for (&input, param) in inputs.iter().zip(own.get_param_iter()) {
        param.set_name(&crate::ir::print::input_name(input.0, &typed.slot_names));
        emitter.inputs.insert(input, param);
    }
    (emitter.disjoint, emitter.constant, emitter.with_lines) = (unit.disjoint, unit.constant, with_lines);
    emitter.finish()?;
    let operations = emitter.operations;
    Ok((module, operations))
}

/// Builds the module of a function that is not inlined, for Vulkan.
pub fn routine<'c>(context: &'c Context, function: &Function, typed: &TypedKernel) -> Result<Module<'c>, Error> {
    let module = context.create_module(&function.name);
    let params: Vec<_> = function.params.iter().map(|param| llvm_type(context, param.ty).into()).collect();
    let result = function.results.first().map(|result| llvm_type(context, result.ty()));
    let own = declare(&module, &function.name, &params, result);
    Emitter::new(context, &module, own, function, &typed.allocs, typed).finish()?;
    Ok(module)
}

pub(super) struct Emitter<'c, 'a> {
    pub context: &'c Context,
    pub module: &'a Module<'c>,
    pub b: Builder<'c>,
    /// Appends to the entry block, which holds the `alloca`s.
    pub entry: Builder<'c>,
    pub own: FunctionValue<'c>,
    function: &'a Function,
    allocs: &'a Allocations,
    typed: &'a TypedKernel,
    pub disjoint: bool,
    constant: Origins,
    pub with_lines: bool,
    pub inputs: FxHashMap<(Input, Type), BasicValueEnum<'c>>,
    values: FxHashMap<u32, BasicValueEnum<'c>>,
    variables: RefCell<FxHashMap<u32, PointerValue<'c>>>,
    /// The block that an exit to each label jumps to.
    pub ends: FxHashMap<Label, BasicBlock<'c>>,
    operations: Operations,
    /// The extra state for the CPU target, or `None` for Vulkan.
    pub native: Option<Native<'c, 'a>>,
}

pub(super) fn align(instruction: InstructionValue, bytes: u32) -> Result<(), Error> {
    instruction.set_alignment(bytes).map_err(llvm_error)
}

pub(super) fn llvm_type(context: &Context, ty: Type) -> BasicTypeEnum<'_> {
    match ty {
        Type::Bool => context.bool_type().into(),
        Type::I32 => context.i32_type().into(),
        Type::I64 => context.i64_type().into(),
        Type::F32 => context.f32_type().into(),
        Type::F64 => context.f64_type().into(),
        Type::Ptr => context.ptr_type(AddressSpace::from(1)).into(),
    }
}

pub(super) fn vector_of(element: BasicTypeEnum<'_>, count: usize) -> BasicTypeEnum<'_> {
    match element {
        BasicTypeEnum::FloatType(ty) if count > 1 => ty.vec_type(count as u32).into(),
        BasicTypeEnum::IntType(ty) if count > 1 => ty.vec_type(count as u32).into(),
        BasicTypeEnum::PointerType(ty) if count > 1 => ty.vec_type(count as u32).into(),
        scalar => scalar,
    }
}

pub(super) fn declare<'c>(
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
    pub fn new(
        context: &'c Context,
        module: &'a Module<'c>,
        own: FunctionValue<'c>,
        function: &'a Function,
        allocs: &'a Allocations,
        typed: &'a TypedKernel,
    ) -> Self {
        let (b, entry) = (context.create_builder(), context.create_builder());
        entry.position_at_end(context.append_basic_block(own, "entry"));
        let (inputs, values, variables, ends, operations, disjoint, with_lines, native) = Default::default();
        Emitter {
            context,
            module,
            b,
            entry,
            own,
            function,
            allocs,
            typed,
            disjoint,
            constant: Origins::default(),
            with_lines,
            inputs,
            values,
            variables,
            ends,
            operations,
            native,
        }
    }

    /// Emits the whole function.
    pub fn finish(&mut self) -> Result<(), Error> {
        let start = self.block("start");
        self.b.position_at_end(start);
        for (&temp, param) in self.function.params.iter().zip(self.own.get_params()) {
            self.define(temp, param)?;
        }
        self.body(&self.function.body)?;
        let is_vector = self.own.get_type().get_return_type().is_some_and(|ty| ty.is_vector_type());
        let result = |&result: &Value| if is_vector { self.to_vector(result) } else { self.value(result) };
        let result = self.function.results.first().map(result).transpose()?;
        self.b.build_return(result.as_ref().map(|result| result as &dyn BasicValue))?;
        self.entry.build_unconditional_branch(start)?;
        self.connect_barriers()
    }

    /// A 32-bit integer constant.
    pub fn word(&self, value: u64) -> IntValue<'c> {
        self.context.i32_type().const_int(value, false)
    }

    pub fn block(&self, name: &str) -> BasicBlock<'c> {
        self.context.append_basic_block(self.own, name)
    }

    /// Jumps to `target`, unless the current block already has a terminator, and continues in `next`.
    pub fn jump(&self, target: BasicBlock<'c>, next: BasicBlock<'c>) -> Result<(), Error> {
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

    fn define(&mut self, temp: Temp, value: BasicValueEnum<'c>) -> Result<(), Error> {
        let value = if self.is_vector(temp.id) { self.splat(value)? } else { value };
        if value.get_name().is_empty() {
            value.set_name(self.name_of(temp.id));
        }
        self.values.insert(temp.id, value);
        if self.is_in_frame(temp.id) { self.write(temp.id, temp.ty, value) } else { Ok(()) }
    }

    /// The LLVM value of an operand. A value that is linear in the lane is represented by that of lane 0.
    pub fn value(&self, value: Value) -> Result<BasicValueEnum<'c>, Error> {
        let constant = match value {
            Value::Temp(temp) if self.is_in_frame(temp.id) => return self.read(temp.id, temp.ty),
            Value::Temp(temp) => {
                let undefined = || Error::bug(format!("{temp:?} is not defined"));
                return self.values.get(&temp.id).copied().ok_or_else(undefined);
            }
            Value::Const(constant) => constant,
        };
        let bits_type = if constant.ty == Type::Bool { Type::Bool } else { constant.ty.integer() };
        let bits = llvm_type(self.context, bits_type).into_int_type().const_int(constant.bits, false);
        self.reinterpret(bits.into(), constant.ty)
    }

    /// The address of a variable or of a spilled temporary, and its alignment if it is in the frame.
    fn slot(&self, id: u32, ty: Type) -> Result<(PointerValue<'c>, Option<u32>), Error> {
        if let Some((place, alignment)) = self.frame_slot(id)? {
            return Ok((place, Some(alignment)));
        }
        let mut variables = self.variables.borrow_mut();
        if let Some(&variable) = variables.get(&id) {
            return Ok((variable, None));
        }
        let variable = self.entry.build_alloca(self.type_of(id, ty), self.name_of(id))?;
        Ok((*variables.entry(id).or_insert(variable), None))
    }

    pub(super) fn read(&self, id: u32, ty: Type) -> Result<BasicValueEnum<'c>, Error> {
        let (place, alignment) = self.slot(id, ty)?;
        let value = self.b.build_load(self.type_of(id, ty), place, "")?;
        value.as_instruction_value().map_or(Ok(()), |load| self.qualify(load, id, alignment)).map(|()| value)
    }

    fn write(&self, id: u32, ty: Type, value: BasicValueEnum<'c>) -> Result<(), Error> {
        let (place, alignment) = self.slot(id, ty)?;
        self.qualify(self.b.build_store(place, value)?, id, alignment)
    }

    fn qualify(&self, access: InstructionValue<'c>, id: u32, alignment: Option<u32>) -> Result<(), Error> {
        // Keep the vectors that describe a fault in memory. As SSA values they would occupy registers throughout, and
        // need a phi after every check.
        if self.is_vector(id) && self.name_of(id).starts_with(crate::passes::lower::FAULT) {
            access.set_volatile(true).map_err(llvm_error)?;
        }
        alignment.map_or(Ok(()), |bytes| align(access, bytes))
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
                    self.b.build_conditional_branch(self.integer(*condition)?, first, second)?;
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
        let ty = llvm_type(self.context, temp.ty).into_int_type();
        self.write(temp.id, temp.ty, ty.const_zero().into())?;
        self.jump(head, head)?;
        let index = self.read(temp.id, temp.ty)?.into_int_value();
        self.define(temp, index.into())?;
        let [iteration, latch] = ["turn", "next"].map(|name| self.block(name));
        let continues = self.b.build_int_compare(IntPredicate::SLT, index, self.integer(count)?, "")?;
        self.b.build_conditional_branch(continues, iteration, end)?;
        self.note_line(None, span)?;
        self.jump(iteration, iteration)?;
        self.body(body)?;
        self.jump(latch, latch)?;
        let next = self.b.build_int_nsw_add(self.integer(temp.into())?, ty.const_int(1, false), "")?;
        self.write(temp.id, temp.ty, next.into())?;
        self.note_line(None, span)?;
        self.jump(head, end)
    }

    fn inst(&mut self, inst: &Inst) -> Result<(), Error> {
        let ty = inst.results.first().map_or(Type::Bool, |result| result.ty);
        let result = match inst.op {
            Op::Input(input) => self.inputs.get(&(input, ty)).copied(),
            Op::Get(var) => Some(self.read(var.id, var.ty)?),
            Op::Set(var) => self.write(var.id, var.ty, self.value_for(var.id, inst.args[0])?).map(|()| None)?,
            _ if self.native.is_some() => self.on_cpu(inst, ty)?,
            _ => self.on_vulkan(inst, ty)?,
        };
        match (result, &inst.results[..]) {
            (Some(result), &[only]) => self.define(only, result)?,
            (Some(vector), results) => {
                for (index, &temp) in (0..).zip(results) {
                    let element = self.b.build_extract_element(vector.into_vector_value(), self.word(index), "")?;
                    self.define(temp, element)?;
                }
            }
            (None, _) => {}
        }
        Ok(())
    }

    fn on_vulkan(&mut self, inst: &Inst, ty: Type) -> Result<Option<BasicValueEnum<'c>>, Error> {
        let args = inst.args.iter().map(|&arg| self.value(arg)).collect::<Result<Vec<_>, _>>()?;
        match inst.op {
            Op::Matrix(..) => self.matrix_product(inst, &args).map(|()| None),
            Op::Load(access) if access.space.alloc().is_none() => {
                self.load(access, args[0], inst.results.len()).map(Some)
            }
            Op::Store(access) if access.space.alloc().is_none() => {
                self.store(access, args[0], &args[1..]).map(|()| None)
            }
            _ => self.arithmetic(inst, &args, ty)?.map_or_else(|| self.call(inst, &args), |result| Ok(Some(result))),
        }
    }

    /// The value of a uniform integer or condition.
    pub fn integer(&self, value: Value) -> Result<IntValue<'c>, Error> {
        self.value(value)?.try_into().map_err(|()| Error::bug(format!("{value:?} is not uniform")))
    }

    pub fn last_instruction(&self) -> Option<InstructionValue<'c>> {
        self.b.get_insert_block()?.get_last_instruction()
    }

    /// Attaches a source line to the instructions that follow `before` in the current block.
    fn note_line(&self, before: Option<InstructionValue<'c>>, span: Span) -> Result<(), Error> {
        let Some(line) = self.with_lines.then(|| self.typed.sources.line(span)).flatten() else { return Ok(()) };
        let fields = [line.source, line.number].map(|field| self.word(field.into()).into());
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
        instruction.set_metadata(self.context.metadata_node(items), self.context.get_kind_id(kind)).map_err(llvm_error)
    }

    pub fn stored_type(&self, storage: Storage) -> BasicTypeEnum<'c> {
        match storage {
            Storage::I8 => self.context.i8_type().into(),
            Storage::I16 => self.context.i16_type().into(),
            wide => llvm_type(self.context, wide.register()),
        }
    }

    pub fn load(&self, access: Access, place: BasicValueEnum<'c>, count: usize) -> Result<BasicValueEnum<'c>, Error> {
        let value =
            self.b.build_load(vector_of(self.stored_type(access.storage), count), place.into_pointer_value(), "")?;
        if let Some(load) = value.as_instruction_value() {
            self.annotate_access(load, access, count)?;
            if matches!(access.space, Space::Global(origins) if origins.union(self.constant) == self.constant) {
                self.annotate(load, INVARIANT, &[])?;
            }
        }
        if access.storage.size() < 4 {
            Ok(self.b.build_cast(InstructionOpcode::ZExt, value, self.context.i32_type(), "")?)
        } else {
            Ok(value)
        }
    }

    pub fn store(&self, access: Access, place: BasicValueEnum<'c>, values: &[BasicValueEnum<'c>]) -> Result<(), Error> {
        let value = match vector_of(self.stored_type(access.storage), values.len()) {
            BasicTypeEnum::VectorType(ty) => (0..)
                .zip(values)
                .try_fold(ty.get_poison(), |vector, (index, &value)| {
                    self.b.build_insert_element(vector, value, self.word(index), "")
                })?
                .into(),
            narrow if access.storage.size() < 4 => {
                self.b.build_cast(InstructionOpcode::Trunc, values[0], narrow, "")?
            }
            _ => values[0],
        };
        self.annotate_access(self.b.build_store(place.into_pointer_value(), value)?, access, values.len())
    }

    /// Sets the alignment and the alias scopes of a load or store.
    fn annotate_access(&self, instruction: InstructionValue<'c>, access: Access, count: usize) -> Result<(), Error> {
        align(instruction, access.storage.size() * count as u32)?;
        self.add_alias_scopes(instruction, access)
    }

    /// Tells LLVM which array arguments an access cannot alias, if the variant assumes that they are disjoint.
    pub fn add_alias_scopes(&self, instruction: InstructionValue<'c>, access: Access) -> Result<(), Error> {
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

    /// SPIR-V has no vector as long as a product's sums. So one call makes the product, and then one more gives each sum.
    fn matrix_product(&mut self, inst: &Inst, args: &[BasicValueEnum<'c>]) -> Result<(), Error> {
        self.call(&Inst { results: Default::default(), ..inst.clone() }, args)?;
        for &result in &inst.results {
            let next =
                Inst { op: inst.op.clone(), args: Default::default(), results: [result].into(), span: inst.span };
            self.call(&next, &[])?.map(|sum| self.define(result, sum)).transpose()?;
        }
        Ok(())
    }

    /// Emits an operation that has no LLVM instruction as a call. See [`calls`].
    fn call(&mut self, inst: &Inst, args: &[BasicValueEnum<'c>]) -> Result<Option<BasicValueEnum<'c>>, Error> {
        let mut args: Vec<BasicMetadataValueEnum> = args.iter().map(|&arg| arg.into()).collect();
        let mut types: Vec<_> = inst.args.iter().map(|arg| llvm_type(self.context, arg.ty()).into()).collect();
        if inst.op.access().is_some_and(|access| access.space.alloc().is_some())
            && inst.args.first().is_some_and(|place| place.ty() == Type::I64)
        {
            args[0] = self.convert(self.value(inst.args[0])?, Type::I64, Sign::Unsigned, Type::I32)?.into();
            types[0] = self.context.i32_type().into();
        }
        let mut name = calls::name(&inst.op, inst.args.first().map_or(Type::Bool, |arg| arg.ty()), self.allocs);
        match inst.op {
            Op::Matrix(..) if args.is_empty() => name += ".sum",
            // Two products of one size may find their operands in different places.
            Op::Matrix(..) => name += &format!(".{}", self.operations.len()),
            Op::Load(_) | Op::Store(_) if inst.results.len() > 1 || args.len() > 2 => name += ".wide",
            _ => {}
        }
        let callee = self.module.get_function(&name).unwrap_or_else(|| {
            let result =
                inst.results.first().map(|result| vector_of(llvm_type(self.context, result.ty), inst.results.len()));
            let callee = declare(self.module, &name, &types, result);
            if !name.starts_with("llvm.") {
                calls::add_attributes(self.context, callee, &inst.op);
            }
            self.operations.insert(name, inst.op.clone());
            callee
        });
        Ok(self.b.build_call(callee, &args, "")?.try_as_basic_value().basic())
    }
}

//! Builds a kernel's LLVM module for the CPU, and compiles it to object code.

mod lanes;
mod memory;
mod operations;
mod ternary;

use std::sync::Once;
use std::time::Instant;

use inkwell::OptimizationLevel;
use inkwell::attributes::AttributeLoc;
use inkwell::basic_block::BasicBlock;
use inkwell::context::Context;
use inkwell::llvm_sys::target::{LLVM_InitializeNativeAsmPrinter, LLVM_InitializeNativeTarget};
use inkwell::module::{Linkage, Module};
use inkwell::targets::{CodeModel, FileType, RelocMode, Target, TargetMachine};
use inkwell::values::{BasicValueEnum, FunctionValue, IntValue};

use super::build::{Emitter, declare, llvm_type};
use super::calls::attribute;
use super::{Last, Observer, Unit, llvm_error, optimise, optimise_slowly};
use crate::abi::entry;
use crate::abi::target::CpuTarget;
use crate::cpu::{self, Lanes};
use crate::error::Error;
use crate::ir::{Label, Routine, Shared, Value};
use crate::typed::TypedKernel;

/// The LLVM passes for the CPU. The kernel is already vectorised, so they only clean up.
#[rustfmt::skip]
const PASSES: &[&str] = &[
    "lower-expect", "sroa<modify-cfg>", "early-cse<memssa>", "simplifycfg", "instcombine<no-verify-fixpoint>",
    "cgscc(inline)", "early-cse", "jump-threading", "simplifycfg", "function(loop-mssa(loop-rotate,licm<allowspeculation>))",
    "function(loop(indvars,loop-unroll-full))", "sccp", "gvn", "instcombine<no-verify-fixpoint>", "dse",
    "function(loop-mssa(licm<allowspeculation>))", "adce", "simplifycfg", "globaldce",
];

/// The extra state that an [`Emitter`] needs for the CPU.
pub(super) struct Native<'c, 'a> {
    lanes: &'a Lanes,
    resumption: Option<Resumption<'c>>,
    /// The functions that are declared but not yet built, each with its number of lanes.
    callees: Vec<(Shared<Routine>, u32, FunctionValue<'c>)>,
}

/// The state for resuming a subgroup after a barrier.
struct Resumption<'c> {
    frame: BasicValueEnum<'c>,
    /// The block that will end in the switch over resume points, and the number that it switches on.
    dispatch: (BasicBlock<'c>, IntValue<'c>),
    places: Vec<(IntValue<'c>, BasicBlock<'c>)>,
    /// The label to exit to when the subgroup suspends.
    suspend: Label,
}

/// Describes the host CPU, and initialises LLVM to compile and load code for it.
pub fn host_cpu() -> CpuTarget {
    static READY: Once = Once::new();
    // SAFETY: these only register the host target, and `Once` keeps other threads from doing so concurrently.
    READY.call_once(|| unsafe {
        LLVM_InitializeNativeTarget();
        LLVM_InitializeNativeAsmPrinter();
    });
    CpuTarget::new(TargetMachine::get_host_cpu_name().to_string(), TargetMachine::get_host_cpu_features().to_string())
}

fn is_optimised(unit: &Unit) -> bool {
    unit.cpu.as_ref().is_some_and(|lowered| lowered.is_optimised)
}

fn cpu(typed: &TypedKernel) -> Result<&CpuTarget, Error> {
    typed.target.cpu.as_ref().ok_or_else(|| Error::bug("the kernel was not typed for a CPU"))
}

fn machine(unit: &Unit, host: &CpuTarget) -> Result<TargetMachine, Error> {
    let triple = TargetMachine::get_default_triple();
    let target = Target::from_triple(&triple).map_err(llvm_error)?;
    let level = if is_optimised(unit) { OptimizationLevel::Default } else { OptimizationLevel::None };
    let made =
        target.create_target_machine(&triple, &host.model, &host.extensions, level, RelocMode::PIC, CodeModel::Small);
    made.ok_or_else(|| Error::bug("LLVM cannot make code for this CPU"))
}

pub fn object(unit: &Unit, typed: &TypedKernel) -> Result<Vec<u8>, Error> {
    Ok(sound_object(unit, typed)?.0)
}

/// The object code, and the CPU that it was compiled for.
fn sound_object(unit: &Unit, typed: &TypedKernel) -> Result<(Vec<u8>, CpuTarget), Error> {
    let host = cpu(typed)?;
    let code = code_for(host, unit, typed, FileType::Object)?;
    if !ternary::may_be_miscompiled(&code) {
        return Ok((code, host.clone()));
    }
    let host = host.without_avx512();
    Ok((code_for(&host, unit, typed, FileType::Object)?, host))
}

pub fn assembly(unit: &Unit, typed: &TypedKernel) -> Result<String, Error> {
    let text = code_for(cpu(typed)?, unit, typed, FileType::Assembly)?;
    let text = String::from_utf8_lossy(&text);
    if !text.contains("vpternlog") {
        return Ok(text.into_owned());
    }
    let text = code_for(&sound_object(unit, typed)?.1, unit, typed, FileType::Assembly)?;
    Ok(String::from_utf8_lossy(&text).into_owned())
}

fn code_for(host: &CpuTarget, unit: &Unit, typed: &TypedKernel, kind: FileType) -> Result<Vec<u8>, Error> {
    let (context, machine) = (Context::create(), machine(unit, host)?);
    let module = build(&context, &machine, unit, typed, false)?;
    optimise(&module, passes(unit), Some(&machine))?;
    emit(&module, &machine, kind)
}

fn emit(module: &Module, machine: &TargetMachine, kind: FileType) -> Result<Vec<u8>, Error> {
    Ok(machine.write_to_memory_buffer(module, kind).map_err(llvm_error)?.as_slice().to_vec())
}

pub fn each_pass(unit: &Unit, typed: &TypedKernel, observe: Observer) -> Result<Last, Error> {
    let (start, context, machine) = (Instant::now(), Context::create(), machine(unit, cpu(typed)?)?);
    let module = build(&context, &machine, unit, typed, false)?;
    observe("build-llvm", start.elapsed(), module.to_string());
    optimise_slowly(&module, passes(unit), Some(&machine), observe)?;
    let start = Instant::now();
    let text = emit(&module, &machine, FileType::Assembly)?;
    Ok(Last::Assembly(start.elapsed(), String::from_utf8_lossy(&text).into_owned()))
}

pub fn text(unit: &Unit, typed: &TypedKernel, optimised: bool) -> Result<String, Error> {
    let (context, machine) = (Context::create(), machine(unit, cpu(typed)?)?);
    let module = build(&context, &machine, unit, typed, true)?;
    if optimised {
        optimise(&module, passes(unit), Some(&machine))?;
    }
    Ok(module.to_string())
}

fn passes(unit: &Unit) -> &'static [&'static str] {
    if is_optimised(unit) { PASSES } else { &["globaldce"] }
}

fn build<'c>(
    context: &'c Context,
    machine: &TargetMachine,
    unit: &Unit,
    typed: &TypedKernel,
    with_lines: bool,
) -> Result<Module<'c>, Error> {
    let lowered = unit.cpu.as_ref().ok_or_else(|| Error::bug("the kernel was not lowered for a CPU"))?;
    let (module, function) = (context.create_module(&unit.function.name), &unit.function);
    module.set_triple(&machine.get_triple());
    module.set_data_layout(&machine.get_target_data().get_data_layout());
    let params: Vec<_> = function.params.iter().map(|param| llvm_type(context, param.ty).into()).collect();
    let own = declare(&module, &entry::ENTRY.to_string_lossy(), &params, None);
    own.add_attribute(AttributeLoc::Function, attribute(context, "nounwind", 0));
    (0..=entry::FRAMES as u32)
        .for_each(|index| own.add_attribute(AttributeLoc::Param(index), attribute(context, "noalias", 0)));

    let mut emitter = Emitter::new(context, &module, own, function, &unit.allocs, typed);
    (emitter.disjoint, emitter.with_lines) = (unit.disjoint, with_lines);
    for field in unit.layout.flat() {
        // The main builder has no block yet, so point it at the entry block for these loads.
        own.get_first_basic_block().into_iter().for_each(|entry| emitter.b.position_at_end(entry));
        let place = emitter.offset(own.get_params()[entry::INPUTS], emitter.value(Value::i64(field.offset.into()))?);
        let name = crate::ir::print::input_name(field.input, &typed.slot_names);
        let value = emitter.b.build_load(llvm_type(context, field.ty), place.into_pointer_value(), &name)?;
        emitter.inputs.insert((field.input, field.ty), value);
    }
    let mut pending = emitter.finish_natively(&lowered.lanes)?;
    while let Some((routine, count, own)) = pending.pop() {
        let mut function = routine.function.clone();
        let lanes = cpu::routine(&mut function, count, &typed.target);
        own.set_linkage(Linkage::Internal);
        own.add_attribute(AttributeLoc::Function, attribute(context, "nounwind", 0));
        pending.extend(Emitter::new(context, &module, own, &function, &unit.allocs, typed).finish_natively(&lanes)?);
    }
    Ok(module)
}

impl<'c, 'a> Emitter<'c, 'a> {
    /// Emits the function, and returns the callees that it declared, which still have to be built.
    fn finish_natively(mut self, lanes: &'a Lanes) -> Result<Vec<(Shared<Routine>, u32, FunctionValue<'c>)>, Error> {
        self.native = Some(Native { lanes, resumption: None, callees: Vec::new() });
        self.finish()?;
        Ok(self.native.map_or(Vec::new(), |native| native.callees))
    }
}

//! Builds LLVM IR from a lowered kernel and optimises it. For Vulkan, the result becomes a [`Listing`] for the SPIR-V
//! writer. For the CPU, LLVM's back end compiles it to object code.
//!
//! Global memory is address space 1. For Vulkan, operations that LLVM IR cannot safely express, such as shared arrays,
//! atomics, barriers and ids, become calls of functions named `lapilli.*`. Their attributes say what they may access.

mod arithmetic;
mod build;
mod calls;
pub mod fingerprint;
mod jit;
pub mod listing;
mod native;
mod read;

use std::collections::VecDeque;
use std::ffi::CString;
use std::sync::Arc;
use std::time::{Duration, Instant};

use inkwell::context::Context;
use inkwell::llvm_sys::error::{LLVMDisposeErrorMessage, LLVMErrorRef, LLVMGetErrorMessage};
use inkwell::llvm_sys::transforms::pass_builder::LLVMRunPasses;
use inkwell::memory_buffer::MemoryBuffer;
use inkwell::module::Module;
use inkwell::passes::PassBuilderOptions;
use inkwell::targets::TargetMachine;
use parking_lot::Mutex;

use crate::abi::layout::Layout;
use crate::error::Error;
use crate::ir::{Allocations, Function, Op, Origins, Routine, Shared, Stmt, walk_insts};
use crate::typed::TypedKernel;
pub use build::LINE;
use fingerprint::Fingerprint;

pub use jit::Loaded;
use listing::Listing;
pub use native::{assembly, host_cpu, object};

/// The LLVM passes for Vulkan. Each produces only forms that the SPIR-V writer supports. `instcombine` and `gvn`
/// produce others, and would gain little because the driver optimises again.
fn passes(unrolls: bool) -> Vec<&'static str> {
    let cleaning = ["sroa<modify-cfg>", "instsimplify", "simplifycfg<keep-loops>", "early-cse<memssa>"];
    let unrolling = if unrolls { &["function(loop(loop-unroll-full))", "sccp", "instsimplify"][..] } else { &[] };
    let ending = ["adce", "simplifycfg<keep-loops>", "lower-switch", "fix-irreducible", "strip-dead-prototypes"];
    [&cleaning, &["function(loop-mssa(loop-rotate,licm<allowspeculation>))"][..], unrolling, &ending].concat()
}

/// Takes the name of one of LLVM's passes, the time that it took, and the module after it.
pub type Observer<'a> = &'a mut dyn FnMut(&str, Duration, String);

/// What becomes of a module once it is optimised.
pub enum Last {
    Listing(Listing),
    /// With the time that the back end took.
    Assembly(Duration, String),
}

const KEPT_ROUTINES: usize = 512;

/// A lowered kernel, with everything needed to build its module.
pub struct Unit {
    pub function: Function,
    pub allocs: Allocations,
    pub layout: Layout,
    /// Whether no written array shares memory with another.
    pub disjoint: bool,
    /// The arrays that nothing writes during the launch.
    pub constant: Origins,
    /// Whether LLVM and the driver may unroll loops and inline functions, which takes them long.
    pub expands: bool,
    /// Whether the driver is told of the constant arrays too.
    pub declares_constant: bool,
    /// Set if the kernel was lowered for the CPU.
    pub cpu: Option<crate::cpu::Lowered>,
}

pub fn listing(unit: &Unit, typed: &TypedKernel, with_lines: bool) -> Result<Listing, Error> {
    let context = Context::create();
    let (module, operations) = build::kernel(&context, unit, typed, with_lines)?;
    finish(&context, &module, unit, typed)?;
    read::listing(&module, &operations).map_err(|message| Error::Bug { message, ir: module.to_string() })
}

/// Returns the module as text. It is rebuilt for this, so that ordinary compilations do not pay for printing.
pub fn text(unit: &Unit, typed: &TypedKernel, optimised: bool) -> Result<String, Error> {
    if unit.cpu.is_some() {
        return native::text(unit, typed, optimised);
    }
    let context = Context::create();
    let (module, _) = build::kernel(&context, unit, typed, true)?;
    if optimised {
        finish(&context, &module, unit, typed)?;
    }
    Ok(module.to_string())
}

/// Builds the module and optimises it one pass at a time, for inspection.
pub fn each_pass(unit: &Unit, typed: &TypedKernel, observe: Observer) -> Result<Last, Error> {
    if unit.cpu.is_some() {
        return native::each_pass(unit, typed, observe);
    }
    let (start, context) = (Instant::now(), Context::create());
    let (module, operations) = build::kernel(&context, unit, typed, false)?;
    observe("build-llvm", start.elapsed(), module.to_string());
    optimise_slowly(&module, &kernel_passes(unit, typed), None, observe)?;
    link_callees(&context, &module, unit, typed)?;
    read::listing(&module, &operations).map(Last::Listing).map_err(Error::bug)
}

fn kernel_passes(unit: &Unit, typed: &TypedKernel) -> Vec<&'static str> {
    if typed.options.debug { vec!["mem2reg"] } else { passes(unit.expands) }
}

/// Optimises a kernel's module, and links in the functions that it calls.
fn finish<'c>(context: &'c Context, module: &Module<'c>, unit: &Unit, typed: &TypedKernel) -> Result<(), Error> {
    optimise(module, &kernel_passes(unit, typed), None)?;
    link_callees(context, module, unit, typed)
}

fn link_callees<'c>(context: &'c Context, module: &Module<'c>, unit: &Unit, typed: &TypedKernel) -> Result<(), Error> {
    for routine in callees(&unit.function.body) {
        let buffer = MemoryBuffer::create_from_memory_range_copy(&cached_bitcode(&routine, typed)?, "routine");
        let parsed = Module::parse_bitcode_from_buffer(&buffer, context).map_err(llvm_error)?;
        module.link_in_module(parsed).map_err(llvm_error)?;
    }
    Ok(())
}

/// Every function that a body calls, directly or indirectly.
pub fn callees(body: &[Stmt]) -> Vec<Shared<Routine>> {
    fn gather(body: &[Stmt], found: &mut Vec<Shared<Routine>>) {
        walk_insts(body, &mut |inst| {
            if let Op::Call(routine) = &inst.op
                && !found.contains(routine)
            {
                found.push(routine.clone());
                gather(&routine.function.body, found);
            }
        });
    }
    let mut found = Vec::new();
    gather(body, &mut found);
    found
}

/// The optimised bitcode of a function that is not inlined. It is cached, so that editing a kernel does not optimise
/// its callees again.
fn cached_bitcode(routine: &Routine, typed: &TypedKernel) -> Result<Arc<[u8]>, Error> {
    static MODULES: Mutex<VecDeque<(Fingerprint, Arc<[u8]>)>> = Mutex::new(VecDeque::new());
    let key = fingerprint::of_routine(routine, typed);
    if let Some(found) = MODULES.lock().iter().find(|entry| entry.0 == key) {
        return Ok(found.1.clone());
    }
    let (made, mut modules): (Arc<[u8]>, _) = (bitcode(routine, typed)?.into(), MODULES.lock());
    modules.truncate(KEPT_ROUTINES - 1);
    modules.push_front((key, made.clone()));
    Ok(made)
}

fn bitcode(routine: &Routine, typed: &TypedKernel) -> Result<Vec<u8>, Error> {
    let mut function = routine.function.clone();
    crate::passes::lower::routine(&mut function, &typed.target);
    let context = Context::create();
    let module = build::routine(&context, &function, typed)?;
    // The only loops in a routine are those of the library's rare paths.
    optimise(&module, &passes(false), None)?;
    Ok(module.write_bitcode_to_memory().as_slice().to_vec())
}

fn optimise(module: &Module, passes: &[&str], machine: Option<&TargetMachine>) -> Result<(), Error> {
    // LLVM's passes may abort on a malformed module.
    module.verify().map_err(|error| Error::Bug { message: error.to_string(), ir: module.to_string() })?;
    run_passes(module, passes, machine)
}

fn optimise_slowly(
    module: &Module,
    passes: &[&str],
    machine: Option<&TargetMachine>,
    observe: Observer,
) -> Result<(), Error> {
    optimise(module, &["no-op-module"], machine)?;
    for pass in passes {
        let start = Instant::now();
        run_passes(module, &[pass], machine)?;
        // In `loop(indvars,licm<option>)`, the names are those within the brackets.
        let inner = pass.trim_end_matches(')').rsplit('(').next().unwrap_or(pass);
        let names: Vec<_> = inner.split(',').filter_map(|name| name.split('<').next()).collect();
        observe(&names.join("+"), start.elapsed(), module.to_string());
    }
    Ok(())
}

fn run_passes(module: &Module, passes: &[&str], machine: Option<&TargetMachine>) -> Result<(), Error> {
    // Within a list for a module, LLVM runs a pass for functions on each function.
    let list = format!("module({})", passes.join(","));
    let (passes, options) = (CString::new(list).unwrap_or_default(), PassBuilderOptions::create());
    let machine = machine.map_or(std::ptr::null_mut(), TargetMachine::as_mut_ptr);
    // SAFETY: the module, the pass list and the options outlive the call, and LLVM accepts a null target machine.
    unsafe { into_result(LLVMRunPasses(module.as_mut_ptr(), passes.as_ptr(), machine, options.as_mut_ptr())) }
}

/// We build all of LLVM's input, so any error that it reports is our bug.
fn llvm_error(error: impl ToString) -> Error {
    Error::bug(error.to_string())
}

/// Consumes an error from LLVM's C API.
///
/// # Safety
/// `error` must be null, or an error that LLVM returned and that has not been consumed.
unsafe fn into_result(error: LLVMErrorRef) -> Result<(), Error> {
    if error.is_null() {
        return Ok(());
    }
    // SAFETY: the error is ours to consume, and its message is copied before it is freed.
    unsafe {
        let message = LLVMGetErrorMessage(error);
        let text = std::ffi::CStr::from_ptr(message).to_string_lossy().into_owned();
        LLVMDisposeErrorMessage(message);
        Err(Error::bug(text))
    }
}

//! Links a variant's object code into this process, with LLVM's JIT.

use std::ptr::null_mut;

use inkwell::llvm_sys::core::LLVMCreateMemoryBufferWithMemoryRangeCopy;
use inkwell::llvm_sys::orc2::lljit::*;
use inkwell::llvm_sys::orc2::*;
use parking_lot::Mutex;

use super::outcome;
use crate::abi::entry::{ENTRY, Entry};
use crate::error::Error;

/// It lasts as long as the process.
static JIT: Mutex<Jit> = Mutex::new(Jit { jit: null_mut(), idle: Vec::new(), libraries: 0 });

/// Every kernel has the same name, so each gets a library of its own. One cannot be deleted, only emptied.
struct Jit {
    jit: LLVMOrcLLJITRef,
    idle: Vec<LLVMOrcJITDylibRef>,
    libraries: usize,
}

// SAFETY: LLVM's JIT may be used from any thread.
unsafe impl Send for Jit {}

/// The code stays in memory until this is dropped.
pub struct Loaded {
    pub entry: Entry,
    _library: Library,
}

struct Library(LLVMOrcJITDylibRef);

// SAFETY: the handle is used only under the lock.
unsafe impl Send for Library {}
// SAFETY: as above.
unsafe impl Sync for Library {}

impl Drop for Library {
    fn drop(&mut self) {
        let mut jit = JIT.lock();
        // SAFETY: whoever runs the code holds its `Loaded`, so none is running.
        if unsafe { outcome(LLVMOrcJITDylibClear(self.0)) }.is_ok() {
            jit.idle.push(self.0);
        }
    }
}

impl Jit {
    fn library(&mut self) -> Result<Library, Error> {
        if let Some(idle) = self.idle.pop() {
            return Ok(Library(idle));
        }
        self.libraries += 1;
        let name = format!("kernel {}\0", self.libraries);
        // SAFETY: a null builder means the host, whose target is registered before any code exists for it. The name
        // ends in a zero and is new. The generator, which finds the C library's functions, passes to the library.
        unsafe {
            if self.jit.is_null() {
                outcome(LLVMOrcCreateLLJIT(&raw mut self.jit, null_mut()))?;
            }
            let (session, mut process) = (LLVMOrcLLJITGetExecutionSession(self.jit), null_mut());
            let prefix = LLVMOrcLLJITGetGlobalPrefix(self.jit);
            outcome(LLVMOrcCreateDynamicLibrarySearchGeneratorForProcess(&raw mut process, prefix, None, null_mut()))?;
            let library = LLVMOrcExecutionSessionCreateBareJITDylib(session, name.as_ptr().cast());
            LLVMOrcJITDylibAddGenerator(library, process);
            Ok(Library(library))
        }
    }
}

impl Loaded {
    /// # Safety
    /// The bytes are the code of a variant for this processor.
    pub unsafe fn new(object: &[u8]) -> Result<Loaded, Error> {
        let library = JIT.lock().library()?;
        let jit = JIT.lock().jit;
        let mut found: Result<u64, Error> = Ok(0);
        // SAFETY: the JIT takes over the buffer and the name. It has no threads of its own, so it has called `note`
        // by the time that the lookup returns. The object defines the symbol as an `Entry`.
        unsafe {
            let buffer =
                LLVMCreateMemoryBufferWithMemoryRangeCopy(object.as_ptr().cast(), object.len(), ENTRY.as_ptr());
            outcome(LLVMOrcLLJITAddObjectFile(jit, library.0, buffer))?;
            let mut order = LLVMOrcCJITDylibSearchOrderElement {
                JD: library.0,
                JDLookupFlags: LLVMOrcJITDylibLookupFlags::LLVMOrcJITDylibLookupFlagsMatchAllSymbols,
            };
            let mut symbol = LLVMOrcCLookupSetElement {
                Name: LLVMOrcLLJITMangleAndIntern(jit, ENTRY.as_ptr()),
                LookupFlags: LLVMOrcSymbolLookupFlags::LLVMOrcSymbolLookupFlagsRequiredSymbol,
            };
            let (session, kind) = (LLVMOrcLLJITGetExecutionSession(jit), LLVMOrcLookupKind::LLVMOrcLookupKindStatic);
            LLVMOrcExecutionSessionLookup(
                session,
                kind,
                &raw mut order,
                1,
                &raw mut symbol,
                1,
                note,
                (&raw mut found).cast(),
            );
            let entry = std::mem::transmute::<usize, Option<Entry>>(found? as usize);
            Ok(Loaded { entry: entry.ok_or_else(|| Error::bug("the kernel was not linked"))?, _library: library })
        }
    }
}

extern "C" fn note(
    error: inkwell::llvm_sys::error::LLVMErrorRef,
    symbols: LLVMOrcCSymbolMapPairs,
    _count: usize,
    found: *mut std::ffi::c_void,
) {
    // SAFETY: `found` is the variable in `Loaded::new`. Unless there is an error, there is the one symbol asked for.
    unsafe { *found.cast::<Result<u64, Error>>() = outcome(error).map(|()| (*symbols).Sym.Address) };
}

//! Links a variant's object code into this process, with LLVM's JIT.

use std::ptr::null_mut;

use inkwell::llvm_sys::core::LLVMCreateMemoryBufferWithMemoryRangeCopy;
use inkwell::llvm_sys::orc2::lljit::*;
use inkwell::llvm_sys::orc2::*;
use parking_lot::Mutex;

use super::into_result;
use crate::abi::entry::{ENTRY, Entry};
use crate::error::Error;

/// The one JIT, which is created on first use and never destroyed.
static JIT: Mutex<Jit> = Mutex::new(Jit { jit: null_mut(), idle: Vec::new(), libraries: 0 });

/// Every kernel has the same symbol name, so each gets its own library. LLVM's C API can clear a library but not delete
/// it, so cleared ones are kept in `idle` for reuse.
struct Jit {
    jit: LLVMOrcLLJITRef,
    idle: Vec<LLVMOrcJITDylibRef>,
    libraries: usize,
}

// SAFETY: LLVM's JIT may be used from any thread.
unsafe impl Send for Jit {}

/// A linked kernel. Its code stays in memory until this is dropped.
pub struct Loaded {
    pub entry: Entry,
    _library: Library,
}

struct Library(LLVMOrcJITDylibRef);

// SAFETY: LLVM's JIT locks its own state, so any thread may use a library.
unsafe impl Send for Library {}
// SAFETY: the same lock lets several threads use it at once.
unsafe impl Sync for Library {}

impl Drop for Library {
    fn drop(&mut self) {
        let mut jit = JIT.lock();
        // SAFETY: a caller holds the `Loaded` while it runs the code, so none of the code is running now.
        if unsafe { into_result(LLVMOrcJITDylibClear(self.0)) }.is_ok() {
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
        // SAFETY: a null builder selects the host target, which `host_cpu` registered before any code was compiled. The
        // name is unique and NUL-terminated. The library takes ownership of the generator, which resolves the C
        // library's symbols.
        unsafe {
            if self.jit.is_null() {
                into_result(LLVMOrcCreateLLJIT(&raw mut self.jit, null_mut()))?;
            }
            let (session, mut process) = (LLVMOrcLLJITGetExecutionSession(self.jit), null_mut());
            let prefix = LLVMOrcLLJITGetGlobalPrefix(self.jit);
            let error =
                LLVMOrcCreateDynamicLibrarySearchGeneratorForProcess(&raw mut process, prefix, None, null_mut());
            into_result(error)?;
            let library = LLVMOrcExecutionSessionCreateBareJITDylib(session, name.as_ptr().cast());
            LLVMOrcJITDylibAddGenerator(library, process);
            Ok(Library(library))
        }
    }
}

impl Loaded {
    /// # Safety
    /// `object` must be the code of a variant that was compiled for this CPU.
    pub unsafe fn new(object: &[u8]) -> Result<Loaded, Error> {
        let library = JIT.lock().library()?;
        let jit = JIT.lock().jit;
        let mut found: Result<u64, Error> = Ok(0);
        // SAFETY: the JIT takes ownership of the buffer and the symbol name. It has no threads of its own, so it calls
        // `on_lookup` before the lookup returns. The object defines the symbol with the signature of `Entry`.
        unsafe {
            let buffer =
                LLVMCreateMemoryBufferWithMemoryRangeCopy(object.as_ptr().cast(), object.len(), ENTRY.as_ptr());
            into_result(LLVMOrcLLJITAddObjectFile(jit, library.0, buffer))?;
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
                on_lookup,
                (&raw mut found).cast(),
            );
            let entry = std::mem::transmute::<usize, Option<Entry>>(found? as usize);
            Ok(Loaded { entry: entry.ok_or_else(|| Error::bug("the kernel was not linked"))?, _library: library })
        }
    }
}

extern "C" fn on_lookup(
    error: inkwell::llvm_sys::error::LLVMErrorRef,
    symbols: LLVMOrcCSymbolMapPairs,
    _count: usize,
    found: *mut std::ffi::c_void,
) {
    // SAFETY: `found` points to the local in `Loaded::new`. Unless there is an error, `symbols` holds the one symbol
    // that was looked up.
    unsafe { *found.cast::<Result<u64, Error>>() = into_result(error).map(|()| (*symbols).Sym.Address) };
}

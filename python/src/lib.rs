//! `lapilli._native`: joins CPython to the compiler, the runtime, the Jupyter kernel and the REPL.
//!
//! A launch starts in [`launch`], finds or makes its [`specialisation`], and is then queued in the runtime. The extension
//! reaches the package only through [`callbacks`], and through the objects that those return.
//!
//! The GIL is released for every wait and every compilation, and is never taken while a lock of ours is held.

mod arguments;
mod array;
mod audit;
mod buffer;
mod callbacks;
mod capture;
mod check;
mod compiled;
mod described;
mod device;
mod elementwise;
mod errors;
mod exit;
mod export;
mod grid;
mod guards;
mod interchange;
mod jupyter;
mod kernel;
mod launch;
mod mark;
mod profile;
mod repack;
mod replay;
mod reports;
mod signals;
mod specialisation;
mod subscript;
mod terminal;
mod trace;
mod types;

use pyo3::prelude::*;

#[pymodule(name = "_native")]
mod native {
    #[pymodule_export]
    use super::{
        arguments::LocalAccessor,
        array::{Array, contiguous_strides},
        audit::on_compile,
        buffer::{Buffer, View},
        callbacks::set_callbacks,
        check::{Access, count_checks, is_checking},
        compiled::{Compiled, Pass, diff},
        described::{DeclaredType, FunctionInfo, TupleClass, Value},
        device::{
            Findings, cache_usage, clear_cache, describe_devices, disable_specialisation, findings, inject, interrupt,
            is_simulating, measure_device, memory_usage, open_device, set_simulating, submissions, synchronize,
            tuning_activity,
        },
        elementwise::{for_each_element, result_for, ufunc_names},
        exit::{ExitToken, note_fork},
        export::Exported,
        grid::{Grid, NdRange, Range},
        guards::Read,
        interchange::{cuda_gpu_at, cuda_ordinal, recode_dlpack, relabel_dlpack},
        jupyter::{JupyterServer, Origin},
        kernel::{KernelBase, Launcher},
        launch::call_kernel,
        mark::Mark,
        profile::{Count, ProfileRow, Sample, finish_profile, start_profile},
        replay::{
            forget_replays,
            recorder::{is_recording, spoil},
            replay,
        },
        specialisation::{Counter, Typing},
        terminal::run_repl,
        trace::{TraceRow, finish_trace, is_tracing, start_trace},
    };

    #[pymodule_export]
    #[expect(non_upper_case_globals, reason = "it is Python's name")]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}

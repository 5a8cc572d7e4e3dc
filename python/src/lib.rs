//! `lapilli._native`: joins CPython to the compiler, the runtime, the Jupyter kernel and the REPL.
//!
//! A launch starts in [`launch`], finds or makes its [`specialisation`], and is then queued in the runtime. The extension
//! reaches the package only through [`callbacks`], and through the objects that those return.
//!
//! The GIL is released for every wait and every compilation, and is never taken while a lock of ours is held.

mod arguments;
mod array;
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
mod grid;
mod guards;
mod interchange;
mod jupyter;
mod kernel;
mod launch;
mod reports;
mod signals;
mod specialisation;
mod terminal;
mod types;

use pyo3::prelude::*;

#[pymodule(name = "_native")]
mod native {
    #[pymodule_export]
    use super::{
        arguments::LocalAccessor,
        array::{Array, contiguous_strides},
        buffer::{Buffer, View},
        callbacks::set_callbacks,
        check::{Access, count_checks, is_checking},
        compiled::Compiled,
        described::{DeclaredType, FunctionInfo, TupleClass, Value},
        device::{
            Findings, ProfileRow, cache_usage, clear_cache, describe_devices, disable_specialisation, findings,
            finish_profile, inject, interrupt, is_simulating, measure_device, memory_usage, open_device,
            set_simulating, start_profile, submissions, synchronize, tuning_activity,
        },
        elementwise::{for_each_element, result_for, ufunc_names},
        exit::{ExitToken, note_fork},
        grid::{Grid, NdRange, Range},
        guards::Read,
        interchange::{cuda_gpu_at, cuda_ordinal, relabel_dlpack},
        jupyter::{JupyterServer, Origin},
        kernel::{KernelBase, Launcher},
        launch::call_kernel,
        specialisation::Counter,
        terminal::run_repl,
    };

    #[pymodule_export]
    #[expect(non_upper_case_globals, reason = "it is Python's name")]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}

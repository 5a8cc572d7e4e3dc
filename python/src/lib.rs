//! `lapilli._native`: joins CPython to the compiler, the runtime, the Jupyter kernel and the REPL.
//!
//! The GIL is released for every wait and every compilation, and is never taken while a lock of ours is held.

mod arguments;
mod array;
mod buffer;
mod capture;
mod check;
mod compiled;
mod device;
mod elementwise;
mod errors;
mod exit;
mod form;
mod grid;
mod guards;
mod jupyter;
mod kernel;
mod launch;
mod promotions;
mod reports;
mod signals;
mod terminal;
mod types;

use pyo3::prelude::*;

#[pymodule(name = "_native")]
mod native {
    #[pymodule_export]
    use super::{
        arguments::LocalAccessor,
        array::Array,
        buffer::{Buffer, View},
        check::{count_checks, is_checking},
        compiled::Compiled,
        device::{
            cache_usage, clear_cache, describe_devices, disable_specialisation, finish_profile, inject, interrupt,
            is_simulating, measure_device, memory_usage, open_device, set_simulating, start_profile, synchronize,
            vulkan_problem,
        },
        elementwise::{for_each_element, result_for},
        exit::{ExitToken, note_fork},
        form::Counter,
        grid::{Grid, NdRange, Range},
        jupyter::{JupyterServer, Origin},
        kernel::{KernelBase, Launcher},
        launch::call_kernel,
        terminal::run_repl,
    };

    #[pymodule_export]
    #[expect(non_upper_case_globals, reason = "it is Python's name")]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}

/// A function of the Python package.
fn hook<'py>(py: Python<'py>, module: &str, name: &str) -> PyResult<Bound<'py, PyAny>> {
    py.import(format!("lapilli.{module}"))?.getattr(name)
}

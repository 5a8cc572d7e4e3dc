//! Everything that the extension calls in the Python package. `_native.pyi` declares the type of each callback.

use std::sync::OnceLock;

use pyo3::exceptions::{PyRuntimeError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::PyDict;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Callbacks {
    // These compile and launch.
    pub launch: Py<PyAny>,
    pub repack: Py<PyAny>,
    pub new_capture: Py<PyAny>,
    pub new_log_entry: Py<PyAny>,
    pub measure_features: Py<PyAny>,
    pub measure_matrix_unit: Py<PyAny>,
    // These keep and compare the values that a kernel was compiled for.
    pub snapshot: Py<PyAny>,
    pub is_same: Py<PyAny>,
    pub weak_reference: Py<PyAny>,
    // These make exceptions, which the extension then raises.
    pub compile_error: Py<PyAny>,
    pub internal_error: Py<PyAny>,
    pub device_error: Py<PyAny>,
    pub barrier_error: Py<PyAny>,
    pub race_error: Py<PyAny>,
    pub not_a_kernel: Py<PyAny>,
    pub fault: Py<PyAny>,
    pub loops_cut_short: Py<PyAny>,
    pub first_fault: Py<PyAny>,
    // These deliver what kernels report.
    pub show_prints: Py<PyAny>,
    pub has_no_next_wait: Py<PyAny>,
}

static CALLBACKS: OnceLock<Callbacks> = OnceLock::new();

/// Takes every callback by keyword. `lapilli._jit` calls this as it loads, before any device or kernel exists.
#[pyfunction]
#[pyo3(signature = (**callbacks))]
pub fn set_callbacks(callbacks: Option<&Bound<PyDict>>) -> PyResult<()> {
    let callbacks = callbacks.ok_or_else(|| PyTypeError::new_err("every callback is required"))?.extract()?;
    CALLBACKS.get_or_init(|| callbacks);
    Ok(())
}

pub fn callbacks() -> PyResult<&'static Callbacks> {
    CALLBACKS.get().ok_or_else(|| PyRuntimeError::new_err("the extension was used before `lapilli._jit` was loaded"))
}

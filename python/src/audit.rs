//! Tells the package of each text that Python compiles.
//!
//! A hook that is written in Python would run for every audited event, and so add a frame to each `id(x)` in the
//! process and to each launch. This one only compares the event's name.

use std::ffi::{CStr, c_char, c_int, c_void};

use pyo3::ffi;
use pyo3::prelude::*;

type Hook = unsafe extern "C" fn(event: *const c_char, args: *mut ffi::PyObject, data: *mut c_void) -> c_int;

unsafe extern "C" {
    /// It is outside the stable ABI, but every CPython since 3.8 exports it in this form.
    fn PySys_AddAuditHook(hook: Hook, data: *mut c_void) -> c_int;
}

struct Listener {
    interpreter: *mut ffi::PyInterpreterState,
    callback: Py<PyAny>,
}

/// # Safety
/// Only CPython may call this, with the `Listener` that it was added with.
unsafe extern "C" fn hook(event: *const c_char, args: *mut ffi::PyObject, listener: *mut c_void) -> c_int {
    // SAFETY: CPython passes a name and a tuple from an attached thread, and the listener is never freed.
    unsafe {
        let listener = &*listener.cast::<Listener>();
        if CStr::from_ptr(event) != c"compile" || ffi::PyInterpreterState_Get() != listener.interpreter {
            return 0;
        }
        let result = ffi::PyObject_CallObject(listener.callback.as_ptr(), args);
        ffi::Py_DecRef(result);
        if result.is_null() { -1 } else { 0 }
    }
}

/// From now on, calls a function with the source and the filename of all that this interpreter compiles.
#[pyfunction]
pub fn on_compile(py: Python, callback: Py<PyAny>) -> PyResult<()> {
    // SAFETY: the thread is attached, and the listener lives as long as the process.
    let status = unsafe {
        let listener = Box::new(Listener { interpreter: ffi::PyInterpreterState_Get(), callback });
        PySys_AddAuditHook(hook, Box::into_raw(listener).cast())
    };
    if status == 0 { Ok(()) } else { Err(PyErr::fetch(py)) }
}

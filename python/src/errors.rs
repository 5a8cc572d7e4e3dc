//! Turns the runtime's and the compiler's failures into Python's, and runs waits so that Ctrl-C ends them.

use lapilli_runtime::{Error, Interrupt, compiler_thread, session};
use pyo3::call::PyCallArgs;
use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyValueError};
use pyo3::prelude::*;

use crate::callbacks::{Callbacks, callbacks};
use crate::{exit, reports, signals};

/// Has a callback make an exception. If that fails, its own error takes the exception's place.
pub fn exception<'py>(py: Python<'py>, maker: fn(&Callbacks) -> &Py<PyAny>, args: impl PyCallArgs<'py>) -> PyErr {
    callbacks().and_then(|all| maker(all).bind(py).call1(args)).map_or_else(|failure| failure, PyErr::from_value)
}

pub fn convert(py: Python, error: Error) -> PyErr {
    use lapilli_compiler::Error::{Bug, Refused};
    if let Error::Lost(_) = error {
        py.detach(session::forget_lost);
    }
    match error {
        Error::Compiler(Refused(diagnostic)) => exception(py, |all| &all.compile_error, (diagnostic.to_string(),)),
        Error::Compiler(Bug { message, ir }) => exception(py, |all| &all.internal_error, (message, ir)),
        Error::OutOfMemory { .. } | Error::TooLarge { .. } | Error::TooLargeToCheck(_) => {
            PyMemoryError::new_err(error.to_string())
        }
        Error::BadLaunch(message) => PyValueError::new_err(message),
        Error::Interrupted => PyKeyboardInterrupt::new_err(()),
        other => exception(py, |all| &all.device_error, (other.to_string(),)),
    }
}

pub trait OrRaise<T> {
    fn or_raise(self, py: Python) -> PyResult<T>;
}

impl<T, E: Into<Error>> OrRaise<T> for Result<T, E> {
    fn or_raise(self, py: Python) -> PyResult<T> {
        self.map_err(|error| convert(py, error.into()))
    }
}

/// Runs `wait` without the GIL. Its callback runs Python's signal handlers, and what one raises is passed on.
pub fn interruptibly<T: Send>(py: Python, wait: impl FnOnce(Interrupt) -> T + Send) -> PyResult<T> {
    let (mut signal, mut watch) = (None, None);
    let result = exit::outside(py, || {
        wait(&mut || {
            let raised =
                Python::try_attach(|py| py.check_signals().and_then(|()| signals::check(py, &mut watch)).err())
                    .flatten();
            raised.map(|error| signal = Some(error)).is_some()
        })
    });
    let Some(signal) = signal else { return Ok(result) };
    // This thread is about to raise, so it need not be told again at its next wait that its launches were stopped.
    session::open_devices().iter().for_each(|device| drop(device.with_reports(reports::take_interrupt)));
    Err(signal)
}

/// As [`interruptibly`], for a wait that can also fail in the runtime.
pub fn waiting<T: Send>(py: Python, wait: impl FnOnce(Interrupt) -> lapilli_runtime::Result<T> + Send) -> PyResult<T> {
    interruptibly(py, wait)?.or_raise(py)
}

/// Runs the compiler without the GIL. Ctrl-C ends the wait for it.
pub fn compiling<T: Send + 'static>(
    py: Python,
    work: impl FnOnce() -> lapilli_runtime::Result<T> + Send + 'static,
) -> PyResult<T> {
    waiting(py, |interrupt| compiler_thread::run(work, interrupt))
}

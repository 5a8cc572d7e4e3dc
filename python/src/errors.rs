//! Turns the runtime's and the compiler's failures into Python's, and runs waits so that Ctrl-C ends them.

use lapilli_runtime::{Error, Interrupt, compiler_thread, session};
use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyValueError};
use pyo3::prelude::*;

use crate::{exit, hook, reports, signals};

pub fn compile_error(py: Python, message: impl Into<String>) -> PyErr {
    raised(py, "CompileError", (message.into(),))
}

fn raised<'py>(py: Python<'py>, maker: &str, args: impl pyo3::call::PyCallArgs<'py>) -> PyErr {
    hook(py, "_errors", maker).and_then(|maker| maker.call1(args)).map_or_else(|failure| failure, PyErr::from_value)
}

pub fn convert(py: Python, error: Error) -> PyErr {
    use lapilli_compiler::Error::{Bug, Refused};
    if let Error::Lost(_) = error {
        py.detach(session::forget_lost);
    }
    match error {
        Error::Compiler(Refused(diagnostic)) => compile_error(py, diagnostic.to_string()),
        Error::Compiler(Bug { message, ir }) => raised(py, "internal_error", (message, ir)),
        Error::OutOfMemory { .. } | Error::TooLargeToCheck(_) => PyMemoryError::new_err(error.to_string()),
        Error::BadLaunch(message) => PyValueError::new_err(message),
        Error::Interrupted => PyKeyboardInterrupt::new_err(()),
        other => raised(py, "DeviceError", (other.to_string(),)),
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
    // This thread is being told now of what it has stopped.
    session::open_devices().iter().for_each(|device| drop(device.with_reports(reports::take_interrupt)));
    Err(signal)
}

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

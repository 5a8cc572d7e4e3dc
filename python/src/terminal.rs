//! Puts the REPL over `lapilli._session.terminal.Terminal`.

use std::path::PathBuf;
use std::sync::Arc;

use lapilli_repl::{Completeness, Outcome, Shell};
use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;

struct PythonShell(Py<PyAny>);

impl PythonShell {
    /// A failure of the shell itself is shown, and the session goes on.
    fn ask<T>(&self, question: impl for<'py> FnOnce(&Bound<'py, PyAny>) -> PyResult<T>) -> Option<T> {
        Python::attach(|py| question(self.0.bind(py)).map_err(|error| error.display(py)).ok())
    }
}

impl Shell for PythonShell {
    fn execution_count(&self) -> u64 {
        self.ask(|shell| shell.call_method0("execution_count")?.extract()).unwrap_or(0)
    }

    fn completeness(&self, code: &str) -> Completeness {
        let indent = self.ask(|shell| shell.call_method1("next_indent", (code,))?.extract::<Option<usize>>());
        indent.flatten().map_or(Completeness::Ready, Completeness::Unfinished)
    }

    fn complete(&self, code: &str, cursor: usize) -> (usize, Vec<String>) {
        self.ask(|shell| shell.call_method1("complete", (code, cursor))?.extract()).unwrap_or((cursor, Vec::new()))
    }

    fn highlight(&self, code: &str) -> String {
        self.ask(|shell| shell.call_method1("highlight", (code,))?.extract()).unwrap_or_else(|| code.to_owned())
    }

    fn run(&self, code: &str) -> Outcome {
        match self.ask(|shell| shell.call_method1("run", (code,))?.extract()) {
            Some((_, Some(status))) => Outcome::Exit(status),
            Some((true, None)) => Outcome::Succeeded,
            _ => Outcome::Failed,
        }
    }
}

/// Gives the exit status.
#[pyfunction]
pub fn run_repl(
    py: Python,
    shell: Py<PyAny>,
    banner: &str,
    history: Option<PathBuf>,
    has_colour: bool,
) -> PyResult<i32> {
    let shell: Arc<dyn Shell> = Arc::new(PythonShell(shell));
    py.detach(|| lapilli_repl::run(&shell, banner, history.as_deref(), has_colour))
        .map_err(|error| PyOSError::new_err(error.to_string()))
}

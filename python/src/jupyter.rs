//! Puts the Jupyter kernel over `lapilli._jupyter.Interpreter`. Contents cross as JSON text.

use std::sync::OnceLock;

use lapilli_kernel::{Cell, Client, Interpreter, Process, Server};
use parking_lot::Mutex;
use pyo3::exceptions::{PyEOFError, PyOSError, PyValueError};
use pyo3::prelude::*;
use serde_json::{Value, json};

use crate::errors::interruptibly;

/// The thread that runs cells.
static MAIN_THREAD: OnceLock<libc::pthread_t> = OnceLock::new();

fn interrupt() {
    if let Some(&thread) = MAIN_THREAD.get() {
        // SAFETY: it is the process's main thread, which lasts as long as the process.
        unsafe { libc::pthread_kill(thread, libc::SIGINT) };
    }
}

fn terminate() {
    // SAFETY: `_exit` may be called at any time. It skips the exit handlers, which could wait for a running kernel.
    unsafe { libc::_exit(1) }
}

#[pyclass(frozen, module = "lapilli._native")]
pub struct JupyterServer {
    server: Mutex<Option<Server>>,
    client: Client,
}

#[pymethods]
impl JupyterServer {
    /// Must be made on the main thread.
    #[new]
    fn new(connection_file: &str, info: &str, follows_parent: bool) -> PyResult<JupyterServer> {
        // SAFETY: `pthread_self` has no preconditions.
        MAIN_THREAD.get_or_init(|| unsafe { libc::pthread_self() });
        let info = serde_json::from_str(info).map_err(|error| PyValueError::new_err(error.to_string()))?;
        let server = Server::bind(connection_file, info, Process { interrupt, terminate, follows_parent });
        let server = server.map_err(|error| PyOSError::new_err(error.to_string()))?;
        Ok(JupyterServer { client: server.client(), server: Mutex::new(Some(server)) })
    }

    fn serve(&self, py: Python, interpreter: Py<PyAny>) {
        let server = self.server.lock().take();
        py.detach(|| server.map(|server| server.serve(&mut PythonInterpreter(interpreter))));
    }

    fn publish(&self, kind: &str, content: String) {
        self.client.publish(kind, content);
    }

    fn write(&self, is_error: bool, text: String) {
        self.client.write(if is_error { "stderr" } else { "stdout" }, text);
    }

    fn input(&self, py: Python, prompt: &str, password: bool) -> PyResult<String> {
        interruptibly(py, |gives_up| self.client.input(prompt, password, gives_up))?
            .ok_or_else(|| PyEOFError::new_err(()))
    }
}

struct PythonInterpreter(Py<PyAny>);

impl PythonInterpreter {
    fn call(&self, method: &str, arguments: Value) -> Result<Value, String> {
        let reply = Python::attach(|py| {
            self.0.call_method1(py, "call", (method, arguments.to_string()))?.extract::<String>(py)
        });
        serde_json::from_str(&reply.map_err(|error: PyErr| error.to_string())?).map_err(|error| error.to_string())
    }
}

impl Interpreter for PythonInterpreter {
    fn execution_count(&mut self) -> u64 {
        self.call("execution_count", json!([])).ok().and_then(|count| count.as_u64()).unwrap_or(0)
    }

    fn execute(&mut self, cell: &Cell) -> Result<Value, String> {
        self.call(
            "execute",
            json!([cell.code, cell.silent, cell.store_history, cell.allow_stdin, cell.user_expressions]),
        )
    }

    fn complete(&mut self, code: &str, cursor: u64) -> Result<Value, String> {
        self.call("complete", json!([code, cursor]))
    }

    fn inspect(&mut self, code: &str, cursor: u64, detail: u64) -> Result<Value, String> {
        self.call("inspect", json!([code, cursor, detail]))
    }

    fn is_complete(&mut self, code: &str) -> Result<Value, String> {
        self.call("is_complete", json!([code]))
    }

    fn history(&mut self, request: &Value) -> Result<Value, String> {
        self.call("history", json!([request]))
    }

    fn wants_exit(&mut self) -> bool {
        self.call("wants_exit", json!([])) == Ok(Value::Bool(true))
    }
}

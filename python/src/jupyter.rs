//! Puts the Jupyter kernel over `lapilli._session.jupyter.Interpreter`. Contents cross as JSON text.

use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::OnceLock;

use lapilli_kernel::{Cell, Client, Interpreter, Payload, Process, Request, Server};
use parking_lot::Mutex;
use pyo3::exceptions::{PyEOFError, PyOSError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyString};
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

/// LLVM's static constructors page in most of this library as it loads, and an idle session has no use for that.
fn release_code_pages() {
    unsafe extern "C" {
        static __ehdr_start: u8;
        static etext: u8;
    }
    let (start, end) = (&raw const __ehdr_start, &raw const etext);
    // SAFETY: the linker puts only read-only pages of the file between these symbols, so each is read in again, just as
    // it was, when it is next needed. The start is that of a page.
    unsafe { libc::madvise(start.cast_mut().cast(), end.addr() - start.addr(), libc::MADV_DONTNEED) };
}

/// The request that some output belongs to.
#[pyclass(frozen, module = "lapilli._native")]
pub struct Origin(lapilli_kernel::Origin);

#[pymethods]
impl Origin {
    /// Its header, metadata and content, as JSON.
    fn message(&self) -> String {
        json!({"header": self.0.header, "metadata": self.0.metadata, "content": self.0.content}).to_string()
    }

    fn buffers<'py>(&self, py: Python<'py>) -> Vec<Bound<'py, PyBytes>> {
        self.0.buffers.iter().map(|buffer| PyBytes::new(py, buffer)).collect()
    }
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
        release_code_pages();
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

    fn capture_descriptors(&self) -> PyResult<()> {
        Ok(self.client.capture_descriptors()?)
    }

    fn current(&self) -> Origin {
        Origin(self.client.current())
    }

    fn publish(&self, origin: &Origin, kind: &str, content: String, metadata: String, buffers: Vec<PyBackedBytes>) {
        let buffers = buffers.iter().map(|buffer| buffer.to_vec()).collect();
        self.client.publish(&origin.0, kind, Payload { content, metadata, buffers });
    }

    fn write(&self, origin: &Origin, is_error: bool, text: &Bound<PyString>) {
        self.client.write(
            origin.0.clone(),
            if is_error { "stderr" } else { "stdout" },
            text.to_string_lossy().into_owned(),
        );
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
        // What C has printed may still be in its buffers.
        // SAFETY: a null stream means all of them.
        unsafe { libc::fflush(std::ptr::null_mut()) };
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

    fn comm_info(&mut self, target: Option<&str>) -> Result<Value, String> {
        self.call("comm_info", json!([target]))
    }

    fn comm(&mut self, message: &Request) -> Result<Value, String> {
        self.call("comm", json!([message.kind()]))
    }

    fn idle_until(&mut self, bell: BorrowedFd) -> bool {
        self.call("idle_until", json!([bell.as_raw_fd()])) == Ok(Value::Bool(true))
    }

    fn wants_exit(&mut self) -> bool {
        self.call("wants_exit", json!([])) == Ok(Value::Bool(true))
    }
}

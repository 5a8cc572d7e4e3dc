//! Dispatches shell requests to the interpreter. Every request gets a reply, between `busy` and `idle`.

use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread::JoinHandle;
use std::time::Duration;

use jupyter_protocol::ConnectionInfo;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::sockets::{self, Channel, Inbox, Incoming, Outgoing};
use crate::wire::Request;
use crate::{Cell, Client, Error, Interpreter, Process};

/// Cells that arrive this soon after an error are aborted, because the client sent them before it saw the error.
const ABORT_WINDOW: Duration = Duration::from_millis(20);

pub struct Server {
    client: Client,
    requests: Receiver<Incoming>,
    /// Becomes readable when a request arrives.
    wakeup: UnixStream,
    info: Value,
    sockets: JoinHandle<()>,
}

impl Server {
    /// Opens the sockets that a connection file names. `info` is the content of `kernel_info_reply`.
    pub fn bind(connection_file: &str, mut info: Value, process: Process) -> Result<Server, Error> {
        let connection: ConnectionInfo = serde_json::from_str(connection_file)?;
        (info["status"], info["protocol_version"]) = (json!("ok"), json!("5.3"));
        let ((outgoing, to_send), (on_request, requests), (on_input, inputs)) =
            (tokio::sync::mpsc::unbounded_channel(), mpsc::channel(), mpsc::channel());
        let inputs = Arc::new(Mutex::new(inputs));
        let client = Client { outgoing, current: Arc::default(), inputs, descriptors: Arc::default() };
        let (waker, wakeup) = UnixStream::pair()?;
        waker.set_nonblocking(true).and(wakeup.set_nonblocking(true))?;
        let on_request = Inbox { requests: on_request, wakeup: Arc::new(waker) };
        let routes =
            sockets::Routes { client: client.clone(), to_send, on_request, on_input, info: info.clone(), process };
        Ok(Server { sockets: sockets::start(&connection, routes)?, client, requests, wakeup, info })
    }

    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// Serves requests until a client or a cell asks the kernel to exit, and all output has been sent.
    pub fn serve(self, interpreter: &mut dyn Interpreter) {
        let mut queued = Vec::new().into_iter();
        loop {
            let is_aborted = queued.len() > 0;
            let Some(Incoming::Request(request)) = queued.next().or_else(|| self.next(interpreter)) else { break };
            let request = Arc::new(request);
            self.client.answer(Channel::Shell, &request, || {
                let reply = self.handle(interpreter, &request, is_aborted)?;
                let has_failed = request.kind() == "execute_request" && reply["status"] == "error";
                if has_failed && request.content["stop_on_error"] != false && request.content["silent"] != true {
                    std::thread::sleep(ABORT_WINDOW);
                    queued = self.requests.try_iter().collect::<Vec<_>>().into_iter();
                }
                Ok(reply)
            });
            if request.kind() == "shutdown_request" || interpreter.wants_exit() {
                break;
            }
        }
        self.client.outgoing.send(Outgoing::Close).ok();
        self.sockets.join().ok();
    }

    fn next(&self, interpreter: &mut dyn Interpreter) -> Option<Incoming> {
        loop {
            std::io::copy(&mut &self.wakeup, &mut std::io::sink()).ok();
            if let Ok(incoming) = self.requests.try_recv() {
                return Some(incoming);
            }
            if !interpreter.idle_until(self.wakeup.as_fd()) {
                return self.requests.recv().ok();
            }
        }
    }

    fn handle(
        &self,
        interpreter: &mut dyn Interpreter,
        request: &Arc<Request>,
        is_aborted: bool,
    ) -> Result<Value, String> {
        let content = &request.content;
        let code = || content["code"].as_str().ok_or("the request has no code");
        let cursor = |code: &str| content["cursor_pos"].as_u64().unwrap_or(u64::MAX).min(code.chars().count() as u64);
        match request.kind() {
            "execute_request" if is_aborted => Ok(json!({"status": "aborted"})),
            "execute_request" => self.execute(interpreter, request, code()?),
            "complete_request" => interpreter.complete(code()?, cursor(code()?)),
            "inspect_request" => {
                interpreter.inspect(code()?, cursor(code()?), content["detail_level"].as_u64().unwrap_or(0))
            }
            "is_complete_request" => interpreter.is_complete(code()?),
            "history_request" => interpreter.history(content),
            "comm_info_request" => interpreter.comm_info(content["target_name"].as_str()),
            "comm_open" | "comm_msg" | "comm_close" => {
                // Clients do not show late output under a comm message, so the last cell becomes current again.
                let last_cell = std::mem::replace(&mut *self.client.current.lock(), request.clone());
                let outcome = interpreter.comm(request);
                self.client.flush();
                *self.client.current.lock() = last_cell;
                outcome
            }
            _ => common_reply(request, &self.info),
        }
    }

    fn execute(&self, interpreter: &mut dyn Interpreter, request: &Arc<Request>, code: &str) -> Result<Value, String> {
        let flag = |name: &str, default: bool| request.content[name].as_bool().unwrap_or(default);
        let silent = flag("silent", false);
        *self.client.current.lock() = request.clone();
        if !silent {
            let input = json!({"code": code, "execution_count": interpreter.execution_count()});
            self.client.publish(request, "execute_input", input.into());
        }
        let (store_history, allow_stdin) = (flag("store_history", true) && !silent, flag("allow_stdin", false));
        interpreter.execute(&Cell {
            code,
            silent,
            store_history,
            allow_stdin,
            user_expressions: &request.content["user_expressions"],
        })
    }
}

/// Answers the requests that the shell and control channels both accept, and refuses any other.
pub(crate) fn common_reply(request: &Request, info: &Value) -> Result<Value, String> {
    match request.kind() {
        "kernel_info_request" => Ok(info.clone()),
        "shutdown_request" => Ok(shutdown_reply(request)),
        other => Err(format!("this kernel does not know `{other}`")),
    }
}

pub(crate) fn shutdown_reply(request: &Request) -> Value {
    json!({"status": "ok", "restart": request.content["restart"] == true})
}

//! The kernel side of the Jupyter messaging protocol, over an [`Interpreter`].
//!
//! Shell requests run on the thread that calls [`Server::serve`]. Another thread owns the sockets, so that heartbeats,
//! output and control requests continue while a cell runs.

mod client;
mod descriptors;
mod dispatch;
mod sockets;
mod wire;

use std::os::fd::BorrowedFd;

pub use client::{Client, Origin};
pub use dispatch::Server;
use serde_json::Value;
pub use wire::{Payload, Request};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the connection file is not valid: {0}")]
    Connection(#[from] serde_json::Error),
    #[error("the connection file asks for {0}, and only hmac-sha256 is supported")]
    Scheme(String),
    #[error("cannot open the kernel's sockets: {0}")]
    Socket(#[from] zeromq::ZmqError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// The language behind a kernel. `Ok` holds the content of the reply, even if the user's code failed. `Err` is a
/// failure of the interpreter itself.
pub trait Interpreter {
    /// The number of the next cell.
    fn execution_count(&mut self) -> u64;
    fn execute(&mut self, cell: &Cell) -> Result<Value, String>;
    /// `cursor` counts code points.
    fn complete(&mut self, code: &str, cursor: u64) -> Result<Value, String>;
    fn inspect(&mut self, code: &str, cursor: u64, detail: u64) -> Result<Value, String>;
    fn is_complete(&mut self, code: &str) -> Result<Value, String>;
    fn history(&mut self, request: &Value) -> Result<Value, String>;
    fn comm_info(&mut self, target: Option<&str>) -> Result<Value, String>;
    /// Handles a `comm_open`, `comm_msg` or `comm_close`.
    fn comm(&mut self, message: &Request) -> Result<Value, String>;
    /// Runs background tasks until `wakeup` is readable. Returns false at once if there are none.
    fn idle_until(&mut self, wakeup: BorrowedFd) -> bool;
    /// Whether a cell has asked for the kernel to end.
    fn wants_exit(&mut self) -> bool;
}

pub struct Cell<'a> {
    pub code: &'a str,
    pub silent: bool,
    pub store_history: bool,
    pub allow_stdin: bool,
    pub user_expressions: &'a Value,
}

/// How the socket thread controls the process.
#[derive(Clone, Copy)]
pub struct Process {
    /// Interrupts the running cell, if there is one.
    pub interrupt: fn(),
    /// Ends the process at once.
    pub terminate: fn(),
    /// Whether to exit when the parent process does.
    pub follows_parent: bool,
}

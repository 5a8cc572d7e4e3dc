//! Runs our compiler, or a driver's, on a separate thread.
//!
//! The thread has a large stack for deeply nested code, and a panic on it becomes an error. LLVM and drivers cannot be
//! cancelled, so after an interrupt the thread finishes in the background.

use std::sync::mpsc::{self, RecvTimeoutError};

use lapilli_compiler::limits;
use parking_lot::{RwLock, RwLockReadGuard};

use crate::{Error, Interrupt, POLL_INTERVAL, Result};

/// Read-locked while LLVM or a driver compiles, because their exit handlers destroy state that a compilation uses.
static EXIT: RwLock<()> = RwLock::new(());

fn bug(message: impl Into<String>) -> Error {
    Error::Compiler(lapilli_compiler::Error::Bug { message: message.into(), ir: String::new() })
}

pub fn run<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static, interrupt: Interrupt) -> Result<T> {
    let (sender, receiver) = mpsc::channel::<()>();
    let thread = std::thread::Builder::new().name("lapilli-compiler".into()).stack_size(limits::STACK_BYTES);
    let thread = thread
        .spawn(move || {
            // Dropping the sender wakes the caller, even if the work panics.
            let _is_running = sender;
            work()
        })
        .map_err(|error| bug(error.to_string()))?;
    while receiver.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
        if interrupt() {
            return Err(Error::Interrupted);
        }
    }
    thread.join().map_err(|panic| {
        bug(panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied()).unwrap_or("a panic"))
    })?
}

/// Keeps the process from running its libraries' exit handlers while the guard lives.
pub fn delay_exit() -> RwLockReadGuard<'static, ()> {
    EXIT.read()
}

/// Waits for running compilations, and blocks any new ones for good.
pub(crate) fn close() {
    std::mem::forget(EXIT.write());
}

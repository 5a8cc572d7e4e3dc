//! Runs the compiler, or a driver's, on a thread of its own.
//!
//! There, deep nesting cannot overflow the stack and a panic becomes an error. LLVM and drivers cannot be stopped, so
//! an interrupt leaves the thread to finish alone.

use std::sync::mpsc::{self, RecvTimeoutError};

use lapilli_compiler::limits;
use parking_lot::{RwLock, RwLockReadGuard};

use crate::{Error, Interrupt, NAP, Result};

/// Held for reading while LLVM or a driver compiles. Their exit handlers destroy state that they need for that.
static EXIT: RwLock<()> = RwLock::new(());

fn bug(message: impl Into<String>) -> Error {
    Error::Compiler(lapilli_compiler::Error::Bug { message: message.into(), ir: String::new() })
}

pub fn run<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static, interrupt: Interrupt) -> Result<T> {
    let (sender, receiver) = mpsc::channel::<()>();
    let thread = std::thread::Builder::new().name("lapilli-compiler".into()).stack_size(limits::STACK_BYTES);
    let thread = thread
        .spawn(move || {
            // The sender is dropped as the work ends, in a panic too, which wakes the caller.
            let _is_running = sender;
            work()
        })
        .map_err(|error| bug(error.to_string()))?;
    while receiver.recv_timeout(NAP) == Err(RecvTimeoutError::Timeout) {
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

/// Waits for the compilations that are under way, and lets no other begin.
pub(crate) fn close() {
    std::mem::forget(EXIT.write());
}

//! Runs the compiler, or a driver's, on a thread of its own.
//!
//! There, deep nesting cannot overflow the stack and a panic becomes an error. LLVM and drivers cannot be stopped, so
//! an interrupt leaves the thread to finish alone.

use std::panic::{AssertUnwindSafe, catch_unwind};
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
    let (sender, receiver) = mpsc::sync_channel(1);
    let thread = std::thread::Builder::new().name("lapilli-compiler".into()).stack_size(limits::STACK_BYTES);
    // The send fails if the caller has stopped waiting, and then nobody wants the result.
    thread
        .spawn(move || drop(sender.send(catch_unwind(AssertUnwindSafe(work)))))
        .map_err(|error| bug(error.to_string()))?;
    loop {
        match receiver.recv_timeout(NAP) {
            Ok(Ok(result)) => return result,
            Ok(Err(panic)) => {
                let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
                return Err(bug(text.unwrap_or("a panic")));
            }
            Err(RecvTimeoutError::Timeout) if !interrupt() => {}
            Err(RecvTimeoutError::Timeout) => return Err(Error::Interrupted),
            Err(RecvTimeoutError::Disconnected) => return Err(bug("the compiler's thread ended early")),
        }
    }
}

/// Keeps the process from running its libraries' exit handlers while the guard lives.
pub fn delay_exit() -> RwLockReadGuard<'static, ()> {
    EXIT.read()
}

/// Waits for the compilations that are under way, and lets no other begin.
pub(crate) fn close() {
    std::mem::forget(EXIT.write());
}

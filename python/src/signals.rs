//! Lets Ctrl-C end a wait on any thread. CPython tells only its main thread of a signal.
//!
//! A thread that has waited for a while puts a handler in front of CPython's, which counts the signals and passes them on.

use std::ffi::c_int;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

static SIGNALS: AtomicU64 = AtomicU64::new(0);
/// The address of the handler that ours passes the signal on to.
static NEXT: AtomicUsize = AtomicUsize::new(0);

extern "C" fn count(signal: c_int) {
    SIGNALS.fetch_add(1, SeqCst);
    // SAFETY: `install` stores a handler of this type there before it installs this one.
    let next = unsafe { std::mem::transmute::<usize, extern "C" fn(c_int)>(NEXT.load(SeqCst)) };
    next(signal);
}

/// Does nothing if ours is in place, or if no plain handler is. The GIL keeps `signal.signal` from running meanwhile.
fn install(_: Python) {
    let ours = count as extern "C" fn(c_int) as usize;
    // SAFETY: zeros are a valid `sigaction`. The one that is written back differs only in its handler, which is safe to
    // call from a signal.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGINT, std::ptr::null(), &raw mut action);
        if action.sa_flags & libc::SA_SIGINFO == 0
            && ![libc::SIG_DFL, libc::SIG_IGN, ours].contains(&action.sa_sigaction)
        {
            NEXT.store(std::mem::replace(&mut action.sa_sigaction, ours), SeqCst);
            libc::sigaction(libc::SIGINT, &raw const action, std::ptr::null_mut());
        }
    }
}

/// Raises `KeyboardInterrupt` if Ctrl-C has been pressed since the last call with this `seen`. It does not if the program
/// has a handler of its own, or on the main thread, where CPython does.
pub fn check(py: Python, seen: &mut Option<u64>) -> PyResult<()> {
    // SAFETY: neither call has a precondition.
    if unsafe { libc::gettid() == libc::getpid() } {
        return Ok(());
    }
    install(py);
    let now = SIGNALS.load(SeqCst);
    if seen.replace(now).is_none_or(|before| before == now) {
        return Ok(());
    }
    let signal = py.import("signal")?;
    let is_default = signal.call_method1("getsignal", (libc::SIGINT,))?.is(signal.getattr("default_int_handler")?);
    if is_default { Err(PyKeyboardInterrupt::new_err(())) } else { Ok(()) }
}

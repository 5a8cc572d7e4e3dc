//! Lets the process end while other threads use the extension, and lets a forked child end at all.
//!
//! Up to 3.13, CPython ends a daemon thread by unwinding its stack when it next asks for the GIL, and unwinding through
//! Rust aborts the process. So before Python shuts down, each thread that is running Python code on our behalf gets the
//! time to finish it, and no other may start.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use lapilli_runtime::{Owner, session};
use pyo3::prelude::*;

use crate::reports::this_thread;

/// The longest that exit waits for a daemon thread, which may be running the simulator.
const PATIENCE: Duration = Duration::from_secs(2);

/// The threads that have an [`Inside`] and are not waiting.
static INSIDE: AtomicUsize = AtomicUsize::new(0);
/// The thread that is shutting Python down.
static CLOSER: OnceLock<Owner> = OnceLock::new();

thread_local! {
static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// Says that this thread may run Python code below our frames. It holds the state to go back to.
pub struct Inside(bool);

/// Gives the former state.
fn set_inside(is_inside: bool) -> bool {
    let was_inside = IS_INSIDE.replace(is_inside);
    match (was_inside, is_inside) {
        (false, true) => INSIDE.fetch_add(1, SeqCst),
        (true, false) => INSIDE.fetch_sub(1, SeqCst),
        _ => 0,
    };
    was_inside
}

impl Inside {
    /// None if another thread is shutting Python down.
    pub fn try_enter() -> Option<Inside> {
        let inside = Inside(set_inside(true));
        (inside.0 || CLOSER.get().is_none_or(|&closer| closer == this_thread())).then_some(inside)
    }

    /// Never returns if another thread is shutting Python down.
    pub fn enter(py: Python) -> Inside {
        Inside::try_enter().unwrap_or_else(|| {
            py.detach(|| {
                loop {
                    std::thread::park()
                }
            })
        })
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        set_inside(self.0);
    }
}

/// Runs a wait without the GIL. Exit need not wait for it, and then this never returns.
pub fn outside<T: Send>(py: Python, wait: impl FnOnce() -> T + Send) -> T {
    let was_inside = set_inside(false);
    let result = py.detach(wait);
    if was_inside {
        // The guard further up puts the state back.
        std::mem::forget(Inside::enter(py));
    }
    result
}

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// Exit handlers run in reverse, so this one comes before those of LLVM and the driver.
fn run_first_at_exit(handler: extern "C" fn(c_int, *mut c_void)) {
    // SAFETY: the handlers ignore their argument, and CPython never unloads an extension.
    unsafe { on_exit(handler, std::ptr::null_mut()) };
}

/// The package gives one of these to `atexit`, which drops it once every exit handler has run.
#[pyclass(frozen, module = "lapilli._native")]
pub struct ExitToken;

#[pymethods]
impl ExitToken {
    #[new]
    fn new() -> ExitToken {
        ExitToken
    }
}

impl Drop for ExitToken {
    fn drop(&mut self) {
        extern "C" fn shut_down(_: c_int, _: *mut c_void) {
            session::shut_down();
        }
        if session::not_forked().is_err() {
            return;
        }
        CLOSER.get_or_init(this_thread);
        let start = Instant::now();
        while INSIDE.load(SeqCst) > 0 && start.elapsed() < PATIENCE {
            Python::attach(|py| py.detach(|| std::thread::sleep(Duration::from_millis(1))));
        }
        run_first_at_exit(shut_down);
    }
}

#[pyfunction]
pub fn note_fork() {
    extern "C" fn leave(status: c_int, _: *mut c_void) {
        // SAFETY: a null stream means all of them, and `_exit` may be called at any time.
        unsafe {
            libc::fflush(std::ptr::null_mut());
            libc::_exit(status);
        }
    }
    session::note_fork();
    if session::not_forked().is_err() {
        // The driver's own exit handlers would wait for threads that only the parent has.
        run_first_at_exit(leave);
    }
}

//! Makes a repeated call of an array function without running its Python code.
//!
//! What most array functions ask of a device follows from the layouts of their arrays and the values of their other
//! arguments. Those make up the call's [`key`]. When a key is seen again, the call is [recorded](recorder) as a [`plan`] of
//! allocations, launches and copies, and later calls with that key only repeat the plan. A call that depends on anything
//! else, such as the contents of an array, gets no plan and always runs as written.

mod key;
mod plan;
pub mod recorder;

use std::hash::BuildHasher;
use std::sync::Arc;

use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::exit::Inside;
use key::Key;
use plan::Plan;
pub use plan::Step;

/// The most keys that are remembered. Beyond it all are forgotten, and those still in use are soon recorded again.
const KEPT_KEYS: usize = 4096;

struct Entry {
    /// None if the call cannot be replayed.
    plan: Option<Plan>,
    /// The objects whose addresses are in the key, so that no others get those addresses.
    _identities: Vec<Py<PyAny>>,
}

struct Calls {
    /// The hashes of the keys that have been seen once. A number that changes at each call never costs a recording.
    seen: FxHashSet<u64>,
    recorded: FxHashMap<Box<[u64]>, Arc<Entry>>,
}

static CALLS: Mutex<Calls> =
    Mutex::new(Calls { seen: FxHashSet::with_hasher(FxBuildHasher), recorded: FxHashMap::with_hasher(FxBuildHasher) });

/// Gives `function(*args, **keywords)`. The function must be one of the package's own.
#[pyfunction]
#[pyo3(signature = (function, args, keywords=None, /))]
pub fn replay<'py>(
    function: &Bound<'py, PyAny>,
    args: &Bound<'py, PyTuple>,
    keywords: Option<&Bound<'py, PyDict>>,
) -> PyResult<Bound<'py, PyAny>> {
    let _inside = Inside::enter(function.py());
    let (py, call, mut key) = (function.py(), || function.call(args, keywords), Key::default());
    if !key.add_call(function, args, keywords)? {
        return call();
    }
    let known = CALLS.lock().recorded.get(&key.words[..]).cloned();
    match known.as_ref().map(|entry| &entry.plan) {
        Some(Some(plan)) if let Some(result) = plan.run(py, &key.arrays)? => return Ok(result),
        Some(None) => return call(),
        // The plan's device has been lost, so the call is recorded anew.
        Some(Some(_)) => {}
        None if is_first_sight(&key) => return call(),
        None => {}
    }
    if recorder::is_recording() {
        return call();
    }
    let (result, plan) = recorder::record(&key.arrays, call)?;
    keep(key, plan);
    Ok(result)
}

fn is_first_sight(key: &Key) -> bool {
    let seen = &mut CALLS.lock().seen;
    if seen.len() == KEPT_KEYS {
        seen.clear();
    }
    seen.insert(FxBuildHasher.hash_one(&key.words[..]))
}

fn keep(key: Key, plan: Option<Plan>) {
    if CALLS.lock().recorded.len() >= KEPT_KEYS {
        forget_replays();
    }
    let entry = Entry { plan, _identities: key.identities.into_iter().map(Bound::unbind).collect() };
    // Dropping an entry may run Python code, so it happens after the lock is released.
    let _replaced = CALLS.lock().recorded.insert(key.words[..].into(), Arc::new(entry));
}

/// Drops every plan, so that each function runs as written again.
#[pyfunction]
pub fn forget_replays() {
    let _dropped = std::mem::take(&mut CALLS.lock().recorded);
}

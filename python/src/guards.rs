//! What a kernel read from Python when it was compiled, to be compared with today's values at each launch.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

use crate::hook;
use crate::types::number;

/// An entry of a dictionary, or else an attribute.
pub struct Guard {
    holder: Py<PyAny>,
    name: Py<PyString>,
    is_entry: bool,
    /// None if there was no such name. What can change in place is a copy.
    expected: Option<Py<PyAny>>,
}

impl Guard {
    /// Takes the holder, the name, whether it is an entry, and a tuple of the value if there was one.
    pub fn new(recorded: &Bound<PyAny>) -> PyResult<Guard> {
        let (holder, name, is_entry, expected): (_, Bound<PyString>, _, Vec<_>) = recorded.extract()?;
        Ok(Guard {
            holder,
            name: PyString::intern(recorded.py(), name.to_str()?).unbind(),
            is_entry,
            expected: expected.into_iter().next(),
        })
    }

    pub fn holds(&self, py: Python) -> PyResult<bool> {
        let (holder, name) = (self.holder.bind(py), self.name.bind(py));
        let current = if self.is_entry { holder.cast::<PyDict>()?.get_item(name)? } else { holder.getattr(name).ok() };
        match (current, &self.expected) {
            (Some(current), Some(expected)) => is_same(&current, expected.bind(py)),
            (current, expected) => Ok(current.is_none() && expected.is_none()),
        }
    }

    pub fn objects(&self) -> impl Iterator<Item = &Py<PyAny>> {
        [&self.holder].into_iter().chain(&self.expected)
    }
}

/// Whether a kernel that was compiled with one value is right for the other.
pub fn is_same(current: &Bound<PyAny>, expected: &Bound<PyAny>) -> PyResult<bool> {
    if current.is(expected) {
        return Ok(true);
    }
    match number(expected)? {
        Some(expected) => Ok(number(current)? == Some(expected)),
        None => hook(current.py(), "_capture", "is_same")?.call1((current, expected))?.is_truthy(),
    }
}

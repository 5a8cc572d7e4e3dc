//! What a kernel read from Python when it was compiled, to be compared with today's values at each launch.

use pyo3::exceptions::PyRuntimeError;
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
    /// Whether any number of the same type will do.
    is_input: bool,
}

impl Guard {
    pub fn new(recorded: &Bound<PyAny>) -> PyResult<Guard> {
        let (holder, name, is_entry, expected, is_input): (_, Bound<PyString>, _, Vec<_>, _) = recorded.extract()?;
        let name = PyString::intern(recorded.py(), name.to_str()?).unbind();
        Ok(Guard { holder, name, is_entry, expected: expected.into_iter().next(), is_input })
    }

    fn current<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let (holder, name) = (self.holder.bind(py), self.name.bind(py));
        if self.is_entry { holder.cast::<PyDict>()?.get_item(name) } else { Ok(holder.getattr(name).ok()) }
    }

    pub fn holds(&self, py: Python) -> PyResult<bool> {
        let type_of = |value: &Bound<PyAny>| PyResult::Ok(number(value)?.map(|number| number.0));
        match (self.current(py)?, &self.expected) {
            (Some(current), Some(expected)) if self.is_input => Ok(type_of(&current)? == type_of(expected.bind(py))?),
            (Some(current), Some(expected)) => is_same(&current, expected.bind(py)),
            (current, expected) => Ok(current.is_none() && expected.is_none()),
        }
    }

    /// The bits of today's value, for a guard that is an input.
    pub fn bits(&self, py: Python) -> PyResult<[u64; 2]> {
        let found = self.current(py)?.map(|value| number(&value)).transpose()?.flatten();
        found
            .map(|number| number.1)
            .ok_or_else(|| PyRuntimeError::new_err(format!("`{}` changed its type during a launch", self.name)))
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
        None => hook(current.py(), "_values", "is_same")?.call1((current, expected))?.is_truthy(),
    }
}

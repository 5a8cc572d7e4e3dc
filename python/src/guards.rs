//! What a kernel read from Python when it was compiled, to be compared with today's values at each launch.

use pyo3::exceptions::{PyException, PyRuntimeError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

use crate::hook;
use crate::types::number;

/// An object that a kernel was compiled for. Where Python allows it, the kernel does not keep the object alive.
pub enum Held {
    Strong(Py<PyAny>),
    /// A weak reference.
    Weak(Py<PyAny>),
}

impl Held {
    pub fn new(object: Bound<PyAny>, kernel: &Bound<PyAny>) -> PyResult<Held> {
        let weak = hook(object.py(), "_values", "weakly")?.call1((&object, kernel))?;
        Ok(if weak.is_none() { Held::Strong(object.unbind()) } else { Held::Weak(weak.unbind()) })
    }

    /// None if the object has died.
    pub fn get<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyAny>> {
        match self {
            Held::Strong(object) => Some(object.bind(py).clone()),
            Held::Weak(reference) => reference.bind(py).call0().ok().filter(|object| !object.is_none()),
        }
    }

    /// Whether a kernel that was compiled with this object is right for another.
    pub fn is_same(&self, current: &Bound<PyAny>) -> PyResult<bool> {
        self.get(current.py()).map_or(Ok(false), |expected| is_same(current, &expected))
    }

    /// What this itself refers to.
    pub fn reference(&self) -> &Py<PyAny> {
        let (Held::Strong(reference) | Held::Weak(reference)) = self;
        reference
    }
}

/// An entry of a dictionary, or else an attribute.
pub struct Guard {
    holder: Held,
    name: Py<PyString>,
    is_entry: bool,
    /// None if there was no such name. What can change in place is a copy.
    expected: Option<Held>,
    /// Whether any number of the same type will do.
    is_input: bool,
}

impl Guard {
    pub fn new(recorded: &Bound<PyAny>, kernel: &Bound<PyAny>) -> PyResult<Guard> {
        let (holder, name, is_entry, expected, is_input): (_, Bound<PyString>, _, Vec<_>, _) = recorded.extract()?;
        let name = PyString::intern(recorded.py(), name.to_str()?).unbind();
        let expected = expected.into_iter().next().map(|value| Held::new(value, kernel)).transpose()?;
        Ok(Guard { holder: Held::new(holder, kernel)?, name, is_entry, expected, is_input })
    }

    /// None if there is no such name, or reading it fails.
    pub fn current<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let (Some(holder), name) = (self.holder.get(py), self.name.bind(py)) else { return Ok(None) };
        if self.is_entry {
            return holder.cast::<PyDict>()?.get_item(name);
        }
        match holder.getattr(name) {
            // A property runs Python code, in which Ctrl-C may arrive.
            Err(error) if !error.is_instance_of::<PyException>(py) => Err(error),
            found => Ok(found.ok()),
        }
    }

    pub fn holds(&self, py: Python) -> PyResult<bool> {
        let type_of = |value: &Bound<PyAny>| PyResult::Ok(number(value)?.map(|number| number.0));
        match (self.current(py)?, &self.expected) {
            (Some(current), Some(expected)) if self.is_input => {
                Ok(type_of(&current)? == type_of(expected.reference().bind(py))?)
            }
            (Some(current), Some(expected)) => expected.is_same(&current),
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

    pub fn held(&self) -> impl Iterator<Item = &Held> {
        [&self.holder].into_iter().chain(&self.expected)
    }
}

fn is_same(current: &Bound<PyAny>, expected: &Bound<PyAny>) -> PyResult<bool> {
    if current.is(expected) {
        return Ok(true);
    }
    match number(expected)? {
        Some(expected) => Ok(number(current)? == Some(expected)),
        None => hook(current.py(), "_values", "is_same")?.call1((current, expected))?.is_truthy(),
    }
}

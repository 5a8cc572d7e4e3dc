//! Guards: the values that a kernel read from Python when it was compiled, which each launch checks are unchanged.

use pyo3::exceptions::{PyException, PyRuntimeError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

use crate::callbacks::callbacks;
use crate::types::number;

/// An object that a kernel was compiled for. Where Python allows it, the kernel does not keep the object alive.
pub enum Held {
    Strong(Py<PyAny>),
    /// A weak reference.
    Weak(Py<PyAny>),
}

impl Held {
    pub fn new(object: Bound<PyAny>, kernel: &Bound<PyAny>) -> PyResult<Held> {
        let weak = callbacks()?.weak_reference.bind(object.py()).call1((&object, kernel))?;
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

    /// The object if it is held strongly, and otherwise the weak reference to it.
    pub fn reference(&self) -> &Py<PyAny> {
        let (Held::Strong(reference) | Held::Weak(reference)) = self;
        reference
    }
}

/// A dictionary entry or an attribute that was read during compilation, as the package records it.
#[pyclass(frozen, new = "from_fields", module = "lapilli._native")]
pub struct Read {
    holder: Py<PyAny>,
    name: String,
    is_entry: bool,
    exists: bool,
    value: Py<PyAny>,
    is_input: bool,
}

/// Repeats a [`Read`] at each launch, to check that it would still give the same value.
pub struct Guard {
    holder: Held,
    name: Py<PyString>,
    /// Whether `holder` is a dictionary and `name` its key. Otherwise `name` is an attribute.
    is_entry: bool,
    /// This is None if there was no such name, and a copy if the value can change in place.
    expected: Option<Held>,
    /// Whether the value is passed with each launch, so that any number of the same type will do.
    is_input: bool,
}

impl Guard {
    pub fn new(read: &Read, kernel: &Bound<PyAny>) -> PyResult<Guard> {
        let hold = |object: &Py<PyAny>| Held::new(object.bind(kernel.py()).clone(), kernel);
        let name = PyString::intern(kernel.py(), &read.name).unbind();
        let expected = read.exists.then(|| hold(&read.value)).transpose()?;
        Ok(Guard { holder: hold(&read.holder)?, name, is_entry: read.is_entry, expected, is_input: read.is_input })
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

    /// The bits of the current value, for a guard that is an input.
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
        None => callbacks()?.is_same.bind(current.py()).call1((current, expected))?.is_truthy(),
    }
}

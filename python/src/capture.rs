//! Implements the compiler's [`Environment`] by asking the package's `Capture`, which records each answer as a guard.

use std::sync::Arc;

use lapilli_compiler::host::{ConstantExpr, Environment, FunctionInfo, HostValue, TupleClass};
use lapilli_compiler::ir::Handle;
use lapilli_compiler::ir::dtype::Scalar;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyList, PyTuple};

use crate::described;
use crate::exit::Inside;
use crate::types::{class_of, dtype_of, scalar_class, to_python};

pub struct Capture {
    pub object: Py<PyAny>,
    /// The first exception from Python. The compiler is told only that there was no answer.
    pub failure: Option<PyErr>,
}

impl Capture {
    pub fn constant_argument(&self, value: &Bound<PyAny>) -> PyResult<HostValue> {
        host_value(&self.object.bind(value.py()).call_method1("argument", (value,))?)
    }

    pub fn tuple_class(&self, kind: &Bound<PyAny>) -> PyResult<Arc<TupleClass>> {
        let class = self.object.bind(kind.py()).call_method1("tuple_argument", (kind,))?;
        Ok(class.cast::<described::TupleClass>()?.get().0.clone())
    }

    /// Runs Python code from the compiler's thread. Returns None if it raises, or if Python is exiting.
    fn ask<T>(&mut self, question: impl for<'py> FnOnce(&Bound<'py, PyAny>) -> PyResult<T>) -> Option<T> {
        // An interrupted compilation may still be running as Python exits.
        let _inside = Inside::try_enter()?;
        Python::try_attach(|py| question(self.object.bind(py)))?.map_err(|error| self.failure.get_or_insert(error)).ok()
    }

    fn ask_value(&mut self, method: &str, holder: Handle, name: &str) -> Option<HostValue> {
        self.ask(|capture| optional_value(&capture.call_method1(method, (holder.0, name))?))?
    }

    fn ask_names(&mut self, method: &str, holder: Handle) -> Vec<String> {
        self.ask(|capture| capture.call_method1(method, (holder.0,))?.extract()).unwrap_or_default()
    }
}

fn host_value(answer: &Bound<PyAny>) -> PyResult<HostValue> {
    answer.cast::<described::Value>()?.get().to_host(answer.py())
}

fn optional_value(answer: &Bound<PyAny>) -> PyResult<Option<HostValue>> {
    (!answer.is_none()).then(|| host_value(answer)).transpose()
}

/// The Python object for a constant that the compiler hands back.
fn python_value<'py>(capture: &Bound<'py, PyAny>, value: &HostValue) -> PyResult<Bound<'py, PyAny>> {
    let py = capture.py();
    match value {
        HostValue::None => Ok(py.None().into_bound(py)),
        HostValue::Number(ty, bits) => to_python(py, *ty, *bits),
        HostValue::Str(text) => text.into_bound_py_any(py),
        HostValue::Tuple(items, class) => {
            let items = items.iter().map(|item| python_value(capture, item)).collect::<PyResult<Vec<_>>>()?;
            if class.is_list() {
                PyList::new(py, items)?.into_bound_py_any(py)
            } else {
                PyTuple::new(py, items)?.into_bound_py_any(py)
            }
        }
        HostValue::DType(element) => dtype_of(py, element),
        HostValue::ScalarType(dtype) => scalar_class(py, *dtype),
        HostValue::Builtin(name) => py.import("builtins")?.getattr(name.trim_start_matches("builtins.")),
        HostValue::Object { handle, .. } => capture.call_method1("object", (handle.0,)),
        other => Err(PyValueError::new_err(format!("{other:?} has no Python object"))),
    }
}

/// The nested tuples that `lapilli._language.constants.evaluate` takes.
fn constant_tree<'py>(capture: &Bound<'py, PyAny>, expression: &ConstantExpr) -> PyResult<Bound<'py, PyAny>> {
    let py = capture.py();
    match expression {
        ConstantExpr::Integer(digits) => ("value", py.get_type::<PyInt>().call1((digits,))?).into_bound_py_any(py),
        ConstantExpr::Value(value) => ("value", python_value(capture, value)?).into_bound_py_any(py),
        ConstantExpr::Name(name) => ("name", &**name).into_bound_py_any(py),
        ConstantExpr::Attribute(base, name) => {
            ("attribute", constant_tree(capture, base)?, &**name).into_bound_py_any(py)
        }
        ConstantExpr::Operation(operator, operands) => {
            let operands = operands.iter().map(|operand| constant_tree(capture, operand));
            (*operator, operands.collect::<PyResult<Vec<_>>>()?).into_bound_py_any(py)
        }
    }
}

impl Environment for Capture {
    fn function(&mut self, function: Handle) -> Result<FunctionInfo, String> {
        let answer = self.ask(|capture| {
            let info = capture.call_method1("function", (function.0,))?;
            match info.cast::<described::FunctionInfo>() {
                Ok(info) => info.get().to_host(capture.py()).map(Ok),
                Err(_) => info.extract().map(Err),
            }
        });
        answer.unwrap_or(Err(String::new()))
    }

    fn global(&mut self, function: Handle, name: &str) -> Option<HostValue> {
        self.ask_value("variable", function, name)
    }

    fn attribute(&mut self, object: Handle, name: &str) -> Option<HostValue> {
        self.ask_value("attribute", object, name)
    }

    fn member(&mut self, class: Handle, name: &str) -> Option<HostValue> {
        self.ask_value("member", class, name)
    }

    fn global_names(&mut self, function: Handle) -> Vec<String> {
        self.ask_names("variable_names", function)
    }

    fn attribute_names(&mut self, object: Handle) -> Vec<String> {
        self.ask_names("attribute_names", object)
    }

    fn dynamic_shared_bytes(&mut self) -> u32 {
        self.ask(|capture| capture.call_method0("dynamic_shared_bytes")?.extract()).unwrap_or(0)
    }

    fn library(&mut self, name: &str) -> Option<Handle> {
        self.ask(|capture| capture.call_method1("library", (name,))?.extract::<Option<u32>>()).flatten().map(Handle)
    }

    fn constant(&mut self, function: Handle, expression: &ConstantExpr) -> Option<HostValue> {
        self.ask(|capture| {
            optional_value(&capture.call_method1("constant", (function.0, constant_tree(capture, expression)?))?)
        })?
    }

    fn operate(&mut self, operator: &str, operands: &[HostValue]) -> Result<HostValue, String> {
        let answer = self.ask(|capture| {
            let operands =
                operands.iter().map(|operand| python_value(capture, operand)).collect::<PyResult<Vec<_>>>()?;
            let result = capture.call_method1("operate", (operator, operands))?;
            result.extract::<String>().map_or_else(|_| host_value(&result).map(Ok), |problem| Ok(Err(problem)))
        });
        answer.unwrap_or(Err(String::new()))
    }

    fn format_problem(&mut self, ty: Scalar, spec: &str) -> Option<String> {
        self.ask(|capture| {
            let formatted = class_of(capture.py(), ty)?.call0()?.call_method1("__format__", (spec,));
            Ok(formatted.err().map(|problem| problem.value(capture.py()).to_string()))
        })?
    }
}

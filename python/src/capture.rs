//! Answers the compiler's questions about Python, through `lapilli._capture.Capture`, which records each answer.

use std::sync::Arc;

use lapilli_compiler::host::{
    ArgumentType, ArrayType, ConstantExpr, EnumClass, Environment, FunctionInfo, HostValue, Member, OptionChanges,
    Role, TupleClass,
};
use lapilli_compiler::ir::Handle;
use lapilli_compiler::ir::dtype::{Element, Scalar};
use lapilli_compiler::source::Source;
use pyo3::IntoPyObjectExt;
use pyo3::call::PyCallArgs;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyList, PyTuple};

use crate::array::Array;
use crate::exit::Inside;
use crate::types::{class_of, dtype_of, element, number, to_python};

pub struct Capture {
    pub object: Py<PyAny>,
    /// The first exception from Python. The compiler is told only that there was no answer.
    pub failure: Option<PyErr>,
}

impl Capture {
    pub fn constant_argument(&self, value: &Bound<PyAny>) -> PyResult<HostValue> {
        host_value(&self.object.bind(value.py()).call_method1("argument", (value,))?)
    }

    pub fn tuple_class(&self, tuple: &Bound<PyAny>) -> PyResult<Arc<TupleClass>> {
        tuple_class(&self.object.bind(tuple.py()).call_method1("tuple_argument", (tuple,))?)
    }

    fn ask<T>(&mut self, question: impl for<'py> FnOnce(&Bound<'py, PyAny>) -> PyResult<T>) -> Option<T> {
        // An interrupted compilation may still be running as Python exits.
        let _inside = Inside::try_enter()?;
        Python::try_attach(|py| question(self.object.bind(py)))?.map_err(|error| self.failure.get_or_insert(error)).ok()
    }

    fn ask_value(&mut self, method: &str, holder: Handle, name: &str) -> Option<HostValue> {
        self.ask(|capture| optional(capture, method, (holder.0, name))?.as_ref().map(host_value).transpose()).flatten()
    }

    fn ask_names(&mut self, method: &str, holder: Handle) -> Vec<String> {
        self.ask(|capture| capture.call_method1(method, (holder.0,))?.extract()).unwrap_or_default()
    }
}

fn optional<'py>(
    capture: &Bound<'py, PyAny>,
    method: &str,
    args: impl PyCallArgs<'py>,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    Ok(Some(capture.call_method1(method, args)?).filter(|answer| !answer.is_none()))
}

fn each<T>(items: &Bound<PyAny>, convert: impl Fn(&Bound<PyAny>) -> PyResult<T>) -> PyResult<Vec<T>> {
    items.try_iter()?.map(|item| convert(&item?)).collect()
}

fn malformed(value: &Bound<PyAny>) -> PyErr {
    PyValueError::new_err(format!("{value} does not describe a value"))
}

/// Reads one of the tagged tuples that `Capture.describe` makes.
fn host_value(described: &Bound<PyAny>) -> PyResult<HostValue> {
    let part = |index: usize| described.get_item(index);
    let handle = || PyResult::Ok(Handle(part(1)?.extract()?));
    Ok(match part(0)?.extract()? {
        "none" => HostValue::None,
        "ellipsis" => HostValue::Ellipsis,
        "number" => {
            number(&part(1)?)?.map(|(ty, bits)| HostValue::Number(ty, bits)).ok_or_else(|| malformed(described))?
        }
        "changing" => {
            HostValue::Changing(part(1)?.extract()?, number(&part(2)?)?.ok_or_else(|| malformed(described))?.0)
        }
        "str" => HostValue::Str(part(1)?.extract()?),
        "huge" => HostValue::Huge(part(1)?.extract()?),
        "tuple" => HostValue::Tuple(each(&part(1)?, host_value)?, tuple_class(&part(2)?)?),
        "scalar type" => match element(&part(1)?)? {
            Element::Number(dtype) => HostValue::ScalarType(dtype),
            Element::Record(_) => return Err(malformed(described)),
        },
        "range" => HostValue::Range(part(1)?.extract()?, part(2)?.extract()?, part(3)?.extract()?),
        "slice" => HostValue::Slice(Box::new([host_value(&part(1)?)?, host_value(&part(2)?)?, host_value(&part(3)?)?])),
        "dtype" => HostValue::DType(element(&part(1)?)?),
        "function" => HostValue::Function(handle()?),
        "method" => HostValue::Method(handle()?, Box::new(host_value(&part(2)?)?)),
        "builtin" => HostValue::Builtin(part(1)?.extract()?),
        "exception" => HostValue::Exception(handle()?),
        "member" => HostValue::Member(
            EnumClass { handle: handle()?, name: part(2)?.extract()?, is_integer: part(3)?.extract()? },
            Member { code: part(4)?.extract()?, handle: Handle(part(5)?.extract()?) },
        ),
        "array" => {
            let array = part(2)?.cast_into::<Array>()?;
            HostValue::Array {
                slot: part(1)?.extract()?,
                ty: array.get().known.ty.clone(),
                shape: array.get().elements.shape.to_vec(),
            }
        }
        "object" => HostValue::Object { handle: handle()?, description: part(2)?.extract()? },
        _ => return Err(malformed(described)),
    })
}

fn tuple_class(described: &Bound<PyAny>) -> PyResult<Arc<TupleClass>> {
    let (is_list, name, fields, overrides) = described.extract()?;
    Ok(Arc::new(TupleClass { is_list, name, fields, overrides }))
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
            if class.is_list {
                PyList::new(py, items)?.into_bound_py_any(py)
            } else {
                PyTuple::new(py, items)?.into_bound_py_any(py)
            }
        }
        HostValue::DType(element) => dtype_of(py, element),
        HostValue::ScalarType(dtype) => py.import("numpy")?.getattr(dtype.name()),
        HostValue::Builtin(name) => py.import("builtins")?.getattr(name.trim_start_matches("builtins.")),
        HostValue::Object { handle, .. } => capture.call_method1("object", (handle.0,)),
        other => Err(PyValueError::new_err(format!("{other:?} has no Python object"))),
    }
}

/// The nested tuples that `lapilli._constants.evaluate` takes.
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

/// Reads one type of a declared signature: a tag, a number of dimensions and a value or dtype.
fn declared_type(described: &Bound<PyAny>) -> PyResult<ArgumentType> {
    let (tag, ndim, example): (String, u8, Bound<PyAny>) = described.extract()?;
    Ok(match &*tag {
        "item" => ArgumentType::Item(ndim),
        "nd_item" => ArgumentType::NdItem(ndim),
        "array" => ArgumentType::Array(ArrayType { element: element(&example)?, ndim, writable: true, alignment: 1 }),
        _ => ArgumentType::Number(number(&example)?.ok_or_else(|| malformed(described))?.0),
    })
}

fn function_info(info: &Bound<PyAny>) -> PyResult<FunctionInfo> {
    let (source, options) = (info.getattr("source")?, info.getattr("options")?);
    let flag = |name: &str| options.call_method1("get", (name,))?.extract();
    Ok(FunctionInfo {
        source: Arc::new(Source {
            function: source.getattr("function")?.extract()?,
            file: source.getattr("label")?.extract()?,
            first_line: source.getattr("first_line")?.extract()?,
            text: source.getattr("text")?.extract()?,
            lambda: source.getattr("lambda_bytes")?.extract()?,
        }),
        defaults: each(&info.getattr("defaults")?, |default| {
            Ok((default.get_item(0)?.extract()?, host_value(&default.get_item(1)?)?))
        })?,
        options: OptionChanges {
            debug: flag("debug")?,
            inline_threshold: options.call_method1("get", ("inline_threshold",))?.extract()?,
            boundscheck: flag("boundscheck")?,
            fastmath: flag("fastmath")?,
            fma: flag("fma")?,
        },
        role: match info.getattr("role")?.extract()? {
            "kernel" => Role::Kernel,
            "library" => Role::Library,
            _ => Role::Helper,
        },
        signatures: each(&info.getattr("signatures")?, |signature| each(signature, declared_type))?,
    })
}

impl Environment for Capture {
    fn function(&mut self, function: Handle) -> Result<FunctionInfo, String> {
        let answer = self.ask(|capture| {
            let info = capture.call_method1("function", (function.0,))?;
            info.extract::<String>().map_or_else(|_| function_info(&info).map(Ok), |problem| Ok(Err(problem)))
        });
        answer.unwrap_or(Err(String::new()))
    }

    fn global(&mut self, function: Handle, name: &str) -> Option<HostValue> {
        self.ask_value("variable", function, name)
    }

    fn attribute(&mut self, object: Handle, name: &str) -> Option<HostValue> {
        self.ask_value("attribute", object, name)
    }

    fn global_names(&mut self, function: Handle) -> Vec<String> {
        self.ask_names("variable_names", function)
    }

    fn attribute_names(&mut self, object: Handle) -> Vec<String> {
        self.ask_names("attribute_names", object)
    }

    fn library(&mut self, name: &str) -> Option<Handle> {
        self.ask(|capture| capture.call_method1("library", (name,))?.extract::<Option<u32>>()).flatten().map(Handle)
    }

    fn constant(&mut self, function: Handle, expression: &ConstantExpr) -> Option<HostValue> {
        self.ask(|capture| {
            optional(capture, "constant", (function.0, constant_tree(capture, expression)?))?
                .as_ref()
                .map(host_value)
                .transpose()
        })
        .flatten()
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

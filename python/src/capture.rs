//! Answers the compiler's questions about Python, through `lapilli._capture.Capture`, which records each answer.

use std::sync::Arc;

use lapilli_compiler::dtype::Scalar;
use lapilli_compiler::host::{
    ArgumentType, ArrayType, Environment, FunctionInfo, Handle, HostValue, OptionChanges, Role,
};
use lapilli_compiler::source::Source;
use pyo3::call::PyCallArgs;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::array::Array;
use crate::types::{class_of, element, number};

pub struct Capture {
    pub object: Py<PyAny>,
    /// The first exception from Python. The compiler is told only that there was no answer.
    pub failure: Option<PyErr>,
}

impl Capture {
    pub fn constant_argument(&self, value: &Bound<PyAny>) -> PyResult<HostValue> {
        host_value(&self.object.bind(value.py()).call_method1("argument", (value,))?)
    }

    fn ask<T>(&mut self, question: impl for<'py> FnOnce(&Bound<'py, PyAny>) -> PyResult<T>) -> Option<T> {
        Python::attach(|py| question(self.object.bind(py))).map_err(|error| self.failure.get_or_insert(error)).ok()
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
        "tuple" => HostValue::Tuple(each(&part(1)?, host_value)?, part(2)?.extract()?),
        "range" => HostValue::Range(part(1)?.extract()?, part(2)?.extract()?, part(3)?.extract()?),
        "slice" => HostValue::Slice(Box::new([host_value(&part(1)?)?, host_value(&part(2)?)?, host_value(&part(3)?)?])),
        "dtype" => HostValue::DType(element(&part(1)?)?),
        "function" => HostValue::Function(handle()?),
        "method" => HostValue::Method(handle()?, Box::new(host_value(&part(2)?)?)),
        "builtin" => HostValue::Builtin(part(1)?.extract()?),
        "exception" => HostValue::Exception(handle()?),
        "member" => {
            let values = Some(part(3)?)
                .filter(|values| !values.is_none())
                .map(|values| each(&values, host_value))
                .transpose()?;
            HostValue::Member { class: handle()?, name: part(2)?.extract()?, values, code: part(4)?.extract()? }
        }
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

    fn format_problem(&mut self, ty: Scalar, spec: &str) -> Option<String> {
        self.ask(|capture| {
            let formatted = class_of(capture.py(), ty)?.call0()?.call_method1("__format__", (spec,));
            Ok(formatted.err().map(|problem| problem.value(capture.py()).to_string()))
        })?
    }
}

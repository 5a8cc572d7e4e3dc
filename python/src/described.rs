//! The objects with which the package describes values and functions to the compiler.
//!
//! Each is converted only when the compiler asks for it, so a value that it cannot take does no harm until it is used.

use std::sync::Arc;

use lapilli_compiler::host::{
    self, ArgumentType, ArrayType, ClassKind, EnumClass, FieldInit, HostValue, Member, OptionChanges, Role,
};
use lapilli_compiler::ir::Handle;
use lapilli_compiler::ir::dtype::{Element, Scalar};
use lapilli_compiler::source::Source;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::array::Array;
use crate::types::{element, number};

/// A value that is known at compile time. See [`HostValue`] for the meaning of each kind.
#[pyclass(frozen, module = "lapilli._native")]
pub enum Value {
    Nothing {},
    Ellipsis {},
    Number {
        value: Py<PyAny>,
    },
    Changing {
        slot: u16,
        value: Py<PyAny>,
    },
    Str {
        text: Py<PyAny>,
    },
    Huge {
        nearest: f64,
    },
    Tuple {
        items: Vec<Py<Value>>,
        kind: Py<TupleClass>,
    },
    Range {
        range: Py<PyAny>,
    },
    Slice {
        start: Py<Value>,
        stop: Py<Value>,
        step: Py<Value>,
    },
    DType {
        dtype: Py<PyAny>,
    },
    ScalarType {
        dtype: Py<PyAny>,
    },
    Function {
        handle: u32,
    },
    Method {
        handle: u32,
        receiver: Py<Value>,
    },
    Unbound {
        function: u32,
        is_property: bool,
    },
    /// For each field: whether it is given by position and by keyword, its default, and whether that is a factory.
    Constructor {
        kind: Py<TupleClass>,
        fields: Vec<(bool, bool, Option<Py<Value>>, bool)>,
    },
    Builtin {
        name: String,
    },
    Exception {
        handle: u32,
    },
    Member {
        class_handle: u32,
        class_name: String,
        is_integer: bool,
        code: i64,
        handle: u32,
    },
    Array {
        slot: u16,
        array: Py<Array>,
        contents: Option<Vec<u8>>,
    },
    Object {
        handle: u32,
        description: String,
    },
}

fn required_number(value: &Bound<PyAny>) -> PyResult<(Scalar, [u64; 2])> {
    number(value)?.ok_or_else(|| PyValueError::new_err(format!("{value} is not a number that a kernel can have")))
}

impl Value {
    pub fn to_host(&self, py: Python) -> PyResult<HostValue> {
        let inner = |value: &Py<Value>| value.get().to_host(py);
        Ok(match self {
            Value::Nothing {} => HostValue::None,
            Value::Ellipsis {} => HostValue::Ellipsis,
            Value::Number { value } => required_number(value.bind(py)).map(|(ty, bits)| HostValue::Number(ty, bits))?,
            Value::Changing { slot, value } => HostValue::Changing(*slot, required_number(value.bind(py))?.0),
            Value::Str { text } => HostValue::Str(text.extract(py)?),
            Value::Huge { nearest } => HostValue::Huge(*nearest),
            Value::Tuple { items, kind } => {
                HostValue::Tuple(items.iter().map(inner).collect::<PyResult<_>>()?, kind.get().0.clone())
            }
            Value::Range { range } => {
                let bound = |name| range.getattr(py, name)?.extract(py);
                HostValue::Range(bound("start")?, bound("stop")?, bound("step")?)
            }
            Value::Slice { start, stop, step } => HostValue::Slice([inner(start)?, inner(stop)?, inner(step)?].into()),
            Value::DType { dtype } => HostValue::DType(element(dtype.bind(py))?),
            Value::ScalarType { dtype } => match element(dtype.bind(py))? {
                Element::Number(dtype) => HostValue::ScalarType(dtype),
                Element::Record(_) => return Err(PyValueError::new_err("a record is not a scalar type")),
            },
            Value::Function { handle } => HostValue::Function(Handle(*handle)),
            Value::Method { handle, receiver } => HostValue::Method(Handle(*handle), Box::new(inner(receiver)?)),
            &Value::Unbound { function, is_property } => HostValue::Unbound { function: Handle(function), is_property },
            Value::Constructor { kind, fields } => {
                let field =
                    |&(is_positional, is_keyword, ref default, is_factory): &(bool, bool, Option<Py<Value>>, bool)| {
                        Ok(FieldInit {
                            is_positional,
                            is_keyword,
                            default: default.as_ref().map(inner).transpose()?,
                            is_factory,
                        })
                    };
                HostValue::Constructor(kind.get().0.clone(), fields.iter().map(field).collect::<PyResult<_>>()?)
            }
            Value::Builtin { name } => HostValue::Builtin(name.clone()),
            Value::Exception { handle } => HostValue::Exception(Handle(*handle)),
            Value::Member { class_handle, class_name, is_integer, code, handle } => HostValue::Member(
                EnumClass { handle: Handle(*class_handle), name: class_name.clone(), is_integer: *is_integer },
                Member { code: *code, handle: Handle(*handle) },
            ),
            Value::Array { slot, array, contents } => {
                let Array { known, elements, .. } = array.get();
                let contents = contents.as_deref().map(|bytes| (elements.strides.to_vec(), bytes.into()));
                HostValue::Array { slot: *slot, ty: known.ty.clone(), shape: elements.shape.to_vec(), contents }
            }
            Value::Object { handle, description } => {
                HostValue::Object { handle: Handle(*handle), description: description.clone() }
            }
        })
    }
}

#[pyclass(frozen, module = "lapilli._native")]
pub struct TupleClass(pub Arc<host::TupleClass>);

#[pymethods]
impl TupleClass {
    /// `kind` is "tuple", "list", "frozen" or "mutable".
    #[new]
    fn new(kind: &str, handle: Option<u32>, name: String, fields: Vec<String>) -> TupleClass {
        let kind = match kind {
            "list" => ClassKind::List,
            "frozen" => ClassKind::Frozen,
            "mutable" => ClassKind::Mutable,
            _ => ClassKind::Tuple,
        };
        TupleClass(Arc::new(host::TupleClass { kind, handle: handle.map(Handle), name, fields }))
    }
}

/// The type of one parameter in a declared signature.
#[pyclass(frozen, module = "lapilli._native")]
pub enum DeclaredType {
    Item { ndim: u8 },
    NdItem { ndim: u8 },
    Array { ndim: u8, dtype: Py<PyAny> },
    Number { example: Py<PyAny> },
}

impl DeclaredType {
    fn to_host(&self, py: Python) -> PyResult<ArgumentType> {
        Ok(match *self {
            DeclaredType::Item { ndim } => ArgumentType::Item(ndim),
            DeclaredType::NdItem { ndim } => ArgumentType::NdItem(ndim),
            DeclaredType::Array { ndim, ref dtype } => {
                ArgumentType::Array(ArrayType { element: element(dtype.bind(py))?, ndim, writable: true, alignment: 1 })
            }
            DeclaredType::Number { ref example } => ArgumentType::Number(required_number(example.bind(py))?.0),
        })
    }
}

/// A function for the compiler to type. It is a device function unless it is marked as a kernel or as the library's.
#[pyclass(frozen, new = "from_fields", module = "lapilli._native")]
pub struct FunctionInfo {
    source: Py<PyAny>,
    defaults: Py<PyDict>,
    options: Py<PyDict>,
    signatures: Vec<Vec<Py<DeclaredType>>>,
    is_kernel: bool,
    is_library: bool,
}

impl FunctionInfo {
    pub fn to_host(&self, py: Python) -> PyResult<host::FunctionInfo> {
        let (source, option) = (self.source.bind(py), |name| self.options.bind(py).call_method1("get", (name,)));
        let default = |(name, value): (Bound<PyAny>, Bound<PyAny>)| {
            PyResult::Ok((name.extract()?, value.cast::<Value>()?.get().to_host(py)?))
        };
        let signature = |types: &Vec<Py<DeclaredType>>| types.iter().map(|ty| ty.get().to_host(py)).collect();
        Ok(host::FunctionInfo {
            source: Arc::new(Source {
                function: source.getattr("function")?.extract()?,
                file: source.getattr("label")?.extract()?,
                first_line: source.getattr("first_line")?.extract()?,
                text: source.getattr("text")?.extract()?,
                lambda: source.getattr("lambda_bytes")?.extract()?,
            }),
            defaults: self.defaults.bind(py).iter().map(default).collect::<PyResult<_>>()?,
            options: OptionChanges {
                debug: option("debug")?.extract()?,
                inline_threshold: option("inline_threshold")?.extract()?,
                boundscheck: option("boundscheck")?.extract()?,
                fastmath: option("fastmath")?.extract()?,
                fma: option("fma")?.extract()?,
                error_model: option("error_model")?
                    .extract::<Option<String>>()?
                    .map(|name| if name == "python" { host::ErrorModel::Python } else { host::ErrorModel::NumPy }),
            },
            role: match (self.is_library, self.is_kernel) {
                (true, _) => Role::Library,
                (false, true) => Role::Kernel,
                (false, false) => Role::Helper,
            },
            signatures: self.signatures.iter().map(signature).collect::<PyResult<_>>()?,
        })
    }
}

//! NumPy's and Python's types as the compiler's.

use std::sync::Arc;

use lapilli_compiler::host::ArrayType;
use lapilli_compiler::ir::Const;
use lapilli_compiler::ir::dtype::{DType, Element, Field, Kind, Record, Scalar};
use parking_lot::Mutex;
use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyComplex, PyDict, PyFloat, PyInt, PyTuple, PyType};
use rustc_hash::FxHashMap;

/// An array type, and a number that stands for it in the key of a launch.
pub struct KnownArray {
    pub id: u64,
    pub ty: ArrayType,
}

pub fn known_array(ty: ArrayType) -> Arc<KnownArray> {
    static KNOWN: Mutex<Option<FxHashMap<ArrayType, Arc<KnownArray>>>> = Mutex::new(None);
    let mut known = KNOWN.lock();
    let known = known.get_or_insert_default();
    let id = known.len() as u64;
    known.entry(ty.clone()).or_insert_with(|| Arc::new(KnownArray { id, ty })).clone()
}

pub fn element(dtype: &Bound<PyAny>) -> PyResult<Element> {
    let py = dtype.py();
    if let Some(scalar) = scalar_dtype(dtype.getattr(intern!(py, "type"))?.cast()?)?
        && dtype.getattr(intern!(py, "isnative"))?.is_truthy()?
    {
        return Ok(Element::Number(scalar));
    }
    let Some(names) = dtype.getattr("names")?.extract::<Option<Vec<String>>>()? else {
        return Err(PyTypeError::new_err(format!(
            "a device has no arrays of dtype {dtype}: use numbers, or records of them"
        )));
    };
    let field = |name: String| {
        let entry = dtype.getattr("fields")?.get_item(&name)?;
        let (ty, offset) = (entry.get_item(0)?, entry.get_item(1)?.extract()?);
        Ok(Field { name, offset, element: element(&ty.getattr("base")?)?, shape: ty.getattr("shape")?.extract()? })
    };
    let fields = names.into_iter().map(field).collect::<PyResult<_>>()?;
    Ok(Element::Record(Arc::new(Record { size: dtype.getattr("itemsize")?.extract()?, fields })))
}

/// The inverse of [`element`].
pub fn dtype_of<'py>(py: Python<'py>, element: &Element) -> PyResult<Bound<'py, PyAny>> {
    let dtype = py.import("numpy")?.getattr("dtype")?;
    let record = match element {
        Element::Number(number) => return dtype.call1((scalar_class(py, *number)?,)),
        Element::Record(record) => record,
    };
    let (fields, layout) = (|| record.fields.iter(), PyDict::new(py));
    let format = |field: &Field| dtype.call1(((dtype_of(py, &field.element)?, PyTuple::new(py, &field.shape)?),));
    layout.set_item("names", fields().map(|field| &field.name).collect::<Vec<_>>())?;
    layout.set_item("formats", fields().map(format).collect::<PyResult<Vec<_>>>()?)?;
    layout.set_item("offsets", fields().map(|field| field.offset).collect::<Vec<_>>())?;
    layout.set_item("itemsize", record.size)?;
    dtype.call1((layout,))
}

/// The dtype of one of NumPy's scalar types, or of bfloat16, whose package is loaded only by those who use it.
fn scalar_dtype(class: &Bound<PyType>) -> PyResult<Option<DType>> {
    Ok(match numpy_scalars(class.py())?.get(&(class.as_ptr() as usize)) {
        Some(known) => Some(known.0),
        None => {
            (class.name()? == DType::BF16.name() && class.module()? == DType::BF16.package()).then_some(DType::BF16)
        }
    })
}

/// NumPy's scalar types, by address.
fn numpy_scalars(py: Python<'_>) -> PyResult<&FxHashMap<usize, (DType, Py<PyType>)>> {
    static TYPES: PyOnceLock<FxHashMap<usize, (DType, Py<PyType>)>> = PyOnceLock::new();
    TYPES.get_or_try_init(py, || {
        let (numpy, mut types) = (py.import("numpy")?, FxHashMap::default());
        for class in numpy.getattr("sctypeDict")?.cast::<PyDict>()?.values() {
            if let Some(dtype) = DType::named(numpy.call_method1("dtype", (&class,))?.getattr("name")?.extract()?) {
                types.insert(class.as_ptr() as usize, (dtype, class.cast_into()?.unbind()));
            }
        }
        Ok(types)
    })
}

/// The type and bits of one of Python's or NumPy's own numbers. An integer too large for any type is none.
pub fn number(value: &Bound<PyAny>) -> PyResult<Option<(Scalar, [u64; 2])>> {
    let ty = if value.is_exact_instance_of::<PyFloat>() {
        Scalar::FLOAT
    } else if value.is_exact_instance_of::<PyInt>() {
        let signed = value.extract::<i64>().map(|int| (Scalar::INT, [int as u64, 0]));
        return Ok(signed.or_else(|_| value.extract().map(|int| (Scalar::of(DType::U64), [int, 0]))).ok());
    } else if value.is_exact_instance_of::<PyBool>() {
        Scalar::BOOL
    } else if value.is_exact_instance_of::<PyComplex>() {
        Scalar::COMPLEX
    } else if let Some(known) = scalar_dtype(&value.get_type())? {
        Scalar::of(known)
    } else {
        return Ok(None);
    };
    let register = ty.dtype.register();
    let float = |part: &Bound<PyAny>| PyResult::Ok(Const::from_float(register, part.extract()?).bits);
    let bits = match ty.kind() {
        Kind::Bool => [value.is_truthy()?.into(), 0],
        Kind::Integer if ty.dtype == DType::U64 => [value.extract()?, 0],
        Kind::Integer => [Const::new(register, value.extract::<i64>()? as u64).bits, 0],
        Kind::Float => [float(value)?, 0],
        Kind::Complex => [float(&value.getattr("real")?)?, float(&value.getattr("imag")?)?],
    };
    Ok(Some((ty, bits)))
}

/// The inverse of [`scalar_dtype`].
pub fn scalar_class(py: Python<'_>, dtype: DType) -> PyResult<Bound<'_, PyAny>> {
    py.import(dtype.package())?.getattr(dtype.name())
}

/// Python's or NumPy's class for a type.
pub fn class_of(py: Python<'_>, ty: Scalar) -> PyResult<Bound<'_, PyAny>> {
    if ty.python { py.import("builtins")?.getattr(ty.to_string()) } else { scalar_class(py, ty.dtype) }
}

/// The number that has these bits.
pub fn to_python(py: Python<'_>, ty: Scalar, bits: [u64; 2]) -> PyResult<Bound<'_, PyAny>> {
    let ([re, im], class) = (bits.map(|bits| Const::new(ty.dtype.register(), bits)), class_of(py, ty)?);
    match ty.kind() {
        Kind::Bool | Kind::Integer => class.call1((re.integer(ty.dtype.sign()),)),
        Kind::Float => class.call1((re.float(),)),
        Kind::Complex => class.call1((PyComplex::from_doubles(py, re.float(), im.float()),)),
    }
}

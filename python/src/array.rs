//! The part of an array that a launch reads. `lapilli.ndarray` builds NumPy's surface on it.

use std::sync::Arc;

use lapilli_compiler::abi::launch::{Extents, Strided};
use lapilli_compiler::host::ArrayType;
use lapilli_compiler::limits;
use pyo3::exceptions::{PyMemoryError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple, PyType};

use crate::buffer::Buffer;
use crate::types::{KnownArray, element, known_array};

/// The strides of a contiguous array. `axes` lists every axis, from the fastest to the slowest.
pub fn packed(shape: &[i64], itemsize: i64, axes: impl Iterator<Item = usize>) -> PyResult<Extents> {
    let (mut strides, mut step) = (Extents::from(shape), itemsize);
    for axis in axes {
        strides[axis] = step;
        step = step.checked_mul(shape[axis].max(1)).ok_or_else(|| PyMemoryError::new_err("the result is too large"))?;
    }
    Ok(strides)
}

#[pyfunction]
pub fn contiguous_strides(shape: Vec<i64>, itemsize: i64, slowest_first: Vec<usize>) -> PyResult<Vec<i64>> {
    Ok(packed(&shape, itemsize, slowest_first.into_iter().rev())?.into_vec())
}

/// A strided view of some memory: a [`Buffer`], or for the simulator, a NumPy array of bytes.
#[pyclass(frozen, subclass, module = "lapilli._native")]
pub struct Array {
    #[pyo3(get, name = "_memory")]
    pub memory: Py<PyAny>,
    #[pyo3(get, name = "_offset")]
    pub offset: u64,
    #[pyo3(get)]
    pub dtype: Py<PyAny>,
    pub buffer: Option<Py<Buffer>>,
    pub elements: Strided,
    pub known: Arc<KnownArray>,
}

impl Array {
    fn over(
        memory: Bound<PyAny>,
        offset: u64,
        shape: Vec<i64>,
        strides: Vec<i64>,
        dtype: Bound<PyAny>,
        writable: bool,
    ) -> PyResult<Array> {
        let element = element(&dtype)?;
        if shape.len() > limits::DIMENSIONS || shape.iter().any(|&extent| extent as u64 > limits::EXTENT) {
            let (axes, bits) = (limits::DIMENSIONS, limits::EXTENT.ilog2());
            return Err(PyValueError::new_err(format!(
                "a device array has at most {axes} axes, each of at most 2**{bits} elements"
            )));
        }
        let buffer = memory.cast::<Buffer>().ok().map(|buffer| buffer.clone().unbind());
        let (base, capacity) = buffer
            .as_ref()
            .map_or((0, u64::MAX), |buffer| (buffer.get().memory.address(), buffer.get().memory.capacity()));
        let reaches = shape.iter().zip(&strides).map(|(&extent, &stride)| i128::from(extent - 1) * i128::from(stride));
        let (low, high) = reaches.fold((offset.into(), i128::from(offset)), |(low, high): (i128, _), reach| {
            (low + reach.min(0), high + reach.max(0))
        });
        if shape.len() != strides.len()
            || !shape.contains(&0) && (low < 0 || high + i128::from(element.size()) > capacity.into())
        {
            return Err(PyValueError::new_err("this view reaches outside its memory"));
        }
        let steps = shape
            .iter()
            .zip(&strides)
            .filter(|&(&extent, _)| extent > 1)
            .fold(offset, |steps, (_, &stride)| steps | stride as u64);
        let alignment = 1 << (steps | u64::from(element.alignment())).trailing_zeros();
        let elements = Strided {
            address: base.wrapping_add(offset),
            itemsize: element.size(),
            shape: Extents::from_vec(shape),
            strides: Extents::from_vec(strides),
        };
        let known = known_array(ArrayType { element, ndim: elements.shape.len() as u8, writable, alignment });
        Ok(Array { memory: memory.unbind(), offset, dtype: dtype.unbind(), buffer, elements, known })
    }
}

#[pymethods]
impl Array {
    /// The package passes the arguments of [`Array::over`]. The class turns any others, which are a user's, into those.
    #[new]
    #[classmethod]
    #[pyo3(signature = (*args, **keywords))]
    fn new<'py>(
        class: &Bound<'py, PyType>,
        args: Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Array> {
        let is_own = args.len() == 6 && keywords.is_none();
        let parts = if is_own { args.into_any() } else { class.call_method("_parts_for", args, keywords)? };
        let (memory, offset, shape, strides, dtype, writable) = parts.extract()?;
        Array::over(memory, offset, shape, strides, dtype, writable)
    }

    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.elements.shape)
    }

    /// In bytes.
    #[getter]
    fn strides<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.elements.strides)
    }

    #[getter]
    fn ndim(&self) -> usize {
        self.elements.shape.len()
    }

    #[getter]
    fn size(&self) -> i64 {
        self.elements.shape.iter().fold(1, |size, &extent| size.saturating_mul(extent))
    }

    #[getter(_is_row_major)]
    fn is_row_major(&self) -> bool {
        let Strided { shape, strides, itemsize, .. } = &self.elements;
        let agrees = |packed: Extents| (0..shape.len()).all(|axis| shape[axis] == 1 || strides[axis] == packed[axis]);
        shape.contains(&0) || packed(shape, (*itemsize).into(), (0..shape.len()).rev()).is_ok_and(agrees)
    }

    #[getter(_writable)]
    fn writable(&self) -> bool {
        self.known.ty.writable
    }
}

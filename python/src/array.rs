//! Device memory, and the part of an array that a launch reads. `lapilli.ndarray` builds NumPy's surface on it.

use std::sync::Arc;

use lapilli_compiler::host::ArrayType;
use lapilli_compiler::launch::{Extents, Strided};
use lapilli_compiler::limits;
use lapilli_runtime::Device;
use ndarray::{ArrayView1, ArrayViewMut1};
use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::device::{keep_up, with_memory};
use crate::errors::OrRaise;
use crate::reports;
use crate::types::{KnownArray, element, known_array};

#[pyclass(frozen, module = "lapilli._native")]
pub struct Buffer {
    pub buffer: lapilli_runtime::Buffer,
    pub device: Arc<Device>,
    /// The index of its device.
    #[pyo3(get)]
    pub index: usize,
}

fn contiguous(bytes: &PyBuffer<u8>) -> PyResult<()> {
    if bytes.is_c_contiguous() { Ok(()) } else { Err(PyValueError::new_err("the bytes must be contiguous")) }
}

#[pymethods]
impl Buffer {
    #[getter]
    fn nbytes(&self) -> u64 {
        self.buffer.capacity()
    }

    fn upload(&self, py: Python, offset: u64, bytes: PyBuffer<u8>) -> PyResult<()> {
        contiguous(&bytes)?;
        // SAFETY: the exporter keeps this many contiguous bytes in place for as long as `bytes` lives.
        let view = unsafe { ArrayView1::from_shape_ptr(bytes.len_bytes(), bytes.buf_ptr().cast::<u8>().cast_const()) };
        with_memory(py, &self.device, |interrupt| self.device.upload(&self.buffer, offset, view, interrupt))?;
        keep_up(py, &self.device)
    }

    /// By default, raises what earlier launches reported, so that nobody reads the results of a fault unawares.
    #[pyo3(signature = (offset, bytes, delivers=true))]
    fn download(&self, py: Python, offset: u64, bytes: PyBuffer<u8>, delivers: bool) -> PyResult<()> {
        contiguous(&bytes)?;
        if bytes.readonly() {
            return Err(PyValueError::new_err("the bytes must be writable"));
        }
        // SAFETY: as for `upload`, and the package passes only arrays that it has just made, which nothing else holds.
        let mut view = unsafe { ArrayViewMut1::from_shape_ptr(bytes.len_bytes(), bytes.buf_ptr().cast::<u8>()) };
        with_memory(py, &self.device, |interrupt| {
            self.device.download(&self.buffer, offset, view.view_mut(), interrupt)
        })?;
        if delivers { reports::deliver(py, self.device.take_reports().or_raise(py)?) } else { Ok(()) }
    }

    /// Sets every 32-bit word.
    fn fill(&self, py: Python, word: u32) -> PyResult<()> {
        self.device.fill(&self.buffer, word).or_raise(py)?;
        keep_up(py, &self.device)
    }

    /// Copies from another buffer of the same device.
    fn copy_from(&self, py: Python, offset: u64, source: &Buffer, source_offset: u64, bytes: u64) -> PyResult<()> {
        self.device.usable().and(source.device.usable()).or_raise(py)?;
        if !Arc::ptr_eq(&self.device, &source.device) || std::ptr::eq(self, source) {
            return Err(PyValueError::new_err("a copy needs two buffers of one device"));
        }
        self.device.copy((&self.buffer, offset), (&source.buffer, source_offset), bytes).or_raise(py)?;
        keep_up(py, &self.device)
    }
}

/// Elements of some memory: a [`Buffer`], or for the simulator, a NumPy array of bytes.
#[pyclass(frozen, subclass, module = "lapilli._native")]
pub struct Array {
    #[pyo3(get, name = "_memory")]
    memory: Py<PyAny>,
    #[pyo3(get, name = "_offset")]
    offset: u64,
    #[pyo3(get)]
    dtype: Py<PyAny>,
    pub buffer: Option<Py<Buffer>>,
    pub elements: Strided,
    pub known: Arc<KnownArray>,
}

#[pymethods]
impl Array {
    #[new]
    fn new(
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
            .map_or((0, u64::MAX), |buffer| (buffer.get().buffer.address(), buffer.get().buffer.capacity()));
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

    #[getter(_writable)]
    fn writable(&self) -> bool {
        self.known.ty.writable
    }
}

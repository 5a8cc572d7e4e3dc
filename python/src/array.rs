//! The part of an array that a launch reads. `lapilli.ndarray` builds NumPy's surface on it.

use std::cell::Cell;
use std::sync::Arc;

use lapilli_compiler::abi::launch::{Extents, Strided};
use lapilli_compiler::host::ArrayType;
use lapilli_compiler::ir::dtype::Element;
use lapilli_compiler::limits;
use pyo3::exceptions::{PyMemoryError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDict, PyTuple, PyType};
use pyo3::{ffi, intern};

use crate::buffer::Buffer;
use crate::exit::Inside;
use crate::subscript::{Selected, select};
use crate::types::{KnownArray, element, known_array};

/// The strides of a contiguous array. `axes` lists every axis, from the fastest to the slowest.
pub fn packed(shape: &[i64], itemsize: i64, axes: impl Iterator<Item = usize>) -> PyResult<Extents> {
    let (mut strides, mut step) = (Extents::from(shape), itemsize);
    for axis in axes {
        strides[axis] = step;
        step = step
            .checked_mul(shape[axis].max(1))
            .ok_or_else(|| PyMemoryError::new_err("cannot allocate an array of 2**63 bytes or more"))?;
    }
    Ok(strides)
}

#[pyfunction]
pub fn contiguous_strides(shape: Vec<i64>, itemsize: i64, slowest_first: Vec<usize>) -> PyResult<Vec<i64>> {
    Ok(packed(&shape, itemsize, slowest_first.into_iter().rev())?.into_vec())
}

fn extents(sequence: &Bound<PyAny>) -> PyResult<Extents> {
    match sequence.cast::<PyTuple>() {
        Ok(tuple) => tuple.iter_borrowed().map(|item| item.extract()).collect(),
        Err(_) => sequence.extract().map(Extents::from_vec),
    }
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

thread_local! {
    /// Carries an array from [`Array::into_instance`] to the constructor.
    static MADE: Cell<Option<Array>> = const { Cell::new(None) };
}

impl Array {
    /// Makes an instance of a subclass, without calling any Python code of that class.
    ///
    /// PyO3 can do that only through the constructor, and passing the parts as Python objects takes several times as long.
    pub fn into_instance<'py>(self, class: &Bound<'py, PyType>) -> PyResult<Bound<'py, PyAny>> {
        let (py, args) = (class.py(), PyTuple::empty(class.py()));
        if !class.is_subclass_of::<Array>()? {
            return Err(PyValueError::new_err("this is not a class of arrays"));
        }
        MADE.set(Some(self));
        // SAFETY: a class's `tp_new` has this signature, and PyO3 always sets it for one with a constructor. `class` is
        // a subclass of this one. The call returns a new reference, or null with an exception.
        let made = unsafe {
            let slot = ffi::PyType_GetSlot(py.get_type::<Array>().as_type_ptr(), ffi::Py_tp_new);
            let new = std::mem::transmute::<*mut std::ffi::c_void, ffi::newfunc>(slot);
            Bound::from_owned_ptr_or_err(py, new(class.as_type_ptr(), args.as_ptr(), std::ptr::null_mut()))
        };
        made.inspect_err(|_| MADE.set(None))
    }

    /// Another view of the same memory, of the same class. Its offset counts from the first element.
    pub fn view<'py>(
        this: &Bound<'py, Array>,
        offset: i64,
        shape: Extents,
        strides: Extents,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, own) = (this.py(), this.get());
        let (memory, dtype, ty) = (own.memory.bind(py).clone(), own.dtype.bind(py).clone(), &own.known.ty);
        let offset = own.offset.wrapping_add_signed(offset);
        Array::over(memory, offset, shape, strides, (dtype, ty.element.clone()), ty.writable)?
            .into_instance(&this.get_type())
    }

    pub fn over(
        memory: Bound<PyAny>,
        offset: u64,
        shape: Extents,
        strides: Extents,
        (dtype, element): (Bound<PyAny>, Element),
        writable: bool,
    ) -> PyResult<Array> {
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
        let elements = Strided { address: base.wrapping_add(offset), itemsize: element.size(), shape, strides };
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
        if let Some(made) = MADE.take() {
            return Ok(made);
        }
        let is_own = args.len() == 6 && keywords.is_none();
        let parts = if is_own { args.into_any() } else { class.call_method("_parts_for", args, keywords)? };
        let (memory, offset, shape, strides, dtype, writable): (_, _, Bound<PyAny>, Bound<PyAny>, Bound<PyAny>, _) =
            parts.extract()?;
        let element = element(&dtype)?;
        Array::over(memory, offset, extents(&shape)?, extents(&strides)?, (dtype, element), writable)
    }

    /// A view; a copy for an array of indices or a mask; and for a single element, its value.
    #[pyo3(signature = (key, /))]
    fn _subscript<'py>(this: &Bound<'py, Array>, key: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (py, own) = (this.py(), this.get());
        let can_fetch = own.buffer.is_some() && matches!(own.known.ty.element, Element::Number(_));
        match select(own, key) {
            Some(Selected { offset, shape, strides, is_element: false }) => Array::view(this, offset, shape, strides),
            Some(element) if can_fetch => own._number(py, element.offset),
            _ => {
                let _inside = Inside::enter(py);
                this.call_method1(intern!(py, "_any_subscript"), (key,))
            }
        }
    }

    /// The view for a key of integers, slices, None and `...`. It is None for any other key, or one that selects nothing.
    #[pyo3(signature = (key, /))]
    fn _basic_view<'py>(this: &Bound<'py, Array>, key: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>> {
        select(this.get(), key).map(|own| Array::view(this, own.offset, own.shape, own.strides)).transpose()
    }

    /// Fetches the number that is this many bytes after the first element, as one of NumPy's scalars.
    fn _number<'py>(&self, py: Python<'py>, offset: i64) -> PyResult<Bound<'py, PyAny>> {
        static FROM_BYTES: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let mut room = [0; 16];
        let (Some(buffer), Some(bytes)) = (&self.buffer, room.get_mut(..self.elements.itemsize as usize)) else {
            return Err(PyValueError::new_err("this is not an array of numbers on a device"));
        };
        buffer.get().read(py, self.offset.wrapping_add_signed(offset), (&mut *bytes).into(), true)?;
        // The function that unpickles a scalar keeps every bit of a NaN, which going through a Python float would not.
        let from_bytes = FROM_BYTES.get_or_try_init(py, || {
            py.import("numpy")?.call_method0("uint8")?.call_method0("__reduce__")?.get_item(0).map(Bound::unbind)
        })?;
        from_bytes.bind(py).call1((&self.dtype, PyBytes::new(py, bytes)))
    }

    /// A view with the axes in reverse order.
    #[getter(_transposed)]
    fn transposed<'py>(this: &Bound<'py, Array>) -> PyResult<Bound<'py, PyAny>> {
        let (Strided { shape, strides, .. }, reversed) =
            (&this.get().elements, |own: &Extents| own.iter().rev().copied().collect());
        Array::view(this, 0, reversed(shape), reversed(strides))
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

//! Reads a launch's arguments: their values for the device, and a key that stands for their types.

use std::ops::Range;
use std::sync::Arc;

use lapilli_compiler::abi::launch::{Argument, Extents, Launch};
use lapilli_compiler::host::{ArgumentType, ArrayType};
use lapilli_compiler::ir::Origins;
use lapilli_compiler::ir::dtype::Scalar;
use lapilli_compiler::limits;
use lapilli_runtime::{Device, Memory, Usm};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::array::Array;
use crate::buffer::Buffer;
use crate::capture::Capture;
use crate::errors::OrRaise;
use crate::types::{KnownArray, element, known_array, number};

/// LocalAccessor(shape, dtype): an array in local memory, which each group of a launch gets anew.
#[pyclass(frozen, module = "lapilli")]
pub struct LocalAccessor {
    extents: Extents,
    #[pyo3(get)]
    dtype: Py<PyAny>,
    known: Arc<KnownArray>,
}

#[pymethods]
impl LocalAccessor {
    #[new]
    fn new(shape: &Bound<PyAny>, dtype: &Bound<PyAny>) -> PyResult<LocalAccessor> {
        let extents: Vec<i64> = shape.extract().map(|extent| vec![extent]).or_else(|_| shape.extract())?;
        if !(1..=limits::DIMENSIONS).contains(&extents.len())
            || extents.iter().any(|extent| !(0..=1 << 24).contains(extent))
        {
            return Err(PyValueError::new_err(format!("{shape} is not a shape that fits in local memory")));
        }
        let dtype = dtype.py().import("numpy")?.call_method1("dtype", (dtype,))?;
        let known = known_array(ArrayType {
            element: element(&dtype)?,
            ndim: extents.len() as u8,
            writable: true,
            alignment: 1,
        });
        Ok(LocalAccessor { extents: extents.into(), dtype: dtype.unbind(), known })
    }

    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.extents)
    }

    fn __repr__(&self, py: Python) -> PyResult<String> {
        Ok(format!("LocalAccessor({}, {})", self.shape(py)?, self.dtype))
    }
}

/// One element of the key by which a specialisation is looked up. Array types appear as their [`KnownArray`] ids.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Token {
    Number(Scalar),
    Array(u64),
    Local(u64),
    /// A tuple of this length, whose class is the next constant.
    Tuple(usize),
    Constant,
}

/// A launch's arguments, flattened. The vectors are reused, so that a warm launch does not allocate.
#[derive(Default)]
pub struct Arguments {
    pub launch: Launch,
    pub key: Vec<Token>,
    /// The arguments that are part of the kernel, such as functions and dtypes.
    pub constants: Vec<Py<PyAny>>,
    /// The slot of each array, and where it is.
    pub buffers: Vec<(u16, Py<Buffer>)>,
    /// Whether there is an array that is not on a device.
    pub has_host_array: bool,
}

impl Arguments {
    pub fn clear(&mut self) {
        self.launch.arguments.clear();
        self.key.clear();
        self.constants.clear();
        self.buffers.clear();
        self.has_host_array = false;
    }

    pub fn add_array(&mut self, py: Python, array: &Array) {
        let slot = self.launch.arguments.len() as u16;
        self.launch.arguments.push(Argument::Array(array.elements.clone()));
        self.buffers.extend(array.buffer.as_ref().map(|buffer| (slot, buffer.clone_ref(py))));
        self.has_host_array |= array.buffer.is_none();
    }

    pub fn add(&mut self, value: &Bound<PyAny>) -> PyResult<()> {
        if let Ok(array) = value.cast::<Array>() {
            self.key.push(Token::Array(array.get().known.id));
            self.add_array(value.py(), array.get());
        } else if let Some((ty, bits)) = number(value)? {
            self.key.push(Token::Number(ty));
            self.launch.arguments.push(Argument::Number(bits));
        } else if let Ok(local) = value.cast::<LocalAccessor>() {
            self.key.push(Token::Local(local.get().known.id));
            self.launch.arguments.push(Argument::Local(local.get().extents.clone()));
        } else if let Ok(tuple) = value.cast::<PyTuple>() {
            self.key.push(Token::Tuple(tuple.len()));
            self.constants.push(tuple.get_type().into_any().unbind());
            tuple.iter().try_for_each(|item| self.add(&item))?;
        } else {
            self.key.push(Token::Constant);
            self.constants.push(value.clone().unbind());
        }
        Ok(())
    }

    /// Each array that the host or CUDA can have a view of: its slot, its memory, and the bytes that it reaches.
    pub fn viewable(&self) -> impl Iterator<Item = (u16, &Memory, Range<u64>)> {
        let viewable = self.buffers.iter().filter(|entry| {
            let memory = &entry.1.get().memory;
            memory.usm != Usm::Device || memory.is_lent()
        });
        viewable.filter_map(|(slot, buffer)| {
            Some((*slot, &*buffer.get().memory, buffer.get().part(self.launch.array(*slot)?)))
        })
    }

    /// The slot and the memory of each array.
    pub fn memories(&self) -> impl Iterator<Item = (u16, &Arc<Memory>)> {
        self.buffers.iter().map(|(slot, buffer)| (*slot, &buffer.get().memory))
    }

    /// Notes that a launch may write all of these arrays.
    pub fn mark_written(&self, written: Origins) {
        for (slot, buffer) in
            self.buffers.iter().filter(|entry| entry.1.get().memory.has_unset() && written.contains(entry.0))
        {
            self.launch
                .array(*slot)
                .into_iter()
                .for_each(|array| buffer.get().memory.mark_written(buffer.get().part(array)));
        }
    }

    /// Compute follows data, so every array must be on the device that runs the launch.
    pub fn check_devices(&self, py: Python, device: &Arc<Device>) -> PyResult<()> {
        let Some(other) =
            self.buffers.iter().map(|entry| entry.1.get().device()).find(|other| !Arc::ptr_eq(other, device))
        else {
            return Ok(());
        };
        other.usable().and(device.usable()).or_raise(py)?;
        let [first, second] = [device, other].map(|device| &device.adapter().target.name);
        Err(PyValueError::new_err(format!(
            "this launch has arrays on both {first} and {second}. Move them with `asarray(a, device=...)`."
        )))
    }
}

pub fn argument_type(value: &Bound<PyAny>, capture: &Capture) -> PyResult<ArgumentType> {
    Ok(if let Ok(array) = value.cast::<Array>() {
        ArgumentType::Array(array.get().known.ty.clone())
    } else if let Some((ty, _)) = number(value)? {
        ArgumentType::Number(ty)
    } else if let Ok(local) = value.cast::<LocalAccessor>() {
        let ty = &local.get().known.ty;
        ArgumentType::Local(ty.element.clone(), ty.ndim)
    } else if let Ok(tuple) = value.cast::<PyTuple>() {
        let class = capture.tuple_class(&tuple.get_type())?;
        ArgumentType::Tuple(tuple.iter().map(|item| argument_type(&item, capture)).collect::<PyResult<_>>()?, class)
    } else {
        ArgumentType::Static(capture.constant_argument(value)?)
    })
}

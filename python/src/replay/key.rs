//! Describes a call by everything that an array function can learn from its arguments without reading device memory.

use lapilli_compiler::ir::dtype::Element;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyComplex, PyDict, PyFloat, PyInt, PyList, PySlice, PyString, PyTuple, PyType};
use smallvec::SmallVec;

use crate::array::Array;
use crate::types::number;

/// A call with a longer key is not replayed. This also ends the descent into a list that holds itself.
const MOST_WORDS: usize = 256;
/// A function may choose its kernels by an array's alignment, up to this many bytes.
const ALIGNMENT: u64 = 256;

/// The first word of each value, which keeps different arguments from having the same words.
enum Tag {
    Array,
    Number,
    Identity,
    Tuple,
    List,
    Slice,
}

#[derive(Default)]
pub struct Key<'py> {
    pub words: SmallVec<[u64; 64]>,
    /// The arrays among the arguments, in order. Each is on a device and has elements.
    pub arrays: SmallVec<[Bound<'py, Array>; 4]>,
    /// The objects that are described by their addresses.
    pub identities: SmallVec<[Bound<'py, PyAny>; 12]>,
}

impl<'py> Key<'py> {
    /// Returns false if some argument cannot be described, as do the other methods.
    pub fn add_call(
        &mut self,
        function: &Bound<'py, PyAny>,
        args: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<bool> {
        self.add_identity(function.clone());
        Ok(self.add_items(Tag::Tuple, args.iter())?
            && match keywords.filter(|keywords| !keywords.is_empty()) {
                Some(keywords) => self.add_items(Tag::List, keywords.iter().flat_map(<[_; 2]>::from))?,
                None => true,
            })
    }

    fn add_items(&mut self, tag: Tag, items: impl IntoIterator<Item = Bound<'py, PyAny>>) -> PyResult<bool> {
        let start = self.words.len();
        self.words.extend_from_slice(&[tag as u64, 0]);
        for item in items {
            self.words[start + 1] += 1;
            if self.words.len() > MOST_WORDS || !self.add(item)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn add(&mut self, value: Bound<'py, PyAny>) -> PyResult<bool> {
        let py = value.py();
        if let Ok(array) = value.cast::<Array>() {
            Ok(self.add_array(array))
        } else if let Ok(tuple) = value.cast_exact::<PyTuple>() {
            self.add_items(Tag::Tuple, tuple)
        } else if let Ok(list) = value.cast_exact::<PyList>() {
            self.add_items(Tag::List, list)
        } else if value.is_instance_of::<PySlice>() {
            let [start, stop, step] = [intern!(py, "start"), intern!(py, "stop"), intern!(py, "step")];
            self.add_items(Tag::Slice, [value.getattr(start)?, value.getattr(stop)?, value.getattr(step)?])
        } else if is_constant(&value)? {
            self.words.push(Tag::Identity as u64);
            self.add_identity(value);
            Ok(true)
        } else if let Some((_, bits)) = number(&value)? {
            // An integer's bits alone would not tell -1 from 2**64 - 1.
            let is_negative = bits[0] >> 63 == 1 && value.is_exact_instance_of::<PyInt>() && value.lt(0)?;
            self.words.extend_from_slice(&[Tag::Number as u64, bits[0], bits[1] | u64::from(is_negative)]);
            self.add_identity(value.get_type().into_any());
            Ok(true)
        } else {
            Ok(false)
        }
    }

    fn add_identity(&mut self, value: Bound<'py, PyAny>) {
        self.words.push(value.as_ptr().addr() as u64);
        self.identities.push(value);
    }

    fn add_array(&mut self, array: &Bound<'py, Array>) -> bool {
        let own = array.get();
        let is_described = has_numbers(own) && !own.elements.shape.contains(&0);
        let Some(buffer) = own.buffer.as_ref().filter(|_| is_described) else { return false };
        let memory = &buffer.get().memory;
        let position = |found: Option<usize>| found.map_or(0, |index| index as u64 + 1);
        // Whether operands overlap follows from how far apart they start in a buffer that they share.
        let sharer = self.arrays.iter().position(|other| other.get().memory.is(&own.memory));
        let distance = sharer.map_or(0, |index| own.offset.wrapping_sub(self.arrays[index].get().offset));
        self.words.extend_from_slice(&[
            Tag::Array as u64,
            own.known.id,
            memory.device.id,
            memory.usm as u64 | u64::from(own.offset == 0) << 8 | (own.offset % ALIGNMENT) << 16,
            position(sharer) | position(self.arrays.iter().position(|other| other.is(array))) << 32,
            distance,
        ]);
        for (&extent, &stride) in own.elements.shape.iter().zip(&own.elements.strides) {
            self.words.extend_from_slice(&[extent as u64, stride as u64]);
        }
        self.add_identity(array.get_type().into_any());
        self.add_identity(own.dtype.bind(array.py()).clone());
        self.arrays.push(array.clone());
        true
    }
}

/// The fields of a record's dtype can be renamed in place, so its identity does not describe it.
pub fn has_numbers(array: &Array) -> bool {
    matches!(array.known.ty.element, Element::Number(_))
}

/// Any other class that stands for a dtype does so by an attribute, which can change.
fn is_scalar_type(class: &Bound<PyType>) -> PyResult<bool> {
    static GENERIC: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let py = class.py();
    let plain = [py.get_type::<PyBool>(), py.get_type::<PyInt>(), py.get_type::<PyFloat>(), py.get_type::<PyComplex>()];
    Ok(plain.iter().any(|own| class.is(own)) || class.is_subclass(GENERIC.import(py, "numpy", "generic")?)?)
}

/// Whether it is None, `...`, a string, a scalar type, a dtype or a ufunc.
fn is_constant(value: &Bound<PyAny>) -> PyResult<bool> {
    static DTYPE: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    static UFUNC: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let py = value.py();
    if value.is_exact_instance_of::<PyInt>() || value.is_exact_instance_of::<PyFloat>() {
        return Ok(false);
    }
    Ok(value.is_none()
        || value.is(py.Ellipsis())
        || value.is_exact_instance_of::<PyString>()
        || value.cast::<PyType>().map_or(Ok(false), is_scalar_type)?
        || value.is_exact_instance(UFUNC.import(py, "numpy", "ufunc")?)
        || value.get_type().is_subclass(DTYPE.import(py, "numpy", "dtype")?)?)
}

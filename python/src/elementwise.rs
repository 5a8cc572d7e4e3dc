//! The part of an element-wise operation that is the same for all: broadcasting, the result's memory, and the launch.
//!
//! It is here rather than in the package so that an operation on a tiny array costs little more than its launch.

use lapilli_compiler::abi::grid::Grid as Kind;
use lapilli_compiler::abi::launch::{Extents, Strided};
use lapilli_runtime::Geometry;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyTuple, PyType};
use smallvec::{SmallVec, smallvec};

use crate::array::{Array, packed};
use crate::buffer::Buffer;
use crate::grid::Grid;
use crate::kernel::KernelBase;
use crate::launch::launch;
use crate::types::element;

fn arrays<'a, 'py>(operands: &'a Bound<'py, PyTuple>) -> impl Iterator<Item = Borrowed<'a, 'py, Array>> {
    operands.iter_borrowed().filter_map(|operand| operand.cast::<Array>().ok())
}

fn spelled(shape: &[i64]) -> String {
    format!(
        "({}{})",
        shape.iter().map(i64::to_string).collect::<Vec<_>>().join(","),
        if shape.len() == 1 { "," } else { "" }
    )
}

/// Whether the first axis is the fastest, and the last is not.
fn is_column_major(array: &Strided) -> bool {
    let mut steps = array.strides.iter().zip(&array.shape).filter(|axis| *axis.1 > 1).map(|axis| axis.0.abs());
    steps.clone().count() > 1 && steps.clone().is_sorted() && steps.next() != Some(0)
}

/// A new array of `class` for the result of an operation on these numbers and arrays, of which at least one is on a device.
#[pyfunction]
pub fn result_for<'py>(
    operands: &Bound<'py, PyTuple>,
    dtype: &Bound<'py, PyAny>,
    class: &Bound<'py, PyType>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, mut shape) = (operands.py(), Extents::new());
    for array in arrays(operands) {
        let own = &array.get().elements.shape;
        shape.insert_many(0, std::iter::repeat_n(1, own.len().saturating_sub(shape.len())));
        for (extent, &other) in shape.iter_mut().rev().zip(own.iter().rev()).filter(|pair| *pair.0 == 1) {
            *extent = other;
        }
    }
    if arrays(operands).any(|array| broadcast(&array.get().elements, &shape).is_none()) {
        let shapes: Vec<_> = arrays(operands).map(|array| spelled(&array.get().elements.shape)).collect();
        let message = format!("operands could not be broadcast together with shapes {}", shapes.join(" "));
        return Err(PyValueError::new_err(message));
    }
    let model = arrays(operands)
        .filter_map(|array| Some(array.get().buffer.as_ref()?.bind(py).clone()))
        .max_by_key(|buffer| buffer.get().memory.usm)
        .ok_or_else(|| PyValueError::new_err("no operand is on a device"))?;

    let mut whole = arrays(operands).filter(|array| array.get().elements.shape == shape).peekable();
    let is_transposed = whole.peek().is_some() && whole.all(|array| is_column_major(&array.get().elements));
    let element = element(dtype)?;
    let itemsize = element.size().into();
    let axes = (0..shape.len()).map(|step| if is_transposed { step } else { shape.len() - 1 - step });
    let strides = packed(&shape, itemsize, axes)?;
    let (model, bytes) = (model.get(), (shape.iter().product::<i64>() * itemsize) as u64);
    let buffer = Buffer::on(py, model.device(), model.index, model.memory.usm, bytes)?;
    Array::over(Bound::new(py, buffer)?.into_any(), 0, shape, strides, (dtype.clone(), element), true)?
        .into_instance(class)
}

/// The strides with which an array is read at every position of a shape, or None if it cannot be broadcast to it.
fn broadcast(array: &Strided, shape: &[i64]) -> Option<Extents> {
    let mut strides: Extents = smallvec![0; shape.len()];
    let axes = array.shape.iter().zip(&array.strides).rev().enumerate();
    for (back, (&extent, &stride)) in axes.filter(|axis| *axis.1.0 != 1) {
        strides[shape.len().checked_sub(back + 1).filter(|&axis| shape[axis] == extent)?] = stride;
    }
    Some(strides)
}

/// Merges axes that are contiguous in every array, and orders them so that the last is the fastest in the first array.
fn simplified(shape: &[i64], strides: &[Extents]) -> (Extents, SmallVec<[Extents; 4]>) {
    let mut axes: SmallVec<[usize; 4]> = (0..shape.len()).filter(|&axis| shape[axis] != 1).collect();
    axes.sort_by_key(|&axis| std::cmp::Reverse(strides[0][axis].abs()));
    let (mut extents, mut kept) = (Extents::new(), SmallVec::<[usize; 4]>::new());
    for axis in axes {
        let continues = |outer: usize| strides.iter().all(|own| own[axis].checked_mul(shape[axis]) == Some(own[outer]));
        match kept.last_mut().zip(extents.last_mut()) {
            Some((outer, extent)) if continues(*outer) => {
                (*outer, *extent) = (axis, extent.saturating_mul(shape[axis]))
            }
            _ => {
                kept.push(axis);
                extents.push(shape[axis]);
            }
        }
    }
    if kept.is_empty() {
        return (smallvec![1], smallvec![smallvec![0]; strides.len()]);
    }
    (extents, strides.iter().map(|own| kept.iter().map(|&axis| own[axis]).collect()).collect())
}

/// Launches a kernel over the elements of the first argument, with all the arrays in one shape. Where that has more than
/// three axes, the slowest axis of the launch counts through all but the last two.
///
/// Returns false, having done nothing, if an operand overlaps the result so that a work-item could read another's write.
#[pyfunction]
pub fn for_each_element(kernel: &Bound<KernelBase>, args: &Bound<PyTuple>) -> PyResult<bool> {
    let (py, out) = (args.py(), args.get_item(0)?.cast_into::<Array>()?);
    let (out, mut strides) = (out.get(), SmallVec::<[Extents; 4]>::new());
    for array in arrays(args) {
        let (own, written) = (&array.get().elements, &out.elements);
        strides.push(broadcast(own, &written.shape).ok_or_else(|| {
            let (from, to) = (spelled(&own.shape), spelled(&written.shape));
            PyValueError::new_err(format!("could not broadcast input array from shape {from} into shape {to}"))
        })?);
        let is_in_step =
            (own.address, own.itemsize, strides.last()) == (written.address, written.itemsize, strides.first());
        let may_meet = || own.span().start < written.span().end && written.span().start < own.span().end;
        if !is_in_step && array.get().memory.is(&out.memory) && may_meet() {
            return Ok(false);
        }
    }
    if out.elements.shape.contains(&0) {
        return Ok(true);
    }
    let (shape, strides) = simplified(&out.elements.shape, &strides);
    let mut strides = strides.into_iter();
    let aligned = args.iter().map(|arg| {
        let Some((array, strides)) = arg.cast::<Array>().ok().and_then(|array| Some((array.get(), strides.next()?)))
        else {
            return Ok(arg);
        };
        if (&array.elements.shape, &array.elements.strides) == (&shape, &strides) {
            return Ok(arg);
        }
        Array::view(arg.cast()?, 0, shape.clone(), strides)
    });
    let aligned = PyTuple::new(py, aligned.collect::<PyResult<SmallVec<[_; 4]>>>()?)?;
    let mut global = [1u64; 3];
    for (axis, &extent) in shape.iter().rev().enumerate() {
        global[axis.min(2)] = global[axis.min(2)].saturating_mul(extent as u64);
    }
    let geometry = Geometry { grid: Kind::Range(shape.len().min(3) as u8), global, local: None };
    launch(kernel, &Grid { geometry, is_sycl: true }, &aligned, None, None).map(|()| true)
}

/// NumPy's names for the element-wise functions that kernels have.
#[pyfunction]
pub fn ufunc_names() -> Vec<&'static str> {
    lapilli_compiler::front::ufunc_names()
}

//! What the package needs to exchange arrays with other libraries.

use std::ffi::c_void;

use lapilli_runtime::{cuda, session};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::errors::OrRaise;

/// The start of DLPack's `DLTensor`.
#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device: [i32; 2],
    ndim: i32,
    code: u8,
    bits: u8,
}

/// Where the tensor lies in a `DLManagedTensorVersioned`. In a `DLManagedTensor` it comes first.
const VERSIONED_OFFSET: usize = 32;

/// Changes the description in a DLPack capsule that has not been consumed.
fn edit<T>(capsule: &Bound<PyCapsule>, change: impl FnOnce(&mut Tensor) -> T) -> PyResult<T> {
    let (managed, offset) = match capsule.pointer_checked(Some(c"dltensor_versioned")) {
        Ok(managed) => (managed, VERSIONED_OFFSET),
        Err(_) => (capsule.pointer_checked(Some(c"dltensor"))?, 0),
    };
    // SAFETY: a capsule of that name holds that structure, which belongs to whoever holds the capsule.
    Ok(change(unsafe { managed.byte_add(offset).cast().as_mut() }))
}

/// Makes a capsule name another device, and returns the one that it named.
///
/// NumPy can then read or write the description of memory that is not the host's.
#[pyfunction]
pub fn relabel_dlpack(capsule: &Bound<PyCapsule>, device: (i32, i32)) -> PyResult<(i32, i32)> {
    edit(capsule, |tensor| std::mem::replace(&mut tensor.device, device.into()).into())
}

/// If a capsule has 16-bit numbers of the kind `old`, makes them of the kind `new`. Returns whether it did.
#[pyfunction]
pub fn recode_dlpack(capsule: &Bound<PyCapsule>, old: u8, new: u8) -> PyResult<bool> {
    edit(capsule, |tensor| {
        let is_old = (tensor.code, tensor.bits) == (old, 16);
        if is_old {
            tensor.code = new;
        }
        is_old
    })
}

/// CUDA's number for a device, if the two can share memory.
#[pyfunction]
pub fn cuda_ordinal(py: Python, index: usize) -> PyResult<Option<i32>> {
    let adapter = py.detach(session::adapters).or_raise(py)?.get(index);
    Ok(py.detach(|| Some(adapter?.in_cuda()?.ordinal)))
}

/// CUDA's number and name for the GPU that has this address, and the index of that GPU among ours, if it has one.
#[pyfunction]
pub fn cuda_gpu_at(py: Python, address: u64) -> PyResult<(i32, &'static str, Option<usize>)> {
    py.detach(|| cuda::gpu_at(address).and_then(|gpu| Ok((gpu.ordinal, &*gpu.name, session::index_of(gpu)?))))
        .or_raise(py)
}

//! What the package needs to exchange arrays with CUDA's libraries.

use lapilli_runtime::{cuda, session};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::errors::OrRaise;

/// Where the device lies in a `DLManagedTensorVersioned` and in a `DLManagedTensor`.
const VERSIONED_DEVICE_OFFSET: usize = 40;
const DEVICE_OFFSET: usize = 8;

/// Makes a DLPack capsule that has not been consumed name another device, and returns the one that it named.
///
/// NumPy can then read or write the description of memory that is not the host's.
#[pyfunction]
pub fn relabel_dlpack(capsule: &Bound<PyCapsule>, device: (i32, i32)) -> PyResult<(i32, i32)> {
    let (tensor, offset) = match capsule.pointer_checked(Some(c"dltensor_versioned")) {
        Ok(tensor) => (tensor, VERSIONED_DEVICE_OFFSET),
        Err(_) => (capsule.pointer_checked(Some(c"dltensor"))?, DEVICE_OFFSET),
    };
    // SAFETY: a capsule of that name holds that structure, which belongs to whoever holds the capsule.
    Ok(unsafe { tensor.byte_add(offset).cast::<[i32; 2]>().replace(device.into()) }.into())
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

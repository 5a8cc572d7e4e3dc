//! The memory behind arrays, and the host's views of it.

use std::ops::Range;
use std::sync::Arc;

use lapilli_compiler::abi::launch::Strided;
use lapilli_runtime::cuda::Rows;
use lapilli_runtime::{Device, Error, Memory, Usm};
use ndarray::{ArrayView1, ArrayViewMut1};
use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::device::{device, finish, keep_up, with_memory};
use crate::errors::{OrRaise, waiting};
use crate::replay::Step;
use crate::replay::recorder::{note, spoil};
use crate::reports;

/// No element type needs a larger alignment than this.
const ALIGNMENT: usize = 16;

#[pyclass(frozen, weakref, module = "lapilli._native")]
pub struct Buffer {
    pub memory: Arc<Memory>,
    /// The index of its device.
    #[pyo3(get)]
    pub index: usize,
}

/// While it lives, the memory at its address is current.
#[pyclass(frozen, module = "lapilli._native")]
pub struct View(lapilli_runtime::View);

#[pymethods]
impl View {
    #[getter]
    fn address(&self) -> usize {
        self.0.address
    }
}

fn contiguous(bytes: &PyBuffer<u8>) -> PyResult<()> {
    if bytes.is_c_contiguous() { Ok(()) } else { Err(PyValueError::new_err("the bytes must be contiguous")) }
}

impl Buffer {
    pub fn on(py: Python, device: &Arc<Device>, index: usize, usm: Usm, bytes: u64) -> PyResult<Buffer> {
        // The first try keeps the GIL, since it is nearly always answered from the pool.
        let memory = match Memory::new(device, usm, bytes) {
            Err(shortage @ Error::OutOfMemory { .. }) => {
                let mut first = Some(shortage);
                with_memory(py, device, |_| first.take().map_or_else(|| Memory::new(device, usm, bytes), Err))?
            }
            other => other.or_raise(py)?,
        };
        let buffer = Buffer { memory: Arc::new(memory), index };
        note(|recording| recording.allocation(&buffer, bytes));
        Ok(buffer)
    }

    /// With `delivers`, raises what earlier launches reported, so that nobody reads the results of a fault unawares.
    pub fn read(&self, py: Python, offset: u64, mut bytes: ArrayViewMut1<u8>, delivers: bool) -> PyResult<()> {
        spoil();
        with_memory(py, self.device(), |interrupt| self.memory.download(offset, bytes.view_mut(), interrupt))?;
        if delivers { reports::deliver(py, self.device()) } else { Ok(()) }
    }

    pub fn device(&self) -> &Arc<Device> {
        &self.memory.device
    }

    /// The bytes of this buffer that an array reaches.
    pub fn part(&self, array: &Strided) -> Range<u64> {
        let (span, base) = (array.span(), self.memory.address());
        if span.is_empty() { 0..0 } else { span.start - base..span.end - base }
    }

    /// Queues a fill or a copy. The GIL is released if that may take long: on the CPU device, which does the work at once,
    /// and for memory that is viewed, which may wait for CUDA.
    fn queue(
        &self,
        py: Python,
        is_viewed: bool,
        work: impl FnOnce() -> lapilli_runtime::Result<()> + Send,
    ) -> PyResult<()> {
        if self.device().has_queue() && !is_viewed { work() } else { py.detach(work) }.or_raise(py)?;
        if is_viewed { finish(py, self.device()) } else { keep_up(py, self.device()) }
    }
}

#[pymethods]
impl Buffer {
    #[new]
    fn new(py: Python, index: usize, bytes: u64, usm_type: &str) -> PyResult<Buffer> {
        let usm = Usm::named(usm_type).ok_or_else(|| PyValueError::new_err(format!("{usm_type} is no usm_type")))?;
        Buffer::on(py, &device(py, index)?, index, usm, bytes)
    }

    /// The host's own bytes as memory of the CPU. They start at the offset that is also given.
    #[staticmethod]
    fn over(py: Python, index: usize, bytes: PyBuffer<u8>) -> PyResult<(Buffer, usize)> {
        contiguous(&bytes)?;
        // An array's alignment is judged from its offset.
        let (device, offset) = (device(py, index)?, bytes.buf_ptr().addr() % ALIGNMENT);
        let whole = std::ptr::slice_from_raw_parts_mut(
            bytes.buf_ptr().wrapping_byte_sub(offset).cast(),
            offset + bytes.len_bytes(),
        );
        // SAFETY: the exporter keeps its bytes in place while `bytes` lives, and the package makes no array before them.
        let memory = unsafe { Memory::borrowed(&device, whole, Box::new(bytes)) }.or_raise(py)?;
        Ok((Buffer { memory: Arc::new(memory), index }, offset))
    }

    #[getter]
    fn nbytes(&self) -> u64 {
        self.memory.capacity()
    }

    #[getter]
    fn usm_type(&self) -> &'static str {
        self.memory.usm.name()
    }

    fn view(&self, py: Python) -> PyResult<View> {
        spoil();
        let view = with_memory(py, self.device(), |interrupt| self.memory.view(interrupt))?;
        reports::deliver(py, self.device()).map(|()| View(view))
    }

    fn upload(&self, py: Python, offset: u64, bytes: PyBuffer<u8>) -> PyResult<()> {
        spoil();
        contiguous(&bytes)?;
        // SAFETY: the exporter keeps this many contiguous bytes in place for as long as `bytes` lives.
        let view = unsafe { ArrayView1::from_shape_ptr(bytes.len_bytes(), bytes.buf_ptr().cast::<u8>().cast_const()) };
        with_memory(py, self.device(), |interrupt| self.memory.upload(offset, view, interrupt))?;
        keep_up(py, self.device())
    }

    #[pyo3(signature = (offset, bytes, delivers=true))]
    fn download(&self, py: Python, offset: u64, bytes: PyBuffer<u8>, delivers: bool) -> PyResult<()> {
        contiguous(&bytes)?;
        if bytes.readonly() {
            return Err(PyValueError::new_err("the bytes must be writable"));
        }
        // SAFETY: as for `upload`, and the package passes only arrays that it has just made, which nothing else holds.
        let view = unsafe { ArrayViewMut1::from_shape_ptr(bytes.len_bytes(), bytes.buf_ptr().cast::<u8>()) };
        self.read(py, offset, view, delivers)
    }

    /// Makes the race checker report a read of the first `bytes`, until something may have written them.
    pub fn mark_unset(&self, bytes: u64) {
        note(|recording| Some(Step::MarkUnset { buffer: recording.whole(self)?, bytes }));
        self.memory.mark_unset(0..bytes);
    }

    /// Sets every 32-bit word.
    pub fn fill(&self, py: Python, word: u32) -> PyResult<()> {
        note(|recording| Some(Step::Fill { buffer: recording.whole(self)?, word }));
        self.queue(py, self.memory.is_viewed(), || self.memory.fill(word))
    }

    /// Copies from another buffer of the same device.
    pub fn copy_from(&self, py: Python, offset: u64, source: &Buffer, source_offset: u64, bytes: u64) -> PyResult<()> {
        note(|recording| {
            let mut place = |buffer, offset: u64| recording.place(buffer, offset, offset..offset.checked_add(bytes)?);
            Some(Step::Copy { to: place(self, offset)?, from: place(source, source_offset)?, bytes })
        });
        let is_viewed = self.memory.is_viewed() || source.memory.is_viewed();
        self.queue(py, is_viewed, || self.memory.copy_from(offset, &source.memory, source_offset, bytes))
    }

    /// Gives its address in CUDA. From then on, its launches and CUDA's work wait for each other.
    fn lend_to_cuda(&self, py: Python) -> PyResult<u64> {
        spoil();
        let address = waiting(py, |interrupt| self.memory.lend_to_cuda(interrupt))?;
        reports::deliver(py, self.device()).map(|()| address)
    }

    /// Copies rows from CUDA's memory to here, where they are packed, or back. They are an address, a width in bytes, a
    /// height and a pitch.
    fn exchange_with_cuda(&self, py: Python, offset: u64, rows: [u64; 4], writes_theirs: bool) -> PyResult<()> {
        spoil();
        let [address, width, height, pitch] = rows;
        if writes_theirs {
            finish(py, self.device())?;
        }
        // SAFETY: the package passes only rows of an array that another library has exported, and holds that export.
        waiting(py, |interrupt| unsafe {
            self.memory.exchange_with_cuda(offset, Rows { address, width, height, pitch }, writes_theirs, interrupt)
        })
    }
}

//! An array's memory on a Vulkan device.
//!
//! While the host has a view of shared memory on a discrete GPU, the authoritative contents are in a *mirror* in host
//! memory. Each operation uploads the range that it accesses, and downloads the range that it may have written.
//!
//! Once device memory has been *lent* to CUDA, another library may use it at any time, and never says when it has stopped.
//! From then on, each operation first waits for all of CUDA's work.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use lapilli_compiler::abi::target::Feature;
use ndarray::{ArrayView1, ArrayViewMut1};
use parking_lot::Mutex;

use super::Gpu;
use super::memory::{Buffer, Place};
use crate::control::Mapped;
use crate::cuda::{self, Rows};
use crate::usm::within;
use crate::{Error, Interrupt, Result, Usm};

pub struct Allocation {
    gpu: Arc<Gpu>,
    /// The buffer that kernels access.
    buffer: Buffer,
    mirror: Mutex<Option<Buffer>>,
    lent_to: OnceLock<&'static cuda::Gpu>,
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // The pool reuses the buffer at once. If CUDA has failed, it has nothing running.
        _ = self.wait_for_cuda();
    }
}

impl Allocation {
    pub fn new(gpu: &Arc<Gpu>, usm: Usm, bytes: u64) -> Result<Allocation> {
        let is_unified = gpu.adapter().target.has(Feature::UnifiedMemory);
        let place = if usm == Usm::Host || usm == Usm::Shared && is_unified { Place::Host } else { Place::Device };
        Ok(Allocation {
            gpu: gpu.clone(),
            buffer: gpu.pool.allocate(bytes, place)?,
            mirror: Mutex::default(),
            lent_to: OnceLock::new(),
        })
    }

    pub fn address(&self) -> u64 {
        self.buffer.address()
    }

    pub fn capacity(&self) -> u64 {
        self.buffer.capacity()
    }

    pub fn is_on_host(&self) -> bool {
        self.buffer.place() == Place::Host || self.mirror.lock().is_some()
    }

    /// Calls `keep` with the host address of the contents, creating the mirror if needed. They are up to date once the
    /// queued work is complete.
    pub fn with_host_address<T>(&self, keep: impl FnOnce(usize) -> T) -> Result<T> {
        let mut mirror = self.mirror.lock();
        if mirror.is_none() && self.buffer.place() == Place::Device {
            let made = self.gpu.pool.allocate(self.capacity(), Place::Host)?;
            self.gpu.copy((&made, 0), (&self.buffer, 0), self.capacity())?;
            *mirror = Some(made);
        }
        Ok(keep(mirror.as_ref().unwrap_or(&self.buffer).mapping().expose_provenance()))
    }

    /// Uploads these bytes from the mirror. If no view is left, it uploads everything and drops the mirror.
    pub fn before_work(&self, bytes: Range<u64>, is_viewed: impl FnOnce() -> bool) -> Result<()> {
        self.wait_for_cuda()?;
        let mut mirror = self.mirror.lock();
        let Some(host) = mirror.as_ref() else { return Ok(()) };
        let is_viewed = is_viewed();
        let bytes = if is_viewed { bytes } else { 0..self.capacity() };
        self.gpu.copy((&self.buffer, bytes.start), (host, bytes.start), bytes.end - bytes.start)?;
        mirror.take_if(|_| !is_viewed);
        Ok(())
    }

    pub fn after_writing(&self, bytes: Range<u64>) -> Result<()> {
        let copy = |host| self.gpu.copy((host, bytes.start), (&self.buffer, bytes.start), bytes.end - bytes.start);
        self.mirror.lock().as_ref().map_or(Ok(()), copy)
    }

    pub fn upload(&self, offset: u64, bytes: ArrayView1<u8>, interrupt: Interrupt) -> Result<()> {
        self.wait_for_cuda()?;
        self.gpu.upload(&self.buffer, offset, bytes, interrupt)?;
        if self.is_lent() { self.gpu.drain(interrupt) } else { Ok(()) }
    }

    pub fn download(&self, offset: u64, bytes: ArrayViewMut1<u8>, interrupt: Interrupt) -> Result<()> {
        self.wait_for_cuda()?;
        self.gpu.download(&self.buffer, offset, bytes, interrupt)
    }

    pub fn fill(&self, word: u32) -> Result<()> {
        self.gpu.fill(&self.buffer, word)
    }

    pub fn copy_from(&self, offset: u64, source: &Allocation, source_offset: u64, bytes: u64) -> Result<()> {
        self.gpu.copy((&self.buffer, offset), (&source.buffer, source_offset), bytes)
    }

    pub fn is_lent(&self) -> bool {
        self.lent_to.get().is_some()
    }

    fn wait_for_cuda(&self) -> Result<()> {
        self.lent_to.get().map_or(Ok(()), |gpu| gpu.synchronize())
    }

    /// Waits for all earlier work, and gives CUDA's GPU and the buffer's address there.
    fn in_cuda(&self, interrupt: Interrupt) -> Result<(&'static cuda::Gpu, u64)> {
        let adapter = self.gpu.adapter();
        let gpu =
            adapter.in_cuda().ok_or_else(|| Error::BadLaunch(format!("CUDA cannot use {}", adapter.target.name)))?;
        let address = self.buffer.cuda_address(gpu)?;
        self.gpu.drain(interrupt).map(|()| (gpu, address))
    }

    pub fn lend_to_cuda(&self, interrupt: Interrupt) -> Result<u64> {
        let (gpu, address) = self.in_cuda(interrupt)?;
        self.lent_to.get_or_init(|| gpu);
        Ok(address)
    }

    /// # Safety
    /// As for [`crate::Memory::exchange_with_cuda`].
    pub unsafe fn exchange_with_cuda(
        &self,
        offset: u64,
        theirs: Rows,
        writes_theirs: bool,
        interrupt: Interrupt,
    ) -> Result<()> {
        within(self.capacity(), offset, theirs.width.saturating_mul(theirs.height))?;
        let (gpu, address) = self.in_cuda(interrupt)?;
        let own = Rows { address: address + offset, pitch: theirs.width, ..theirs };
        // SAFETY: our rows lie within the buffer, and the caller vouches for theirs.
        unsafe { if writes_theirs { gpu.copy(theirs, own) } else { gpu.copy(own, theirs) } }
    }
}

//! An array's memory, in each kind of unified shared memory (USM), and the host's views of it.
//!
//! Accesses through a view cannot be tracked. So while a view exists, whoever queues work on the memory must wait for
//! that work to finish.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use ndarray::parallel::prelude::*;
use ndarray::{ArrayView1, ArrayViewMut1, Axis};

use parking_lot::{Mutex, MutexGuard};
use rangemap::RangeSet;

use crate::control::Mapped;
use crate::cpu::Block;
use crate::cuda::Rows;
use crate::device::Backend;
use crate::vulkan::Allocation;
use crate::{Device, Error, Interrupt, Result};

/// The bytes that one thread copies at a time.
pub(crate) const PIECE_BYTES: usize = 1 << 20;

/// The kinds of memory, in order of promotion: an operation's result has the greatest kind among its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Usm {
    Host,
    Shared,
    Device,
}

impl Usm {
    pub fn name(self) -> &'static str {
        ["host", "shared", "device"][self as usize]
    }

    pub fn named(name: &str) -> Option<Usm> {
        [Usm::Host, Usm::Shared, Usm::Device].into_iter().find(|usm| usm.name() == name)
    }
}

pub struct Memory {
    pub device: Arc<Device>,
    pub usm: Usm,
    storage: Storage,
    views: AtomicUsize,
    /// The bytes that nothing can have written since the user asked for them unset, and whether there are any.
    unset: Mutex<RangeSet<u64>>,
    has_unset: AtomicBool,
}

enum Storage {
    Vulkan(Allocation),
    Cpu(Block),
}

/// A host pointer to the memory. It keeps the memory alive, and its host copy up to date.
pub struct View {
    memory: Arc<Memory>,
    pub address: usize,
}

impl Drop for View {
    fn drop(&mut self) {
        self.memory.views.fetch_sub(1, Relaxed);
    }
}

pub(crate) fn copy_in_parallel(mut to: ArrayViewMut1<u8>, from: ArrayView1<u8>) {
    let copy = |(mut to, from): (ArrayViewMut1<u8>, ArrayView1<u8>)| match to.as_slice_mut().zip(from.as_slice()) {
        Some((to, from)) => to.copy_from_slice(from),
        None => to.assign(&from),
    };
    if from.len() <= PIECE_BYTES {
        return copy((to, from));
    }
    to.axis_chunks_iter_mut(Axis(0), PIECE_BYTES)
        .into_par_iter()
        .zip(from.axis_chunks_iter(Axis(0), PIECE_BYTES))
        .for_each(copy);
}

pub(crate) fn within(capacity: u64, offset: u64, bytes: u64) -> Result<()> {
    let fits = offset.checked_add(bytes).is_some_and(|end| end <= capacity);
    fits.then_some(()).ok_or_else(|| Error::BadLaunch("a copy reaches outside its buffer".into()))
}

impl Memory {
    pub fn new(device: &Arc<Device>, usm: Usm, bytes: u64) -> Result<Memory> {
        let storage = match &device.backend {
            Backend::Vulkan(gpu) => Storage::Vulkan(Allocation::new(gpu, usm, bytes)?),
            Backend::Cpu(cpu) => Storage::Cpu(cpu.allocate(bytes)?),
        };
        Ok(Memory::of(device, usm, storage, 0))
    }

    fn of(device: &Arc<Device>, usm: Usm, storage: Storage, views: usize) -> Memory {
        Memory {
            device: device.clone(),
            usm,
            storage,
            views: views.into(),
            unset: Mutex::default(),
            has_unset: false.into(),
        }
    }

    /// Wraps existing host memory for use by CPU kernels. It counts as permanently viewed.
    ///
    /// # Safety
    /// Every array made over `bytes` must stay valid for as long as `owner` lives.
    pub unsafe fn borrowed(
        device: &Arc<Device>,
        bytes: *mut [u8],
        owner: Box<dyn Any + Send + Sync>,
    ) -> Result<Memory> {
        device.cpu()?;
        let storage = Storage::Cpu(Block::borrowed(bytes, owner));
        Ok(Memory::of(device, Usm::Host, storage, 1))
    }

    /// The address that kernels use.
    pub fn address(&self) -> u64 {
        match &self.storage {
            Storage::Vulkan(allocation) => allocation.address(),
            Storage::Cpu(block) => block.address(),
        }
    }

    /// The size in bytes, which is at least what was requested.
    pub fn capacity(&self) -> u64 {
        match &self.storage {
            Storage::Vulkan(allocation) => allocation.capacity(),
            Storage::Cpu(block) => block.mapping().len() as u64,
        }
    }

    /// Makes the race checker report a read of these bytes, until something may have written them.
    pub fn mark_unset(&self, bytes: Range<u64>) {
        if !bytes.is_empty() {
            self.unset.lock().insert(bytes);
            self.has_unset.store(true, Relaxed);
        }
    }

    pub fn mark_written(&self, bytes: Range<u64>) {
        if self.has_unset() && !bytes.is_empty() {
            let mut unset = self.unset.lock();
            unset.remove(bytes);
            self.has_unset.store(!unset.is_empty(), Relaxed);
        }
    }

    pub fn has_unset(&self) -> bool {
        self.has_unset.load(Relaxed)
    }

    pub(crate) fn unset(&self) -> MutexGuard<'_, RangeSet<u64>> {
        self.unset.lock()
    }

    /// Whether the host or CUDA may access it without our knowing.
    pub fn is_viewed(&self) -> bool {
        self.views.load(Relaxed) > 0 || self.is_lent()
    }

    pub fn is_lent(&self) -> bool {
        matches!(&self.storage, Storage::Vulkan(allocation) if allocation.is_lent())
    }

    fn shared_with_cuda(&self) -> Result<&Allocation> {
        match &self.storage {
            Storage::Vulkan(allocation) if self.usm == Usm::Device => self.device.usable().map(|()| allocation),
            _ => Err(Error::BadLaunch("CUDA can use only the device arrays of an NVIDIA GPU".into())),
        }
    }

    /// Waits for all earlier work, and gives the memory's address in CUDA. It counts as viewed from then on.
    pub fn lend_to_cuda(&self, interrupt: Interrupt) -> Result<u64> {
        self.mark_written(0..u64::MAX);
        self.shared_with_cuda()?.lend_to_cuda(interrupt)
    }

    /// Copies rows from CUDA's memory to here, where they are packed, or back. It comes after all the earlier work of both.
    ///
    /// # Safety
    /// The rows must lie within memory that stays allocated during the call.
    pub unsafe fn exchange_with_cuda(
        &self,
        offset: u64,
        theirs: Rows,
        writes_theirs: bool,
        interrupt: Interrupt,
    ) -> Result<()> {
        self.mark_written(offset..if writes_theirs { offset } else { u64::MAX });
        // SAFETY: the caller vouches for the rows.
        unsafe { self.shared_with_cuda()?.exchange_with_cuda(offset, theirs, writes_theirs, interrupt) }
    }

    fn on_vulkan(&self, work: impl FnOnce(&Allocation) -> Result<()>) -> Result<()> {
        self.device.usable()?;
        if let Storage::Vulkan(allocation) = &self.storage { work(allocation) } else { Ok(()) }
    }

    /// Waits for all earlier work, and returns a view.
    pub fn view(self: &Arc<Self>, interrupt: Interrupt) -> Result<View> {
        if self.usm == Usm::Device {
            return Err(Error::BadLaunch("the host has no view of a device array".into()));
        }
        self.mark_written(0..u64::MAX);
        self.on_host(interrupt)
    }

    fn on_host(self: &Arc<Self>, interrupt: Interrupt) -> Result<View> {
        self.device.usable()?;
        let view = |address| {
            self.views.fetch_add(1, Relaxed);
            View { memory: self.clone(), address }
        };
        let view = match &self.storage {
            Storage::Vulkan(allocation) => allocation.with_host_address(view)?,
            Storage::Cpu(block) => view(block.address() as usize),
        };
        self.device.drain(interrupt).map(|()| view)
    }

    /// Call this before queueing work that accesses these bytes.
    pub fn before_work(&self, bytes: Range<u64>) -> Result<()> {
        self.on_vulkan(|allocation| allocation.before_work(bytes, || self.is_viewed()))
    }

    /// Call this after queueing work that may write these bytes.
    pub fn after_writing(&self, bytes: Range<u64>) -> Result<()> {
        self.mark_written(bytes.clone());
        self.on_vulkan(|allocation| allocation.after_writing(bytes))
    }

    /// Checks the range, and returns the Vulkan allocation unless the host can access the contents directly.
    fn remote(&self, offset: u64, bytes: usize) -> Result<Option<&Allocation>> {
        self.device.usable().and(within(self.capacity(), offset, bytes as u64))?;
        let Storage::Vulkan(allocation) = &self.storage else { return Ok(None) };
        Ok((!allocation.is_on_host()).then_some(allocation))
    }

    /// Copies `bytes` into this memory, which they must not overlap.
    pub fn upload(self: &Arc<Self>, offset: u64, bytes: ArrayView1<u8>, interrupt: Interrupt) -> Result<()> {
        self.mark_written(offset..offset.saturating_add(bytes.len() as u64));
        if let Some(allocation) = self.remote(offset, bytes.len())? {
            return allocation.upload(offset, bytes, interrupt);
        }
        let view = self.on_host(interrupt)?;
        // SAFETY: the bytes lie within the mapping, which the view keeps in place, and no work is running on them.
        let own = unsafe { ArrayViewMut1::from_shape_ptr(bytes.len(), (view.address + offset as usize) as *mut u8) };
        self.device.copy_on_host("upload", bytes.len(), || copy_in_parallel(own, bytes));
        Ok(())
    }

    /// Waits for all earlier work, and copies from this memory into `bytes`.
    pub fn download(self: &Arc<Self>, offset: u64, bytes: ArrayViewMut1<u8>, interrupt: Interrupt) -> Result<()> {
        if let Some(allocation) = self.remote(offset, bytes.len())? {
            return allocation.download(offset, bytes, interrupt);
        }
        let view = self.on_host(interrupt)?;
        // SAFETY: the bytes lie within the mapping, which the view keeps in place, and no work is running on them.
        let own = unsafe { ArrayView1::from_shape_ptr(bytes.len(), (view.address + offset as usize) as *const u8) };
        self.device.copy_on_host("download", own.len(), || copy_in_parallel(bytes, own));
        Ok(())
    }

    /// Sets every 32-bit word.
    pub fn fill(&self, word: u32) -> Result<()> {
        self.before_work(0..0)?;
        match &self.storage {
            Storage::Vulkan(allocation) => allocation.fill(word)?,
            Storage::Cpu(block) => self.device.copy_on_host("fill", block.mapping().len(), || block.fill(word)),
        }
        self.after_writing(0..self.capacity())
    }

    pub fn copy_from(&self, offset: u64, source: &Memory, source_offset: u64, bytes: u64) -> Result<()> {
        self.device.usable().and(source.device.usable())?;
        within(self.capacity(), offset, bytes).and(within(source.capacity(), source_offset, bytes))?;
        self.before_work(0..0)?;
        source.before_work(source_offset..source_offset + bytes)?;
        let are_apart = Arc::ptr_eq(&self.device, &source.device) && !std::ptr::eq(self, source);
        match (&self.storage, &source.storage) {
            (Storage::Vulkan(to), Storage::Vulkan(from)) if are_apart => {
                to.copy_from(offset, from, source_offset, bytes)?
            }
            (Storage::Cpu(to), Storage::Cpu(from)) if are_apart => {
                // SAFETY: each range lies within its block, and the two blocks are different allocations.
                let (to, from) = unsafe {
                    let to = ArrayViewMut1::from_shape_ptr(bytes as usize, (to.address() + offset) as *mut u8);
                    (to, ArrayView1::from_shape_ptr(bytes as usize, (from.address() + source_offset) as *const u8))
                };
                self.device.copy_on_host("copy", from.len(), || copy_in_parallel(to, from));
            }
            _ => return Err(Error::BadLaunch("a copy needs two buffers of one device".into())),
        }
        self.after_writing(offset..offset + bytes)
    }
}

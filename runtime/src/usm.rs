//! The memory of an array, of each kind, and the views that the host has of it.
//!
//! Access through a view cannot be seen. So while one lives, whoever queues work on the memory must wait for its end.
//! Shared memory on a discrete GPU then also has a *mirror* on the host, which holds the true contents for as long as it
//! exists: each operation copies in the part that it touches, and copies out what it may have written.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use lapilli_compiler::target::Feature;
use ndarray::{ArrayView1, ArrayViewMut1};
use parking_lot::Mutex;

use crate::memory::{Buffer, Place};
use crate::transfer::{copy_in_parallel, within};
use crate::{Device, Error, Interrupt, Result};

/// In the order in which they give way to each other in the result of an operation.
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
    /// What kernels address.
    buffer: Buffer,
    mirror: Mutex<Option<Buffer>>,
    views: AtomicUsize,
}

/// Keeps the memory alive, and current on the host.
pub struct View {
    memory: Arc<Memory>,
    pub address: usize,
}

impl Drop for View {
    fn drop(&mut self) {
        self.memory.views.fetch_sub(1, Relaxed);
    }
}

impl Memory {
    pub fn new(device: &Arc<Device>, usm: Usm, bytes: u64) -> Result<Memory> {
        let is_unified = device.adapter().target.has(Feature::UnifiedMemory);
        let place = if usm == Usm::Host || usm == Usm::Shared && is_unified { Place::Host } else { Place::Device };
        let buffer = device.allocate(bytes, place)?;
        Ok(Memory { device: device.clone(), usm, buffer, mirror: Mutex::default(), views: AtomicUsize::new(0) })
    }

    /// The address that kernels use.
    pub fn address(&self) -> u64 {
        self.buffer.address()
    }

    /// At least the bytes that were asked for.
    pub fn capacity(&self) -> u64 {
        self.buffer.capacity()
    }

    pub fn is_viewed(&self) -> bool {
        self.views.load(Relaxed) > 0
    }

    /// Waits for all earlier work.
    pub fn view(self: &Arc<Self>, interrupt: Interrupt) -> Result<View> {
        if self.usm == Usm::Device {
            return Err(Error::BadLaunch("the host has no view of a device array".into()));
        }
        self.device.usable()?;
        let mut mirror = self.mirror.lock();
        if mirror.is_none() && self.buffer.place == Place::Device {
            let made = self.device.allocate(self.capacity(), Place::Host)?;
            self.device.copy((&made, 0), (&self.buffer, 0), self.capacity())?;
            *mirror = Some(made);
        }
        self.views.fetch_add(1, Relaxed);
        let view = View { memory: self.clone(), address: mirror.as_ref().unwrap_or(&self.buffer).host_address() };
        drop(mirror);
        self.device.drain(interrupt).map(|()| view)
    }

    /// Goes before work that touches these bytes. Once no view is left, the memory stays on the device.
    pub fn before_work(&self, bytes: Range<u64>) -> Result<()> {
        self.device.usable()?;
        let mut mirror = self.mirror.lock();
        let Some(host) = mirror.as_ref() else { return Ok(()) };
        let is_viewed = self.is_viewed();
        let bytes = if is_viewed { bytes } else { 0..self.capacity() };
        self.device.copy((&self.buffer, bytes.start), (host, bytes.start), bytes.end - bytes.start)?;
        mirror.take_if(|_| !is_viewed);
        Ok(())
    }

    /// Goes after work that may have written these bytes.
    pub fn after_writing(&self, bytes: Range<u64>) -> Result<()> {
        let copy = |host| self.device.copy((host, bytes.start), (&self.buffer, bytes.start), bytes.end - bytes.start);
        self.mirror.lock().as_ref().map_or(Ok(()), copy)
    }

    /// A view, if the contents are on the host anyway.
    fn resident_view(self: &Arc<Self>, offset: u64, bytes: usize, interrupt: Interrupt) -> Result<Option<View>> {
        self.device.usable().and(within(&self.buffer, offset, bytes as u64))?;
        let is_resident = self.buffer.place == Place::Host || self.mirror.lock().is_some();
        is_resident.then(|| self.view(interrupt)).transpose()
    }

    /// `bytes` must be other memory.
    pub fn upload(self: &Arc<Self>, offset: u64, bytes: ArrayView1<u8>, interrupt: Interrupt) -> Result<()> {
        let Some(view) = self.resident_view(offset, bytes.len(), interrupt)? else {
            return self.device.upload(&self.buffer, offset, bytes, interrupt);
        };
        // SAFETY: the bytes lie within the mapping, which the view keeps in place, and no work is running on them.
        let own = unsafe { ArrayViewMut1::from_shape_ptr(bytes.len(), (view.address + offset as usize) as *mut u8) };
        copy_in_parallel(own, bytes);
        Ok(())
    }

    /// Waits for all earlier work.
    pub fn download(self: &Arc<Self>, offset: u64, bytes: ArrayViewMut1<u8>, interrupt: Interrupt) -> Result<()> {
        let Some(view) = self.resident_view(offset, bytes.len(), interrupt)? else {
            return self.device.download(&self.buffer, offset, bytes, interrupt);
        };
        // SAFETY: as for `upload`.
        let own = unsafe { ArrayView1::from_shape_ptr(bytes.len(), (view.address + offset as usize) as *const u8) };
        copy_in_parallel(bytes, own);
        Ok(())
    }

    /// Sets every 32-bit word.
    pub fn fill(&self, word: u32) -> Result<()> {
        self.before_work(0..0)?;
        self.device.fill(&self.buffer, word)?;
        self.after_writing(0..self.capacity())
    }

    pub fn copy_from(&self, offset: u64, source: &Memory, source_offset: u64, bytes: u64) -> Result<()> {
        self.device.usable().and(source.device.usable())?;
        if !Arc::ptr_eq(&self.device, &source.device) || std::ptr::eq(self, source) {
            return Err(Error::BadLaunch("a copy needs two buffers of one device".into()));
        }
        within(&self.buffer, offset, bytes).and(within(&source.buffer, source_offset, bytes))?;
        self.before_work(0..0)?;
        source.before_work(source_offset..source_offset + bytes)?;
        self.device.copy((&self.buffer, offset), (&source.buffer, source_offset), bytes)?;
        self.after_writing(offset..offset + bytes)
    }
}

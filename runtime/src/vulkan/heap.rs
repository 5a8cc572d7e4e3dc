//! Takes memory from the driver in *slabs*, and hands out regions of them.
//!
//! The allocators that Rust has for Vulkan cannot make memory that another API can import, which CUDA needs.

use std::ops::Range;
use std::os::fd::{FromRawFd, OwnedFd};
use std::sync::Arc;

use ash::vk;
use parking_lot::Mutex;
use range_alloc::RangeAllocator;

use super::context::Context;
use crate::{Error, Result, cuda, session};

/// A region of more than half this many bytes gets a slab of its own.
const SLAB_BYTES: u64 = 64 << 20;
/// CUDA maps memory in pages of this size.
const PAGE_BYTES: u64 = 2 << 20;
pub const SHARED_HANDLE: vk::ExternalMemoryHandleTypeFlags = vk::ExternalMemoryHandleTypeFlags::OPAQUE_FD;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Device,
    /// Cached host memory that kernels address directly.
    Host,
    /// Cached host memory for uploads and downloads.
    Staging,
    /// Mapped memory, on the device if possible, where a running kernel sees what the host writes.
    Control,
}

impl Place {
    pub fn is_shared_with_cuda(self, context: &Context) -> bool {
        self == Place::Device && context.physical.shares_with_cuda
    }

    /// The properties that its memory may have, best first.
    fn properties(self, has_uncached_memory: bool) -> Vec<vk::MemoryPropertyFlags> {
        use vk::MemoryPropertyFlags as Flags;
        let mapped = Flags::HOST_VISIBLE | Flags::HOST_COHERENT;
        match self {
            Place::Device => vec![Flags::DEVICE_LOCAL],
            Place::Host | Place::Staging => vec![mapped | Flags::HOST_CACHED, mapped],
            // AMD's L2 cache keeps other memory until a kernel ends, so a loop there would never see the stop flag.
            Place::Control if has_uncached_memory => {
                [mapped | Flags::DEVICE_LOCAL, mapped].map(|flags| flags | Flags::DEVICE_COHERENT_AMD).into()
            }
            Place::Control => vec![mapped | Flags::DEVICE_LOCAL, mapped],
        }
    }
}

struct Slab {
    memory: vk::DeviceMemory,
    bytes: u64,
    place: Place,
    /// Zero in [`Place::Device`].
    host_address: usize,
    in_cuda: Mutex<Option<cuda::Mapping>>,
    context: Arc<Context>,
}

impl Slab {
    fn new(context: &Arc<Context>, place: Place, bytes: u64, allowed_types: u32) -> Option<Slab> {
        let (device, physical) = (&context.device, context.physical);
        let type_with = |wanted: vk::MemoryPropertyFlags| {
            let mut types = (0..).zip(physical.memory.memory_types_as_slice());
            types.find(|(index, ty)| allowed_types >> index & 1 == 1 && ty.property_flags.contains(wanted))
        };
        let memory = place.properties(physical.has_uncached_memory).into_iter().filter_map(type_with).find_map(
            |(index, _)| {
                let mut flags = vk::MemoryAllocateFlagsInfo::default().flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
                let mut export = vk::ExportMemoryAllocateInfo::default().handle_types(SHARED_HANDLE);
                let info = vk::MemoryAllocateInfo::default()
                    .allocation_size(bytes)
                    .memory_type_index(index)
                    .push_next(&mut flags);
                let info = if place.is_shared_with_cuda(context) { info.push_next(&mut export) } else { info };
                // SAFETY: the type is one of the device's, which has buffer addresses and, if it is asked to, can export.
                unsafe { device.allocate_memory(&info, None) }.ok()
            },
        )?;
        let mut slab =
            Slab { memory, bytes, place, host_address: 0, in_cuda: Mutex::default(), context: context.clone() };
        if place != Place::Device {
            // SAFETY: the memory is visible to the host, and not yet mapped.
            let mapped = unsafe { device.map_memory(memory, 0, vk::WHOLE_SIZE, vk::MemoryMapFlags::empty()) };
            slab.host_address = mapped.ok()?.expose_provenance();
        }
        Some(slab)
    }

    fn cuda_address(&self, gpu: &'static cuda::Gpu) -> Result<u64> {
        let mut mapping = self.in_cuda.lock();
        if let Some(mapping) = &*mapping {
            return Ok(mapping.address);
        }
        if !self.place.is_shared_with_cuda(&self.context) {
            return Err(Error::BadLaunch("CUDA can map only the memory of device arrays".into()));
        }
        let extension =
            ash::khr::external_memory_fd::Device::new(&self.context.physical.instance, &self.context.device);
        let info = vk::MemoryGetFdInfoKHR::default().memory(self.memory).handle_type(SHARED_HANDLE);
        // SAFETY: the memory was allocated for export, and the descriptor that the driver gives is a new one.
        let file = unsafe { OwnedFd::from_raw_fd(self.context.check(extension.get_memory_fd(&info))?) };
        Ok(mapping.insert(gpu.map(file, self.bytes)?).address)
    }
}

impl Drop for Slab {
    fn drop(&mut self) {
        if session::not_forked().is_ok() {
            *self.in_cuda.get_mut() = None;
            // SAFETY: every region has been freed, which happens only once no work uses it.
            unsafe { self.context.device.free_memory(self.memory, None) };
        }
    }
}

pub struct Region {
    slab: Arc<Slab>,
    range: Range<u64>,
}

impl Region {
    /// Its allocation, and its offset there.
    pub fn memory(&self) -> (vk::DeviceMemory, u64) {
        (self.slab.memory, self.range.start)
    }

    pub fn host_address(&self) -> Option<usize> {
        (self.slab.host_address != 0).then(|| self.slab.host_address + self.range.start as usize)
    }

    pub fn cuda_address(&self, gpu: &'static cuda::Gpu) -> Result<u64> {
        Ok(self.slab.cuda_address(gpu)? + self.range.start)
    }
}

#[derive(Default)]
pub struct Heap {
    /// The slabs that regions share, and what is free in each.
    slabs: Vec<(Arc<Slab>, RangeAllocator<u64>)>,
}

impl Heap {
    pub fn allocate(&mut self, context: &Arc<Context>, place: Place, needs: vk::MemoryRequirements) -> Option<Region> {
        if needs.size > SLAB_BYTES / 2 {
            let bytes = needs.size.next_multiple_of(PAGE_BYTES).min(context.physical.max_buffer).max(needs.size);
            return Some(Region {
                slab: Arc::new(Slab::new(context, place, bytes, needs.memory_type_bits)?),
                range: 0..bytes,
            });
        }
        let carve = |(slab, free): &mut (Arc<Slab>, RangeAllocator<u64>)| {
            Some(Region { range: free.allocate_range_aligned(needs.size, needs.alignment).ok()?, slab: slab.clone() })
        };
        if let Some(region) = self.slabs.iter_mut().filter(|entry| entry.0.place == place).find_map(carve) {
            return Some(region);
        }
        // Little is needed of control memory, and a GPU may have only 256 MiB of it for all programs.
        let bytes = (if place == Place::Control { SLAB_BYTES / 8 } else { SLAB_BYTES }).max(needs.size);
        let slab = Arc::new(Slab::new(context, place, bytes, needs.memory_type_bits)?);
        self.slabs.push((slab, RangeAllocator::new(0..bytes)));
        self.slabs.last_mut().and_then(carve)
    }

    /// Takes a region that no work uses. An empty slab goes back to the driver, unless it is the last of its place.
    pub fn free(&mut self, Region { slab, range }: Region) {
        let Some(index) = self.slabs.iter().position(|entry| Arc::ptr_eq(&entry.0, &slab)) else { return };
        self.slabs[index].1.free_range(range);
        if self.slabs[index].1.is_empty() && self.slabs.iter().filter(|entry| entry.0.place == slab.place).count() > 1 {
            self.slabs.remove(index);
        }
    }
}

//! Takes memory from the driver in *slabs*, and hands out regions of them.
//!
//! A slab is one buffer with a dedicated allocation. On an H200, a gather from 12 to 48 MB takes up to twice as long in any
//! other kind. The allocators that Rust has for Vulkan can neither share out such a buffer nor export it, which CUDA needs.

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
/// Enough for the widest access, and for any cache line.
pub const ALIGNMENT: u64 = 256;
const SHARED_HANDLE: vk::ExternalMemoryHandleTypeFlags = vk::ExternalMemoryHandleTypeFlags::OPAQUE_FD;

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
    fn is_shared_with_cuda(self, context: &Context) -> bool {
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
    buffer: vk::Buffer,
    memory: vk::DeviceMemory,
    /// The size of the allocation, which may be more than the buffer's.
    bytes: u64,
    place: Place,
    address: u64,
    /// Zero in [`Place::Device`].
    host_address: usize,
    in_cuda: Mutex<Option<cuda::Mapping>>,
    context: Arc<Context>,
}

impl Slab {
    fn new(context: &Arc<Context>, place: Place, bytes: u64) -> Option<Arc<Slab>> {
        use vk::BufferUsageFlags as Usage;
        let device = &context.device;
        let usage = Usage::STORAGE_BUFFER
            | Usage::SHADER_DEVICE_ADDRESS
            | Usage::TRANSFER_SRC
            | Usage::TRANSFER_DST
            | Usage::INDIRECT_BUFFER;
        let mut external = vk::ExternalMemoryBufferCreateInfo::default().handle_types(SHARED_HANDLE);
        let info = vk::BufferCreateInfo::default().size(bytes).usage(usage);
        let info = if place.is_shared_with_cuda(context) { info.push_next(&mut external) } else { info };
        // SAFETY: the size is neither zero nor over the device's limit, and the device has buffer addresses.
        let buffer = unsafe { device.create_buffer(&info, None) }.ok()?;
        // SAFETY: the buffer was just made on this device.
        let needs = unsafe { device.get_buffer_memory_requirements(buffer) };
        let (memory, address, host_address, in_cuda) = Default::default();
        let mut slab =
            Slab { buffer, memory, bytes: needs.size, place, address, host_address, in_cuda, context: context.clone() };
        let type_with = |wanted: vk::MemoryPropertyFlags| {
            let mut types = (0..).zip(context.physical.memory.memory_types_as_slice());
            types.find(|(index, ty)| needs.memory_type_bits >> index & 1 == 1 && ty.property_flags.contains(wanted))
        };
        let mut types = place.properties(context.physical.has_uncached_memory).into_iter().filter_map(type_with);
        slab.memory = types.find_map(|(index, _)| slab.allocate(index))?;
        // SAFETY: the memory was allocated for this buffer, and outside `Place::Device` it is visible to the host.
        unsafe {
            device.bind_buffer_memory(buffer, slab.memory, 0).ok()?;
            slab.address = device.get_buffer_device_address(&vk::BufferDeviceAddressInfo::default().buffer(buffer));
            if place != Place::Device {
                let mapped = device.map_memory(slab.memory, 0, vk::WHOLE_SIZE, vk::MemoryMapFlags::empty());
                slab.host_address = mapped.ok()?.expose_provenance();
            }
        }
        Some(Arc::new(slab))
    }

    fn allocate(&self, memory_type: u32) -> Option<vk::DeviceMemory> {
        let mut flags = vk::MemoryAllocateFlagsInfo::default().flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
        let mut dedicated = vk::MemoryDedicatedAllocateInfo::default().buffer(self.buffer);
        let mut export = vk::ExportMemoryAllocateInfo::default().handle_types(SHARED_HANDLE);
        let info = vk::MemoryAllocateInfo::default().allocation_size(self.bytes).memory_type_index(memory_type);
        let info = info.push_next(&mut flags).push_next(&mut dedicated);
        let info = if self.place.is_shared_with_cuda(&self.context) { info.push_next(&mut export) } else { info };
        // SAFETY: the type and the size are those that the buffer asked for, and the device can export if it is asked to.
        unsafe { self.context.device.allocate_memory(&info, None) }.ok()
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
            // SAFETY: every region has been freed, which happens only once no work uses it. The memory may be null.
            unsafe {
                self.context.device.destroy_buffer(self.buffer, None);
                self.context.device.free_memory(self.memory, None);
            }
        }
    }
}

#[derive(Clone)]
pub struct Region {
    slab: Arc<Slab>,
    range: Range<u64>,
}

impl Region {
    /// Its buffer, and its offset there.
    pub fn location(&self) -> (vk::Buffer, u64) {
        (self.slab.buffer, self.range.start)
    }

    pub fn bytes(&self) -> u64 {
        self.range.end - self.range.start
    }

    pub fn place(&self) -> Place {
        self.slab.place
    }

    pub fn address(&self) -> u64 {
        self.slab.address + self.range.start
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
    /// `bytes` is a multiple of [`ALIGNMENT`].
    pub fn allocate(&mut self, context: &Arc<Context>, place: Place, bytes: u64) -> Option<Region> {
        if bytes > SLAB_BYTES / 2 {
            let pages = bytes.next_multiple_of(PAGE_BYTES).min(context.physical.max_buffer);
            return Some(Region { slab: Slab::new(context, place, pages)?, range: 0..bytes });
        }
        let carve = |(slab, free): &mut (Arc<Slab>, RangeAllocator<u64>)| {
            Some(Region { range: free.allocate_range(bytes).ok()?, slab: slab.clone() })
        };
        if let Some(region) = self.slabs.iter_mut().filter(|entry| entry.0.place == place).find_map(carve) {
            return Some(region);
        }
        // Little is needed of control memory, and a GPU may have only 256 MiB of it for all programs.
        let bytes = (if place == Place::Control { SLAB_BYTES / 8 } else { SLAB_BYTES }).max(bytes);
        let slab = Slab::new(context, place, bytes)?;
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

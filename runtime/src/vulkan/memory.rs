//! Vulkan buffers, and the pool that recycles them.
//!
//! Work runs in order, so a freed device buffer can be reused at once, even while a launch still uses it. Destroying a
//! buffer, or reusing one that the host can write, has to wait until that work is complete.

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ash::vk;
use gpu_allocator::vulkan::{Allocation, AllocationCreateDesc, AllocationScheme, Allocator, AllocatorCreateDesc};
use gpu_allocator::{AllocationSizes, MemoryLocation};
use parking_lot::Mutex;

use super::context::Context;
use crate::control::Mapped;
use crate::device::take_injected_failure;
use crate::{Error, Result, session};

/// Enough for the widest access, and for any cache line.
const ALIGNMENT: u64 = 256;
const BLOCK_BYTES: u64 = 64 << 20;
/// The pool keeps at most this many buffers, and at most `1 / POOLED_SHARE` of the device's memory.
const POOLED_BUFFERS: usize = 256;
const POOLED_SHARE: u64 = 8;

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
    fn holds_arrays(self) -> bool {
        matches!(self, Place::Device | Place::Host)
    }
}

#[derive(Default)]
struct Block {
    handle: vk::Buffer,
    allocation: Allocation,
    address: u64,
    capacity: u64,
}

pub struct Buffer {
    block: Block,
    pub(crate) place: Place,
    pool: Arc<Pool>,
}

impl Mapped for Buffer {
    fn address(&self) -> u64 {
        self.block.address
    }

    /// Empty for a buffer in [`Place::Device`].
    fn mapping(&self) -> *mut [u8] {
        let start = self.block.allocation.mapped_ptr().map_or(std::ptr::null_mut(), |start| start.as_ptr().cast());
        std::ptr::slice_from_raw_parts_mut(start, if start.is_null() { 0 } else { self.capacity() as usize })
    }
}

impl Buffer {
    /// The size in bytes, which is at least what was requested.
    pub fn capacity(&self) -> u64 {
        self.block.capacity
    }

    pub(crate) fn handle(&self) -> vk::Buffer {
        self.block.handle
    }

    /// The bytes of a buffer that is not in [`Place::Device`].
    pub(crate) fn bytes(&mut self) -> &mut [u8] {
        self.block.allocation.mapped_slice_mut().unwrap_or_default()
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // In a forked process, the lock may be held by a thread that no longer exists.
        if session::not_forked().is_ok() {
            let freed = Freed {
                block: std::mem::take(&mut self.block),
                place: self.place,
                busy_until: self.pool.context.recorded.load(Relaxed),
            };
            let mut state = self.pool.state.lock();
            state.used -= if self.place.holds_arrays() { freed.block.capacity } else { 0 };
            state.pooled += freed.block.capacity;
            state.freed.push(freed);
        }
    }
}

struct Freed {
    block: Block,
    place: Place,
    busy_until: u64,
}

struct State {
    allocator: ManuallyDrop<Allocator>,
    /// Oldest first.
    freed: Vec<Freed>,
    used: u64,
    pooled: u64,
}

pub struct Pool {
    state: Mutex<State>,
    context: Arc<Context>,
}

/// Rounds a size up, by at most an eighth or to the alignment, so that arrays of similar size can reuse each other's
/// buffers.
fn size_class(bytes: u64) -> Option<u64> {
    bytes.max(1).checked_next_multiple_of((1 << bytes.max(1).ilog2() >> 3).clamp(ALIGNMENT, 2 << 20))
}

impl Pool {
    pub fn new(context: Arc<Context>) -> Result<Arc<Pool>> {
        let allocator = Allocator::new(&AllocatorCreateDesc {
            instance: context.physical.instance.clone(),
            device: context.device.clone(),
            physical_device: context.physical.handle,
            debug_settings: Default::default(),
            buffer_device_address: true,
            allocation_sizes: AllocationSizes::new(BLOCK_BYTES, BLOCK_BYTES / 2),
        });
        let allocator =
            ManuallyDrop::new(allocator.map_err(|_| Error::Driver(vk::Result::ERROR_INITIALIZATION_FAILED))?);
        Ok(Arc::new(Pool { state: Mutex::new(State { allocator, freed: Vec::new(), used: 0, pooled: 0 }), context }))
    }

    /// The bytes that arrays hold, and those kept for reuse.
    pub fn usage(&self) -> (u64, u64) {
        let state = self.state.lock();
        (state.used, state.pooled)
    }

    /// The bytes of freed staging buffers that queued copies still use.
    pub fn busy_staging(&self) -> Result<u64> {
        let (completed, state) = (self.context.completed()?, self.state.lock());
        let busy = state.freed.iter().filter(|freed| freed.place == Place::Staging && freed.busy_until > completed);
        Ok(busy.map(|freed| freed.block.capacity).sum())
    }

    pub fn allocate(self: &Arc<Self>, bytes: u64, place: Place) -> Result<Buffer> {
        self.context.usable()?;
        let completed = if place == Place::Device { u64::MAX } else { self.context.completed()? };
        let (adapter, mut state) = (self.context.adapter, self.state.lock());
        let is_injected = take_injected_failure(&self.context.failing_allocations);
        let capacity = size_class(bytes).filter(|&capacity| !is_injected && capacity <= adapter.memory_bytes);
        let suits = |freed: &Freed| {
            Some(freed.block.capacity) == capacity && freed.place == place && freed.busy_until <= completed
        };
        let block = match state.freed.iter().rposition(suits) {
            Some(index) => Some(state.take(index)),
            None => {
                self.shrink(&mut state, POOLED_BUFFERS)?;
                capacity.and_then(|capacity| self.create(&mut state.allocator, capacity, place))
            }
        };
        let block = block.ok_or_else(|| adapter.out_of_memory(bytes, state.used))?;
        state.used += if place.holds_arrays() { block.capacity } else { 0 };
        Ok(Buffer { block, place, pool: self.clone() })
    }

    /// Destroys the oldest idle buffers until the pool is within its limits, or all of them with `everything`.
    pub fn trim(&self, everything: bool) -> Result<()> {
        self.shrink(&mut self.state.lock(), if everything { 0 } else { POOLED_BUFFERS })
    }

    fn shrink(&self, state: &mut State, most: usize) -> Result<()> {
        while state.freed.len() > most || state.pooled > self.context.adapter.memory_bytes / POOLED_SHARE {
            if state.freed[0].busy_until > self.context.completed()? {
                break;
            }
            let block = state.take(0);
            self.destroy(&mut state.allocator, block);
        }
        Ok(())
    }

    fn create(&self, allocator: &mut Allocator, capacity: u64, place: Place) -> Option<Block> {
        use vk::BufferUsageFlags as Usage;
        let device = &self.context.device;
        let usage = Usage::STORAGE_BUFFER
            | Usage::SHADER_DEVICE_ADDRESS
            | Usage::TRANSFER_SRC
            | Usage::TRANSFER_DST
            | Usage::INDIRECT_BUFFER;
        // SAFETY: the size is not zero, and the device has buffer addresses.
        let handle =
            unsafe { device.create_buffer(&vk::BufferCreateInfo::default().size(capacity).usage(usage), None) }.ok()?;
        // SAFETY: the buffer was just made on this device.
        let requirements = unsafe { device.get_buffer_memory_requirements(handle) };
        let allocation = allocator.allocate(&AllocationCreateDesc {
            name: "",
            requirements: requirements.alignment(requirements.alignment.max(ALIGNMENT)),
            location: match place {
                Place::Device => MemoryLocation::GpuOnly,
                Place::Host | Place::Staging => MemoryLocation::GpuToCpu,
                Place::Control => MemoryLocation::CpuToGpu,
            },
            linear: true,
            allocation_scheme: AllocationScheme::GpuAllocatorManaged,
        });
        let mut block = Block { handle, allocation: allocation.unwrap_or_default(), address: 0, capacity };
        // SAFETY: the allocation meets the buffer's requirements and is bound to nothing else; an address is asked
        // for only once the buffer is bound.
        unsafe {
            if !block.allocation.is_null()
                && device.bind_buffer_memory(handle, block.allocation.memory(), block.allocation.offset()).is_ok()
            {
                block.address =
                    device.get_buffer_device_address(&vk::BufferDeviceAddressInfo::default().buffer(handle));
                return Some(block);
            }
        }
        self.destroy(allocator, block);
        None
    }

    fn destroy(&self, allocator: &mut Allocator, block: Block) {
        // SAFETY: callers pass only blocks that no queued work uses.
        unsafe { self.context.device.destroy_buffer(block.handle, None) };
        allocator.free(block.allocation).ok();
    }
}

impl State {
    fn take(&mut self, index: usize) -> Block {
        let block = self.freed.remove(index).block;
        self.pooled -= block.capacity;
        block
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        if self.context.may_destroy() {
            let mut state = self.state.lock();
            std::mem::take(&mut state.freed)
                .into_iter()
                .for_each(|freed| self.destroy(&mut state.allocator, freed.block));
            // SAFETY: the allocator is not used again, and the context, which holds the device, is still alive.
            unsafe { ManuallyDrop::drop(&mut state.allocator) };
        }
    }
}

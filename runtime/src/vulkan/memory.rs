//! Vulkan buffers, and the pool that recycles them.
//!
//! Work runs in order, so a freed device buffer can be reused at once, even while a launch still uses it. Destroying a
//! buffer, or reusing one that the host can write, has to wait until that work is complete.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ash::vk;
use parking_lot::Mutex;

use super::context::Context;
pub use super::heap::Place;
use super::heap::{Heap, Region, SHARED_HANDLE};
use crate::control::Mapped;
use crate::device::take_injected_failure;
use crate::{Error, Result, cuda, session};

/// Enough for the widest access, and for any cache line.
const ALIGNMENT: u64 = 256;

/// The pool keeps at most this many buffers, and at most `1 / POOLED_SHARE` of the device's memory.
const POOLED_BUFFERS: usize = 256;
const POOLED_SHARE: u64 = 8;

impl Place {
    fn holds_arrays(self) -> bool {
        matches!(self, Place::Device | Place::Host)
    }
}

#[derive(Default)]
struct Block {
    handle: vk::Buffer,
    /// None only in a buffer that is being dropped.
    region: Option<Region>,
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
        let start = self.block.region.as_ref().and_then(Region::host_address);
        let bytes = start.map_or(0, |_| self.capacity() as usize);
        std::ptr::slice_from_raw_parts_mut(std::ptr::with_exposed_provenance_mut(start.unwrap_or(1)), bytes)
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
        // SAFETY: the mapping lasts as long as the buffer, and `&mut self` keeps the host's other uses away.
        unsafe { &mut *self.mapping() }
    }

    pub(crate) fn cuda_address(&self, gpu: &'static cuda::Gpu) -> Result<u64> {
        self.block.region.as_ref().map_or(Ok(0), |region| region.cuda_address(gpu))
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

#[derive(Default)]
struct State {
    heap: Heap,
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
    pub fn new(context: Arc<Context>) -> Arc<Pool> {
        Arc::new(Pool { state: Mutex::default(), context })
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
        let most = self.context.physical.max_buffer / ALIGNMENT * ALIGNMENT;
        if bytes > most && bytes <= adapter.memory_bytes {
            return Err(Error::TooLarge { device: adapter.target.name.clone(), requested: bytes, most });
        }
        let is_injected = take_injected_failure(&self.context.failing_allocations);
        let capacity = size_class(bytes).filter(|&capacity| !is_injected && capacity <= adapter.memory_bytes);
        let capacity = capacity.map(|capacity| capacity.min(most));
        let suits = |freed: &Freed| {
            Some(freed.block.capacity) == capacity && freed.place == place && freed.busy_until <= completed
        };
        let block = match state.freed.iter().rposition(suits) {
            Some(index) => Some(state.take(index)),
            None => {
                self.shrink(&mut state, POOLED_BUFFERS)?;
                capacity.and_then(|capacity| self.create(&mut state.heap, capacity, place))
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
            self.destroy(&mut state.heap, block);
        }
        Ok(())
    }

    fn create(&self, heap: &mut Heap, capacity: u64, place: Place) -> Option<Block> {
        use vk::BufferUsageFlags as Usage;
        let device = &self.context.device;
        let usage = Usage::STORAGE_BUFFER
            | Usage::SHADER_DEVICE_ADDRESS
            | Usage::TRANSFER_SRC
            | Usage::TRANSFER_DST
            | Usage::INDIRECT_BUFFER;
        let mut external = vk::ExternalMemoryBufferCreateInfo::default().handle_types(SHARED_HANDLE);
        let info = vk::BufferCreateInfo::default().size(capacity).usage(usage);
        let info = if place.is_shared_with_cuda(&self.context) { info.push_next(&mut external) } else { info };
        // SAFETY: the size is neither zero nor over the device's limit, and the device has buffer addresses.
        let handle = unsafe { device.create_buffer(&info, None) }.ok()?;
        // SAFETY: the buffer was just made on this device.
        let needs = unsafe { device.get_buffer_memory_requirements(handle) };
        let region = heap.allocate(&self.context, place, needs.alignment(needs.alignment.max(ALIGNMENT)));
        let mut block = Block { handle, region, address: 0, capacity };
        // SAFETY: the region meets the buffer's requirements and is bound to nothing else; an address is asked for only
        // once the buffer is bound.
        unsafe {
            if let Some((memory, offset)) = block.region.as_ref().map(Region::memory)
                && device.bind_buffer_memory(handle, memory, offset).is_ok()
            {
                block.address =
                    device.get_buffer_device_address(&vk::BufferDeviceAddressInfo::default().buffer(handle));
                return Some(block);
            }
        }
        self.destroy(heap, block);
        None
    }

    fn destroy(&self, heap: &mut Heap, block: Block) {
        // SAFETY: callers pass only blocks that no queued work uses.
        unsafe { self.context.device.destroy_buffer(block.handle, None) };
        block.region.into_iter().for_each(|region| heap.free(region));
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
            std::mem::take(&mut state.freed).into_iter().for_each(|freed| self.destroy(&mut state.heap, freed.block));
        }
    }
}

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
use super::heap::{ALIGNMENT, Heap, Region};
use crate::control::Mapped;
use crate::device::take_injected_failure;
use crate::{Error, Result, cuda, session};

/// The pool keeps at most this many buffers, and at most `1 / POOLED_SHARE` of the device's memory.
const POOLED_BUFFERS: usize = 256;
const POOLED_SHARE: u64 = 8;

impl Place {
    fn holds_arrays(self) -> bool {
        matches!(self, Place::Device | Place::Host)
    }
}

pub struct Buffer {
    region: Region,
    pool: Arc<Pool>,
}

impl Mapped for Buffer {
    fn address(&self) -> u64 {
        self.region.address()
    }

    /// Empty for a buffer in [`Place::Device`].
    fn mapping(&self) -> *mut [u8] {
        match self.region.host_address() {
            Some(start) => std::ptr::slice_from_raw_parts_mut(
                std::ptr::with_exposed_provenance_mut(start),
                self.capacity() as usize,
            ),
            None => &mut [],
        }
    }
}

impl Buffer {
    /// The size in bytes, which is at least what was requested.
    pub fn capacity(&self) -> u64 {
        self.region.bytes()
    }

    pub(crate) fn place(&self) -> Place {
        self.region.place()
    }

    /// The driver's buffer of which it is a part, and its offset there.
    pub(crate) fn location(&self) -> (vk::Buffer, u64) {
        self.region.location()
    }

    /// The bytes of a buffer that is not in [`Place::Device`].
    pub(crate) fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the mapping lasts as long as the buffer, and `&mut self` keeps the host's other uses away.
        unsafe { &mut *self.mapping() }
    }

    pub(crate) fn cuda_address(&self, gpu: &'static cuda::Gpu) -> Result<u64> {
        self.region.cuda_address(gpu)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // In a forked process, the lock may be held by a thread that no longer exists.
        if session::not_forked().is_ok() {
            let freed = Freed { region: self.region.clone(), busy_until: self.pool.context.recorded.load(Relaxed) };
            let mut state = self.pool.state.lock();
            state.used -= if self.place().holds_arrays() { self.capacity() } else { 0 };
            state.pooled += self.capacity();
            state.freed.push(freed);
        }
    }
}

struct Freed {
    region: Region,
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
        let busy =
            state.freed.iter().filter(|freed| freed.region.place() == Place::Staging && freed.busy_until > completed);
        Ok(busy.map(|freed| freed.region.bytes()).sum())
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
            Some(freed.region.bytes()) == capacity && freed.region.place() == place && freed.busy_until <= completed
        };
        let region = match state.freed.iter().rposition(suits) {
            Some(index) => Some(state.take(index)),
            None => {
                self.shrink(&mut state, POOLED_BUFFERS)?;
                capacity.and_then(|capacity| state.heap.allocate(&self.context, place, capacity))
            }
        };
        let region = region.ok_or_else(|| adapter.out_of_memory(bytes, state.used))?;
        state.used += if place.holds_arrays() { region.bytes() } else { 0 };
        Ok(Buffer { region, pool: self.clone() })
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
            let region = state.take(0);
            state.heap.free(region);
        }
        Ok(())
    }
}

impl State {
    fn take(&mut self, index: usize) -> Region {
        let region = self.freed.remove(index).region;
        self.pooled -= region.bytes();
        region
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // Dropping the state frees the slabs, so the device must be idle.
        if !self.context.may_destroy() {
            std::mem::forget(std::mem::take(self.state.get_mut()));
        }
    }
}

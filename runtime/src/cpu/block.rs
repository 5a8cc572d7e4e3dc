//! Allocates the memory of arrays on the CPU device.

use std::alloc::{self, Layout};
use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use rayon::prelude::*;
use rustix::mm::{Advice, madvise};

use crate::control::Mapped;
use crate::usm::PIECE_BYTES;

/// The size of a cache line, and of the widest vector.
const ALIGNMENT: usize = 64;
const HUGE_PAGE_BYTES: usize = 2 << 20;
/// A CPU stalls a load behind a store whose address has the same low bits (4K aliasing), and arrays whose size is a
/// power of two would collide at every index. So successive large blocks start one step further into this span.
const STAGGER_SPAN: usize = 64 << 10;
const STAGGER_STEP: usize = 81 * ALIGNMENT;

pub struct Block {
    address: usize,
    bytes: usize,
    owner: Owner,
}

enum Owner {
    Us {
        allocation: usize,
        layout: Layout,
        /// The device's count of bytes in use.
        used: Arc<AtomicU64>,
    },
    Other {
        _keeps_alive: Box<dyn Any + Send + Sync>,
    },
}

impl Block {
    pub fn new(bytes: u64, used: Arc<AtomicU64>) -> Option<Block> {
        let bytes = usize::try_from(bytes.max(1)).ok()?.checked_next_multiple_of(ALIGNMENT)?;
        let is_large = bytes >= HUGE_PAGE_BYTES;
        // The allocator is several times slower when it is asked for this alignment, so there is slack to skip instead.
        let slack = if is_large { STAGGER_SPAN } else { ALIGNMENT };
        let layout = Layout::array::<u8>(bytes.checked_add(slack)?).ok()?;
        // SAFETY: the size is not zero.
        let allocation = std::ptr::NonNull::new(unsafe { alloc::alloc(layout) })?.as_ptr();
        let start = if is_large {
            staggered(allocation)
        } else {
            allocation.wrapping_add(allocation.addr().wrapping_neg() % ALIGNMENT)
        };
        let skipped = start.align_offset(HUGE_PAGE_BYTES);
        if bytes >= skipped + HUGE_PAGE_BYTES {
            // Huge pages mean fewer page faults and TLB misses. This is only advice, so a refusal is ignored.
            // SAFETY: the pages lie within the allocation, and the advice does not change their contents.
            unsafe {
                madvise(start.add(skipped).cast(), (bytes - skipped) & !(HUGE_PAGE_BYTES - 1), Advice::LinuxHugepage)
            }
            .ok();
        }
        used.fetch_add(bytes as u64, Relaxed);
        let owner = Owner::Us { allocation: allocation.expose_provenance(), layout, used };
        Some(Block { address: start.expose_provenance(), bytes, owner })
    }

    pub fn borrowed(bytes: *mut [u8], owner: Box<dyn Any + Send + Sync>) -> Block {
        Block { address: bytes.expose_provenance(), bytes: bytes.len(), owner: Owner::Other { _keeps_alive: owner } }
    }

    /// Sets every 32-bit word. Borrowed memory is left unchanged.
    pub fn fill(&self, word: u32) {
        let Owner::Us { .. } = self.owner else { return };
        // SAFETY: the block is ours, aligned, and a whole number of words, and no launch is running on it.
        let words = unsafe { std::slice::from_raw_parts_mut(self.address as *mut u32, self.bytes / 4) };
        if self.bytes <= PIECE_BYTES {
            return words.fill(word);
        }
        words.par_chunks_mut(PIECE_BYTES / 4).for_each(|piece| piece.fill(word));
    }
}

/// The staggered start of a block: an aligned address less than [`STAGGER_SPAN`] into its allocation.
fn staggered(allocation: *mut u8) -> *mut u8 {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    let wanted = NEXT.fetch_add(STAGGER_STEP, Relaxed);
    allocation.wrapping_add(wanted.wrapping_sub(allocation.addr()) % STAGGER_SPAN)
}

impl Mapped for Block {
    fn address(&self) -> u64 {
        self.address as u64
    }

    fn mapping(&self) -> *mut [u8] {
        std::ptr::slice_from_raw_parts_mut(self.address as *mut u8, self.bytes)
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Owner::Us { allocation, layout, used } = &self.owner {
            used.fetch_sub(self.bytes as u64, Relaxed);
            // SAFETY: the memory was allocated with this layout, and every user of it held this block.
            unsafe { alloc::dealloc(*allocation as *mut u8, *layout) };
        }
    }
}

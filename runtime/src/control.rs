//! Memory that the host and running kernels both see.

use std::sync::Arc;

use crate::Result;
use crate::memory::{Buffer, Place, Pool};

pub struct Control {
    pub buffer: Buffer,
}

impl Control {
    pub fn new(pool: &Arc<Pool>, bytes: u32) -> Result<Control> {
        Ok(Control { buffer: pool.allocate(bytes.into(), Place::Control)? })
    }

    fn place<T>(&mut self, offset: u32) -> *mut T {
        self.buffer.bytes()[offset as usize..][..size_of::<T>()].as_mut_ptr().cast()
    }

    /// `offset` is a multiple of the size. Reading such memory is slow, so it is best done in few, wide pieces.
    pub fn read(&mut self, offset: u32) -> u64 {
        // SAFETY: the place is within the mapping and aligned, and any bits are a valid integer.
        unsafe { self.place::<u64>(offset & !7).read_volatile() }
    }

    pub fn write(&mut self, offset: u32, word: u32) {
        // SAFETY: the place is within the mapping and aligned.
        unsafe { self.place::<u32>(offset & !3).write_volatile(word) };
    }

    /// Pushes earlier writes out of the processor's write-combining buffers.
    pub fn publish() {
        std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
    }
}

//! Volatile access to mapped memory that both the host and running kernels use.

pub trait Mapped {
    /// The address that kernels use.
    fn address(&self) -> u64;

    /// The host's mapping of the memory, aligned to at least eight bytes.
    fn mapping(&self) -> *mut [u8];
}

pub struct Control<M> {
    pub buffer: M,
}

impl<M: Mapped> Control<M> {
    fn place<T>(&self, offset: u32) -> *mut T {
        let mapping = self.buffer.mapping();
        assert!(offset as usize + size_of::<T>() <= mapping.len());
        mapping.wrapping_byte_add(offset as usize).cast()
    }

    /// Reads the 64-bit word at `offset`, a multiple of 8. Reads of this memory are slow, so they are as wide as
    /// possible.
    pub fn read(&mut self, offset: u32) -> u64 {
        // SAFETY: the place is within the mapping and aligned, and any bits are a valid integer.
        unsafe { self.place::<u64>(offset & !7).read_volatile() }
    }

    pub fn write(&mut self, offset: u32, word: u32) {
        // SAFETY: the place is within the mapping and aligned.
        unsafe { self.place::<u32>(offset & !3).write_volatile(word) };
    }
}

/// Flushes earlier writes from the CPU's write-combining buffers, so that the device sees them.
pub fn publish() {
    std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
}

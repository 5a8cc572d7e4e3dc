//! The status block, through which the host stops kernels, and kernels report faults and print.
//!
//! A *record* is 64-bit words: the launch's serial number above the index of a [`Site`], the work-item's position on
//! each axis, and the values that the site sends. A *step* of a trace is a record without the position. Its first value, a
//! small count, lies in the top byte of the site's index.

use std::sync::Arc;

use crate::ir::Message;
use crate::source::Span;

/// Byte offsets of 32-bit words. The host sets this one to stop every kernel.
pub const STOP: u32 = 0;
/// The serial number of the last launch that faulted. Each launch reports only its first fault.
pub const LAST_FAULT: u32 = 4;
/// How many launches have faulted. This and the next four words are zero when there is nothing to read.
pub const FAULT_COUNT: u32 = 16;
/// Bytes of print records.
pub const PRINTED: u32 = 20;
/// How many prints found the area full.
pub const DROPPED: u32 = 24;
/// The serial number of the first launch whose loops the driver cut short.
pub const CUT_SHORT: u32 = 28;

/// Bytes of steps. Only the traced work-item writes these, so it needs no atomics.
pub const TRACED: u32 = 32;

pub const HEADER_WORDS: usize = 4;
pub const RECORD_BYTES: u32 = 512;
pub const FAULTS: u32 = 512;
/// More than the dispatches that are ever queued between two readings, so that no thread's fault crowds out another's.
pub const FAULT_RECORDS: u32 = 4608;
pub const PRINTS: u32 = FAULTS + FAULT_RECORDS * RECORD_BYTES;
/// A print is kept if its record starts within this many bytes.
pub const PRINT_BYTES: u32 = 2 << 20;
pub const STEPS: u32 = PRINTS + PRINT_BYTES + RECORD_BYTES;
/// A step is kept if it starts within this many bytes.
pub const STEP_BYTES: u32 = 1 << 20;
pub const STEP_COUNT_SHIFT: u32 = 24;
pub const BYTES: u32 = STEPS + STEP_BYTES + 2 * RECORD_BYTES;

/// The loop iterations between two polls of the stop flag. It is a power of two.
pub const FUEL: i64 = 1 << 12;

/// A place in a kernel that can fault or print.
#[derive(Clone, Debug)]
pub struct Site {
    pub message: Arc<Message>,
    pub span: Span,
    /// The bits of each of the message's values that is constant. The record holds the others.
    pub constants: Vec<Option<u64>>,
}

impl Site {
    pub fn sent_words(&self) -> usize {
        self.constants.iter().filter(|constant| constant.is_none()).count()
    }
}

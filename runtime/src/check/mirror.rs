//! Copies arrays to the CPU for one watched launch, and copies back what it may have written.

use std::ops::Range;
use std::sync::Arc;

use lapilli_compiler::abi::launch::{Argument, Launch};
use lapilli_compiler::ir::Origins;
use ndarray::{ArrayView1, ArrayViewMut1};

use crate::control::Mapped;
use crate::cpu::Block;
use crate::{Device, Interrupt, Memory, Result};

/// A copy starts at a multiple of this offset in its buffer, so that its elements keep their alignment.
const ALIGNMENT: u64 = 64;

/// The byte range of one buffer that a launch can access.
struct Part<'a> {
    memory: &'a Arc<Memory>,
    bytes: Range<u64>,
    /// Each array's argument slot and byte range.
    arrays: Vec<(u16, Range<u64>)>,
}

pub struct Mirror<'a>(Vec<(Part<'a>, Block)>);

impl<'a> Mirror<'a> {
    /// Copies the arrays and points the launch at the copies. Arrays that share a buffer share a copy.
    pub fn new(
        cpu: &Device,
        arrays: impl Iterator<Item = (u16, &'a Arc<Memory>)>,
        launch: &mut Launch,
        interrupt: Interrupt,
    ) -> Result<Mirror<'a>> {
        let mut parts: Vec<Part> = Vec::new();
        for (slot, memory) in arrays {
            let Some(span) = super::span_of(launch, slot) else { continue };
            let own = span.start - memory.address()..span.end - memory.address();
            let bytes = own.start / ALIGNMENT * ALIGNMENT..own.end;
            match parts.iter_mut().find(|part| Arc::ptr_eq(part.memory, memory)) {
                Some(part) => {
                    part.bytes = part.bytes.start.min(bytes.start)..part.bytes.end.max(bytes.end);
                    part.arrays.push((slot, own));
                }
                None => parts.push(Part { memory, bytes, arrays: vec![(slot, own)] }),
            }
        }
        let copy = |part: Part<'a>| {
            let length = part.bytes.end - part.bytes.start;
            let block = cpu.cpu()?.allocate(length)?;
            // SAFETY: the block has at least `length` bytes, and nothing else refers to it yet.
            let bytes = unsafe { ArrayViewMut1::from_shape_ptr(length as usize, block.mapping().cast()) };
            part.memory.download(part.bytes.start, bytes, interrupt)?;
            let shift = block.address().wrapping_sub(part.memory.address() + part.bytes.start);
            for (slot, _) in &part.arrays {
                if let Argument::Array(array) = &mut launch.arguments[usize::from(*slot)] {
                    array.address = array.address.wrapping_add(shift);
                }
            }
            Ok((part, block))
        };
        parts.into_iter().map(copy).collect::<Result<_>>().map(Mirror)
    }

    pub fn write_back(&self, written: Origins, interrupt: Interrupt) -> Result<()> {
        for (part, block) in &self.0 {
            for (_, own) in part.arrays.iter().filter(|array| written.contains(array.0)) {
                let start = (block.address() + own.start - part.bytes.start) as *const u8;
                // SAFETY: the array's bytes lie within the block, and the launch has ended.
                let bytes = unsafe { ArrayView1::from_shape_ptr((own.end - own.start) as usize, start) };
                part.memory.upload(own.start, bytes, interrupt)?;
            }
        }
        Ok(())
    }
}

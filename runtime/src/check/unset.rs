//! Finds reads of the bytes of an `lp.empty` array that nothing has written.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use lapilli_compiler::abi::launch::Launch;
use lapilli_compiler::abi::watch::Touch;

use super::lanes::Lanes;
use super::{Fault, span_of};
use crate::Memory;

/// The part of one buffer that a launch can reach.
struct Part<'a> {
    memory: &'a Arc<Memory>,
    bytes: Range<u64>,
    /// Where the launch sees the first of those bytes.
    address: u64,
    /// A bit for each, which is set while the byte is not.
    bits: Vec<AtomicU64>,
}

#[derive(Default)]
pub struct Unset<'a>(Vec<Part<'a>>);

/// The words of a bitmap that hold a range of bits, each with a mask of those bits.
fn masks(bits: Range<u64>) -> impl Iterator<Item = (usize, u64)> {
    (bits.start / 64..bits.end.div_ceil(64)).map(move |word| {
        let (low, high) = (bits.start.saturating_sub(64 * word), (bits.end - 64 * word).min(64));
        (word as usize, u64::MAX << low & u64::MAX >> (64 - high))
    })
}

impl<'a> Unset<'a> {
    /// `launch` has the arrays' own addresses, and `mirrored` those of their copies on the CPU.
    pub fn of(arrays: &[(u16, &'a Arc<Memory>)], launch: &Launch, mirrored: &Launch) -> Unset<'a> {
        let mut parts: Vec<Part> = Vec::new();
        for &(slot, memory) in arrays.iter().filter(|array| array.1.has_unset()) {
            let Some((own, copy)) = span_of(launch, slot).zip(span_of(mirrored, slot)) else { continue };
            let bytes = own.start - memory.address()..own.end - memory.address();
            match parts.iter_mut().find(|part| Arc::ptr_eq(part.memory, memory)) {
                Some(part) => {
                    part.bytes = part.bytes.start.min(bytes.start)..part.bytes.end.max(bytes.end);
                    part.address = part.address.min(copy.start);
                }
                None => parts.push(Part { memory, bytes, address: copy.start, bits: Vec::new() }),
            }
        }
        for Part { memory, bytes, bits, .. } in &mut parts {
            bits.resize_with((bytes.end - bytes.start).div_ceil(64) as usize, AtomicU64::default);
            for unset in memory.unset().overlapping(&*bytes) {
                let own = unset.start.max(bytes.start) - bytes.start..unset.end.min(bytes.end) - bytes.start;
                masks(own).for_each(|(word, mask)| *bits[word].get_mut() |= mask);
            }
        }
        Unset(parts)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub(super) fn access(&self, lanes: Lanes, size: u32, touch: Touch) -> Option<Fault> {
        let mut fault = None;
        for part in &self.0 {
            for (record, place) in lanes.each() {
                let first = place.wrapping_sub(part.address);
                if first.saturating_add(size.into()) > part.bytes.end - part.bytes.start {
                    continue;
                }
                for (word, mask) in masks(first..first + u64::from(size)) {
                    if part.bits[word].load(Relaxed) & mask == 0 {
                        continue;
                    }
                    fault = fault.or(touch.reads().then_some(Fault { place, record, rival: None }));
                    if touch.writes() {
                        part.bits[word].fetch_and(!mask, Relaxed);
                    }
                }
            }
        }
        fault
    }

    /// Tells each buffer which of its bytes are still unset. Call this after the results have been copied back.
    pub fn store(self) {
        for Part { memory, bytes, bits, .. } in self.0 {
            let mut unset = Vec::new();
            let mut run = 0..0;
            for (start, word) in (bytes.start..).step_by(64).zip(bits) {
                let (mut rest, mut at) = (word.into_inner(), start);
                while rest != 0 {
                    let gap = rest.trailing_zeros();
                    let length = (rest >> gap).trailing_ones();
                    let own = at + u64::from(gap)..at + u64::from(gap + length);
                    (rest, at) = (rest.unbounded_shr(gap + length), own.end);
                    if own.start == run.end {
                        run.end = own.end;
                    } else {
                        unset.extend(Some(std::mem::replace(&mut run, own)).filter(|run| !run.is_empty()));
                    }
                }
            }
            unset.extend(Some(run).filter(|run| !run.is_empty()));
            memory.mark_written(bytes);
            unset.into_iter().for_each(|range| memory.mark_unset(range));
        }
    }
}

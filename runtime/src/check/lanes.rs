//! Describes one memory access by the active lanes of a vector.

use lapilli_compiler::abi::watch::SCATTERED;

use super::shadow::AccessRecord;

#[derive(Clone, Copy)]
pub struct Lanes<'a> {
    /// The record of the access for lane 0.
    pub first: AccessRecord,
    pub active: u64,
    pub places: Places<'a>,
}

/// The address, or the cell index in a shared or private array, that each lane accesses.
#[derive(Clone, Copy)]
pub enum Places<'a> {
    Linear { start: u64, stride: i64 },
    Scattered(&'a [u64]),
}

impl Places<'_> {
    /// # Safety
    /// The arguments must be those of a kernel's call of the hook, and the result must not outlive that call.
    #[inline]
    pub unsafe fn new(active: u64, start: u64, stride: i64) -> Self {
        if stride != SCATTERED {
            return Places::Linear { start, stride };
        }
        // SAFETY: the kernel passes an array with an entry for every lane, so it covers the last active one.
        Places::Scattered(unsafe {
            std::slice::from_raw_parts(start as *const u64, 64 - active.leading_zeros() as usize)
        })
    }

    #[inline]
    pub fn of(self, lane: usize) -> u64 {
        match self {
            Places::Linear { start, stride } => start.wrapping_add_signed(stride.wrapping_mul(lane as i64)),
            Places::Scattered(places) => places[lane],
        }
    }
}

#[inline]
pub fn each_lane(mut active: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (active != 0).then_some(active.trailing_zeros() as usize);
        active &= active.wrapping_sub(1);
        lane
    })
}

impl Lanes<'_> {
    pub fn single(record: AccessRecord, place: u64) -> Lanes<'static> {
        Lanes { first: record, active: 1, places: Places::Linear { start: place, stride: 0 } }
    }

    /// Each active lane's record and place.
    #[inline]
    pub fn each(self) -> impl Iterator<Item = (AccessRecord, u64)> {
        each_lane(self.active).map(move |lane| (self.first.in_lane(lane), self.places.of(lane)))
    }
}

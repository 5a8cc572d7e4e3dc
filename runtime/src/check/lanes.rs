//! Describes one memory access by the active lanes of a vector.

use super::shadow::AccessRecord;
use crate::watch::{Places, each_lane};

#[derive(Clone, Copy)]
pub struct Lanes<'a> {
    /// The record of the access for lane 0.
    pub first: AccessRecord,
    pub active: u64,
    pub places: Places<'a>,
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

//! What a kernel tells the race checker or the profiler: each access, fence and barrier that the user wrote.

use std::ffi::c_void;

use crate::ir::{Access, Allocation, Ordering, Scope};
use crate::source::Span;

/// A watcher starts with one of these. Bit `n` of `lanes` is set if the work-item `first + n` of the group takes part.
/// Its place is then `start + n * stride`, or if the stride is [`SCATTERED`], item `n` of the array at `start`. A place
/// is an address in global memory, and a cell's index in a shared or private allocation.
pub type Hook = unsafe extern "C" fn(watcher: *mut c_void, event: u32, first: u64, lanes: u64, start: u64, stride: i64);

pub const SCATTERED: i64 = i64::MIN;

/// What a watcher looks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Watch {
    Races,
    /// What a GPU would spend its time on. The lanes of a vector then stand for those of its subgroups.
    Costs,
}

/// What one line does in a stretch of code without branches.
#[derive(Clone, Copy, Debug, Default)]
pub struct Work {
    /// The kernel tells of a stretch once, by this event, whichever lines have a part in it.
    pub told_by: usize,
    pub instructions: u32,
    pub flops: u32,
    /// Those of the float operations that are in float64.
    pub doubles: u32,
    pub checks: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Touch {
    Read,
    Write,
    AtomicRead,
    /// An atomic that does not depend on the old value.
    AtomicWrite,
    AtomicUpdate,
}

impl Touch {
    #[inline]
    pub fn writes(self) -> bool {
        !matches!(self, Touch::Read | Touch::AtomicRead)
    }

    #[inline]
    pub fn reads(self) -> bool {
        !matches!(self, Touch::Write | Touch::AtomicWrite)
    }

    #[inline]
    pub fn is_atomic(self) -> bool {
        !matches!(self, Touch::Read | Touch::Write)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Action {
    Access(Access, Touch, Ordering),
    Fence(Ordering),
    /// Told once the barrier has been passed.
    Barrier(Scope),
    /// A barrier for the lanes that take part in the event.
    SubgroupBarrier,
    /// This many cells of a private allocation are unset again.
    Declare(Allocation, u64),
    /// Only the profiler is told of this.
    Work(Work),
}

#[derive(Clone, Debug)]
pub struct Event {
    pub action: Action,
    pub span: Span,
    /// Whether it is half of an update such as `a[i] += 1`.
    pub is_update: bool,
}

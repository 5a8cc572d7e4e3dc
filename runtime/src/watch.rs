//! What the race checker and the profiler share: each runs a launch on the CPU, and is told of its accesses.

use std::ffi::c_void;

use lapilli_compiler::abi::watch::SCATTERED;

/// A tool that watches one launch.
pub(crate) trait Tool: Sync {
    fn needs_one_thread(&self) -> bool;

    /// Runs a thread's share of the groups. `run` takes the watcher that the kernel reports to, and a group.
    fn run_groups(&self, groups: &mut dyn Iterator<Item = u64>, run: &dyn Fn(*mut c_void, u64));

    /// Whether the launch's long loops should end now.
    fn has_seen_enough(&self) -> bool;

    /// Whether this is the user's launch, whose faults, prints and time count.
    fn is_real(&self) -> bool;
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

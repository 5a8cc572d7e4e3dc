//! The function through which the runtime runs a kernel on the CPU.

use std::ffi::{CStr, c_void};

/// The name of the [`Entry`] in a variant's object code.
pub const ENTRY: &CStr = c"kernel";

/// Runs `count` groups along axis 0, from the one at `x`, `y` and `z`. Each thread's first call for a launch has the count
/// [`OPENING`], and its last has [`CLOSING`].
///
/// The inputs are the layout's fields and then its specialised words. The three areas after them are aligned to
/// [`LINE_BYTES`], and their sizes are in [`crate::Variant::workspace`]. The watcher is for [`crate::abi::watch::Hook`].
pub type Entry = unsafe extern "C" fn(
    inputs: *const u32,
    shared: *mut u8,
    private: *mut u8,
    frames: *mut u8,
    watcher: *mut c_void,
    x: u64,
    y: u64,
    z: u64,
    count: i64,
);

pub const OPENING: i64 = 0;
pub const CLOSING: i64 = -1;

/// The positions of three of the parameters of an [`Entry`]. Those up to the frames share no memory.
pub const INPUTS: usize = 0;
pub const FRAMES: usize = 3;
pub const WATCHER: usize = 4;

pub const LINE_BYTES: u64 = 64;

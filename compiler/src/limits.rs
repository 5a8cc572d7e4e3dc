//! The sizes past which a kernel is refused. `docs/errors.md` lists them for users.

/// Bytes of source in one function.
pub const SOURCE_BYTES: usize = 1 << 20;
/// Levels of nested expressions and statements; each term of a sum, and each `elif`, is a level.
pub const NESTING: usize = 5_000;
/// Loops within one another, with those of device functions. Drivers go wrong at greater depths.
pub const LOOP_NESTING: usize = 24;
/// Device functions calling one another.
pub const CALL_DEPTH: usize = 100;
/// Operations in a kernel, once its device functions are inlined and its tuple loops unrolled.
pub const OPERATIONS: usize = 500_000;
/// Bytes of private arrays for one work-item.
pub const PRIVATE_BYTES: u64 = 64 << 10;
/// Run-time values in one `print` call or exception message.
pub const MESSAGE_VALUES: usize = 56;
/// How often a trace shows one assignment or statement. It must fit in a byte.
pub const TRACED_REPEATS: u32 = 200;
/// Dimensions of an array.
pub const DIMENSIONS: usize = 16;
/// Elements along one axis of an array, and work-items in one launch.
pub const EXTENT: u64 = 1 << 48;
/// Arrays and scalars that reach one kernel, as arguments or as captured arrays.
pub const ARGUMENTS: usize = 255;
/// The stack that the compiler needs to reach these limits.
pub const STACK_BYTES: usize = 512 << 20;

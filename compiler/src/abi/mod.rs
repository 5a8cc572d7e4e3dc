//! What a launch and a compiled kernel agree on. The runtime sees the compiler mostly through this.

pub mod conditions;
pub mod entry;
pub mod grid;
pub mod launch;
pub mod layout;
pub mod matrix;
pub mod schedule;
pub mod status;
pub mod target;
pub mod watch;

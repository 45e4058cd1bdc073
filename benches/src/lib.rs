//! What every benchmark contender shares, and the drivers that measure whole processes.

pub mod command_line;
#[cfg(feature = "drivers")]
pub mod drivers;
pub mod fixtures;
pub mod inputs;
pub mod table;

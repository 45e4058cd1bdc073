//! What every benchmark contender shares, and the drivers that measure whole processes.

pub mod command_line;
#[cfg(feature = "drivers")]
pub mod drivers;
pub mod fixtures;
#[cfg(feature = "in-process")]
pub mod hot_paths;
pub mod inputs;
#[cfg(feature = "drivers")]
pub mod report;
#[cfg(feature = "product")]
pub mod server;
pub mod table;

//! Load and faults against a `fault-server` process. `MCPWIRE_FULL=1` runs each at its full size.
//!
//! They read the process's memory, descriptors and processor time from `/proc`.

#![cfg(target_os = "linux")]

mod http;
mod process;
mod stdio;

//! The commands that call a server, run as a user runs them.

mod bench;
mod calls;
mod harness;
mod inspection;
mod targets;

//! The client, and the upstream below it.

mod calls;
#[cfg(target_os = "linux")]
mod children;
mod fixtures;
mod http;
mod relay;
mod streams;

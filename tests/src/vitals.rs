//! What `fault-server` reports about itself.

use serde::{Deserialize, Serialize};

/// The result of its tool `vitals`. The heap figures are exact, whatever the allocator keeps or the kernel
/// has paged in.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Vitals {
    /// Handlers that have begun and not ended.
    pub running: usize,
    /// The runtime's tasks.
    pub tasks: usize,
    /// Allocations that have not been freed. An entry that is left in a table shows here.
    pub blocks: usize,
    /// Their size.
    pub bytes: usize,
    /// The most that `bytes` has been.
    pub peak_bytes: usize,
}

//! mcpwire's own keys in `_meta`.

/// In a call of a job's tool: the key under which a repeated start finds the first.
pub(crate) const IDEMPOTENCY_KEY: &str = "mcpwire/idempotencyKey";
/// In a task, which has only text for it: the `progress`, `total` and `message` of the last report.
pub(crate) const PROGRESS: &str = "mcpwire/progress";
/// In a task that ended without its result: the content blocks that it had produced.
pub(crate) const PARTIAL: &str = "mcpwire/partialContent";
/// In a reply about a polled job: its `id` and `status`, for a program that would rather not read prose.
pub(crate) const JOB: &str = "mcpwire/job";

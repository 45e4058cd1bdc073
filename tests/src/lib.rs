//! What the tests in this package share.

pub mod messages;
pub mod peer;

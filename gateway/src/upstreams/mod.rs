//! The servers behind the gateway: starting them, keeping them up, and reading their lists.

mod background;
mod connect;
mod instance;
mod list;
mod parking;
mod source;

pub(crate) use background::Background;
pub(crate) use instance::{Instance, Lease, Unavailable};
pub(crate) use list::{Kind, Kinds, List};
pub(crate) use parking::Parking;
pub(crate) use source::Source;

//! The requests that go on to a server: calls, completions, and those about tasks.

mod approval;
mod call;
mod checks;
mod complete;
mod foreign;
mod handle;
mod jobs;
mod pages;
mod pseudonym;
mod questions;
mod refusal;
mod state;
mod tasks;

pub(crate) use approval::home;
pub(crate) use call::{refuse, relay};
pub(crate) use complete::complete;
pub(crate) use refusal::Refusal;
pub(crate) use tasks::task;

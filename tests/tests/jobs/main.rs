//! Work that outlives its request. The wire format of tasks is also checked by the conformance suite.

#![cfg(unix)]

mod client;
mod crashes;
mod fixture;
mod limits;
mod owners;
mod polled;
mod replicas;
mod tasks;

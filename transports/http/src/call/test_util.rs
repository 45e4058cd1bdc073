//! Connections that never leave the process, for fuzzers and for tests on a paused clock.

use std::cell::RefCell;
use std::io;

use tokio::io::{AsyncRead, AsyncWrite};

use super::connection::Socket;

/// Has `dial` make every connection that this thread opens from now on, whatever its URL.
pub fn dial_with<S: AsyncRead + AsyncWrite + Send + Unpin + 'static>(
    dial: impl Fn() -> io::Result<S> + 'static,
) {
    DIAL.set(Some(Box::new(move || Ok(Box::new(dial()?)))));
}

pub(super) fn dial() -> Option<Dialled> {
    DIAL.with_borrow(|dial| dial.as_ref().map(|dial| dial()))
}

type Dialled = io::Result<Box<dyn Socket>>;

thread_local!(static DIAL: RefCell<Option<Box<dyn Fn() -> Dialled>>> = const { RefCell::new(None) });

//! The body of a response: one JSON message, or a stream of events.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use mcpwire_service::driver::{Exchange, Output, Step};
use tokio::time::{Instant, Sleep};

use super::budget::{Budget, LARGE};
use super::watch::Activity;

/// The body of an [`Endpoint`](crate::Endpoint)'s response. Dropping it tells the call that its client has gone.
#[derive(Debug)]
pub struct ResponseBody {
    ready: Output,
    stream: Option<Box<Stream>>,
    pub(super) budget: Option<Budget>,
    /// The connection counts as busy for as long as this is held.
    pub(super) activity: Option<Arc<Activity>>,
}

#[derive(Debug)]
struct Stream {
    call: Watched,
    /// Where a message is written before it is framed.
    message: Output,
    quiet: Pin<Box<Sleep>>,
    keep_alive: Duration,
}

/// An exchange whose client may go away.
#[derive(Debug)]
pub(super) struct Watched {
    exchange: Option<Exchange>,
    legacy: bool,
}

impl Watched {
    pub(super) fn new(exchange: Exchange, legacy: bool) -> Self {
        Self { exchange: Some(exchange), legacy }
    }

    pub(super) fn poll_next(&mut self, cx: &mut Context<'_>, out: &mut Output) -> Poll<Option<Step>> {
        self.exchange.as_mut().map_or(Poll::Ready(None), |exchange| exchange.poll_next(cx, out))
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        if let Some(exchange) = self.exchange.take().filter(|_| self.legacy) {
            exchange.abandon();
        }
    }
}

impl ResponseBody {
    #[inline]
    pub(super) fn whole(ready: Output) -> Self {
        Self { ready, stream: None, budget: None, activity: None }
    }

    /// An event stream that starts with `first`, or with a comment if that is empty, and goes on with `call`.
    pub(super) fn events(mut first: Output, call: Option<Watched>, keep_alive: Duration) -> Self {
        let mut ready = Output::default();
        match first.is_empty() {
            true => ready.tail().extend_from_slice(COMMENT),
            false => frame_event(&mut ready, &mut first),
        }
        let stream = call.map(|call| {
            Box::new(Stream {
                call,
                message: first,
                quiet: Box::pin(tokio::time::sleep(keep_alive)),
                keep_alive,
            })
        });
        Self { stream, ..Self::whole(ready) }
    }

    #[inline]
    pub(super) fn may_be_large(&self) -> bool {
        self.stream.is_some() || self.ready.len() > LARGE
    }

    /// Adds the events that are there to be had. Ready once there is something to send, or never will be.
    fn poll_events(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(stream) = &mut self.stream else { return Poll::Ready(()) };
        while self.ready.len() < BATCH {
            match stream.call.poll_next(cx, &mut stream.message) {
                Poll::Ready(Some(_)) => frame_event(&mut self.ready, &mut stream.message),
                Poll::Ready(None) => {
                    self.stream = None;
                    break;
                }
                Poll::Pending if !self.ready.is_empty() => break,
                Poll::Pending => {
                    stream.message = Output::default();
                    ready!(stream.quiet.as_mut().poll(cx));
                    stream.quiet.as_mut().reset(Instant::now() + stream.keep_alive);
                    self.ready.tail().extend_from_slice(COMMENT);
                }
            }
        }
        Poll::Ready(())
    }
}

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = Infallible;

    #[inline]
    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        ready!(self.poll_events(cx));
        let piece = self.ready.pop().map(|piece| match &self.budget {
            Some(budget) if piece.len() > LARGE => {
                budget.hold(piece, self.activity.as_deref().map(Activity::owe))
            }
            _ => piece,
        });
        Poll::Ready(piece.map(|piece| Ok(Frame::data(piece))))
    }

    #[inline]
    fn is_end_stream(&self) -> bool {
        self.stream.is_none() && self.ready.is_empty()
    }

    #[inline]
    fn size_hint(&self) -> SizeHint {
        if self.stream.is_none() {
            SizeHint::with_exact(self.ready.len() as u64)
        } else {
            SizeHint::default()
        }
    }
}

fn frame_event(stream: &mut Output, message: &mut Output) {
    stream.tail().extend_from_slice(b"event: message\ndata: ");
    stream.append(message);
    stream.tail().extend_from_slice(b"\n\n");
}

const COMMENT: &[u8] = b":\n\n";
const BATCH: usize = 64 << 10;

//! Reads an event stream, across the connections that resume it.

use std::time::Duration;

use bytes::Bytes;
use http::header::{self, HeaderName, HeaderValue};
use mcpwire_core::framing::{SseEvent, SseFramer};
use mcpwire_service::upstream::{LinkError, Wire};

use super::Fetched;

/// Where a stream has got to.
#[derive(Default)]
pub(super) struct Cursor {
    last_id: Option<HeaderValue>,
    retry: Option<Duration>,
    /// Connections in a row that failed or brought nothing.
    fruitless: u32,
}

impl Cursor {
    /// Passes each event to `take` until that returns `true`, and returns whether it did.
    pub(super) async fn read(
        &mut self,
        wire: &Wire,
        response: &mut Fetched,
        mut take: impl FnMut(SseEvent<'_>) -> bool,
    ) -> Result<bool, LinkError> {
        let mut framer = SseFramer::new(wire.limits().max_message);
        while let Some(chunk) = response.chunk().await? {
            self.fruitless = 0;
            let (mut rest, mut any) = (&chunk[..], false);
            while let Some(event) = framer.next(&mut rest) {
                any = true;
                if take(event) {
                    return Ok(true);
                }
            }
            if let Some(id) = framer.last_event_id() {
                self.last_id = HeaderValue::from_bytes(id).ok();
            }
            self.retry = framer.retry_ms().map(Duration::from_millis).or(self.retry);
            // The calls take these messages before more are read.
            if any {
                tokio::task::yield_now().await;
            }
        }
        Ok(false)
    }

    /// The header with which to resume, if the server gave its events ids.
    pub(super) fn resumption(&self) -> Option<(HeaderName, HeaderValue)> {
        Some((HeaderName::from_static("last-event-id"), self.last_id.clone()?))
    }

    pub(super) fn fruitless(&self) -> u32 {
        self.fruitless
    }

    /// Waits as long as the server asked, and longer the more connections have brought nothing.
    pub(super) async fn wait(&mut self) {
        let backoff = (SHORTEST_WAIT * (1 << self.fruitless.min(10))).min(LONGEST_BACKOFF);
        self.fruitless = self.fruitless.saturating_add(1);
        tokio::time::sleep(self.retry.unwrap_or(DEFAULT_WAIT).max(backoff)).await;
    }
}

/// Hands an event to the wire if it is a message, and returns whether it ended a call.
pub(super) fn deliver(wire: &Wire, event: SseEvent<'_>, stream: Option<u64>) -> bool {
    match event.data {
        _ if event.name != b"message" => false,
        Ok(data) => !data.trim_ascii().is_empty() && wire.deliver(Bytes::copy_from_slice(data), stream),
        Err(large) => wire.deliver_oversized(large, stream),
    }
}

#[inline]
pub(super) fn is_event_stream(response: &Fetched) -> bool {
    const KIND: &[u8] = b"text/event-stream";
    let kind =
        response.headers().get(header::CONTENT_TYPE).and_then(|kind| kind.as_bytes().get(..KIND.len()));
    response.status().is_success() && kind.is_some_and(|kind| kind.eq_ignore_ascii_case(KIND))
}

const SHORTEST_WAIT: Duration = Duration::from_millis(50);
const DEFAULT_WAIT: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

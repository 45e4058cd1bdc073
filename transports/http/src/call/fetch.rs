//! Plain HTTP/1.1 requests to one origin, over pooled connections.

use std::fmt;
use std::future::poll_fn;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::Bytes;
use http::header::{self, HeaderMap, HeaderValue};
use http::{Request, StatusCode, Uri};
use mcpwire_service::Limits;
use mcpwire_service::Mask;
use mcpwire_service::budget::LARGE;
use mcpwire_service::driver::Output;
use mcpwire_service::sync::{LocalArc, ShardedArc};
use mcpwire_service::upstream::{Cause, Inbox, LinkError};
use url::{Position, Url};

use super::Reach;
use super::connection::Connection;
use super::connector::Connector;
use super::decoder::Decoder;
use super::pool::Pool;
use super::response::{Body, Head};
use crate::buffer::Buffer;

/// Makes requests to one origin, with the system's root certificates and the proxy that the environment
/// names. It follows no redirect and sets no timeout on a response. A clone shares the connections.
#[derive(Clone)]
pub struct Fetcher(Arc<ShardedArc<Origin>>);

struct Origin {
    connector: Connector,
    host: HeaderValue,
    pool: Arc<Pool>,
}

/// A response whose body has yet to be read. Its connection is used again only if all of the body is.
pub struct Fetched {
    head: Head,
    headers: OnceLock<Box<HeaderMap>>,
    connection: Option<Box<Connection>>,
    decoder: Option<Box<Decoder>>,
    /// For an error from an MCP endpoint, what its body and challenge must not show.
    pub(super) mask: Option<Box<Mask>>,
    origin: LocalArc<Origin>,
}

impl Fetcher {
    /// A fetcher for the origin of `url`.
    pub fn new(url: &Url) -> Result<Self, LinkError> {
        Self::within(url, Reach::Any)
    }

    /// The same, connecting only to addresses within `reach`.
    pub fn within(url: &Url, reach: Reach) -> Result<Self, LinkError> {
        let connector = Connector::new(url, reach)?;
        let host =
            HeaderValue::from_str(&url[Position::BeforeHost..Position::AfterPort]).map_err(unusable)?;
        Ok(Self(Arc::new(ShardedArc::new(Origin { connector, host, pool: Arc::default() }))))
    }

    /// The URI to give a request for `url`, which must be of this origin.
    pub fn uri(&self, url: &Url) -> Result<Uri, LinkError> {
        let path = &url[Position::BeforePath..Position::AfterQuery];
        match self.0.connector.is_forwarded() {
            true => format!("{}{path}", url.origin().ascii_serialization()).parse().map_err(unusable),
            false => path.parse().map_err(unusable),
        }
    }

    /// Sends a request, and waits for the head of its response. A request of which any byte may have left
    /// is never sent again.
    pub async fn fetch(&self, request: Request<Bytes>) -> Result<Fetched, LinkError> {
        let (parts, body) = request.into_parts();
        let rest = self.encode_head(&parts.uri, &parts.headers);
        let head = |out: &mut Vec<u8>| out.extend([parts.method.as_str().as_bytes(), &rest].concat());
        self.send(head, &body.into()).await
    }

    /// The lines of a request's head, from after its method.
    pub(super) fn encode_head(&self, uri: &Uri, headers: &HeaderMap) -> Vec<u8> {
        let mut head = format!(" {uri} HTTP/1.1\r\n").into_bytes();
        let host = (!headers.contains_key(header::HOST)).then_some((&header::HOST, &self.0.host));
        let proxy =
            self.0.connector.forwarding_authorization().map(|value| (&header::PROXY_AUTHORIZATION, value));
        let given = headers
            .iter()
            .filter(|(name, _)| !matches!(name.as_str(), "content-length" | "transfer-encoding"));
        for (name, value) in host.into_iter().chain(proxy).chain(given) {
            write_header(&mut head, name.as_str(), value.as_bytes());
        }
        // Without this header any coding is allowed. Offering gzip would have middleware hold events back to compress
        // them, and cost every call the time.
        if !headers.contains_key(header::ACCEPT_ENCODING) {
            write_header(&mut head, "accept-encoding", b"identity");
        }
        head
    }

    /// [`Fetcher::fetch`] for a request whose lines `head` writes, but for the length of `body`.
    #[inline]
    pub(super) async fn send(
        &self,
        head: impl Fn(&mut Vec<u8>),
        body: &Output,
    ) -> Result<Fetched, LinkError> {
        let origin = self.0.local().clone();
        loop {
            let (mut connection, is_reused) = match origin.pool.take() {
                Some(connection) => (connection, true),
                None => (Connection::new(Box::pin(origin.connector.connect()).await?), false),
            };
            match connection.exchange(&head, body).await {
                Ok(head) => {
                    return Ok(Fetched {
                        head,
                        headers: OnceLock::new(),
                        connection: Some(connection),
                        decoder: None,
                        mask: None,
                        origin,
                    });
                }
                Err(error) if is_reused && error.is_retry_safe() => {}
                Err(error) => return Err(error),
            }
        }
    }
}

impl Fetched {
    /// The status.
    #[inline]
    pub fn status(&self) -> StatusCode {
        self.head.status
    }

    /// The headers.
    pub fn headers(&self) -> &HeaderMap {
        self.headers.get_or_init(|| Box::new(self.head.headers()))
    }

    /// The next piece of the body, or `None` at its end.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, LinkError> {
        poll_fn(|cx| self.poll_chunk(cx)).await
    }

    /// The whole body, if it has at most `limit` bytes. One that arrives in one piece is not copied.
    pub async fn bytes(&mut self, limit: usize) -> Result<Bytes, LinkError> {
        let mut limits = Limits::default();
        limits.max_message = limit;
        self.message(&mut Inbox::default(), &limits).await
    }

    /// Lets go of a body that is of no interest. If it ends soon, its connection is kept.
    pub fn discard(mut self) {
        let ended = self.poll_chunk(&mut Context::from_waker(Waker::noop()));
        if matches!(ended, Poll::Pending | Poll::Ready(Ok(Some(_)))) && self.head.keeps_alive {
            tokio::spawn(tokio::time::timeout(
                Duration::from_secs(1),
                async move { self.bytes(64 << 10).await },
            ));
        }
    }

    #[inline]
    pub(super) fn is_event_stream(&self) -> bool {
        self.head.is_event_stream
    }

    #[inline]
    pub(super) fn sets_cookies(&self) -> bool {
        self.head.sets_cookies
    }

    /// `body` without the secrets of the request.
    pub(super) fn masked(&self, body: Bytes) -> Bytes {
        let text = String::from_utf8_lossy(&body);
        let masked = self.mask.as_ref().map(|mask| mask.apply(&text)).filter(|masked| *masked != text);
        masked.map_or(body, Bytes::from)
    }

    /// Has the body decompressed as it is read, if it is compressed.
    #[inline]
    pub(super) fn decode(&mut self) {
        if self.head.is_encoded {
            self.decoder = Decoder::of(self.headers());
        }
    }

    /// The whole body, within `max_message` and the memory that `inbox` can get.
    #[inline]
    pub(super) async fn message(&mut self, inbox: &mut Inbox, limits: &Limits) -> Result<Bytes, LinkError> {
        if matches!(self.head.body, Body::Length(length) if length > limits.max_message as u64) {
            return Err(Cause::TooLarge(limits.max_message).into());
        }
        let first = self.chunk().await?.unwrap_or_default();
        if self.head.body == Body::OVER && self.decoder.is_none() && first.len() <= limits.max_message {
            return Ok(first);
        }
        Box::pin(self.gather(first, inbox, limits)).await
    }

    /// The next piece of a message of which `held` bytes have come, once `inbox` has the memory for it.
    pub(super) async fn chunk_for(
        &mut self,
        held: usize,
        inbox: &mut Inbox,
        limits: &Limits,
    ) -> Result<Option<Bytes>, LinkError> {
        let room = inbox.reserve(held, None, limits).await?;
        self.read_ahead(if held > LARGE { room.saturating_sub(held) } else { 0 });
        inbox.keep_pace(held, limits, self.chunk()).await
    }

    /// Has reads take up to `bytes` at a time.
    pub(super) fn read_ahead(&mut self, bytes: usize) {
        self.connection.iter_mut().for_each(|connection| connection.read_ahead(bytes));
    }

    /// The whole body, of which the first `piece` has been taken.
    pub(super) async fn gather(
        &mut self,
        mut piece: Bytes,
        inbox: &mut Inbox,
        limits: &Limits,
    ) -> Result<Bytes, LinkError> {
        if let (Body::Length(left @ 1..), Some(connection), None) =
            (&mut self.head.body, &mut self.connection, &self.decoder)
        {
            let length = piece.len() + *left as usize;
            let mut room = inbox.reserve(piece.len(), Some(length), limits).await?;
            let mut buffer = Buffer::for_about(length + 1);
            inbox.cover(buffer.capacity().min(length));
            buffer.reserve_exact(room + 1);
            buffer.extend_from_slice(&std::mem::take(&mut piece));
            while *left > 0 {
                let held = buffer.len();
                if held == buffer.capacity() {
                    room = inbox.reserve(held, Some(length), limits).await?;
                    buffer.reserve_exact(room + 1 - held);
                }
                inbox.keep_pace(held, limits, connection.read_into(&mut buffer, left)).await?;
            }
            self.release();
            return Ok(buffer.into());
        }
        let mut buffer = Buffer::default();
        loop {
            if buffer.len() + piece.len() > limits.max_message {
                return Err(Cause::TooLarge(limits.max_message).into());
            }
            let next = self.chunk_for(buffer.len() + piece.len(), inbox, limits).await?;
            if next.is_none() && buffer.is_empty() {
                return Ok(piece);
            }
            buffer.grow(piece.len(), limits.max_message);
            buffer.extend_from_slice(&piece);
            let Some(next) = next else { return Ok(buffer.into()) };
            piece = next;
        }
    }

    #[inline]
    fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, LinkError>> {
        let Some(mut decoder) = self.decoder.take() else { return self.poll_encoded(cx) };
        let polled = self.poll_decoded(cx, &mut decoder);
        self.decoder = Some(decoder);
        polled
    }

    fn poll_decoded(
        &mut self,
        cx: &mut Context<'_>,
        decoder: &mut Decoder,
    ) -> Poll<Result<Option<Bytes>, LinkError>> {
        loop {
            if decoder.needs_input() {
                let Some(input) = ready!(self.poll_encoded(cx))? else {
                    return Poll::Ready(decoder.finish());
                };
                decoder.feed(input);
            }
            // One read may expand to thousands of pieces, between which other tasks get their turn.
            ready!(tokio::task::coop::poll_proceed(cx)).made_progress();
            let piece = decoder.take()?;
            if !piece.is_empty() {
                return Poll::Ready(Ok(Some(piece)));
            }
        }
    }

    #[inline]
    fn poll_encoded(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, LinkError>> {
        let Some(connection) = &mut self.connection else {
            let broken = || Err(Cause::Disconnected("the response broke off".into()).into());
            return Poll::Ready(if self.head.body == Body::OVER { Ok(None) } else { broken() });
        };
        let polled = connection.poll_data(cx, &mut self.head.body);
        if self.head.body == Body::OVER {
            self.release();
        } else if matches!(polled, Poll::Ready(Err(_))) {
            self.connection = None;
        }
        polled
    }

    #[inline]
    fn release(&mut self) {
        if let Some(connection) = self.connection.take().filter(|_| self.head.keeps_alive) {
            self.origin.pool.put(connection);
        }
    }
}

/// Appends one line of a head. Neither part may hold a line break.
#[inline]
pub(super) fn write_header(head: &mut Vec<u8>, name: &str, value: &[u8]) {
    debug_assert!(HeaderValue::from_bytes(value).is_ok() && http::HeaderName::try_from(name).is_ok());
    for part in [name.as_bytes(), b": ", value, b"\r\n"] {
        head.extend_from_slice(part);
    }
}

fn unusable(error: impl fmt::Display) -> LinkError {
    LinkError::from(Cause::Unreachable(format!("the URL cannot be used: {error}"))).permanent()
}

impl fmt::Debug for Fetcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fetcher").field("host", &self.0.host).finish_non_exhaustive()
    }
}

impl fmt::Debug for Fetched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fetched").field("status", &self.status()).finish_non_exhaustive()
    }
}

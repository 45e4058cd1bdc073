//! One request on its way through a proxy.

use alloc::{borrow::Cow, format, vec::Vec};

use super::head::Head;
use crate::framing::DEFAULT_MAX_MESSAGE;
use crate::json::Text;
use crate::message::Field;
use crate::protocol::{Method, RpcError};
use crate::stream::{Refusal, RequestInspector, Summary};

/// Guards one HTTP request at a time, of any method.
///
/// 1. Give it the [`head`](Self::head).
/// 2. Give it chunks of the [`body`](Self::body) until it [`is_routable`](Self::is_routable). Of each chunk, keep
///    as many bytes as it says may be forwarded.
/// 3. Choose an upstream by [`method`](Self::method) and [`name`](Self::name), and send what you kept.
/// 4. Give it each further chunk, and forward as many bytes as it says.
/// 5. After the last chunk, forward what it has [`held`](Self::held).
///
/// If a step fails, stop, abort the request to the upstream, and send the [`answer`](Self::answer). The
/// upstream then never has a whole message, and a body that passes has the method and name that it was routed by.
///
/// A request can be routable before its id has arrived. To deny one by a rule of your own, go on reading without
/// forwarding until the [`summary`](Self::summary) has an id or the body ends, so that the answer can carry the id.
///
/// ```
/// use mcpwire_core::stream::http::{Guard, Limits};
///
/// let mut guard = Guard::new(Limits::default());
/// guard.head(b"POST", None, [(&b"content-type"[..], &b"application/json"[..])])?;
/// guard.body(br#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","#, false)?;
/// assert!(guard.is_routable());
/// assert_eq!(guard.name().unwrap(), "echo");
///
/// // The closing brace waits for the end of the body.
/// assert_eq!(guard.body(br#""arguments":{}}}"#, false)?, 15);
/// assert_eq!(guard.body(b"", true)?, 0);
/// assert_eq!(guard.held(), b"}");
/// # Ok::<(), mcpwire_core::stream::http::Refused>(())
/// ```
#[derive(Debug)]
pub struct Guard {
    inspector: RequestInspector,
    limits: Limits,
    head: Head,
    length: u64,
    held: Vec<u8>,
    has_ended: bool,
}

/// What a [`Guard`] lets through.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// The most bytes of a body. The default is 32 MiB, and `usize::MAX` means no limit.
    pub max_message: usize,
    /// The most bytes that may come before the request is routable, which the proxy has to buffer. The
    /// default is 4 MiB.
    pub max_lookahead: usize,
    /// Whether a body may be a batch, which has no one method or name. The default is `false`.
    pub batches: bool,
}

/// Why a request goes no further.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{error}")]
#[non_exhaustive]
pub struct Refused {
    /// The HTTP status to answer with.
    pub status: u16,
    /// The error to answer with.
    pub error: RpcError,
}

impl Guard {
    /// A guard that has yet to be given a request.
    #[inline]
    pub fn new(limits: Limits) -> Self {
        Self {
            inspector: RequestInspector::default().max_message(limits.max_message).batches(limits.batches),
            limits,
            head: Head::default(),
            length: 0,
            held: Vec::new(),
            has_ended: false,
        }
    }

    /// Starts on a request, and checks its HTTP method and headers. `length` is that of the body, if the request
    /// declares it. The guard forgets any earlier request, and using one again is cheaper than a new one.
    pub fn head<'a>(
        &mut self,
        method: &[u8],
        length: Option<u64>,
        headers: impl IntoIterator<Item = (&'a [u8], &'a [u8])>,
    ) -> Result<(), Refused> {
        self.inspector.reset();
        (self.length, self.held, self.has_ended) = (0, Vec::new(), false);
        self.head = Head::new(method == b"POST", length);
        headers.into_iter().try_for_each(|(key, value)| self.head.read(key, value))?;
        match length {
            _ if method == b"CONNECT" => Err(invalid(400, "A tunnel is not accepted here")),
            Some(1..) if !self.head.is_post => Err(invalid(400, ONLY_POST)),
            Some(length) if length > self.limits.max_message as u64 => {
                Err(Refusal::TooLarge(self.limits.max_message).into())
            }
            _ => Ok(()),
        }
    }

    /// Checks the next chunk, which may be empty, and returns how many bytes at its front may be forwarded.
    /// The guard holds the rest.
    pub fn body(&mut self, chunk: &[u8], is_last: bool) -> Result<usize, Refused> {
        self.body_with(chunk, is_last, &mut |_| Ok(()))
    }

    /// [`Guard::body`], which also calls `rule` on each message of a batch, as that message ends.
    pub fn body_with(
        &mut self,
        chunk: &[u8],
        is_last: bool,
        rule: &mut dyn FnMut(&Summary) -> Result<(), Refused>,
    ) -> Result<usize, Refused> {
        if !self.head.is_post {
            self.has_ended = is_last;
            return if chunk.is_empty() { Ok(0) } else { Err(invalid(400, ONLY_POST)) };
        }
        let mut unread = chunk;
        while self.inspector.next(&mut unread, self.head.mirrored())?.is_some() {
            if self.inspector.is_batch() {
                rule(self.inspector.summary())?;
            }
        }
        self.length += chunk.len() as u64;

        // An upstream takes the declared length for the end, whether or not the client's stream has ended.
        let must_be_whole = is_last || self.head.length.is_some_and(|length| self.length >= length);
        let is_whole = match self.inspector.finish() {
            Err(Refusal::Syntax(_)) if !must_be_whole => false,
            verdict => verdict.map(|_| true)?,
        };
        self.has_ended = is_last;
        if self.length > self.limits.max_lookahead as u64 && !self.is_routable() {
            let limit = self.limits.max_lookahead;
            let message = format!(
                "The method and the name must come within the first {limit} bytes of a message (max_lookahead), \
                 or in the headers Mcp-Method and Mcp-Name"
            );
            return Err(invalid(413, &message));
        }
        if !is_whole || is_last && self.held.is_empty() {
            return Ok(chunk.len());
        }

        // Some servers act at the closing brace, and what follows it may yet spoil the body.
        let (free, held) = chunk.split_at(chunk.trim_ascii_end().len().saturating_sub(1));
        if self.held.len() + held.len() > 1 + MAX_TRAILING_SPACE {
            return Err(invalid(413, &format!("More than {MAX_TRAILING_SPACE} bytes follow the message")));
        }
        self.held.extend_from_slice(held);
        Ok(free.len())
    }

    /// Whether the last chunk has passed.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// The bytes to forward after the last chunk. It is empty until that has passed.
    pub fn held(&self) -> &[u8] {
        if self.has_ended { &self.held } else { &[] }
    }

    /// Whether [`method`](Self::method) and [`name`](Self::name) are final. Either may be `None`, if the request has
    /// none. A body that later contradicts them is refused.
    pub fn is_routable(&self) -> bool {
        let summary = self.summary();
        if !self.head.is_post || self.is_batch() || summary.verdict().is_some() {
            return true;
        }
        let Some(method) = self.method() else { return summary.presence.has(Field::Result) };
        match Method::from_name(&method) {
            Some(Method::Initialize) => summary.revision().is_some(),
            Some(method) if Field::routing_name(method).is_some() => self.name().is_some(),
            _ => true,
        }
    }

    /// The JSON-RPC method. A response, a batch and a request without a body have none.
    pub fn method(&self) -> Option<Cow<'_, str>> {
        self.unless_batch(self.head.method(), Summary::method_name)
    }

    /// The name of the tool or prompt, the URI of the resource, or the id of the task.
    pub fn name(&self) -> Option<Cow<'_, str>> {
        self.unless_batch(self.head.name(), Summary::routing_name)
    }

    /// The revision in the `MCP-Protocol-Version` header, or else [in the message](Summary::revision).
    pub fn revision(&self) -> Option<Cow<'_, str>> {
        self.head.revision().or_else(|| self.unless_batch(None, Summary::revision))
    }

    /// Whether the body has begun as a batch.
    pub fn is_batch(&self) -> bool {
        self.inspector.is_batch()
    }

    /// What has passed of the current message.
    pub fn summary(&self) -> &Summary {
        self.inspector.summary()
    }

    /// The `application/json` body that refuses the request, with the message's id if that has passed. A batch fails
    /// as a whole, so its refusal has no id.
    pub fn answer(&self, refused: &Refused) -> Vec<u8> {
        let mut body = Vec::new();
        match self.is_batch() {
            true => crate::write::error(&mut body, None, &refused.error),
            false => self.summary().write_error(&mut body, &refused.error),
        }
        body
    }

    fn unless_batch<'a>(
        &'a self,
        header: Option<Cow<'a, str>>,
        member: fn(&Summary) -> Option<Text<'_>>,
    ) -> Option<Cow<'a, str>> {
        header.or_else(|| member(self.summary()).map(Text::decode)).filter(|_| !self.is_batch())
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_message: DEFAULT_MAX_MESSAGE, max_lookahead: 4 << 20, batches: false }
    }
}

impl Refused {
    /// A refusal by a rule of your own.
    pub fn new(status: u16, error: RpcError) -> Self {
        Self { status, error }
    }
}

impl From<Refusal> for Refused {
    fn from(refusal: Refusal) -> Self {
        Self::new(refusal.status(), refusal.into())
    }
}

fn invalid(status: u16, message: &str) -> Refused {
    Refused::new(status, RpcError::invalid_request(message))
}

const ONLY_POST: &str = "Only a POST may have a body";
const MAX_TRAILING_SPACE: usize = 4096;

//! What a proxy checks of a request's body as it forwards it.

use alloc::string::ToString;

use super::argument::{Argument, Arguments};
use super::{Parser, Summary, Verdict};
use crate::framing::DEFAULT_MAX_MESSAGE;
use crate::json::Json;
use crate::message::{Field, Flaw};
use crate::protocol::headers::{self, Mirrored, Mismatch};
use crate::protocol::{Revision, RpcError};
use crate::scan::{Scanner, SyntaxError};

/// Checks the body of one POST as it passes, and says what each message in it calls.
///
/// 1. Call [`next`](Self::next) on each chunk until it returns `None`, and only then forward the chunk.
/// 2. Apply your own rules to each [`Summary`] that it returns. A message is returned, or refused, from the
///    very chunk in which it ends, so the upstream does not have all of it yet.
/// 3. Once [`finish`](Self::finish) returns `Ok`, hold back that chunk and any later ones, since what follows can
///    still make the body invalid. At the end of the body, forward them if `finish` still returns `Ok`.
/// 4. On a refusal, abort the request to the upstream and answer with [`Summary::write_error`].
///
/// Each `Mcp-Method` and `Mcp-Name` header that is sent must agree with the body, under any revision, so you
/// can route on them before the body arrives. They are required only of a request whose `_meta` names
/// 2026-07-28 or later. Without them, wait for [`summary`](Self::summary) to show the name.
///
/// ```
/// use mcpwire_core::protocol::headers::Mirrored;
/// use mcpwire_core::stream::RequestInspector;
///
/// let headers = Mirrored { name: Some(b"read"), ..Mirrored::default() };
/// let mut inspector = RequestInspector::default();
/// let mut chunk = &br#"{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"delete"}}"#[..];
/// let refusal = inspector.next(&mut chunk, headers).unwrap_err();
///
/// let mut body = Vec::new();
/// inspector.summary().write_error(&mut body, &refusal.into());
/// assert_eq!(refusal.status(), 400);
/// assert!(body.starts_with(br#"{"jsonrpc":"2.0","id":7,"error":{"code":-32020,"#));
/// ```
#[derive(Clone, Debug)]
pub struct RequestInspector {
    parser: Parser,
    max_message: usize,
    allows_batches: bool,
    length: usize,
    refusal: Option<Refusal>,
}

/// Why a [`RequestInspector`] refuses a body. `RpcError::from` gives the error to answer with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// The body is not JSON.
    #[error(transparent)]
    Syntax(#[from] SyntaxError),
    /// The body, or an element of a batch, is not a JSON-RPC message.
    #[error(transparent)]
    Invalid(#[from] Flaw),
    /// A header is missing or disagrees with the body.
    #[error(transparent)]
    Header(#[from] Mismatch),
    /// The body is an array, and [batches](RequestInspector::batches) are not allowed.
    #[error("Batches are not accepted here")]
    Batch,
    /// The body is longer than this [limit](RequestInspector::max_message).
    #[error("the message is larger than the limit of {0} bytes")]
    TooLarge(usize),
    /// A value that routing needs is [too long](Summary::too_long): its key, and the limit.
    #[error("The member \"{0}\" is longer than the limit of {1} bytes")]
    TooLong(&'static str, usize),
    /// The method needs a [routing name](Summary::routing_name), and the parameters have no string of this key.
    #[error("\"params\" must be an object with the string \"{0}\"")]
    Unnamed(&'static str),
}

impl RequestInspector {
    /// An inspector that validates with `scanner`.
    #[inline]
    pub fn new(scanner: Scanner) -> Self {
        let parser = Parser::new(scanner);
        Self { parser, max_message: DEFAULT_MAX_MESSAGE, allows_batches: false, length: 0, refusal: None }
    }

    /// Sets the most bytes that the body may have. The default is [`DEFAULT_MAX_MESSAGE`], and `usize::MAX`
    /// means no limit. Memory use does not depend on it.
    #[inline]
    #[must_use]
    pub fn max_message(mut self, limit: usize) -> Self {
        self.max_message = limit;
        self
    }

    /// Sets whether the body may be a batch, which only 2025-03-26 has. The default is `false`. Each element
    /// is then checked and returned as a message of its own, and a bad one refuses the whole body.
    #[inline]
    #[must_use]
    pub fn batches(mut self, allowed: bool) -> Self {
        self.allows_batches = allowed;
        self
    }

    /// Starts on another body, with the same settings. It is cheaper than a new inspector.
    pub fn reset(&mut self) {
        self.parser.reset();
        (self.length, self.refusal) = (0, None);
    }

    /// Reads from the front of `chunk` up to the end of the next message, and checks that message. `None`
    /// means that all of `chunk` is used up. After a refusal, every call returns that refusal.
    pub fn next(&mut self, chunk: &mut &[u8], headers: Mirrored<'_>) -> Result<Option<&Summary>, Refusal> {
        self.advance(chunk, headers, None)
    }

    /// [`RequestInspector::next`], which also captures `arguments`.
    pub fn next_capturing<P: AsRef<str>, B: AsMut<[u8]>>(
        &mut self,
        chunk: &mut &[u8],
        headers: Mirrored<'_>,
        mut arguments: &mut [Argument<P, B>],
    ) -> Result<Option<&Summary>, Refusal> {
        self.advance(chunk, headers, Some(&mut arguments))
    }

    /// What has passed of the current message, or of the last one.
    pub fn summary(&self) -> &Summary {
        self.parser.summary()
    }

    /// Whether the body has begun as a batch. If so, a summary speaks for one element only.
    pub fn is_batch(&self) -> bool {
        self.parser.is_batch()
    }

    /// Checks that the body may end here. The verdict is never `Invalid`, which is a refusal.
    pub fn finish(&self) -> Result<Verdict, Refusal> {
        self.refusal.map_or(Ok(()), Err)?;
        match self.parser.finish()? {
            Verdict::Invalid(flaw) => Err(flaw.into()),
            verdict => Ok(verdict),
        }
    }

    fn advance(
        &mut self,
        chunk: &mut &[u8],
        headers: Mirrored<'_>,
        arguments: Option<&mut (dyn Arguments + '_)>,
    ) -> Result<Option<&Summary>, Refusal> {
        self.refusal.map_or(Ok(()), Err)?;
        let has_ended = self.read(chunk, headers, arguments).inspect_err(|&why| self.refusal = Some(why))?;
        Ok(has_ended.then(|| self.summary()))
    }

    fn read(
        &mut self,
        chunk: &mut &[u8],
        headers: Mirrored<'_>,
        arguments: Option<&mut (dyn Arguments + '_)>,
    ) -> Result<bool, Refusal> {
        // What lies within the limit is read first, so that the refusal can have the id.
        let room = if self.max_message == usize::MAX {
            usize::MAX
        } else {
            self.max_message.saturating_sub(self.length)
        };
        let allowed = chunk.len().min(room);
        let mut unread = &chunk[..allowed];
        let outcome = self.parser.advance(&mut unread, arguments);
        if self.is_batch() && !self.allows_batches {
            // The refusal is of the whole body, so it must not carry the id of an element.
            self.parser.summary.clear();
            return Err(Refusal::Batch);
        }
        let length = allowed - unread.len();
        (self.length, *chunk) = (self.length.saturating_add(length), &chunk[length..]);
        match outcome? {
            true => check(self.summary(), headers).map(|()| true),
            false if chunk.is_empty() => Ok(false),
            false => Err(Refusal::TooLarge(self.max_message)),
        }
    }
}

impl Default for RequestInspector {
    #[inline]
    fn default() -> Self {
        Self::new(Scanner::default())
    }
}

impl Refusal {
    /// The HTTP status to answer with: 413 for a body past the limit, and else 400.
    pub fn status(self) -> u16 {
        if matches!(self, Self::TooLarge(_)) { 413 } else { 400 }
    }
}

impl From<Refusal> for RpcError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Syntax(error) => error.into(),
            Refusal::Invalid(flaw) => flaw.into(),
            Refusal::Header(mismatch) => mismatch.into(),
            Refusal::TooLarge(limit) => Self::too_large(limit),
            Refusal::Unnamed(_) => Self::invalid_params(refusal.to_string()),
            Refusal::Batch | Refusal::TooLong(..) => Self::invalid_request(refusal.to_string()),
        }
    }
}

fn check(message: &Summary, sent: Mirrored<'_>) -> Result<(), Refusal> {
    if let Some(Verdict::Invalid(flaw)) = message.verdict() {
        return Err(flaw.into());
    }
    if let Some((key, limit)) = message.too_long() {
        return Err(Refusal::TooLong(key, limit));
    }
    let version = message.json(Field::ProtocolVersion).and_then(Json::text);
    let is_stateless =
        version.is_some_and(|name| !Revision::from_text(name).is_some_and(Revision::is_legacy));
    let required = is_stateless && message.verdict() == Some(Verdict::Request);
    let (method, name) = (message.method_name(), message.routing_name());
    sent.compare(version, method, name, required)?;

    // A server ignores a header for which the body has nothing, but a proxy may have routed on it.
    if sent.method.is_some() && method.is_none() {
        return Err(Mismatch::differs(headers::METHOD_TITLE).into());
    }
    if let (Some(header), None) = (sent.name, name) {
        // An extension's method may repeat any of these in the header.
        let is_extension = method.is_some() && message.method().is_none();
        let mut names = [message.name(), message.uri(), message.task_id()].into_iter().flatten();
        if !(is_extension && names.any(|name| headers::stands_for(name, header))) {
            return Err(Mismatch::differs(headers::NAME_TITLE).into());
        }
    }

    // No rule would see a name, yet a server may find one: by position in an array, or by making it a string.
    match message.method().and_then(Field::routing_name) {
        Some(field) if name.is_none() => Err(Refusal::Unnamed(field.key())),
        _ => Ok(()),
    }
}

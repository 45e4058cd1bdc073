//! A validated JSON-RPC frame, and views of what it holds.

mod layout;
mod views;

use crate::json::{Json, Kind};
use crate::protocol::Method;
use crate::scan::{Scanner, SyntaxError};
use layout::{Field, Layout, Recorder};
pub use views::{Failure, Id, Invalid, Message, Meta, Notification, Params, Request, Response};

/// Bytes that hold valid JSON, with the places of the members that routing needs.
///
/// `B` is any holder of bytes: a slice to borrow, or `Bytes` to keep the frame across an `await`. It
/// must give the same bytes every time.
///
/// ```
/// use mcpwire_core::{Frame, Message, protocol::Method};
///
/// let frame = Frame::parse(br#"{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"echo"}}"#)?;
/// let Message::Request(request) = frame.view() else { panic!("not a request") };
/// assert_eq!(request.method(), Some(Method::CallTool));
/// assert_eq!(request.params().name().unwrap(), "echo");
/// # Ok::<(), mcpwire_core::SyntaxError>(())
/// ```
#[derive(Clone)]
pub struct Frame<B> {
    bytes: B,
    layout: Layout,
}

impl<B: AsRef<[u8]>> Frame<B> {
    /// Validates `bytes` in one pass, with the default [`Scanner`]. A byte-order mark is skipped.
    #[inline]
    pub fn parse(bytes: B) -> Result<Self, SyntaxError> {
        Self::parse_with(bytes, Scanner::default())
    }

    /// Validates `bytes` in one pass, with `scanner`.
    #[inline]
    pub fn parse_with(bytes: B, scanner: Scanner) -> Result<Self, SyntaxError> {
        let mut layout = Layout::default();
        survey(bytes.as_ref(), scanner, &mut layout)?;
        Ok(Self { bytes, layout })
    }

    /// What the frame is, as JSON-RPC.
    #[inline]
    pub fn view(&self) -> Message<'_> {
        Message::new(without_mark(self.bytes.as_ref()), &self.layout)
    }

    /// The whole frame as a JSON value.
    #[inline]
    pub fn json(&self) -> Json<'_> {
        Json::scanned(without_mark(self.bytes.as_ref()))
    }

    /// The holder that the frame was parsed from.
    #[inline]
    pub fn bytes(&self) -> &B {
        &self.bytes
    }
}

impl<B: AsRef<[u8]>> core::fmt::Debug for Frame<B> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        self.view().fmt(f)
    }
}

/// Why valid JSON is not a JSON-RPC message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Flaw {
    /// The value is a scalar or an empty array.
    #[error("a message must be an object")]
    NotAnObject,
    /// A member that routing reads repeats or is written in another case, so that two parsers might
    /// disagree on its value.
    #[error("the member \"{0}\" is repeated or is written in another case")]
    Ambiguous(&'static str),
    /// `jsonrpc` is missing or wrong.
    #[error("\"jsonrpc\" must be \"2.0\"")]
    Version,
    /// `id` is missing or of another type.
    #[error("\"id\" must be a string or a number")]
    Id,
    /// `method` is not a string.
    #[error("\"method\" must be a string")]
    Method,
    /// `params` is a scalar.
    #[error("\"params\" must be an object or an array")]
    Params,
    /// `error` is not an object.
    #[error("\"error\" must be an object")]
    Error,
    /// The object is neither a call nor a response, or it is both.
    #[error("a message must have exactly one of \"method\", \"result\" and \"error\"")]
    Role,
}

#[derive(Clone, Copy, Default)]
enum Shape {
    #[default]
    Request,
    Notification,
    Result,
    Error,
    Batch,
    Invalid,
}

/// Not generic, so that the scanner is compiled once, in this crate.
fn survey(bytes: &[u8], scanner: Scanner, layout: &mut Layout) -> Result<(), SyntaxError> {
    let text = without_mark(bytes);
    scanner
        .scan(text, &mut Recorder::new(layout))
        .map_err(|error| SyntaxError { offset: error.offset + (bytes.len() - text.len()), ..error })?;
    layout.method = layout.get(Field::Method, text).and_then(Json::text).and_then(Method::from_text);
    layout.shape = shape(text, layout).unwrap_or(Shape::Invalid);
    Ok(())
}

#[inline(always)]
fn shape(text: &[u8], layout: &Layout) -> Result<Shape, Flaw> {
    let root = Json::scanned(text);
    if !root.is_object() {
        return root.elements().next().map(|_| Shape::Batch).ok_or(Flaw::NotAnObject);
    }
    if let Some(key) = layout.ambiguous_key() {
        return Err(Flaw::Ambiguous(key));
    }
    let field = |field| layout.get(field, text);
    let require = |holds: bool, flaw| if holds { Ok(()) } else { Err(flaw) };
    require(field(Field::Version).is_some_and(|version| version.says("2.0")), Flaw::Version)?;

    let id = field(Field::Id);
    let has_id = id.and_then(Id::new).is_some();
    // Some encoders write the unused one of `result` and `error` as `null`.
    match (field(Field::Method), field(Field::Result), field(Field::Error).and_then(Json::non_null)) {
        (Some(method), None, None) => {
            require(method.kind() == Kind::String, Flaw::Method)?;
            let params = field(Field::Params).map_or(Kind::Null, Json::kind);
            require(matches!(params, Kind::Object | Kind::Array | Kind::Null), Flaw::Params)?;
            require(has_id || id.is_none(), Flaw::Id)?;
            Ok(if has_id { Shape::Request } else { Shape::Notification })
        }
        (None, Some(_), None) => require(has_id, Flaw::Id).map(|()| Shape::Result),
        (None, result, Some(error)) if result.and_then(Json::non_null).is_none() => {
            require(has_id || id.and_then(Json::non_null).is_none(), Flaw::Id)?;
            require(error.is_object(), Flaw::Error).map(|()| Shape::Error)
        }
        _ => Err(Flaw::Role),
    }
}

#[inline(always)]
pub(crate) fn without_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

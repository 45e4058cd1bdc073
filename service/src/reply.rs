//! What a call produces.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use mcpwire_core::protocol::{Ending, RpcError, meta};
use mcpwire_core::write::{self, Object};
use mcpwire_core::{Json, Scanner};

use crate::budget::{Account, LARGE, Use};

/// How a call ended.
pub type Outcome = Result<Reply, RpcError>;

/// Encoded JSON, freshly written or shared with a cache or a read buffer.
#[derive(Clone)]
pub struct Encoded {
    storage: Storage,
    is_one_line: bool,
}

#[derive(Clone)]
enum Storage {
    Owned(Vec<u8>),
    Shared(Bytes),
}

impl Encoded {
    /// An object that `members` fills.
    pub fn object(members: impl FnOnce(&mut Object<'_>)) -> Self {
        let mut text = Vec::with_capacity(SMALL);
        members(&mut Object::new(&mut text));
        text.into()
    }

    /// A notification whose parameters `params` fills.
    pub fn notification(method: &str, params: impl FnOnce(&mut Object<'_>)) -> Self {
        let mut text = Vec::with_capacity(SMALL);
        write::notification(&mut text, method, params);
        text.into()
    }

    /// Vouches that the JSON has no line break, which spares the transport a search for one.
    #[inline]
    #[must_use]
    pub fn on_one_line(self) -> Self {
        debug_assert!(!write::has_line_break(self.as_ref()));
        Self { is_one_line: true, ..self }
    }

    #[inline]
    pub(crate) fn has_line_break(&self) -> bool {
        !self.is_one_line && write::has_line_break(self.as_ref())
    }

    /// If it is large, counts it against `account` until it has been written.
    #[inline]
    pub(crate) fn charged_to(self, account: &Account) -> Self {
        if self.as_ref().len() <= LARGE { self } else { self.with_charge(account) }
    }

    fn with_charge(self, account: &Account) -> Self {
        keep_heap_for(self.as_ref().len());
        // The transport would take the line breaks out into a copy, which no charge would follow.
        let bytes: Bytes = match self.has_line_break() {
            true => {
                let mut line = Vec::with_capacity(self.as_ref().len());
                write::one_line(&mut line, self.as_ref());
                line.into()
            }
            false => self.into(),
        };
        Self::from(account.charge(Use::Reply, bytes.len()).attach(bytes, ())).on_one_line()
    }

    /// A view of the JSON. It costs one pass, and fails if a service wrote something else.
    pub fn json(&self) -> Result<Json<'_>, RpcError> {
        Json::parse_with(self.as_ref(), Scanner::default().max_depth(Scanner::DEEPEST))
            .map_err(|error| RpcError::internal(format!("The service wrote invalid JSON: {error}")))
    }
}

impl AsRef<[u8]> for Encoded {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        match &self.storage {
            Storage::Owned(text) => text,
            Storage::Shared(text) => text,
        }
    }
}

impl From<Vec<u8>> for Encoded {
    #[inline]
    fn from(text: Vec<u8>) -> Self {
        Self { storage: Storage::Owned(text), is_one_line: false }
    }
}

impl From<Bytes> for Encoded {
    #[inline]
    fn from(text: Bytes) -> Self {
        Self { storage: Storage::Shared(text), is_one_line: false }
    }
}

impl From<Encoded> for Bytes {
    fn from(encoded: Encoded) -> Self {
        match encoded.storage {
            Storage::Owned(text) => text.into(),
            Storage::Shared(text) => text,
        }
    }
}

impl fmt::Debug for Encoded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Encoded({} bytes)", self.as_ref().len())
    }
}

/// The `result` of a response.
#[derive(Clone, Debug)]
pub struct Reply {
    result: Encoded,
    fitted: bool,
    /// Known if it came from an upstream, which has also waited for the memory that it takes.
    relayed: Option<Ending>,
}

impl Reply {
    /// A result in the shape of 2026-07-28. For a legacy caller, the driver converts it.
    #[inline]
    pub fn new(result: impl Into<Encoded>) -> Self {
        Self { result: result.into(), fitted: false, relayed: None }
    }

    /// A complete result that is already in the shape of its request's revision, and is sent unread.
    #[inline]
    pub fn fitted(result: impl Into<Encoded>) -> Self {
        Self { result: result.into(), fitted: true, relayed: None }
    }

    /// The result of a tool call that failed in a way that the model should read about.
    pub fn tool_error(text: &str) -> Self {
        Self::new(Encoded::object(|result| {
            write::array(result.key("content"), [text], |out, text| {
                Object::new(out).string("type", "text").string("text", text);
            });
            result.boolean("isError", true).string("resultType", "complete");
        }))
    }

    /// The result with which a server ends the subscription whose request had the JSON id `id`.
    pub fn end_of_subscription(id: &[u8]) -> Self {
        Self::new(Encoded::object(|result| {
            result.string("resultType", "complete").object("_meta").raw(meta::SUBSCRIPTION_ID, id);
        }))
    }

    /// The result.
    #[inline]
    pub fn result(&self) -> &Encoded {
        &self.result
    }

    /// How the call ended. A result that is not valid JSON counts as an error.
    #[inline]
    pub fn ending(&self) -> Ending {
        let read = || self.result.json().map_or_else(|error| Ending::Error(error.code()), Ending::of_result);
        self.relayed.unwrap_or_else(read)
    }

    /// [`Reply::ending`], for a caller that has a view of the result already.
    #[inline]
    pub(crate) fn ending_of(&self, result: Json<'_>) -> Ending {
        self.relayed.unwrap_or_else(|| Ending::of_result(result))
    }

    /// Marks a result as an upstream's.
    #[inline]
    pub(crate) fn relayed(self, ending: Ending) -> Self {
        Self { relayed: Some(ending), ..self }
    }

    /// The same reply in the shape of its request's revision.
    pub(crate) fn refitted(self, result: Vec<u8>) -> Self {
        Self { result: result.into(), fitted: true, ..self }
    }

    /// The result, charged to `account` until it has been written, or an error if there is no room for it.
    #[inline]
    pub(crate) fn into_result(self, account: &Account) -> Result<Encoded, RpcError> {
        let bytes = self.result.as_ref().len();
        match bytes <= LARGE || self.relayed.is_some() || account.has_room(Use::Reply, bytes) {
            true => Ok(self.result.charged_to(account)),
            false => Err(no_room_for_reply()),
        }
    }

    /// Whether the reply was made with [`Reply::fitted`].
    #[inline]
    pub(crate) fn is_fitted(&self) -> bool {
        self.fitted
    }
}

/// Has glibc's allocator keep enough free memory to make the next reply of this size.
///
/// It gives the top of its heap back to the system once that is twice the largest block that it has seen freed. A
/// handler's result, the reply and the buffers that it outgrew pass that, so each page of each reply would be faulted
/// in again, at three times the cost of the call. Freeing one larger block, which is never touched, raises the mark.
fn keep_heap_for(bytes: usize) {
    static LARGEST: AtomicUsize = AtomicUsize::new(0);
    // Smaller replies are made in batches, and freed together.
    let bytes = bytes.max(512 << 10);
    if bytes > LARGEST.load(Relaxed) && bytes <= 4 << 20 {
        LARGEST.store(bytes, Relaxed);
        drop(std::hint::black_box(Vec::<u8>::with_capacity(4 * bytes)));
    }
}

#[cold]
pub(crate) fn no_room_for_reply() -> RpcError {
    RpcError::internal(
        "The call ran, but its reply was dropped because too many large messages are unread (max_buffered)",
    )
}

const SMALL: usize = 256;

//! Why a call to an upstream failed.

use std::fmt::{self, Write};
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use mcpwire_core::protocol::{ErrorCode, RpcError};
use mcpwire_core::{Json, SyntaxError};

/// Why an upstream gave no result.
#[derive(Clone, Debug, thiserror::Error)]
pub enum UpstreamError {
    /// The server answered with an error.
    #[error(transparent)]
    Rpc(#[from] RpcError),
    /// No answer came.
    #[error(transparent)]
    Link(#[from] LinkError),
}

/// A failure on this side of the protocol. Its text is for operators: it may name the server's address or
/// quote its standard error. [`RpcError::from`] gives what a remote caller may read.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct LinkError {
    cause: Arc<Cause>,
    unsent: bool,
    permanent: bool,
}

/// What went wrong with a link.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// This side closed the connection.
    #[error("the connection was closed")]
    Closed,
    /// The program could not be started, or the address could not be used or reached.
    #[error("{0}")]
    Unreachable(String),
    /// The stream ended or broke.
    #[error("the connection to the server was lost: {0}")]
    Disconnected(String),
    /// The child process ended.
    #[error("the server ended with {status}{}", LastLines(stderr))]
    Exited {
        /// How it ended.
        status: ExitStatus,
        /// The last lines of its standard error.
        stderr: Vec<String>,
    },
    /// The server answered 401 or 403, and there were no credentials that it would take.
    #[error("the server answered HTTP {status}: {problem}")]
    Unauthorized {
        /// 401 or 403.
        status: u16,
        /// The `WWW-Authenticate` header.
        challenge: Option<String>,
        /// What was missing or wrong.
        problem: String,
    },
    /// The server answered with another HTTP status, and no response to the request.
    #[error("the server answered HTTP {status} {detail}")]
    Status {
        /// The status code.
        status: u16,
        /// Its name, and the start of the body.
        detail: String,
        /// The `Retry-After` header.
        retry_after: Option<Duration>,
    },
    /// The server no longer knows the legacy session.
    #[error("the server has ended the session")]
    SessionExpired,
    /// The server has gone from 2026-07-28 to a legacy revision, or back.
    #[error("the server has changed to another era of the protocol")]
    EraChanged,
    /// The wait that is named here ran out.
    #[error("the server did not answer in time ({0})")]
    Timeout(&'static str),
    /// A message was past the limit of this many bytes.
    #[error("a message is larger than the limit of {0} bytes (max_message)")]
    TooLarge(usize),
    /// There was no memory for a message, or for a call's connection.
    #[error("there was no room for the call or for the server's message (max_buffered)")]
    NoRoom,
    /// The notifications of a call piled up unread.
    #[error("more than 4 MiB of notifications were left unread")]
    Overrun,
    /// The response is not JSON, as when it has a `NaN` or bytes that are not UTF-8.
    #[error("the server's response is not valid JSON: {0}")]
    Syntax(SyntaxError),
    /// The result has this `resultType`, quoted, which no extension of both sides can define.
    #[error("the server's result has the unknown resultType {0}")]
    UnknownResultType(String),
    /// The response has this content coding.
    #[error("the server compressed its response with {0}, and only gzip is understood")]
    Compressed(&'static str),
    /// The server broke the protocol, or speaks no revision that this side does.
    #[error("{0}")]
    Protocol(String),
}

impl UpstreamError {
    /// Whether the same attempt may succeed later. See [`LinkError::is_transient`].
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Rpc(error) => error.code() == ErrorCode::INTERNAL,
            Self::Link(error) => error.is_transient(),
        }
    }

    /// What a remote caller may read. A failure of the link is logged, since its detail is left out.
    #[cold]
    pub(super) fn logged(self, options: Option<&super::UpstreamOptions>) -> RpcError {
        match self {
            Self::Rpc(error) => error,
            Self::Link(error) if error.unsent && matches!(error.cause(), Cause::NoRoom) => error.into(),
            Self::Link(error) => {
                let (server, cause) =
                    (options.and_then(|one| one.name.as_deref()), format!("{:?}", error.cause()));
                let cause = options.iter().fold(cause, |cause, options| options.masked(&cause));
                tracing::warn!(server, %cause, "a call to an upstream failed");
                options.and_then(|one| one.on_failure.as_ref()).inspect(|callback| callback(&error));
                error.into()
            }
        }
    }
}

impl LinkError {
    /// What went wrong.
    pub fn cause(&self) -> &Cause {
        &self.cause
    }

    /// Whether the request is known not to have run, so that sending it again repeats nothing.
    pub fn is_retry_safe(&self) -> bool {
        self.unsent
    }

    /// Records that the request did not run.
    #[must_use]
    pub fn unsent(self) -> Self {
        Self { unsent: true, ..self }
    }

    /// Whether waiting can help. It cannot if something has to be changed first: a missing program, a URL or
    /// certificate that cannot be used, a refused credential, a broken protocol or a limit.
    pub fn is_transient(&self) -> bool {
        !self.permanent
    }

    /// Records that waiting cannot help.
    #[must_use]
    pub fn permanent(self) -> Self {
        Self { permanent: true, ..self }
    }

    /// How long the server asked to be left alone.
    pub fn retry_after(&self) -> Option<Duration> {
        match self.cause() {
            Cause::Status { retry_after, .. } => *retry_after,
            _ => None,
        }
    }

    /// What a remote caller may read, to follow the words "the server". It holds nothing that the server wrote, and
    /// not where it is.
    pub fn summary(&self) -> String {
        match self.cause() {
            Cause::Timeout(setting) => format!("did not answer in time ({setting})"),
            Cause::TooLarge(limit) => format!("sent a message of more than {limit} bytes (max_message)"),
            Cause::Overrun => "sent more notifications than were read".into(),
            Cause::Syntax(error) => format!("sent a response that is not valid JSON ({error})"),
            Cause::UnknownResultType(_) => "sent a result with an unknown resultType".into(),
            Cause::Compressed(coding) => format!("compressed its response with {coding} instead of gzip"),
            Cause::Protocol(_) => "broke the protocol".into(),
            Cause::Unauthorized { .. } => "refused access".into(),
            Cause::Status { status, .. } => format!("answered HTTP {status}"),
            Cause::EraChanged => "has changed its protocol version".into(),
            _ if self.permanent => "cannot be started or reached as it is configured".into(),
            _ => "is unavailable".into(),
        }
    }
}

impl From<Cause> for LinkError {
    #[cold]
    fn from(cause: Cause) -> Self {
        let unsent = match cause {
            Cause::Unreachable(_) | Cause::Unauthorized { .. } | Cause::SessionExpired => true,
            Cause::Status { status, .. } => REFUSALS.contains(&status),
            _ => false,
        };
        let permanent = match cause {
            Cause::Unauthorized { .. } | Cause::TooLarge(_) | Cause::Syntax(_) | Cause::Protocol(_) => true,
            Cause::UnknownResultType(_) | Cause::Compressed(_) => true,
            Cause::Status { retry_after: Some(_), .. } => false,
            Cause::Status { status: 408 | 409 | 421 | 423 | 425 | 429 | 460 | 499, .. } => false,
            Cause::Status { status, .. } => status < 500 || matches!(status, 501 | 505),
            // A shell or `env` ends so when it cannot run or find the program.
            Cause::Exited { status, .. } => matches!(status.code(), Some(126 | 127)),
            _ => false,
        };
        Self { cause: Arc::new(cause), unsent, permanent }
    }
}

impl From<Cause> for UpstreamError {
    fn from(cause: Cause) -> Self {
        Self::Link(cause.into())
    }
}

/// Holds nothing that the server wrote, and not where it is.
impl From<LinkError> for RpcError {
    fn from(error: LinkError) -> Self {
        match error.cause() {
            Cause::TooLarge(limit) if error.unsent => return Self::too_large(*limit),
            Cause::NoRoom if error.unsent => {
                return Self::internal(
                    "There was no room for the call, which did not run (max_buffered); retry",
                );
            }
            Cause::NoRoom => return crate::reply::no_room_for_reply(),
            _ => {}
        }
        let ran = if error.unsent { "did not run" } else { "may have run" };
        let message = format!("The upstream server {}; the request {ran}", error.summary());
        let Some(wait) = error.retry_after() else {
            let is_refused = matches!(error.cause(), Cause::Unauthorized { .. });
            return Self::internal(message + if is_refused { ". Waiting will not help" } else { "" });
        };
        let seconds = wait.as_secs().saturating_add(u64::from(wait.subsec_nanos() > 0));
        let data = crate::Encoded::object(|data| _ = data.integer("retryAfterSeconds", seconds));
        Self::internal(format!("{message}; retry in {seconds} seconds"))
            .with_data(data.json().unwrap_or(Json::EMPTY_OBJECT))
    }
}

/// Logs a failure of the link, since its detail is left out.
impl From<UpstreamError> for RpcError {
    fn from(error: UpstreamError) -> Self {
        error.logged(None)
    }
}

/// Shows a child's output with its control characters escaped.
struct LastLines<'a>(&'a [String]);

impl fmt::Display for LastLines<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.0.is_empty() {
            f.write_str("; its standard error ended with:")?;
        }
        for line in self.0 {
            f.write_str("\n  ")?;
            line.chars().try_for_each(|character| match character.is_control() {
                true => write!(f, "{}", character.escape_default()),
                false => f.write_char(character),
            })?;
        }
        Ok(())
    }
}

/// The statuses that reject a request as it was made. A proxy gives others, such as 408, 460 and 499, when it has
/// stopped waiting for a call that still runs, and a handler may give 409 or 422 halfway through.
const REFUSALS: &[u16] = &[
    400, 401, 402, 403, 404, 405, 406, 407, 410, 411, 413, 414, 415, 417, 421, 425, 426, 428, 429, 431, 451,
];

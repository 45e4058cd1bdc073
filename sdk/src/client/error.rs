//! Why a client's call failed.

use mcpwire_core::protocol::{ErrorCode, RpcError};
use mcpwire_service::upstream::{Cause, LinkError, UpstreamError};

/// Why a [`Client`](super::Client) has no result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ClientError {
    /// The server answered with an error.
    #[error("the server refused the request: {} (error {})", printable(.0.message()), .0.code())]
    Rpc(RpcError),
    /// No answer came: the server is out of reach, has ended, refused access or took too long. See
    /// [`LinkError::cause`].
    #[error(transparent)]
    Link(#[from] LinkError),
    /// The arguments or parameters cannot be sent.
    #[error("the request cannot be encoded: {0}")]
    Encode(String),
    /// The result does not have the shape that the protocol gives it.
    #[error("the server's result is malformed: {0}")]
    Decode(serde_json::Error),
    /// The server asked for input, and there is no callback for it or the callback failed.
    #[error("the server's request for input got no answer: {0}")]
    Input(String),
    /// The server still asked for input after this many rounds.
    #[error("the call still needs input after {0} rounds (max_input_rounds)")]
    TooManyRounds(usize),
    /// The call became a task, and someone else cancelled that. This is the server's word on why.
    #[error("the server's task was cancelled: {}", printable(.0))]
    TaskCancelled(String),
    /// The call became a task, which ended in this error.
    #[error("the server's task failed: {} (error {})", printable(.0.message()), .0.code())]
    TaskFailed(RpcError),
    /// The call became a task, and asking after that gave this error. The task may have run, or still run.
    #[error("the server's task could not be followed: {0}")]
    TaskLost(Box<Self>),
    /// A list would not end.
    #[error("the server's list does not end: {0}")]
    EndlessList(String),
}

impl ClientError {
    /// Whether the request is known not to have run, so that making it again repeats nothing. It may well
    /// fail again.
    pub fn is_retry_safe(&self) -> bool {
        match self {
            Self::Link(error) => error.is_retry_safe(),
            Self::Rpc(error) => matches!(
                error.code(),
                ErrorCode::PARSE
                    | ErrorCode::METHOD_NOT_FOUND
                    | ErrorCode::HEADER_MISMATCH
                    | ErrorCode::UNSUPPORTED_VERSION
            ),
            Self::Encode(_) | Self::EndlessList(_) => true,
            Self::Decode(_) | Self::Input(_) | Self::TooManyRounds(_) => false,
            Self::TaskCancelled(_) | Self::TaskFailed(_) | Self::TaskLost(_) => false,
        }
    }

    /// What went wrong, if no answer came.
    pub fn link_cause(&self) -> Option<&Cause> {
        match self {
            Self::Link(error) => Some(error.cause()),
            Self::TaskLost(error) => error.link_cause(),
            _ => None,
        }
    }
}

impl From<UpstreamError> for ClientError {
    fn from(error: UpstreamError) -> Self {
        match error {
            UpstreamError::Rpc(error) => Self::Rpc(error),
            UpstreamError::Link(error) => Self::Link(error),
        }
    }
}

/// A server's words with their control characters escaped. Its own quotes and escapes stay as they are.
fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '"' | '\'' | '\\' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown
}

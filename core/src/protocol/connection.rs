//! Which revision a request is served under.

use alloc::format;

use super::{LogLevel, Method, Revision, RpcError, meta};
use crate::json::Json;
use crate::message::{Meta, Request};

/// What the serving end of a connection, or of a legacy HTTP session, remembers: whether `initialize`
/// has fixed a revision. A request that names 2026-07-28 in its `_meta` is served statelessly either way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Connection {
    agreed: Option<Revision>,
}

/// How to serve a request that was admitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    /// Under 2026-07-28, from what the request itself says.
    Stateless,
    /// It is `initialize`. Answer with this revision, and use [`Connection::agreed`] from then on.
    Handshake(Revision),
    /// Under the legacy revision that the handshake fixed.
    Legacy(Revision),
}

impl Connection {
    /// A connection whose handshake has fixed `revision`.
    pub fn agreed(revision: Revision) -> Self {
        Self { agreed: Some(revision) }
    }

    /// Decides how to serve `request`, or with which error to refuse it.
    #[inline]
    pub fn admit(self, request: Request<'_>) -> Result<Admission, RpcError> {
        let meta = request.params().meta();
        let (admission, revision) = match (Self::stateless(meta)?, request.method(), self.agreed) {
            (true, ..) => (Admission::Stateless, Revision::LATEST),
            (_, Some(Method::Initialize), _) => return Self::negotiate(request).map(Admission::Handshake),
            (_, _, Some(agreed)) => (Admission::Legacy(agreed), agreed),
            // The legacy revisions allow a ping before the handshake.
            (_, Some(Method::Ping), None) => {
                (Admission::Legacy(Revision::LATEST_LEGACY), Revision::LATEST_LEGACY)
            }
            (_, _, None) => return Err(neither_era()),
        };
        match request.method() {
            Some(method) if !method.is_client_request(revision) => {
                Err(RpcError::method_not_found(request.method_name()))
            }
            _ => Ok(admission),
        }
    }

    /// Refuses a batch, unless the handshake fixed 2025-03-26, the one revision that has them.
    pub fn admit_batch(self) -> Result<(), RpcError> {
        match self.agreed {
            Some(Revision::V2025_03_26) => Ok(()),
            _ => Err(RpcError::invalid_request("Batches exist only in protocol version 2025-03-26")),
        }
    }

    #[inline]
    fn stateless(meta: Meta<'_>) -> Result<bool, RpcError> {
        let Some(version) = meta.protocol_version() else { return Ok(false) };
        let version = version.text().ok_or_else(|| malformed(meta::PROTOCOL_VERSION, "a string"))?;
        let revision =
            Revision::from_text(version).ok_or_else(|| RpcError::unsupported_version(&version.decode()))?;
        if revision.is_legacy() {
            return Ok(false);
        }
        if !meta.client_capabilities().is_some_and(Json::is_object) {
            return Err(malformed(meta::CLIENT_CAPABILITIES, "an object"));
        }
        if meta.log_level().is_some_and(|level| level.text().and_then(LogLevel::from_text).is_none()) {
            return Err(malformed(meta::LOG_LEVEL, "a log level such as \"info\""));
        }
        Ok(true)
    }

    /// Takes the client's offer if it is a legacy revision, and else counters with the newest one.
    fn negotiate(request: Request<'_>) -> Result<Revision, RpcError> {
        let offer = request.params().get("protocolVersion").and_then(Json::text);
        let offer =
            offer.ok_or_else(|| RpcError::invalid_params("initialize needs the string protocolVersion"))?;
        Ok(Revision::from_text(offer)
            .filter(|revision| revision.is_legacy())
            .unwrap_or(Revision::LATEST_LEGACY))
    }
}

#[cold]
fn malformed(key: &str, expected: &str) -> RpcError {
    RpcError::invalid_params(format!("_meta[\"{key}\"] must be {expected}"))
}

#[cold]
fn neither_era() -> RpcError {
    let (key, latest) = (meta::PROTOCOL_VERSION, Revision::LATEST);
    RpcError::invalid_params(format!("Set _meta[\"{key}\"] to \"{latest}\", or send initialize first"))
}

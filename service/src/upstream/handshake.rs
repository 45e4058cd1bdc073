//! Finds out which era a server speaks: when connecting, and again when it no longer takes what it took before.

use std::pin::pin;

use mcpwire_core::Json;
use mcpwire_core::protocol::{ErrorCode, Method, Revision, RpcError, meta};
use tokio::time::timeout;

use super::pending::Pending;
use super::{Answer, Cause, LinkError, UpstreamError, Wire, declare, legacy};

enum Verdict {
    Modern(Box<Answer>),
    /// With the revision to offer.
    Legacy(Revision),
    /// 401 or 403, which is also how some legacy servers refuse a method that they do not know.
    Unauthorized(LinkError),
}

pub(super) async fn detect(wire: &Wire) -> Result<(), UpstreamError> {
    let options = wire.options();
    let forced = options.revision;
    if forced.map_or(!options.probe, Revision::is_legacy) {
        return legacy::open(wire, forced.unwrap_or(Revision::LATEST_LEGACY)).await;
    }
    let mut probing = Box::pin(probe(wire));
    let verdict = tokio::select! {
        biased;
        verdict = &mut probing => verdict,
        () = wire.calls().silence(options.probe_timeout), if forced.is_none() => {
            return Box::pin(race(wire, probing)).await;
        }
    };
    match (verdict?, forced) {
        (Verdict::Modern(discovery), _) => wire.set_era(Some(*discovery)),
        (Verdict::Legacy(offer), None) => legacy::open(wire, offer).await?,
        // `initialize` may be what leads to signing in, after which the probe gets further.
        (Verdict::Unauthorized(_), None) => open_or_probe(wire, Revision::LATEST_LEGACY).await?,
        (Verdict::Unauthorized(error), Some(_)) => return Err(error.into()),
        (Verdict::Legacy(_), Some(_)) => {
            return Err(Cause::Protocol(format!("the server does not speak {}", Revision::LATEST)).into());
        }
    }
    Ok(())
}

/// Starts afresh with a server that has lost the session, or that refuses the requests of its era.
///
/// A 2026-07-28 server that has turned legacy is followed only for a single user. Callers who shared it must not
/// come to share a session, so for them the connection closes, and its owner decides.
pub(super) async fn detect_again(wire: &Wire) -> Result<(), UpstreamError> {
    if !wire.is_modern() {
        return open_or_probe(wire, wire.revision()).await;
    }
    let offer = match probe(wire).await {
        Ok(Verdict::Modern(discovery)) => {
            wire.set_era(Some(*discovery));
            return Ok(());
        }
        Ok(Verdict::Legacy(offer)) => offer,
        Ok(Verdict::Unauthorized(_)) => Revision::LATEST_LEGACY,
        Err(UpstreamError::Link(error)) if matches!(error.cause(), Cause::Timeout(_)) => {
            Revision::LATEST_LEGACY
        }
        Err(error) => return Err(error),
    };
    if wire.has_single_user() {
        return legacy::open(wire, offer).await;
    }
    legacy::negotiate(wire, offer).await?;
    wire.close(Cause::EraChanged.into());
    Err(LinkError::from(Cause::EraChanged).unsent().into())
}

/// Whether `error` is how a legacy server refuses a 2026-07-28 request, so that the request has not run.
#[cold]
pub(super) fn may_have_turned_legacy(wire: &Wire, error: &UpstreamError) -> bool {
    let is_refused = match error {
        UpstreamError::Rpc(error) => error.code() == ErrorCode::UNSUPPORTED_VERSION,
        UpstreamError::Link(error) => {
            matches!(error.cause(), Cause::SessionExpired | Cause::Status { status: 400 | 404, .. })
        }
    };
    is_refused && wire.options().probes() && wire.link().has_stream_per_request()
}

pub(super) fn send_discover(wire: &Wire) -> Result<Pending, LinkError> {
    Pending::own(wire, Method::Discover, Revision::LATEST, |params| {
        let mut meta = params.object("_meta");
        meta.string(meta::PROTOCOL_VERSION, Revision::LATEST.name());
        declare::capabilities(
            &mut meta.object(meta::CLIENT_CAPABILITIES),
            wire.options(),
            Revision::LATEST,
            true,
        );
        meta.raw(meta::CLIENT_INFO, &wire.options().client_info);
    })
}

/// Silence may be a legacy server's answer, or any server's slow start, so both ways stay open.
async fn race(
    wire: &Wire,
    probing: impl Future<Output = Result<Verdict, UpstreamError>>,
) -> Result<(), UpstreamError> {
    let mut discovered = pin!(async {
        match probing.await {
            Ok(Verdict::Modern(discovery)) => *discovery,
            _ => std::future::pending().await,
        }
    });
    let discovery = tokio::select! {
        biased;
        discovery = &mut discovered => discovery,
        opened = legacy::open(wire, Revision::LATEST_LEGACY) => match opened {
            // A server that has just woken up may answer the two in either order.
            Err(error) if is_refusal(&error) => {
                timeout(wire.options().probe_timeout, discovered).await.map_err(|_| error)?
            }
            opened => return opened,
        },
    };
    wire.set_era(Some(discovery));
    Ok(())
}

/// A server that refuses `initialize` may speak only 2026-07-28.
async fn open_or_probe(wire: &Wire, offer: Revision) -> Result<(), UpstreamError> {
    match legacy::open(wire, offer).await {
        Err(error) if is_refusal(&error) && wire.options().probes() => {
            let Ok(Verdict::Modern(discovery)) = probe(wire).await else { return Err(error) };
            wire.set_era(Some(*discovery));
            Ok(())
        }
        opened => opened,
    }
}

fn is_refusal(error: &UpstreamError) -> bool {
    match error {
        UpstreamError::Rpc(_) => true,
        UpstreamError::Link(error) => matches!(error.cause(), Cause::Status { status: 400 | 404 | 422, .. }),
    }
}

async fn probe(wire: &Wire) -> Result<Verdict, UpstreamError> {
    let mut may_repeat = true;
    loop {
        let error = match send_discover(wire)?.end().await {
            Ok(answer) => {
                return match answer.json().get("supportedVersions").map(newest).transpose()? {
                    Some(Revision::LATEST) => Ok(Verdict::Modern(Box::new(answer))),
                    offer => Ok(Verdict::Legacy(offer.unwrap_or(Revision::LATEST_LEGACY))),
                };
            }
            Err(UpstreamError::Rpc(error)) => error,
            Err(UpstreamError::Link(error)) => {
                return match error.cause() {
                    // These say nothing of the era, and `initialize` would fare no better.
                    Cause::Status { status: 407 | 429 | 502..=504, .. } => Err(error.into()),
                    Cause::Status { .. } | Cause::Syntax(_) | Cause::Compressed(_) | Cause::Protocol(_) => {
                        Ok(Verdict::Legacy(Revision::LATEST_LEGACY))
                    }
                    // A handler that throws at an unknown method may take just that request's connection with it.
                    Cause::Disconnected(_)
                        if wire.link().has_stream_per_request() && wire.options().probes() =>
                    {
                        Ok(Verdict::Legacy(Revision::LATEST_LEGACY))
                    }
                    Cause::Unauthorized { .. } => Ok(Verdict::Unauthorized(error)),
                    _ => Err(error.into()),
                };
            }
        };
        match (error.code(), error.data().and_then(|data| data.get("supported"))) {
            (ErrorCode::UNSUPPORTED_VERSION, Some(supported)) => match newest(supported)? {
                Revision::LATEST if std::mem::take(&mut may_repeat) => {}
                Revision::LATEST => return Err(error.into()),
                offer => return Ok(Verdict::Legacy(offer)),
            },
            (ErrorCode::HEADER_MISMATCH | ErrorCode::MISSING_CAPABILITY, _) => return Err(error.into()),
            // With no `initialize` to follow, this is the only word of what went wrong.
            (ErrorCode::INTERNAL, _) if !wire.options().probes() => return Err(error.into()),
            _ => return Ok(Verdict::Legacy(Revision::LATEST_LEGACY)),
        }
    }
}

/// The newest of the server's revisions that this side speaks too.
fn newest(supported: Json<'_>) -> Result<Revision, Cause> {
    supported.elements().filter_map(|name| Revision::from_text(name.text()?)).max().ok_or_else(|| {
        let (theirs, oldest) = (RpcError::quote(supported.as_str()), Revision::ALL[0]);
        Cause::Protocol(format!(
            "the server speaks {theirs}, and this client {oldest} to {}",
            Revision::LATEST
        ))
    })
}

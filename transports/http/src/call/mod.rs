//! The calling side: Streamable HTTP, and the deprecated HTTP+SSE. Both speak HTTP/1.1.

mod connection;
mod connector;
mod cookies;
mod credentials;
mod decoder;
mod draft;
mod events;
mod fetch;
mod old_sse;
mod place;
mod pool;
mod reach;
mod refusal;
mod remote;
mod response;
mod streamable;
mod target;
#[cfg(feature = "test-util")]
pub mod test_util;
mod transcript;

use std::sync::Arc;

use mcpwire_service::upstream::{Cause, Upstream, UpstreamError, UpstreamOptions};

pub use credentials::{Challenge, Credentials, CredentialsFuture};
pub use fetch::{Fetched, Fetcher};
pub use reach::{Reach, is_loopback};
pub use target::HttpTarget;

/// Connects to the server at a URL. If it refuses Streamable HTTP as the specification describes, HTTP+SSE
/// is tried at the same URL.
pub async fn connect(
    target: impl Into<HttpTarget>,
    options: UpstreamOptions,
) -> Result<Upstream, UpstreamError> {
    let target = target.into();
    let remote = Arc::new(remote::Remote::new(&target)?);
    if target.old_sse {
        return old_sse::connect(remote, options, None).await;
    }
    match streamable::connect(remote.clone(), options.clone()).await {
        Err(UpstreamError::Link(error))
            if matches!(error.cause(), Cause::Status { status: 400 | 404 | 405, .. }) =>
        {
            old_sse::connect(remote, options, Some(error)).await
        }
        outcome => outcome,
    }
}

/// An error with its sources, which hyper-util leaves out of its own text.
fn explain(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

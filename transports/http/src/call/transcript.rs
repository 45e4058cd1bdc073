//! HTTP heads as an observer sees them.

use std::fmt::Write;

use bytes::Bytes;
use http::{HeaderMap, Request};
use mcpwire_core::protocol::headers;
use mcpwire_service::upstream::{Traffic, Wire};
use url::Url;

use super::Fetched;

#[inline]
pub(super) fn request(wire: &Wire, url: &Url, request: &Request<Bytes>) {
    if wire.is_observed() {
        let query = url.query().map(|_| format!("?{MASK}")).unwrap_or_default();
        let line =
            format!("{} {}{}{query}", request.method(), url.origin().ascii_serialization(), url.path());
        wire.observe(Traffic::HttpRequest(&head(line, request.headers())));
    }
}

#[inline]
pub(super) fn response(wire: &Wire, response: &Fetched) {
    if wire.is_observed() {
        wire.observe(Traffic::HttpResponse(&head(response.status().to_string(), response.headers())));
    }
}

fn head(mut text: String, all: &HeaderMap) -> String {
    for (name, value) in all {
        let secret = value.is_sensitive() || matches!(name.as_str(), "set-cookie" | headers::SESSION_ID);
        let value = String::from_utf8_lossy(value.as_bytes());
        _ = match value.split_once('?') {
            _ if secret => write!(text, "\n{name}: {MASK}"),
            Some((path, _)) if name == "location" => write!(text, "\n{name}: {path}?{MASK}"),
            _ => write!(text, "\n{name}: {value}"),
        };
    }
    text
}

const MASK: &str = "***";

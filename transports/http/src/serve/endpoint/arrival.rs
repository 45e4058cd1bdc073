//! What every request goes through: the address checks, authentication, and reading the body.

use std::sync::{Arc, OnceLock};

use http::{HeaderMap, HeaderValue, Request, Response, StatusCode};
use http_body::Body;
use mcpwire_service::driver::SessionId;
use mcpwire_service::{Caller, Denial, Headers, Principal};

use super::Shared;
use super::post::Posted;
use super::session::store_is_down;
use crate::serve::head::Head;
use crate::serve::respond::Refusal;
use crate::serve::{ResponseBody, bearer, gate};

/// The parts of a request that are used. Futures are moved by copying, and a whole request is large.
pub(in crate::serve) struct Arrival<B> {
    method: http::Method,
    authority: Option<http::uri::Authority>,
    principal: Option<Principal>,
    headers: Arc<RequestHeaders>,
    body: B,
}

impl Shared {
    #[inline]
    pub(in crate::serve) fn receive<B>(
        &self,
        request: Request<B>,
    ) -> Result<Arrival<B>, Box<Response<ResponseBody>>> {
        let (parts, body) = request.into_parts();
        if self.has_metadata_at(parts.uri.path()) {
            return Err(bearer::metadata(&self.options, &parts.method, &parts.headers).into());
        }
        Ok(Arrival {
            method: parts.method,
            authority: parts.uri.authority().cloned(),
            principal: parts.extensions.get::<Principal>().cloned(),
            headers: Arc::new(RequestHeaders { all: parts.headers, wanted_scopes: OnceLock::new() }),
            body,
        })
    }

    #[inline]
    pub(in crate::serve) async fn respond<B: Body>(&self, arrival: Arrival<B>) -> Response<ResponseBody> {
        let Arrival { method, authority, principal, headers, body } = arrival;
        let head = Head::read(&headers.all);
        if let Err(refusal) = gate::check_address(&self.options, &head, authority.as_ref()) {
            return refusal.into();
        }
        let mut response = async {
            if method == http::Method::OPTIONS {
                return Ok(gate::preflight(&headers.all));
            }
            let mut caller = Caller::default();
            caller.principal = match &self.options.authenticator {
                Some(authenticator) => {
                    Some(bearer::authenticate(&**authenticator, head.authorization).await?)
                }
                None => principal,
            };
            caller.headers = Some(headers.clone());
            caller.reply_only = !head.accept.events;
            caller.remote = self.options.faces_network() || !self.options.hosts.is_empty();
            if let Some(id) = head.session.filter(|_| self.sessions.are_shared()) {
                Box::pin(self.sessions.load(SessionId::parse(id), &caller)).await.map_err(store_is_down)?;
            }
            if method != http::Method::POST {
                return Box::pin(self.manage_session(&method, &head, &caller)).await;
            }
            check_media_types(&head)?;
            let body =
                self.budget.read(body, self.limits().max_message, self.options.limits.body_timeout).await?;
            // The body may have been held back until after a revocation.
            if caller.principal.as_ref().is_some_and(Principal::has_ended) {
                return Err(bearer::refuse(self.options.protected_resource(), &Denial::InvalidToken));
            }
            match self.post(body, &head, &headers, caller)? {
                Posted::Done(response) => Ok(response),
                Posted::Pending(waiting) => Ok(Box::pin(self.wait(waiting, &headers, head.accept)).await),
            }
        }
        .await
        .unwrap_or_else(Response::from);

        if let Some(origin) = head.origin {
            gate::share_with(origin.clone(), response.headers_mut());
        }
        if response.body().may_be_large() {
            response.body_mut().budget = Some(self.budget.clone());
        }
        response
    }
}

pub(super) struct RequestHeaders {
    all: HeaderMap,
    pub(super) wanted_scopes: OnceLock<Box<[String]>>,
}

impl Headers for RequestHeaders {
    fn get(&self, name: &str) -> Option<&[u8]> {
        self.all.get(name).map(HeaderValue::as_bytes)
    }

    fn challenge(&self, scopes: &[String]) {
        _ = self.wanted_scopes.set(scopes.into());
    }
}

#[inline]
fn check_media_types(head: &Head<'_>) -> Result<(), Refusal> {
    if !head.is_json() {
        let message = "Send the body uncompressed, with \"Content-Type: application/json\"";
        return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
    }
    if !head.accept.json && !head.accept.events {
        return Err(Refusal::new(
            StatusCode::NOT_ACCEPTABLE,
            "Accept must allow application/json or text/event-stream",
        ));
    }
    Ok(())
}

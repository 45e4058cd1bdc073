//! The MCP endpoint: from an HTTP request to a session, and from its answer to a response.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::header::{self, HeaderValue};
use http::{HeaderMap, Request, Response, StatusCode};
use http_body::Body;
use mcpwire_core::protocol::{ErrorCode, Method, Revision, RpcError, headers};
use mcpwire_core::{Frame, Json, Message};
use mcpwire_service::driver::{
    Driver, Exchange, Handled, Output, Session, SessionId, SessionKind, Sessions, Step,
};
use mcpwire_service::store::StoreError;
use mcpwire_service::{Caller, Denial, Headers, Limits, Principal, Service};

use super::body::Watched;
use super::budget::Budget;
use super::head::{Accept, Head};
use super::respond::{self, Refusal};
use super::{HttpLimits, HttpOptions, ResponseBody, bearer, gate};

/// An MCP endpoint, as a tower service that answers at whatever path it is mounted on.
///
/// If a layer in front has authenticated the caller, it can say who that is by putting a [`Principal`]
/// into the request's extensions.
#[derive(Clone, Debug)]
pub struct Endpoint(pub(super) Arc<Shared>);

#[derive(Debug)]
pub(super) struct Shared {
    pub(super) options: HttpOptions,
    stateless: Session,
    sessions: Arc<Sessions>,
    budget: Budget,
    draining: AtomicBool,
    metadata_paths: Vec<String>,
}

impl Endpoint {
    /// An endpoint for `service`.
    pub fn new(service: impl Service, limits: Limits, options: HttpOptions) -> Self {
        let (driver, HttpLimits { max_sessions, session_idle, .. }) =
            (Driver::new(service, limits), options.limits);
        Self(Arc::new(Shared {
            stateless: Session::new(driver.clone(), SessionKind::Shared),
            sessions: Sessions::new(driver, max_sessions, session_idle, options.store.clone()),
            budget: Budget::new(options.limits.max_buffered),
            draining: AtomicBool::new(false),
            metadata_paths: bearer::metadata_paths(&options),
            options,
        }))
    }

    /// The well-known paths at which the endpoint answers with its OAuth protected-resource metadata, if it
    /// has any. In a router, mount it at each of these as well.
    pub fn metadata_paths(&self) -> &[String] {
        &self.0.metadata_paths
    }

    /// Ends subscriptions, gives running calls `drain_at_shutdown` to finish, and fails the rest. Run it
    /// beside the graceful shutdown of a server that the endpoint is mounted in, which would otherwise
    /// wait for ever on the open streams.
    pub async fn drain(&self) {
        self.0.draining.store(true, Ordering::Release);
        let mut sessions = self.0.sessions.busy();
        sessions.push(self.0.stateless.clone());
        sessions.iter().for_each(Session::finish);
        let idle = async {
            for session in &sessions {
                session.idle().await;
            }
        };
        if tokio::time::timeout(self.0.limits().drain_at_shutdown, idle).await.is_err() {
            self.0.fail_all();
        }
        self.0.flush().await;
    }
}

impl<B: Body<Data: Send> + Send + 'static> tower_service::Service<Request<B>> for Endpoint {
    type Response = Response<ResponseBody>;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Infallible>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let shared = self.0.clone();
        let arrival = shared.receive(request);
        Box::pin(async move {
            Ok(match arrival {
                Ok(arrival) => shared.respond(arrival).await,
                Err(response) => *response,
            })
        })
    }
}

impl Shared {
    #[inline]
    pub(super) fn limits(&self) -> &Limits {
        self.stateless.driver().limits()
    }

    pub(super) async fn flush(&self) {
        self.stateless.driver().wind_down().await;
        if let Some(authenticator) = &self.options.authenticator {
            authenticator.flush().await;
        }
    }

    #[inline]
    pub(super) fn has_metadata_at(&self, path: &str) -> bool {
        self.metadata_paths.iter().any(|known| known == path.trim_end_matches('/'))
    }

    /// Answers every unfinished call with an error.
    pub(super) fn fail_all(&self) {
        self.sessions.busy().iter().chain([&self.stateless]).for_each(Session::fail);
    }

    #[inline]
    pub(super) fn receive<B>(&self, request: Request<B>) -> Result<Arrival<B>, Box<Response<ResponseBody>>> {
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
    pub(super) async fn respond<B: Body>(&self, arrival: Arrival<B>) -> Response<ResponseBody> {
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

    fn post(
        &self,
        body: Bytes,
        head: &Head<'_>,
        headers: &RequestHeaders,
        caller: Caller,
    ) -> Result<Posted, Refusal> {
        let bad_request = |id, error: &RpcError| Refusal::rpc(StatusCode::BAD_REQUEST, id, error);
        let frame = Frame::parse_with(body, self.limits().scanner())
            .map_err(|error| bad_request(None, &error.into()))?;
        let mut out = Output::default();
        let (handled, opened, legacy) = match frame.view() {
            Message::Request(request) if names_stateless_revision(request) => {
                head.mirrored.check(request).map_err(|error| bad_request(Some(request.id()), &error))?;
                if request.method() == Some(Method::Listen) && !head.accept.events {
                    return Err(needs_events());
                }
                (self.stateless.receive(frame, caller, &mut out), None, false)
            }
            Message::Request(request) if request.method() == Some(Method::Initialize) => {
                let ((id, session), owner) = (self.sessions.begin(), caller.principal.clone());
                let handled = session.receive(frame, caller, &mut out);
                let agreed = matches!(handled, Handled::Answered(None) | Handled::Pending(_));
                if agreed {
                    self.sessions.open(id, session, owner.as_ref());
                }
                (handled, agreed.then_some(id), true)
            }
            Message::Invalid(invalid) if !invalid.expects_answer() => {
                let error = RpcError::from(invalid.flaw());
                _ = self
                    .session(head, &caller)
                    .inspect(|(_, session)| session.fail_answer(invalid.id(), error.clone()));
                return Err(bad_request(None, &error));
            }
            _ if head.session.is_some() => {
                (self.session(head, &caller)?.1.receive(frame, caller, &mut out), None, true)
            }
            Message::Request(request)
                if head.mirrored.version != Some(Revision::LATEST.name().as_bytes()) =>
            {
                let message = "Send initialize first, and then the Mcp-Session-Id header that it returns";
                return Err(bad_request(Some(request.id()), &RpcError::invalid_params(message)));
            }
            _ => (self.stateless.receive(frame, caller, &mut out), None, false),
        };
        let response = match handled {
            Handled::Pending(exchange) => return Ok(Posted::Pending(Waiting { exchange, opened, legacy })),
            Handled::Accepted => respond::empty(StatusCode::ACCEPTED),
            Handled::Answered(error) => self.answer(error, legacy, out, headers, head.accept),
            Handled::Refused(code @ ErrorCode::METHOD_NOT_FOUND) => {
                self.answer(Some(code), legacy, out, headers, head.accept)
            }
            Handled::Refused(_) => respond::json(StatusCode::BAD_REQUEST, out),
            Handled::Overloaded => {
                let mut response = respond::json(StatusCode::SERVICE_UNAVAILABLE, out);
                response.headers_mut().insert(header::RETRY_AFTER, respond::RETRY_SOON);
                response
            }
        };
        Ok(Posted::Done(announce(opened, response)))
    }

    /// Waits for a call's first message, which decides between one JSON reply and an event stream.
    async fn wait(
        &self,
        Waiting { exchange, opened, legacy }: Waiting,
        headers: &RequestHeaders,
        accept: Accept,
    ) -> Response<ResponseBody> {
        let (mut call, mut out) = (Watched::new(exchange, legacy), Output::default());
        let keep_alive = self.options.limits.keep_alive;
        let patience = if accept.events { keep_alive } else { Duration::MAX };
        let response = match tokio::time::timeout(patience, poll_fn(|cx| call.poll_next(cx, &mut out))).await
        {
            Ok(Some(Step::Response(error @ Some(_)))) => {
                return self.answer(error, legacy, out, headers, accept);
            }
            Ok(Some(Step::Response(error))) => self.answer(error, legacy, out, headers, accept),
            Ok(None) => respond::events(ResponseBody::whole(out)),
            Ok(Some(Step::Message)) | Err(_) => {
                respond::events(ResponseBody::events(out, Some(call), keep_alive))
            }
        };
        announce(opened, response)
    }

    #[inline]
    fn answer(
        &self,
        error: Option<ErrorCode>,
        legacy: bool,
        message: Output,
        headers: &RequestHeaders,
        accept: Accept,
    ) -> Response<ResponseBody> {
        if let Some(scopes) =
            headers.wanted_scopes.get().filter(|_| error == Some(ErrorCode::INVALID_REQUEST))
        {
            return bearer::forbid(&self.options, scopes, message);
        }
        let status = respond::status_of(error, legacy);
        if accept.json || status != StatusCode::OK {
            return respond::json(status, message);
        }
        respond::events(ResponseBody::events(message, None, self.options.limits.keep_alive))
    }

    /// GET and DELETE, which only legacy sessions have.
    async fn manage_session(
        &self,
        method: &http::Method,
        head: &Head<'_>,
        caller: &Caller,
    ) -> Result<Response<ResponseBody>, Refusal> {
        if head.session.is_none() || !matches!(*method, http::Method::GET | http::Method::DELETE) {
            let message = "This MCP endpoint takes POST, and GET or DELETE with an Mcp-Session-Id header";
            let allowed = HeaderValue::from_static("POST, GET, DELETE");
            return Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, message).with(header::ALLOW, allowed));
        }
        let (id, session) = self.session(head, caller)?;
        if method == http::Method::DELETE {
            self.sessions.close(id).await.map_err(store_is_down)?;
            return Ok(respond::empty(StatusCode::OK));
        }
        if !head.accept.events {
            return Err(needs_events());
        }
        let changes = session.listen(caller).map(|exchange| Watched::new(exchange, true));
        Ok(respond::events(ResponseBody::events(Output::default(), changes, self.options.limits.keep_alive)))
    }

    fn session(&self, head: &Head<'_>, caller: &Caller) -> Result<(SessionId, Session), Refusal> {
        let version = head.mirrored.version.map(String::from_utf8_lossy);
        if let Some(unknown) = version.filter(|version| Revision::from_name(version).is_none()) {
            return Err(Refusal::rpc(
                StatusCode::BAD_REQUEST,
                None,
                &RpcError::unsupported_version(&unknown),
            ));
        }
        let id = SessionId::parse(head.session.unwrap_or_default());
        let gone =
            || Refusal::new(StatusCode::NOT_FOUND, "The session has ended; send initialize for a new one");
        let session = self.sessions.get(id, caller.principal.as_ref()).ok_or_else(gone)?;
        if self.draining.load(Ordering::Acquire) {
            session.finish();
        }
        Ok((id, session))
    }
}

/// The parts of a request that are used. Futures are moved by copying, and a whole request is large.
pub(super) struct Arrival<B> {
    method: http::Method,
    authority: Option<http::uri::Authority>,
    principal: Option<Principal>,
    headers: Arc<RequestHeaders>,
    body: B,
}

enum Posted {
    Done(Response<ResponseBody>),
    Pending(Waiting),
}

struct Waiting {
    exchange: Exchange,
    opened: Option<SessionId>,
    legacy: bool,
}

struct RequestHeaders {
    all: HeaderMap,
    wanted_scopes: OnceLock<Box<[String]>>,
}

impl Headers for RequestHeaders {
    fn get(&self, name: &str) -> Option<&[u8]> {
        self.all.get(name).map(HeaderValue::as_bytes)
    }

    fn challenge(&self, scopes: &[String]) {
        _ = self.wanted_scopes.set(scopes.into());
    }
}

/// Whether the body names a revision other than a legacy one. If it is unknown, the session says so.
#[inline]
fn names_stateless_revision(request: mcpwire_core::Request<'_>) -> bool {
    let is_legacy =
        |version: Json<'_>| version.text().and_then(Revision::from_text).is_some_and(Revision::is_legacy);
    request.params().meta().protocol_version().is_some_and(|version| !is_legacy(version))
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

fn store_is_down(error: StoreError) -> Refusal {
    tracing::error!(%error, "cannot look up a session");
    Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "The store of sessions cannot be asked; try again")
        .with(header::RETRY_AFTER, respond::RETRY_SOON)
}

fn needs_events() -> Refusal {
    Refusal::new(StatusCode::NOT_ACCEPTABLE, "Accept must allow text/event-stream")
}

#[inline]
fn announce(opened: Option<SessionId>, mut response: Response<ResponseBody>) -> Response<ResponseBody> {
    if let Some(id) = opened {
        let id = HeaderValue::try_from(id.to_hex()).expect("hexadecimal digits are a header value");
        response.headers_mut().insert(headers::SESSION_ID, id);
    }
    response
}

//! A caller's end of a stream or of Streamable HTTP, in memory.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use bytes::Bytes;
use http::header::{self, HeaderName, HeaderValue};
use http_body_util::{BodyExt, Full};
use mcpwire::http::Endpoint;
use mcpwire::service::Service;
use mcpwire::{Limits, Principal, stdio};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, duplex};
use tokio::task::JoinHandle;
use tower_service::Service as _;

use super::draft::Draft;
use crate::messages::MODERN;

/// What a caller has read. The script judges it, since a panic in a task would fail no test.
pub(super) struct Arrival {
    pub(super) connection: usize,
    pub(super) post: Option<usize>,
    pub(super) event: Event,
}

pub(super) enum Event {
    Message(String),
    /// The endpoint does not know the request's session.
    NotFound,
    /// The end of the stream or the response.
    End,
}

/// The endpoint that takes HTTP requests now.
pub(super) type Address = Rc<RefCell<Endpoint>>;

pub(super) struct Link {
    connection: usize,
    arrivals: Sender<Arrival>,
    way: Way,
    /// The task that reads the stream, or one for each HTTP request.
    readers: Vec<JoinHandle<()>>,
}

enum Way {
    Stream(DuplexStream),
    Http { endpoint: Address, principal: Option<Principal>, session: Option<HeaderValue> },
}

impl Link {
    pub(super) fn stream(
        connection: usize,
        arrivals: Sender<Arrival>,
        service: Arc<dyn Service>,
        limits: Limits,
    ) -> Self {
        // The way back is narrow, so that other tasks run in the middle of a write.
        let ((input, requests), (replies, output)) = (duplex(1 << 20), duplex(256));
        tokio::spawn(stdio::serve_stream(service, limits, requests, replies, std::future::pending()));
        let report = reporter(&arrivals, connection, None);
        let reader = tokio::spawn(async move {
            let mut lines = BufReader::new(output).lines();
            while let Ok(Some(line)) = lines.next_line().await {
                report(Event::Message(line));
            }
            report(Event::End);
        });
        Self { connection, arrivals, way: Way::Stream(input), readers: vec![reader] }
    }

    pub(super) fn http(
        connection: usize,
        arrivals: Sender<Arrival>,
        endpoint: Address,
        principal: Option<Principal>,
    ) -> Self {
        Self {
            connection,
            arrivals,
            way: Way::Http { endpoint, principal, session: None },
            readers: Vec::new(),
        }
    }

    pub(super) fn is_http(&self) -> bool {
        matches!(self.way, Way::Http { .. })
    }

    pub(super) fn has_session(&self) -> bool {
        matches!(self.way, Way::Http { session: Some(_), .. })
    }

    /// Sends `initialize`, and over HTTP waits for the session's id. Returns what [`Link::send`] does.
    pub(super) async fn shake_hands(&mut self, initialize: String) -> Option<usize> {
        let Some(response) = self.request(http::Method::POST, None, initialize.clone().into()) else {
            return self.send(initialize, None).await;
        };
        let response = response.await;
        if let Way::Http { session, .. } = &mut self.way {
            *session = Some(response.headers()["mcp-session-id"].clone());
        }
        let post = self.follow(async { response });
        self.manage_session(http::Method::GET);
        Some(post)
    }

    /// Sends any bytes, with the headers that mirror a 2026-07-28 request if there is one. Returns the number of the
    /// HTTP request, if it makes one.
    pub(super) async fn send(
        &mut self,
        bytes: impl Into<Vec<u8>>,
        mirrored: Option<&Draft>,
    ) -> Option<usize> {
        let mut bytes = bytes.into();
        if let Way::Stream(input) = &mut self.way {
            bytes.push(b'\n');
            input.write_all(&bytes).await.expect("the service stopped reading");
        }
        self.request(http::Method::POST, mirrored, bytes).map(|response| self.follow(response))
    }

    /// Ends the input of a stream, or an HTTP session, and reads on.
    pub(super) async fn close(&mut self) {
        match &mut self.way {
            Way::Stream(input) => input.shutdown().await.unwrap(),
            Way::Http { session: Some(_), .. } => self.manage_session(http::Method::DELETE),
            Way::Http { .. } => self.hang_up(None),
        }
    }

    /// Stops reading one response, or everything.
    pub(super) fn hang_up(&self, post: Option<usize>) {
        let chosen = post.map_or(&self.readers[..], |post| &self.readers[post..=post]);
        chosen.iter().for_each(JoinHandle::abort);
    }

    pub(super) fn has_ended(&self) -> bool {
        self.readers.iter().all(JoinHandle::is_finished)
    }

    fn manage_session(&mut self, method: http::Method) {
        if let Some(response) = self.request(method, None, Vec::new()) {
            self.follow(response);
        }
    }

    fn request(
        &self,
        method: http::Method,
        mirrored: Option<&Draft>,
        body: Vec<u8>,
    ) -> Option<impl Future<Output = Response> + use<>> {
        let Way::Http { endpoint, principal, session } = &self.way else { return None };
        let mut request = http::Request::new(Full::new(Bytes::from(body)));
        *request.method_mut() = method;
        let headers = request.headers_mut();
        headers.reserve(7);
        headers.insert(header::HOST, const { HeaderValue::from_static("localhost") });
        headers.insert(header::CONTENT_TYPE, const { HeaderValue::from_static("application/json") });
        headers.insert(
            header::ACCEPT,
            const { HeaderValue::from_static("application/json, text/event-stream") },
        );
        let mut set =
            |name: HeaderName, value: Option<HeaderValue>| headers.extend(value.map(|value| (name, value)));
        if let Some(Draft { method, subject, .. }) = mirrored {
            set(const { HeaderName::from_static("mcp-protocol-version") }, MODERN.parse().ok());
            set(const { HeaderName::from_static("mcp-method") }, method.parse().ok());
            set(
                const { HeaderName::from_static("mcp-name") },
                subject.as_ref().and_then(|name| name.parse().ok()),
            );
        }
        set(const { HeaderName::from_static("mcp-session-id") }, session.clone());
        if let Some(principal) = principal {
            request.extensions_mut().insert(principal.clone());
        }
        let response = endpoint.borrow_mut().call(request);
        Some(async { response.await.unwrap() })
    }

    fn follow(&mut self, response: impl Future<Output = Response> + Send + 'static) -> usize {
        let post = self.readers.len();
        let report = reporter(&self.arrivals, self.connection, Some(post));
        let has_session = self.has_session();
        self.readers.push(tokio::spawn(async move {
            let response = response.await;
            if has_session && response.status() == 404 {
                return report(Event::NotFound);
            }
            let (mut body, mut unread) = (response.into_body(), Vec::new());
            while let Some(Ok(frame)) = body.frame().await {
                unread.extend_from_slice(&frame.into_data().unwrap_or_default());
                if unread.ends_with(b"\n") {
                    let lines = str::from_utf8(&unread).unwrap().lines();
                    let events = lines.filter_map(|line| line.strip_prefix("data: "));
                    events.for_each(|data| report(Event::Message(data.into())));
                    unread.clear();
                }
            }
            // A JSON body is one line with no end.
            if !unread.is_empty() {
                report(Event::Message(String::from_utf8(unread).unwrap()));
            }
            report(Event::End);
        }));
        post
    }
}

type Response = http::Response<mcpwire::http::ResponseBody>;

fn reporter(arrivals: &Sender<Arrival>, connection: usize, post: Option<usize>) -> impl Fn(Event) + use<> {
    let arrivals = arrivals.clone();
    move |event| _ = arrivals.send(Arrival { connection, post, event })
}

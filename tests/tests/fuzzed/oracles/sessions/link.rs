//! A caller's end of a stream or of Streamable HTTP, in memory.

use std::sync::Arc;
use std::sync::mpsc::Sender;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use mcpwire::http::Endpoint;
use mcpwire::service::Service;
use mcpwire::{Limits, Principal, stdio};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, duplex};
use tokio::task::JoinHandle;
use tower_service::Service as _;

use crate::messages;

/// What a caller has read. The script judges it, since a panic in a task would fail no test.
pub(super) struct Arrival {
    pub(super) connection: usize,
    pub(super) post: Option<usize>,
    /// `None` is the end of the stream or the response.
    pub(super) message: Option<String>,
}

pub(super) struct Link {
    connection: usize,
    arrivals: Sender<Arrival>,
    way: Way,
    /// The task that reads the stream, or one for each HTTP request.
    readers: Vec<JoinHandle<()>>,
}

enum Way {
    Stream(DuplexStream),
    Http { endpoint: Endpoint, principal: Option<Principal>, session: Option<http::HeaderValue> },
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
                report(Some(line));
            }
            report(None);
        });
        Self { connection, arrivals, way: Way::Stream(input), readers: vec![reader] }
    }

    pub(super) fn http(
        connection: usize,
        arrivals: Sender<Arrival>,
        endpoint: Endpoint,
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

    /// Sends `initialize`, and over HTTP waits for the session's id. Returns what [`Link::send`] does.
    pub(super) async fn shake_hands(&mut self, initialize: &Value) -> Option<usize> {
        let Some(response) = self.request("POST", initialize, initialize.to_string().into()) else {
            return self.send(initialize).await;
        };
        let response = response.await;
        if let Way::Http { session, .. } = &mut self.way {
            *session = Some(response.headers()["mcp-session-id"].clone());
        }
        let post = self.follow(async { response });
        self.manage_session("GET");
        Some(post)
    }

    /// Returns the number of the HTTP request, if it makes one.
    pub(super) async fn send(&mut self, message: &Value) -> Option<usize> {
        self.send_as(message, message.to_string().into()).await
    }

    /// Sends any bytes, with the headers of `message`.
    pub(super) async fn send_as(&mut self, message: &Value, bytes: Vec<u8>) -> Option<usize> {
        if let Way::Stream(input) = &mut self.way {
            input.write_all(&[&bytes[..], b"\n"].concat()).await.expect("the service stopped reading");
        }
        self.request("POST", message, bytes).map(|response| self.follow(response))
    }

    /// Ends the input of a stream, or an HTTP session, and reads on.
    pub(super) async fn close(&mut self) {
        match &mut self.way {
            Way::Stream(input) => input.shutdown().await.unwrap(),
            Way::Http { session: Some(_), .. } => self.manage_session("DELETE"),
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

    fn manage_session(&mut self, method: &str) {
        if let Some(response) = self.request(method, &json!({}), Vec::new()) {
            self.follow(response);
        }
    }

    fn request(
        &self,
        method: &str,
        message: &Value,
        body: Vec<u8>,
    ) -> Option<impl Future<Output = Response> + use<>> {
        let Way::Http { endpoint, principal, session } = &self.way else { return None };
        let mut request = http::Request::new(Full::new(Bytes::from(body)));
        *request.method_mut() = method.parse().unwrap();
        let uri = message["params"]["uri"].as_str().map(|uri| ("mcp-name", uri));
        for (name, value) in messages::headers_for(message).into_iter().chain(uri) {
            if let Ok(value) = value.parse() {
                request.headers_mut().insert(name.parse::<http::HeaderName>().unwrap(), value);
            }
        }
        if let Some(id) = session {
            request.headers_mut().insert("mcp-session-id", id.clone());
        }
        if let Some(principal) = principal {
            request.extensions_mut().insert(principal.clone());
        }
        let response = endpoint.clone().call(request);
        Some(async { response.await.unwrap() })
    }

    fn follow(&mut self, response: impl Future<Output = Response> + Send + 'static) -> usize {
        let post = self.readers.len();
        let report = reporter(&self.arrivals, self.connection, Some(post));
        self.readers.push(tokio::spawn(async move {
            let (mut body, mut unread) = (response.await.into_body(), Vec::new());
            while let Some(Ok(frame)) = body.frame().await {
                unread.extend(frame.into_data().unwrap_or_default());
                while let Some(end) = unread.iter().position(|&byte| byte == b'\n') {
                    let line: Vec<_> = unread.drain(..=end).collect();
                    line.strip_prefix(b"data: ")
                        .inspect(|data| report(Some(String::from_utf8_lossy(data).into())));
                }
            }
            // A JSON body is one line with no end.
            if !unread.is_empty() {
                report(Some(String::from_utf8_lossy(&unread).into()));
            }
            report(None);
        }));
        post
    }
}

type Response = http::Response<mcpwire::http::ResponseBody>;

fn reporter(
    arrivals: &Sender<Arrival>,
    connection: usize,
    post: Option<usize>,
) -> impl Fn(Option<String>) + use<> {
    let arrivals = arrivals.clone();
    move |message| _ = arrivals.send(Arrival { connection, post, message })
}

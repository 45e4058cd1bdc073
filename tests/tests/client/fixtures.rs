//! A real server on each transport, and a scripted one on a stream.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use mcpwire::client::ClientBuilder;
use mcpwire::http::{Endpoint, HttpOptions, Listener};
use mcpwire::model::{CreateMessageParams, CreateMessageResult, ElicitResult, Root};
use mcpwire::prelude::*;
use mcpwire::{Client, Limits, Revision};
use mcpwire_service::Service;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, Lines};
use tokio::sync::Notify;

pub(crate) const ERAS: [Revision; 2] = [Revision::LATEST_LEGACY, Revision::LATEST];

#[derive(Default)]
pub(crate) struct Seen {
    pub(crate) started: Notify,
    pub(crate) cancelled: Notify,
    pub(crate) finished: AtomicUsize,
}

pub(crate) fn server() -> (Server, Arc<Seen>) {
    let seen = Arc::<Seen>::default();
    let server = Server::new("fixture", "1").state(seen.clone()).page_size(2).resource(note).prompt(greet);
    (server.tool(echo).tool(steps).tool(hang).tool(interview).tool(where_am_i), seen)
}

/// Returns the text.
#[tool(inline)]
fn echo(text: &str) -> &str {
    text
}

/// Reports progress three times, a pause apart, and logs twice.
#[tool]
async fn steps(pause_ms: u64, context: Context) -> &'static str {
    for step in 1..=3 {
        tokio::time::sleep(Duration::from_millis(pause_ms)).await;
        context.progress(step.into(), Some(3.0));
    }
    context.log(LogLevel::Debug, "quiet");
    context.log(LogLevel::Error, "loud");
    "done"
}

/// Never ends.
#[tool]
async fn hang(seen: State<Arc<Seen>>) -> &'static str {
    struct Guard(State<Arc<Seen>>);
    impl Drop for Guard {
        fn drop(&mut self) {
            self.0.cancelled.notify_one();
        }
    }
    let guard = Guard(seen);
    guard.0.started.notify_one();
    std::future::pending().await
}

/// Asks the user, and then the model.
#[tool]
async fn interview(context: Context, seen: State<Arc<Seen>>) -> mcpwire::Result<String> {
    let schema = json!({"type": "object", "properties": {"name": {"type": "string", "default": "Ada"}}});
    let form = context.elicit_with_schema::<Value>("who", "Name?", schema).or_rerun()?;
    let sampled = context.sample("model", &CreateMessageParams::new("Hi", 9)).or_rerun()?;
    seen.finished.fetch_add(1, Ordering::Relaxed);
    Ok(format!("{} {}", form.accepted().unwrap_or_default()["name"], sampled.text()))
}

/// Returns the first root.
#[tool]
async fn where_am_i(context: Context) -> mcpwire::Result<String> {
    Ok(context.roots("roots").or_rerun()?.remove(0).uri)
}

/// A note.
#[resource("note://one")]
fn note() -> &'static str {
    "a note"
}

/// A greeting.
#[prompt]
fn greet(name: &str) -> String {
    format!("Greet {name}")
}

pub(crate) fn obliging() -> ClientBuilder {
    Client::builder()
        .on_elicitation(|_| async { Ok(ElicitResult::accept(Default::default())) })
        .on_sampling(|_| async { Ok(CreateMessageResult::new("model", "sampled")) })
        .on_roots(|| async { Ok(vec![Root::new("file:///work")]) })
}

pub(crate) async fn serve_http(service: impl Service) -> String {
    let endpoint = Endpoint::new(service, Limits::default(), HttpOptions::default());
    let listener = Listener::bind("127.0.0.1:0", endpoint).await.unwrap();
    let url = listener.url();
    tokio::spawn(listener.serve(std::future::pending()));
    url
}

pub(crate) async fn connect(builder: ClientBuilder, service: impl Service, http: bool) -> Client {
    let client = match http {
        true => builder.connect(serve_http(service).await).await,
        false => builder.in_process(service).await,
    };
    client.unwrap()
}

/// Each era, on a stream and over HTTP.
pub(crate) fn ways() -> impl Iterator<Item = (Revision, bool)> {
    ERAS.into_iter().flat_map(|revision| [(revision, false), (revision, true)])
}

pub(crate) async fn soon<T>(future: impl IntoFuture<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(20), future).await.expect("it did not happen in time")
}

pub(crate) fn handshake() -> Value {
    let capabilities = json!({"tools": {}, "resources": {"subscribe": true}});
    json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "serverInfo": {"name": "s", "version": "1"}})
}

pub(crate) fn discovery() -> Value {
    json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}})
}

pub(crate) fn response(request: &Value, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": request["id"], "result": result})
}

/// The server's end of a stream, for a test to play.
pub(crate) struct Script {
    input: Lines<BufReader<DuplexStream>>,
    output: DuplexStream,
}

impl Script {
    /// Also returns the client's input and output.
    pub(crate) fn new() -> (Self, DuplexStream, DuplexStream) {
        let ((input, replies), (requests, output)) = (tokio::io::duplex(1 << 16), tokio::io::duplex(1 << 16));
        (Self { input: BufReader::new(requests).lines(), output: replies }, input, output)
    }

    pub(crate) async fn modern(builder: ClientBuilder) -> (Self, Client) {
        let (mut script, input, output) = Self::new();
        let (client, _) =
            tokio::join!(builder.stream(input, output), script.answer("server/discover", discovery()));
        (script, client.unwrap())
    }

    pub(crate) async fn line(&mut self) -> String {
        self.input.next_line().await.unwrap().expect("the client closed the stream")
    }

    pub(crate) async fn read(&mut self) -> Value {
        serde_json::from_str(&self.line().await).unwrap()
    }

    pub(crate) async fn expect(&mut self, method: &str) -> Value {
        let message = self.read().await;
        assert_eq!(message["method"], method, "{message}");
        message
    }

    pub(crate) async fn write(&mut self, line: impl ToString) {
        self.output.write_all((line.to_string() + "\n").as_bytes()).await.unwrap();
    }

    pub(crate) async fn answer(&mut self, method: &str, result: Value) -> Value {
        let request = self.expect(method).await;
        self.write(response(&request, result)).await;
        request
    }

    pub(crate) async fn fail(&mut self, method: &str, error: Value) {
        let request = self.expect(method).await;
        self.write(json!({"jsonrpc": "2.0", "id": request["id"], "error": error})).await;
    }

    pub(crate) async fn shake_hands(&mut self) -> Value {
        let request = self.answer("initialize", handshake()).await;
        self.expect("notifications/initialized").await;
        request
    }
}

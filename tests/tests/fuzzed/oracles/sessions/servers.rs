//! The server that scripts talk to, and the gateway in front of it.

use std::cell::RefCell;
use std::time::Duration;

use mcpwire::prelude::*;
use mcpwire::service::upstream::{Upstream, UpstreamOptions};
use mcpwire::service::{Request, Service};
use mcpwire::{Method, Revision, RpcError, stdio};
use mcpwire_gateway::{Config, Gateway};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

/// Every tool puts the tag of its call into all that it sends.
pub(super) fn server() -> Server {
    SERVER.with(Server::clone)
}

/// The tags of the calls of `work` that have begun, and whether each is still running.
pub(super) fn with_runs<T>(look: impl FnOnce(&mut Vec<(String, bool)>) -> T) -> T {
    RUNS.with_borrow_mut(look)
}

/// A gateway with the server behind it three times: see [`PREFIXES`].
pub(super) struct Fleet {
    pub(super) gateway: Gateway,
    far: Upstream,
    far_end: JoinHandle<mcpwire::Result<()>>,
}

/// The server speaks 2026-07-28, the newest legacy revision, and any revision over a stream that can break.
pub(super) const PREFIXES: [&str; 3] = ["new__", "old__", "far__"];

impl Fleet {
    pub(super) async fn start(far_revision: Revision) -> Self {
        let ((input, replies), (requests, output)) = (tokio::io::duplex(4096), tokio::io::duplex(4096));
        let far_end = tokio::spawn(server().serve_stream(requests, replies));
        let options = UpstreamOptions::default().revision(far_revision);
        let far = stdio::connect_stream(input, output, options).await.unwrap();
        Self { gateway: Gateway::start(config(&far)).unwrap(), far, far_end }
    }

    /// Replaces every upstream's connection.
    pub(super) fn reload(&self) {
        self.gateway.reload(config(&self.far)).unwrap();
    }

    pub(super) fn break_far_stream(&self) {
        self.far_end.abort();
    }
}

fn config(far: &Upstream) -> Config {
    let behind = server();
    let old = move |request: &Request| match request.method() {
        Some(Method::Discover) if request.session().is_none() => {
            RpcError::method_not_found(request.view().method_name()).into()
        }
        _ => behind.call(request),
    };
    Config::default().with_service("new", server()).with_service("old", old).with_service("far", far.clone())
}

#[tool(inline)]
fn echo(tag: &str) -> &str {
    tag
}

/// Reports before, halfway through and after a wait of `ms`, which is for ever if it is left out.
#[tool]
async fn work(tag: String, ms: Option<u16>, context: &Context) -> String {
    struct Run(usize);
    impl Drop for Run {
        fn drop(&mut self) {
            with_runs(|runs| runs[self.0].1 = false);
        }
    }
    let _run = with_runs(|runs| {
        runs.push((tag.clone(), true));
        Run(runs.len() - 1)
    });
    for step in 0..3 {
        match ms {
            _ if step == 0 => {}
            Some(0) => {}
            Some(ms) => tokio::time::sleep(Duration::from_millis(ms.into()) / 2).await,
            None => std::future::pending().await,
        }
        context.progress_with_message(step.into(), None, &tag);
        context.log(LogLevel::Error, &tag);
    }
    tag
}

/// Waits for `ms`, and then asks twice.
#[tool]
async fn ask(tag: String, ms: Option<u16>, context: &Context) -> mcpwire::Result<String> {
    tokio::time::sleep(Duration::from_millis(ms.unwrap_or(0).into())).await;
    let mut said = tag.clone();
    for key in ["first", "second"] {
        let form = json!({"type": "object", "properties": {"word": {"type": "string"}}});
        let answer = context.elicit_with_schema::<Value>(key, &tag, form).or_rerun()?;
        said.extend(answer.accepted().map(|form| form.to_string()));
    }
    Ok(said)
}

#[resource("note://{name}")]
async fn note(name: String) -> String {
    name
}

#[prompt]
async fn greet(tag: String) -> String {
    tag
}

thread_local! {
    static SERVER: Server =
        Server::new("scripted", "1").tool(echo).tool(work).tool(ask).resource(note).prompt(greet).page_size(2);
    static RUNS: RefCell<Vec<(String, bool)>> = const { RefCell::new(Vec::new()) };
}

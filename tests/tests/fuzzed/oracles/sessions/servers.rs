//! The server that scripts talk to, and a record of what its handlers have run.

use std::cell::RefCell;
use std::time::Duration;

use mcpwire::prelude::*;
use serde_json::{Value, json};

/// Every tool puts the tag of its call into all that it sends.
pub(super) fn server() -> Server {
    SERVER.with(Server::clone)
}

/// A handler that has begun. `ask` is not recorded, since it runs again after each answer.
#[derive(Debug)]
pub(super) struct Run {
    pub(super) tag: String,
    pub(super) tool: &'static str,
    pub(super) ms: Option<u64>,
    pub(super) is_over: bool,
}

pub(super) fn with_runs<T>(look: impl FnOnce(&mut Vec<Run>) -> T) -> T {
    RUNS.with_borrow_mut(look)
}

/// Ends its run when it is dropped.
struct Running(usize);

impl Running {
    fn begin(tool: &'static str, tag: &str, ms: Option<u16>) -> Self {
        with_runs(|runs| {
            runs.push(Run { tag: tag.into(), tool, ms: ms.map(u64::from), is_over: false });
            Self(runs.len() - 1)
        })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        with_runs(|runs| runs[self.0].is_over = true);
    }
}

#[tool(inline, scope = "any")]
fn guarded(tag: &str) -> &str {
    Running::begin("guarded", tag, None);
    tag
}

#[tool(inline)]
fn echo(tag: &str) -> &str {
    Running::begin("echo", tag, None);
    tag
}

/// Reports before, halfway through and after a wait of `ms`, which is for ever if it is left out.
#[tool]
async fn work(tag: String, ms: Option<u16>, context: &Context) -> String {
    let _running = Running::begin("work", &tag, ms);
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
        Server::new("scripted", "1").tool(echo).tool(work).tool(ask).tool(guarded).resource(note).prompt(greet).page_size(2);
    static RUNS: RefCell<Vec<Run>> = const { RefCell::new(Vec::new()) };
}

//! A server whose jobs end when a test lets them, and callers that need no transport.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use mcpwire::prelude::*;
use mcpwire::service::{Caller, Request, Service};
use mcpwire::{JobLimits, JobMode, Principal};
use mcpwire_core::Frame;
use mcpwire_tests::messages::{self, CAPABILITIES};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

/// Holds back the tools that wait, and counts them.
#[derive(Clone)]
pub(crate) struct Gate(Arc<(Semaphore, AtomicUsize, AtomicUsize)>);

struct Inside<'a>(&'a Gate);

impl Gate {
    pub(crate) fn new() -> Self {
        Self(Arc::new((Semaphore::new(0), AtomicUsize::new(0), AtomicUsize::new(0))))
    }

    pub(crate) fn let_one_pass(&self) {
        self.0.0.add_permits(1);
    }

    pub(crate) fn entered(&self) -> usize {
        self.0.1.load(SeqCst)
    }

    /// Waits until exactly that many handlers are at the gate.
    pub(crate) async fn holds(&self, handlers: usize) {
        eventually(async || (self.0.2.load(SeqCst) == handlers).then_some(())).await;
    }

    fn enter(&self) -> Inside<'_> {
        self.0.1.fetch_add(1, SeqCst);
        self.0.2.fetch_add(1, SeqCst);
        Inside(self)
    }
}

impl Drop for Inside<'_> {
    fn drop(&mut self) {
        self.0.0.2.fetch_sub(1, SeqCst);
    }
}

/// Each tool is a task under its own name, and polled with `_polled` after it.
pub(crate) fn server(gate: &Gate, change: impl FnOnce(&mut JobLimits)) -> Server {
    let mut limits = JobLimits::default();
    change(&mut limits);
    let add = |server: Server, tool: fn() -> ToolDef| {
        server.tool(tool).tool(tool().job(JobMode::Polled).describe(|tool| tool.name += "_polled"))
    };
    let server = Server::new("jobs", "1").state(gate.clone()).job_limits(limits);
    [wait, spin, repeat, numbers, panics, interview, booking, guarded].into_iter().fold(server, add)
}

#[tool(job = "optional")]
async fn wait(label: Option<&str>, gate: State<Gate>, context: &Context) -> String {
    context.progress_with_message(1.0, Some(4.0), "halfway there");
    context.partial_result(Content::text("first part"));
    let _inside = gate.enter();
    gate.0.0.acquire().await.unwrap().forget();
    format!("done {}", label.unwrap_or_default())
}

#[tool(job = "required")]
fn spin(gate: State<Gate>, context: &Context) {
    (0..3).for_each(|number| context.partial_result(Content::text(format!("part {number}"))));
    let _inside = gate.enter();
    while !context.is_cancelled() {
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[tool(job = "required")]
fn repeat(times: usize) -> String {
    "x".repeat(times)
}

#[tool(job = "required")]
fn numbers() -> Structured<Vec<u64>> {
    Structured(vec![1, u64::MAX])
}

#[tool(job = "required")]
fn panics(context: &Context) {
    context.partial_result(Content::text("so far"));
    panic!("a secret");
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Word {
    word: String,
}

/// Words its question anew in each of its first `runs` runs.
#[tool(job = "required")]
async fn interview(runs: Option<usize>, gate: State<Gate>, context: &Context) -> mcpwire::Result<String> {
    drop(gate.enter());
    let question = format!("Question {}", gate.entered().min(runs.unwrap_or(1)));
    let answer = context.elicit::<Word>("word", &question).or_rerun()?;
    Ok(answer.accepted().map_or("no word".into(), |form| form.word))
}

#[tool(job = "optional", asks_first)]
fn booking(gate: State<Gate>, context: &Context) -> mcpwire::Result<String> {
    let Some(form) = context.elicit::<Word>("name", "For whom?").or_rerun()?.accepted() else {
        return Ok("nothing booked".into());
    };
    context.start_job()?;
    drop(gate.enter());
    Ok(format!("booked for {}", form.word))
}

#[tool(job = "required", scope = "admin")]
fn guarded() -> &'static str {
    "classified"
}

/// A 2026-07-28 caller that takes tasks and forms.
#[derive(Clone)]
pub(crate) struct User {
    server: Server,
    caller: Caller,
}

impl User {
    pub(crate) fn local(server: &Server) -> Self {
        Self { server: server.clone(), caller: Caller::default() }
    }

    pub(crate) fn anonymous(server: &Server) -> Self {
        let mut user = Self::local(server);
        user.caller.remote = true;
        user
    }

    pub(crate) fn of(server: &Server, principal: &Principal) -> Self {
        let mut user = Self::anonymous(server);
        user.caller.principal = Some(principal.clone());
        user
    }

    pub(crate) fn named(server: &Server, name: &str) -> Self {
        Self::of(server, &Principal::new(name, [""; 0]))
    }

    /// The result, or else the error with its message also as the text.
    pub(crate) async fn ask(&self, method: &str, params: Value) -> Value {
        let mut request = messages::modern(1, method, params);
        request["params"]["_meta"][CAPABILITIES] = capabilities();
        let frame = Frame::parse(request.to_string().into()).unwrap();
        match soon(self.server.call(&Request::from_frame(frame, self.caller.clone()).unwrap()).outcome())
            .await
        {
            Ok(reply) => serde_json::from_slice(reply.result().as_ref()).unwrap(),
            Err(error) => json!({"code": error.code().0, "content": [{"text": error.message()}]}),
        }
    }

    pub(crate) async fn call(&self, tool: &str, arguments: Value) -> Value {
        self.ask("tools/call", messages::tool(tool, arguments)).await
    }

    /// The handle of a new job of either kind.
    pub(crate) async fn start(&self, tool: &str, arguments: Value) -> String {
        handle(&self.call(tool, arguments).await)
    }

    pub(crate) async fn task(&self, verb: &str, id: &str) -> Value {
        self.ask(&format!("tasks/{verb}"), json!({"taskId": id})).await
    }

    pub(crate) async fn update(&self, id: &str, responses: Value) -> Value {
        self.ask("tasks/update", json!({"taskId": id, "inputResponses": responses})).await
    }

    /// The task, once it is no longer working.
    pub(crate) async fn settled(&self, id: &str) -> Value {
        eventually(async || Some(self.task("get", id).await).filter(|task| task["status"] != "working")).await
    }

    pub(crate) async fn job(&self, tool: &str, id: &str) -> Value {
        self.call(tool, json!({"job": id})).await
    }

    /// What `job_status` gives once the job is no longer just running.
    pub(crate) async fn ended(&self, id: &str) -> Value {
        eventually(async || Some(self.job("job_status", id).await).filter(|job| status(job) != "running"))
            .await
    }
}

pub(crate) fn capabilities() -> Value {
    json!({"elicitation": {}, "extensions": {"io.modelcontextprotocol/tasks": {}}})
}

pub(crate) fn word(word: &str) -> Value {
    json!({"action": "accept", "content": {"word": word}})
}

#[track_caller]
pub(crate) fn handle(result: &Value) -> String {
    let id = result["taskId"].as_str().or(result["_meta"]["mcpwire/job"]["id"].as_str());
    id.unwrap_or_else(|| panic!("no handle in {result}")).into()
}

pub(crate) fn status(result: &Value) -> &Value {
    &result["_meta"]["mcpwire/job"]["status"]
}

/// The key of the one open question.
#[track_caller]
pub(crate) fn question(asked: &Value) -> &str {
    let keys: Vec<_> = asked["inputRequests"].as_object().into_iter().flat_map(|all| all.keys()).collect();
    assert_eq!(keys.len(), 1, "{asked}");
    keys[0]
}

pub(crate) fn text(result: &Value) -> String {
    let blocks = result["content"].as_array().into_iter().flatten();
    blocks.filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n")
}

#[track_caller]
pub(crate) fn says(result: &Value, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text(result).contains(part), "no {part:?} in {result}"));
}

#[track_caller]
pub(crate) fn refuses(result: &Value, parts: &[&str]) {
    assert_eq!(result["isError"], true, "{result}");
    says(result, parts);
}

pub(crate) async fn soon<T>(future: impl IntoFuture<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), future).await.expect("it did not happen in time")
}

pub(crate) async fn eventually<T>(mut look: impl AsyncFnMut() -> Option<T>) -> T {
    soon(async {
        loop {
            match look().await {
                Some(found) => return found,
                None => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    })
    .await
}

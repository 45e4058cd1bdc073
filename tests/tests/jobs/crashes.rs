//! A real process on a SQLite file, ended in each way.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use mcpwire::Client;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::fixture::*;

struct Process {
    child: Child,
    client: Client,
}

impl Process {
    async fn start(store: &Path, lease_ms: &str, is_http: bool) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_conformance-server"));
        command.args(["--job-lease-ms", lease_ms, "--store"]).arg(store);
        let builder = Client::builder()
            .follow_tasks(false)
            .capability("extensions", capabilities()["extensions"].as_object().unwrap().clone());
        if is_http {
            let mut child = command.args(["--http", "127.0.0.1:0"]).stderr(Stdio::piped()).spawn().unwrap();
            let line = BufReader::new(child.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
            return Self {
                child,
                client: builder.connect(line.trim_start_matches("Serving ")).await.unwrap(),
            };
        }
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let input = tokio::process::ChildStdout::from_std(child.stdout.take().unwrap()).unwrap();
        let output = tokio::process::ChildStdin::from_std(child.stdin.take().unwrap()).unwrap();
        Self { child, client: builder.stream(input, output).await.unwrap() }
    }

    async fn call(&self, name: &str, arguments: Value) -> Value {
        self.client.request("tools/call", json!({"name": name, "arguments": arguments})).await.unwrap()
    }

    async fn task(&self, id: &str) -> Value {
        self.client.request("tasks/get", json!({"taskId": id})).await.unwrap()
    }

    async fn settled(&self, id: &str) -> Value {
        eventually(async || Some(self.task(id).await).filter(|task| task["status"] != "working")).await
    }

    async fn end(mut self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        let status = eventually(async || self.child.try_wait().unwrap()).await;
        assert_eq!(status.success(), signal == Signal::TERM);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

#[tokio::test]
async fn after_sigkill_results_are_there_and_running_jobs_have_failed() {
    let folder = tempfile::tempdir().unwrap();
    let store = folder.path().join("jobs.db");
    let first = Process::start(&store, "600", false).await;
    let finished = handle(&first.call("slow_compute", json!({"seconds": 0, "label": "it"})).await);
    let result = first.settled(&finished).await;
    assert_eq!(text(&result["result"]), "Computed it in 0 s");
    let long = json!({"seconds": 600, "idempotency_key": "once"});
    let halfway = handle(&first.call("polled_compute", long.clone()).await);
    let shows_third_second = async || {
        first.task(&halfway).await["_meta"]["mcpwire/progress"]["progress"]
            .as_f64()
            .filter(|second| *second >= 2.0)
    };
    eventually(shows_third_second).await;
    let just_begun = handle(&first.call("slow_compute", json!({"seconds": 600})).await);
    first.end(Signal::KILL).await;

    let second = Process::start(&store, "600", false).await;
    assert_eq!(second.task(&finished).await, result);
    for id in [&halfway, &just_begun] {
        let task = second.settled(id).await;
        assert_eq!(task["status"], "failed");
        assert!(task["error"]["message"].as_str().unwrap().contains("interrupted"), "{task}");
    }
    says(&second.call("polled_compute", long).await, &[&halfway, "It has ended"]);
    refuses(&second.call("job_status", json!({"job": halfway})).await, &["interrupted", "Second 0"]);
    assert!(!text(&second.call("list_jobs", json!({})).await).contains("running"));
}

#[tokio::test]
async fn sigterm_marks_running_jobs_without_waiting_for_their_lease() {
    for is_http in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        let store = folder.path().join("jobs.db");
        let first = Process::start(&store, "3000000", is_http).await;
        let id = handle(&first.call("slow_compute", json!({"seconds": 600})).await);
        first.end(Signal::TERM).await;
        let task = Process::start(&store, "3000000", is_http).await.task(&id).await;
        assert_eq!(
            [&task["status"], &task["statusMessage"]],
            ["failed", "The job was interrupted: the server shut down"]
        );
    }
}

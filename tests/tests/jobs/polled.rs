//! Jobs through plain tools.

use mcpwire::model::{ElicitResult, Tool};
use mcpwire::prelude::*;
use mcpwire::{Client, JobMode, Revision};
use serde_json::{Value, json};

use crate::fixture::*;

async fn call(client: &Client, tool: &str, arguments: Value) -> Value {
    serde_json::from_str(soon(client.call_tool(tool, arguments).raw()).await.unwrap().json().as_str())
        .unwrap()
}

async fn ended(client: &Client, id: &str) -> Value {
    eventually(async || {
        Some(call(client, "job_status", json!({"job": id})).await).filter(|job| status(job) != "running")
    })
    .await
}

#[tokio::test]
async fn every_revision_starts_follows_extends_lists_and_stops_jobs() {
    for &revision in Revision::ALL {
        let gate = Gate::new();
        let client = Client::builder().revision(revision).in_process(server(&gate, |_| {})).await.unwrap();
        let started = call(&client, "wait_polled", json!({"label": "it"})).await;
        let (id, job) = (handle(&started), json!({"job": handle(&started)}));
        says(
            &started,
            &[
                "Wait ",
                &format!(" seconds, then call job_status with job=\"{id}\""),
                "extend_job",
                "stop_job",
            ],
        );
        let shows_progress = |job: &Value| text(job).contains("Progress: 1 of 4 (halfway there)");
        eventually(async || Some(call(&client, "job_status", job.clone()).await).filter(shows_progress))
            .await;
        says(&call(&client, "extend_job", json!({"job": id, "minutes": 150})).await, &["kept for 2h "]);
        gate.let_one_pass();
        let finished = ended(&client, &id).await;
        says(&finished, &["has finished", "\ndone it"]);
        assert!(!text(&finished).contains("first part") && finished.get("isError").is_none());

        let other = handle(&call(&client, "spin_polled", json!({})).await);
        gate.holds(1).await;
        let lines = text(&call(&client, "list_jobs", json!({})).await);
        let lines: Vec<_> = lines.lines().skip(1).map(|line| line.split(',').next().unwrap()).collect();
        assert_eq!(
            lines,
            [format!("{other} (spin_polled): running"), format!("{id} (wait_polled): finished")]
        );
        call(&client, "stop_job", json!({"job": other})).await;
        says(&ended(&client, &other).await, &["has stopped", "partial results", "part 0\npart 1\npart 2"]);
        says(&call(&client, "stop_job", job).await, &["has finished", "done it"]);
        refuses(&call(&client, "job_status", json!({"job": "../x"})).await, &["no job with this handle"]);
    }
}

#[tokio::test]
async fn a_result_takes_the_shape_of_the_revision_that_fetches_it() {
    let server = server(&Gate::new(), |_| {});
    let legacy =
        Client::builder().revision(Revision::LATEST_LEGACY).in_process(server.clone()).await.unwrap();
    let id = handle(&call(&legacy, "numbers_polled", json!({})).await);
    assert_eq!(ended(&legacy, &id).await["structuredContent"], json!({"result": [1, u64::MAX]}));
    assert_eq!(User::local(&server).ended(&id).await["structuredContent"], json!([1, u64::MAX]));
}

#[tokio::test]
async fn questions_come_before_the_start_or_through_the_status() {
    for revision in [Revision::LATEST_LEGACY, Revision::LATEST] {
        let answer = async |_| Ok(serde_json::from_value::<ElicitResult>(word("Ada"))?);
        let client = Client::builder().revision(revision).on_elicitation(answer);
        let client = client.in_process(server(&Gate::new(), |_| {})).await.unwrap();
        for (tool, result) in [("booking_polled", "\nbooked for Ada"), ("interview_polled", "\nAda")] {
            let id = handle(&call(&client, tool, json!({"idempotency_key": tool})).await);
            says(&ended(&client, &id).await, &[result]);
        }
    }
}

#[tokio::test]
async fn a_failure_is_final_says_why_and_keeps_the_partial_results() {
    let user = User::local(&server(&Gate::new(), |_| {}));
    let id = user.start("panics_polled", json!({})).await;
    refuses(&user.ended(&id).await, &["has failed", "panicked", "final", "so far"]);
    assert_eq!(status(&user.job("stop_job", &id).await), "failed");
}

#[tokio::test]
async fn the_listing_describes_the_start_and_not_the_result() {
    let tools = Client::in_process(server(&Gate::new(), |_| {})).await.unwrap().list_tools().await.unwrap();
    let [task, polled] =
        ["numbers", "numbers_polled"].map(|name| tools.iter().find(|tool| tool.name == name).unwrap());
    assert!(task.output_schema.is_some() && polled.output_schema.is_none());
    assert_eq!(polled.input_schema["properties"]["idempotency_key"]["type"], "string");
    assert!(polled.description.as_ref().unwrap().contains("job_status"));
    assert_eq!(tools.iter().filter(|tool| tool.name.contains("job")).count(), 4);
}

#[tokio::test]
async fn the_handler_does_not_see_the_key() {
    let strict = json!({"type": "object", "additionalProperties": false});
    let echo = ToolDef::new(Tool::new("echo", strict), async |_, arguments: Value| arguments.to_string());
    let user = User::local(&Server::new("echo", "1").tool(echo.job(JobMode::Polled)));
    says(&user.ended(&user.start("echo", json!({"idempotency_key": 7})).await).await, &["\n{}"]);
}

#[test]
fn a_definition_that_cannot_work_is_refused() {
    let tool = |name, schema| ToolDef::new(Tool::new(name, schema), async |_, _: Value| ());
    let plain = || json!({"type": "object"});
    let handle = Server::new("taken", "1").tool(tool("job_status", plain())).handle();
    for (tool, why) in [
        (tool("a", plain()).job(JobMode::Polled), "job_status"),
        (tool("a", plain()).asks_first(), "asks_first"),
        (
            tool("a", json!({"type": "object", "properties": {"idempotency_key": {}}})).job(JobMode::Polled),
            "already",
        ),
    ] {
        let error = handle.add_tool(tool).unwrap_err().to_string();
        assert!(error.contains(why), "{error}");
    }
}

//! What counts as a right answer.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{Workload, workload::FIRST_ID};
use crate::fixtures::{self, IMAGE, IMAGE_TYPE, PROGRESS_EVENTS, PROGRESS_TEXT, ROWS};

/// What a contender must send back.
#[derive(Clone, Debug)]
pub enum Answer {
    /// The workload's result, as an MCP server gives it.
    Result,
    /// The request itself.
    Request,
    /// These bytes.
    Replay(String),
}

impl Answer {
    /// Checks all that came back for `request`: lines, a JSON body or an event stream.
    pub(super) fn check(&self, workload: Workload, request: &str, reply: &str) -> Result<()> {
        let checked = match self {
            Self::Result => messages(reply).and_then(|messages| check_result(workload, &messages)),
            Self::Request => (reply == request).then_some(()).context("it is not the request"),
            Self::Replay(recorded) => (reply == recorded).then_some(()).context("it is not the recording"),
        };
        checked.with_context(|| format!("a wrong answer: {reply:.400}"))
    }
}

/// Checks a reply to `tools/list`, since a server that declares no schema has none to honour.
pub(super) fn check_output_schema(reply: &str) -> Result<()> {
    let declared = messages(reply)?.last().is_some_and(|reply| {
        tools(&reply["result"]).get("rows").is_some_and(|tool| tool["outputSchema"].is_object())
    });
    ensure!(declared, "`rows` is not listed with an outputSchema: {reply:.400}");
    Ok(())
}

fn messages(reply: &str) -> Result<Vec<Value>> {
    let lines = reply.lines().map(|line| line.strip_prefix("data:").unwrap_or(line).trim_start());
    lines.filter(|line| line.starts_with('{')).map(|line| Ok(serde_json::from_str(line)?)).collect()
}

fn check_result(workload: Workload, messages: &[Value]) -> Result<()> {
    let (reply, events) = messages.split_last().context("it holds no message")?;
    let expected = if workload == Workload::Progress { PROGRESS_EVENTS } else { 0 };
    ensure!(events.len() == expected as usize, "it has {} events, not {expected}", events.len());
    for (event, step) in events.iter().zip(1..) {
        let params = &event["params"];
        let right = event["method"] == "notifications/progress"
            && params["progressToken"] == FIRST_ID
            && params["progress"] == f64::from(step)
            && params["total"] == f64::from(PROGRESS_EVENTS);
        ensure!(right, "event {step} is {event}");
    }

    let result = &reply["result"];
    ensure!(reply["id"] == FIRST_ID, "it has another id");
    ensure!(result.is_object() && result["isError"] != true, "it is not a successful result");
    let (content, structured) = (&result["content"][0], &result["structuredContent"]);
    let right = match workload {
        // litemcp can only return a text wrapped as structured content.
        Workload::Small | Workload::Code => workload
            .payload()
            .is_some_and(|sent| content["text"] == sent.text() || structured["result"] == sent.text()),
        Workload::List => {
            let listed = tools(result);
            fixtures::generated_tools(workload.tools()).all(|tool| {
                listed.get(&*tool.name).is_some_and(|listed| {
                    listed["description"] == tool.description
                        && spells(&tool.input_schema, &listed["inputSchema"])
                })
            })
        }
        Workload::Rows => {
            *structured == json!(*ROWS)
                && content["text"].as_str().is_some_and(|text| spells(text, structured))
        }
        Workload::Image => {
            content["mimeType"] == IMAGE_TYPE
                && content["data"] == base64_simd::STANDARD.encode_to_string(&*IMAGE)
        }
        Workload::Progress => content["text"] == PROGRESS_TEXT,
    };
    ensure!(right, "its result differs from the fixture");
    Ok(())
}

fn tools(result: &Value) -> HashMap<&str, &Value> {
    let tools = result["tools"].as_array().into_iter().flatten();
    tools.filter_map(|tool| Some((tool["name"].as_str()?, tool))).collect()
}

fn spells(text: &str, value: &Value) -> bool {
    serde_json::from_str::<Value>(text).is_ok_and(|parsed| parsed == *value)
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;

    #[test]
    fn a_result_passes_for_its_own_workload_alone() {
        let result = json!({"content": [{"type": "text", "text": fixtures::SMALL_TEXT}]});
        let line = json!({"jsonrpc": "2.0", "id": FIRST_ID, "result": result}).to_string();
        for reply in [format!("event: message\r\ndata: {line}\r\n\r\n"), line] {
            for &workload in Workload::value_variants() {
                let checked = Answer::Result.check(workload, "", &reply);
                assert_eq!(checked.is_ok(), workload == Workload::Small, "{workload:?}");
            }
        }
    }
}

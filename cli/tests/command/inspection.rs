//! `list`, `check`, help and completions.

use serde_json::json;

use crate::harness::{DEMO, MCPWIRE, Mock, run, text};

#[test]
fn lists_what_there_is() {
    run("list", DEMO)
        .says(0, &["mcpwire-demo", "2026-07-28", "Tools (3)", "Adds two", "a=integer b=integer"]);
    let listed = run("list --json --revision 2025-06-18", DEMO).json();
    assert_eq!((&listed["revision"], listed["tools"].as_array().unwrap().len()), (&json!("2025-06-18"), 3));
    let offers = json!({
        "resources": [{"uri": "a:one", "name": "One"}],
        "resourceTemplates": [{"uriTemplate": "a:{n}", "name": "Any"}],
        "prompts": [{"name": "review", "arguments": [{"name": "code"}]}],
    });
    let mock = Mock::start(offers, |_, _| text(""));
    run("list", &mock.target())
        .says(0, &["Resources (2)", "a:one  One", "a:{n}  Any", "review  [code=string]"]);
}

#[test]
fn a_sound_server_has_no_findings() {
    run("check", DEMO).says(0, &["Era: modern", "2025-11-25", "0 errors, 0 warnings"]);
    let largest = &run("check --json", DEMO).json()["definitions"][0];
    assert_eq!(largest["estimatedTokens"], largest["bytes"].as_u64().unwrap().div_ceil(4));
}

#[cfg(unix)]
#[test]
fn finds_a_banner_on_stdout() {
    let server = ["--", "sh", "-c", "echo Starting; exec \"$0\" demo", MCPWIRE];
    run("check", &server).says(1, &["stdout: 1 line that hosts cannot parse, starting with \"Starting\""]);
}

#[test]
fn finds_what_hosts_reject() {
    let tools = json!([
        {"name": "a b", "inputSchema": {"type": "object", "properties": {"list": {"type": "array"}, "any": true}}},
        {"name": "twice", "inputSchema": {"anyOf": [{"type": "text"}]}},
        {"name": "twice"},
    ]);
    let mock = Mock::start(json!({"tools": tools}), |_, _| text(""));
    let expected = [
        "tool a b: some hosts take only names",
        "tool a b: it has no description",
        "arguments with no description: list, any",
        "no \"items\", as at inputSchema.properties.list",
        "true or false as a schema",
        "not a valid, self-contained JSON Schema",
        "needs \"type\": \"object\"",
        "anyOf at the root",
        "listed twice",
        "it is malformed",
        "a host of 2025-11-25 cannot connect",
    ];
    run("check", &mock.target()).says(1, &expected);
}

#[test]
fn each_command_has_examples_and_completions() {
    for command in ["list", "call", "read", "prompt", "check", "bench"] {
        run(command, &["--help"]).says(0, &["Example", &format!("  mcpwire {command} "), "--trace"]);
    }
    for shell in ["bash", "zsh", "fish", "powershell"] {
        run("completions", &[shell]).says(0, &["bench", "concurrency"]);
    }
}

//! Keys that other hosts read as restrictions are honoured or refused.

use mcpwire_gateway::{Audience, Config, ConfigError, Finding, Gateway};
use serde_json::{Value, json};

use crate::fixtures::{User, config, offering, serve};

/// A gateway to the server `my.db`, with more keys in its entry and in the file.
fn start(url: &str, mut entry: Value, mut file: Value) -> Result<Gateway, ConfigError> {
    (entry["url"], entry["prefix"]) = (json!(url), json!(""));
    file["mcpServers"] = json!({"my.db": entry});
    Gateway::start(Config::parse(&file.to_string())?)
}

#[tokio::test]
async fn a_list_of_tools_is_honoured() {
    let url = serve(offering("s", &["read", "drop"])).await;
    let allowing = ["tools", "allowedTools", "enabledTools", "enabled_tools", "includeTools"];
    let denying = ["disabledTools", "disabled_tools", "excludeTools", "blockedTools", "disallowedTools"];
    let entries = (allowing.map(|key| json!({key: ["read"]})).into_iter())
        .chain(denying.map(|key| json!({key: ["drop"]})))
        .chain([json!({"tools": {"exclude": ["drop"]}})]);
    let files = [
        json!({"permissions": {"deny": ["Bash(rm *)", "WebFetch", "mcp__my_db__drop"], "allow": ["Read"]}}),
        json!({"permissions": {"deny": ["mcp__*__dr*"]}}),
        json!({"tools": {"exclude": ["mcp_my_db_drop"]}}),
        json!({"excludeTools": ["drop", "run_shell_command(rm)"]}),
    ];
    for (entry, file) in entries.map(|entry| (entry, json!({}))).chain(files.map(|file| (json!({}), file))) {
        let user = User::local(&start(&url, entry.clone(), file.clone()).unwrap());
        assert_eq!(user.tools().await, ["read"], "{entry} {file}");
        assert!(user.text("drop").await.contains("Unknown tool"), "{entry} {file}");
    }
    let closed = start(&url, json!({}), json!({"permissions": {"deny": ["mcp__my_db"]}})).unwrap();
    assert!(User::local(&closed).tools().await.is_empty());
}

#[tokio::test]
async fn a_demand_for_approval_is_honoured() {
    let url = serve(offering("s", &["drop"])).await;
    for (entry, file) in [
        (json!({"default_tools_approval_mode": "prompt"}), json!({})),
        (json!({}), json!({"permissions": {"ask": ["mcp__my_db__*"]}})),
    ] {
        let user = User::local(&start(&url, entry, file).unwrap());
        assert_eq!(user.call("drop", json!({})).await["resultType"], "input_required");
    }
}

#[tokio::test]
async fn what_cannot_be_honoured_is_refused_by_name() {
    let url = serve(offering("s", &[])).await;
    for (key, value) in [
        ("readOnly", json!(true)),
        ("read_only", json!(true)),
        ("sandboxEnabled", json!(true)),
        ("disabeldTools", json!(["drop"])),
        ("toolFilter", json!({"exclude": ["drop"]})),
        ("allowedDirectories", json!(["/srv"])),
        ("disabledResources", json!(["db://a"])),
        ("tools", json!({"drop": {"approval_mode": "prompt"}})),
        ("default_tools_approval_mode", json!("writes")),
        ("Disabled", json!(true)),
        ("tool_configuration", json!({"enabled": true, "allowed_tools": ["read"]})),
        ("toolConfig", json!({"drop": {"enabled": false}})),
        ("options", json!({"excludeTools": ["drop"]})),
        ("tools.exclude", json!(["drop"])),
        ("resources", json!(false)),
        ("active", json!(false)),
    ] {
        let survey = start(&url, json!({key: value}), json!({})).unwrap().survey(Audience::Local).await;
        let [(_, Finding::Down(error))] = &survey.servers[..] else { panic!("{key}: {survey:?}") };
        assert!(error.contains(&format!("my.db.{key}")) && error.contains("restriction"), "{error}");
    }
    for (key, value) in [
        ("readOnly", json!(true)),
        ("allowedTools", json!(["read"])),
        ("tools", json!(["@my.db/read"])),
        ("tools", json!({"my.db_drop": false})),
        ("mcp", json!({"enabled": false})),
        ("mcp", json!({"disabled": ["my.db"]})),
        ("mcp.excluded", json!(["my.db"])),
        ("permissions.deny", json!(["mcp__my_db"])),
        ("chat.mcp.access", json!("none")),
        ("deniedMcpServers", json!([{"serverUrl": "https://*"}])),
        ("permissions", json!({"deny": ["ReadMcpResourceTool"]})),
        ("permissions", json!({"defaultMode": "dontAsk"})),
    ] {
        let error = start(&url, json!({}), json!({key: value})).unwrap_err().to_string();
        assert!(error.contains(key) && error.contains("restriction"), "{error}");
    }
}

#[tokio::test]
async fn a_server_that_asks_for_a_sandbox_never_runs_and_the_others_do() {
    let (url, folder) = (serve(offering("s", &["a"])).await, tempfile::tempdir().unwrap());
    let mark = folder.path().join("ran");
    let boxed = json!({
        "command": "touch", "args": [mark], "shared": true, "sandboxEnabled": true, "disabledTools": ["b"],
    });
    let gateway = Gateway::start(config(json!({"boxed": boxed, "s": {"url": url}}), json!({}))).unwrap();
    let user = User::local(&gateway);
    assert_eq!(user.text("s__a").await, "s a");
    assert!(user.text("boxed__a").await.contains("has a fault in its entry"));
    gateway.shutdown().await;
    assert!(gateway.status().contains("boxed.sandboxEnabled") && !mark.exists(), "{}", gateway.status());
}

#[tokio::test]
async fn nested_keys_that_restrict_no_tool_are_left_alone() {
    let url = serve(offering("s", &["read"])).await;
    let entry = json!({
        "headers": {"X-Exclude-Tools": "drop"},
        "oauth": {"enabled": false},
        "tool_configuration": {"enabled": true, "alwaysAllow": ["read"]},
    });
    let file = json!({"tools": {"useRipgrep": false}, "mcp": {"allowed": ["my.db"], "inputs": []}});
    assert_eq!(User::local(&start(&url, entry, file).unwrap()).tools().await, ["read"]);
}

#[tokio::test]
async fn settings_among_the_servers_keep_the_gateway_from_starting() {
    let (url, settings) = (serve(offering("s", &["a"])).await, json!({"policy": {"deny": "a"}}));
    for (key, value) in [
        ("gateway", &settings),
        ("auditLog", &json!("audit.jsonl")),
        ("permissions", &json!({"deny": ["mcp__s__a"]})),
        ("deniedMcpServers", &json!(["s"])),
        ("disallowedTools", &json!(["mcp__s__a"])),
        ("tools", &json!({"exclude": ["a"], "sandbox": "docker"})),
    ] {
        for servers in [json!({"s": {"url": url}, key: value}), json!({"s": {"url": url, key: value}})] {
            assert!(Gateway::start(config(servers.clone(), json!({}))).is_err(), "{servers}");
        }
    }
    for (key, value, complaint) in [
        ("gatway", &settings, "beside the list of servers"),
        ("tools", &json!({"exclude": ["a"]}), "restriction"),
        ("mcp", &json!({"excluded": ["s"]}), "restriction"),
    ] {
        let error = Gateway::start(config(json!({"s": {"url": url}, key: value}), json!({}))).unwrap_err();
        assert!(error.to_string().contains(complaint), "{error}");
    }
    let named = json!({"gateway": {"url": url, "policy": {"allow": "a"}}});
    assert_eq!(User::local(&Gateway::start(config(named, json!({}))).unwrap()).tools().await, ["gateway__a"]);
}

//! `mcpwire gateway --check`, the bridges, and config files that depend on where and how the command runs.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{DEMO, MCPWIRE, Mock, Ran, run, text};

fn check(mut config: Value, options: &str) -> Ran {
    let file = tempfile::NamedTempFile::new().unwrap();
    config["mcpServers"]["demo"] = json!({"command": MCPWIRE, "args": ["demo"], "prefix": "d"});
    std::fs::write(&file, config.to_string()).unwrap();
    run(&format!("gateway --check {options} --config"), &[file.path().to_str().unwrap()])
}

#[test]
fn a_check_prints_what_is_offered_and_fails_for_what_is_wrong() {
    check(json!({}), "").says(0, &["demo: 3 tools", "d__echo", "tokens", "0 errors"]);
    let twin = json!({"command": MCPWIRE, "args": ["demo"], "prefix": "d"});
    for (config, problem) in [
        (json!({"gateway": {"polcy": {}}}), "gateway.polcy: unknown key"),
        (
            json!({"mcpServers": {"gone": {"command": "mcpwire-missing"}}}),
            r#"server "gone" is down: cannot start"#,
        ),
        (json!({"mcpServers": {"unset": {"url": "${MCPWIRE_UNSET}"}}}), r#""MCPWIRE_UNSET" is not set"#),
        (json!({"mcpServers": {"twin": twin}}), r#"the tool "d__add" is hidden"#),
        (json!({"gateway": {"policy": {"deny": "ecko"}}}), r#""ecko" matches no tool"#),
        (json!({"gateway": {"policy": {"deny": "*"}}}), "callers are offered nothing"),
    ] {
        check(config, "").says(1, &[problem]);
    }
}

#[test]
fn a_check_as_a_caller_shows_the_rule_behind_each_verdict() {
    let allow = json!([{"tools": "d__echo"}, {"tools": "d__add", "withScope": "maths"}]);
    let config =
        json!({"gateway": {"policy": {"allow": allow, "deny": {"tools": "echo", "principals": "bot-*"}}}});
    let row = |options, tool| {
        let ran = check(config.clone(), options);
        ran.says(0, &[]);
        let row = ran.out.lines().find_map(|line| line.split_once(tool)).unwrap_or_else(|| panic!("{ran:?}"));
        row.1.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    assert_eq!(row("", "d__add"), "varies by the caller");
    assert_eq!(row("--scope maths", "d__add"), "allow gateway.policy.allow[1]");
    assert_eq!(row("--as bot-ci", "d__echo"), "deny gateway.policy.deny");
}

#[test]
fn a_check_says_how_to_reach_a_server_that_needs_a_caller() {
    let server = Mock::start(json!({"tools": [], "capabilities": {"tools": {}}}), |_, _| text(""));
    let url = server.target()[1];
    let named = json!({"mcpServers": {"s": {"url": url, "headers": {"X-User": "${caller:id}"}}}});
    check(named.clone(), "").says(0, &["s: not checked", "add --as PRINCIPAL"]);
    check(named, "--as ada").says(0, &["s: 0 tools", "scopes: none (give --store"]);

    let exchange = json!({"tokenEndpoint": url, "clientId": "a", "clientSecret": "b", "audience": "s"});
    let exchanging = json!({"mcpServers": {"s": {"url": url, "tokenExchange": exchange}}});
    check(exchanging.clone(), "").says(0, &["s: not checked", "with a user's token"]);
    check(exchanging, "--http 0 --auth keys").says(1, &["no caller has a token to exchange"]);
}

#[test]
fn a_gateway_that_cannot_serve_does_not_blame_its_servers() {
    let ran = run("gateway --http 0 --auth keys", DEMO);
    ran.says(1, &["--auth keys needs --store"]);
    assert!(!ran.err.contains("is down"), "{ran:?}");
}

#[test]
fn a_bridge_serves_a_command_or_a_url_under_its_own_names() {
    run("call add a=40 b=2 --", &[MCPWIRE, "gateway", "--", MCPWIRE, "demo"]).says(0, &["42"]);
    let offers = json!({"tools": [{"name": "who", "inputSchema": {}}], "capabilities": {"tools": {}}});
    let server = Mock::start(offers, |_, headers| text(headers["x-user"].to_str().unwrap()));
    let bridge = [&[MCPWIRE, "gateway", "--header", "X-User: ada"][..], &server.target()].concat();
    run("call who --", &bridge).says(0, &["ada"]);
    run("list --", &[MCPWIRE, "gateway", "--", "mcpwire-missing"]).says(1, &["Waiting will not help"]);
}

/// The names of the servers that `mcpwire` finds in `file`, when it runs in `folder`.
fn servers_in(folder: &Path, file: &Path) -> String {
    let mut command = Command::new(MCPWIRE);
    let output =
        command.args(["list", "--server", "none", "--config"]).arg(file).current_dir(folder).output();
    String::from_utf8(output.unwrap().stderr).unwrap()
}

#[test]
fn claude_code_s_servers_for_a_project_apply_in_its_repository_alone() {
    let home = tempfile::tempdir().unwrap();
    let (project, file) = (home.path().join("project"), home.path().join(".claude.json"));
    [".git", "src"].iter().for_each(|folder| std::fs::create_dir_all(project.join(folder)).unwrap());
    let (entry, key) = (json!({"command": "x"}), project.to_str().unwrap());
    let own = json!({"mcpServers": {"local": entry, "a": entry}, "disabledMcpServers": ["b"]});
    std::fs::write(
        &file,
        json!({"mcpServers": {"a": entry, "b": entry}, "projects": {key: own}}).to_string(),
    )
    .unwrap();
    assert!(servers_in(&project.join("src"), &file).contains(r#"["local", "a"]"#));
    assert!(servers_in(home.path(), &file).contains(r#"["a", "b"]"#));
    std::fs::write(&file, json!({"projects": {key: own}}).to_string()).unwrap();
    assert!(servers_in(home.path(), &file).contains("run this in one of"));
}

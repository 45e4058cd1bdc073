//! The ways to name a server, what goes wrong with them, and `--trace`.

use serde_json::json;

use crate::harness::{DEMO, MCPWIRE, Mock, run, text};

#[test]
fn chooses_a_server_from_a_config_file() {
    let mock = Mock::start(json!({}), |_, headers| text(headers["x-team"].to_str().unwrap()));
    let web = json!({"url": mock.target()[1], "headers": {"X-Team": "${MCPWIRE_UNSET:-blue}"}});
    let file = tempfile::NamedTempFile::new().unwrap();
    let servers = json!({"mcpServers": {"demo": {"command": MCPWIRE, "args": ["demo"]}, "web": web}});
    std::fs::write(&file, servers.to_string()).unwrap();
    let config = ["--config", file.path().to_str().unwrap()];
    assert_eq!(run("call add a=1 b=2 --server demo", &config).out, "3\n");
    assert_eq!(run("call t --server web", &config).out, "blue\n");
    run("list", &config).says(1, &["--server: demo, web"]);
}

#[test]
fn a_trace_masks_secrets() {
    let mock = Mock::start(
        json!({}),
        |_, headers| json!({"content": [], "saw": headers["authorization"].to_str().unwrap()}),
    );
    let url = format!("{}?key=hidden-1", mock.target()[1]);
    let ran = run(
        "call t apiKey=hidden-2 town=Oslo --trace",
        &["--url", &url, "-H", "Authorization: Bearer hidden-3"],
    );
    ran.says(0, &["> POST http://127.0.0.1", "< 200", r#""apiKey":"***""#, "Oslo", r#""saw":"Bearer ***""#]);
    assert!(!ran.err.contains("hidden"), "{ran:?}");
}

#[test]
fn a_trace_takes_the_same_names_for_secrets_as_the_gateway() {
    let mock = Mock::start(json!({}), |_, headers| text(headers["x-auth"].to_str().unwrap()));
    let ran = run("call t author=Ada key=colour --trace -H X-Auth:hidden-1", &mock.target());
    ran.says(0, &[r#""text":"***""#, r#""author":"Ada""#, r#""key":"colour""#]);
    assert!(!ran.err.contains("hidden"), "{ran:?}");
}

#[test]
fn errors_name_the_cause_and_the_next_step() {
    run("list", &[]).says(1, &["no server is given", "--url URL"]);
    run("list -- mcpwire-no-such-program", &[]).says(1, &["mcpwire-no-such-program", "is installed"]);
    run("list --", &[MCPWIRE, "nonsense"])
        .says(1, &["the server ended", "unrecognized subcommand", "by itself"]);
    run("call nope", DEMO).says(1, &[r#"Unknown tool: "nope""#, "(error -32602)"]);
    run("call sleep ms=60000 --timeout 3s", DEMO).says(1, &["in time", "--timeout"]);
    let mock = Mock::start(json!({}), |_, _| text(""));
    run("list --url", &[&format!("{}x", mock.target()[1])]).says(1, &["404", "/mcp or /sse"]);
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    run(&format!("list --url http://{closed}/mcp"), &[]).says(1, &[&format!("connect to http://{closed}: ")]);
    run("list -H secret", &mock.target()).says(1, &["--header 'NAME: VALUE'"]);
}

use mcpwire::Principal;
use mcpwire::wire::Json;

use super::Verdict::{Allow, Ask, Deny};
use super::*;
use crate::config::Config;

/// The gateway's policy, and both as they apply to the server `db`.
fn policies(gateway: &str, own: &str) -> (Policy, ServerPolicy) {
    let text = format!(
        r#"{{"servers": {{"db": {{"command": "x", "policy": {own}}}}}, "gateway": {{"policy": {gateway}}}}}"#
    );
    let (settings, servers) = Config::parse(&text).unwrap().into_parts().unwrap();
    let server = ServerPolicy::new(&settings.policy, &servers[0].policy, "db", "db__");
    (settings.policy, server)
}

fn gate(gateway: &str) -> Gate {
    policies(gateway, "{}").1.gate(&tools())
}

fn admin() -> Principal {
    Principal::new("ada", ["admin"])
}

fn named(name: &str) -> Subject {
    Subject::new("db", [name], name == "read")
}

fn tools() -> [Subject; 2] {
    ["read", "drop"].map(named)
}

#[test]
fn ask_only_narrows() {
    let (_, server) = policies(r#"{"ask": "db__read", "allow": {"tools": "*", "withScope": "admin"}}"#, "{}");
    let access = server.tool(&named("read"));
    assert_eq!([access.verdict(None), access.verdict(Some(&admin()))], [Deny, Ask]);
}

#[test]
fn all_else_is_open_only_to_one_who_may_use_a_tool() {
    for (gateway, own, expected) in [
        ("{}", "{}", Allow),
        (r#"{"deny": "drop"}"#, "{}", Allow),
        (r#"{"ask": "*"}"#, "{}", Allow),
        (r#"{"deny": ["read", "drop"]}"#, "{}", Deny),
        (r#"{"deny": "read"}"#, r#"{"deny": "drop"}"#, Deny),
        (r#"{"allow": "other__*"}"#, "{}", Deny),
        (r#"{"allow": {"servers": "other"}}"#, "{}", Deny),
        (r#"{"allow": {"servers": "db"}}"#, "{}", Allow),
        (r#"{"allow": {"servers": "db"}, "deny": "*"}"#, "{}", Deny),
        (r#"{"allow": {"servers": "db", "tools": "read"}}"#, "{}", Allow),
        (r#"{"deny": {"servers": "d?", "withoutScope": "admin"}}"#, "{}", Deny),
        (r#"{"deny": "db__*"}"#, r#"{"allow": {"resources": "*", "prompts": "*"}}"#, Deny),
    ] {
        let gate = policies(gateway, own).1.gate(&tools());
        let accesses = [gate.prompt(&named("p")), gate.resource("db://a"), gate.template("db://{name}")];
        assert_eq!(accesses.map(|access| access.verdict(None)), [expected; 3], "{gateway} {own}");
        assert_eq!(gate.read("db://b", None), expected, "{gateway} {own}");
        assert_eq!(
            [gate.shows_instructions(None), gate.completes("db://{name}", None)],
            [expected == Allow; 2]
        );
    }
}

#[test]
fn a_server_without_tools_is_open_to_whom_a_rule_on_all_tools_admits() {
    for (gateway, expected) in [
        ("{}", [Allow, Allow]),
        (r#"{"deny": "*delete*"}"#, [Allow, Allow]),
        (r#"{"deny": "db__*"}"#, [Deny, Deny]),
        (r#"{"allow": "db__read"}"#, [Deny, Deny]),
        (r#"{"allow": {"tools": "*", "withScope": "admin"}}"#, [Deny, Allow]),
    ] {
        let gate = policies(gateway, "{}").1.gate([]);
        assert_eq!([gate.read("db://a", None), gate.read("db://a", Some(&admin()))], expected, "{gateway}");
    }
}

#[test]
fn an_allow_that_names_resources_opens_those_and_no_others() {
    let gate = gate(r#"{"allow": [{"resources": "db://pub/*"}, {"servers": "*", "withScope": "admin"}]}"#);
    assert_eq!([gate.read("db://pub/a", None), gate.read("db://key", None)], [Allow, Deny]);
    assert_eq!(gate.read("db://key", Some(&admin())), Allow);
    assert_eq!(gate.prompt(&named("p")).verdict(None), Deny);
    assert_eq!(["db://{path}", "mail://{id}"].map(|one| gate.template(one).verdict(None)), [Allow, Deny]);
    assert_eq!(["db://{path}", "db://pub/{name}"].map(|one| gate.completes(one, None)), [false, true]);
}

#[test]
fn a_caller_is_shut_out_only_if_no_list_could_let_it_in() {
    for (gateway, own, expected) in [
        ("{}", "{}", false),
        (r#"{"deny": ["read", "drop"]}"#, "{}", false),
        (r#"{"allow": "*__read"}"#, "{}", false),
        (r#"{"allow": {"prompts": "db__p"}}"#, "{}", false),
        (r#"{"allow": {"resources": "db://a"}}"#, "{}", false),
        (r#"{"allow": {"servers": "other", "resources": "*"}}"#, "{}", true),
        (r#"{"allow": "other__*", "ask": "db__*"}"#, "{}", true),
        (r#"{"deny": {"tools": "db__*", "withoutScope": "admin"}}"#, "{}", true),
        (r#"{"deny": {"servers": "db"}, "allow": {"resources": "*"}}"#, "{}", true),
        ("{}", r#"{"allow": []}"#, true),
    ] {
        assert_eq!(policies(gateway, own).1.shuts_out(None), expected, "{gateway} {own}");
    }
}

#[test]
fn no_spelling_escapes_a_denial() {
    let gate = gate(
        r#"{"deny": {"resources": ["file:///srv/secret/*", "https://10.0.0.1/*", "db://keys", "*.env"]}}"#,
    );
    for uri in [
        "file:///srv/secret/a",
        "file:///srv/secret",
        "FILE:///srv/Secret/a",
        "file:///srv/%73ecret/a",
        "file:///srv/%2573ecret%2Fa",
        "file:///srv/%25252573ecret/a",
        "file:///srv/./secret/a",
        "file:///srv/x/../secret/a",
        "file:///srv/x/%2e%2E/secret/a",
        "file:///srv/x/..;/secret/a",
        "file:////srv//secret/a",
        "file:/srv/secret/a",
        "file://localhost/srv/secret/a",
        r"file:///srv\secret\a",
        "file:///srv/sec\tret/a",
        " file:///srv/secret./a",
        "https://user:pw@10.0.0.1:443/a",
        "https://0xa.1/a",
        "DB://KEYS/",
        "db://keys?x#y",
        "db://%6beys",
        "file:///a/.env#.txt",
        "file:///a/.env%00.txt",
    ] {
        assert_eq!(gate.read(uri, None), Deny, "{uri}");
    }
    for uri in
        ["file:///srv/secrets.txt", "file:///srv/a..b", "https://10.0.0.2/a", "db://keys2", "db://u@h/50%25"]
    {
        assert_eq!(gate.read(uri, None), Allow, "{uri}");
    }
    assert!(!gate.completes("file:///{path}", None));
}

#[test]
fn no_spelling_stretches_an_allowance() {
    let gate = gate(
        r#"{"allow": {"resources": ["file:///my docs/*", "https://*.example/*", "n://*.md", "q://t?id=*"]}}"#,
    );
    for uri in ["file:///my%20docs/a?b", "https://a.example/b", "n://a/b.md", "q://t?id=1"] {
        assert_eq!(gate.read(uri, None), Allow, "{uri}");
    }
    for uri in [
        "file:///my%20docs/../etc",
        "file:///my%20docs/%252e%252e%5Cetc",
        "https://b.test/a.example/",
        "https://a.example%2F@b.test/",
        r"https://a.example\@b.test/a.example/",
        "https://b.test#.example/",
        "n://key#.md",
        "n://key?.md",
    ] {
        assert_eq!(gate.read(uri, None), Deny, "{uri}");
    }
}

#[test]
fn patterns_that_match_nothing_are_listed() {
    let rules = r#"{"deny": ["dorp", "drop", {"servers": ["db", "bd"], "prompts": ["p", "q"]}], "ask": {"resources": ["db://a*", "x://*"]}}"#;
    let (policy, server) = policies(rules, "{}");
    let gate = server.gate(&tools());
    _ = (gate.prompt(&named("p")), gate.template("db://{name}"));
    let expected =
        [("dorp", "tool"), ("bd", "server"), ("q", "prompt"), ("x://*", "listed resource or template")];
    assert_eq!(
        policy.unmatched(true, &[]),
        expected.map(|(one, noun)| format!("the policy's pattern {one:?} matches no {noun}"))
    );
}

#[test]
fn a_path_whose_start_is_unclear_is_in_doubt_for_a_pattern_as_for_a_folder() {
    let check = |expected, path: &str| {
        let arguments = format!(r#"{{"path": "{path}"}}"#);
        let arguments = Json::parse(arguments.as_bytes()).unwrap();
        ArgumentTest::new("path", vec![expected]).check(arguments, true, usize::MAX).ok()
    };
    for (path, outcome) in
        [("/etc/a", Some(true)), ("/srv/a", Some(false)), ("a", None), ("//host/a", None), ("1:/a", None)]
    {
        let both = [Expected::text("/etc/*"), Expected::Under(Folder::new("/etc").unwrap())];
        assert_eq!(both.map(|expected| check(expected, path)), [outcome; 2], "{path}");
    }
    for (pattern, path) in [("//host/*", "//host/a"), ("?:/data/*", "D:/data/a")] {
        assert_eq!(
            [path, "a"].map(|path| check(Expected::text(pattern), path)),
            [Some(true), None],
            "{path}"
        );
    }
}

fn check(arguments: &str, schema: Option<&str>) -> Result<(), String> {
    let declared = schema.map(|schema| DeclaredKeys::of(Json::parse(schema.as_bytes()).unwrap()));
    check_keys(Json::parse(arguments.as_bytes()).unwrap(), declared.as_ref())
}

#[test]
fn a_key_that_repeats_is_found_however_it_is_written() {
    for arguments in [
        r#"{"a": 1, "a": 2}"#,
        r#"{"a": {"b": "}"}, "\u0061" : 2}"#,
        r#"{"x": [1, {"y": [{"path": 1, "PATH": 2}]}]}"#,
        r#"{"kiss": 1, "\u212aiſſ": 2}"#,
        r#"{"é\\": 1, "É\\": 2}"#,
        r#"{"\ud800": 1, "\udfff": 2}"#,
    ] {
        assert!(check(arguments, None).is_err_and(|why| why.contains("given twice")), "{arguments}");
    }
    for arguments in
        ["null", r#"{"a": "a", "b": {"a": ["a", "a"]}, "c": [{"a": 1}, {"a": "\"a\": 1"}], "a\"": 1}"#]
    {
        assert_eq!(check(arguments, None), Ok(()));
    }
}

#[test]
fn a_declared_key_must_be_in_its_own_case() {
    let schema = r##"{"properties": {"path": {}, "env": {"additionalProperties": {"type": "string"}},
        "tree": {"anyOf": [{"$ref": "#/$defs/node"}, {"type": "null"}]}},
        "$defs": {"node": {"properties": {"ID": {}, "children": {"items": {"$ref": "#/$defs/node"}}}}}}"##;
    let fine =
        r#"{"path": 1, "id": 2, "env": {"PATH": "/bin"}, "tree": {"children": [{"ID": 1, "Path": 2}]}}"#;
    assert_eq!(check(fine, Some(schema)), Ok(()));
    for arguments in [r#"{"Path": 1}"#, r#"{"tree": {"children": [{}, {"children": [{"id": 1}]}]}}"#] {
        assert!(
            check(arguments, Some(schema)).is_err_and(|why| why.contains("must be written")),
            "{arguments}"
        );
    }
}

//! The oracles of the fuzz targets above the core, on their seeds and on generated input.

pub mod oracles;
#[path = "../../../core/tests/suite/oracles/reference.rs"]
pub mod reference;
mod schemas;

use std::path::Path;

use mcpwire_tests::messages;
use oracles::{coercion, config, decoding, responses, sessions, templates};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::Value;

#[test]
fn decoding_holds_for_its_seeds() {
    replay("decoding", decoding::check);
}

#[test]
fn coercion_holds_for_its_seeds() {
    replay("coercion", coercion::check);
}

#[test]
fn a_template_matches_its_expansions() {
    replay("templates", templates::check);
    for_all(200, TEMPLATE_AND_VALUES, templates::check);
}

#[test]
fn the_config_file_holds_for_its_seeds() {
    replay("config", config::check);
}

#[test]
fn the_http_client_reads_a_response_as_hyper_does() {
    replay("responses", responses::check);
    for_all(1500, RESPONSE, responses::check);
}

#[test]
fn a_server_gives_each_request_one_reply() {
    replay("server", sessions::check_server);
    for_all(150, SCRIPT, sessions::check_server);
}

#[test]
fn a_gateway_gives_each_request_one_reply() {
    replay("gateway", sessions::check_gateway);
    for_all(75, SCRIPT, sessions::check_gateway);
}

#[test]
fn a_valid_value_never_changes() {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<u64>().prop_map(Value::from),
        (any::<i32>(), 0..6)
            .prop_map(|(digits, shift)| Value::from(f64::from(digits) / f64::from(1 << shift))),
        "(\\PC|[\\x00-\\x1f\"\\\\]){0,12}|[0-9]{1,3}|true|null|\\[\\]".prop_map(Value::from),
    ];
    let value = leaf.prop_recursive(4, 24, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::btree_map("\\PC{0,3}", inner, 0..4).prop_map(|map| map.into_iter().collect()),
        ]
    });
    for_all(1000, value.prop_map(|value| value.to_string()), decoding::check);
}

#[test]
fn whatever_the_scanner_accepts_arrives_unchanged_or_is_refused() {
    let number = "-?(0|[1-9][0-9]{0,24})(\\.[0-9]{1,24})?([eE][+-]?[0-9]{1,3})?";
    let string = r#""(\\u(d8|db|dc|df|00|e0|ff)[0-9a-f]{2}|\\[nt/"\\]|[a-z0-9é🦀]){0,8}""#;
    for_all(1000, prop_oneof![number, string], decoding::check);
}

/// Each finding of a campaign is among its target's seeds.
fn replay(target: &str, check: fn(&[u8])) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fuzz/seeds").join(target);
    let seeds: Vec<_> = folder.read_dir().unwrap().map(|seed| seed.unwrap().path()).collect();
    let fails = |seed: &&_| std::panic::catch_unwind(|| check(&std::fs::read(seed).unwrap())).is_err();
    let failed: Vec<&std::path::PathBuf> = seeds.iter().filter(fails).collect();
    assert!(!seeds.is_empty() && failed.is_empty(), "{failed:#?} of {} seeds failed", seeds.len());
}

fn for_all(cases: u32, inputs: impl Strategy<Value = String>, check: fn(&[u8])) {
    let cases = cases * mcpwire_tests::scaled(1, 400) as u32;
    let config =
        Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() };
    let checked = TestRunner::new(config).run(&inputs, |input| {
        check(input.as_bytes());
        Ok(())
    });
    checked.unwrap();
}

const TEMPLATE_AND_VALUES: &str =
    r"a://(\{[+#./]?[a-h](,[i-p])?\*?\}[-/.x]?){1,3}(\{[?&]q(,r)?\}){0,2}\|(\|[-a1é%/.,?&#= ]{1,3}){3}";
const RESPONSE: &str = concat!(
    r"[0-9A-O](HTTP/1\.1 10[03] \r\n\r\n)?HTTP/1\.[0111] (200|200|200|204|304|404|101)( OK)?\r?\n",
    r"((Content-Length: (0|2|5|2, 2|2,3|\+2|)|transfer-encoding: (chunked|Chunked|gzip, chunked|gzip)",
    r"|transfer-encoding: chunked|connection: (close|keep-alive)|x: [a-c é]{0,3})\r\n){0,3}\r\n",
    r"((2|02|2;x|2 |3|g)\r\n[a-c]{2}\r\n){0,3}(0\r\n(x: y\r\n)?\r\n|0\r\n|\r\n)?",
);
const SCRIPT: &str = "[0-7]{13}(\n[0-3](t|t|t|w|w|a|c|[bq!uhevyn]|[rslx])[0-9]{3}){1,30}";

//! Tool arguments and a client's results, which simd-json decodes, against serde_json.

use std::collections::BTreeMap;
use std::fmt::Debug;

use mcpwire::service::{Call, Reply, Request, Service};
use mcpwire::{Client, Method, Server};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::probe::Probe;
use super::reading::{Reading, same};

/// Any JSON value arrives as it was sent, or is refused for a stated reason. An object also decodes to the
/// Rust values that serde_json makes of it, as arguments and as a result.
pub fn check(input: &[u8]) {
    let (Some(reading), Ok(text)) = (Reading::of(input), str::from_utf8(input)) else { return };
    RIG.with(|rig| {
        // A neighbour that needs coercing sends the value down the slow path.
        for number in ["1", r#""1""#] {
            let given = rig.untyped.call(&format!(r#"{{"value":{text},"number":{number}}}"#));
            assert!(given.is_err() || !reading.repeats, "a repeated name passed in {text}");
            match given {
                Ok(given) => assert!(same(&reading.as_written, &given["value"]), "{text} became {given}"),
                Err(refusal) => assert!(reading.may_be_refused(), "{text}: {refusal}"),
            }
        }
        if reading.as_written.is_object() {
            compare(&reading, rig.typed.call(text));
            super::virtual_time().block_on(check_result(rig.server.clone(), text.trim(), &reading));
        }
    });
}

async fn check_result(server: Server, result: &str, reading: &Reading) {
    let has = |name| reading.as_written.get(name).is_some();
    // Any other type is a question, a task or an error.
    if has("resultType") && (reading.as_written["resultType"] != "complete" || reading.repeats) {
        return;
    }
    let result = Vec::from(result);
    let service = move |request: &Request| match request.method() {
        Some(Method::Discover) => server.call(request),
        _ => Call::from(Reply::new(result.clone())),
    };
    // Each input has its own client: the leak checker takes the spent buffers of one that lives on for lost.
    let client = Client::in_process(service).await.unwrap();
    if has("content") {
        compare_result(reading, client.call_tool("any", ()).await);
    } else if has("messages") {
        compare_result(reading, client.get_prompt("any", ()).await);
    } else if has("contents") {
        compare_result(reading, client.read_resource("any").await);
    } else {
        compare_result(reading, client.request("any", ()).await);
    }
}

/// A client passes no result on, so it may take either of two members with one name. It also reads a number
/// past every float as the largest that it has.
fn compare_result<T: DeserializeOwned + Serialize + Debug>(reading: &Reading, ours: Result<T, impl Debug>) {
    if !reading.may_be_refused() {
        compare(reading, ours);
    }
}

fn compare<T: DeserializeOwned + Serialize + Debug>(reading: &Reading, ours: Result<T, impl Debug>) {
    let theirs = [&reading.as_written, &reading.respelt].map(|value| T::deserialize(value));
    let sent = &reading.as_written;
    match ours {
        // The accepted difference: simd-json takes a variant's index for its tag, which serde_json does only
        // below a flattened or untagged type. The schema that is generated for the enum refuses an index.
        Ok(_) if theirs.iter().any(|one| matches!(one, Err(why) if why.to_string().contains(BY_INDEX))) => {}
        Ok(ours) => {
            let agrees = |theirs: &T| same(&json!(theirs), &json!(ours));
            assert!(theirs.iter().flatten().any(agrees), "{sent} became {ours:?}, not {theirs:?}");
        }
        Err(refusal) => assert!(theirs[0].is_err() || reading.may_be_refused(), "{sent}: {refusal:?}"),
    }
}

/// A field for each way in which serde drives a deserializer.
#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
struct Typed {
    byte: u8,
    signed: i64,
    unsigned: u64,
    real: f64,
    flag: bool,
    letter: char,
    text: String,
    unit: (),
    pair: (i8, String),
    list: Vec<Option<u16>>,
    map: BTreeMap<String, i32>,
    numbered: BTreeMap<i16, bool>,
    shape: Option<Shape>,
    tagged: Option<Tagged>,
    either: Option<Either>,
    inner: Option<Box<Typed>>,
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum Shape {
    Point,
    Circle(u32),
    Line(u8, u8),
    Box { width: u8, height: Option<u8> },
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Tagged {
    Point,
    Box {
        width: u8,
        #[serde(flatten)]
        rest: BTreeMap<String, Value>,
    },
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(untagged)]
enum Either {
    Whole(i64),
    Text(String),
    List(Vec<bool>),
}

struct Rig {
    untyped: Probe<Value>,
    /// Its schema lets everything through, so that the decoder alone judges.
    typed: Probe<Typed>,
    /// It answers the client's first request.
    server: Server,
}

impl Rig {
    fn new() -> Self {
        Self {
            untyped: Probe::tool(json!({"type": "object", "properties": {"number": {"type": "integer"}}}))
                .unwrap(),
            typed: Probe::tool(json!({"type": "object"})).unwrap(),
            server: Server::new("results", "1"),
        }
    }
}

const BY_INDEX: &str = "`, expected variant identifier";

thread_local! {
    static RIG: Rig = Rig::new();
}

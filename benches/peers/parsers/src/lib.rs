//! The contenders, for both the criterion bench and the quick table.

mod ours;

use std::hint::black_box;

use mcpwire_benches::inputs::{Shape, TOOL};
use rmcp::model::{ClientJsonRpcMessage, ClientRequest, ServerJsonRpcMessage};
use serde::Deserialize;
use serde_json::value::RawValue;
use simd_json::prelude::*;

/// Every contender, each with its own reusable state.
pub fn contenders() -> Vec<Contender> {
    let mut contenders = ours::contenders();
    contenders.extend([
        Contender::new("rmcp", rmcp_typed),
        Contender::new("jsonrpsee-types", |json, is_reply| {
            if is_reply {
                return black_box(serde_json::from_slice::<jsonrpsee_types::Response<&RawValue>>(json))
                    .is_ok();
            }
            let request = serde_json::from_slice::<jsonrpsee_types::Request>(json);
            black_box(request).is_ok_and(|request| request.method == METHOD && request.params.is_some())
        }),
        Contender::new("serde_json", |json, is_reply| {
            if is_reply {
                return serde_json::from_slice(json).is_ok_and(Reply::<&RawValue>::holds_result);
            }
            serde_json::from_slice(json).is_ok_and(Envelope::<&RawValue>::calls_the_tool)
        }),
        Contender::new("sonic-rs", |json, is_reply| {
            if is_reply {
                return sonic_rs::from_slice(json).is_ok_and(Reply::<sonic_rs::LazyValue>::holds_result);
            }
            sonic_rs::from_slice(json).is_ok_and(Envelope::<sonic_rs::LazyValue>::calls_the_tool)
        }),
        Contender::new("simd-json", simd_json_tape()),
        // Checks no UTF-8 and reads no member.
        Contender::new("jiter", |json, _| {
            let mut jiter = jiter::Jiter::new(json);
            jiter.next_skip().is_ok() && jiter.finish().is_ok()
        }),
        Contender { validates: false, ..Contender::new("memcpy", memcpy()) },
    ]);
    contenders
}

/// One way to take in a message.
pub struct Contender {
    /// Its row in the table, and what selects it.
    pub name: &'static str,
    parse: Parse,
    /// Whether it must refuse broken JSON.
    validates: bool,
    /// The shapes that it runs on, if not all.
    only: Option<&'static [&'static str]>,
}

type Parse = Box<dyn FnMut(&[u8], bool) -> bool>;

impl Contender {
    /// `parse` says whether the message was valid and, as far as it looked, a call of [`TOOL`] or, if it is
    /// told to expect one, a result.
    fn new(name: &'static str, parse: impl FnMut(&[u8], bool) -> bool + 'static) -> Self {
        Self { name, parse: Box::new(parse), validates: true, only: None }
    }

    /// The work to time, or `None` if the contender sits this shape out.
    ///
    /// # Panics
    ///
    /// If the contender refuses the message, now or later, or accepts a broken copy of it.
    pub fn prepare(&mut self, shape: &Shape) -> Option<impl FnMut()> {
        if self.only.is_some_and(|only| !only.contains(&&*shape.name)) {
            return None;
        }
        let name = self.name;
        if self.validates {
            for json in broken(shape) {
                assert!(
                    !(self.parse)(json.as_bytes(), shape.is_reply),
                    "{name} accepted a broken `{}`",
                    shape.name
                );
            }
        }
        let mut work = move || {
            assert!(
                (self.parse)(black_box(shape.json.as_bytes()), shape.is_reply),
                "{name} misread `{}`",
                shape.name
            );
        };
        work();
        Some(work)
    }
}

/// A copy cut short, and one with a fault inside its payload, which matching brackets would not find.
fn broken(Shape { json, is_reply, .. }: &Shape) -> [String; 2] {
    let key = if *is_reply { "result" } else { "arguments" };
    let (before, payload) = json.split_once(key).expect("every shape has a payload");
    [json[..json.len() - 1].to_owned(), format!("{before}{key}{}", payload.replacen('{', "{,", 1))]
}

fn rmcp_typed(json: &[u8], is_reply: bool) -> bool {
    if is_reply {
        return matches!(black_box(serde_json::from_slice(json)), Ok(ServerJsonRpcMessage::Response(_)));
    }
    let Ok(ClientJsonRpcMessage::Request(message)) = black_box(serde_json::from_slice(json)) else {
        return false;
    };
    matches!(message.request, ClientRequest::CallToolRequest(call) if call.params.name == TOOL)
}

/// What a router needs, with the rest left as `Raw` text.
#[derive(Deserialize)]
struct Envelope<'a, Raw> {
    jsonrpc: &'a str,
    id: Raw,
    method: &'a str,
    #[serde(borrow)]
    params: Params<'a, Raw>,
}

#[derive(Deserialize)]
struct Params<'a, Raw> {
    name: &'a str,
    arguments: Raw,
    #[serde(rename = "_meta")]
    meta: Raw,
}

impl<Raw> Envelope<'_, Raw> {
    fn calls_the_tool(self) -> bool {
        black_box((&self.id, &self.params.arguments, &self.params.meta));
        self.jsonrpc == "2.0" && self.method == METHOD && self.params.name == TOOL
    }
}

#[derive(Deserialize)]
struct Reply<'a, Raw> {
    jsonrpc: &'a str,
    id: Raw,
    result: Raw,
}

impl<Raw> Reply<'_, Raw> {
    fn holds_result(self) -> bool {
        black_box((&self.id, &self.result));
        self.jsonrpc == "2.0"
    }
}

/// Works on a copy, because simd-json rewrites its input.
fn simd_json_tape() -> impl FnMut(&[u8], bool) -> bool {
    let mut copy = Vec::new();
    let mut buffers = simd_json::Buffers::default();
    let mut spare = None;
    move |json, is_reply| {
        json.clone_into(&mut copy);
        let mut tape = spare.take().unwrap_or_else(simd_json::Tape::null).reset();
        let is_right = simd_json::fill_tape(&mut copy, &mut buffers, &mut tape).is_ok() && {
            let message = tape.as_value();
            if is_reply {
                message.get("id").is_some() && message.get("result").is_some()
            } else {
                message.get_str("method") == Some(METHOD)
                    && message.get("params").is_some_and(|params| params.get_str("name") == Some(TOOL))
            }
        };
        spare = Some(tape.reset());
        is_right
    }
}

fn memcpy() -> impl FnMut(&[u8], bool) -> bool {
    let mut copy = Vec::new();
    move |json, _| {
        json.clone_into(&mut copy);
        black_box(&copy).len() == json.len()
    }
}

const METHOD: &str = "tools/call";

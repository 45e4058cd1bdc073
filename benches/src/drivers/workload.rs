//! The requests that the drivers send, and the results that they expect.

use std::{ffi::OsString, fs, path::Path};

use anyhow::Result;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::{
    fixtures::{self, IMAGE, IMAGE_TYPE, LOG, PROGRESS_EVENTS, PROGRESS_TEXT, ROWS, SMALL_TEXT},
    inputs::{self, Input, Shape, Spelling, members},
};

/// Every id has nine digits, so that all requests of a workload have one length, and so have all replies.
pub const FIRST_ID: u32 = 100_000_000;

/// One request, sent again and again.
#[derive(Clone, Debug)]
pub struct Workload {
    /// What selects it on a command line.
    pub name: String,
    /// The revision of its request.
    pub era: Era,
    /// What a server's command line needs for it.
    pub server_arguments: Vec<OsString>,
    method: &'static str,
    /// The name of the tool or prompt, or the resource's URI.
    subject: Option<&'static str>,
    /// The arguments of the tool or prompt, or else the other members of `params`, as an object.
    pub(super) arguments: String,
    spelling: Spelling,
    /// How many progress events come before the result.
    pub(super) events: u32,
    /// What the result must hold.
    pub(super) expected: Value,
}

/// A generation of the protocol.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Era {
    /// Stateless, with metadata in each request.
    Modern,
    /// After a handshake.
    Legacy,
}

impl Era {
    /// The revision that stands for it.
    pub fn revision(self) -> &'static str {
        match self {
            Self::Modern => "2026-07-28",
            Self::Legacy => "2025-11-25",
        }
    }
}

impl Workload {
    /// Each of the [`inputs`], then the other features of a server. A line here adds a row to the tables.
    pub fn built_in() -> Vec<Self> {
        let small = |name, tool| Self::call(name, tool, inputs::text(SMALL_TEXT), saying(SMALL_TEXT));
        let large = |name, tool| Self::call(name, tool, inputs::text(&LOG), saying(&LOG));
        let bare = |name, tool, expected| Self::call(name, tool, "{}".into(), expected);
        let image = json!({"mimeType": IMAGE_TYPE, "data": base64_simd::STANDARD.encode_to_string(&*IMAGE)});
        let (uri, note) = ("notes://note/frame", fixtures::note("frame"));
        let typed = json!({"ref": {"type": "ref/prompt", "name": "summarise"}, "argument": {"name": "title", "value": "re"}});
        let features = [
            Self { era: Era::Legacy, ..small("small-legacy", "echo") },
            small("async", "echo_async"),
            small("plain", "echo_plain"),
            Self::call("readme", "count_words", inputs::text(SMALL_TEXT), saying("2")),
            Self::large(),
            Self { era: Era::Legacy, ..large("large-legacy", "echo") },
            large("large-async", "echo_async"),
            large("large-plain", "echo_plain"),
            Self::list().expecting(500),
            bare("structured", "query", json!({"structuredContent": *ROWS})),
            bare("image", "image", json!({"content": [image]})),
            Self { events: PROGRESS_EVENTS, ..bare("progress", "progress", saying(PROGRESS_TEXT)) },
            Self::new(
                "resource",
                "resources/read",
                Some(uri),
                json!({}),
                json!({"contents": [{"uri": uri, "text": note}]}),
            ),
            Self::new(
                "prompt",
                "prompts/get",
                Some("summarise"),
                json!({"title": "frame"}),
                json!({"messages": [{"role": "user", "content": {"text": note}}]}),
            ),
            Self::new(
                "completion",
                "completion/complete",
                None,
                typed,
                json!({"completion": {"values": fixtures::titles("re")}}),
            ),
        ];
        inputs::all().into_iter().map(Self::returning).chain(features).collect()
    }

    /// The call of `echo` with a few words.
    pub fn small() -> Self {
        Self::call("small", "echo", inputs::text(SMALL_TEXT), saying(SMALL_TEXT))
    }

    /// The call of `echo` with a log file.
    pub fn large() -> Self {
        Self::call("large", "echo", inputs::text(&LOG), saying(&LOG))
    }

    /// The call of one of the tools that block.
    pub fn blocking(tool: &'static str) -> Self {
        Self { subject: Some(tool), ..Self::small() }
    }

    /// The same `echo` as a call that also gives the path of a file under `/srv/docs`.
    pub fn saving(&self) -> Self {
        let arguments =
            format!(r#"{{"path":"/srv/docs/guides/2026/getting-started.md",{}"#, &self.arguments[1..]);
        Self { subject: Some("save"), arguments, ..self.clone() }
    }

    /// A call that never ends.
    pub fn hanging() -> Self {
        Self::call("hanging", "hang", "{}".into(), Value::Null)
    }

    /// Has a server give the result in another's `reply`, from a file that this writes into `folder`.
    pub fn recorded(reply: &Shape, folder: &Path) -> Result<Self> {
        let result = serde_json::from_str::<Value>(&reply.json)?["result"].take();
        let file = folder.join(&reply.name);
        let (option, workload) = if let Some(tools) = result["tools"].as_array() {
            fs::write(&file, serde_json::to_vec(tools)?)?;
            // What else a tool may have depends on the revision.
            let essence = |tool: &Value| json!({"name": tool["name"], "description": tool["description"], "inputSchema": tool["inputSchema"]});
            (
                "--listed",
                Self {
                    expected: json!({"tools": tools.iter().map(essence).collect::<Value>()}),
                    ..Self::list()
                },
            )
        } else {
            fs::write(&file, result.to_string())?;
            ("--result", Self::call("", "recorded", "{}".into(), result))
        };
        Ok(Self { name: reply.name.clone(), server_arguments: vec![option.into(), file.into()], ..workload })
    }

    /// The same `echo` after a progress event, which makes an HTTP server answer with a stream.
    pub fn reporting(self) -> Self {
        Self { subject: Some("echo_reporting"), events: 1, ..self }
    }

    /// The tool that it calls, if any.
    pub fn tool(&self) -> Option<&'static str> {
        self.subject.filter(|_| self.method == CALL)
    }

    /// Whether its reply is as long as its request, so that sending the request back can stand for it.
    pub fn is_symmetric(&self) -> bool {
        self.tool() == Some("echo") && self.spelling == Spelling::Compact
    }

    /// The size of its request or of its result, whichever is larger.
    pub fn size(&self) -> usize {
        self.request(FIRST_ID, "").len().max(self.expected.to_string().len())
    }

    /// The request, whose `id` is also its progress token. A gateway wants a `prefix` before the tool's name.
    pub fn request(&self, id: u32, prefix: &str) -> String {
        let arguments = &self.arguments;
        let params = match (self.method, self.subject) {
            ("resources/read", Some(uri)) => format!(r#""uri":"{uri}""#),
            (_, Some(name)) => format!(r#""name":"{prefix}{name}","arguments":{arguments}"#),
            (_, None) => arguments[1..arguments.len() - 1].to_owned(),
        };
        let token = if self.events > 0 { format!(r#""progressToken":{id}"#) } else { String::new() };
        let meta = members([if self.era == Era::Modern { inputs::META } else { "" }, &token]);
        self.spelling.request(id, self.method, &params, &meta)
    }

    /// The HTTP headers of that request.
    pub fn headers(&self, prefix: &str) -> Vec<(&'static str, String)> {
        let mut headers = vec![
            ("Content-Type", "application/json".to_owned()),
            ("Accept", "application/json, text/event-stream".to_owned()),
            ("MCP-Protocol-Version", self.era.revision().to_owned()),
        ];
        if self.era == Era::Modern {
            headers.push(("Mcp-Method", self.method.to_owned()));
            headers.extend(self.subject.map(|subject| ("Mcp-Name", format!("{prefix}{subject}"))));
        }
        headers
    }

    /// The first request as stdio frames it, where indentation cannot have line breaks.
    pub(super) fn line(&self) -> String {
        self.request(FIRST_ID, "").replace('\n', " ") + "\n"
    }

    pub(super) fn arguments_file(&self) -> Result<NamedTempFile> {
        let file = NamedTempFile::new()?;
        fs::write(&file, &self.arguments)?;
        Ok(file)
    }

    /// Whether the tool must declare an `outputSchema`, and repeat its structured result as text.
    pub(super) fn is_typed(&self) -> bool {
        self.expected.get("structuredContent").is_some() && self.expected.get("content").is_none()
    }

    pub(super) fn list() -> Self {
        Self::new("list", "tools/list", None, json!({}), json!({"tools": []}))
    }

    fn expecting(self, tools: usize) -> Self {
        let entry = |tool: fixtures::GeneratedTool| json!({"name": tool.name, "description": tool.description, "inputSchema": parse(&tool.input_schema)});
        let expected = json!({"tools": fixtures::generated_tools(tools).map(entry).collect::<Value>()});
        Self { expected, server_arguments: vec![format!("--tools={tools}").into()], ..self }
    }

    fn returning(Input { name, tool, arguments, spelling }: Input) -> Self {
        let sent = parse(&arguments);
        let expected = sent["text"].as_str().map_or_else(|| json!({"structuredContent": sent}), saying);
        Self { spelling, ..Self::call(name, tool, arguments, expected) }
    }

    fn call(name: &str, tool: &'static str, arguments: String, expected: Value) -> Self {
        Self::new(name, CALL, Some(tool), arguments, expected)
    }

    fn new(
        name: &str,
        method: &'static str,
        subject: Option<&'static str>,
        arguments: impl ToString,
        expected: Value,
    ) -> Self {
        Self {
            name: name.to_owned(),
            era: Era::Modern,
            server_arguments: Vec::new(),
            method,
            subject,
            arguments: arguments.to_string(),
            spelling: Spelling::Compact,
            events: 0,
            expected,
        }
    }
}

fn saying(text: &str) -> Value {
    json!({"content": [{"text": text}]})
}

fn parse(fixture: &str) -> Value {
    serde_json::from_str(fixture).expect("every fixture is JSON")
}

const CALL: &str = "tools/call";

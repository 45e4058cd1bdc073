//! The arguments that go through every interface, and the ways to spell a request. The same on each run.

use std::{fs, io, path::Path};

use crate::fixtures::{CODE, IMAGE, ROWS, Random, SMALL_TEXT};

/// The tool that every shape calls.
pub const TOOL: &str = "echo";

/// The members of `_meta` that a client sends with each request.
pub(crate) const META: &str = concat!(
    r#""io.modelcontextprotocol/protocolVersion":"2026-07-28","#,
    r#""io.modelcontextprotocol/clientInfo":{"name":"bench","version":"1.0.0"},"#,
    r#""io.modelcontextprotocol/clientCapabilities":{}"#,
);

/// The inputs that the scanner was designed for. The others, the wide ones, show whether that carries over.
pub const USUAL: [&str; 4] = ["small", "rows", "code", "blob"];

/// The arguments of one call.
#[derive(Clone, Debug)]
pub struct Input {
    /// What selects it on a command line.
    pub name: &'static str,
    /// The tool that takes these arguments and returns them.
    pub tool: &'static str,
    /// Compact JSON.
    pub arguments: String,
    /// How the request around them is written.
    pub spelling: Spelling,
}

/// Every input. A line here adds a row to the parser table and to those of the servers.
pub fn all() -> Vec<Input> {
    use Spelling::{Compact, MetaFirst, Pretty, Python};
    let inputs = [
        ("small", "echo", text(SMALL_TEXT), Compact),
        ("rows", "keep_rows", rows(), Compact),
        ("code", "echo", text(&CODE), Compact),
        ("blob", "echo", text(&base64_simd::STANDARD.encode_to_string(&*IMAGE)), Compact),
        ("cjk-small", "echo", text(&prose(12)), Compact),
        ("cjk", "echo", text(&prose(3000)), Compact),
        ("escaped-small", "echo", text(&prose(12)), Python),
        ("escaped", "echo", text(&prose(3000)), Python),
        ("pretty-small", "echo", text(SMALL_TEXT), Pretty),
        ("pretty", "keep_rows", rows(), Pretty),
        ("meta-first-small", "echo", text(SMALL_TEXT), MetaFirst),
        ("meta-first", "keep_rows", rows(), MetaFirst),
        ("floats", "keep_vector", floats(), Compact),
        ("nested", "keep_trees", nested(), Compact),
    ];
    inputs.map(|(name, tool, arguments, spelling)| Input { name, tool, arguments, spelling }).into()
}

/// A way to write a request.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Spelling {
    /// No white space, and `_meta` last.
    Compact,
    /// The same with `_meta` first.
    MetaFirst,
    /// As Python's `json.dumps` does by default.
    Python,
    /// Indented.
    Pretty,
}

impl Spelling {
    /// A request with these members in `params` and in its `_meta`. Either may be empty.
    pub fn request(self, id: u32, method: &str, params: &str, meta: &str) -> String {
        let meta = if meta.is_empty() { String::new() } else { format!(r#""_meta":{{{meta}}}"#) };
        let params = members(if self == Self::MetaFirst { [&meta, params] } else { [params, &meta] });
        let json = format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{{{params}}}}}"#);
        match self {
            Self::Compact | Self::MetaFirst => json,
            Self::Python => as_python_writes(&json),
            Self::Pretty => pretty(&json),
        }
    }
}

/// One message to parse.
#[derive(Clone, Debug)]
pub struct Shape {
    /// What selects it on a command line.
    pub name: String,
    /// The whole message, with no line ending.
    pub json: String,
    /// Whether it is a result. Otherwise it is a 2026-07-28 call of [`TOOL`].
    pub is_reply: bool,
}

/// Each input as a call of [`TOOL`].
pub fn shapes() -> Vec<Shape> {
    let shape = |Input { name, arguments, spelling, .. }| {
        let json =
            spelling.request(1, "tools/call", &format!(r#""name":"{TOOL}","arguments":{arguments}"#), META);
        Shape { name: name.to_owned(), json, is_reply: false }
    };
    all().into_iter().map(shape).collect()
}

/// The replies in a folder, one to a file and named after it.
pub fn replies(folder: &Path) -> io::Result<Vec<Shape>> {
    let mut replies = Vec::new();
    for file in fs::read_dir(folder)? {
        let file = file?;
        let name = file.file_name().to_string_lossy().into_owned();
        replies.push(Shape { name, json: fs::read_to_string(file.path())?, is_reply: true });
    }
    replies.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(replies)
}

/// Joins the lists of members that are not empty.
pub(crate) fn members(lists: [&str; 2]) -> String {
    lists.into_iter().filter(|list| !list.is_empty()).collect::<Vec<_>>().join(",")
}

/// The arguments of `echo`, for a text whose only control characters are line feeds and tabs.
pub(crate) fn text(text: &str) -> String {
    let escaped = text.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n").replace('\t', r"\t");
    format!(r#"{{"text":"{escaped}"}}"#)
}

fn array(key: &str, items: impl Iterator<Item = String>) -> String {
    format!(r#"{{"{key}":[{}]}}"#, items.collect::<Vec<_>>().join(","))
}

fn rows() -> String {
    let rows = ROWS.rows.iter().map(|row| {
        let tags = row.tags.join(r#"",""#);
        format!(
            r#"{{"id":{},"name":"{}","score":{:?},"active":{},"tags":["{tags}"]}}"#,
            row.id, row.name, row.score, row.active
        )
    });
    array("rows", rows)
}

/// An embedding vector.
fn floats() -> String {
    let mut random = Random::default();
    let floats = (0..1536).map(|_| format!("{:?}", f64::from(random.below(u32::MAX)) / 21e9 - 0.1));
    array("vector", floats)
}

/// Trees 100 deep, which is within every contender's limit.
fn nested() -> String {
    let tree = |leaf| format!("{}{leaf}{}", r#"{"child":["#.repeat(50), "]}".repeat(50));
    array("trees", (0..16).map(tree))
}

/// Chinese, Japanese and Korean words among emoji and a little ASCII.
fn prose(length: usize) -> String {
    let words = [
        "服务器",
        "请求已完成。",
        "データ",
        "を送信します、",
        "메시지 ",
        "전송 ",
        "🚀",
        "👍🏽",
        " MCP ",
        "。\n",
    ];
    let mut random = Random::default();
    (0..length).map(|_| random.pick(&words)).collect()
}

/// Respells compact JSON as `json.dumps` does by default: ASCII only, and a space after each separator.
fn as_python_writes(json: &str) -> String {
    let respell = |(c, quoted): (char, bool)| match c {
        ',' | ':' if !quoted => format!("{c} "),
        _ if c.is_ascii() => c.to_string(),
        _ => c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!(r"\u{unit:04x}")).collect(),
    };
    mark_strings(json).map(respell).collect()
}

/// Respells compact JSON with a line per value, indented by two spaces.
fn pretty(json: &str) -> String {
    let mut depth = 0;
    let respell = |(c, quoted)| match c {
        _ if quoted => c.to_string(),
        '{' | '[' | ',' => {
            depth += usize::from(c != ',');
            format!("{c}\n{}", "  ".repeat(depth))
        }
        '}' | ']' => {
            depth -= 1;
            format!("\n{}{c}", "  ".repeat(depth))
        }
        ':' => ": ".to_owned(),
        _ => c.to_string(),
    };
    mark_strings(json).map(respell).collect()
}

/// Pairs each character with whether it is inside a string, for JSON that has no escaped quote.
fn mark_strings(json: &str) -> impl Iterator<Item = (char, bool)> {
    json.chars().scan(false, |quoted, c| {
        *quoted ^= c == '"';
        Some((c, *quoted))
    })
}

#[cfg(all(test, feature = "drivers"))]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn shape(name: &str) -> String {
        shapes().into_iter().find(|shape| shape.name == name).unwrap().json
    }

    fn value(name: &str) -> Value {
        serde_json::from_str(&shape(name)).unwrap()
    }

    #[test]
    fn shapes_with_targets_have_their_stated_sizes() {
        for (name, size) in [("small", 295), ("rows", 9_000), ("code", 102_000), ("blob", 1_000_000)] {
            let actual = shape(name).len();
            assert!(actual.abs_diff(size) < size / 25, "{name} is {actual} bytes");
        }
        let spacing = shape("code").len() / shape("code").matches('\\').count();
        assert!((27..=33).contains(&spacing), "an escape every {spacing} bytes");
    }

    #[test]
    fn respelling_keeps_the_value() {
        assert!(shape("escaped").is_ascii());
        assert_eq!(value("escaped"), value("cjk"));
        assert_eq!(value("pretty"), value("rows"));
        assert_eq!(value("meta-first"), value("rows"));
        assert!(shape("meta-first").contains(r#""params":{"_meta""#));
    }

    #[test]
    fn arguments_decode_to_the_fixtures() {
        assert_eq!(value("rows")["params"]["arguments"], json!(*ROWS));
        assert_eq!(value("code")["params"]["arguments"]["text"], *CODE);
    }
}

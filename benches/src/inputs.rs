//! Messages to parse: each a 2026-07-28 `tools/call` of [`TOOL`], the same on each run.

use crate::fixtures::{CODE, IMAGE, ROWS, Random, SMALL_TEXT};

/// The tool that every shape calls.
pub const TOOL: &str = "echo";

/// The members of `_meta` that a client sends with each request.
pub(crate) const META: &str = concat!(
    r#""io.modelcontextprotocol/protocolVersion":"2026-07-28","#,
    r#""io.modelcontextprotocol/clientInfo":{"name":"bench","version":"1.0.0"},"#,
    r#""io.modelcontextprotocol/clientCapabilities":{}"#,
);

/// One message.
#[derive(Clone, Debug)]
pub struct Shape {
    /// What selects it on a command line.
    pub name: &'static str,
    /// The whole message, with no line ending.
    pub json: String,
}

/// The four shapes that have speed targets, then six that show whether tuning for those carries over.
///
/// `rows`, `pretty`, `floats` and `nested` have other arguments than `text`.
pub fn shapes() -> Vec<Shape> {
    let small = text(SMALL_TEXT);
    let prose = prose();
    let shapes = [
        ("small", call(&small)),
        ("rows", call(&rows())),
        ("code", call(&text(&CODE))),
        ("blob", call(&text(&base64_simd::STANDARD.encode_to_string(&*IMAGE)))),
        ("cjk", call(&text(&prose))),
        ("escaped", as_python_writes(&call(&text(&prose)))),
        ("pretty", pretty(&call(&rows()))),
        ("floats", call(&floats())),
        ("nested", call(&nested())),
        ("meta-first", envelope(&format!(r#""_meta":{{{META}}},"name":"{TOOL}","arguments":{small}"#))),
    ];
    shapes.map(|(name, json)| Shape { name, json }).into()
}

/// The arguments of `echo`, for a text whose only control character is the line feed.
pub(crate) fn text(text: &str) -> String {
    format!(r#"{{"text":"{}"}}"#, text.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n"))
}

fn call(arguments: &str) -> String {
    envelope(&format!(r#""name":"{TOOL}","arguments":{arguments},"_meta":{{{META}}}"#))
}

fn envelope(params: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{{params}}}}}"#)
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
fn prose() -> String {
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
    (0..3000).map(|_| random.pick(&words)).collect()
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
        assert_eq!(value("meta-first"), value("small"));
    }

    #[test]
    fn arguments_decode_to_the_fixtures() {
        assert_eq!(value("rows")["params"]["arguments"], json!(*ROWS));
        assert_eq!(value("code")["params"]["arguments"]["text"], *CODE);
    }
}

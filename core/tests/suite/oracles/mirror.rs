//! Header mirroring: what a client sends is safe and is accepted, and nothing else is.

use mcpwire_core::Json;
use mcpwire_core::protocol::{ErrorCode, Mirror, headers};

use super::reference;

/// Any text encodes to a header that HTTP carries unchanged, and decodes to itself.
pub fn check_encoding(text: &str) {
    let header = headers::encode(text);
    assert!(
        header.bytes().all(|byte| (b' '..=b'~').contains(&byte)) && header.trim() == header,
        "{header:?}"
    );
    assert_eq!(headers::decode(header.as_bytes()).as_deref(), Some(text));
    if header == text {
        assert!(!(text.starts_with("=?base64?") && text.ends_with("?=")), "{text} looks encoded");
    }
}

/// If `schema` is accepted, its mirrors are those that serde_json reaches through `properties`. Each takes
/// the header that it makes for `arguments`, and takes `other` only if that says the same.
pub fn check_mirrors(schema: Json<'_>, arguments: Json<'_>, other: &[u8]) {
    let Ok(mirrors) = Mirror::find_all(schema) else { return };
    let mut expected = Vec::new();
    annotated(schema.as_str(), &[arguments.as_str()], false, &mut expected);
    expected.sort();
    let names: Vec<_> = expected.iter().map(|argument| &argument.header).collect();
    assert_eq!(mirrors.iter().map(Mirror::header).collect::<Vec<_>>(), names);
    assert!(names.windows(2).all(|pair| pair[0] != pair[1]), "{names:?}");

    for (mirror, Argument { value, repeated, .. }) in mirrors.iter().zip(expected) {
        let is_token = |byte: u8| byte.is_ascii_graphic() && !br#""(),/:;<=>?@[\]{}"#.contains(&byte);
        assert!(mirror.header().bytes().all(is_token), "{mirror:?}");
        let accepts = |header| {
            let verdict = mirror.check(arguments, header);
            verdict.inspect_err(|error| assert_eq!(error.code(), ErrorCode::HEADER_MISMATCH)).is_ok()
        };
        let made = mirror.value(arguments);
        assert_eq!(accepts(made.as_deref().map(str::as_bytes)), !repeated, "{mirror:?} for {arguments}");
        if repeated {
            assert!(!accepts(None) && !accepts(Some(other)), "{mirror:?} for {arguments}");
            continue;
        }
        assert_eq!(accepts(None), value.is_none());
        let says =
            |header| value.zip(headers::decode(header)).is_some_and(|(value, sent)| agree(value, &sent));
        assert_eq!(made.as_ref().map(|made| says(made.as_bytes())), value.map(|_| true));
        assert!(!accepts(Some(other)) || says(other), "{} for {value:?}", other.escape_ascii());
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Argument<'a> {
    header: String,
    value: Option<&'a str>,
    /// A key on the way to it comes more than once.
    repeated: bool,
}

/// `values` holds all that the arguments have at the place that `schema` describes.
fn annotated<'a>(schema: &str, values: &[&'a str], repeated: bool, found: &mut Vec<Argument<'a>>) {
    let (value, repeated) = (values.first().copied(), repeated || values.len() > 1);
    for (keyword, content) in reference::members(schema) {
        if keyword == "x-mcp-header" {
            let header = format!("mcp-param-{}", reference::string(content).unwrap().to_lowercase());
            let value = value.filter(|value| !value.starts_with(['n', '[', '{']));
            found.push(Argument { header, value, repeated });
        } else if keyword == "properties" {
            let members = value.map(reference::members).unwrap_or_default();
            for (name, schema) in reference::members(content) {
                let inner: Vec<_> =
                    members.iter().filter(|(key, _)| *key == name).map(|pair| pair.1).collect();
                annotated(schema, &inner, repeated, found);
            }
        }
    }
}

fn agree(value: &str, sent: &str) -> bool {
    match (reference::string(value), value.parse::<f64>()) {
        (Some(text), _) => text == sent,
        (_, Ok(number)) => sent.trim().parse() == Ok(number),
        _ => value == sent,
    }
}

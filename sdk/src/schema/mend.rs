//! Respells valid JSON that simd-json or serde would refuse, without changing what it says.

use mcpwire_core::{Json, write};

/// Appends `json` with lone surrogates as U+FFFD, whole numbers such as `12.0` as integers, and integers
/// past 64 bits as floats.
///
/// Returns the first number that no float holds as written. It is written as the nearest one.
pub(crate) fn mend<'a>(out: &mut Vec<u8>, json: &'a [u8]) -> Option<&'a [u8]> {
    let (mut rest, mut inexact) = (json, None);
    while let Some(start) = rest.iter().position(|byte| matches!(byte, b'"' | b'-' | b'0'..=b'9')) {
        out.extend_from_slice(&rest[..start]);
        rest = &rest[start..];
        let token;
        (token, rest) = rest.split_at(token_length(rest));
        let Ok(value) = Json::parse(token) else { continue };
        match value.text() {
            Some(text) if memchr::memmem::find(token, b"\\u").is_some() => write::string(out, &text.decode()),
            Some(_) => out.extend_from_slice(token),
            None => inexact = if number(out, value) { inexact } else { inexact.or(Some(token)) },
        }
    }
    out.extend_from_slice(rest);
    inexact
}

/// Returns whether what was written is the number that was sent.
fn number(out: &mut Vec<u8>, number: Json<'_>) -> bool {
    let fits = |whole: &i128| i64::try_from(*whole).is_ok() || u64::try_from(*whole).is_ok();
    if let Some(whole) = number.as_integer().filter(fits) {
        write::integer(out, whole);
        return true;
    }
    let Some(float) = number.as_f64() else {
        out.extend_from_slice(if number.as_bytes()[0] == b'-' { b"-1e308" } else { b"1e308" });
        return false;
    };
    // Always with an exponent: a number that only rounds to a whole one must not pass for an integer.
    out.extend_from_slice(format!("{float:e}").as_bytes());
    // JavaScript writes a large float as its shortest digits and then zeros, which is what `Display` gives.
    let written = number.as_str();
    written.contains(['.', 'e', 'E']) || written == float.to_string() || written == format!("{float:.0}")
}

fn token_length(text: &[u8]) -> usize {
    if text[0] != b'"' {
        return text
            .iter()
            .take_while(|byte| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E'))
            .count();
    }
    let mut at = 1;
    while let Some(found) = text.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        at += found;
        if text[at] == b'"' {
            return at + 1;
        }
        at += 2;
    }
    text.len()
}

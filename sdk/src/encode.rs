//! Typed values as JSON text.

use serde::Serialize;

/// Appends `value`. U+2028 and U+2029 are escaped, as in all text that mcpwire encodes.
pub(crate) fn value(out: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) -> serde_json::Result<()> {
    let start = out.len();
    serde_json::to_writer(&mut *out, value)?;
    escape_separators(out, start);
    Ok(())
}

/// Appends a value of the typed model. Those have only strings as keys, so encoding them cannot fail.
pub(crate) fn model(out: &mut Vec<u8>, model: &impl Serialize) {
    value(out, model).expect("the typed model is always valid JSON");
}

pub(crate) fn model_to_vec(model: &impl Serialize) -> Vec<u8> {
    let mut out = Vec::new();
    self::model(&mut out, model);
    out
}

/// In JSON the separators can stand only inside strings, where an escape means the same.
fn escape_separators(out: &mut Vec<u8>, start: usize) {
    let is_separator = |at: &usize| matches!(out[start + at + 1..], [0x80, 0xA8 | 0xA9, ..]);
    if let Some(first) = memchr::memchr_iter(0xE2, &out[start..]).find(is_separator) {
        let rest = out.split_off(start + first);
        let rest =
            String::from_utf8_lossy(&rest).replace('\u{2028}', "\\u2028").replace('\u{2029}', "\\u2029");
        out.extend_from_slice(rest.as_bytes());
    }
}

//! Typed values as JSON text.

mod serializer;
mod taped;

use serde::Serialize;

pub(crate) use taped::taped;

/// Appends `value`. It is on one line, and U+2028 and U+2029 are escaped, as in all text that mcpwire encodes.
pub(crate) fn value(out: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) -> serde_json::Result<()> {
    value.serialize(serializer::Writer(out))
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

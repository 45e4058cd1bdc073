//! Binary data inside JSON strings.

use std::fmt;

/// The error for binary content whose text is not base64.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct InvalidBase64;

impl fmt::Display for InvalidBase64 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("binary content is not valid base64")
    }
}

impl std::error::Error for InvalidBase64 {}

pub(super) fn encode(bytes: &[u8]) -> String {
    base64_simd::STANDARD.encode_to_string(bytes)
}

/// Accepts line breaks and missing padding, which MIME encoders and hand-written servers produce.
pub(super) fn decode(text: &str) -> Result<Vec<u8>, InvalidBase64> {
    base64_simd::forgiving_decode_to_vec(text.as_bytes()).map_err(|_| InvalidBase64)
}

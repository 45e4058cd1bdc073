//! Decodes the content of a valid JSON string, 64 bytes at a time.

use alloc::vec::Vec;

use crate::scan::escaped_by;
use crate::simd::{Ascii, BLOCK, Kernel, Lanes};

/// Appends the decoded text. As in escaping, runs are copied as whole blocks into a staging area.
pub(super) struct Unescape<'a> {
    pub(super) out: &'a mut Vec<u8>,
    pub(super) text: &'a [u8],
}

impl Kernel for Unescape<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self, lanes: L) {
        let Self { out, text } = self;
        let (mut stage, mut staged) = ([0; FLUSH_AT + 3 * BLOCK], 0);
        let mut padded = [b' '; WINDOW];
        // The bytes at the start of a block that belong to the last escape of the one before.
        let mut overhang = 0;
        for base in (0..text.len()).step_by(BLOCK) {
            let window = crate::simd::window(&text[base..], &mut padded);
            let (block, length) = (lanes.load_first(window), BLOCK.min(text.len() - base));
            let fresh = u64::MAX << overhang;
            let backslashes = lanes.equal(block, b'\\') & fresh;
            let escaped = escaped_by(backslashes);
            let mut starts = backslashes & !escaped;

            let mut copied = overhang;
            let is_simple = escaped & lanes.equal(block, b'u') == 0 && starts >> 63 == 0;
            let room = stage[staged..].first_chunk_mut().filter(|_| is_simple);
            if let Some(room) = room
                && lanes.try_narrow(block, fresh & !starts, escaped, &MEANINGS, room)
            {
                staged += length - overhang - starts.count_ones() as usize;
                overhang = 0;
            } else {
                while starts != 0 {
                    let at = starts.trailing_zeros() as usize;
                    stage[staged..staged + BLOCK].copy_from_slice(&window[copied..copied + BLOCK]);
                    staged += at - copied;
                    copied = at;
                    // A writer that escapes all but ASCII leaves long runs with nothing to copy between.
                    while copied < BLOCK && window[copied] == b'\\' {
                        let (character, written) = unescape(&window[copied..]);
                        staged += character.encode_utf8(&mut stage[staged..staged + 4]).len();
                        copied += written;
                    }
                    starts &= u64::MAX.unbounded_shl(copied as u32);
                }
                stage[staged..staged + BLOCK].copy_from_slice(&window[copied..copied + BLOCK]);
                staged += length.saturating_sub(copied);
                overhang = copied.saturating_sub(BLOCK);
            }
            if staged >= FLUSH_AT {
                out.extend_from_slice(&stage[..core::mem::take(&mut staged)]);
            }
        }
        out.extend_from_slice(&stage[..staged]);
    }
}

/// Decodes the valid escape with which `text` starts, and says how long it is.
#[inline(always)]
pub(super) fn unescape(text: &[u8]) -> (char, usize) {
    if text[1] != b'u' {
        return (char::from(MEANINGS[usize::from(text[1] & 0x7f)]), 2);
    }
    let unit = code_unit(text).unwrap_or(0);
    if let Some(character) = char::from_u32(unit) {
        return (character, 6);
    }
    match (unit, code_unit(&text[6..])) {
        (..0xdc00, Some(low @ 0xdc00..0xe000)) => {
            let scalar = 0x1_0000 + ((unit & 0x3ff) << 10 | low & 0x3ff);
            (char::from_u32(scalar).unwrap_or(char::REPLACEMENT_CHARACTER), 12)
        }
        _ => (char::REPLACEMENT_CHARACTER, 6),
    }
}

/// The digits are valid, so their low bits and whether they are letters give their values, all four at once.
#[inline(always)]
fn code_unit(text: &[u8]) -> Option<u32> {
    let digits = u32::from_be_bytes(*text.strip_prefix(b"\\u")?.first_chunk()?);
    let values = (digits & 0x0f0f_0f0f) + 9 * (digits >> 6 & 0x0101_0101);
    let pairs = (values | values >> 4) & 0x00ff_00ff;
    Some((pairs | pairs >> 8) & 0xffff)
}

/// What each byte stands for after a backslash.
static MEANINGS: Ascii = {
    let mut meanings = [0; 128];
    let mut byte = 0;
    while byte < meanings.len() {
        meanings[byte] = match byte as u8 {
            b'b' => 0x08,
            b'f' => 0x0c,
            b'n' => b'\n',
            b'r' => b'\r',
            b't' => b'\t',
            itself => itself,
        };
        byte += 1;
    }
    meanings
};

/// A block, a surrogate pair that overhangs it, and a block-sized copy from there.
const WINDOW: usize = 2 * BLOCK + 12;
const FLUSH_AT: usize = 2048;

#[cfg(test)]
mod tests {
    use alloc::{format, string::String};

    use super::*;
    use crate::Backend;

    #[test]
    fn every_back_end_decodes_like_serde_json_at_every_offset() {
        let escapes = [r"\n", r"\\", r#"\\\""#, r"\/\b\f\r\t", r"\\u0041", r"\u00E9", r"\ud83c\udf0d", "é"];
        for backend in Backend::available() {
            for (escape, at) in escapes.iter().flat_map(|escape| (0..200).map(move |at| (escape, at))) {
                let text =
                    format!("{}{escape}y\\t{}{}", "x".repeat(at), escape.repeat(at * 3), "z".repeat(at % 3));
                let mut out = Vec::new();
                backend.run(Unescape { out: &mut out, text: text.as_bytes() });
                let expected: String = serde_json::from_str(&format!("\"{text}\"")).unwrap();
                assert_eq!(out, expected.as_bytes(), "{} {text}", backend.name());
            }
        }
    }
}

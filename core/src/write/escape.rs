//! Escapes text for a JSON string, 64 bytes at a time.

use alloc::vec::Vec;

use crate::simd::{Ascii, BLOCK, Backend, ByteSet, Kernel, Lanes};

#[inline(always)]
pub(super) fn append(out: &mut Vec<u8>, text: &str) {
    let text = text.as_bytes();
    // For keys and names, choosing a back end would cost more than it saves.
    if text.len() <= 16
        && text.iter().all(|byte| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\'))
    {
        return out.extend_from_slice(text);
    }
    append_long(Backend::best(), out, text);
}

fn append_long(backend: Backend, out: &mut Vec<u8>, mut text: &[u8]) {
    while !text.is_empty() {
        // A piece is copied while it is still in the cache.
        let piece = &text[..text.len().min(16 << 10)];
        let clean = backend.run(CleanPrefix(piece));
        out.extend_from_slice(&piece[..clean]);
        text = &text[clean..];
        if clean < piece.len() {
            return backend.run(Escape { out, text });
        }
    }
}

/// Finds how much of a text can be copied as it is. For most keys, names and base64, that is all of it.
struct CleanPrefix<'a>(&'a [u8]);

impl Kernel for CleanPrefix<'_> {
    type Output = usize;

    #[inline(always)]
    fn run<L: Lanes>(self, lanes: L) -> usize {
        for base in (0..self.0.len()).step_by(BLOCK) {
            let found = suspects(lanes, lanes.load_first(&self.0[base..]));
            if found != 0 {
                return base + found.trailing_zeros() as usize;
            }
        }
        self.0.len()
    }
}

/// Runs between escapes are short and of any length, which makes exact copies slow. So each run is copied
/// as a whole block into a staging area, and the next write covers what was too much.
struct Escape<'a> {
    out: &'a mut Vec<u8>,
    text: &'a [u8],
}

impl Kernel for Escape<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self, lanes: L) {
        let Self { out, mut text } = self;
        out.reserve(text.len() + text.len() / 8 + SLACK);
        let mut stage = [0; FLUSH_AT + BLOCK * LONGEST_ESCAPE + 2 * BLOCK];
        let mut staged = 0;
        let mut padded = [b' '; WINDOW];
        while !text.is_empty() {
            if staged >= FLUSH_AT {
                out.extend_from_slice(&stage[..core::mem::take(&mut staged)]);
            }
            let window = crate::simd::window(text, &mut padded);
            let block = lanes.load_first(window);
            let mut found = suspects(lanes, block);
            let room =
                stage[staged..].first_chunk_mut().filter(|_| found & !lanes.among(block, &COMMON) == 0);
            if let Some(room) = room
                && lanes.try_widen(block, found, &LETTERS, room)
            {
                let consumed = BLOCK.min(text.len());
                staged += consumed + found.count_ones() as usize;
                text = &text[consumed..];
                continue;
            }
            let mut copied = 0;
            while found != 0 {
                let at = found.trailing_zeros() as usize;
                found &= found - 1;
                let (escape, replaces) = match window[at..at + 3] {
                    [SEPARATOR_LEAD, 0x80, 0xA8] => (b"\\u2028\0\x06", 3),
                    [SEPARATOR_LEAD, 0x80, 0xA9] => (b"\\u2029\0\x06", 3),
                    [SEPARATOR_LEAD, ..] => continue,
                    _ => (&ESCAPES[usize::from(window[at] & 0x7f)], 1),
                };
                stage[staged..staged + BLOCK].copy_from_slice(&window[copied..copied + BLOCK]);
                staged += at - copied;
                stage[staged..staged + 8].copy_from_slice(escape);
                staged += usize::from(escape[7]);
                copied = at + replaces;
            }
            let consumed = copied.max(BLOCK).min(text.len());
            stage[staged..staged + BLOCK].copy_from_slice(&window[copied..copied + BLOCK]);
            staged += consumed - copied;
            text = &text[consumed..];
        }
        out.extend_from_slice(&stage[..staged]);
    }
}

#[inline(always)]
fn suspects<L: Lanes>(lanes: L, block: L::Block) -> u64 {
    lanes.unquotable(block) | lanes.equal(block, SEPARATOR_LEAD)
}

/// What follows the backslash for each byte that needs an escape.
static LETTERS: Ascii = {
    let mut letters = [0; 128];
    let mut byte = 0;
    while byte < letters.len() {
        letters[byte] = match byte as u8 {
            0x08 => b'b',
            0x0c => b'f',
            b'\n' => b'n',
            b'\r' => b'r',
            b'\t' => b't',
            ..0x20 => b'u',
            itself => itself,
        };
        byte += 1;
    }
    letters
};

/// The whole escape for each of those bytes. The last byte is its length.
static ESCAPES: [[u8; 8]; 128] = {
    let mut escapes = [[0; 8]; 128];
    let mut byte = 0;
    while byte < escapes.len() {
        let letter = LETTERS[byte];
        let (high, low) = (b'0' + (byte >> 4) as u8, b"0123456789abcdef"[byte & 15]);
        escapes[byte] = [b'\\', letter, b'0', b'0', high, low, 0, if letter == b'u' { 6 } else { 2 }];
        byte += 1;
    }
    escapes
};

const COMMON: ByteSet = ByteSet::new(b"\"\\\n\r\t");
/// The first byte of U+2028 and U+2029.
const SEPARATOR_LEAD: u8 = 0xE2;
const LONGEST_ESCAPE: usize = 6;
/// A block, the two bytes by which a separator may overhang it, and a block-sized copy from there.
const WINDOW: usize = 2 * BLOCK + 2;
const FLUSH_AT: usize = 2048;
/// Room for the few members that usually follow a string.
const SLACK: usize = 16;

#[cfg(test)]
mod tests {
    use alloc::{format, vec::Vec};

    use super::*;

    #[test]
    fn every_back_end_escapes_like_serde_json_at_every_offset() {
        let specials =
            ["\"", "\\", "\n", "\0", "\u{1f}", "\u{7f}", "\u{2028}", "\u{2029}", "\u{2027}", "é🌍"];
        for backend in Backend::available() {
            for special in specials {
                for at in 0..200 {
                    let text = format!("\t{}{special}{special}y{}", "x".repeat(at), special.repeat(at * 3));
                    let expected = serde_json::to_string(&text).unwrap();
                    let expected = expected.replace('\u{2028}', "\\u2028").replace('\u{2029}', "\\u2029");
                    let mut out = Vec::new();
                    append_long(backend, &mut out, text.as_bytes());
                    assert_eq!(
                        str::from_utf8(&out),
                        Ok(&expected[1..expected.len() - 1]),
                        "{}",
                        backend.name()
                    );
                }
            }
        }
    }
}

//! The content of a JSON string, decoded on demand.

use alloc::{borrow::Cow, string::String};
use core::fmt;

use super::utf8;

/// What stands between the quotes of a valid JSON string. It compares as the text that it decodes to,
/// so `tools\/list` equals `tools/list`. A lone surrogate decodes to U+FFFD.
#[derive(Clone, Copy)]
pub struct Text<'a>(&'a [u8]);

impl<'a> Text<'a> {
    #[inline]
    pub(crate) fn scanned(content: &'a [u8]) -> Self {
        Self(content)
    }

    /// The content as it was written, with its escapes.
    #[inline]
    pub fn as_written(self) -> &'a [u8] {
        self.0
    }

    /// The decoded text. It is borrowed unless there is an escape in it.
    pub fn decode(self) -> Cow<'a, str> {
        let mut rest = utf8(self.0);
        if !self.has_escape() {
            return Cow::Borrowed(rest);
        }
        let mut decoded = String::with_capacity(rest.len());
        while let Some(at) = memchr::memchr(b'\\', rest.as_bytes()) {
            decoded.push_str(&rest[..at]);
            let (character, length) = unescape(&rest.as_bytes()[at..]);
            decoded.push(character);
            rest = &rest[at + length..];
        }
        decoded.push_str(rest);
        Cow::Owned(decoded)
    }

    /// The decoded characters, without allocating.
    pub fn chars(self) -> impl Iterator<Item = char> + 'a {
        let mut rest = utf8(self.0);
        core::iter::from_fn(move || {
            let (character, length) = match rest.chars().next()? {
                '\\' => unescape(rest.as_bytes()),
                plain => (plain, plain.len_utf8()),
            };
            rest = &rest[length..];
            Some(character)
        })
    }

    /// Whether the text equals the ASCII `word` under Unicode simple case folding.
    pub(crate) fn folds_to(self, word: &str) -> bool {
        // Only two letters outside ASCII fold into it: the long s and the Kelvin sign.
        let fold = |character| match character {
            '\u{17f}' => 's',
            '\u{212a}' => 'k',
            other => char::to_ascii_lowercase(&other),
        };
        self.could_spell(word) && self.chars().map(fold).eq(word.chars().map(fold))
    }

    /// An escape is longer than what it stands for, and at most six times as long.
    #[inline]
    fn could_spell(self, word: &str) -> bool {
        (word.len()..=word.len().saturating_mul(6)).contains(&self.0.len())
    }

    #[inline]
    pub(crate) fn has_escape(self) -> bool {
        memchr::memchr(b'\\', self.0).is_some()
    }
}

impl PartialEq<&str> for Text<'_> {
    #[inline]
    fn eq(&self, word: &&str) -> bool {
        if self.0.len() == word.len() {
            return self.0 == word.as_bytes() && !word.as_bytes().contains(&b'\\');
        }
        let may_start_alike = self.0.first() == word.as_bytes().first() || self.0.first() == Some(&b'\\');
        may_start_alike && self.could_spell(word) && self.has_escape() && self.chars().eq(word.chars())
    }
}

impl PartialEq for Text<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0 || self.chars().eq(other.chars())
    }
}

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.decode())
    }
}

impl fmt::Debug for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.decode(), f)
    }
}

/// Decodes the valid escape with which `text` starts, and says how long it is.
fn unescape(text: &[u8]) -> (char, usize) {
    let simple = match text[1] {
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        b'u' => {
            let units = [text, &text[6..]].into_iter().map_while(code_unit);
            let character = char::decode_utf16(units).next().and_then(Result::ok);
            return character
                .map_or((char::REPLACEMENT_CHARACTER, 6), |found| (found, 6 * found.len_utf16()));
        }
        itself => char::from(itself),
    };
    (simple, 2)
}

fn code_unit(text: &[u8]) -> Option<u16> {
    let digits = text.strip_prefix(b"\\u")?.first_chunk::<4>()?;
    digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
}

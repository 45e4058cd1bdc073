//! Checks numbers, `true`, `false` and `null`.

use super::{Fault, SyntaxError};
use crate::simd::{BLOCK, Lanes};

/// What one block hands to the next.
#[derive(Default)]
pub(super) struct Scalars {
    /// 1 if it ended in a scalar.
    open: u64,
    /// 1 if it ended in the integer part of a number.
    integer: u64,
}

impl Scalars {
    /// Checks the runs of `bare` bytes, and returns the first byte of each. Decimals without an exponent
    /// are checked all at once; whatever else is left is read byte by byte.
    #[inline(always)]
    pub(super) fn check<L: Lanes>(
        &mut self,
        lanes: L,
        block: L::Block,
        bare: u64,
        text: &[u8],
        base: usize,
    ) -> Result<u64, SyntaxError> {
        let before = core::mem::take(self);
        if bare == 0 {
            return Ok(0);
        }
        let starts = bare & !(bare << 1 | before.open);
        let digits = lanes.between(block, b'0', b'9') & bare;
        let next = text.get(base + BLOCK).map_or(0, |&byte| byte);
        let before_digit = digits >> 1 | u64::from(next.wrapping_sub(b'0') < 10) << 63;
        let signs = lanes.equal(block, b'-') & starts & digits >> 1;
        let integers = (starts | signs << 1) & digits;
        let (after_integers, integer) = digits.overflowing_add(integers | before.integer);
        let points = after_integers & lanes.equal(block, b'.') & before_digit;
        let leading_zeros = integers & lanes.equal(block, b'0') & before_digit;
        *self = Self { open: bare >> 63, integer: integer.into() };

        let mut doubtful = bare & !(digits | signs | points) | leading_zeros;
        while doubtful != 0 {
            let at = match (starts & (doubtful ^ (doubtful - 1))).checked_ilog2() {
                Some(first) => base + first as usize,
                None => start_of_last(&text[..base]),
            };
            if !starts_with_scalar(&text[at..]) {
                return Err(SyntaxError::at(Fault::Scalar, at));
            }
            // Adding one of a run's bits clears the rest of the run.
            doubtful &= bare.wrapping_add(doubtful & doubtful.wrapping_neg());
        }
        Ok(starts)
    }
}

/// A valid scalar has few doubtful bytes, so even a long one is read only a few times.
#[inline(always)]
fn start_of_last(text: &[u8]) -> usize {
    let is_outside = |byte: &u8| !byte.is_ascii_alphanumeric() && !matches!(byte, b'+' | b'-' | b'.');
    text.iter().rposition(is_outside).map_or(0, |before| before + 1)
}

#[inline(always)]
fn starts_with_scalar(text: &[u8]) -> bool {
    let rest = match text.first_chunk() {
        Some(word) if word == b"true" || word == b"null" => Some(&text[4..]),
        Some(b"fals") => text[4..].strip_prefix(b"e"),
        _ => after_number(text),
    };
    rest.is_some_and(|rest| {
        matches!(rest.first(), None | Some(b',' | b'}' | b']' | b' ' | b'\n' | b'\r' | b'\t'))
    })
}

fn after_number(text: &[u8]) -> Option<&[u8]> {
    let text = text.strip_prefix(b"-").unwrap_or(text);
    let mut rest = text.strip_prefix(b"0").or_else(|| after_digits(text))?;
    if let [b'.', fraction @ ..] = rest {
        rest = after_digits(fraction)?;
    }
    match rest {
        [b'e' | b'E', b'+' | b'-', exponent @ ..] | [b'e' | b'E', exponent @ ..] => after_digits(exponent),
        _ => Some(rest),
    }
}

fn after_digits(text: &[u8]) -> Option<&[u8]> {
    let count = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    (count > 0).then(|| &text[count..])
}

//! Checks numbers, `true`, `false` and `null`.

use super::{Fault, SyntaxError};
use crate::simd::Lanes;

#[derive(Default)]
pub(super) struct Scalars {
    /// 1 if the last block ended in a scalar, which was then checked whole.
    unfinished: u64,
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
        let fresh = bare & bare.wrapping_add(self.unfinished);
        self.unfinished = bare >> 63;
        if fresh == 0 {
            return Ok(0);
        }
        let starts = fresh & !(fresh << 1);
        let digits = lanes.between(block, b'0', b'9') & fresh;
        let before_digit = digits >> 1;
        let signs = lanes.equal(block, b'-') & starts & before_digit;
        let integers = (starts | signs << 1) & digits;
        let points = digits.wrapping_add(integers) & lanes.equal(block, b'.') & before_digit;
        let leading_zeros = integers & lanes.equal(block, b'0') & before_digit;

        let mut doubtful = fresh & (!(digits | signs | points) | leading_zeros | 1 << 63);
        while doubtful != 0 {
            let up_to = doubtful ^ (doubtful - 1);
            let first = 63 - (starts & up_to).leading_zeros();
            let at = base + first as usize;
            if !starts_with_scalar(&text[at..]) {
                return Err(SyntaxError::at(Fault::Scalar, at));
            }
            // Adding a run's first bit clears the run.
            doubtful &= fresh.wrapping_add(1 << first);
        }
        Ok(starts)
    }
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

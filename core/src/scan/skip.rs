//! Finds where values end in text that has been validated.

use core::ops::Range;

use super::{brackets, strings::Strings};
use crate::simd::{BLOCK, Backend, Kernel, Lanes};

/// The length of the value with which `text` starts.
#[inline]
pub(crate) fn value_length(text: &[u8]) -> usize {
    match text.first() {
        Some(b'"' | b'{' | b'[') => Backend::best().run(Skip(text)),
        _ => text.iter().take_while(|byte| !matches!(byte, b',' | b'}' | b']' | ..=b' ')).count(),
    }
}

/// Calls `visit` with the span of each string of at least `length` bytes, which must be more than a block.
pub(crate) fn long_strings(text: &[u8], length: usize, visit: &mut dyn FnMut(Range<usize>)) {
    Backend::best().run(LongStrings { text, length, visit });
}

struct LongStrings<'a> {
    text: &'a [u8],
    length: usize,
    visit: &'a mut dyn FnMut(Range<usize>),
}

impl Kernel for LongStrings<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self, lanes: L) {
        let Self { text, length, visit } = self;
        // Where the bytes of strings that run up to this block began. The last block is always padded.
        let (mut strings, mut start) = (Strings::default(), 0);
        for base in (0..=text.len()).step_by(BLOCK) {
            let whole = strings.find(lanes, lanes.load_first(&text[base..])).whole;
            if whole != u64::MAX {
                let end = base + whole.trailing_ones() as usize;
                if end - start >= length {
                    visit(start..end);
                }
                start = base + BLOCK - whole.leading_ones() as usize;
            }
        }
    }
}

struct Skip<'a>(&'a [u8]);

impl Kernel for Skip<'_> {
    type Output = usize;

    #[inline(always)]
    fn run<L: Lanes>(self, lanes: L) -> usize {
        let text = self.0;
        let is_string = text[0] == b'"';
        let mut strings = Strings::default();
        let mut depth = 0;
        for base in (0..text.len()).step_by(BLOCK) {
            let block = lanes.load_first(&text[base..]);
            let outside = !strings.find(lanes, block).whole;
            if outside == 0 {
                continue;
            }
            // In valid text, something that is not a string follows every string.
            if is_string {
                return base + outside.trailing_zeros() as usize;
            }
            let (opens, closes) = brackets(lanes, block, outside);
            if closes.count_ones() < depth {
                depth = depth + opens.count_ones() - closes.count_ones();
                continue;
            }
            let mut both = opens | closes;
            while both != 0 {
                let offset = both.trailing_zeros();
                depth = if opens >> offset & 1 != 0 { depth + 1 } else { depth - 1 };
                if depth == 0 {
                    return base + offset as usize + 1;
                }
                both &= both - 1;
            }
        }
        text.len()
    }
}

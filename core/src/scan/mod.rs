//! The validating pass. It checks 64 bytes at a time with bit masks, and looks at single bytes only at
//! brackets, at unusual scalars, and at the members of the objects that an [`Observer`] watches.

mod grammar;
mod nesting;
mod scalars;
mod skip;
mod strings;

use crate::simd::{BLOCK, Backend, ByteSet, Kernel, Lanes};
use grammar::{Grammar, Tokens};
pub(crate) use nesting::Observer;
use nesting::{Nesting, Outer};
use scalars::Scalars;
pub(crate) use skip::{long_strings, value_length};
use strings::Strings;
pub(crate) use strings::escaped_by;

/// How text is validated: the nesting limit and the vector instructions.
#[derive(Clone, Copy, Debug)]
pub struct Scanner {
    backend: Backend,
    max_depth: u32,
}

impl Scanner {
    /// The default nesting limit.
    pub const DEFAULT_DEPTH: usize = 512;

    /// The highest nesting limit. The scanner keeps its stack in a fixed array.
    pub const DEEPEST: usize = 1024;

    /// Sets how many arrays and objects may be open at once, up to [`Scanner::DEEPEST`].
    #[must_use]
    pub fn max_depth(self, depth: usize) -> Self {
        Self { max_depth: depth.min(Self::DEEPEST) as u32, ..self }
    }

    /// Uses `backend` instead of [`Backend::best`]. All back ends give the same results.
    #[must_use]
    pub fn backend(self, backend: Backend) -> Self {
        Self { backend, ..self }
    }

    /// Checks that `text` is one JSON value in UTF-8. The observer may be told about text that then
    /// proves invalid, so it must not trust what it sees until this returns.
    #[inline]
    pub(crate) fn scan(self, text: &[u8], observer: &mut impl Observer) -> Result<(), SyntaxError> {
        if u32::try_from(text.len()).is_err() {
            return Err(SyntaxError::at(Fault::TooLong, 0));
        }
        self.backend.run(Pass { text, observer, max_depth: self.max_depth })
    }
}

impl Default for Scanner {
    #[inline]
    fn default() -> Self {
        Self { backend: Backend::best(), max_depth: Self::DEFAULT_DEPTH as u32 }
    }
}

/// Why a text is not JSON, and where.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{fault} at byte {offset}")]
pub struct SyntaxError {
    /// What is wrong.
    pub fault: Fault,
    /// Where, in bytes. Of several faults that lie close together, any one may be the one reported.
    pub offset: usize,
}

impl SyntaxError {
    #[cold]
    fn at(fault: Fault, offset: usize) -> Self {
        Self { fault, offset }
    }

    /// Fails at the first set bit of a mask over the block at `base`.
    #[inline(always)]
    fn check(wrong: u64, fault: Fault, base: usize) -> Result<(), Self> {
        match wrong {
            0 => Ok(()),
            _ => Err(Self::at(fault, base + wrong.trailing_zeros() as usize)),
        }
    }
}

/// The kinds of [`SyntaxError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// The bytes are not UTF-8.
    #[error("invalid UTF-8")]
    Utf8,
    /// A string holds a raw control character.
    #[error("an unescaped control character in a string")]
    Control,
    /// A backslash starts no escape.
    #[error("an invalid escape in a string")]
    Escape,
    /// A bare word is not a number, `true`, `false` or `null`.
    #[error("text that is not a JSON value")]
    Scalar,
    /// A token stands where the grammar allows none of its kind.
    #[error("an unexpected token")]
    Unexpected,
    /// The text ends before its value does.
    #[error("an unexpected end")]
    Incomplete,
    /// Arrays and objects nest past the limit.
    #[error("nesting deeper than the limit (max_depth)")]
    TooDeep,
    /// The text has 4 GiB or more, which spans cannot address.
    #[error("a text of 4 GiB or more")]
    TooLong,
}

struct Pass<'a, O> {
    text: &'a [u8],
    observer: &'a mut O,
    max_depth: u32,
}

impl<O: Observer> Kernel for Pass<'_, O> {
    type Output = Result<(), SyntaxError>;

    #[inline(always)]
    fn run<L: Lanes>(self, lanes: L) -> Self::Output {
        let Self { text, observer, max_depth } = self;
        let mut strings = Strings::default();
        let mut scalars = Scalars::default();
        let mut grammar = Grammar::START;
        let mut outer = Outer::new(max_depth);
        let mut nesting = Nesting::new();
        let mut all_bits = lanes.splat(0);
        let mut base = 0;

        while base < text.len() {
            let block = lanes.load_first(&text[base..]);
            all_bits = lanes.or(all_bits, block);
            let Some(quoted) = strings.check(lanes, block, base)? else {
                base = strings.skip_body(lanes, text, base + BLOCK, &mut all_bits)?;
                continue;
            };

            let outside = !quoted.whole;
            let (opens, closes) = brackets(lanes, block, outside);
            let commas = lanes.equal(block, b',') & outside;
            let colons = lanes.equal(block, b':') & outside;
            let bare = outside & !(opens | closes | commas | colons | lanes.among(block, &WHITESPACE));
            let scalars = scalars.check(lanes, block, bare, text, base)?;

            let tokens = Tokens { opens, closes, commas, colons, strings: quoted.starts, scalars };
            let curly = lanes.between(block, b'{', b'}');
            let in_object = nesting.walk(&tokens, curly, text, base, &mut outer, observer)?;
            SyntaxError::check(grammar.misplaced(&tokens, in_object), Fault::Unexpected, base)?;
            base += BLOCK;
        }

        if strings.is_open() || !nesting.is_closed(&outer) || !grammar.follows_value() {
            return Err(SyntaxError::at(Fault::Incomplete, text.len()));
        }
        if lanes.between(all_bits, 0x80, 0xff) != 0 && simdutf8::basic::from_utf8(text).is_err() {
            let valid = simdutf8::compat::from_utf8(text).map_or_else(|error| error.valid_up_to(), str::len);
            return Err(SyntaxError::at(Fault::Utf8, valid));
        }
        Ok(())
    }
}

/// The opening and the closing brackets of both kinds, which differ in one bit.
#[inline(always)]
fn brackets<L: Lanes>(lanes: L, block: L::Block, outside: u64) -> (u64, u64) {
    let curly = lanes.or(block, lanes.splat(CURLY_BIT));
    (lanes.equal(curly, b'{') & outside, lanes.equal(curly, b'}') & outside)
}

const CURLY_BIT: u8 = b'{' ^ b'[';
const WHITESPACE: ByteSet = ByteSet::new(b" \t\n\r");

//! Matches brackets, limits the depth, and reports the members of watched objects.

use super::{CURLY_BIT, Fault, Scanner, SyntaxError, grammar::Tokens};

/// Follows the members of some objects during a scan. Positions are byte offsets in the text.
pub(crate) trait Observer {
    /// An object opens as the root or as a member's value in a watched object. Returns whether to watch it.
    fn enter(&mut self, brace: usize) -> bool;

    /// The colon of a member of the innermost watched object.
    fn colon(&mut self, text: &[u8], colon: usize);

    /// The comma or the closing brace after a member of the innermost watched object.
    fn member_end(&mut self, end: usize);

    /// The innermost watched object has closed.
    fn leave(&mut self);
}

/// Watches nothing.
impl Observer for () {
    fn enter(&mut self, _: usize) -> bool {
        false
    }

    fn colon(&mut self, _: &[u8], _: usize) {}

    fn member_end(&mut self, _: usize) {}

    fn leave(&mut self) {}
}

/// The kinds of the outer containers, 64 to a word. It is apart so that `Nesting` can live in registers.
pub(super) type Spill = [u64; Scanner::DEEPEST / 64];

pub(super) struct Nesting {
    /// One bit for each open container, the innermost lowest: 1 for an object.
    kinds: u64,
    depth: u32,
    /// The depth of the innermost watched object. Watched objects form a chain from the root.
    watched: u32,
    max_depth: u32,
}

impl Nesting {
    #[inline(always)]
    pub(super) fn new(max_depth: u32) -> Self {
        Self { kinds: 0, depth: 0, watched: 0, max_depth }
    }

    #[inline(always)]
    pub(super) fn is_closed(&self) -> bool {
        self.depth == 0
    }

    /// Visits a block's brackets. Returns the bytes whose innermost container is an object.
    #[inline(always)]
    pub(super) fn walk(
        &mut self,
        tokens: &Tokens,
        text: &[u8],
        base: usize,
        spill: &mut Spill,
        observer: &mut impl Observer,
    ) -> Result<u64, SyntaxError> {
        let mut in_object = (self.kinds & 1).wrapping_neg();
        let mut brackets = tokens.opens | tokens.closes;
        let mut ahead = u64::MAX;
        loop {
            let bracket = brackets & brackets.wrapping_neg();
            let before = bracket.wrapping_sub(1);
            if self.depth == self.watched {
                self.report(tokens, ahead & before, text, base, observer)?;
            }
            if bracket == 0 {
                return Ok(in_object);
            }
            let at = base + brackets.trailing_zeros() as usize;
            let curly = text[at] & CURLY_BIT != 0;
            if bracket & tokens.opens != 0 {
                self.open(curly, at, spill, observer)?;
            } else {
                self.close(curly, at, spill, observer)?;
            }
            ahead = !before;
            in_object = in_object & before | (self.kinds & 1).wrapping_neg() & ahead;
            brackets ^= bracket;
        }
    }

    #[inline(always)]
    fn report(
        &self,
        tokens: &Tokens,
        within: u64,
        text: &[u8],
        base: usize,
        observer: &mut impl Observer,
    ) -> Result<(), SyntaxError> {
        let mut separators = (tokens.commas | tokens.colons) & within;
        if self.depth == 0 {
            return SyntaxError::check(separators, Fault::Unexpected, base);
        }
        while separators != 0 {
            let offset = separators.trailing_zeros();
            if tokens.colons >> offset & 1 != 0 {
                observer.colon(text, base + offset as usize);
            } else {
                observer.member_end(base + offset as usize);
            }
            separators &= separators - 1;
        }
        Ok(())
    }

    #[inline(always)]
    fn open(
        &mut self,
        curly: bool,
        at: usize,
        spill: &mut Spill,
        observer: &mut impl Observer,
    ) -> Result<(), SyntaxError> {
        if self.depth == self.max_depth {
            return Err(SyntaxError::at(Fault::TooDeep, at));
        }
        if self.depth == self.watched && curly && observer.enter(at) {
            self.watched += 1;
        }
        if self.depth % 64 == 63 {
            spill[self.depth as usize / 64] = self.kinds;
        }
        self.kinds = self.kinds << 1 | u64::from(curly);
        self.depth += 1;
        Ok(())
    }

    #[inline(always)]
    fn close(
        &mut self,
        curly: bool,
        at: usize,
        spill: &Spill,
        observer: &mut impl Observer,
    ) -> Result<(), SyntaxError> {
        if self.depth == 0 || self.kinds & 1 != u64::from(curly) {
            return Err(SyntaxError::at(Fault::Unexpected, at));
        }
        if self.depth == self.watched {
            observer.member_end(at);
            observer.leave();
            self.watched -= 1;
        }
        self.depth -= 1;
        self.kinds >>= 1;
        if self.depth % 64 == 63 {
            self.kinds = spill[self.depth as usize / 64];
        }
        Ok(())
    }
}

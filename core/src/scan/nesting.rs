//! Matches brackets, limits the depth, and reports the members of watched objects.

use super::{Fault, Scanner, SyntaxError, grammar::Tokens};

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

/// What is seldom needed. It is apart so that `Nesting` can live in registers.
pub(super) struct Outer {
    /// How many objects are watched. They form a chain from the root.
    watched: u32,
    /// The kinds of the containers for which `Nesting` has no room, 32 to a word.
    spill: [u32; Scanner::DEEPEST / 32],
    spilled: usize,
    max_depth: u32,
}

pub(super) struct Nesting {
    /// A 1, and then a bit for each open container that is neither watched nor spilled: 1 for an object. The
    /// innermost is the lowest, and with none the 1 stands for the watched object.
    kinds: u64,
    /// `kinds` stays below this, which is set by the size of the word or by the limit on depth.
    ceiling: u64,
}

impl Outer {
    #[inline(always)]
    pub(super) fn new(max_depth: u32) -> Self {
        Self { watched: 0, spill: [0; _], spilled: 0, max_depth }
    }

    /// How many more containers may be open.
    #[inline(always)]
    fn room(&self) -> u32 {
        self.max_depth - self.watched - 32 * self.spilled as u32
    }

    #[inline(always)]
    fn ceiling(&self) -> u64 {
        2 << self.room().min(MOST_KINDS)
    }
}

impl Nesting {
    #[inline(always)]
    pub(super) fn new() -> Self {
        Self { kinds: NONE, ceiling: 0 }
    }

    #[inline(always)]
    pub(super) fn is_closed(&self, outer: &Outer) -> bool {
        self.kinds == NONE && outer.watched == 0
    }

    /// Visits a block's brackets, of which `curly` marks the braces. Returns the bytes at which the innermost
    /// container so far is an object.
    #[inline(always)]
    pub(super) fn walk(
        &mut self,
        tokens: &Tokens,
        curly: u64,
        text: &[u8],
        base: usize,
        outer: &mut Outer,
        observer: &mut impl Observer,
    ) -> Result<u64, SyntaxError> {
        let mut in_object = (self.kinds & 1).wrapping_neg();
        let mut brackets = tokens.opens | tokens.closes;
        let mut ahead = u64::MAX;
        loop {
            while self.kinds == NONE {
                let (bracket, at) =
                    (brackets & brackets.wrapping_neg(), base + brackets.trailing_zeros() as usize);
                report(tokens, ahead & bracket.wrapping_sub(1), text, base, outer, observer)?;
                if bracket == 0 {
                    return Ok(in_object);
                }
                if bracket & tokens.opens != 0 {
                    if outer.watched == outer.max_depth {
                        return Err(SyntaxError::at(Fault::TooDeep, at));
                    }
                    if bracket & curly == 0 || !observer.enter(at) {
                        self.ceiling = outer.ceiling();
                        break;
                    }
                    outer.watched += 1;
                } else if bracket & curly != 0 && outer.watched > 0 {
                    observer.member_end(at);
                    observer.leave();
                    outer.watched -= 1;
                } else {
                    return Err(SyntaxError::at(Fault::Unexpected, at));
                }
                (ahead, brackets) = (bracket.wrapping_neg(), brackets ^ bracket);
            }
            loop {
                if brackets == 0 {
                    return Ok(in_object);
                }
                let offset = brackets.trailing_zeros();
                let (kind, before) = (curly >> offset & 1, self.kinds);
                if tokens.opens >> offset & 1 != 0 {
                    self.kinds = before << 1 | kind;
                    if self.kinds >= self.ceiling {
                        self.spill(outer, base + offset as usize)?;
                    }
                } else if before & 1 == kind {
                    self.kinds = before >> 1;
                    if self.kinds == NONE && outer.spilled > 0 {
                        self.restore(outer);
                    }
                } else {
                    return Err(SyntaxError::at(Fault::Unexpected, base + offset as usize));
                }
                in_object ^= ((before ^ self.kinds) << 1 & 2).wrapping_neg() << offset;
                brackets &= brackets - 1;
                if self.kinds == NONE {
                    ahead = u64::MAX << offset;
                    break;
                }
            }
        }
    }

    /// Only half of the word goes, so that a text that goes up and down around here seldom comes back.
    #[inline(always)]
    fn spill(&mut self, outer: &mut Outer, at: usize) -> Result<(), SyntaxError> {
        if outer.room() <= MOST_KINDS {
            return Err(SyntaxError::at(Fault::TooDeep, at));
        }
        const KEPT: u32 = MOST_KINDS + 1 - 32;
        outer.spill[outer.spilled] = (self.kinds >> KEPT) as u32;
        outer.spilled += 1;
        *self = Self { kinds: NONE << KEPT | self.kinds & ((1 << KEPT) - 1), ceiling: outer.ceiling() };
        Ok(())
    }

    #[inline(always)]
    fn restore(&mut self, outer: &mut Outer) {
        outer.spilled -= 1;
        *self = Self { kinds: NONE << 32 | u64::from(outer.spill[outer.spilled]), ceiling: outer.ceiling() };
    }
}

/// Tells the observer of the separators `within` the innermost watched object.
#[inline(always)]
fn report(
    tokens: &Tokens,
    within: u64,
    text: &[u8],
    base: usize,
    outer: &Outer,
    observer: &mut impl Observer,
) -> Result<(), SyntaxError> {
    let mut separators = (tokens.commas | tokens.colons) & within;
    if outer.watched == 0 {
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

const NONE: u64 = 1;
const MOST_KINDS: u32 = 62;

//! Checks which token follows which, for a whole block at once.

/// The first byte of each token in a block, by kind.
pub(super) struct Tokens {
    pub(super) opens: u64,
    pub(super) closes: u64,
    pub(super) commas: u64,
    pub(super) colons: u64,
    pub(super) strings: u64,
    pub(super) scalars: u64,
}

/// Each field is 1 if the last token of the blocks so far was of that kind.
#[derive(Default)]
pub(super) struct Grammar {
    member_start: u64,
    key: u64,
    value: u64,
    separator: u64,
}

impl Grammar {
    /// The tokens that may not stand where they do. `in_object` marks the bytes whose innermost
    /// container is an object. That brackets match is for `Nesting` to check.
    #[inline(always)]
    pub(super) fn misplaced(&mut self, tokens: &Tokens, in_object: u64) -> u64 {
        let &Tokens { opens, closes, commas, colons, strings, scalars } = tokens;
        let all = opens | closes | commas | colons | strings | scalars;

        let member_starts = following((opens | commas) & in_object, all, &mut self.member_start);
        let keys = member_starts & strings;
        let after_key = following(keys, all, &mut self.key);
        let after_value = following(closes | scalars | (strings ^ keys), all, &mut self.value);
        let after_separator = following(commas | colons, all, &mut self.separator);

        member_starts & !(strings | closes)
            | (after_key ^ colons)
            | (after_value & !closes ^ commas)
            | after_separator & closes
    }

    #[inline(always)]
    pub(super) fn follows_value(&self) -> bool {
        self.value != 0
    }
}

/// The token after each of `chosen`: adding a bit just past a token carries it across the gap to the next.
#[inline(always)]
fn following(chosen: u64, all: u64, pending: &mut u64) -> u64 {
    let (sum, spilled) = (!all).overflowing_add(chosen << 1 | *pending);
    *pending = u64::from(spilled) | chosen >> 63;
    sum & all
}

//! Iterators over the children of a container.

use core::fmt;

use super::{Json, Text};
use crate::scan::value_length;

/// One member of an object.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Member<'a> {
    /// Its name.
    pub key: Text<'a>,
    /// Its value.
    pub value: Json<'a>,
}

/// The iterator of [`Json::members`].
#[derive(Clone, Debug)]
pub struct Members<'a>(Elements<'a>);

impl<'a> Members<'a> {
    pub(super) fn new(after_brace: &'a [u8]) -> Self {
        Self(Elements::new(after_brace))
    }
}

impl<'a> Iterator for Members<'a> {
    type Item = Member<'a>;

    #[inline]
    fn next(&mut self) -> Option<Member<'a>> {
        Some(Member { key: self.0.next()?.text()?, value: self.0.next()? })
    }
}

/// The iterator of [`Json::elements`].
#[derive(Clone)]
pub struct Elements<'a> {
    rest: &'a [u8],
}

impl<'a> Elements<'a> {
    pub(super) fn new(after_bracket: &'a [u8]) -> Self {
        Self { rest: after_bracket }
    }
}

/// Shows no content: the elements of a batch may hold secrets.
impl fmt::Debug for Elements<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Elements").finish_non_exhaustive()
    }
}

impl<'a> Iterator for Elements<'a> {
    type Item = Json<'a>;

    #[inline]
    fn next(&mut self) -> Option<Json<'a>> {
        while let [b',' | b':' | ..=b' ', rest @ ..] = self.rest {
            self.rest = rest;
        }
        // All that is left after the last child is the closing bracket.
        if self.rest.len() <= 1 {
            return None;
        }
        let (value, rest) = self.rest.split_at(value_length(self.rest));
        self.rest = rest;
        Some(Json(value))
    }
}

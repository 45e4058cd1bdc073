//! Writes an object member by member.

use alloc::vec::Vec;

use crate::json::{Json, Member, Text};

/// An object that is being written. Dropping it writes the closing brace.
///
/// ```
/// # use mcpwire_core::write::Object;
/// let mut out = Vec::new();
/// Object::new(&mut out).string("name", "a\nb").integer("size", 3);
/// assert_eq!(out, br#"{"name":"a\nb","size":3}"#);
/// ```
#[derive(Debug)]
pub struct Object<'a> {
    out: &'a mut Vec<u8>,
    empty: bool,
}

impl<'a> Object<'a> {
    /// Opens an object at the end of `out`.
    #[inline]
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        out.push(b'{');
        Self { out, empty: true }
    }

    /// Starts a member. The caller must append exactly one value to the buffer.
    #[inline]
    pub fn key(&mut self, key: &str) -> &mut Vec<u8> {
        self.separate();
        super::string(self.out, key);
        self.out.push(b':');
        self.out
    }

    /// Starts a member with a key that was read elsewhere, in its original spelling.
    pub fn key_as_written(&mut self, key: Text<'_>) -> &mut Vec<u8> {
        self.separate();
        self.out.push(b'"');
        self.out.extend_from_slice(key.as_written());
        self.out.extend_from_slice(b"\":");
        self.out
    }

    /// Adds a string.
    #[inline]
    pub fn string(&mut self, key: &str, text: &str) -> &mut Self {
        super::string(self.key(key), text);
        self
    }

    /// Adds an integer.
    #[inline]
    pub fn integer(&mut self, key: &str, number: impl Into<i128>) -> &mut Self {
        super::integer(self.key(key), number);
        self
    }

    /// Adds `true` or `false`.
    pub fn boolean(&mut self, key: &str, value: bool) -> &mut Self {
        self.raw(key, if value { b"true" } else { b"false" })
    }

    /// Adds a value that was read elsewhere, byte for byte.
    #[inline]
    pub fn json(&mut self, key: &str, value: Json<'_>) -> &mut Self {
        self.raw(key, value.as_bytes())
    }

    /// Adds `value`, which must be valid JSON.
    #[inline]
    pub fn raw(&mut self, key: &str, value: &[u8]) -> &mut Self {
        self.key(key).extend_from_slice(value);
        self
    }

    /// Adds an object, to be filled through the writer that is returned.
    #[inline]
    pub fn object(&mut self, key: &str) -> Object<'_> {
        Object::new(self.key(key))
    }

    /// Adds a member that was read elsewhere, byte for byte.
    pub fn member(&mut self, member: Member<'_>) -> &mut Self {
        self.key_as_written(member.key).extend_from_slice(member.value.as_bytes());
        self
    }

    /// Adds the members of `object` other than those named in `except`.
    pub fn copy_except(&mut self, object: Json<'_>, except: &[&str]) -> &mut Self {
        for member in object.members().filter(|member| !except.iter().any(|key| member.key == *key)) {
            self.member(member);
        }
        self
    }

    /// Adds members that are already written out: valid JSON, as it stands between the braces of an object.
    #[inline]
    pub fn raw_members(&mut self, members: &[u8]) -> &mut Self {
        if !members.is_empty() {
            self.separate();
            self.out.extend_from_slice(members);
        }
        self
    }

    #[inline]
    fn separate(&mut self) {
        if !core::mem::take(&mut self.empty) {
            self.out.push(b',');
        }
    }
}

impl Drop for Object<'_> {
    #[inline]
    fn drop(&mut self) {
        self.out.push(b'}');
    }
}

//! Building simd-json's tape in buffers that each thread uses again.

use std::cell::Cell;

use mcpwire_core::Json;
use serde::Deserialize;
use simd_json::{Buffers, Deserializer, ErrorType, INPUT_PADDING, Node, Tape};

/// The text that decoded arguments borrow their strings from.
#[derive(Debug)]
pub struct Scratch {
    pub(super) as_sent: Vec<u8>,
    pub(super) repaired: Vec<u8>,
}

impl Default for Scratch {
    #[inline]
    fn default() -> Self {
        Self { as_sent: TEXT.take(), repaired: Vec::new() }
    }
}

impl Drop for Scratch {
    #[inline]
    fn drop(&mut self) {
        if self.as_sent.capacity() <= LARGEST_KEPT {
            _ = TEXT.try_with(|text| text.set(std::mem::take(&mut self.as_sent)));
        }
    }
}

/// Copies `json` into `text`, and builds the tape over the copy.
#[inline]
pub(super) fn tape<'a>(json: &[u8], text: &'a mut Vec<u8>) -> simd_json::Result<Tape<'a>> {
    text.clear();
    text.reserve(json.len() + INPUT_PADDING);
    text.extend_from_slice(json);
    text.extend_from_slice(&PADDING);
    fill(text)
}

/// [`tape`] for a value that is known to be valid. simd-json takes several times as long over a long string
/// as the core does, so it is given `""` in the place of each, and the decoded strings follow the padding.
#[inline]
pub(super) fn tape_of<'a>(json: Json<'_>, text: &'a mut Vec<u8>) -> simd_json::Result<Tape<'a>> {
    let mut rest = json.as_bytes();
    if rest.len() < LONG_STRING {
        return tape(rest, text);
    }
    text.clear();
    let mut lifted = Vec::new();
    json.for_each_long_string(LONG_STRING, |string| {
        let (before, on) = rest.split_at(string.as_bytes().as_ptr().addr() - rest.as_ptr().addr());
        text.extend_from_slice(before);
        lifted.push((text.len() + 1, string, 0));
        text.extend_from_slice(b"\"\"");
        rest = &on[string.as_bytes().len()..];
    });
    text.extend_from_slice(rest);
    text.extend_from_slice(&PADDING);
    let outline = text.len();
    for (_, string, length) in &mut lifted {
        let start = text.len();
        string.text().inspect(|content| content.decode_into(text));
        *length = text.len() - start;
    }

    let (outline, mut decoded) = text.split_at_mut(outline);
    let base = outline.as_ptr().addr();
    let mut tape = fill(outline)?;
    let mut nodes = tape.0.iter_mut();
    for (offset, _, length) in lifted {
        // simd-json decodes in place, so a string's node points at where the string was written.
        let node =
            nodes.find(|node| matches!(node, Node::String(empty) if empty.as_ptr().addr() == base + offset));
        let string = decoded.split_off_mut(..length).and_then(|bytes| simdutf8::basic::from_utf8(bytes).ok());
        let (node, string) =
            node.zip(string).ok_or_else(|| simd_json::Error::generic(ErrorType::ExpectedString))?;
        *node = Node::String(string);
    }
    Ok(tape)
}

#[inline]
fn fill(padded: &mut [u8]) -> simd_json::Result<Tape<'_>> {
    let length = padded.len() - INPUT_PADDING;
    let mut buffers = BUFFERS.take().unwrap_or_default();
    let mut tape = Tape(NODES.take()).reset();
    let filled = simd_json::fill_tape_padded(padded, length, &mut buffers, &mut tape);
    if length <= LARGEST_KEPT {
        BUFFERS.set(Some(buffers));
    }
    filled.map(|()| tape)
}

/// Deserialises from a tape, and keeps its memory.
#[inline]
pub(super) fn read<'a, T: Deserialize<'a>>(tape: Tape<'a>) -> Option<T> {
    let mut deserializer = Deserializer::from_tape(tape);
    let decoded = T::deserialize(&mut deserializer).ok();
    recycle(deserializer.into_tape());
    decoded
}

/// Keeps a tape's memory for the next one.
#[inline]
pub(super) fn recycle(tape: Tape<'_>) {
    if tape.0.capacity() * size_of::<Node<'_>>() <= LARGEST_KEPT {
        NODES.set(tape.reset().0);
    }
}

thread_local! {
    static TEXT: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
    static NODES: Cell<Vec<Node<'static>>> = const { Cell::new(Vec::new()) };
    static BUFFERS: Cell<Option<Box<Buffers>>> = const { Cell::new(None) };
}

const PADDING: [u8; INPUT_PADDING] = [b' '; INPUT_PADDING];
const LONG_STRING: usize = 1024;
/// Buffers that a larger message grew are given back.
const LARGEST_KEPT: usize = 2 << 20;

//! Building simd-json's tape in buffers that each thread uses again.

use std::cell::Cell;

use simd_json::{Buffers, INPUT_PADDING, Tape};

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
    text.extend_from_slice(&[b' '; INPUT_PADDING]);
    let mut buffers = BUFFERS.take().unwrap_or_default();
    let mut tape = Tape(NODES.take()).reset();
    let filled = simd_json::fill_tape_padded(text, json.len(), &mut buffers, &mut tape);
    if json.len() <= LARGEST_KEPT {
        BUFFERS.set(Some(buffers));
    }
    filled.map(|()| tape)
}

/// Keeps a tape's memory for the next one.
#[inline]
pub(super) fn recycle(tape: Tape<'_>) {
    if tape.0.capacity() * size_of::<simd_json::Node<'_>>() <= LARGEST_KEPT {
        NODES.set(tape.reset().0);
    }
}

thread_local! {
    static TEXT: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
    static NODES: Cell<Vec<simd_json::Node<'static>>> = const { Cell::new(Vec::new()) };
    static BUFFERS: Cell<Option<Box<Buffers>>> = const { Cell::new(None) };
}

/// Buffers that a larger message grew are given back.
const LARGEST_KEPT: usize = 2 << 20;

//! Keeps a tape of a value as it is written, so that it can be validated without being parsed again.

use std::cell::Cell;

use serde::Serialize;
use simd_json::{Node, StaticNode};

use super::serializer::{Sink, Writer};

/// Appends `value`, and gives what `inspect` makes of its tape. A value with raw JSON or odd keys in it has none.
pub(crate) fn taped<T>(
    out: &mut Vec<u8>,
    value: &impl Serialize,
    inspect: impl FnOnce(&[Node<'_>]) -> T,
) -> serde_json::Result<Option<T>> {
    let mut recorder = Recorder { out: std::mem::take(out), tape: SPARE.take(), is_whole: true };
    let written = value.serialize(Writer(&mut recorder));
    let Recorder { out: text, tape: Tape { nodes, mut strings, mut places }, is_whole } = recorder;
    *out = text;
    written?;

    let (mut nodes, mut start): (Vec<Node<'_>>, _) = (nodes, 0);
    for (node, end) in places.drain(..) {
        nodes[node] = Node::String(&strings[std::mem::replace(&mut start, end)..end]);
    }
    let verdict = is_whole.then(|| inspect(&nodes));
    let nodes = simd_json::Tape(nodes).reset().0;
    if out.len() <= LARGEST_KEPT {
        strings.clear();
        SPARE.set(Tape { nodes, strings, places });
    }
    Ok(verdict)
}

struct Recorder {
    out: Vec<u8>,
    tape: Tape,
    is_whole: bool,
}

#[derive(Default)]
struct Tape {
    nodes: Vec<Node<'static>>,
    /// The strings that do not outlive their writing, and for each its node and its end.
    strings: String,
    places: Vec<(usize, usize)>,
}

impl Sink for Recorder {
    #[inline(always)]
    fn out(&mut self) -> &mut Vec<u8> {
        &mut self.out
    }

    #[inline(always)]
    fn scalar(&mut self, scalar: impl FnOnce() -> Option<StaticNode>) {
        match scalar() {
            Some(scalar) => self.tape.nodes.push(Node::Static(scalar)),
            None => self.give_up(),
        }
    }

    #[inline(always)]
    fn string(&mut self, text: &str) {
        self.tape.strings.push_str(text);
        self.tape.places.push((self.tape.nodes.len(), self.tape.strings.len()));
        self.name("");
    }

    #[inline(always)]
    fn name(&mut self, name: &'static str) {
        self.tape.nodes.push(Node::String(name));
    }

    #[inline(always)]
    fn open(&mut self) -> usize {
        self.name("");
        self.tape.nodes.len() - 1
    }

    #[inline(always)]
    fn close(&mut self, opened: usize, len: usize, is_object: bool) {
        let count = self.tape.nodes.len() - opened - 1;
        self.tape.nodes[opened] =
            if is_object { Node::Object { len, count } } else { Node::Array { len, count } };
    }

    fn give_up(&mut self) {
        self.is_whole = false;
    }
}

thread_local! {
    static SPARE: Cell<Tape> = Cell::default();
}

/// A tape takes up to 16 times the bytes of its text.
const LARGEST_KEPT: usize = 256 << 10;

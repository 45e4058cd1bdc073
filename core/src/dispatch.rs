//! Method names resolved through a hash table that the compiler fills.

use crate::json::Text;

/// A table from method names to values of your choice, built at compile time.
///
/// ```
/// use mcpwire_core::{Frame, Message, MethodTable, Request};
///
/// type Handler = fn(Request<'_>) -> usize;
/// static ROUTES: MethodTable<Handler> = MethodTable::new(&[
///     ("count", |request| request.params().json().map_or(0, |params| params.elements().count())),
///     ("zero", |_| 0),
/// ]);
///
/// let frame = Frame::parse(br#"{"jsonrpc":"2.0","id":1,"method":"count","params":[7,8]}"#)?;
/// let Message::Request(request) = frame.view() else { panic!("not a request") };
/// assert_eq!(ROUTES.get(request.method_name()).map(|handler| handler(request)), Some(2));
/// # Ok::<(), mcpwire_core::SyntaxError>(())
/// ```
#[derive(Debug)]
pub struct MethodTable<T: 'static> {
    entries: &'static [(&'static str, T)],
    /// Open addressing. A slot holds an index into `entries`, or one past its end.
    slots: [u8; SLOTS],
}

impl<T> MethodTable<T> {
    /// Builds the table.
    ///
    /// # Panics
    ///
    /// If a name repeats, has a backslash, or there are more than 255. In a `static` or a `const`, that
    /// is a compile error.
    pub const fn new(entries: &'static [(&'static str, T)]) -> Self {
        assert!(entries.len() <= EMPTY as usize, "a method table holds at most 255 names");
        let mut slots = [EMPTY; SLOTS];
        let mut index = 0;
        while index < entries.len() {
            let name = entries[index].0.as_bytes();
            assert!(!has_backslash(name), "a method name cannot have a backslash");
            let mut slot = home(name);
            while slots[slot] != EMPTY {
                assert!(!same(entries[slots[slot] as usize].0.as_bytes(), name), "a method name is repeated");
                slot = (slot + 1) % SLOTS;
            }
            slots[slot] = index as u8;
            index += 1;
        }
        Self { entries, slots }
    }

    /// The value for `name`, however the name is escaped.
    #[inline]
    pub fn get(&self, name: Text<'_>) -> Option<&T> {
        let written = name.as_written();
        let mut slot = home(written);
        while let Some((key, value)) = self.entries.get(usize::from(self.slots[slot])) {
            if key.as_bytes() == written {
                return Some(value);
            }
            slot = (slot + 1) % SLOTS;
        }
        self.get_escaped(name)
    }

    #[cold]
    fn get_escaped(&self, name: Text<'_>) -> Option<&T> {
        let entries = if name.has_escape() { self.entries } else { &[] };
        entries.iter().find(|(key, _)| name == *key).map(|(_, value)| value)
    }
}

/// Names are few and known, so their length and three of their bytes spread them well enough.
#[inline]
const fn home(name: &[u8]) -> usize {
    let [first, .., last] = name else { return 0 };
    let sample = u32::from_le_bytes([name.len() as u8, *first, name[name.len() / 2], *last]);
    (sample.wrapping_mul(0x9E37_79B1) >> (32 - SLOTS.ilog2())) as usize
}

const fn same(left: &[u8], right: &[u8]) -> bool {
    let mut at = 0;
    while at < left.len() && at < right.len() && left[at] == right[at] {
        at += 1;
    }
    at == left.len() && at == right.len()
}

const fn has_backslash(name: &[u8]) -> bool {
    let mut at = 0;
    while at < name.len() && name[at] != b'\\' {
        at += 1;
    }
    at < name.len()
}

const SLOTS: usize = 512;
const EMPTY: u8 = u8::MAX;

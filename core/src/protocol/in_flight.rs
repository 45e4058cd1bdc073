//! The calls of one sender that have not been answered, as cancellation needs them.

use alloc::{boxed::Box, collections::BTreeMap};

use crate::message::Id;

/// Unanswered calls by id, each with a value of the driver's such as a task handle.
///
/// A call may write to its caller only while its [`Ticket`] is here. Cancelling takes the ticket away, so
/// nothing follows a cancellation, and a late reply never lands on an id that has been used again.
#[derive(Debug)]
pub struct InFlight<T> {
    calls: BTreeMap<Ticket, T>,
    issued: u64,
}

/// Stands for one call, even among several with the same id.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(Key, u64);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    None,
    Integer(i128),
    Text(Box<str>),
    OtherNumber(Box<str>),
}

impl Key {
    fn new(id: Id<'_>) -> Self {
        let json = id.json();
        match (json.text(), json.as_integer()) {
            (Some(text), _) => Self::Text(text.decode().into()),
            (_, Some(integer)) => Self::Integer(integer),
            _ => Self::OtherNumber(json.as_str().into()),
        }
    }
}

impl<T> InFlight<T> {
    /// Records a call. One without an id, such as a whole batch, cannot be cancelled by the sender.
    pub fn begin<'a>(&mut self, id: impl Into<Option<Id<'a>>>, value: T) -> Ticket {
        self.issued += 1;
        let ticket = Ticket(id.into().map_or(Key::None, Key::new), self.issued);
        self.calls.insert(ticket.clone(), value);
        ticket
    }

    /// The value of a call that is still wanted.
    pub fn get_mut(&mut self, ticket: &Ticket) -> Option<&mut T> {
        self.calls.get_mut(ticket)
    }

    /// Ends a call. `None` means that it was cancelled, and that its reply must be dropped.
    pub fn finish(&mut self, ticket: &Ticket) -> Option<T> {
        self.calls.remove(ticket)
    }

    /// Cancels the calls with this id as the iterator yields them. An unknown id yields nothing.
    pub fn cancel(&mut self, id: Id<'_>) -> impl Iterator<Item = T> {
        let key = Key::new(id);
        self.calls
            .extract_if(Ticket(key.clone(), 0)..=Ticket(key, u64::MAX), |_, _| true)
            .map(|(_, value)| value)
    }

    /// The values of the unanswered calls.
    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.calls.values()
    }

    /// Ends every call.
    pub fn drain(&mut self) -> impl Iterator<Item = T> + use<T> {
        core::mem::take(&mut self.calls).into_values()
    }

    /// Whether no call is unanswered.
    pub fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }
}

impl<T> Default for InFlight<T> {
    fn default() -> Self {
        Self { calls: BTreeMap::new(), issued: 0 }
    }
}

//! What a JSON text says, put together from serde_json's reading of its parts.

use mcpwire::wire::Json;
use serde_json::{Map, Value};

use crate::reference;

pub(super) struct Reading {
    /// Each number is an integer if it is written as one and fits 64 bits, and else the nearest float.
    pub(super) as_written: Value,
    /// The same, but a whole number such as `12.0` is an integer too. A decoder may take either reading.
    pub(super) respelt: Value,
    /// An object has a name twice.
    pub(super) repeats: bool,
    /// It has what a decoder may refuse: an integer past 64 bits, or a number past every float.
    pub(super) unreadable: bool,
}

impl Reading {
    /// `None` unless `text` is JSON that stays within the nesting limit when a message is put around it.
    pub(super) fn of(text: &[u8]) -> Option<Self> {
        let text = reference::value(text).filter(|text| reference::depth(text) <= 500)?;
        let mut reading =
            Self { as_written: Value::Null, respelt: Value::Null, repeats: false, unreadable: false };
        (reading.as_written, reading.respelt) = reading.read(text);
        Some(reading)
    }

    pub(super) fn may_be_refused(&self) -> bool {
        self.repeats || self.unreadable
    }

    fn read(&mut self, text: &str) -> (Value, Value) {
        let both = |value: Value| (value.clone(), value);
        match text.as_bytes()[0] {
            b'{' => {
                let (mut as_written, mut respelt) = (Map::new(), Map::new());
                for (name, value) in reference::members(text) {
                    let (left, right) = self.read(value);
                    self.repeats |= as_written.insert(name.clone(), left).is_some();
                    respelt.insert(name, right);
                }
                (as_written.into(), respelt.into())
            }
            b'[' => {
                let (as_written, respelt): (Vec<_>, Vec<_>) =
                    reference::elements(text).into_iter().map(|element| self.read(element)).unzip();
                (as_written.into(), respelt.into())
            }
            b'"' => both(reference::string(text).unwrap().into()),
            b't' | b'f' | b'n' => both(text.parse().unwrap()),
            _ => {
                let integer = |whole: i128| serde_json::Number::from_i128(whole).map(Value::Number);
                let whole = Json::parse(text.as_bytes()).unwrap().as_integer().and_then(integer);
                let float: f64 = text.parse().unwrap();
                let is_plain = !text.contains(['.', 'e', 'E']);
                self.unreadable |= float.is_infinite() || is_plain && whole.is_none();
                let as_written = text.parse().ok().and_then(integer).unwrap_or(float.into());
                (as_written.clone(), whole.unwrap_or(as_written))
            }
        }
    }
}

/// An integer must keep every digit, and another number stay the same float.
pub(super) fn same(sent: &Value, received: &Value) -> bool {
    match (sent, received) {
        (Value::Number(sent), Value::Number(received)) if sent.is_f64() => sent.as_f64() == received.as_f64(),
        (Value::Array(sent), Value::Array(received)) => {
            sent.len() == received.len() && sent.iter().zip(received).all(|(left, right)| same(left, right))
        }
        (Value::Object(sent), Value::Object(received)) => {
            sent.len() == received.len()
                && sent.iter().all(|(name, left)| received.get(name).is_some_and(|right| same(left, right)))
        }
        _ => sent == received,
    }
}

//! A JSON value that is decoded when it is first looked at.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::OnceLock;

use mcpwire_core::Json;
use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use crate::decode;

/// A [`Value`] that a client keeps as text until it is read, since building the tree costs more than the rest of a call.
///
/// It dereferences to the value, and `.into()` converts in both directions. [`LazyValue::decode`] gives a type of your
/// own, and builds no tree at all.
///
/// ```
/// use mcpwire::{model::LazyValue, serde_json::json};
///
/// let data = LazyValue::from(json!([1.5, 2.0]));
/// assert_eq!(data[0], 1.5);
/// assert_eq!(data.decode::<Vec<f32>>()?, [1.5, 2.0]);
/// # Ok::<(), mcpwire::serde_json::Error>(())
/// ```
#[derive(Clone)]
pub struct LazyValue {
    /// Valid JSON. It is dropped when the value may change.
    text: Option<Box<[u8]>>,
    value: OnceLock<Box<Value>>,
}

impl LazyValue {
    /// Reads it as a `T`.
    pub fn decode<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        match self.json() {
            Some(json) => decode::value(json),
            None => T::deserialize(self.value.get().map_or(&Value::Null, |value| value)),
        }
    }

    fn json(&self) -> Option<Json<'_>> {
        decode::validated(self.text.as_deref()?)
    }
}

impl Deref for LazyValue {
    type Target = Value;

    fn deref(&self) -> &Value {
        self.value.get_or_init(|| self.json().map(decode::tree).unwrap_or_default().into())
    }
}

impl DerefMut for LazyValue {
    fn deref_mut(&mut self) -> &mut Value {
        let _: &Value = self;
        self.text = None;
        self.value.get_mut().expect("dereferencing has decoded it")
    }
}

impl Default for LazyValue {
    fn default() -> Self {
        Value::Null.into()
    }
}

impl From<Value> for LazyValue {
    fn from(value: Value) -> Self {
        Self { text: None, value: Box::new(value).into() }
    }
}

impl From<LazyValue> for Value {
    fn from(mut lazy: LazyValue) -> Self {
        lazy.take()
    }
}

impl PartialEq for LazyValue {
    fn eq(&self, other: &Self) -> bool {
        self.text.is_some() && self.text == other.text || **self == **other
    }
}

impl PartialEq<Value> for LazyValue {
    fn eq(&self, other: &Value) -> bool {
        **self == *other
    }
}

impl fmt::Debug for LazyValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&**self, f)
    }
}

impl fmt::Display for LazyValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&**self, f)
    }
}

impl Serialize for LazyValue {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Value::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for LazyValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(decode::UNDECODED, LazyVisitor)
    }
}

/// Only the client's own reader hands over the text. With any other, the value is decoded at once.
struct LazyVisitor;

impl<'de> Visitor<'de> for LazyVisitor {
    type Value = LazyValue;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON value")
    }

    fn visit_borrowed_bytes<E>(self, text: &[u8]) -> Result<LazyValue, E> {
        Ok(LazyValue { text: Some(text.into()), value: OnceLock::new() })
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, value: D) -> Result<LazyValue, D::Error> {
        Value::deserialize(value).map(LazyValue::from)
    }

    fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<LazyValue, A::Error> {
        self.visit_newtype_struct(MapAccessDeserializer::new(members))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::CallToolResult;

    fn structured(text: &str) -> Option<LazyValue> {
        let result = format!(r#"{{"structuredContent": {text}, "content": []}}"#);
        decode::value::<CallToolResult>(Json::parse(result.as_bytes()).unwrap()).unwrap().structured_content
    }

    #[test]
    fn no_tree_is_built_until_it_is_read() {
        let mut lazy = structured("[1, 2.0]").unwrap();
        assert_eq!(lazy.decode::<[u8; 2]>().unwrap(), [1, 2]);
        assert!(lazy.value.get().is_none());
        assert_eq!(lazy, structured("[1,2.0]").unwrap());

        lazy[0] = 3.into();
        assert_eq!(lazy.decode::<[f32; 2]>().unwrap(), [3.0, 2.0]);
        assert_ne!(lazy, structured("[1, 2.0]").unwrap());
        assert_eq!(serde_json::to_string(&lazy).unwrap(), "[3,2.0]");
    }

    #[test]
    fn any_valid_text_gives_a_value() {
        assert_eq!(structured("null").unwrap(), Value::Null);
        assert_eq!(structured(r#"["\ud800", 1e999]"#).unwrap(), json!(["\u{fffd}", 1e308]));
        let nested = r#"{ "a" : 1, "\ud800": [[], {}, [{"b": null}], 1.0, -1e999] , "a": true }"#;
        let expected = json!({"a": true, "\u{fffd}": [[], {}, [{"b": null}], 1.0, -1e308]});
        assert_eq!(structured(nested).unwrap(), expected);
    }

    #[test]
    fn the_keys_that_serde_json_reserves_are_ordinary_keys() {
        for inner in [json!(5), json!("[1"), json!("[1]")] {
            let value = json!({"kept": 1, "odd": {"$serde_json::private::RawValue": inner}});
            assert_eq!(structured(&value.to_string()).unwrap(), value);
        }
    }
}

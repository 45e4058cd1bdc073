//! Typed values from JSON text that has been validated.

use std::borrow::Cow;
use std::ops::Range;

use mcpwire_core::{Cursor, Json, Kind, Scanner, Text};
use serde::de::value::MapAccessDeserializer;
use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, Error as _, IntoDeserializer, MapAccess, SeqAccess,
    Visitor,
};
use serde_json::{Error, Map, Result, Value};

use crate::schema::mend;

/// The name of a newtype that is to be given its JSON text, as bytes.
pub(crate) const UNDECODED: &str = "$mcpwire::Undecoded";

/// Decodes `json` as a `T`, usually in one pass and with no copy of it. A lone surrogate reads as U+FFFD, and `12.0`
/// will do for an integer.
pub(crate) fn value<T: DeserializeOwned>(json: Json<'_>) -> Result<T> {
    T::deserialize(&mut Reader::new(json)).or_else(|_| {
        let mut mended = Vec::new();
        mend(&mut mended, json.as_bytes());
        let decoded = validated(&mended).and_then(|json| T::deserialize(&mut Reader::new(json)).ok());
        // serde_json stops at 128 levels, but has the better messages for a value of the wrong shape.
        decoded.map_or_else(|| serde_json::from_slice(&mended), Ok)
    })
}

/// Decodes each element of the array that `object` has under `key`, as [`value`] would, without first passing over
/// the array to find where they end. `visit` also gets a cursor that stands before the element.
#[cfg(feature = "client")]
pub(crate) fn elements<'a, T: DeserializeOwned>(
    object: Json<'a>,
    key: &str,
    mut visit: impl FnMut(Result<T>, Cursor<'a>),
) {
    let mut reader = Reader::new(object);
    reader.cursor.enter();
    while reader.cursor.value().is_some_and(|name| !name.says(key)) {
        reader.cursor.value();
    }
    if !object.is_object() || reader.cursor.peek() != Some(Kind::Array) {
        return;
    }
    reader.cursor.enter();
    while reader.cursor.peek().is_some() {
        let start = reader.cursor.clone();
        let mut element = T::deserialize(&mut reader);
        if element.is_err() {
            reader.cursor = start.clone();
            element = reader.take().and_then(value);
        }
        visit(element, start);
    }
}

/// Builds the tree of `json`. This cannot fail, unlike `Value::deserialize`, to which some keys mean something.
pub(crate) fn tree(json: Json<'_>) -> Value {
    Reader::new(json).tree()
}

/// A view of text that was valid JSON when it arrived, however deep the limit was then.
pub(crate) fn validated(text: &[u8]) -> Option<Json<'_>> {
    Json::parse_with(text, Scanner::default().max_depth(Scanner::DEEPEST)).ok()
}

/// Most strings and numbers are short, so checking each for UTF-8 and for escapes would cost more than reading it.
/// Both checks are made on the whole text.
struct Reader<'a> {
    cursor: Cursor<'a>,
    whole: &'a str,
    /// There is no backslash between the last string that was read and this offset.
    plain_until: usize,
}

impl<'a> Reader<'a> {
    #[inline]
    fn new(json: Json<'a>) -> Self {
        Self { cursor: json.cursor(), whole: json.as_str(), plain_until: 0 }
    }

    #[inline]
    fn take(&mut self) -> Result<Json<'a>> {
        self.cursor.value().ok_or_else(|| Error::custom("a value is missing"))
    }

    #[inline]
    fn inside<T>(&mut self, visit: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.cursor.enter();
        let visited = visit(self)?;
        if self.cursor.leave() {
            Ok(visited)
        } else {
            Err(Error::custom("there are more values than expected"))
        }
    }

    fn tree(&mut self) -> Value {
        let container = match self.cursor.peek() {
            Some(Kind::Object) => {
                self.cursor.enter();
                let mut members = Map::new();
                while let Some(key) = self.cursor.value().and_then(Json::text) {
                    members.insert(self.string(key).into_owned(), self.tree());
                }
                Value::Object(members)
            }
            Some(Kind::Array) => {
                self.cursor.enter();
                let mut elements = Vec::with_capacity(self.numbers_ahead());
                while self.cursor.peek().is_some() {
                    elements.push(self.tree());
                }
                Value::Array(elements)
            }
            _ => {
                let Some(json) = self.cursor.value() else { return Value::Null };
                return self.scalar(json).map_or_else(|| value(json).unwrap_or_default(), Value::from);
            }
        };
        self.cursor.leave();
        container
    }

    /// The length of the array just entered if it is one of numbers, such as an embedding, and otherwise perhaps 0.
    fn numbers_ahead(&mut self) -> usize {
        if self.cursor.peek() != Some(Kind::Number) {
            return 0;
        }
        let Some(first) = self.cursor.clone().value() else { return 0 };
        let rest = &self.whole.as_bytes()[self.span(first.as_bytes()).end..];
        let end = memchr::memchr3(b']', b'[', b'"', rest).filter(|&end| rest[end] == b']');
        end.map_or(0, |end| 1 + memchr::memchr_iter(b',', &rest[..end]).count())
    }

    /// `None` for a number that is past every float.
    #[inline]
    fn scalar(&mut self, json: Json<'a>) -> Option<Scalar<'a>> {
        if let Some(text) = json.text() {
            return Some(Scalar::Text(self.string(text)));
        }
        if json.kind() != Kind::Number {
            return Some(json.as_bool().map_or(Scalar::Null, Scalar::Boolean));
        }
        let number = &self.whole[self.span(json.as_bytes())];
        let whole = number.parse().map(Scalar::Unsigned).or_else(|_| number.parse().map(Scalar::Signed));
        whole.ok().or_else(|| number.parse().ok().filter(|float: &f64| float.is_finite()).map(Scalar::Float))
    }

    #[inline]
    fn string(&mut self, text: Text<'a>) -> Cow<'a, str> {
        let span = self.span(text.as_written());
        if span.end > self.plain_until {
            let rest = &self.whole.as_bytes()[span.start..];
            self.plain_until = span.start + memchr::memchr(b'\\', rest).unwrap_or(rest.len());
        }
        if span.end > self.plain_until { text.decode() } else { Cow::Borrowed(&self.whole[span]) }
    }

    /// Where a part of the whole text lies in it.
    #[inline]
    fn span(&self, part: &[u8]) -> Range<usize> {
        let start = part.as_ptr().addr() - self.whole.as_ptr().addr();
        start..start + part.len()
    }
}

impl<'a> Deserializer<'a> for &mut Reader<'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        match self.cursor.peek() {
            Some(Kind::Object) => self.inside(|members| visitor.visit_map(members)),
            Some(Kind::Array) => self.inside(|elements| visitor.visit_seq(elements)),
            _ => match self.take().map(|json| self.scalar(json))?.ok_or_else(out_of_range)? {
                Scalar::Text(Cow::Borrowed(text)) => visitor.visit_borrowed_str(text),
                Scalar::Text(Cow::Owned(text)) => visitor.visit_string(text),
                Scalar::Unsigned(number) => visitor.visit_u64(number),
                Scalar::Signed(number) => visitor.visit_i64(number),
                Scalar::Float(number) => visitor.visit_f64(number),
                Scalar::Boolean(truth) => visitor.visit_bool(truth),
                Scalar::Null => visitor.visit_unit(),
            },
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        if self.cursor.peek() != Some(Kind::Null) {
            return visitor.visit_some(self);
        }
        self.take()?;
        visitor.visit_none()
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, name: &'static str, visitor: V) -> Result<V::Value> {
        match name {
            UNDECODED => visitor.visit_borrowed_bytes(self.take()?.as_bytes()),
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        if self.cursor.peek() == Some(Kind::Object) {
            return self.inside(|variant| visitor.visit_enum(MapAccessDeserializer::new(variant)));
        }
        let name = self.take()?.text().ok_or_else(|| Error::custom("expected a variant"))?;
        visitor.visit_enum(name.decode().into_deserializer())
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        self.take()?;
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf
        unit unit_struct seq tuple tuple_struct map struct identifier
    }
}

impl<'a> SeqAccess<'a> for Reader<'a> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.cursor.peek().map(|_| seed.deserialize(self)).transpose()
    }
}

impl<'a> MapAccess<'a> for Reader<'a> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.next_element_seed(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value> {
        seed.deserialize(self)
    }
}

enum Scalar<'a> {
    Text(Cow<'a, str>),
    Unsigned(u64),
    Signed(i64),
    Float(f64),
    Boolean(bool),
    Null,
}

impl From<Scalar<'_>> for Value {
    #[inline]
    fn from(scalar: Scalar<'_>) -> Self {
        match scalar {
            Scalar::Text(text) => text.into(),
            Scalar::Unsigned(number) => number.into(),
            Scalar::Signed(number) => number.into(),
            Scalar::Float(number) => number.into(),
            Scalar::Boolean(truth) => truth.into(),
            Scalar::Null => Self::Null,
        }
    }
}

#[cold]
fn out_of_range() -> Error {
    Error::custom("a number is out of range")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn decoded<T: DeserializeOwned>(text: &str) -> Option<T> {
        T::deserialize(&mut Reader::new(Json::parse(text.as_bytes()).unwrap())).ok()
    }

    #[test]
    fn enums_and_tuples_are_read_whole() {
        #[derive(Debug, PartialEq, serde::Deserialize)]
        enum Shape {
            Dot,
            Line(u8, Option<u8>),
            Square { side: i8 },
        }
        let shapes = r#"[ "Dot" , {"Line": [1, null]}, {"Square": {"x": [{}], "side": -2} } ]"#;
        assert_eq!(decoded(shapes), Some([Shape::Dot, Shape::Line(1, None), Shape::Square { side: -2 }]));
        for wrong in [r#"{"Line":[1,2,3]}"#, r#"{"Line":[1]}"#, r#"{"Dot":null,"x":1}"#, "{}", "1"] {
            assert_eq!(decoded::<Shape>(wrong), None, "{wrong}");
        }
        assert_eq!(decoded(r#""\ud800""#), Some(String::from("\u{fffd}")));
    }

    #[test]
    #[cfg(feature = "client")]
    fn an_element_that_fails_does_not_hide_the_next() {
        let all = |text: &str| {
            let mut all = Vec::new();
            elements(Json::parse(text.as_bytes()).unwrap(), "list", |element, mut start| {
                all.push((element.ok(), start.value().unwrap().as_str().len()));
            });
            all
        };
        let page = r#"{"a": "list", "b": {"list": [1]}, "list": [["\n",1], ["\t",[2]], ["x",3.0], ["y",4]], "c": 1}"#;
        let pair = |text: &str, number: u8| Some((text.to_owned(), number));
        assert_eq!(all(page), [(pair("\n", 1), 8), (None, 10), (pair("x", 3), 9), (pair("y", 4), 7)]);
        for listless in [r#"{"list": {"a": 1}}"#, r#"{"a": [1]}"#, r#"["list", [1]]"#, "{}", "1"] {
            assert_eq!(all(listless), [], "{listless}");
        }
    }

    fn values() -> impl Strategy<Value = Value> {
        let scalar = prop_oneof![
            any::<Option<bool>>().prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            any::<u64>().prop_map(Value::from),
            any::<f64>().prop_map(Value::from),
            r#"[a\]},:"\\\né]{0,80}"#.prop_map(Value::from),
        ];
        scalar.prop_recursive(4, 40, 5, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
                prop::collection::vec(("[a\"]{0,3}", inner), 0..5).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn what_serde_json_wrote_is_read_back(value in values()) {
            for text in [format!("{value}"), format!("{value:#}")] {
                prop_assert_eq!(decoded(&text), Some(value.clone()));
                prop_assert_eq!(&tree(Json::parse(text.as_bytes()).unwrap()), &value);
            }
        }
    }
}

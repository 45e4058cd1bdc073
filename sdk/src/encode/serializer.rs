//! A serde serializer that writes what serde_json does, with strings through the core's vectorised writer.
//! serde_json escapes byte by byte, which was a third of the cost of a large call.

use mcpwire_core::write;
use serde::ser::{self, Error as _, Serialize};
use serde_json::{Error, Result};
use simd_json::StaticNode;

/// Where the text goes. It may also note each value, in the terms of simd-json's tape.
pub(super) trait Sink {
    fn out(&mut self) -> &mut Vec<u8>;

    /// `None` is a number that a tape cannot hold.
    fn scalar(&mut self, _scalar: impl FnOnce() -> Option<StaticNode>) {}

    fn string(&mut self, _text: &str) {}

    fn name(&mut self, _name: &'static str) {}

    /// Gives what [`Sink::close`] needs to find this container.
    fn open(&mut self) -> usize {
        0
    }

    fn close(&mut self, _opened: usize, _len: usize, _is_object: bool) {}

    /// Something was written that was not noted.
    fn give_up(&mut self) {}
}

impl Sink for Vec<u8> {
    #[inline(always)]
    fn out(&mut self) -> &mut Vec<u8> {
        self
    }
}

pub(super) struct Writer<'a, S>(pub(super) &'a mut S);

/// An array or an object that is being written.
pub(super) struct Container<'a, S> {
    sink: &'a mut S,
    len: usize,
    opened: usize,
    /// What closes it. serde_json's raw values and arbitrary numbers pose as structs whose one field is their
    /// text, and have nothing to close.
    closing: Option<u8>,
    /// The object around it, if it is the content of a variant.
    variant: Option<usize>,
}

impl<'a, S: Sink> Writer<'a, S> {
    #[inline(always)]
    fn open(self, [opening, closing]: &[u8; 2], variant: Option<&'static str>) -> Result<Container<'a, S>> {
        let variant = variant.map(|name| open_variant(self.0, name));
        self.0.out().push(*opening);
        Ok(Container { opened: self.0.open(), sink: self.0, len: 0, closing: Some(*closing), variant })
    }
}

fn open_variant(sink: &mut impl Sink, name: &'static str) -> usize {
    let opened = sink.open();
    sink.out().push(b'{');
    key(sink, name);
    opened
}

fn close_variant(sink: &mut impl Sink, opened: usize) {
    sink.out().push(b'}');
    sink.close(opened, 1, true);
}

#[inline(always)]
fn key(sink: &mut impl Sink, name: &'static str) {
    write::string(sink.out(), name);
    sink.out().push(b':');
    sink.name(name);
}

macro_rules! by_serde_json {
    ($($($method:ident($type:ty))+ => $node:expr;)+) => {$($(
        #[inline]
        fn $method(self, value: $type) -> Result<()> {
            self.0.scalar(|| $node(value));
            serde_json::Serializer::new(self.0.out()).$method(value)
        }
    )+)+};
}

impl<'a, S: Sink> ser::Serializer for Writer<'a, S> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Container<'a, S>;
    type SerializeTuple = Container<'a, S>;
    type SerializeTupleStruct = Container<'a, S>;
    type SerializeTupleVariant = Container<'a, S>;
    type SerializeMap = Container<'a, S>;
    type SerializeStruct = Container<'a, S>;
    type SerializeStructVariant = Container<'a, S>;

    by_serde_json! {
        serialize_bool(bool) => |truth| Some(StaticNode::Bool(truth));
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64)
            => |number| Some(StaticNode::from(number));
        serialize_f64(f64) => |number: f64| number.is_finite().then_some(StaticNode::F64(number));
        // An `f32` is written with fewer digits than its value has as an `f64`.
        serialize_f32(f32) serialize_i128(i128) serialize_u128(u128) serialize_bytes(&[u8]) => |_| None;
        serialize_unit_struct(&'static str) => |_| Some(StaticNode::Null);
    }

    #[inline(always)]
    fn serialize_str(self, text: &str) -> Result<()> {
        if text.len() >= LONG_STRING {
            // Room for its escapes and for the members that follow, since to grow the buffer then would copy it.
            self.0.out().reserve(text.len() + text.len() / 8 + 512);
        }
        write::string(self.0.out(), text);
        self.0.string(text);
        Ok(())
    }

    fn serialize_char(self, character: char) -> Result<()> {
        self.serialize_str(character.encode_utf8(&mut [0; 4]))
    }

    fn serialize_unit(self) -> Result<()> {
        self.serialize_unit_struct("")
    }

    fn serialize_none(self) -> Result<()> {
        self.serialize_unit()
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<()> {
        value.serialize(self)
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Result<()> {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Result<()> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Result<()> {
        let opened = open_variant(self.0, variant);
        value.serialize(Writer(self.0)).map(|()| close_variant(self.0, opened))
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<Container<'a, S>> {
        self.open(b"[]", None)
    }

    fn serialize_tuple(self, _: usize) -> Result<Container<'a, S>> {
        self.open(b"[]", None)
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Container<'a, S>> {
        self.open(b"[]", None)
    }

    fn serialize_tuple_variant(
        self,
        _: &str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Container<'a, S>> {
        self.open(b"[]", Some(variant))
    }

    #[inline]
    fn serialize_map(self, _: Option<usize>) -> Result<Container<'a, S>> {
        self.open(b"{}", None)
    }

    #[inline]
    fn serialize_struct(self, name: &str, _: usize) -> Result<Container<'a, S>> {
        match name.starts_with("$serde_json::private::") {
            true => Ok(Container { sink: self.0, len: 0, opened: 0, closing: None, variant: None }),
            false => self.open(b"{}", None),
        }
    }

    fn serialize_struct_variant(
        self,
        _: &str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Container<'a, S>> {
        self.open(b"{}", Some(variant))
    }
}

impl<S: Sink> Container<'_, S> {
    #[inline(always)]
    fn separate(&mut self) {
        if self.len > 0 {
            self.sink.out().push(b',');
        }
        self.len += 1;
    }

    #[inline(always)]
    fn element(&mut self, value: &(impl Serialize + ?Sized)) -> Result<()> {
        self.separate();
        value.serialize(Writer(self.sink))
    }

    #[inline(always)]
    fn field(&mut self, name: &'static str, value: &(impl Serialize + ?Sized)) -> Result<()> {
        if self.closing.is_none() {
            return self.raw(serde_json::to_value(value)?.as_str().unwrap_or("null"));
        }
        self.separate();
        key(self.sink, name);
        value.serialize(Writer(self.sink))
    }

    /// In JSON, the separators can stand only inside strings, where an escape means the same.
    fn raw(&mut self, json: &str) -> Result<()> {
        self.sink.give_up();
        write::one_line(
            self.sink.out(),
            json.replace('\u{2028}', "\\u2028").replace('\u{2029}', "\\u2029").as_bytes(),
        );
        Ok(())
    }
}

macro_rules! containers {
    ($($trait:ident { $method:ident($($key:ident)?) => $write:ident })+) => {$(
        impl<S: Sink> ser::$trait for Container<'_, S> {
            type Ok = ();
            type Error = Error;

            #[inline(always)]
            fn $method<T: Serialize + ?Sized>(&mut self, $($key: &'static str,)? value: &T) -> Result<()> {
                self.$write($($key,)? value)
            }

            #[inline]
            fn end(self) -> Result<()> {
                if let Some(closing) = self.closing {
                    self.sink.out().push(closing);
                    self.sink.close(self.opened, self.len, closing == b'}');
                }
                self.variant.inspect(|&opened| close_variant(self.sink, opened));
                Ok(())
            }
        }
    )+};
}

containers! {
    SerializeSeq { serialize_element() => element }
    SerializeTuple { serialize_element() => element }
    SerializeTupleStruct { serialize_field() => element }
    SerializeTupleVariant { serialize_field() => element }
    SerializeStruct { serialize_field(key) => field }
    SerializeStructVariant { serialize_field(key) => field }
}

impl<S: Sink> ser::SerializeMap for Container<'_, S> {
    type Ok = ();
    type Error = Error;

    /// A number or a boolean becomes a key by being quoted.
    #[inline]
    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<()> {
        let start = self.sink.out().len() + usize::from(self.len > 0);
        self.element(key)?;
        match self.sink.out().get(start) {
            Some(b'"') => {}
            Some(b'-' | b'0'..=b'9' | b't' | b'f') => {
                self.sink.out().insert(start, b'"');
                self.sink.out().push(b'"');
                self.sink.give_up();
            }
            _ => return Err(Error::custom("key must be a string")),
        }
        Ok(())
    }

    #[inline]
    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        self.sink.out().push(b':');
        value.serialize(Writer(self.sink))
    }

    fn end(self) -> Result<()> {
        ser::SerializeSeq::end(self)
    }
}

const LONG_STRING: usize = 4096;

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde::Serialize;
    use serde_json::{json, value::RawValue};

    use crate::encode::{taped, value};

    #[derive(Serialize)]
    enum Shape {
        Unit,
        Newtype(Option<u8>),
        Tuple(char, f32),
        Struct { wide: i128, nothing: () },
    }

    #[derive(Serialize)]
    struct Pair(Shape, Vec<Shape>);

    fn written(typed: &impl Serialize) -> serde_json::Result<String> {
        let mut out = Vec::new();
        value(&mut out, typed).map(|()| String::from_utf8(out).unwrap())
    }

    #[test]
    fn every_shape_is_written_as_serde_json_writes_it() {
        let shapes = vec![Shape::Newtype(None), Shape::Newtype(Some(1)), Shape::Tuple('"', 0.1)];
        let all = (
            Pair(Shape::Unit, shapes),
            Shape::Struct { wide: i128::MIN, nothing: () },
            (BTreeMap::from([(-1, f64::NAN), (2, 1e300)]), BTreeMap::from([(true, [0u8; 0])])),
            json!({"a\n": [{}, [], "é\0"], "b": 1.0}),
            RawValue::from_string(r#"{"raw": [1e999]}"#.into()).unwrap(),
        );
        assert_eq!(written(&all).unwrap(), serde_json::to_string(&all).unwrap());
    }

    /// Whether the tape that was kept is the one that simd-json makes of the text, if one was kept.
    fn tape_is_true(typed: &impl Serialize) -> Option<bool> {
        let (mut text, mut out) = (written(typed).unwrap().into_bytes(), Vec::new());
        let verdict =
            taped(&mut out, typed, |tape| tape == simd_json::to_tape(&mut text).unwrap().0).unwrap();
        assert_eq!(out, written(typed).unwrap().as_bytes());
        verdict
    }

    #[test]
    fn a_tape_is_kept_of_all_that_it_can_hold() {
        #[derive(Serialize)]
        enum Variant {
            Tuple(i8, f64),
            Struct { name: String, nothing: () },
        }
        let variants = [Variant::Tuple(-1, 0.1), Variant::Struct { name: "é\"".into(), nothing: () }];
        let pair = Pair(Shape::Unit, vec![Shape::Newtype(None), Shape::Newtype(Some(1))]);
        assert_eq!(tape_is_true(&(variants, pair, json!({"a\n": [{}, [], "", true, u64::MAX]}))), Some(true));
        assert_eq!(tape_is_true(&"again"), Some(true));

        assert_eq!(tape_is_true(&[RawValue::from_string("[1]".into()).unwrap()]), None);
        assert_eq!(tape_is_true(&BTreeMap::from([(1, 2)])), None);
        assert_eq!([tape_is_true(&f64::NAN), tape_is_true(&0.1f32), tape_is_true(&1i128)], [None; 3]);
    }

    #[test]
    fn a_raw_value_loses_its_line_breaks_and_separators() {
        let raw = RawValue::from_string("[\n\"\u{2028}\"\r\n]".into()).unwrap();
        assert_eq!(written(&raw).unwrap(), r#"["\u2028"]"#);
    }

    #[test]
    fn a_key_that_is_no_scalar_is_an_error() {
        assert!(written(&BTreeMap::from([((1, 2), 3)])).is_err());
        assert!(written(&BTreeMap::from([(None::<u8>, 3)])).is_err());
    }
}

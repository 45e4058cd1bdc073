//! A serde serializer that writes what serde_json does, with strings through the core's vectorised writer.
//! serde_json escapes byte by byte, which was a third of the cost of a large call.

use mcpwire_core::write;
use serde::ser::{self, Error as _, Serialize};
use serde_json::{Error, Result};

pub(super) struct Writer<'a>(pub(super) &'a mut Vec<u8>);

/// An array or an object that is being written.
pub(super) struct Container<'a> {
    out: &'a mut Vec<u8>,
    is_empty: bool,
    /// What closes it, and the variant's object around it if there is one. serde_json's raw values and
    /// arbitrary numbers pose as structs whose one field is their text, and have nothing to close.
    closing: &'static [u8],
}

impl<'a> Writer<'a> {
    #[inline]
    fn open(self, opening: u8, closing: &'static [u8]) -> Result<Container<'a>> {
        self.0.push(opening);
        Ok(Container { out: self.0, is_empty: true, closing })
    }

    fn variant(self, name: &str) -> Self {
        self.0.push(b'{');
        write::string(self.0, name);
        self.0.push(b':');
        self
    }
}

macro_rules! by_serde_json {
    ($($method:ident($type:ty))+) => {$(
        #[inline]
        fn $method(self, value: $type) -> Result<()> {
            serde_json::Serializer::new(self.0).$method(value)
        }
    )+};
}

impl<'a> ser::Serializer for Writer<'a> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Container<'a>;
    type SerializeTuple = Container<'a>;
    type SerializeTupleStruct = Container<'a>;
    type SerializeTupleVariant = Container<'a>;
    type SerializeMap = Container<'a>;
    type SerializeStruct = Container<'a>;
    type SerializeStructVariant = Container<'a>;

    by_serde_json! {
        serialize_bool(bool) serialize_f32(f32) serialize_f64(f64) serialize_bytes(&[u8]) serialize_unit_struct(&'static str)
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_i128(i128)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64) serialize_u128(u128)
    }

    #[inline(always)]
    fn serialize_str(self, text: &str) -> Result<()> {
        write::string(self.0, text);
        Ok(())
    }

    fn serialize_char(self, character: char) -> Result<()> {
        self.serialize_str(character.encode_utf8(&mut [0; 4]))
    }

    fn serialize_unit(self) -> Result<()> {
        self.0.extend_from_slice(b"null");
        Ok(())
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
        variant: &str,
        value: &T,
    ) -> Result<()> {
        let out = self.variant(variant).0;
        value.serialize(Writer(out)).map(|()| out.push(b'}'))
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<Container<'a>> {
        self.open(b'[', b"]")
    }

    fn serialize_tuple(self, _: usize) -> Result<Container<'a>> {
        self.open(b'[', b"]")
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Container<'a>> {
        self.open(b'[', b"]")
    }

    fn serialize_tuple_variant(self, _: &str, _: u32, variant: &str, _: usize) -> Result<Container<'a>> {
        self.variant(variant).open(b'[', b"]}")
    }

    #[inline]
    fn serialize_map(self, _: Option<usize>) -> Result<Container<'a>> {
        self.open(b'{', b"}")
    }

    #[inline]
    fn serialize_struct(self, name: &str, _: usize) -> Result<Container<'a>> {
        match name.starts_with("$serde_json::private::") {
            true => Ok(Container { out: self.0, is_empty: true, closing: b"" }),
            false => self.open(b'{', b"}"),
        }
    }

    fn serialize_struct_variant(self, _: &str, _: u32, variant: &str, _: usize) -> Result<Container<'a>> {
        self.variant(variant).open(b'{', b"}}")
    }
}

impl Container<'_> {
    #[inline(always)]
    fn element(&mut self, value: &(impl Serialize + ?Sized)) -> Result<()> {
        if !std::mem::take(&mut self.is_empty) {
            self.out.push(b',');
        }
        value.serialize(Writer(self.out))
    }

    #[inline]
    fn value(&mut self, value: &(impl Serialize + ?Sized)) -> Result<()> {
        self.out.push(b':');
        value.serialize(Writer(self.out))
    }

    #[inline(always)]
    fn field(&mut self, key: &str, value: &(impl Serialize + ?Sized)) -> Result<()> {
        if self.closing.is_empty() {
            return self.raw(serde_json::to_value(value)?.as_str().unwrap_or("null"));
        }
        self.element(key)?;
        self.value(value)
    }

    /// In JSON, the separators can stand only inside strings, where an escape means the same.
    fn raw(&mut self, json: &str) -> Result<()> {
        write::one_line(
            self.out,
            json.replace('\u{2028}', "\\u2028").replace('\u{2029}', "\\u2029").as_bytes(),
        );
        Ok(())
    }
}

macro_rules! containers {
    ($($trait:ident { $method:ident($($key:ident)?) => $write:ident })+) => {$(
        impl ser::$trait for Container<'_> {
            type Ok = ();
            type Error = Error;

            #[inline(always)]
            fn $method<T: Serialize + ?Sized>(&mut self, $($key: &'static str,)? value: &T) -> Result<()> {
                self.$write($($key,)? value)
            }

            #[inline]
            fn end(self) -> Result<()> {
                self.out.extend_from_slice(self.closing);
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

impl ser::SerializeMap for Container<'_> {
    type Ok = ();
    type Error = Error;

    /// A number or a boolean becomes a key by being quoted.
    #[inline]
    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<()> {
        let start = self.out.len() + usize::from(!self.is_empty);
        self.element(key)?;
        match self.out.get(start) {
            Some(b'"') => {}
            Some(b'-' | b'0'..=b'9' | b't' | b'f') => {
                self.out.insert(start, b'"');
                self.out.push(b'"');
            }
            _ => return Err(Error::custom("key must be a string")),
        }
        Ok(())
    }

    #[inline]
    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        self.value(value)
    }

    fn end(self) -> Result<()> {
        ser::SerializeSeq::end(self)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde::Serialize;
    use serde_json::{json, value::RawValue};

    use crate::encode::value;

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

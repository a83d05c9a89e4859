//! Serialises onto a tape, by the conventions of `serde_json::to_value`.

use serde::de::DeserializeSeed;
use serde::ser::{self, Error as _, Serialize, Serializer};
use serde_json::{Error, Number, Value as Json};

use super::{Contents, Item, Node, Tape, View};
use crate::runtime::limits::NESTING;

/// Only keeps the stack safe. Reading a value holds it to `NESTING`, and can name the place at fault.
const DEEPEST: usize = 4 * NESTING;
/// With some of its features on, serde_json passes JSON text as the one field of a struct of such a name.
const EMBEDDED_JSON: &str = "$serde_json::private::";

type Done = Result<(), Error>;

impl Tape {
    pub fn of(value: &(impl Serialize + ?Sized)) -> Result<Tape, Error> {
        let tape = Tape { nodes: Vec::with_capacity(128), text: String::with_capacity(2048) };
        let mut writer = Writer { tape, depth: 0 };
        value.serialize(&mut writer)?;
        Ok(writer.tape)
    }

    /// Adds an entry to the object that the tape holds. It wins over an earlier one of that key.
    pub fn with_entry(self, key: &str, value: &Json) -> Result<Tape, Error> {
        let Some(&Node::Object(Contents { count, .. })) = self.nodes.first() else {
            return Err(Error::custom("it is not an object"));
        };
        let mut writer = Writer { tape: self, depth: 1 };
        let mut object = Open { writer: &mut writer, at: 0, count: count as usize, variant: None };
        object.field(key, value)?;
        object.close()?;
        Ok(writer.tape)
    }
}

#[inline]
fn offset(at: usize) -> Result<u32, Error> {
    at.try_into().map_err(|_| Error::custom("it is larger than 4 GiB"))
}

#[derive(Default)]
pub(super) struct Writer {
    pub tape: Tape,
    depth: usize,
}

/// A list or an object that is being written.
pub(super) struct Open<'w> {
    pub writer: &'w mut Writer,
    at: usize,
    pub count: usize,
    /// The object around it, if it holds the fields of an enum's variant.
    variant: Option<usize>,
}

impl Writer {
    #[inline]
    fn push(&mut self, node: Node) -> Done {
        self.tape.nodes.push(node);
        Ok(())
    }

    #[inline]
    fn text(&mut self, text: &str) -> Done {
        let start = offset(self.tape.text.len())?;
        self.tape.text.push_str(text);
        self.push(Node::Text { start, end: offset(self.tape.text.len())? })
    }

    fn json(&mut self, json: Json) -> Done {
        match json {
            Json::Number(number) => self.number(&number),
            other => other.serialize(self),
        }
    }

    pub fn number(&mut self, number: &Number) -> Done {
        self.push(match (number.as_u64(), number.as_i64(), number.as_f64()) {
            (Some(unsigned), ..) => Node::Unsigned(unsigned.to_ne_bytes()),
            (_, Some(signed), _) => Node::Signed(signed.to_ne_bytes()),
            (.., Some(float)) => Node::Float(float.to_ne_bytes()),
            _ => return Err(Error::custom("number out of range")),
        })
    }

    #[inline]
    pub fn open(&mut self, node: fn(Contents) -> Node) -> Result<Open<'_>, Error> {
        self.depth += 1;
        if self.depth > DEEPEST {
            return Err(Error::custom(format!("it nests deeper than the limit of {NESTING}")));
        }
        let at = self.tape.nodes.len();
        self.push(node(Contents::default()))?;
        Ok(Open { writer: self, at, count: 0, variant: None })
    }

    fn open_variant(&mut self, name: &str, node: fn(Contents) -> Node) -> Result<Open<'_>, Error> {
        let variant = Some(self.open(Node::Object)?.at);
        self.text(name)?;
        Ok(Open { variant, ..self.open(node)? })
    }

    #[inline]
    fn close(&mut self, at: usize, count: usize) -> Done {
        self.depth -= 1;
        let nodes = offset(self.tape.nodes.len() - at - 1)?;
        if let Some(Node::List(contents) | Node::Object(contents)) = self.tape.nodes.get_mut(at) {
            *contents = Contents { count: offset(count)?, nodes };
        }
        Ok(())
    }
}

impl Open<'_> {
    /// A number or a bool is taken as its text.
    fn key(&mut self, key: &(impl Serialize + ?Sized)) -> Done {
        let at = self.writer.tape.nodes.len();
        key.serialize(&mut *self.writer)?;
        let nodes = self.writer.tape.nodes.get(at..).unwrap_or_default();
        if let [Node::Text { .. }] = nodes {
            return Ok(());
        }
        let text = match (Item { nodes, text: "" }).view() {
            View::Number(number) => number.to_string(),
            View::Bool(flag) => flag.to_string(),
            _ => return Err(Error::custom("a key must be a string")),
        };
        self.writer.tape.nodes.truncate(at);
        self.writer.text(&text)
    }

    fn value(&mut self, value: &(impl Serialize + ?Sized)) -> Done {
        self.count += 1;
        value.serialize(&mut *self.writer)
    }

    fn field(&mut self, name: &str, value: &(impl Serialize + ?Sized)) -> Done {
        self.writer.text(name)?;
        self.value(value)
    }

    #[inline]
    pub fn close(self) -> Done {
        self.writer.close(self.at, self.count)?;
        self.variant.map_or(Ok(()), |variant| self.writer.close(variant, 1))
    }
}

macro_rules! numbers {
    ($($method:ident: $ty:ty),*) => {
        $(fn $method(self, number: $ty) -> Done {
            self.json(Json::from(number))
        })*
    };
}

impl<'w> Serializer for &'w mut Writer {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Open<'w>;
    type SerializeTuple = Open<'w>;
    type SerializeTupleStruct = Open<'w>;
    type SerializeTupleVariant = Open<'w>;
    type SerializeMap = Open<'w>;
    type SerializeStruct = Struct<'w>;
    type SerializeStructVariant = Open<'w>;

    numbers!(serialize_i8: i8, serialize_i16: i16, serialize_i32: i32, serialize_i64: i64);
    numbers!(serialize_u8: u8, serialize_u16: u16, serialize_u32: u32, serialize_u64: u64);
    numbers!(serialize_f32: f32, serialize_f64: f64);

    fn serialize_i128(self, number: i128) -> Done {
        self.json(serde_json::to_value(number)?)
    }

    fn serialize_u128(self, number: u128) -> Done {
        self.json(serde_json::to_value(number)?)
    }

    fn serialize_bool(self, flag: bool) -> Done {
        self.push(Node::Bool(flag))
    }

    fn serialize_char(self, c: char) -> Done {
        self.text(c.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, text: &str) -> Done {
        self.text(text)
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Done {
        self.collect_seq(bytes)
    }

    fn serialize_none(self) -> Done {
        self.push(Node::Null)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Done {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Done {
        self.push(Node::Null)
    }

    fn serialize_unit_struct(self, _: &str) -> Done {
        self.push(Node::Null)
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Done {
        self.text(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Done {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        name: &str,
        value: &T,
    ) -> Done {
        self.collect_map([(name, value)])
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Open<'w>, Error> {
        self.open(Node::List)
    }

    fn serialize_tuple(self, _: usize) -> Result<Open<'w>, Error> {
        self.open(Node::List)
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Open<'w>, Error> {
        self.open(Node::List)
    }

    fn serialize_tuple_variant(self, _: &str, _: u32, name: &str, _: usize) -> Result<Open<'w>, Error> {
        self.open_variant(name, Node::List)
    }

    #[inline]
    fn serialize_map(self, _: Option<usize>) -> Result<Open<'w>, Error> {
        self.open(Node::Object)
    }

    fn serialize_struct(self, name: &str, _: usize) -> Result<Struct<'w>, Error> {
        match name.starts_with(EMBEDDED_JSON) {
            true => Ok(Struct::EmbeddedJson(self)),
            false => self.open(Node::Object).map(Struct::Fields),
        }
    }

    fn serialize_struct_variant(self, _: &str, _: u32, name: &str, _: usize) -> Result<Open<'w>, Error> {
        self.open_variant(name, Node::Object)
    }
}

macro_rules! containers {
    ($($name:ident { $($method:ident($($key:ident)?) => $write:ident),* })*) => {
        $(impl ser::$name for Open<'_> {
            type Ok = ();
            type Error = Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($key: &str,)? value: &T) -> Done {
                self.$write($($key,)? value)
            })*

            fn end(self) -> Done {
                self.close()
            }
        })*
    };
}

containers! {
    SerializeSeq { serialize_element() => value }
    SerializeTuple { serialize_element() => value }
    SerializeTupleStruct { serialize_field() => value }
    SerializeTupleVariant { serialize_field() => value }
    SerializeMap { serialize_key() => key, serialize_value() => value }
    SerializeStructVariant { serialize_field(name) => field }
}

pub(super) enum Struct<'w> {
    Fields(Open<'w>),
    EmbeddedJson(&'w mut Writer),
}

impl ser::SerializeStruct for Struct<'_> {
    type Ok = ();
    type Error = Error;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> Done {
        match self {
            Struct::Fields(open) => open.field(name, value),
            Struct::EmbeddedJson(writer) => {
                let text = serde_json::to_value(value)?;
                let mut parser = serde_json::Deserializer::from_str(text.as_str().unwrap_or_default());
                // The writer has its own bound on depth, with a message that names ours.
                parser.disable_recursion_limit();
                writer.deserialize(&mut parser)?;
                parser.end()
            }
        }
    }

    fn end(self) -> Done {
        match self {
            Struct::Fields(open) => open.close(),
            Struct::EmbeddedJson(_) => Ok(()),
        }
    }
}

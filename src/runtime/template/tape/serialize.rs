//! Serialises onto a tape, by the conventions of `serde_json::to_value`.

use serde::de::DeserializeSeed;
use serde::ser::{self, Error as _, Serialize, Serializer};
use serde_json::{Error, Number, Value as Json};

use super::{ContainerSize, JsonView, Tape, TapeNode, TapeValue};
use crate::runtime::json_text;
use crate::runtime::limits::NESTING;
use crate::runtime::long_integers::{MARKER_KEY, is_long_integer, marker, with_markers};

/// This bound only protects the stack. Validation enforces `NESTING`, and can name the path at fault.
const MAX_WRITE_DEPTH: usize = 4 * NESTING;
/// With some of its features on, serde_json passes JSON text as the one field of a struct of such a name.
const EMBEDDED_JSON: &str = "$serde_json::private::";

type WriteResult = Result<(), Error>;
type OpenResult<'w> = Result<OpenContainer<'w>, Error>;

impl Tape {
    pub fn of(value: &(impl Serialize + ?Sized)) -> Result<Tape, Error> {
        let tape = Tape { nodes: Vec::with_capacity(128), text: String::with_capacity(2048) };
        let mut writer = TapeWriter { tape, depth: 0 };
        value.serialize(&mut writer)?;
        Ok(writer.tape)
    }

    pub fn from_json(json: &str) -> Result<Tape, Error> {
        let tape = Tape { nodes: Vec::with_capacity(128), text: String::with_capacity(json.len()) };
        let mut writer = TapeWriter { tape, depth: 0 };
        writer.parse(json)?;
        Ok(writer.tape)
    }

    /// Adds an entry to the object that the tape holds. The entry overrides any earlier one with its key.
    pub fn with_entry(self, key: &str, value: &impl Serialize) -> Result<Tape, Error> {
        let Some(&TapeNode::Object(ContainerSize { count, .. })) = self.nodes.first() else {
            return Err(Error::custom("it is not an object"));
        };
        let mut writer = TapeWriter { tape: self, depth: 1 };
        let mut object = OpenContainer { writer: &mut writer, at: 0, count: count as usize, variant: None };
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
pub(super) struct TapeWriter {
    pub tape: Tape,
    depth: usize,
}

/// A list or an object that is being written.
pub(super) struct OpenContainer<'w> {
    pub writer: &'w mut TapeWriter,
    at: usize,
    pub count: usize,
    /// The index of the enclosing object, if this container holds the fields of an enum's variant.
    variant: Option<usize>,
}

impl TapeWriter {
    #[inline]
    fn push(&mut self, node: TapeNode) -> WriteResult {
        self.tape.nodes.push(node);
        Ok(())
    }

    #[inline]
    fn text(&mut self, text: &str) -> WriteResult {
        let start = offset(self.tape.text.len())?;
        self.tape.text.push_str(text);
        self.push(TapeNode::Text { start, end: offset(self.tape.text.len())? })
    }

    fn json(&mut self, json: Json) -> WriteResult {
        match json {
            Json::Number(number) => self.number(&number),
            other => other.serialize(self),
        }
    }

    /// Writes the value of a JSON text. Lone surrogates and long integers each take a scan to find, so they are looked
    /// for only once the parser has refused the text, or has given a float that may be a rounded integer.
    fn parse(&mut self, json: &str) -> WriteResult {
        let (nodes, text, depth) = (self.tape.nodes.len(), self.tape.text.len(), self.depth);
        let may_be_rounded = |node: &TapeNode| matches!(node, TapeNode::Float(bytes) if f64::from_ne_bytes(*bytes).abs() >= i64::MAX as f64);
        if self.parse_strictly(json).is_ok() && !self.tape.nodes.iter().skip(nodes).any(may_be_rounded) {
            return Ok(());
        }
        self.tape.nodes.truncate(nodes);
        self.tape.text.truncate(text);
        self.depth = depth;
        self.parse_strictly(&with_markers(&json_text::well_formed(json)))
    }

    fn parse_strictly(&mut self, json: &str) -> WriteResult {
        let mut parser = serde_json::Deserializer::from_str(json);
        // The writer bounds the depth itself, with a message that names our limit.
        parser.disable_recursion_limit();
        self.deserialize(&mut parser)?;
        parser.end()
    }

    pub fn number(&mut self, number: &Number) -> WriteResult {
        self.push(match (number.as_u64(), number.as_i64(), number.as_f64()) {
            (Some(unsigned), ..) => TapeNode::Unsigned(unsigned.to_ne_bytes()),
            (_, Some(signed), _) => TapeNode::Signed(signed.to_ne_bytes()),
            (.., Some(float)) => TapeNode::Float(float.to_ne_bytes()),
            _ => return Err(Error::custom("number out of range")),
        })
    }

    #[inline]
    pub fn open(&mut self, node: fn(ContainerSize) -> TapeNode) -> OpenResult<'_> {
        self.depth += 1;
        if self.depth > MAX_WRITE_DEPTH {
            return Err(Error::custom(format!("it nests deeper than the limit of {NESTING}")));
        }
        let at = self.tape.nodes.len();
        self.push(node(ContainerSize::default()))?;
        Ok(OpenContainer { writer: self, at, count: 0, variant: None })
    }

    fn open_variant(&mut self, name: &str, node: fn(ContainerSize) -> TapeNode) -> OpenResult<'_> {
        let variant = Some(self.open(TapeNode::Object)?.at);
        self.text(name)?;
        Ok(OpenContainer { variant, ..self.open(node)? })
    }

    /// The long integer that the last container stands for, if that is a marker.
    fn marked_integer(&self, at: usize) -> Option<TapeNode> {
        let [TapeNode::Object(_), key, TapeNode::Text { start, end }] = self.tape.nodes.get(at..)? else {
            return None;
        };
        let key = TapeValue { nodes: std::slice::from_ref(key), text: &self.tape.text }.as_str()?;
        let digits = self.tape.text.get(*start as usize..*end as usize)?;
        (key == MARKER_KEY && is_long_integer(digits))
            .then_some(TapeNode::LongInteger { start: *start, end: *end })
    }

    fn wide_integer(&mut self, digits: &str) -> WriteResult {
        self.json(if is_long_integer(digits) { marker(digits) } else { digits.parse()? })
    }

    #[inline]
    fn close(&mut self, at: usize, count: usize) -> WriteResult {
        self.depth -= 1;
        if count == 1
            && let Some(integer) = self.marked_integer(at)
        {
            self.tape.nodes.truncate(at);
            return self.push(integer);
        }
        let nodes = offset(self.tape.nodes.len() - at - 1)?;
        if let Some(TapeNode::List(contents) | TapeNode::Object(contents)) = self.tape.nodes.get_mut(at) {
            *contents = ContainerSize { count: offset(count)?, nodes };
        }
        Ok(())
    }
}

impl OpenContainer<'_> {
    /// Writes a key. A number or a bool becomes a string.
    fn key(&mut self, key: &(impl Serialize + ?Sized)) -> WriteResult {
        let at = self.writer.tape.nodes.len();
        key.serialize(&mut *self.writer)?;
        let (_, nodes) = self.writer.tape.nodes.split_at(at);
        if let [TapeNode::Text { .. }] = nodes {
            return Ok(());
        }
        let text = match (TapeValue { nodes, text: "" }).view() {
            JsonView::Number(number) => number.to_string(),
            JsonView::Bool(flag) => flag.to_string(),
            _ => return Err(Error::custom("a key must be a string")),
        };
        self.writer.tape.nodes.truncate(at);
        self.writer.text(&text)
    }

    fn value(&mut self, value: &(impl Serialize + ?Sized)) -> WriteResult {
        self.count += 1;
        value.serialize(&mut *self.writer)
    }

    fn field(&mut self, name: &str, value: &(impl Serialize + ?Sized)) -> WriteResult {
        self.writer.text(name)?;
        self.value(value)
    }

    #[inline]
    pub fn close(self) -> WriteResult {
        self.writer.close(self.at, self.count)?;
        self.variant.map_or(Ok(()), |variant| self.writer.close(variant, 1))
    }
}

macro_rules! numbers {
    ($($method:ident: $ty:ty),*) => {
        $(fn $method(self, number: $ty) -> WriteResult {
            self.json(Json::from(number))
        })*
    };
}

impl<'w> Serializer for &'w mut TapeWriter {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = OpenContainer<'w>;
    type SerializeTuple = OpenContainer<'w>;
    type SerializeTupleStruct = OpenContainer<'w>;
    type SerializeTupleVariant = OpenContainer<'w>;
    type SerializeMap = OpenContainer<'w>;
    type SerializeStruct = StructWriter<'w>;
    type SerializeStructVariant = OpenContainer<'w>;

    numbers!(serialize_i8: i8, serialize_i16: i16, serialize_i32: i32, serialize_i64: i64);
    numbers!(serialize_u8: u8, serialize_u16: u16, serialize_u32: u32, serialize_u64: u64);
    numbers!(serialize_f32: f32, serialize_f64: f64);

    fn serialize_i128(self, number: i128) -> WriteResult {
        self.wide_integer(&number.to_string())
    }

    fn serialize_u128(self, number: u128) -> WriteResult {
        self.wide_integer(&number.to_string())
    }

    fn serialize_bool(self, flag: bool) -> WriteResult {
        self.push(TapeNode::Bool(flag))
    }

    fn serialize_char(self, c: char) -> WriteResult {
        self.text(c.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, text: &str) -> WriteResult {
        self.text(text)
    }

    fn serialize_bytes(self, bytes: &[u8]) -> WriteResult {
        self.collect_seq(bytes)
    }

    fn serialize_none(self) -> WriteResult {
        self.push(TapeNode::Null)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> WriteResult {
        value.serialize(self)
    }

    fn serialize_unit(self) -> WriteResult {
        self.push(TapeNode::Null)
    }

    fn serialize_unit_struct(self, _: &str) -> WriteResult {
        self.push(TapeNode::Null)
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> WriteResult {
        self.text(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> WriteResult {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        name: &str,
        value: &T,
    ) -> WriteResult {
        self.collect_map([(name, value)])
    }

    fn serialize_seq(self, _: Option<usize>) -> OpenResult<'w> {
        self.open(TapeNode::List)
    }

    fn serialize_tuple(self, _: usize) -> OpenResult<'w> {
        self.open(TapeNode::List)
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> OpenResult<'w> {
        self.open(TapeNode::List)
    }

    fn serialize_tuple_variant(self, _: &str, _: u32, name: &str, _: usize) -> OpenResult<'w> {
        self.open_variant(name, TapeNode::List)
    }

    #[inline]
    fn serialize_map(self, _: Option<usize>) -> OpenResult<'w> {
        self.open(TapeNode::Object)
    }

    fn serialize_struct(self, name: &str, _: usize) -> Result<StructWriter<'w>, Error> {
        match name.starts_with(EMBEDDED_JSON) {
            true => Ok(StructWriter::EmbeddedJson(self)),
            false => self.open(TapeNode::Object).map(StructWriter::Fields),
        }
    }

    fn serialize_struct_variant(self, _: &str, _: u32, name: &str, _: usize) -> OpenResult<'w> {
        self.open_variant(name, TapeNode::Object)
    }
}

macro_rules! containers {
    ($($name:ident { $($method:ident($($key:ident)?) => $write:ident),* })*) => {
        $(impl ser::$name for OpenContainer<'_> {
            type Ok = ();
            type Error = Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($key: &str,)? value: &T) -> WriteResult {
                self.$write($($key,)? value)
            })*

            fn end(self) -> WriteResult {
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

pub(super) enum StructWriter<'w> {
    Fields(OpenContainer<'w>),
    EmbeddedJson(&'w mut TapeWriter),
}

impl ser::SerializeStruct for StructWriter<'_> {
    type Ok = ();
    type Error = Error;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> WriteResult {
        match self {
            StructWriter::Fields(open) => open.field(name, value),
            StructWriter::EmbeddedJson(writer) => {
                let text: String = serde_json::from_value(serde_json::to_value(value)?)?;
                writer.parse(&text)
            }
        }
    }

    fn end(self) -> WriteResult {
        match self {
            StructWriter::Fields(open) => open.close(),
            StructWriter::EmbeddedJson(_) => Ok(()),
        }
    }
}

//! Parses JSON text straight onto a tape.

use std::fmt;

use serde::de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serializer};
use serde_json::Number;

use super::serialize::TapeWriter;
use super::{Tape, TapeNode, TapeValue};

impl<'de> Deserialize<'de> for Tape {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Tape, D::Error> {
        let mut writer = TapeWriter::default();
        deserializer.deserialize_any(&mut writer)?;
        Ok(writer.tape)
    }
}

impl<'de> DeserializeSeed<'de> for &mut TapeWriter {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($visit:ident($ty:ty) => $write:ident),*) => {
        $(fn $visit<E: Error>(self, value: $ty) -> Result<(), E> {
            self.$write(value).map_err(E::custom)
        })*
    };
}

impl<'de> Visitor<'de> for &mut TapeWriter {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    scalars! {
        visit_bool(bool) => serialize_bool,
        visit_i64(i64) => serialize_i64,
        visit_u64(u64) => serialize_u64,
        visit_f64(f64) => serialize_f64,
        visit_str(&str) => serialize_str
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.serialize_unit().map_err(E::custom)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let mut list = self.open(TapeNode::List).map_err(Error::custom)?;
        while items.next_element_seed(&mut *list.writer)?.is_some() {
            list.count += 1;
        }
        list.close().map_err(Error::custom)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let at = self.tape.nodes.len();
        let mut object = self.open(TapeNode::Object).map_err(Error::custom)?;
        while entries.next_key_seed(&mut *object.writer)?.is_some() {
            entries.next_value_seed(&mut *object.writer)?;
            object.count += 1;
        }
        object.close().map_err(Error::custom)?;
        let Some(number) = embedded_number(&self.tape, at) else { return Ok(()) };
        self.tape.nodes.truncate(at);
        self.number(&number).map_err(Error::custom)
    }
}

/// A host's build may turn on serde_json's `arbitrary_precision`, which passes a float as an object of one entry.
fn embedded_number(tape: &Tape, at: usize) -> Option<Number> {
    let text = |node| TapeValue { nodes: std::slice::from_ref(node), text: &tape.text }.as_str();
    let is_on = || "1e999".parse::<Number>().is_ok();
    match tape.nodes.get(at..)? {
        [_, key, digits] if text(key)? == "$serde_json::private::Number" && is_on() => {
            text(digits)?.parse().ok()
        }
        _ => None,
    }
}

//! Reads a call's arguments.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserializer, Error, MapAccess, Visitor};
use serde_json::{Map, Value as Json};

use super::reason::shown;
use crate::runtime::json_text;
use crate::runtime::limits::check_json_items;

const NOT_AN_OBJECT: &str = "they are not a JSON object";

/// The arguments as an object. Some servers send no text at all for a call that has none.
pub(super) fn parse(given: &Json) -> Result<Cow<'_, Json>, String> {
    match given {
        Json::Object(_) => Ok(Cow::Borrowed(given)),
        Json::Null => Ok(Cow::Owned(Map::new().into())),
        Json::String(text) if text.is_empty() => Ok(Cow::Owned(Map::new().into())),
        Json::String(text) if text.trim_ascii_start().starts_with('{') => parse_text(text).map(Cow::Owned),
        _ => Err(NOT_AN_OBJECT.to_owned()),
    }
}

fn parse_text(text: &str) -> Result<Json, String> {
    check_json_items(text.as_bytes())?;
    let text = json_text::well_formed(text);
    let mut parser = serde_json::Deserializer::from_str(&text);
    let parsed = parser.deserialize_map(DistinctKeys).and_then(|object| parser.end().map(|()| object));
    parsed.map_err(|error| format!("{NOT_AN_OBJECT} ({error})"))
}

/// Refuses a repeated key, since the host's parser might keep the value that was not reviewed.
struct DistinctKeys;

impl<'de> Visitor<'de> for DistinctKeys {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Json, A::Error> {
        let mut object = Map::new();
        while let Some((key, value)) = entries.next_entry::<String, Json>()? {
            if object.contains_key(&key) {
                return Err(A::Error::custom(format!("{} is repeated", shown(&key))));
            }
            object.insert(key, value);
        }
        Ok(object.into())
    }
}

/// The values in an argument: itself, or the items of its lists. Null is no value.
pub(super) fn values(argument: Option<&Json>) -> impl Iterator<Item = &Json> {
    let mut pending = Vec::from_iter(argument);
    std::iter::from_fn(move || {
        loop {
            match pending.pop()? {
                Json::Null => {}
                Json::Array(items) => pending.extend(items.iter().rev()),
                value => return Some(value),
            }
        }
    })
}

/// A string or a number as a person would write it, so `20.0` is `20`.
pub(super) fn as_written(value: &Json) -> Option<Cow<'_, str>> {
    /// A larger float may be an integer that the parser has rounded.
    const EXACT: f64 = (1_u64 << 53) as f64;
    match value {
        Json::String(text) => Some(Cow::Borrowed(text)),
        Json::Number(number) if number.is_f64() => {
            number.as_f64().filter(|float| float.abs() < EXACT).map(|float| float.to_string().into())
        }
        Json::Number(integer) => Some(integer.to_string().into()),
        _ => None,
    }
}

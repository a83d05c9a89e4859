//! Spelling that the providers share.

use serde_json::{Map, Value};

use crate::runtime::message::{Form, Native, Part, ToolCall};

/// An object without the entries that are null, so that an `Option` can stand for an optional field.
macro_rules! object {
    ($($key:literal: $value:expr),* $(,)?) => {
        $crate::runtime::providers::request::write::without_nulls([$(($key, ::serde_json::Value::from($value))),*])
    };
}
pub(super) use object;

pub(super) fn without_nulls<const N: usize>(entries: [(&str, Value); N]) -> Value {
    entries.into_iter().filter(|(_, value)| !value.is_null()).collect()
}

/// A list, or nothing if it would be empty.
pub(super) fn non_empty(values: impl IntoIterator<Item = Value>) -> Option<Vec<Value>> {
    Some(Vec::from_iter(values)).filter(|values| !values.is_empty())
}

/// Puts back the fields that a history came with. They never replace what was written from the message.
pub(super) fn with_fields(mut written: Value, native: &Native) -> Value {
    fill(&mut written, &native.fields);
    written
}

fn fill(written: &mut Value, fields: &Map<String, Value>) {
    let Value::Object(written) = written else { return };
    for (key, value) in fields {
        match (written.get_mut(key), value) {
            (Some(inner), Value::Object(fields)) => fill(inner, fields),
            (Some(_), _) => {}
            (None, _) => drop(written.insert(key.clone(), value.clone())),
        }
    }
}

/// The parts as one string, unless that would lose something.
fn as_string(parts: &[Part]) -> Option<String> {
    let is_bare = |part: &Part| part.native.marker.is_none() && part.native.fields.is_empty();
    parts.iter().map(|part| part.as_text().filter(|_| is_bare(part))).collect()
}

/// Content as a string if it came as one, else as a list. Null if there is none.
pub(super) fn content(
    parts: &[Part],
    form: Form,
    write: impl FnMut(&Part) -> Result<Value, String>,
) -> Result<Value, String> {
    if parts.is_empty() {
        return Ok(Value::Null);
    }
    match (form == Form::String).then(|| as_string(parts)).flatten() {
        Some(text) => Ok(text.into()),
        None => parts.iter().map(write).collect(),
    }
}

/// For providers that require an object even when a call has no arguments.
pub(super) fn arguments(call: &ToolCall) -> Value {
    if call.arguments.is_null() { Map::new().into() } else { call.arguments.clone() }
}

/// Adds the part's cache marker, if it has one.
pub(super) fn with_marker(mut written: Value, key: &str, part: &Part) -> Value {
    if let (Value::Object(fields), Some(marker)) = (&mut written, &part.native.marker) {
        fields.insert(key.into(), marker.clone());
    }
    written
}

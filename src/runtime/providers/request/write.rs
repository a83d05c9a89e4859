//! Helpers for writing JSON, shared by all APIs.

use serde_json::{Map, Value};

use crate::runtime::message::{ContentForm, NativeDetails, Part, ToolCall};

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

/// The values as a list, or `None` if there are none.
pub(super) fn non_empty(values: impl IntoIterator<Item = Value>) -> Option<Vec<Value>> {
    Some(Vec::from_iter(values)).filter(|values| !values.is_empty())
}

/// Restores a history's unread fields. They never replace a field that was written from the message.
pub(super) fn with_unread(mut written: Value, native: &NativeDetails) -> Value {
    deep_merge(&mut written, &native.fields, false);
    written
}

/// Adds `fields` to an object, recursing into nested objects. `overwrite` decides every other conflict.
pub(super) fn deep_merge(object: &mut Value, fields: &Map<String, Value>, overwrite: bool) {
    let Value::Object(object) = object else { return };
    for (key, value) in fields {
        match (object.get_mut(key), value) {
            (Some(inner @ Value::Object(_)), Value::Object(fields)) => deep_merge(inner, fields, overwrite),
            (Some(_), _) if !overwrite => {}
            _ => {
                object.insert(key.clone(), value.clone());
            }
        }
    }
}

/// The parts as one string, unless a part is not text or has a marker or unread fields.
fn as_string(parts: &[Part]) -> Option<String> {
    let is_bare = |part: &Part| part.native.marker.is_none() && part.native.fields.is_empty();
    parts.iter().map(|part| part.as_text().filter(|_| is_bare(part))).collect()
}

/// Content as a string if `form` asks for one and nothing is lost, else as a list. Null if there are no parts.
pub(super) fn content(
    parts: &[Part],
    form: ContentForm,
    write: impl FnMut(&Part) -> Result<Value, String>,
) -> Result<Value, String> {
    if parts.is_empty() {
        return Ok(Value::Null);
    }
    match (form == ContentForm::String).then(|| as_string(parts)).flatten() {
        Some(text) => Ok(text.into()),
        None => parts.iter().map(write).collect(),
    }
}

/// A call's arguments, for providers that require an object even when there are none.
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

/// The field `key` of an object, added if it is absent. `None` if `object` is no object.
pub(super) fn get_or_insert<'v>(object: &'v mut Value, key: &str, default: Value) -> Option<&'v mut Value> {
    object.as_object_mut().map(|fields| fields.entry(key).or_insert(default))
}

/// Adds the fields that a project or a host gives for an API, over those that were written.
pub(super) fn with_fields(mut written: Value, fields: &Map<String, Value>) -> Value {
    deep_merge(&mut written, fields, true);
    written
}

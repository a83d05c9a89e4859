//! Helpers for writing JSON, shared by all APIs.

use serde_json::{Map, Value};

use crate::runtime::message::{ContentForm, NativeDetails, Part, PartKind, ToolCall};

/// An object without the entries that are null, so that an `Option` can stand for an optional field.
macro_rules! object {
    ($($key:literal: $value:expr),* $(,)?) => {
        $crate::runtime::providers::request::write::without_nulls([$(($key, ::serde_json::Value::from($value))),*])
    };
}
pub(super) use object;

pub(super) fn without_nulls<const N: usize>(entries: [(&str, Value); N]) -> Value {
    let mut object = Map::with_capacity(N);
    for (key, value) in entries.into_iter().filter(|(_, value)| !value.is_null()) {
        object.insert(key.to_owned(), value);
    }
    Value::Object(object)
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

/// Whether the parts can be one string: each is text, and has no marker and no unread fields.
fn are_bare_text(parts: &[Part]) -> bool {
    parts
        .iter()
        .all(|part| part.as_text().is_some() && part.native.marker.is_none() && part.native.fields.is_empty())
}

/// Content as a string if `form` asks for one and nothing is lost, else as a list. Null if there are no parts.
pub(super) fn content(
    parts: &[Part],
    form: ContentForm,
    write: impl FnMut(&Part) -> Result<Value, String>,
) -> Result<Value, String> {
    match parts {
        [] => Ok(Value::Null),
        _ if form == ContentForm::String && are_bare_text(parts) => {
            Ok(parts.iter().filter_map(Part::as_text).collect::<String>().into())
        }
        _ => parts.iter().map(write).collect(),
    }
}

/// [`content`], for a writer that moves text out of the parts.
pub(super) fn take_content(
    parts: &mut [Part],
    form: ContentForm,
    mut write: impl FnMut(&mut Part) -> Result<Value, String>,
) -> Result<Value, String> {
    let is_string = form == ContentForm::String && are_bare_text(parts);
    match parts {
        [] => Ok(Value::Null),
        [Part { kind: PartKind::Text { text }, .. }] if is_string => Ok(std::mem::take(text).into()),
        _ if is_string => Ok(parts.iter().filter_map(Part::as_text).collect::<String>().into()),
        _ => {
            // Collecting results would lose the count, and make room for four.
            let mut list = Vec::with_capacity(parts.len());
            for part in parts {
                list.push(write(part)?);
            }
            Ok(list.into())
        }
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

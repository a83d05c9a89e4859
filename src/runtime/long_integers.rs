//! Integers past 64 bits, which `serde_json::Value` would round.
//!
//! serde_json's `arbitrary_precision` feature would keep them, but it changes how numbers deserialize in every crate of
//! a host's build. So JSON text is parsed with each such integer replaced by a marker, `{"$integer": "DIGITS"}`, and
//! [`Exact`] writes the digits again.

use std::borrow::Cow;
use std::ops::Range;

use serde::ser::{Error as _, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

pub(crate) const MARKER_KEY: &str = "$integer";
/// In digits. Python refuses to read or write a much longer one.
const LONGEST_INTEGER: usize = 1_000;

/// Whether `text` is an integer, as JSON writes one, that fits neither an `i64` nor a `u64`.
pub(crate) fn is_long_integer(text: &str) -> bool {
    let digits = text.strip_prefix('-').unwrap_or(text);
    (19..=LONGEST_INTEGER).contains(&digits.len())
        && !digits.starts_with('0')
        && digits.bytes().all(|byte| byte.is_ascii_digit())
        && text.parse::<u64>().is_err()
        && text.parse::<i64>().is_err()
}

pub(crate) fn marker(digits: &str) -> Value {
    Value::from_iter([(MARKER_KEY, digits)])
}

/// The digits, if `value` is a marker.
fn digits_of(value: &Value) -> Option<&str> {
    let fields = value.as_object().filter(|fields| fields.len() == 1)?;
    let (key, digits) = fields.iter().next()?;
    digits.as_str().filter(|digits| key == MARKER_KEY && is_long_integer(digits))
}

/// The ranges of the numbers in a JSON text.
fn numbers(json: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            at += json.get(at..)?.iter().position(|byte| matches!(byte, b'"' | b'-' | b'0'..=b'9'))?;
            let start = at;
            if json.get(at) != Some(&b'"') {
                at += json.get(at..)?.iter().take_while(|byte| b"0123456789+-.eE".contains(byte)).count();
                return Some(start..at);
            }
            loop {
                at += 1 + memchr::memchr2(b'"', b'\\', json.get(at + 1..)?)?;
                if json.get(at) == Some(&b'"') {
                    break;
                }
                at += 1;
            }
            at += 1;
        }
    })
}

/// A JSON text with a marker for each long integer.
pub(crate) fn with_markers(json: &str) -> Cow<'_, str> {
    let mut marked = String::new();
    let mut copied = 0;
    for number in numbers(json.as_bytes()) {
        if let Some(digits) = json.get(number.clone()).filter(|digits| is_long_integer(digits)) {
            marked.extend(json.get(copied..number.start));
            marked.push_str(&marker(digits).to_string());
            copied = number.end;
        }
    }
    match json.get(copied..).filter(|_| copied > 0) {
        Some(rest) => Cow::Owned(marked + rest),
        None => Cow::Borrowed(json),
    }
}

pub(crate) fn has_marker(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_marker),
        Value::Object(fields) => digits_of(value).is_some() || fields.values().any(has_marker),
        _ => false,
    }
}

/// Replaces each marker by its digits as a string, and returns their JSON pointers.
pub(crate) fn take_markers(value: &mut Value) -> Vec<String> {
    if let Some(digits) = digits_of(value) {
        *value = digits.into();
        return vec![String::new()];
    }
    let mut pointers = Vec::new();
    let mut descend = |inner: &mut Value, token: &dyn Fn() -> String| {
        if inner.is_array() || inner.is_object() {
            pointers.extend(take_markers(inner).into_iter().map(|rest| format!("/{}{rest}", token())));
        }
    };
    match value {
        Value::Array(items) => {
            items.iter_mut().enumerate().for_each(|(index, item)| descend(item, &|| index.to_string()))
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                descend(field, &|| key.replace('~', "~0").replace('/', "~1"));
            }
        }
        _ => {}
    }
    pointers
}

/// Undoes [`take_markers`].
pub(crate) fn restore_markers<'v>(value: &'v Value, pointers: &[String]) -> Cow<'v, Value> {
    let mut value = Cow::Borrowed(value);
    for pointer in pointers {
        if let Some(found) = value.to_mut().pointer_mut(pointer)
            && let Some(digits) = found.as_str().filter(|digits| is_long_integer(digits))
        {
            *found = marker(digits);
        }
    }
    value
}

/// A value that serde_json writes with each marker as the integer that it stands for.
pub(crate) struct Exact<'v>(pub &'v Value);

impl Serialize for Exact<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            value if let Some(digits) = digits_of(value) => {
                RawValue::from_string(digits.to_owned()).map_err(S::Error::custom)?.serialize(serializer)
            }
            Value::Array(items) => serializer.collect_seq(items.iter().map(Exact)),
            Value::Object(fields) => {
                serializer.collect_map(fields.iter().map(|(key, field)| (key, Exact(field))))
            }
            scalar => scalar.serialize(serializer),
        }
    }
}

/// For `#[serde(serialize_with)]`.
pub(crate) fn serialize_exact<S: Serializer>(value: &Value, serializer: S) -> Result<S::Ok, S::Error> {
    Exact(value).serialize(serializer)
}

pub(crate) fn to_exact_text(value: &Value) -> String {
    // Serialising plain data with string keys cannot fail.
    serde_json::to_string(&Exact(value)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::json_text::parse;

    #[test]
    fn only_long_integers_outside_strings_are_marked() {
        let text = r#"{"a/b":[25000000000000000001,-9223372036854775809],"s":"\\\" 25000000000000000001 \\","n":[18446744073709551615,1.5e+300,true]}"#;
        let mut value: Value = parse(text).unwrap();
        assert_eq!(to_exact_text(&value), text);
        let pointers = take_markers(&mut value);
        assert_eq!(pointers, ["/a~1b/0", "/a~1b/1"]);
        assert_eq!(value["a/b"][0], "25000000000000000001");
        assert_eq!(to_exact_text(&restore_markers(&value, &pointers)), text);
        assert!(!has_marker(&parse("25000000000000000001.5").unwrap()));
    }

    #[test]
    fn an_error_keeps_its_position() {
        assert_eq!(parse::<Value>("[25000000000000000001 x]").unwrap_err().column(), 23);
    }
}

//! Values as JSON, in the bytes that JavaScript's `JSON.stringify` writes.

use std::fmt::Write;

use minijinja::Value;
use minijinja::value::ValueKind;

use super::value::{RecordValue, ValueExt};
use crate::runtime::limits::{PROMPT_BYTES, mebibytes};

/// `JSON.stringify` ignores any indent beyond this.
const WIDEST_INDENT: usize = 10;

/// A hook that writes each string that is data, quotes included. Field names and times are not data.
pub(crate) type StringHook<'a> = &'a dyn Fn(&str, &mut String) -> Result<(), String>;

/// Writes `value` for a prompt, where a history is a list of `{role, text}`.
pub(crate) fn write_json(
    value: &Value,
    indent: usize,
    hook: Option<StringHook<'_>>,
) -> Result<String, String> {
    ValueJsonWriter { indent: indent.min(WIDEST_INDENT), hook, ..Default::default() }.write(value)
}

/// Writes `value` so that [`super::validate_input`] reads the same value back.
pub(crate) fn to_json(value: &Value) -> Result<String, String> {
    ValueJsonWriter { is_lossless: true, ..Default::default() }.write(value)
}

pub(crate) fn to_json_value(value: &Value) -> Result<serde_json::Value, String> {
    serde_json::from_str(&to_json(value)?).map_err(|error| error.to_string())
}

/// A writer of lists and maps, in a notation that has its own white space.
pub(super) trait SequenceWriter: Sized {
    fn out(&mut self) -> &mut String;

    /// Writes the white space before an item, or before a closing bracket, at this depth.
    fn space(&mut self, depth: usize, follows_comma: bool) -> Result<(), String>;

    fn sequence<T>(
        &mut self,
        [open, close]: [char; 2],
        items: &[T],
        depth: usize,
        write: impl Fn(&mut Self, &T) -> Result<(), String>,
    ) -> Result<(), String> {
        self.out().push(open);
        for (index, item) in items.iter().enumerate() {
            if index > 0 {
                self.out().push(',');
            }
            self.space(depth + 1, index > 0)?;
            write(self, item)?;
        }
        if !items.is_empty() {
            self.space(depth, false)?;
        }
        self.out().push(close);
        Ok(())
    }
}

#[derive(Default)]
struct ValueJsonWriter<'a> {
    out: String,
    indent: usize,
    hook: Option<StringHook<'a>>,
    /// True to write a history's messages in full, rather than as `{role, text}`.
    is_lossless: bool,
}

impl SequenceWriter for ValueJsonWriter<'_> {
    fn out(&mut self) -> &mut String {
        &mut self.out
    }

    fn space(&mut self, depth: usize, _: bool) -> Result<(), String> {
        if self.indent > 0 {
            self.out.push('\n');
            self.out.extend(std::iter::repeat_n(' ', self.indent * depth));
        }
        Ok(())
    }
}

impl ValueJsonWriter<'_> {
    fn write(mut self, value: &Value) -> Result<String, String> {
        self.value(value, 0).map(|()| self.out)
    }

    fn value(&mut self, value: &Value, depth: usize) -> Result<(), String> {
        if let Some(media) = value.media() {
            return self.serialised(media);
        }
        if let Some(messages) = value.messages().filter(|_| self.is_lossless) {
            return self.serialised(&messages.iter().collect::<Vec<_>>());
        }
        match value.kind() {
            _ if let Some(text) = value.as_str() => self.string(text)?,
            ValueKind::Number => self.number(value),
            ValueKind::Bool => self.out.push_str(if value.is_true() { "true" } else { "false" }),
            ValueKind::Plain => self.serialised(&value.text())?,
            ValueKind::Seq | ValueKind::Iterable => {
                self.sequence(['[', ']'], &value.items(), depth, |this, item| this.value(item, depth + 1))?;
            }
            ValueKind::Map => self.object(value, depth)?,
            _ => self.out.push_str("null"),
        }
        // Checked at every value, since a small list can hold one large string many times.
        if self.out.len() > PROMPT_BYTES {
            return Err(format!("the JSON is larger than the limit of {}", mebibytes(PROMPT_BYTES)));
        }
        Ok(())
    }

    fn object(&mut self, value: &Value, depth: usize) -> Result<(), String> {
        let is_record = value.downcast_object_ref::<RecordValue>().is_some();
        self.sequence(['{', '}'], &value.pairs(), depth, |this, (key, item)| {
            let key = key.as_str().ok_or("a map's key is not a string")?;
            if is_record { this.serialised(key) } else { this.string(key) }?;
            this.out.push_str(if this.indent == 0 { ":" } else { ": " });
            this.value(item, depth + 1)
        })
    }

    fn string(&mut self, text: &str) -> Result<(), String> {
        match self.hook {
            Some(write) => write(text, &mut self.out),
            None => self.serialised(text),
        }
    }

    fn number(&mut self, number: &Value) {
        match f64::try_from(number.clone()) {
            _ if number.is_integer() => {
                let _ = write!(self.out, "{number}");
            }
            Ok(float) if float.is_finite() => self.out.push_str(ryu_js::Buffer::new().format_finite(float)),
            _ => self.out.push_str("null"),
        }
    }

    /// serde_json escapes strings exactly as JavaScript does.
    fn serialised(&mut self, value: &(impl serde::Serialize + ?Sized)) -> Result<(), String> {
        self.out.push_str(&serde_json::to_string(value).map_err(|error| error.to_string())?);
        Ok(())
    }
}

//! Python's rules for text: how it prints values and writes JSON, and what it takes for a space, a line or a word.

use std::borrow::Cow;
use std::fmt::Write;

use icu_properties::props::{Cased, GeneralCategory, GeneralCategoryGroup};
use icu_properties::{CodePointMapData, CodePointSetData};
use minijinja::Value;
use minijinja::value::ValueKind;

use super::ValueExt;
use super::json::SequenceWriter;
use crate::runtime::limits::{VALUE_BYTES, mebibytes};

pub(super) fn is_space(c: char) -> bool {
    c.is_whitespace() || ('\x1c'..='\x1f').contains(&c)
}

fn is_in(group: GeneralCategoryGroup, c: char) -> bool {
    group.contains(CodePointMapData::<GeneralCategory>::new().get(c))
}

/// `\w` in a regular expression.
pub(super) fn is_word_char(c: char) -> bool {
    c == '_' || is_in(GeneralCategoryGroup::Letter, c) || is_in(GeneralCategoryGroup::Number, c)
}

/// `str.splitlines`.
pub(super) fn lines(mut text: &str) -> impl Iterator<Item = &str> {
    let is_break = |c| matches!(c, '\n'..='\r' | '\x1c'..='\x1e' | '\u{85}' | '\u{2028}' | '\u{2029}');
    std::iter::from_fn(move || {
        let (line, rest) =
            text.split_at(Some(text).filter(|text| !text.is_empty())?.find(is_break).unwrap_or(text.len()));
        text = rest.strip_prefix("\r\n").or(rest.strip_prefix(is_break)).unwrap_or(rest);
        Some(line)
    })
}

/// `str.capitalize`.
pub(super) fn capitalize(text: &str) -> String {
    let Some(first) = text.chars().next() else { return String::new() };
    // The whole text is lowered, since a sigma's form depends on what comes before it.
    title_case(first).chars().chain(text.to_lowercase().chars().skip(first.to_lowercase().len())).collect()
}

/// `str.title`.
pub(super) fn title(text: &str) -> String {
    text.split_inclusive(|c| !CodePointSetData::new::<Cased>().contains(c)).map(capitalize).collect()
}

/// Unicode's title case, which Rust lacks.
fn title_case(c: char) -> String {
    let code = u32::from(c);
    let own = match code {
        // Digraphs come in threes, with the title case in the middle.
        0x1c4..=0x1cc => 0x1c5 + (code - 0x1c4) / 3 * 3,
        0x1f1..=0x1f3 => 0x1f2,
        // Georgian, and Greek with an iota below.
        0x10d0..=0x10ff => code,
        0x1f80..=0x1faf => code | 8,
        0x1fb3 | 0x1fc3 | 0x1ff3 | 0x1fbc | 0x1fcc | 0x1ffc => code & !0xf | 0xc,
        0x149 => return c.to_uppercase().collect(),
        _ => {
            let mut upper = c.to_uppercase();
            let below = |c| if c == 'Ι' { '\u{345}' } else { c };
            return upper.next().into_iter().chain(upper.map(below).flat_map(char::to_lowercase)).collect();
        }
    };
    char::from_u32(own).into_iter().collect()
}

/// `str`. Jinja2's undefined value prints as nothing.
pub(super) fn str(value: &Value) -> Result<Cow<'_, str>, String> {
    match value.as_str() {
        Some(text) => Ok(text.into()),
        None if value.is_undefined() => Ok("".into()),
        None => Writer { out: String::new(), notation: Notation::Repr }.write(value).map(Cow::Owned),
    }
}

/// Jinja2's `tojson`: `json.dumps` with sorted keys, in ASCII, and safe in HTML.
pub(super) fn json(value: &Value, indent: Option<usize>) -> Result<String, String> {
    Writer { out: String::new(), notation: Notation::Json { indent } }.write(value)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Notation {
    Repr,
    Json { indent: Option<usize> },
}

struct Writer {
    out: String,
    notation: Notation,
}

impl SequenceWriter for Writer {
    fn out(&mut self) -> &mut String {
        &mut self.out
    }

    fn space(&mut self, depth: usize, follows_comma: bool) -> Result<(), String> {
        if let Notation::Json { indent: Some(indent) } = self.notation {
            self.check_size(indent.saturating_mul(depth))?;
            self.out.push('\n');
            self.out.extend(std::iter::repeat_n(' ', indent * depth));
        } else if follows_comma {
            self.out.push(' ');
        }
        Ok(())
    }
}

impl Writer {
    fn write(mut self, value: &Value) -> Result<String, String> {
        self.value(value, 0).map(|()| self.out)
    }

    fn value(&mut self, value: &Value, depth: usize) -> Result<(), String> {
        let is_repr = self.notation == Notation::Repr;
        let word = |python, json| if is_repr { python } else { json };
        match value.kind() {
            _ if let Some(text) = value.as_str() => {
                if is_repr {
                    self.repr_string(text)
                } else {
                    self.json_string(text)
                }
            }
            ValueKind::None => self.out.push_str(word("None", "null")),
            ValueKind::Bool if value.is_true() => self.out.push_str(word("True", "true")),
            ValueKind::Bool => self.out.push_str(word("False", "false")),
            ValueKind::Number if value.is_integer() => self.out.push_str(&value.to_string()),
            ValueKind::Number => self.out.push_str(&float(value).ok_or("a number is not finite")?),
            ValueKind::Seq => {
                self.sequence(['[', ']'], &value.items(), depth, |this, item| this.value(item, depth + 1))?
            }
            ValueKind::Map => {
                let mut pairs = value.pairs();
                if !is_repr {
                    pairs.sort_by(|(a, _), (b, _)| a.cmp(b));
                }
                self.sequence(['{', '}'], &pairs, depth, |this, (key, item)| {
                    this.value(key, depth + 1)?;
                    this.out.push_str(": ");
                    this.value(item, depth + 1)
                })?
            }
            _ => return Err("an undefined value or a time cannot be written as in Jinja2".into()),
        }
        self.check_size(0)
    }

    fn check_size(&self, more: usize) -> Result<(), String> {
        if self.out.len().saturating_add(more) > VALUE_BYTES {
            return Err(format!("a string is larger than the limit of {}", mebibytes(VALUE_BYTES)));
        }
        Ok(())
    }

    fn repr_string(&mut self, text: &str) {
        let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
        let is_printable = |c| {
            c == ' ' || !is_in(GeneralCategoryGroup::Other, c) && !is_in(GeneralCategoryGroup::Separator, c)
        };
        self.out.push(quote);
        for c in text.chars() {
            let _ = match u32::from(c) {
                _ if c == quote || matches!(c, '\\' | '\n' | '\r' | '\t') => {
                    write!(self.out, "{}", c.escape_default())
                }
                _ if is_printable(c) => self.out.write_char(c),
                code @ ..0x100 => write!(self.out, "\\x{code:02x}"),
                code @ ..0x10000 => write!(self.out, "\\u{code:04x}"),
                code => write!(self.out, "\\U{code:08x}"),
            };
        }
        self.out.push(quote);
    }

    fn json_string(&mut self, text: &str) {
        for unit in serde_json::Value::from(text).to_string().encode_utf16() {
            let _ = match u8::try_from(unit) {
                Ok(byte @ ..0x7f) if !b"<>&'".contains(&byte) => self.out.write_char(byte.into()),
                _ => write!(self.out, "\\u{unit:04x}"),
            };
        }
    }
}

/// A float's `repr`: its shortest digits, with an exponent below 0.0001 and from 10^16.
fn float(value: &Value) -> Option<String> {
    let number = f64::try_from(value.clone()).ok().filter(|number| number.is_finite())?;
    // Rust's debug format changes over at the same sizes, and writes the exponent bare.
    let text = format!("{number:?}");
    let Some((digits, exponent)) = text.split_once('e') else { return Some(text) };
    Some(format!("{digits}e{:+03}", exponent.parse::<i32>().ok()?))
}

//! Turns a driver's text into JSON. The source's type picks the reader, and then a file's extension does.

mod front_matter;
mod yaml;

use std::path::Path;

use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::{to_tape, unreadable};
use crate::engine::limits::check_json_items;
use crate::engine::sources::failure;
use crate::plan::{Type, Types};
use crate::runtime::error::Error;
use crate::runtime::json_text;
use crate::runtime::template::tape::{JsonView, Tape};
use crate::runtime::wording::{one_line, quoted};

/// Reads text for a value of one type. The result has yet to be validated against that type.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    pub ty: &'a Type,
    pub types: &'a Types,
}

impl Reader<'_> {
    /// Reads text verbatim for a `string`, and otherwise as JSON. A time or an enum's variant needs no quotes.
    pub fn text(self, text: String, origin: &str) -> Result<Tape, Error> {
        if *self.ty.required() == Type::String {
            return to_tape(&text.into());
        }
        match parse_json(&text, origin) {
            Ok(json) if matches!(json.root().view(), JsonView::Text(_) | JsonView::Null) => Ok(json),
            _ if self.ty.is_written_as_text(self.types) => to_tape(&text.trim().into()),
            parsed => parsed,
        }
    }

    /// Reads the text of the file at `path`.
    pub fn file(self, text: String, path: &str) -> Result<Tape, Error> {
        let origin = quoted(path);
        let extension = Path::new(path).extension().unwrap_or_default().to_ascii_lowercase();
        let (format, read) = match extension.to_str().filter(|_| !self.ty.is_written_as_text(self.types)) {
            Some("jsonl" | "ndjson") => return parse_json_lines(&text, &origin),
            Some("yaml" | "yml") => ("YAML", yaml::parse(&text, self)),
            Some("toml") => ("TOML", parse_toml(&text)),
            Some("md" | "markdown" | "mdc" | "mdx") => ("Markdown", front_matter::parse(&text, self)),
            _ => return self.text(text, &origin),
        };
        let refused =
            |cause: String| failure(format!("cannot read {origin} as {format}: {}", one_line(&cause)));
        Tape::of(&read.map_err(refused)?).map_err(|cause| refused(cause.to_string()))
    }
}

pub(super) fn parse_json(text: &str, origin: &str) -> Result<Tape, Error> {
    check_json_items(text.as_bytes()).map_err(|cause| unreadable(origin, cause))?;
    json_text::parse(text)
        .map_err(|error| failure(format!("{origin} is not JSON: {}", json_text::explain(text, &error))))
}

/// Reads the values as the items of one list, so that JSON's limits apply to them together.
fn parse_json_lines(text: &str, origin: &str) -> Result<Tape, Error> {
    let mut list = String::from("[");
    for value in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let value = value.map_err(|error| {
            failure(format!("{origin} is not JSON Lines: {}", json_text::explain(text, &error)))
        })?;
        list.extend([if list.len() > 1 { "," } else { "" }, value.get()]);
    }
    parse_json(&(list + "]"), origin)
}

fn parse_toml(text: &str) -> Result<Json, String> {
    let table = text.parse::<toml::Table>().map_err(|error| {
        let before = text.bytes().take(error.span().map_or(0, |span| span.start));
        format!("{} at line {}", error.message(), before.filter(|byte| *byte == b'\n').count() + 1)
    })?;
    toml_to_json(table.into())
}

/// Serde would write a date as an object, and `nan` as null.
fn toml_to_json(value: toml::Value) -> Result<Json, String> {
    Ok(match value {
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(number) => number.into(),
        toml::Value::Float(number) if number.is_finite() => number.into(),
        toml::Value::Float(number) => return Err(format!("`{number}` is not a finite number")),
        toml::Value::Boolean(flag) => flag.into(),
        toml::Value::Datetime(time) => time.to_string().into(),
        toml::Value::Array(items) => items.into_iter().map(toml_to_json).collect::<Result<_, _>>()?,
        toml::Value::Table(table) => {
            let entries = table.into_iter().map(|(key, value)| Ok((key, toml_to_json(value)?)));
            entries.collect::<Result<_, String>>()?
        }
    })
}

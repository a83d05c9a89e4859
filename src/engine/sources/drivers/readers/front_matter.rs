//! Reads Markdown as a record: its YAML front matter gives the fields, and the rest is `body`.

use serde_json::{Map, Value as Json};

use super::{Reader, yaml};

const FENCE: &str = "---";

pub(super) fn parse(text: &str, reader: Reader<'_>) -> Result<Json, String> {
    let (front_matter, body) = split(text)?;
    let reader = Reader { ty: reader.ty.required(), ..reader };
    let read = match front_matter {
        // The error is that of the text as its author wrote it.
        Some(text) => yaml::parse(text, reader)
            .or_else(|error| yaml::parse(&quote_prose(text), reader).map_err(|_| error))?,
        None => Json::Null,
    };
    let mut fields = match read {
        Json::Object(fields) => fields,
        Json::Null => Map::new(),
        _ => return Err("its front matter is not lines of `name: value`".to_owned()),
    };
    fields.insert("body".to_owned(), body.into());
    Ok(fields.into())
}

/// The front matter and the body. The opening fence is valid YAML and is kept, so that errors have the file's lines.
fn split(text: &str) -> Result<(Option<&str>, &str), String> {
    let mut end = 0;
    let lines = text.split_inclusive(if text.contains('\n') { '\n' } else { '\r' }).map(|line| {
        end += line.len();
        (line.trim_end(), end - line.len(), end)
    });
    let mut lines = lines.filter(|(line, ..)| !line.is_empty());
    if lines.next().is_none_or(|(line, ..)| line != FENCE) {
        return Ok((None, text));
    }
    let (_, start, end) =
        lines.find(|(line, ..)| *line == FENCE).ok_or("its front matter has no closing `---`")?;
    Ok((Some(text.split_at(start).0), text.split_at(end).1))
}

/// Quotes the top-level values that are prose but not YAML, such as `description: Use when: asked`.
///
/// Many skills are written so, and the Agent Skills guide asks readers to take them.
fn quote_prose(front_matter: &str) -> String {
    let lines: Vec<_> = front_matter.lines().collect();
    let entries = lines.chunk_by(|_, next| next.is_empty() || next.starts_with([' ', '\t']));
    let quote = |entry: String| match entry.split_once(": ") {
        Some((key, value)) if is_key(key) && is_prose(value.trim_start_matches(' ')) => {
            format!("{key}: '{}'\n", value.trim().replace('\'', "''"))
        }
        _ => entry + "\n",
    };
    entries.map(|lines| quote(lines.join("\n"))).collect()
}

fn is_key(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_lowercase() || matches!(c, '-' | '_'))
}

fn is_prose(value: &str) -> bool {
    // A later line such as `name: x` may be a field that is indented by mistake.
    if value.lines().skip(1).any(|line| line.trim().split_once(':').is_some_and(|(key, _)| is_key(key))) {
        return false;
    }
    match value.chars().next() {
        None | Some('\n' | '"' | '\'' | '{' | '|' | '>' | '&' | '!' | '#' | '-') => false,
        Some('`' | '@') => true,
        // A usage line, as in `argument-hint: [file] [line]`.
        Some('[') => value.contains("] ["),
        Some(_) => value.split_whitespace().any(|word| word.ends_with(':')),
    }
}

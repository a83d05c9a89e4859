//! Turns the pieces that a template has put out into text, applying each value's rules.

use std::borrow::Cow;

use super::Program;
use crate::plan::{EscapePolicy, Form, Level, Piece, Print, Step, TemplateId};
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::guard::{self, Encoding, End, Guard, Note, TaintedText, TooLarge, Unguardable};
use crate::runtime::limits::{PROMPT_BYTES, mebibytes};
use crate::runtime::suggest::quoted;
use crate::runtime::template::{EmittedPiece, Value, ValueExt, write_json};

/// Text whose rules have been applied, and the lowest level of what is in it.
#[derive(Clone, Debug, Default)]
pub(super) struct Rendered {
    pub text: TaintedText,
    pub level: Level,
}

impl Rendered {
    fn push(&mut self, print: &Print, text: &str, encoding: Encoding) {
        if !text.is_empty() {
            self.level = self.level.max(print.escape_policy.level);
        }
        match print.escape_policy.is_guarded() {
            true => self.text.push_value(text, encoding),
            false => self.text.push_trusted(text),
        }
    }
}

fn missing_piece() -> Error {
    Error::new(ErrorKind::Plan, "the plan is damaged: a template lacks a piece")
}

/// A stretch of a driver's template.
#[derive(Debug)]
pub(crate) struct Segment {
    pub text: String,
    /// Whether it is text from below `operator`.
    pub is_data: bool,
    pub is_json: bool,
}

pub(super) fn too_large() -> Error {
    Error::new(ErrorKind::Render, format!("the text is larger than the limit of {}", mebibytes(PROMPT_BYTES)))
}

impl From<TooLarge> for Error {
    fn from(_: TooLarge) -> Error {
        too_large()
    }
}

impl From<Unguardable> for Error {
    fn from(_: Unguardable) -> Error {
        let message = "a value holds a protected delimiter, and cannot be escaped: the project also protects both an escape's characters and U+FFFD";
        Error::new(ErrorKind::Render, message)
    }
}

impl Program {
    fn piece(&self, id: TemplateId, index: usize) -> Result<&Piece, Error> {
        self.template(id)?.pieces.get(index).ok_or_else(missing_piece)
    }

    /// How the text in an expression's value is to be treated.
    pub(super) fn escape_policy(&self, id: TemplateId) -> Result<&EscapePolicy, Error> {
        match self.piece(id, 0)? {
            Piece::Print(print) => Ok(&print.escape_policy),
            Piece::Text(_) => {
                Err(Error::new(ErrorKind::Plan, "the plan is damaged: text stands for an expression"))
            }
        }
    }

    pub(super) fn print(
        &self,
        id: TemplateId,
        emitted: &[EmittedPiece],
        is_detailed: bool,
    ) -> Result<Rendered, Error> {
        let pieces = &self.template(id)?.pieces;
        let length = |(index, value): &EmittedPiece| match pieces.get(*index) {
            Some(Piece::Text(text)) => text.len(),
            _ => value.as_str().map_or(0, str::len),
        };
        let bytes = emitted.iter().map(length).sum::<usize>().min(PROMPT_BYTES);
        let mut out =
            Rendered { text: TaintedText::with_capacity(bytes, emitted.len() / 2), level: Level::AUTHOR };
        for (index, value) in emitted {
            let (piece, start) = (pieces.get(*index).ok_or_else(missing_piece)?, out.text.len());
            match piece {
                Piece::Text(text) => out.text.push_trusted(text),
                Piece::Print(print) => match value.as_str().filter(|_| print.is_unchanged()) {
                    Some(text) => out.push(print, text, Encoding::Text),
                    None => {
                        // Escaped for its place, JSON is JSON no longer.
                        let is_json = print.form == Form::Json && print.placement.is_empty();
                        let text = printed(print, value)?;
                        let placed = guard::apply(&print.placement, &text)?;
                        out.push(print, &placed, if is_json { Encoding::Json } else { Encoding::Text });
                    }
                },
            }
            if out.text.len() > PROMPT_BYTES {
                return Err(too_large());
            }
            if is_detailed {
                let unescaped = match piece {
                    Piece::Text(_) => None,
                    Piece::Print(print) => Some(unescaped(print, value)?),
                };
                out.text.note(Note { range: start..out.text.len(), template: id, piece: *index, unescaped });
            }
        }
        Ok(out)
    }

    /// A driver's template, with its data kept apart for the driver to encode.
    pub fn segments(&self, id: TemplateId, emitted: &[EmittedPiece]) -> Result<Vec<Segment>, Error> {
        let (mut segments, mut bytes) = (Vec::new(), 0);
        for (index, value) in emitted {
            let (text, is_data, is_json) = match self.piece(id, *index)? {
                Piece::Text(text) => (text.clone(), false, false),
                Piece::Print(print) => (
                    unescaped(print, value)?,
                    print.escape_policy.level.is_guarded(),
                    print.form == Form::Json,
                ),
            };
            bytes += text.len();
            if bytes > PROMPT_BYTES {
                return Err(too_large());
            }
            segments.push(Segment { text, is_data, is_json });
        }
        Ok(segments)
    }
}

/// Escapes and guards strings that a model will read next to each other, outside any block.
pub(super) fn guard_strings(guard: &Guard, strings: Vec<(&EscapePolicy, &mut String)>) -> Result<(), Error> {
    let mut parts = Vec::with_capacity(strings.len());
    for (escape_policy, text) in &strings {
        let (mut part, escaped) = (TaintedText::default(), escape(escape_policy, Cow::Borrowed(text))?);
        if escape_policy.is_guarded() {
            part.push_value(&escaped, Encoding::Text)
        } else {
            part.push_trusted(&escaped)
        }
        guard.neutralise(&mut part, End::Line)?;
        parts.push(part);
    }
    if parts.len() > 1 {
        guard.neutralise_joined(&mut parts)?;
    }
    strings.into_iter().zip(parts).for_each(|((_, text), part)| *text = part.into_string());
    Ok(())
}

fn printed<'v>(print: &Print, value: &'v Value) -> Result<Cow<'v, str>, Error> {
    let text = |value| text_of(print, value);
    let operands = value.downcast_object_ref::<Vec<Value>>().map(Vec::as_slice);
    match (print.form, operands) {
        (Form::Json, Some([value, indent])) => json(&print.escape_policy, value, indent).map(Cow::Owned),
        (Form::Join | Form::JoinWithData, Some([items, separator])) => {
            let separator = text(separator)?;
            let separator =
                if print.form == Form::Join { separator } else { escape(&print.escape_policy, separator)? };
            joined(print, items, &separator).map(Cow::Owned)
        }
        _ => escape(&print.escape_policy, text(value)?),
    }
}

fn unescaped(print: &Print, value: &Value) -> Result<String, Error> {
    let plain = Print { form: print.form, source: print.source.clone(), ..Print::default() };
    printed(&plain, value).map(Cow::into_owned)
}

fn text_of<'v>(print: &Print, value: &'v Value) -> Result<Cow<'v, str>, Error> {
    let message = || format!("{} is not a finite number, so it cannot be printed", quoted(&print.source));
    value.text().ok_or_else(|| Error::new(ErrorKind::Render, message()))
}

fn escape<'t>(escape_policy: &EscapePolicy, text: Cow<'t, str>) -> Result<Cow<'t, str>, Error> {
    if escape_policy.rules.is_empty() {
        return Ok(text);
    }
    // Tag characters go first, or one could split the very text that a rule looks for.
    let visible = if escape_policy.is_guarded() { guard::strip_tags(&text) } else { Cow::Borrowed(&*text) };
    let escaped = guard::apply(&escape_policy.rules, &visible)?;
    if escaped == text { Ok(text) } else { Ok(Cow::Owned(escaped.into_owned())) }
}

fn joined(print: &Print, items: &Value, separator: &str) -> Result<String, Error> {
    let mut out = String::new();
    for (index, item) in items.items().iter().enumerate() {
        if index > 0 {
            out.push_str(separator);
        }
        out.push_str(&escape(&print.escape_policy, text_of(print, item)?)?);
        if out.len() > PROMPT_BYTES {
            return Err(too_large());
        }
    }
    Ok(out)
}

fn json(escape_policy: &EscapePolicy, value: &Value, indent: &Value) -> Result<String, Error> {
    // `lt` writes a JSON escape, so it goes after the quoting, and the JSON still parses to the same value.
    let (late, early): (Vec<_>, Vec<_>) =
        escape_policy.rules.iter().cloned().partition(|step| *step == Step::Lt);
    let early = EscapePolicy { rules: early, ..escape_policy.clone() };
    let write = |text: &str, out: &mut String| {
        let escaped = escape(&early, Cow::Borrowed(text)).map_err(|error| error.to_string())?;
        let literal = serde_json::Value::from(escaped).to_string();
        out.push_str(&guard::apply(&late, &literal).map_err(|_| too_large().to_string())?);
        Ok(())
    };
    let strings = if escape_policy.rules.is_empty() { None } else { Some(&write as _) };
    write_json(value, indent.as_usize().unwrap_or(0), strings)
        .map_err(|cause| Error::new(ErrorKind::Render, cause))
}

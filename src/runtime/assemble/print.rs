//! Turns the pieces that a template emits into text, applying each value's escape rules.

use std::borrow::Cow;

use super::AssemblyJob;
use super::program::{Program, damaged};
use crate::plan::{EscapePolicy, EscapeStep, Level, Piece, Print, PrintForm, TemplateId};
use crate::runtime::error::Error;
use crate::runtime::guard::{
    self, Guard, ProvenanceNote, TaintedText, TextEnd, TooLarge, Unguardable, ValueEncoding,
};
use crate::runtime::limits::{PROMPT_BYTES, mebibytes};
use crate::runtime::suggest::quoted;
use crate::runtime::template::{self, PieceSink, Value, ValueExt, write_json};

/// Text with its escape rules applied, and the lowest trust level in it.
#[derive(Clone, Debug, Default)]
pub(super) struct RenderedText {
    pub text: TaintedText,
    pub level: Level,
}

impl RenderedText {
    /// Text at the `author` level, which the guard leaves alone.
    pub fn trusted(text: &str) -> RenderedText {
        let mut rendered = RenderedText { text: TaintedText::default(), level: Level::AUTHOR };
        rendered.text.push_trusted(text);
        rendered
    }

    #[inline]
    fn push(&mut self, escape_policy: &EscapePolicy, text: &str, encoding: ValueEncoding) {
        if !text.is_empty() {
            self.level = self.level.max(escape_policy.level);
        }
        match escape_policy.is_guarded() {
            true => self.text.push_value(text, encoding),
            false => self.text.push_trusted(text),
        }
    }
}

/// One piece of a driver's rendered template.
#[derive(Debug)]
pub(crate) struct DriverSegment {
    pub text: String,
    /// Whether the text's trust level is below `operator`.
    pub is_data: bool,
    #[cfg_attr(not(feature = "http"), allow(dead_code, reason = "only an HTTP body is parsed as JSON"))]
    pub is_json: bool,
}

#[cold]
pub(super) fn too_large() -> Error {
    Error::render(format!("the text is larger than the limit of {}", mebibytes(PROMPT_BYTES)))
}

impl From<TooLarge> for Error {
    fn from(_: TooLarge) -> Error {
        too_large()
    }
}

impl From<Unguardable> for Error {
    fn from(_: Unguardable) -> Error {
        let message = "a value holds a protected delimiter, and cannot be escaped: the project also protects both an escape's characters and U+FFFD";
        Error::render(message)
    }
}

impl Program {
    /// The escape policy for the text in an expression's value.
    pub(super) fn escape_policy(&self, id: TemplateId) -> Result<&EscapePolicy, Error> {
        match self.template(id)?.pieces.first() {
            Some(Piece::Print(print)) => Ok(&print.escape_policy),
            _ => Err(damaged("text stands for an expression")),
        }
    }

    /// Renders a driver's template, with the data kept apart for the driver to encode.
    pub fn segments(&self, id: TemplateId, values: &[Value]) -> Result<Vec<DriverSegment>, Error> {
        let mut writer = SegmentWriter::default();
        template::run(self.template(id)?, values, &mut writer).map_err(Error::render)?;
        Ok(writer.segments)
    }
}

/// Writes a prompt's templates. One writer serves many, so that its buffer seldom grows.
#[derive(Default)]
pub(super) struct TextWriter {
    buffer: RenderedText,
    /// The template being written, if each piece of it gets a provenance note.
    noted: Option<TemplateId>,
}

impl TextWriter {
    /// A template's text, and the steps that it took.
    pub fn render(
        &mut self,
        job: AssemblyJob<'_>,
        id: TemplateId,
        values: &[Value],
    ) -> Result<(RenderedText, u64), Error> {
        /// A longer text takes the buffer with it, which spares a copy.
        const COPIED_BYTES: usize = 64 * 1024;
        self.buffer.text.reset();
        self.buffer.level = Level::AUTHOR;
        self.noted = job.is_detailed.then_some(id);
        let steps = template::run(job.program.template(id)?, values, self).map_err(Error::render)?;
        let is_long = self.buffer.text.len() > COPIED_BYTES;
        Ok((if is_long { std::mem::take(&mut self.buffer) } else { self.buffer.clone() }, steps))
    }

    fn push_escaped(&mut self, print: &Print, value: &Value) -> Result<(), Error> {
        // JSON that is escaped for its placement is no longer JSON.
        let is_json = print.form == PrintForm::Json && print.placement.is_empty();
        let encoding = if is_json { ValueEncoding::Json } else { ValueEncoding::Text };
        let text = printed(print, value)?;
        self.buffer.push(&print.escape_policy, &guard::apply_rules(&print.placement, &text)?, encoding);
        Ok(())
    }

    #[cold]
    fn note(&mut self, template: TemplateId, piece: usize, start: usize, unescaped: Option<String>) {
        let range = start..self.buffer.text.len();
        self.buffer.text.note(ProvenanceNote { range, template, piece, unescaped });
    }
}

impl PieceSink for TextWriter {
    #[inline]
    fn text(&mut self, index: usize, text: &str) -> Result<(), String> {
        self.buffer.text.push_trusted(text);
        if let Some(template) = self.noted {
            self.note(template, index, self.buffer.text.len() - text.len(), None);
        }
        check_size(self.buffer.text.len())
    }

    #[inline]
    fn print(&mut self, index: usize, print: &Print, value: &Value) -> Result<(), String> {
        let start = self.buffer.text.len();
        match value.as_str().filter(|_| print.is_unchanged()) {
            Some(text) => self.buffer.push(&print.escape_policy, text, ValueEncoding::Text),
            None => self.push_escaped(print, value).map_err(|error| error.to_string())?,
        }
        if let Some(template) = self.noted {
            self.note(template, index, start, Some(unescaped(print, value)?));
        }
        check_size(self.buffer.text.len())
    }
}

#[derive(Default)]
struct SegmentWriter {
    segments: Vec<DriverSegment>,
    bytes: usize,
}

impl SegmentWriter {
    fn push(&mut self, segment: DriverSegment) -> Result<(), String> {
        self.bytes += segment.text.len();
        self.segments.push(segment);
        check_size(self.bytes)
    }
}

impl PieceSink for SegmentWriter {
    fn text(&mut self, _: usize, text: &str) -> Result<(), String> {
        self.push(DriverSegment { text: text.to_owned(), is_data: false, is_json: false })
    }

    fn print(&mut self, _: usize, print: &Print, value: &Value) -> Result<(), String> {
        self.push(DriverSegment {
            text: unescaped(print, value)?,
            is_data: print.escape_policy.level.is_guarded(),
            is_json: print.form == PrintForm::Json,
        })
    }
}

#[inline(always)]
fn check_size(bytes: usize) -> Result<(), String> {
    if bytes > PROMPT_BYTES { Err(too_large().to_string()) } else { Ok(()) }
}

/// Escapes and guards strings that a model will read next to each other, outside any block.
pub(super) fn guard_strings(guard: &Guard, strings: Vec<(&EscapePolicy, &mut String)>) -> Result<(), Error> {
    let mut parts = Vec::with_capacity(strings.len());
    for (escape_policy, text) in &strings {
        let mut part = RenderedText::default();
        part.push(escape_policy, &escape(escape_policy, Cow::Borrowed(text))?, ValueEncoding::Text);
        guard.neutralise(&mut part.text, TextEnd::Line)?;
        parts.push(part.text);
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
        (PrintForm::Json, Some([value, indent])) => json(&print.escape_policy, value, indent).map(Cow::Owned),
        (PrintForm::Join | PrintForm::JoinWithData, Some([items, separator])) => {
            let separator = text(separator)?;
            let separator = if print.form == PrintForm::Join {
                separator
            } else {
                escape(&print.escape_policy, separator)?
            };
            joined(print, items, &separator).map(Cow::Owned)
        }
        _ => escape(&print.escape_policy, text(value)?),
    }
}

fn unescaped(print: &Print, value: &Value) -> Result<String, String> {
    let plain = Print { form: print.form, source: print.source.clone(), ..Print::default() };
    printed(&plain, value).map(Cow::into_owned).map_err(|error| error.to_string())
}

fn text_of<'v>(print: &Print, value: &'v Value) -> Result<Cow<'v, str>, Error> {
    let message = || format!("{} is not a finite number, so it cannot be printed", quoted(&print.source));
    value.text().ok_or_else(|| Error::render(message()))
}

fn escape<'t>(escape_policy: &EscapePolicy, text: Cow<'t, str>) -> Result<Cow<'t, str>, Error> {
    if escape_policy.rules.is_empty() {
        return Ok(text);
    }
    // Tag characters go first, or one could split the very text that a rule looks for.
    let visible =
        if escape_policy.is_guarded() { guard::strip_tag_characters(&text) } else { Cow::Borrowed(&*text) };
    let escaped = guard::apply_rules(&escape_policy.rules, &visible)?;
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
        escape_policy.rules.iter().cloned().partition(|step| *step == EscapeStep::Lt);
    let early = EscapePolicy { rules: early, ..escape_policy.clone() };
    let write = |text: &str, out: &mut String| {
        let escaped = escape(&early, Cow::Borrowed(text)).map_err(|error| error.to_string())?;
        let literal = serde_json::Value::from(escaped).to_string();
        out.push_str(&guard::apply_rules(&late, &literal).map_err(|_| too_large().to_string())?);
        Ok(())
    };
    let strings = if escape_policy.rules.is_empty() { None } else { Some(&write as _) };
    write_json(value, indent.as_usize().unwrap_or(0), strings).map_err(Error::render)
}

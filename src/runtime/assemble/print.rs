//! Turns the pieces that a template emits into text, applying each value's escape rules.

use std::borrow::Cow;
use std::cell::Cell;
use std::ops::Range;

use super::AssemblyJob;
use super::program::{Program, damaged};
use crate::plan::{EscapePolicy, EscapeStep, Level, Piece, Print, PrintForm, TemplateId};
use crate::runtime::error::Error;
use crate::runtime::guard::{
    self, ProvenanceNote, TaintedText, TokenFamilies, TooLarge, Unguardable, ValueEncoding, Verbatim,
};
use crate::runtime::limits::{PROMPT_BYTES, mebibytes};
use crate::runtime::review::VouchingText;
use crate::runtime::template::{self, PieceSink, Value, ValueExt, write_json};
use crate::runtime::wording::quoted;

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
    /// Whether the text is a value, of any level.
    pub is_printed: bool,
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
pub(super) struct TextWriter<'a> {
    job: AssemblyJob<'a>,
    /// Whether the text is to be stored, in a state or a history, so that any model may come to read it.
    pub is_stored: bool,
    buffer: RenderedText,
    /// The template being written, if each piece of it gets a provenance note.
    noted: Option<TemplateId>,
    /// From the first verbatim value to the end of the last, which trimming must spare.
    verbatim: Option<Range<usize>>,
    /// The bytes that enclosures may yet add to the buffer, which count towards the limit on its size.
    enclosure_bytes: usize,
    /// The trusted text of the section being written, if the project has a `chosen-by` that needs it.
    pub vouching: Option<VouchingText>,
}

impl<'a> TextWriter<'a> {
    pub fn new(job: AssemblyJob<'a>) -> Self {
        TextWriter {
            job,
            is_stored: false,
            buffer: RenderedText::default(),
            noted: None,
            verbatim: None,
            enclosure_bytes: 0,
            vouching: None,
        }
    }

    /// A template's text, and the steps that it took.
    pub fn render(
        &mut self,
        id: TemplateId,
        values: &[Value],
        trims: bool,
    ) -> Result<(RenderedText, u64), Error> {
        /// A longer text takes the buffer with it, which spares a copy.
        const COPIED_BYTES: usize = 64 * 1024;
        self.buffer.text.reset();
        self.buffer.level = Level::AUTHOR;
        self.noted = self.job.is_detailed.then_some(id);
        self.enclosure_bytes = 0;
        self.verbatim = None;
        if let Some(vouching) = &mut self.vouching {
            vouching.push_gap();
        }
        let steps = template::run(self.job.program.template(id)?, values, self).map_err(Error::render)?;
        if trims {
            self.buffer.text.trim(self.verbatim.take());
        }
        let is_long = self.buffer.text.len() > COPIED_BYTES;
        Ok((if is_long { std::mem::take(&mut self.buffer) } else { self.buffer.clone() }, steps))
    }

    fn push_escaped(&mut self, print: &Print, value: &Value) -> Result<(), Error> {
        // JSON that is escaped for its placement is no longer JSON.
        let is_json = print.form == PrintForm::Json && print.placement.is_empty();
        let encoding = if is_json { ValueEncoding::Json } else { ValueEncoding::Text };
        let escapes = &mut self.buffer.text.counts.escapes;
        let text = printed(print, value, escapes)?;
        let placed = guard::apply_rules(&print.placement, &text)?;
        *escapes += usize::from(matches!(placed, Cow::Owned(_)));
        if print.escape_policy.is_verbatim() && print.placement.is_empty() && !placed.is_empty() {
            self.push_verbatim(&print.escape_policy, &placed, encoding);
        } else {
            self.buffer.push(&print.escape_policy, &placed, encoding);
        }
        check_size(self.buffer.text.len() + self.enclosure_bytes).map_err(Error::render)
    }

    fn push_verbatim(&mut self, policy: &EscapePolicy, text: &str, encoding: ValueEncoding) {
        /// About the size of an opening and a closing line.
        const ENCLOSURE_BYTES: usize = 200;
        let start = self.buffer.text.len();
        if policy.is_guarded() {
            let author = self.job.program.plan.level_name(policy.level).to_owned();
            // A prompt with no model of its own is sent to the model of each conversation that it summarizes.
            let has_one_reader = !self.is_stored && self.job.prompt.model.is_some();
            let families = TokenFamilies::of(self.job.model().filter(|_| has_one_reader));
            self.buffer.text.push_verbatim(text, encoding, Verbatim { author, families });
            self.buffer.level = self.buffer.level.max(policy.level);
            self.enclosure_bytes += ENCLOSURE_BYTES;
        } else {
            self.buffer.push(policy, text, encoding);
        }
        self.verbatim.get_or_insert(start..start).end = self.buffer.text.len();
    }

    #[cold]
    fn vouch(&mut self, print: &Print, value: &Value) -> Result<(), String> {
        let Some(vouching) = &mut self.vouching else { return Ok(()) };
        let level = print.steered_by.unwrap_or(print.escape_policy.level);
        match Some(level) <= self.job.program.review_rules.lowest_chooser {
            true => vouching.push(&unescaped(print, value)?, level),
            false => vouching.push_gap(),
        }
        check_size(vouching.len())
    }

    #[cold]
    fn note(&mut self, template: TemplateId, piece: usize, start: usize, unescaped: Option<String>) {
        let range = start..self.buffer.text.len();
        self.buffer.text.note(ProvenanceNote { range, template, piece, unescaped });
    }
}

impl PieceSink for TextWriter<'_> {
    #[inline]
    fn text(&mut self, index: usize, text: &str) -> Result<(), String> {
        self.buffer.text.push_trusted(text);
        if let Some(vouching) = &mut self.vouching {
            vouching.push(text, Level::AUTHOR);
        }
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
        if self.vouching.is_some() {
            self.vouch(print, value)?;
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
        self.push(DriverSegment { text: text.to_owned(), is_data: false, is_printed: false, is_json: false })
    }

    fn print(&mut self, _: usize, print: &Print, value: &Value) -> Result<(), String> {
        self.push(DriverSegment {
            text: unescaped(print, value)?,
            is_data: print.escape_policy.level.is_guarded(),
            is_printed: true,
            is_json: print.form == PrintForm::Json,
        })
    }
}

#[inline(always)]
fn check_size(bytes: usize) -> Result<(), String> {
    if bytes > PROMPT_BYTES { Err(too_large().to_string()) } else { Ok(()) }
}

/// A print's text, with its rules applied. `escapes` counts the strings that they change.
fn printed<'v>(print: &Print, value: &'v Value, escapes: &mut usize) -> Result<Cow<'v, str>, Error> {
    let text = |value| text_of(print, value);
    let policy = &print.escape_policy;
    let operands = value.downcast_object_ref::<Vec<Value>>().map(Vec::as_slice);
    match (print.form, operands) {
        (PrintForm::Json, Some([value, indent])) => json(policy, value, indent, escapes).map(Cow::Owned),
        (PrintForm::Join, Some([items, separator])) => {
            joined(print, items, &text(separator)?, escapes).map(Cow::Owned)
        }
        (PrintForm::JoinWithData, Some([items, separator])) => {
            let separator = apply_policy(policy, text(separator)?, escapes)?;
            joined(print, items, &separator, escapes).map(Cow::Owned)
        }
        _ => apply_policy(policy, text(value)?, escapes),
    }
}

fn unescaped(print: &Print, value: &Value) -> Result<String, String> {
    let plain = Print { form: print.form, source: print.source.clone(), ..Print::default() };
    printed(&plain, value, &mut 0).map(Cow::into_owned).map_err(|error| error.to_string())
}

fn text_of<'v>(print: &Print, value: &'v Value) -> Result<Cow<'v, str>, Error> {
    let message = || format!("{} is not a finite number, so it cannot be printed", quoted(&print.source));
    value.text().ok_or_else(|| Error::render(message()))
}

/// Applies a policy's rules, and adds one to `escapes` if they change the text.
pub(super) fn apply_policy<'t>(
    escape_policy: &EscapePolicy,
    text: Cow<'t, str>,
    escapes: &mut usize,
) -> Result<Cow<'t, str>, Error> {
    if !escape_policy.rewrites() {
        return Ok(text);
    }
    // Tag characters go first, or one could split the very text that a rule looks for.
    let visible =
        if escape_policy.is_guarded() { guard::strip_tag_characters(&text) } else { Cow::Borrowed(&*text) };
    let escaped = guard::apply_rules(&escape_policy.rules, &visible)?;
    if escaped == text {
        return Ok(text);
    }
    *escapes += 1;
    Ok(Cow::Owned(escaped.into_owned()))
}

fn joined(print: &Print, items: &Value, separator: &str, escapes: &mut usize) -> Result<String, Error> {
    let mut out = String::new();
    for (index, item) in items.items().iter().enumerate() {
        if index > 0 {
            out.push_str(separator);
        }
        out.push_str(&apply_policy(&print.escape_policy, text_of(print, item)?, escapes)?);
        if out.len() > PROMPT_BYTES {
            return Err(too_large());
        }
    }
    Ok(out)
}

fn json(
    escape_policy: &EscapePolicy,
    value: &Value,
    indent: &Value,
    escapes: &mut usize,
) -> Result<String, Error> {
    // `lt` writes a JSON escape, so it goes after the quoting, and the JSON still parses to the same value.
    let (late, early): (Vec<_>, Vec<_>) =
        escape_policy.rules.iter().cloned().partition(|step| *step == EscapeStep::Lt);
    let early = EscapePolicy { rules: early, ..escape_policy.clone() };
    let changed = Cell::from_mut(escapes);
    let write = |text: &str, out: &mut String| {
        let mut changes = 0;
        let escaped =
            apply_policy(&early, Cow::Borrowed(text), &mut changes).map_err(|error| error.to_string())?;
        let literal = serde_json::Value::from(escaped).to_string();
        let written = guard::apply_rules(&late, &literal).map_err(|_| too_large().to_string())?;
        changed.update(|count| count + usize::from(changes > 0 || matches!(written, Cow::Owned(_))));
        out.push_str(&written);
        Ok(())
    };
    let strings = if escape_policy.rewrites() { Some(&write as _) } else { None };
    write_json(value, indent.as_usize().unwrap_or(0), strings).map_err(Error::render)
}

//! Frames and guards one body, and fits it to its section's size limit.

use unicode_segmentation::GraphemeCursor;

use super::AssemblyJob;
use super::measure::greatest;
use super::print::RenderedText;
use super::tree::{RenderedFrame, SectionForm};
use crate::plan::{Limit, Overflow, Section};
use crate::runtime::block_status::BlockStatus;
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::guard::{TaintedText, TextEnd};

pub(super) struct BodyFitter<'f, 'a> {
    pub job: AssemblyJob<'a>,
    pub section: &'a Section,
    pub frame: Option<&'f RenderedFrame<'a>>,
    pub end: TextEnd,
}

pub(super) fn overflow_error((limit, size): (Limit, usize)) -> Error {
    let unit = limit.unit.name();
    let message = format!("it takes {size} {unit}, more than its `max-{unit}` of {}", limit.most);
    Error::new(ErrorKind::Budget, message)
}

impl BodyFitter<'_, '_> {
    /// The guard sees the frame too, as a value may finish a delimiter that the frame starts.
    fn frame_and_guard(&self, body: RenderedText) -> Result<RenderedText, Error> {
        let mut whole = match self.frame.map(|frame| frame.around([body.text.as_str()])) {
            Some([open, close]) => RenderedText {
                level: open.level.max(body.level).max(close.level),
                text: TaintedText::concat([&open.text, &body.text, &close.text]),
            },
            None => body,
        };
        self.job.program.guard.neutralise(&mut whole.text, self.end)?;
        Ok(whole)
    }

    /// The forms of the bodies that fit. If none fits, `overflow` decides. `first` is the first body's status.
    pub fn forms(&self, bodies: Vec<RenderedText>, first: BlockStatus) -> Result<Vec<SectionForm>, Error> {
        let limits = &self.section.limits;
        let last = bodies.last().filter(|_| !limits.is_empty()).cloned();
        let mut forms = Vec::new();
        let mut excess = None;
        for (index, body) in bodies.into_iter().enumerate() {
            // A shorter form that is empty is a way of saying "leave it out".
            if body.text.is_empty() {
                return Ok(forms);
            }
            let rendered = self.frame_and_guard(body)?;
            excess = self.job.excess(limits, rendered.text.as_str())?;
            if excess.is_none() {
                let status = if index == 0 { first } else { BlockStatus::Shortened };
                forms.push(SectionForm { rendered, status });
            }
        }
        match (excess.zip(last).filter(|_| forms.is_empty()), self.section.overflow) {
            (Some((excess, _)), Overflow::Fail) if self.section.body.is_some() => Err(overflow_error(excess)),
            (Some((_, last)), Overflow::Clip) => Ok(self.clip(&last)?.into_iter().collect()),
            _ => Ok(forms),
        }
    }

    /// Truncates a body to fit. Returns `None` if even the frame and the ellipsis are too large.
    fn clip(&self, body: &RenderedText) -> Result<Option<SectionForm>, Error> {
        let clipped = |end: usize| {
            let mut text = body.text.prefix(cut_point(body.text.as_str(), end));
            text.push_trusted("…");
            self.frame_and_guard(RenderedText { text, level: body.level })
        };
        let fits = |end| Ok(self.job.excess(&self.section.limits, clipped(end)?.text.as_str())?.is_none());
        let end = greatest(body.text.len().saturating_sub(1), fits)?;
        end.map(|end| Ok(SectionForm { rendered: clipped(end)?, status: BlockStatus::Clipped })).transpose()
    }
}

/// The last place at or before `end` that is inside neither a grapheme nor an escape.
fn cut_point(text: &str, end: usize) -> usize {
    const LONGEST_ESCAPE: usize = "&#1114111;".len();
    let end = text.floor_char_boundary(end);
    let mut cursor = GraphemeCursor::new(end, text.len(), true);
    let end = match cursor.is_boundary(text, 0) {
        Ok(true) => end,
        _ => cursor.prev_boundary(text, 0).ok().flatten().unwrap_or(0),
    };
    let straddles = |start: &usize| start + escape_length(text, *start) > end;
    (end.saturating_sub(LONGEST_ESCAPE)..end).find(straddles).unwrap_or(end)
}

/// The length of the entity or the backslash escape that starts at `start`, or 0.
fn escape_length(text: &str, start: usize) -> usize {
    let (before, rest) = text.as_bytes().split_at(start);
    match rest {
        [b'&', name @ ..] => {
            let length =
                name.iter().take(8).take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'#').count();
            if length > 0 && name.get(length) == Some(&b';') { length + 2 } else { 0 }
        }
        [b'\\', ..] if before.iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1 => 0,
        [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].into_iter().all(u8::is_ascii_hexdigit) => 6,
        [b'\\', next, ..] if next.is_ascii() => 2,
        _ => 0,
    }
}

//! Taint tracking within a text, by byte range.

use std::borrow::Cow;
use std::ops::{AddAssign, Range};
use std::sync::Arc;

use super::confusables::is_line_break;
use super::tag_characters::{escape_tag_characters, strip_tag_characters};
use super::verbatim::Verbatim;
use crate::plan::TemplateId;

/// The form in which a value is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ValueEncoding {
    Text,
    /// One JSON text as `JSON.stringify` writes it. Its end may be cut off.
    Json,
}

/// The bytes that one value supplied.
#[derive(Clone, Debug)]
pub(super) struct TaintedSpan {
    pub range: Range<usize>,
    pub encoding: ValueEncoding,
    pub verbatim: Option<Arc<Verbatim>>,
}

impl TaintedSpan {
    /// Whether the value is enclosed if it supplies part of a key. An empty value has no bytes to keep.
    pub fn is_verbatim(&self) -> bool {
        self.verbatim.is_some() && !self.range.is_empty()
    }

    fn moved_to(&self, range: Range<usize>) -> Self {
        Self { range, ..self.clone() }
    }
}

/// The bytes that one piece of a template supplied. Notes follow edits, and play no part in guarding.
#[derive(Clone, Debug)]
pub(crate) struct ProvenanceNote {
    pub range: Range<usize>,
    pub template: TemplateId,
    pub piece: usize,
    /// A printed value's text before any escaping.
    pub unescaped: Option<String>,
}

/// The number of changes that guarding has made to a text.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct GuardCounts {
    /// One for each key that was escaped, and for each value that a rule changed.
    pub escapes: usize,
    pub enclosures: usize,
    /// The escapes inside enclosures, which are not among `escapes`.
    pub enclosed_escapes: usize,
}

impl AddAssign for GuardCounts {
    fn add_assign(&mut self, other: GuardCounts) {
        self.escapes += other.escapes;
        self.enclosures += other.enclosures;
        self.enclosed_escapes += other.enclosed_escapes;
    }
}

/// Text that tracks which of its spans came from guarded values.
#[derive(Clone, Debug, Default)]
pub(crate) struct TaintedText {
    text: String,
    // Invariant: in order, disjoint and on character boundaries. Empty spans are kept, because a value can
    // make a key by vanishing, as in `<{{ value }}/doc>`.
    values: Vec<TaintedSpan>,
    notes: Vec<ProvenanceNote>,
    pub counts: GuardCounts,
}

impl TaintedText {
    /// A text that is one value, with every character kept.
    pub(crate) fn exact_value(text: String, encoding: ValueEncoding) -> Self {
        let values = vec![TaintedSpan { range: 0..text.len(), encoding, verbatim: None }];
        Self { text, values, ..Self::default() }
    }

    /// Empties the text, and leaves room for a block of a usual size.
    pub(crate) fn reset(&mut self) {
        self.text.clear();
        self.text.reserve(1000);
        self.values.clear();
        self.values.reserve(32);
        self.notes.clear();
        self.counts = GuardCounts::default();
    }

    #[inline]
    pub(crate) fn push_trusted(&mut self, text: &str) {
        self.text.push_str(text);
    }

    /// Adds a value, with its Unicode tag characters removed or, in JSON, escaped.
    #[inline(always)]
    pub(crate) fn push_value(&mut self, value: &str, encoding: ValueEncoding) {
        let start = self.len();
        self.text.push_str(&match encoding {
            ValueEncoding::Text => strip_tag_characters(value),
            ValueEncoding::Json => escape_tag_characters(value),
        });
        self.counts.escapes += usize::from(self.len() - start != value.len());
        self.values.push(TaintedSpan { range: start..self.len(), encoding, verbatim: None });
    }

    /// Adds a value that keeps every character, and that the guard encloses where it would escape another.
    pub(crate) fn push_verbatim(&mut self, value: &str, encoding: ValueEncoding, verbatim: Verbatim) {
        let start = self.len();
        self.text.push_str(value);
        self.values.push(TaintedSpan { range: start..self.len(), encoding, verbatim: Some(verbatim.into()) });
    }

    pub(crate) fn append(&mut self, other: &Self) {
        let offset = self.len();
        self.text.push_str(&other.text);
        self.counts += other.counts;
        let shift = |range: &Range<usize>| range.start + offset..range.end + offset;
        self.values.extend(other.values.iter().map(|span| span.moved_to(shift(&span.range))));
        self.notes.extend(
            other.notes.iter().map(|note| ProvenanceNote { range: shift(&note.range), ..note.clone() }),
        );
    }

    /// Notes must come in order.
    pub(crate) fn note(&mut self, note: ProvenanceNote) {
        self.notes.push(note);
    }

    pub(crate) fn notes(&self) -> &[ProvenanceNote] {
        &self.notes
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.text
    }

    pub(crate) fn len(&self) -> usize {
        self.text.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    pub(crate) fn into_string(self) -> String {
        self.text
    }

    /// Drops blank lines before the text and white space after it, outside `spared`. The first line keeps its indent.
    pub(crate) fn trim(&mut self, spared: Option<Range<usize>>) {
        let (first, last) = spared.map_or((usize::MAX, 0), |spared| (spared.start, spared.end));
        let end = self.text.trim_end().len().max(last);
        self.text.truncate(end);
        let leading = &self.text[..first.min(end - self.text.trim_start().len())];
        let start = leading.trim_end_matches(|c| !is_line_break(c)).len();
        self.text.drain(..start);
        if start > 0 || !self.notes.is_empty() || self.values.last().is_some_and(|last| last.range.end > end)
        {
            self.map_offsets(|offset| offset.clamp(start, end) - start);
        }
    }

    /// The whole characters before `end`.
    pub(crate) fn prefix(&self, end: usize) -> Self {
        let end = self.text.floor_char_boundary(end);
        let cut = |range: &Range<usize>| range.start..range.end.min(end);
        let values = self.values.iter().take_while(|value| value.range.start < end);
        let notes = self.notes.iter().take_while(|note| note.range.start < end);
        Self {
            text: self.text[..end].to_owned(),
            counts: self.counts,
            values: values.map(|value| value.moved_to(cut(&value.range))).collect(),
            notes: notes.map(|note| ProvenanceNote { range: cut(&note.range), ..note.clone() }).collect(),
        }
    }

    pub(crate) fn concat<'a>(parts: impl IntoIterator<Item = &'a Self> + Clone) -> Self {
        let total = |size: fn(&Self) -> usize| parts.clone().into_iter().map(size).sum();
        let text = String::with_capacity(total(Self::len));
        let mut whole =
            Self { text, values: Vec::with_capacity(total(|part| part.values.len())), ..Self::default() };
        parts.into_iter().for_each(|part| whole.append(part));
        whole
    }

    pub(super) fn values(&self) -> &[TaintedSpan] {
        &self.values
    }

    pub(super) fn text_of(&self, value: &TaintedSpan) -> &str {
        self.text.get(value.range.clone()).unwrap_or_default()
    }

    pub(super) fn has_verbatim(&self) -> bool {
        self.values.iter().any(TaintedSpan::is_verbatim)
    }

    /// Stops tracking some values, which are in order and not empty.
    pub(super) fn trust(&mut self, values: &[TaintedSpan]) {
        let mut trusted = values.iter().peekable();
        self.values.retain(|value| trusted.next_if(|next| next.range == value.range).is_none());
    }

    /// Whether a value supplied some of `range`, or an empty value lies strictly inside the range.
    pub(super) fn has_value_in(&self, range: &Range<usize>) -> bool {
        let next = self.values.partition_point(|value| value.range.end <= range.start);
        self.values.get(next).is_some_and(|value| value.range.start < range.end)
    }

    /// Replaces ranges that are in order, disjoint and not empty, and that cross no edge of a value.
    pub(super) fn replace<'e>(&mut self, edits: impl Iterator<Item = (Range<usize>, Cow<'e, str>)> + Clone) {
        let mut text = String::with_capacity(self.len());
        let mut copied = 0;
        for (range, with) in edits.clone() {
            text.push_str(&self.text[copied..range.start]);
            text.push_str(&with);
            copied = range.end;
        }
        text.push_str(&self.text[copied..]);
        self.text = text;

        // Where each edit ended, and where it ends now.
        let moved_ends = edits.scan((0, 0), |(old, new), (range, with)| {
            *new += range.start - *old + with.len();
            *old = range.end;
            Some((*old, *new))
        });
        let mut moved_ends = moved_ends.peekable();
        let mut last_end = (0, 0);
        self.map_offsets(move |offset| {
            while let Some(end) = moved_ends.next_if(|&(end, _)| end <= offset) {
                last_end = end;
            }
            let (old, new) = last_end;
            new + (offset - old)
        });
    }

    /// Maps the edges of the values through `moved` in ascending order, and the edges of the notes through a clone.
    fn map_offsets(&mut self, mut moved: impl FnMut(usize) -> usize + Clone) {
        let mut note_moved = moved.clone();
        for ProvenanceNote { range, .. } in &mut self.notes {
            *range = note_moved(range.start)..note_moved(range.end);
        }
        for TaintedSpan { range, .. } in &mut self.values {
            *range = moved(range.start)..moved(range.end);
        }
    }
}

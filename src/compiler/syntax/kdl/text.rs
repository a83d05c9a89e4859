//! Decoded strings with source maps.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::compiler::diagnostic::{FileId, Span};

/// A decoded string with the position in the file of each of its bytes. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Text(Arc<DecodedString>);

struct DecodedString {
    value: Arc<str>,
    literal: Span,
    source_map: SourceMap,
}

impl Text {
    pub(super) fn new(value: Arc<str>, literal: Span, source_map: SourceMap) -> Self {
        Self(Arc::new(DecodedString { value, literal, source_map }))
    }

    /// A file that is one string from its first byte to its last, such as a template.
    pub fn whole_file(file: FileId, text: Arc<str>) -> Self {
        let range = 0..text.len();
        Self::new(text, Span::new(file, range.clone()), SourceMap::verbatim(range))
    }

    /// Text that is in no file, and is reported at `at`.
    pub fn built_in(text: &str, at: Span) -> Self {
        Self::new(text.into(), at, SourceMap(Default::default()))
    }

    pub fn as_str(&self) -> &str {
        &self.0.value
    }

    /// The literal as written, quotes included.
    pub fn span(&self) -> Span {
        self.0.literal
    }

    /// The literal without its quotes.
    pub fn inner(&self) -> Span {
        self.span_of(0..self.as_str().len())
    }

    /// The offset in the decoded string that corresponds to `written`, an offset in the file.
    pub fn offset_of(&self, written: usize) -> usize {
        let run = self.0.source_map.0.iter().rfind(|run| run.written.start <= written);
        let offset =
            run.map_or(0, |run| run.decoded.end.min(run.decoded.start + written - run.written.start));
        self.0.value.floor_char_boundary(offset)
    }

    /// The span in the file of a range of the decoded string.
    ///
    /// The range is clamped to the string and widened to whole characters and whole escapes.
    pub fn span_of(&self, range: Range<usize>) -> Span {
        let DecodedString { value, literal, source_map } = &*self.0;
        let first = value.floor_char_boundary(range.start);
        let start = source_map.start_of(first).unwrap_or(literal.start);
        let end = if range.is_empty() || first == value.len() {
            start
        } else {
            source_map.end_of(value.ceil_char_boundary(range.end)).unwrap_or(literal.end)
        };
        Span::new(literal.file, start..end)
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}@{}..{}", self.as_str(), self.span().start, self.span().end)
    }
}

/// A map from offsets in a decoded string to offsets in the file. The runs are in order and cover the string.
#[derive(Default)]
pub(super) struct SourceMap(Vec<MappedRun>);

/// Either a range copied byte for byte, or one character whose written form is longer, such as an escape.
struct MappedRun {
    decoded: Range<usize>,
    written: Range<usize>,
}

impl MappedRun {
    fn is_verbatim(&self) -> bool {
        self.decoded.len() == self.written.len()
    }

    fn locate(&self, offset: usize) -> usize {
        if offset >= self.decoded.end {
            self.written.end
        } else {
            self.written.start + offset.saturating_sub(self.decoded.start)
        }
    }
}

impl SourceMap {
    pub fn verbatim(written: Range<usize>) -> Self {
        Self(vec![MappedRun { decoded: 0..written.len(), written }])
    }

    /// Records that the next `len` decoded bytes come from `written`.
    pub fn push(&mut self, len: usize, written: Range<usize>) {
        let start = self.decoded_len();
        let run = MappedRun { decoded: start..start + len, written };
        match self.0.last_mut() {
            Some(last)
                if last.is_verbatim() && run.is_verbatim() && last.written.end == run.written.start =>
            {
                last.decoded.end = run.decoded.end;
                last.written.end = run.written.end;
            }
            _ => self.0.push(run),
        }
    }

    pub fn decoded_len(&self) -> usize {
        self.0.last().map_or(0, |last| last.decoded.end)
    }

    // An offset between two runs has two positions in the file, one on each side of the bytes that decoding
    // dropped. A range starts at the later position and ends at the earlier.
    fn start_of(&self, offset: usize) -> Option<usize> {
        let index = self.0.partition_point(|run| run.decoded.end <= offset);
        self.0.get(index).or(self.0.last()).map(|run| run.locate(offset))
    }

    fn end_of(&self, offset: usize) -> Option<usize> {
        let index = self.0.partition_point(|run| run.decoded.end < offset);
        self.0.get(index).map(|run| run.locate(offset))
    }
}

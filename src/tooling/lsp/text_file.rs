//! A file's text as the compiler sees it, and the conversion between byte offsets and the editor's positions.

use std::cell::OnceCell;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use gen_lsp_types::{self as lsp, Position};

/// The unit in which columns are counted.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum PositionEncoding {
    Utf8,
    #[default]
    Utf16,
}

impl PositionEncoding {
    fn width(self, c: char) -> usize {
        match self {
            PositionEncoding::Utf8 => c.len_utf8(),
            PositionEncoding::Utf16 => c.len_utf16(),
        }
    }

    /// The offset of a column in the first line of `text`. A column past the line's end is clamped.
    pub fn offset_in_line(self, text: &str, column: usize) -> usize {
        let mut width = 0;
        let is_past = |(_, c): &(usize, char)| {
            width += self.width(*c);
            width > column || matches!(c, '\n' | '\r')
        };
        text.char_indices().find(is_past).map_or(text.len(), |(offset, _)| offset)
    }
}

pub(super) struct TextFile {
    /// The path, with symbolic links resolved.
    pub path: PathBuf,
    /// The text, without a BOM and with LF for CRLF.
    pub text: Arc<str>,
    encoding: PositionEncoding,
    /// The columns that a BOM takes, if the editor holds one as text.
    bom_columns: usize,
    lines: OnceCell<LineIndex>,
}

struct LineIndex {
    starts: Vec<usize>,
    /// The end of each char that has more bytes than columns, and the sum of those extra bytes so far.
    wide: Vec<(usize, usize)>,
}

impl TextFile {
    pub fn new(path: PathBuf, text: Arc<str>, encoding: PositionEncoding, has_bom: bool) -> TextFile {
        let bom_columns = if has_bom { encoding.width('\u{feff}') } else { 0 };
        TextFile { path, text, encoding, bom_columns, lines: OnceCell::new() }
    }

    fn lines(&self) -> &LineIndex {
        self.lines.get_or_init(|| {
            let mut lines = LineIndex { starts: vec![0], wide: Vec::new() };
            let mut extra = 0;
            for (offset, c) in self.text.char_indices() {
                if matches!(c, '\n' | '\r') {
                    lines.starts.push(offset + 1);
                } else if c.len_utf8() > self.encoding.width(c) {
                    extra += c.len_utf8() - self.encoding.width(c);
                    lines.wide.push((offset + c.len_utf8(), extra));
                }
            }
            lines
        })
    }

    pub fn slice(&self, range: Range<usize>) -> &str {
        self.text.get(range).unwrap_or_default()
    }

    fn position(&self, offset: usize) -> Position {
        let LineIndex { starts, wide } = self.lines();
        let offset = self.text.floor_char_boundary(offset);
        let columns_to = |offset: usize| {
            let passed = wide.partition_point(|(end, _)| *end <= offset).checked_sub(1);
            offset - passed.and_then(|last| wide.get(last)).map_or(0, |(_, extra)| *extra)
        };
        let line = starts.partition_point(|start| *start <= offset) - 1;
        let column = columns_to(offset) - columns_to(starts.get(line).copied().unwrap_or(0));
        let number = |count: usize| u32::try_from(count).unwrap_or(u32::MAX);
        Position::new(number(line), number(column + if line == 0 { self.bom_columns } else { 0 }))
    }

    pub fn range(&self, range: Range<usize>) -> lsp::Range {
        lsp::Range::new(self.position(range.start), self.position(range.end))
    }

    pub fn offset(&self, position: Position) -> usize {
        let Some(start) = self.lines().starts.get(position.line as usize) else { return self.text.len() };
        let column =
            (position.character as usize).saturating_sub(if *start == 0 { self.bom_columns } else { 0 });
        start + self.encoding.offset_in_line(self.slice(*start..self.text.len()), column)
    }
}

//! The contents of a quoted string: escapes, lines and indentation.

use std::iter;
use std::ops::Range;

use super::chars::{after, is_space, leading, newline_len, slice};
use super::error::{SyntaxError, SyntaxErrorKind};
use super::text::SourceMap;

#[derive(Clone, Copy)]
pub(super) struct QuoteStyle {
    pub hashes: usize,
    pub multi_line: bool,
}

impl QuoteStyle {
    pub fn opening(text: &str) -> Option<Self> {
        let hashes = leading(text, |c| c == '#').len();
        let rest = after(text, hashes);
        rest.starts_with('"').then(|| Self { hashes, multi_line: rest.starts_with(r#"""""#) })
    }

    pub fn width(self) -> usize {
        self.hashes + self.marks().len()
    }

    pub fn marks(self) -> &'static str {
        if self.multi_line { r#"""""# } else { "\"" }
    }

    /// Whether `text` starts with the closing quotes and hashes.
    pub fn closes_at(self, text: &str) -> bool {
        text.strip_prefix(self.marks()).is_some_and(|rest| {
            rest.bytes().take(self.hashes).take_while(|&b| b == b'#').count() == self.hashes
        })
    }
}

/// The smallest unit of a string as written.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum StringAtom {
    Plain(char),
    Escape(char),
    /// A backslash and the whitespace after it, which decode to nothing.
    EscapedWhitespace,
    Newline,
    Invalid(SyntaxErrorKind),
}

/// A range of the file, read as the contents of a string.
#[derive(Clone)]
pub(super) struct StringBody<'a> {
    pub text: &'a str,
    pub range: Range<usize>,
    pub quotes: QuoteStyle,
}

impl<'a> StringBody<'a> {
    /// The contents of the valid string at `literal`. `None` for a bare string.
    pub fn of_literal(text: &'a str, literal: &Range<usize>) -> Option<Self> {
        let quotes = QuoteStyle::opening(slice(text, literal))?;
        Some(Self { text, range: literal.start + quotes.width()..literal.end - quotes.width(), quotes })
    }

    pub fn atoms(&self) -> impl Iterator<Item = (StringAtom, Range<usize>)> + use<'a> {
        let Self { text, mut range, quotes } = self.clone();
        iter::from_fn(move || {
            let (atom, len) = read_atom(slice(text, &range), quotes.hashes > 0)?;
            range.start += len;
            Some((atom, range.start - len..range.start))
        })
    }

    /// The first invalid escape. The others in the string nearly always share its cause and its fix.
    pub fn invalid_escape(&self) -> Option<SyntaxError> {
        self.atoms().find_map(|(atom, range)| match atom {
            StringAtom::Invalid(kind) => Some(kind.at(range)),
            _ => None,
        })
    }

    /// The whitespace before the closing quotes, unless they share their line with text.
    pub fn margin(&self) -> Option<Range<usize>> {
        let start = self.lines().last()?.1.end;
        let closing_line = self.part(start..self.range.end);
        let blank = closing_line.atoms().all(|(atom, _)| match atom {
            StringAtom::Plain(c) => is_space(c),
            other => other == StringAtom::EscapedWhitespace,
        });
        blank.then(|| start..start + leading(closing_line.written(), is_space).len())
    }

    /// The start of the first line that does not begin with the margin.
    pub fn outdented_line(&self, margin: &Range<usize>) -> Option<Range<usize>> {
        let margin = slice(self.text, margin);
        let (line, _) =
            self.lines().find(|(line, _)| !line.is_blank() && !line.written().starts_with(margin))?;
        let indent = leading(line.written(), is_space).len();
        let word = leading(after(line.written(), indent), |c| !c.is_whitespace()).len();
        Some(line.range.start..line.range.start + indent + word)
    }

    /// The source map of a valid string.
    pub fn source_map(&self) -> SourceMap {
        let mut source_map = SourceMap::default();
        if self.quotes.multi_line {
            self.map_lines(&mut source_map);
        } else {
            self.map_atoms(&mut source_map);
        }
        if source_map.decoded_len() == 0 {
            source_map.push(0, self.range.end..self.range.end);
        }
        source_map
    }

    pub fn is_lone_quote(&self) -> bool {
        self.written().trim() == "\"" && self.source_map().decoded_len() == 1
    }

    fn map_lines(&self, source_map: &mut SourceMap) {
        let margin = self.margin().map_or(0, |margin| margin.len());
        let mut pending_newline = None;
        for (line, newline) in self.lines().skip(1) {
            if let Some(previous) = pending_newline.replace(newline) {
                source_map.push(1, previous);
            }
            if !line.is_blank() {
                self.part(line.range.start + margin..line.range.end).map_atoms(source_map);
            }
        }
    }

    fn map_atoms(&self, source_map: &mut SourceMap) {
        for (atom, range) in self.atoms() {
            if let StringAtom::Plain(c) | StringAtom::Escape(c) = atom {
                source_map.push(c.len_utf8(), range);
            }
        }
    }

    /// Each line that ends in a line break, with that break. An escaped break ends no line.
    pub fn lines(&self) -> impl Iterator<Item = (Self, Range<usize>)> {
        let mut start = self.range.start;
        self.atoms().filter(|(atom, _)| *atom == StringAtom::Newline).map(move |(_, newline)| {
            let line = self.part(start..newline.start);
            start = newline.end;
            (line, newline)
        })
    }

    fn part(&self, range: Range<usize>) -> Self {
        Self { range, ..*self }
    }

    pub fn written(&self) -> &'a str {
        slice(self.text, &self.range)
    }

    pub fn is_blank(&self) -> bool {
        self.written().chars().all(is_space)
    }
}

fn read_atom(text: &str, raw: bool) -> Option<(StringAtom, usize)> {
    if let Some(len) = newline_len(text) {
        return Some((StringAtom::Newline, len));
    }
    match text.chars().next()? {
        '\\' if !raw => {
            let (atom, len) = read_escape(after(text, 1));
            Some((atom, 1 + len))
        }
        c => Some((StringAtom::Plain(c), c.len_utf8())),
    }
}

fn read_escape(text: &str) -> (StringAtom, usize) {
    let decoded = match text.chars().next() {
        Some(c @ ('"' | '\\')) => c,
        Some('b') => '\u{8}',
        Some('f') => '\u{C}',
        Some('n') => '\n',
        Some('r') => '\r',
        Some('s') => ' ',
        Some('t') => '\t',
        Some('u') => return read_unicode_escape(text),
        Some(c) if c.is_whitespace() => {
            return (StringAtom::EscapedWhitespace, leading(text, char::is_whitespace).len());
        }
        other => {
            return (StringAtom::Invalid(SyntaxErrorKind::UnknownEscape), other.map_or(0, char::len_utf8));
        }
    };
    (StringAtom::Escape(decoded), 1)
}

fn read_unicode_escape(text: &str) -> (StringAtom, usize) {
    let invalid = StringAtom::Invalid(SyntaxErrorKind::InvalidUnicodeEscape);
    let Some(braced) = text.strip_prefix("u{") else {
        return (invalid, 1 + leading(after(text, 1), |c| c.is_ascii_hexdigit()).len());
    };
    let digits = leading(braced, |c| c.is_ascii_alphanumeric());
    let closed = after(braced, digits.len()).starts_with('}');
    let decoded = u32::from_str_radix(digits, 16).ok().and_then(char::from_u32);
    let atom = decoded.filter(|_| closed && digits.len() <= 6).map_or(invalid, StringAtom::Escape);
    (atom, "u{".len() + digits.len() + usize::from(closed))
}

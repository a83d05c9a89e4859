//! What lies between a string's quotes: escapes, lines and indentation.

use std::iter;
use std::ops::Range;

use super::chars::{after, is_space, leading, newline_len, slice};
use super::mistake::{Fault, Mistake};
use super::text::Origins;

/// The kind of quotes around a string.
#[derive(Clone, Copy)]
pub(super) struct Quotes {
    pub hashes: usize,
    pub multi_line: bool,
}

impl Quotes {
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

    pub fn close(self, text: &str) -> bool {
        text.strip_prefix(self.marks()).is_some_and(|rest| {
            rest.bytes().take(self.hashes).take_while(|&b| b == b'#').count() == self.hashes
        })
    }
}

/// The smallest unit of a string as written.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Atom {
    Plain(char),
    Escape(char),
    /// A backslash and the whitespace after it, which decode to nothing.
    Gap,
    Newline,
    Invalid(Mistake),
}

/// A stretch of the file, read as the inside of a string.
#[derive(Clone)]
pub(super) struct Body<'a> {
    pub text: &'a str,
    pub range: Range<usize>,
    pub quotes: Quotes,
}

impl<'a> Body<'a> {
    /// The inside of the valid string at `literal`, unless it is a bare one.
    pub fn of(text: &'a str, literal: &Range<usize>) -> Option<Self> {
        let quotes = Quotes::opening(slice(text, literal))?;
        Some(Self { text, range: literal.start + quotes.width()..literal.end - quotes.width(), quotes })
    }

    pub fn atoms(&self) -> impl Iterator<Item = (Atom, Range<usize>)> + use<'a> {
        let Self { text, mut range, quotes } = self.clone();
        iter::from_fn(move || {
            let (atom, len) = read_atom(slice(text, &range), quotes.hashes > 0)?;
            range.start += len;
            Some((atom, range.start - len..range.start))
        })
    }

    /// The first invalid escape. The others in the string nearly always share its cause and its fix.
    pub fn invalid_escape(&self) -> Option<Fault> {
        self.atoms().find_map(|(atom, range)| match atom {
            Atom::Invalid(mistake) => Some(mistake.at(range)),
            _ => None,
        })
    }

    /// The whitespace before the closing quotes, unless they share their line with text.
    pub fn margin(&self) -> Option<Range<usize>> {
        let start = self.lines().last()?.1.end;
        let closing_line = self.part(start..self.range.end);
        let blank = closing_line.atoms().all(|(atom, _)| match atom {
            Atom::Plain(c) => is_space(c),
            other => other == Atom::Gap,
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

    /// Where each decoded byte of a valid string comes from.
    pub fn origins(&self) -> Origins {
        let mut origins = Origins::default();
        if self.quotes.multi_line {
            self.trace_lines(&mut origins);
        } else {
            self.trace(&mut origins);
        }
        if origins.decoded_len() == 0 {
            origins.push(0, self.range.end..self.range.end);
        }
        origins
    }

    pub fn is_lone_quote(&self) -> bool {
        self.written().trim() == "\"" && self.origins().decoded_len() == 1
    }

    fn trace_lines(&self, origins: &mut Origins) {
        let margin = self.margin().map_or(0, |margin| margin.len());
        let mut pending_newline = None;
        for (line, newline) in self.lines().skip(1) {
            if let Some(previous) = pending_newline.replace(newline) {
                origins.push(1, previous);
            }
            if !line.is_blank() {
                self.part(line.range.start + margin..line.range.end).trace(origins);
            }
        }
    }

    fn trace(&self, origins: &mut Origins) {
        for (atom, range) in self.atoms() {
            if let Atom::Plain(c) | Atom::Escape(c) = atom {
                origins.push(c.len_utf8(), range);
            }
        }
    }

    /// Each line that ends in a line break, with that break. An escaped break ends no line.
    pub fn lines(&self) -> impl Iterator<Item = (Self, Range<usize>)> {
        let mut start = self.range.start;
        self.atoms().filter(|(atom, _)| *atom == Atom::Newline).map(move |(_, newline)| {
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

fn read_atom(text: &str, raw: bool) -> Option<(Atom, usize)> {
    if let Some(len) = newline_len(text) {
        return Some((Atom::Newline, len));
    }
    match text.chars().next()? {
        '\\' if !raw => {
            let (atom, len) = read_escape(after(text, 1));
            Some((atom, 1 + len))
        }
        c => Some((Atom::Plain(c), c.len_utf8())),
    }
}

fn read_escape(text: &str) -> (Atom, usize) {
    let decoded = match text.chars().next() {
        Some(c @ ('"' | '\\')) => c,
        Some('b') => '\u{8}',
        Some('f') => '\u{C}',
        Some('n') => '\n',
        Some('r') => '\r',
        Some('s') => ' ',
        Some('t') => '\t',
        Some('u') => return read_unicode_escape(text),
        Some(c) if c.is_whitespace() => return (Atom::Gap, leading(text, char::is_whitespace).len()),
        other => return (Atom::Invalid(Mistake::UnknownEscape), other.map_or(0, char::len_utf8)),
    };
    (Atom::Escape(decoded), 1)
}

fn read_unicode_escape(text: &str) -> (Atom, usize) {
    let invalid = Atom::Invalid(Mistake::InvalidUnicodeEscape);
    let Some(braced) = text.strip_prefix("u{") else {
        return (invalid, 1 + leading(after(text, 1), |c| c.is_ascii_hexdigit()).len());
    };
    let digits = leading(braced, |c| c.is_ascii_alphanumeric());
    let closed = after(braced, digits.len()).starts_with('}');
    let decoded = u32::from_str_radix(digits, 16).ok().and_then(char::from_u32);
    let atom = decoded.filter(|_| closed && digits.len() <= 6).map_or(invalid, Atom::Escape);
    (atom, "u{".len() + digits.len() + usize::from(closed))
}

//! A lossless tokenizer, which keeps comments and whitespace, for the formatter and the language server.
//!
//! No errors are reported. An unclosed string ends where its author is likely still typing.

use super::bare;
use super::chars::{after, before, ends_value, first_line, is_banned, is_newline, is_space};
pub(crate) use super::lexer::TokenKind;
use super::lexer::separator;
use super::string_body::{QuoteStyle, StringAtom, StringBody};
use super::text::{SourceMap, Text};
use crate::compiler::diagnostic::{FileId, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RawToken<'a> {
    pub kind: TokenKind,
    pub start: usize,
    pub written: &'a str,
}

impl RawToken<'_> {
    pub fn end(&self) -> usize {
        self.start + self.written.len()
    }

    pub fn range(&self) -> std::ops::Range<usize> {
        self.start..self.end()
    }

    /// The decoded value of a word or a string. A multi-line string keeps its indentation.
    pub fn text(&self) -> Text {
        let span = Span::new(FileId(0), self.range());
        let Some(quotes) = QuoteStyle::opening(self.written) else {
            return Text::new(self.written.into(), span, SourceMap::verbatim(self.range()));
        };
        let closer = if self.kind == TokenKind::String { quotes.width() } else { 0 };
        let body =
            StringBody { text: self.written, range: quotes.width()..self.written.len() - closer, quotes };
        let mut value = String::new();
        let mut source_map = SourceMap::default();
        source_map.push(0, self.start + quotes.width()..self.start + quotes.width());
        for (atom, at) in body.atoms() {
            let c = match atom {
                StringAtom::Plain(c) | StringAtom::Escape(c) => c,
                StringAtom::Newline => '\n',
                StringAtom::EscapedWhitespace | StringAtom::Invalid(_) => continue,
            };
            value.push(c);
            source_map.push(c.len_utf8(), self.start + at.start..self.start + at.end);
        }
        Text::new(value.into(), span, source_map)
    }

    /// Whether the token is a number or a keyword, such as `#true`.
    pub fn is_literal(&self) -> bool {
        self.kind == TokenKind::Word
            && bare::classify(self.written).is_ok_and(|kind| kind != TokenKind::String)
    }
}

pub(crate) fn tokens(text: &str) -> impl Iterator<Item = RawToken<'_>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let rest = after(text, start);
        let (kind, len) = read(rest)?;
        let token = RawToken { kind, start, written: before(rest, len) };
        start += len;
        Some(token)
    })
}

fn read(rest: &str) -> Option<(TokenKind, usize)> {
    if let Some(quotes) = QuoteStyle::opening(rest) {
        return Some(string(rest, quotes));
    }
    Some(match rest.as_bytes() {
        _ if let Some(found) = separator(rest) => found,
        [] => return None,
        [b'\\', ..] => (TokenKind::Backslash, 1),
        [b'/', b'*', ..] => (TokenKind::Comment, rest.len()),
        _ => {
            let ends = |&(at, c): &(usize, char)| matches!(c, '"' | '(') || ends_value(after(rest, at));
            (TokenKind::Word, rest.char_indices().skip(1).find(ends).map_or(rest.len(), |(at, _)| at))
        }
    })
}

fn string(text: &str, quotes: QuoteStyle) -> (TokenKind, usize) {
    let rest = StringBody { text, range: quotes.width()..text.len(), quotes };
    let stop = rest.atoms().find(|(atom, at)| match atom {
        StringAtom::Plain('"') => quotes.closes_at(after(text, at.start)),
        StringAtom::Newline => !quotes.multi_line,
        _ => false,
    });
    let end = stop.as_ref().map_or(text.len(), |(_, at)| at.start);
    let body = StringBody { range: quotes.width()..end, ..rest };
    let is_closed = stop.is_some_and(|(atom, _)| atom != StringAtom::Newline);
    let closer_is_own = || !before(text, end).contains(is_newline) || body.margin().is_some();
    match quotes.multi_line {
        false if is_closed => (TokenKind::String, end + quotes.width()),
        false => (TokenKind::UnclosedString, end),
        true if is_closed && closer_is_own() => (TokenKind::String, end + quotes.width()),
        true => (TokenKind::UnclosedString, indented_len(before(text, end))),
    }
}

/// The length of `text` up to the first line that has no indent, or that only closes a block.
fn indented_len(text: &str) -> usize {
    let leaves = |at: &usize| {
        let line = first_line(after(text, at + 1));
        line.starts_with(|c| !is_space(c)) || line.trim() == "}"
    };
    text.match_indices('\n').map(|(at, _)| at).find(leaves).unwrap_or(text.len())
}

/// Writes `text` as a KDL string, without quotes if possible.
pub(crate) fn to_kdl_string(text: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "_-.<>?".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) && bare::classify(text) == Ok(TokenKind::String) {
        return text.to_owned();
    }
    let mut out = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            _ if is_newline(c) || is_banned(c) => out.extend(c.escape_unicode()),
            _ => out.push(c),
        }
    }
    out + "\""
}

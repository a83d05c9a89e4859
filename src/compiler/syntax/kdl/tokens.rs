//! A lossless tokenizer, which keeps comments and whitespace, for the formatter and the language server.
//!
//! No errors are reported. An unclosed string ends where its author is likely still typing.

use super::bare;
use super::chars::{
    after, before, ends_value, first_line, is_banned, is_newline, is_space, leading, newline_len,
};
use super::lexer::{TokenKind, block_comment_len};
use super::string_body::{QuoteStyle, StringAtom, StringBody};
use super::text::{SourceMap, Text};
use crate::compiler::diagnostic::{FileId, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RawTokenKind {
    /// A bare string, a number or a keyword.
    Word,
    String,
    UnclosedString,
    Equals,
    OpenBrace,
    CloseBrace,
    OpenParen,
    CloseParen,
    Slashdash,
    Semicolon,
    /// Continues the node on the next line.
    Backslash,
    Newline,
    Space,
    Comment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RawToken<'a> {
    pub kind: RawTokenKind,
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
        let closer = if self.kind == RawTokenKind::String { quotes.width() } else { 0 };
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
        self.kind == RawTokenKind::Word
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

fn read(rest: &str) -> Option<(RawTokenKind, usize)> {
    if let Some(len) = newline_len(rest) {
        return Some((RawTokenKind::Newline, len));
    }
    if let Some(quotes) = QuoteStyle::opening(rest) {
        return Some(string(rest, quotes));
    }
    Some(match rest.as_bytes() {
        [] => return None,
        [b'=', ..] => (RawTokenKind::Equals, 1),
        [b'{', ..] => (RawTokenKind::OpenBrace, 1),
        [b'}', ..] => (RawTokenKind::CloseBrace, 1),
        [b'(', ..] => (RawTokenKind::OpenParen, 1),
        [b')', ..] => (RawTokenKind::CloseParen, 1),
        [b';', ..] => (RawTokenKind::Semicolon, 1),
        [b'\\', ..] => (RawTokenKind::Backslash, 1),
        [b'/', b'-', ..] => (RawTokenKind::Slashdash, 2),
        [b'/', b'/', ..] => (RawTokenKind::Comment, first_line(rest).len()),
        [b'/', b'*', ..] => (RawTokenKind::Comment, block_comment_len(rest).unwrap_or(rest.len())),
        _ if rest.starts_with(is_space) => (RawTokenKind::Space, leading(rest, is_space).len()),
        _ => {
            let ends = |&(at, c): &(usize, char)| matches!(c, '"' | '(') || ends_value(after(rest, at));
            (RawTokenKind::Word, rest.char_indices().skip(1).find(ends).map_or(rest.len(), |(at, _)| at))
        }
    })
}

fn string(text: &str, quotes: QuoteStyle) -> (RawTokenKind, usize) {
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
        false if is_closed => (RawTokenKind::String, end + quotes.width()),
        false => (RawTokenKind::UnclosedString, end),
        true if is_closed && closer_is_own() => (RawTokenKind::String, end + quotes.width()),
        true => (RawTokenKind::UnclosedString, indented_len(before(text, end))),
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

//! Every byte of a file as a token, comments and space included, for tools that work on the text itself.
//!
//! It reports nothing. A string that is never closed ends where its author is likely still typing.

use super::body::{Atom, Body, Quotes};
use super::chars::{after, before, ends_value, first_line, is_newline, is_space, leading, newline_len};
use super::lexer::block_comment_len;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TokenKind {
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
pub(crate) struct Token<'a> {
    pub kind: TokenKind,
    pub start: usize,
    pub written: &'a str,
}

impl Token<'_> {
    pub fn end(&self) -> usize {
        self.start + self.written.len()
    }

    pub fn range(&self) -> std::ops::Range<usize> {
        self.start..self.end()
    }
}

pub(crate) fn tokens(text: &str) -> impl Iterator<Item = Token<'_>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let rest = after(text, start);
        let (kind, len) = read(rest)?;
        let token = Token { kind, start, written: before(rest, len) };
        start += len;
        Some(token)
    })
}

fn read(rest: &str) -> Option<(TokenKind, usize)> {
    if let Some(len) = newline_len(rest) {
        return Some((TokenKind::Newline, len));
    }
    if let Some(quotes) = Quotes::opening(rest) {
        return Some(string(rest, quotes));
    }
    Some(match rest.as_bytes() {
        [] => return None,
        [b'=', ..] => (TokenKind::Equals, 1),
        [b'{', ..] => (TokenKind::OpenBrace, 1),
        [b'}', ..] => (TokenKind::CloseBrace, 1),
        [b'(', ..] => (TokenKind::OpenParen, 1),
        [b')', ..] => (TokenKind::CloseParen, 1),
        [b';', ..] => (TokenKind::Semicolon, 1),
        [b'\\', ..] => (TokenKind::Backslash, 1),
        [b'/', b'-', ..] => (TokenKind::Slashdash, 2),
        [b'/', b'/', ..] => (TokenKind::Comment, first_line(rest).len()),
        [b'/', b'*', ..] => (TokenKind::Comment, block_comment_len(rest).unwrap_or(rest.len())),
        _ if rest.starts_with(is_space) => (TokenKind::Space, leading(rest, is_space).len()),
        _ => {
            let ends = |&(at, c): &(usize, char)| matches!(c, '"' | '(') || ends_value(after(rest, at));
            (TokenKind::Word, rest.char_indices().skip(1).find(ends).map_or(rest.len(), |(at, _)| at))
        }
    })
}

fn string(text: &str, quotes: Quotes) -> (TokenKind, usize) {
    let rest = Body { text, range: quotes.width()..text.len(), quotes };
    let stop = rest.atoms().find(|(atom, at)| match atom {
        Atom::Plain('"') => quotes.close(after(text, at.start)),
        Atom::Newline => !quotes.multi_line,
        _ => false,
    });
    let end = stop.as_ref().map_or(text.len(), |(_, at)| at.start);
    let body = Body { range: quotes.width()..end, ..rest };
    let is_closed = stop.is_some_and(|(atom, _)| atom != Atom::Newline);
    let is_own = || !before(text, end).contains(is_newline) || body.margin().is_some();
    match quotes.multi_line {
        false if is_closed => (TokenKind::String, end + quotes.width()),
        false => (TokenKind::UnclosedString, end),
        true if is_closed && is_own() => (TokenKind::String, end + quotes.width()),
        true => (TokenKind::UnclosedString, indented_len(before(text, end))),
    }
}

/// How much of `text` comes before a line that has no indent, or only closes a block.
fn indented_len(text: &str) -> usize {
    let leaves = |at: &usize| {
        let line = first_line(after(text, at + 1));
        line.starts_with(|c| !is_space(c)) || line.trim() == "}"
    };
    text.match_indices('\n').map(|(at, _)| at).find(leaves).unwrap_or(text.len())
}

#[cfg(feature = "lsp")]
mod values {
    use super::super::chars::{is_banned, is_newline};
    use super::super::text::{Origins, Text};
    use super::super::{bare, lexer};
    use super::{Atom, Body, Quotes, Token, TokenKind};
    use crate::compiler::diagnostic::{FileId, Span};

    impl Token<'_> {
        /// What a word or a string says, with the indent of a multi-line one left in.
        pub fn text(&self) -> Text {
            let span = Span::new(FileId(0), self.range());
            let Some(quotes) = Quotes::opening(self.written) else {
                return Text::new(self.written.into(), span, Origins::verbatim(self.range()));
            };
            let closer = if self.kind == TokenKind::String { quotes.width() } else { 0 };
            let body =
                Body { text: self.written, range: quotes.width()..self.written.len() - closer, quotes };
            let (mut value, mut origins) = (String::new(), Origins::default());
            origins.push(0, self.start + quotes.width()..self.start + quotes.width());
            for (atom, at) in body.atoms() {
                let c = match atom {
                    Atom::Plain(c) | Atom::Escape(c) => c,
                    Atom::Newline => '\n',
                    Atom::Gap | Atom::Invalid(_) => continue,
                };
                value.push(c);
                origins.push(c.len_utf8(), self.start + at.start..self.start + at.end);
            }
            Text::new(value.into(), span, origins)
        }

        /// Whether it is a number or a keyword, such as `#true`.
        pub fn is_literal(&self) -> bool {
            self.kind == TokenKind::Word
                && bare::classify(self.written).is_ok_and(|kind| kind != lexer::Kind::String)
        }
    }

    /// A string as KDL: bare if it can be.
    pub(crate) fn spell(text: &str) -> String {
        let is_plain = |c: char| c.is_alphanumeric() || "_-.<>?".contains(c);
        if !text.is_empty() && text.chars().all(is_plain) && bare::classify(text) == Ok(lexer::Kind::String) {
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
}

pub(crate) use values::spell;

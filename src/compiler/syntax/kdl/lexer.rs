//! Splits text into tokens. A mistake inside a token is reported here, once, and marks it `Broken`.

use std::ops::Range;

use super::body::Quotes;
use super::chars::{
    after, ends_value, first_line, indent_at, is_banned, is_space, leading, newline_len, slice,
};
use super::mistake::{Fault, Mistake};
use super::{MAX_PROBLEMS, bare, quoted};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    /// Stops at the first mistake that spoils the declaration.
    Verify,
    /// Goes on after mistakes, and may guess, as the declaration is known to be broken.
    Recover,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    String,
    Number {
        fits: bool,
    },
    Keyword,
    /// Stands in for a name or a value whose mistake is already reported.
    Broken,
    Equals,
    OpenBrace,
    CloseBrace,
    OpenParen,
    CloseParen,
    Slashdash,
    Semicolon,
    Newline,
    /// Whitespace, a comment or a line continuation. Never leaves the lexer.
    Space,
    End,
}

impl Kind {
    pub fn is_value(self) -> bool {
        matches!(self, Self::String | Self::Number { .. } | Self::Keyword | Self::Broken)
    }

    pub fn ends_node(self) -> bool {
        matches!(self, Self::Newline | Self::Semicolon | Self::CloseBrace | Self::End)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Token {
    pub kind: Kind,
    pub start: usize,
    pub end: usize,
    /// Whether space comes before it.
    pub spaced: bool,
}

impl Token {
    pub fn range(self) -> Range<usize> {
        self.start..self.end
    }
}

/// What was read at one position.
pub(super) struct Lexeme {
    pub kind: Kind,
    pub end: usize,
    pub faults: Vec<Fault>,
}

impl Lexeme {
    pub fn new(kind: Kind, end: usize) -> Self {
        Self { kind, end, faults: Vec::new() }
    }

    pub fn broken(end: usize, fault: Fault) -> Self {
        Self { kind: Kind::Broken, end, faults: vec![fault] }
    }
}

pub(super) struct Lexer<'a> {
    text: &'a str,
    mode: Mode,
    pub position: usize,
    pub faults: Vec<Fault>,
    /// Set once reading on is pointless. From then on every token is `End` and nothing is reported.
    pub halted: bool,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str, position: usize, mode: Mode) -> Self {
        Self { text, mode, position, faults: Vec::new(), halted: false }
    }

    pub fn report(&mut self, fault: Fault) {
        if !self.halted {
            self.halted = fault.mistake.spoils_rest_of_file()
                || (self.mode == Mode::Verify && fault.mistake.spoils_declaration())
                || self.faults.len() >= MAX_PROBLEMS;
            self.faults.push(fault);
        }
    }

    pub fn next_token(&mut self) -> Token {
        let previous_end = self.position;
        loop {
            let start = self.position;
            let kind = if self.halted { Kind::End } else { self.advance() };
            if kind != Kind::Space {
                return Token { kind, start, end: self.position, spaced: start > previous_end };
            }
        }
    }

    fn advance(&mut self) -> Kind {
        let Lexeme { kind, end, mut faults } = read(self.text, self.position, self.mode);
        faults.extend(banned_character(self.text, self.position..end));
        let kind = if kind.is_value() && !faults.is_empty() { Kind::Broken } else { kind };
        faults.into_iter().for_each(|fault| self.report(fault));
        self.position = end;
        kind
    }
}

fn read(text: &str, start: usize, mode: Mode) -> Lexeme {
    let rest = after(text, start);
    let token = |kind, len| Lexeme::new(kind, start + len);
    if let Some(len) = newline_len(rest) {
        return token(Kind::Newline, len);
    }
    if let Some(quotes) = Quotes::opening(rest) {
        return quoted::read(text, start, quotes);
    }
    if let Some(len) = bare::template_len(rest) {
        return Lexeme::broken(start + len, Mistake::BareTemplate.at(start..start + len));
    }
    match rest.as_bytes() {
        [] => token(Kind::End, 0),
        [b'=', ..] => token(Kind::Equals, 1),
        [b'{', ..] => token(Kind::OpenBrace, 1),
        [b'}', ..] => token(Kind::CloseBrace, 1),
        [b'(', ..] => token(Kind::OpenParen, 1),
        [b')', ..] => token(Kind::CloseParen, 1),
        [b';', ..] => token(Kind::Semicolon, 1),
        [b'/', b'-', ..] => token(Kind::Slashdash, 2),
        [b'/', b'/', ..] => token(Kind::Space, first_line(rest).len()),
        [b'/', b'*', ..] => match block_comment_len(rest) {
            Some(len) => token(Kind::Space, len),
            None => Lexeme::broken(text.len(), Mistake::UnclosedComment.at(start..start + 2)),
        },
        [b'\\', ..] if ends_value(rest) => line_continuation(text, start),
        [b'#', ..] if is_hash_comment(text, start) => Lexeme {
            faults: vec![Mistake::HashComment.at(start..start + 1)],
            ..token(Kind::Space, first_line(rest).len())
        },
        _ if rest.starts_with(is_space) => token(Kind::Space, leading(rest, is_space).len()),
        _ => bare::read(text, start, mode),
    }
}

pub(super) fn block_comment_len(text: &str) -> Option<usize> {
    let mut depth = 0_usize;
    let mut rest = text.as_bytes();
    loop {
        (depth, rest) = match rest {
            [b'*', b'/', tail @ ..] if depth == 1 => return Some(text.len() - tail.len()),
            [b'*', b'/', tail @ ..] => (depth - 1, tail),
            [b'/', b'*', tail @ ..] => (depth + 1, tail),
            [_, tail @ ..] => (depth, tail),
            [] => return None,
        };
    }
}

fn line_continuation(text: &str, start: usize) -> Lexeme {
    let mut rest = after(text, start + 1).trim_start_matches(is_space);
    while rest.starts_with("/*") {
        let Some(len) = block_comment_len(rest) else {
            // The comment is the mistake, and it is read next.
            return Lexeme::new(Kind::Space, text.len() - rest.len());
        };
        rest = after(rest, len).trim_start_matches(is_space);
    }
    if rest.starts_with("//") {
        rest = after(rest, first_line(rest).len());
    }
    match newline_len(rest).or(rest.is_empty().then_some(0)) {
        Some(len) => Lexeme::new(Kind::Space, text.len() - rest.len() + len),
        None => Lexeme {
            faults: vec![Mistake::TextAfterBackslash.at(start..start + 1)],
            ..Lexeme::new(Kind::Space, start + 1)
        },
    }
}

/// Tells `# a comment` from a keyword, right or wrong, such as `#true` or `#fff`.
fn is_hash_comment(text: &str, start: usize) -> bool {
    let name = leading(after(text, start + 1), |c| c.is_alphanumeric() || c == '-');
    name.is_empty() || (!bare::is_keyword(name) && indent_at(text, start).is_some())
}

/// Only the first in a token: direction controls come in pairs, and binary data has no end of them.
fn banned_character(text: &str, range: Range<usize>) -> Option<Fault> {
    let (offset, c) = slice(text, &range).char_indices().find(|&(_, c)| is_banned(c))?;
    let start = range.start + offset;
    Some(Mistake::BannedCharacter(c).at(start..start + c.len_utf8()))
}

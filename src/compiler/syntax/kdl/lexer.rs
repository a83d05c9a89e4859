//! Splits text into tokens for the scanner. An error inside a token is reported here, once, and marks it `Broken`.

use std::ops::Range;

use super::chars::{
    after, ends_value, first_line, indent_at, is_banned, is_space, leading, newline_len, slice,
};
use super::error::{SyntaxError, SyntaxErrorKind};
use super::string_body::QuoteStyle;
use super::{MAX_ERRORS, bare, quoted};

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum LexMode {
    /// Stops at the first error that breaks the declaration.
    #[default]
    Verify,
    /// Continues after errors, and may guess, as the declaration is known to be broken.
    Recover,
}

/// The kind of a token, both here and in the lossless `tokens`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TokenKind {
    String,
    Number {
        fits: bool,
    },
    Keyword,
    /// A name or a value whose error is already reported.
    Broken,
    Equals,
    OpenBrace,
    CloseBrace,
    OpenParen,
    CloseParen,
    Slashdash,
    Semicolon,
    Newline,
    /// White space. The scanner's lexer skips it, as it does a comment or a line continuation.
    Space,
    Comment,
    End,
    /// A bare string, a number or a keyword. Only `tokens` gives this kind and those below.
    Word,
    UnclosedString,
    /// Continues the node on the next line.
    Backslash,
}

impl TokenKind {
    pub fn is_value(self) -> bool {
        matches!(self, Self::String | Self::Number { .. } | Self::Keyword | Self::Broken)
    }

    pub fn ends_node(self) -> bool {
        matches!(self, Self::Newline | Self::Semicolon | Self::CloseBrace | Self::End)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Token {
    pub kind: TokenKind,
    pub start: usize,
    pub end: usize,
    /// Whether whitespace or a comment precedes the token.
    pub spaced: bool,
}

impl Token {
    pub fn range(self) -> Range<usize> {
        self.start..self.end
    }
}

/// The result of lexing at one position: a token's kind and end, and the errors inside it.
pub(super) struct Lexeme {
    pub kind: TokenKind,
    pub end: usize,
    pub errors: Vec<SyntaxError>,
}

impl Lexeme {
    pub fn new(kind: TokenKind, end: usize) -> Self {
        Self { kind, end, errors: Vec::new() }
    }

    pub fn broken(end: usize, error: SyntaxError) -> Self {
        Self { kind: TokenKind::Broken, end, errors: vec![error] }
    }
}

#[derive(Default)]
pub(super) struct Lexer<'a> {
    text: &'a str,
    mode: LexMode,
    pub position: usize,
    pub errors: Vec<SyntaxError>,
    /// Set once further lexing is pointless. From then on every token is `End` and nothing is reported.
    pub halted: bool,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str, position: usize, mode: LexMode) -> Self {
        Self { text, mode, position, errors: Vec::new(), halted: false }
    }

    pub fn report(&mut self, error: SyntaxError) {
        if !self.halted {
            self.halted = error.kind.breaks_rest_of_file()
                || (self.mode == LexMode::Verify && error.kind.breaks_declaration())
                || self.errors.len() >= MAX_ERRORS;
            self.errors.push(error);
        }
    }

    pub fn next_token(&mut self) -> Token {
        let previous_end = self.position;
        loop {
            let start = self.position;
            let kind = if self.halted { TokenKind::End } else { self.advance() };
            if !matches!(kind, TokenKind::Space | TokenKind::Comment) {
                return Token { kind, start, end: self.position, spaced: start > previous_end };
            }
        }
    }

    fn advance(&mut self) -> TokenKind {
        let Lexeme { kind, end, mut errors } = read(self.text, self.position, self.mode);
        errors.extend(banned_character(self.text, self.position..end));
        let kind = if kind.is_value() && !errors.is_empty() { TokenKind::Broken } else { kind };
        for error in errors {
            self.report(error);
        }
        self.position = end;
        kind
    }
}

fn read(text: &str, start: usize, mode: LexMode) -> Lexeme {
    let rest = after(text, start);
    let token = |kind, len| Lexeme::new(kind, start + len);
    if let Some(quotes) = QuoteStyle::opening(rest) {
        return quoted::read(text, start, quotes);
    }
    if let Some(len) = bare::template_len(rest) {
        return Lexeme::broken(start + len, SyntaxErrorKind::BareTemplate.at(start..start + len));
    }
    match rest.as_bytes() {
        _ if let Some((kind, len)) = separator(rest) => token(kind, len),
        [] => token(TokenKind::End, 0),
        [b'/', b'*', ..] => Lexeme::broken(text.len(), SyntaxErrorKind::UnclosedComment.at(start..start + 2)),
        [b'\\', ..] if ends_value(rest) => line_continuation(text, start),
        [b'#', ..] if is_hash_comment(text, start) => Lexeme {
            errors: vec![SyntaxErrorKind::HashComment.at(start..start + 1)],
            ..token(TokenKind::Space, first_line(rest).len())
        },
        _ => bare::read(text, start, mode),
    }
}

/// The punctuation, white space or closed comment that `rest` starts with, and its length.
pub(super) fn separator(rest: &str) -> Option<(TokenKind, usize)> {
    Some(match rest.as_bytes() {
        [b'=', ..] => (TokenKind::Equals, 1),
        [b'{', ..] => (TokenKind::OpenBrace, 1),
        [b'}', ..] => (TokenKind::CloseBrace, 1),
        [b'(', ..] => (TokenKind::OpenParen, 1),
        [b')', ..] => (TokenKind::CloseParen, 1),
        [b';', ..] => (TokenKind::Semicolon, 1),
        [b'/', b'-', ..] => (TokenKind::Slashdash, 2),
        [b'/', b'/', ..] => (TokenKind::Comment, first_line(rest).len()),
        [b'/', b'*', ..] => (TokenKind::Comment, block_comment_len(rest)?),
        _ if rest.starts_with(is_space) => (TokenKind::Space, leading(rest, is_space).len()),
        _ => (TokenKind::Newline, newline_len(rest)?),
    })
}

fn block_comment_len(text: &str) -> Option<usize> {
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
            // The unclosed comment is the error, and is lexed next.
            return Lexeme::new(TokenKind::Space, text.len() - rest.len());
        };
        rest = after(rest, len).trim_start_matches(is_space);
    }
    if rest.starts_with("//") {
        rest = after(rest, first_line(rest).len());
    }
    match newline_len(rest).or(rest.is_empty().then_some(0)) {
        Some(len) => Lexeme::new(TokenKind::Space, text.len() - rest.len() + len),
        None => Lexeme {
            errors: vec![SyntaxErrorKind::TextAfterBackslash.at(start..start + 1)],
            ..Lexeme::new(TokenKind::Space, start + 1)
        },
    }
}

/// Distinguishes `# a comment` from a valid or invalid keyword, such as `#true` or `#fff`.
fn is_hash_comment(text: &str, start: usize) -> bool {
    let name = leading(after(text, start + 1), |c| c.is_alphanumeric() || c == '-');
    name.is_empty() || (!bare::is_keyword(name) && indent_at(text, start).is_some())
}

/// The first banned character in a token. Direction controls come in pairs, and binary data would flood the output.
fn banned_character(text: &str, range: Range<usize>) -> Option<SyntaxError> {
    let (offset, c) = slice(text, &range).char_indices().find(|&(_, c)| is_banned(c))?;
    let start = range.start + offset;
    Some(SyntaxErrorKind::BannedCharacter(c).at(start..start + c.len_utf8()))
}

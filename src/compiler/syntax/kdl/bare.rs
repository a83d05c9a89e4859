//! Lexes unquoted words: bare strings, numbers, keywords, and text that needed quotes.

use super::chars::{after, before, ends_value, is_banned, is_newline, is_reserved, leading, lookahead};
use super::error::SyntaxErrorKind;
use super::lexer::{LexMode, Lexeme, TokenKind};
use super::number::{self, ParsedNumber};
use super::string_body::QuoteStyle;

const KEYWORDS: [&str; 6] = ["true", "false", "null", "inf", "-inf", "nan"];
const CURLY_DOUBLE: &[char] = &['“', '”', '„', '‟'];
const CURLY_SINGLE: &[char] = &['‘', '’', '‚', '‛'];

pub(super) fn is_keyword(word: &str) -> bool {
    KEYWORDS.contains(&word)
}

pub(super) fn read(text: &str, start: usize, mode: LexMode) -> Lexeme {
    let rest = after(text, start);
    let broken = |len, kind: SyntaxErrorKind| Lexeme::broken(start + len, kind.at(start..start + len));
    if let Some(quotes) = rest.strip_prefix('r').and_then(QuoteStyle::opening) {
        return old_raw_string(text, start, quotes.hashes);
    }
    if let Some(quotes) = [CURLY_DOUBLE, CURLY_SINGLE].into_iter().find(|&quotes| rest.starts_with(quotes)) {
        let phrase = quoted_phrase(rest, quotes).unwrap_or_else(|| word(rest));
        return broken(phrase.len(), SyntaxErrorKind::CurlyQuotes);
    }
    // `'a b'` is valid KDL, so single quotes are reported only in a declaration known to be broken.
    if mode == LexMode::Recover
        && rest.starts_with('\'')
        && let Some(phrase) = quoted_phrase(rest, &['\''])
        && phrase.split_whitespace().any(|word| classify(word).is_err())
    {
        return broken(phrase.len(), SyntaxErrorKind::SingleQuotes);
    }
    let word = word(rest);
    if matches!(word, "http:" | "https:") && after(rest, word.len()).starts_with("//") {
        return broken(leading(rest, |c| !c.is_whitespace() && c != ';').len(), SyntaxErrorKind::BareUrl);
    }
    let end = start + word.len();
    match classify(word) {
        // The lexer reports the character, which is likely all that is wrong with the word.
        _ if word.contains(is_banned) => Lexeme::new(TokenKind::Broken, end),
        Ok(kind) => Lexeme::new(kind, end),
        Err(kind) => broken(word.len(), kind),
    }
}

/// The length of the `{{ … }}` that `rest` starts with, and of any others in the same sentence.
pub(super) fn template_len(rest: &str) -> Option<usize> {
    let mut end = placeholder_len(rest)?;
    loop {
        let prose =
            leading(after(rest, end), |c| !is_newline(c) && !matches!(c, ';' | '{' | '}' | '"' | '='));
        match placeholder_len(after(rest, end + prose.len())) {
            Some(len) => end += prose.len() + len,
            None => return Some(end),
        }
    }
}

fn placeholder_len(rest: &str) -> Option<usize> {
    let inside = rest.strip_prefix("{{")?;
    let expression = leading(inside, |c| !is_newline(c) && !matches!(c, '{' | '}'));
    after(inside, expression.len()).starts_with("}}").then_some(expression.len() + "{{}}".len())
}

pub(super) fn classify(word: &str) -> Result<TokenKind, SyntaxErrorKind> {
    if let Some(name) = word.strip_prefix('#') {
        return if is_keyword(name) { Ok(TokenKind::Keyword) } else { Err(SyntaxErrorKind::UnknownKeyword) };
    }
    if is_keyword(word) {
        return Err(SyntaxErrorKind::BareKeyword);
    }
    if number::looks_numeric(word) {
        let number = number::read(word).ok_or(SyntaxErrorKind::NotANumber)?;
        return Ok(TokenKind::Number { fits: matches!(number, ParsedNumber::Fits(_)) });
    }
    match word.chars().find(|&c| is_reserved(c)) {
        Some('[') if word.starts_with('[') => Err(SyntaxErrorKind::Brackets),
        Some(reserved) => Err(SyntaxErrorKind::NeedsQuotes(reserved)),
        None => Ok(TokenKind::String),
    }
}

/// The text that the author meant as one word, even if KDL would split it: `./a.md`, `[a, b]`, `f(x)`.
fn word(rest: &str) -> &str {
    let mut end = 0;
    while let Some(c) = after(rest, end).chars().next() {
        let tail = after(rest, end);
        if end > 0 && (c == '"' || ends_value(tail)) {
            break;
        }
        end += match c {
            '[' => bracketed_len(tail, '[', ']'),
            '(' => bracketed_len(tail, '(', ')'),
            _ => c.len_utf8(),
        };
    }
    before(rest, end)
}

/// The length up to the matching bracket or, if the line has none, up to the end of the node's entries.
fn bracketed_len(text: &str, open: char, close: char) -> usize {
    let line = lookahead(text);
    let mut depth = 0;
    for (at, c) in line.char_indices() {
        depth += i32::from(c == open) - i32::from(c == close);
        if depth == 0 {
            return at + 1;
        }
    }
    line.find([';', '{', '}']).unwrap_or(line.len())
}

/// The text from the quote that `rest` starts with to its partner on the same line.
fn quoted_phrase<'a>(rest: &'a str, quotes: &[char]) -> Option<&'a str> {
    let mut previous = rest.chars().next()?;
    for (at, c) in rest.char_indices().skip(1) {
        let end = at + c.len_utf8();
        let is_quote = quotes.contains(&c);
        if is_quote && ends_value(after(rest, end)) {
            return Some(before(rest, end));
        }
        // Stopping where another phrase could open means that no text is searched twice.
        if is_newline(c) || (is_quote && !previous.is_alphanumeric()) {
            break;
        }
        previous = c;
    }
    None
}

fn old_raw_string(text: &str, start: usize, hashes: usize) -> Lexeme {
    let quotes = QuoteStyle { hashes, multi_line: false };
    let inside = start + "r".len() + quotes.width();
    let mut candidates = after(text, inside).match_indices('"').map(|(at, _)| inside + at);
    match candidates.find(|&at| quotes.closes_at(after(text, at))) {
        Some(closer) => {
            Lexeme::broken(closer + quotes.width(), SyntaxErrorKind::OldRawString.at(start..inside))
        }
        None => Lexeme::broken(text.len(), SyntaxErrorKind::UnclosedString.at(start..inside)),
    }
}

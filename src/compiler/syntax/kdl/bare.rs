//! Words without quotes: bare strings, numbers, keywords, and the things people hope are strings.

use super::body::Quotes;
use super::chars::{after, before, ends_value, is_banned, is_newline, is_reserved, leading, lookahead};
use super::lexer::{Kind, Lexeme, Mode};
use super::mistake::Mistake;
use super::number::{self, Number};

const KEYWORDS: [&str; 6] = ["true", "false", "null", "inf", "-inf", "nan"];
const CURLY_DOUBLE: &[char] = &['“', '”', '„', '‟'];
const CURLY_SINGLE: &[char] = &['‘', '’', '‚', '‛'];

pub(super) fn is_keyword(word: &str) -> bool {
    KEYWORDS.contains(&word)
}

pub(super) fn read(text: &str, start: usize, mode: Mode) -> Lexeme {
    let rest = after(text, start);
    let broken = |len, mistake: Mistake| Lexeme::broken(start + len, mistake.at(start..start + len));
    if let Some(quotes) = rest.strip_prefix('r').and_then(Quotes::opening) {
        return old_raw_string(text, start, quotes.hashes);
    }
    if let Some(family) = [CURLY_DOUBLE, CURLY_SINGLE].into_iter().find(|family| rest.starts_with(*family)) {
        return broken(phrase(rest, family).unwrap_or_else(|| word(rest)).len(), Mistake::CurlyQuotes);
    }
    // `'a b'` is valid KDL, so single quotes take the blame only in a declaration known to be broken.
    if mode == Mode::Recover
        && rest.starts_with('\'')
        && let Some(phrase) = phrase(rest, &['\''])
        && phrase.split_whitespace().any(|word| classify(word).is_err())
    {
        return broken(phrase.len(), Mistake::SingleQuotes);
    }
    let word = word(rest);
    if matches!(word, "http:" | "https:") && after(rest, word.len()).starts_with("//") {
        return broken(
            rest.find(|c: char| c.is_whitespace() || c == ';').unwrap_or(rest.len()),
            Mistake::BareUrl,
        );
    }
    let end = start + word.len();
    match classify(word) {
        // The lexer reports the character, which is likely all that is wrong with the word.
        _ if word.contains(is_banned) => Lexeme::new(Kind::Broken, end),
        Ok(kind) => Lexeme::new(kind, end),
        Err(mistake) => broken(word.len(), mistake),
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

pub(super) fn classify(word: &str) -> Result<Kind, Mistake> {
    if let Some(name) = word.strip_prefix('#') {
        return if is_keyword(name) { Ok(Kind::Keyword) } else { Err(Mistake::UnknownKeyword) };
    }
    if is_keyword(word) {
        return Err(Mistake::BareKeyword);
    }
    if number::looks_numeric(word) {
        let number = number::read(word).ok_or(Mistake::NotANumber)?;
        return Ok(Kind::Number { fits: matches!(number, Number::Fits(_)) });
    }
    match word.chars().find(|&c| is_reserved(c)) {
        Some('[') if word.starts_with('[') => Err(Mistake::Brackets),
        Some(reserved) => Err(Mistake::NeedsQuotes(reserved)),
        None => Ok(Kind::String),
    }
}

/// What the author would call one word, even if KDL would not: `./a.md`, `[a, b]`, `f(x)`.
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

/// A bracket that is not closed on its line reaches to the end of the node's entries.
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
fn phrase<'a>(rest: &'a str, family: &[char]) -> Option<&'a str> {
    let mut previous = rest.chars().next()?;
    for (at, c) in rest.char_indices().skip(1) {
        let end = at + c.len_utf8();
        let is_quote = family.contains(&c);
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
    let quotes = Quotes { hashes, multi_line: false };
    let inside = start + "r".len() + quotes.width();
    let mut candidates = after(text, inside).match_indices('"').map(|(at, _)| inside + at);
    match candidates.find(|&at| quotes.close(after(text, at))) {
        Some(closer) => Lexeme::broken(closer + quotes.width(), Mistake::OldRawString.at(start..inside)),
        None => Lexeme::broken(text.len(), Mistake::UnclosedString.at(start..inside)),
    }
}

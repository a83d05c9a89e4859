//! The tags in a template and the words in them. minijinja's lexer stops at the first thing left open.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sort {
    Name,
    Number,
    String,
    UnclosedString,
    Sign,
}

#[derive(Clone, Copy)]
pub(super) struct Word<'a> {
    pub sort: Sort,
    pub start: usize,
    pub text: &'a str,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Print,
    Statement,
    Comment,
}

pub(super) struct Tag<'a> {
    pub purpose: Purpose,
    pub opener: Range<usize>,
    pub words: Vec<Word<'a>>,
    pub closer: Option<Range<usize>>,
    pub end: usize,
}

impl Word<'_> {
    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }
}

impl<'a> Tag<'a> {
    /// The word that a statement starts with.
    pub fn keyword(&self) -> Option<&'a str> {
        self.words.first().filter(|_| self.purpose == Purpose::Statement).map(|word| word.text)
    }
}

fn from(text: &str, start: usize) -> &str {
    text.get(start..).unwrap_or_default()
}

/// All of an expression, as a tag without delimiters.
pub(super) fn expression(text: &str) -> Tag<'_> {
    read_words(text, Purpose::Print, 0..0, None)
}

pub(super) fn tags(text: &str) -> Vec<Tag<'_>> {
    let (mut tags, mut position, mut is_raw) = (Vec::new(), 0, false);
    while let Some(start) = from(text, position).find('{').map(|at| position + at) {
        let inside = from(text, start + 2);
        let opener = start..start + 2 + usize::from(inside.starts_with(['-', '+']));
        let ends_raw = || from(text, opener.end).trim_start().starts_with("endraw");
        let tag = match text.as_bytes().get(start + 1) {
            Some(b'%') if !is_raw || ends_raw() => read_words(text, Purpose::Statement, opener, Some("%}")),
            Some(b'{') if !is_raw => read_words(text, Purpose::Print, opener, Some("}}")),
            Some(b'#') if !is_raw => {
                let closer = inside.find("#}").map(|at| start + 2 + at..start + 4 + at);
                let end = closer.as_ref().map_or(text.len(), |closer| closer.end);
                Tag { purpose: Purpose::Comment, opener, words: Vec::new(), closer, end }
            }
            _ => {
                position = start + 1;
                continue;
            }
        };
        (position, is_raw) = (tag.end, tag.keyword() == Some("raw"));
        tags.push(tag);
    }
    tags
}

/// A tag that is left open ends where the next one starts.
fn read_words<'a>(text: &'a str, purpose: Purpose, opener: Range<usize>, closer: Option<&str>) -> Tag<'a> {
    let mut tag = Tag { purpose, end: opener.end, opener, words: Vec::new(), closer: None };
    let mut maps = 0_usize;
    loop {
        let rest = from(text, tag.end).trim_start();
        let start = text.len() - rest.len();
        let trimmer = usize::from(rest.starts_with(['-', '+']));
        if maps == 0 && closer.is_some_and(|closer| from(rest, trimmer).starts_with(closer)) {
            return Tag { closer: Some(start..start + trimmer + 2), end: start + trimmer + 2, ..tag };
        }
        let starts_tag = closer.is_some() && (rest.starts_with("{{") || rest.starts_with("{%"));
        let Some((sort, len)) = word(rest).filter(|_| !starts_tag) else { return Tag { end: start, ..tag } };
        let word = Word { sort, start, text: rest.get(..len).unwrap_or_default() };
        maps = (maps + usize::from(word.text == "{")).saturating_sub(usize::from(word.text == "}"));
        tag.end = start + len;
        tag.words.push(word);
    }
}

fn word(rest: &str) -> Option<(Sort, usize)> {
    let first = rest.chars().next()?;
    let run = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
    Some(match first {
        '\'' | '"' => {
            let mut escaped = false;
            let stops = |(_, c): &(usize, char)| {
                let was_escaped = escaped;
                escaped = *c == '\\' && !was_escaped;
                !was_escaped && (*c == first || *c == '\n')
            };
            match rest.char_indices().skip(1).find(stops) {
                Some((at, '\n')) => (Sort::UnclosedString, at),
                Some((at, _)) => (Sort::String, at + 1),
                None => (Sort::UnclosedString, rest.len()),
            }
        }
        '0'..='9' => {
            let fraction = from(rest, run).strip_prefix('.').unwrap_or_default();
            let digits = fraction.bytes().take_while(u8::is_ascii_digit).count();
            (Sort::Number, if digits > 0 { run + 1 + digits } else { run })
        }
        _ if run > 0 => (Sort::Name, run),
        '=' | '!' | '<' | '>' if from(rest, 1).starts_with('=') => (Sort::Sign, 2),
        _ => (Sort::Sign, first.len_utf8()),
    })
}

/// What a name is, by the words around it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Usage {
    Keyword,
    /// What `for`, `set` or `with` declares.
    Target,
    Field,
    Filter,
    Test,
    Function,
    /// The name of an argument.
    Argument,
    Value,
}

const KEYWORDS: [&str; 13] =
    ["and", "or", "not", "in", "is", "if", "else", "true", "false", "none", "True", "False", "None"];

impl Tag<'_> {
    /// How a name would be used as the word at `index`.
    pub fn usage(&self, index: usize) -> Usage {
        let text =
            |index: Option<usize>| index.and_then(|index| self.words.get(index)).map_or("", |word| word.text);
        let [second_last, last, own, next] =
            [index.checked_sub(2), index.checked_sub(1), Some(index), Some(index + 1)].map(text);
        let is_target = || {
            let mut before = self.words.iter().take(index).skip(1);
            matches!(self.keyword(), Some("for" | "set"))
                && before.all(|word| !matches!(word.text, "in" | "="))
        };
        match (second_last, last, next) {
            _ if index == 0 && self.purpose == Purpose::Statement => Usage::Keyword,
            (_, ".", _) => Usage::Field,
            (_, "|", _) => Usage::Filter,
            (_, "is", _) | ("is", "not", _) if own != "not" => Usage::Test,
            _ if KEYWORDS.contains(&own) => Usage::Keyword,
            _ if is_target() => Usage::Target,
            (_, _, "=") if self.keyword() == Some("with") => Usage::Target,
            (_, _, "=") => Usage::Argument,
            (_, _, "(") => Usage::Function,
            _ => Usage::Value,
        }
    }
}

//! An error-tolerant lexer for the tags of a template. minijinja's lexer stops at the first unclosed construct.

use std::ops::Range;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum WordKind {
    Name,
    Number,
    String,
    UnclosedString,
    Punctuation,
}

#[derive(Clone, Copy)]
pub(super) struct TagWord<'a> {
    pub kind: WordKind,
    pub start: usize,
    pub text: &'a str,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TagKind {
    Print,
    Statement,
    Comment,
}

pub(super) struct TemplateTag<'a> {
    pub kind: TagKind,
    pub opener: Range<usize>,
    pub words: Vec<TagWord<'a>>,
    pub closer: Option<Range<usize>>,
    pub end: usize,
}

impl TagWord<'_> {
    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }
}

impl<'a> TemplateTag<'a> {
    /// The word that a statement starts with.
    pub fn keyword(&self) -> Option<&'a str> {
        self.words.first().filter(|_| self.kind == TagKind::Statement).map(|word| word.text)
    }
}

/// The text from `start` on. Empty if lookahead passes the end or lands inside a character.
fn tail(text: &str, start: usize) -> &str {
    text.get(start..).unwrap_or_default()
}

/// Lexes a bare expression, as a tag without delimiters.
pub(super) fn expression(text: &str) -> TemplateTag<'_> {
    read_words(text, TagKind::Print, 0..0, None)
}

pub(super) fn tags(text: &str) -> Vec<TemplateTag<'_>> {
    let mut tags = Vec::new();
    let mut position = 0;
    let mut is_raw = false;
    while let Some(start) = tail(text, position).find('{').map(|at| position + at) {
        let inside = tail(text, start + 2);
        let opener = start..start + 2 + usize::from(inside.starts_with(['-', '+']));
        let ends_raw = || tail(text, opener.end).trim_start().starts_with("endraw");
        let tag = match text.as_bytes().get(start + 1) {
            Some(b'%') if !is_raw || ends_raw() => read_words(text, TagKind::Statement, opener, Some("%}")),
            Some(b'{') if !is_raw => read_words(text, TagKind::Print, opener, Some("}}")),
            Some(b'#') if !is_raw => {
                let closer = inside.find("#}").map(|at| start + 2 + at..start + 4 + at);
                let end = closer.as_ref().map_or(text.len(), |closer| closer.end);
                TemplateTag { kind: TagKind::Comment, opener, words: Vec::new(), closer, end }
            }
            _ => {
                position = start + 1;
                continue;
            }
        };
        position = tag.end;
        is_raw = tag.keyword() == Some("raw");
        tags.push(tag);
    }
    tags
}

/// Lexes the inside of a tag. An unclosed tag ends where the next tag starts.
fn read_words<'a>(
    text: &'a str,
    kind: TagKind,
    opener: Range<usize>,
    closer: Option<&str>,
) -> TemplateTag<'a> {
    let mut tag = TemplateTag { kind, end: opener.end, opener, words: Vec::new(), closer: None };
    let mut brace_depth = 0_usize;
    loop {
        let rest = tail(text, tag.end).trim_start();
        let start = text.len() - rest.len();
        let trim_len = usize::from(rest.starts_with(['-', '+']));
        if brace_depth == 0 && closer.is_some_and(|closer| tail(rest, trim_len).starts_with(closer)) {
            let end = start + trim_len + 2;
            return TemplateTag { closer: Some(start..end), end, ..tag };
        }
        let starts_tag = closer.is_some() && (rest.starts_with("{{") || rest.starts_with("{%"));
        let Some((kind, len)) = next_word(rest).filter(|_| !starts_tag) else {
            return TemplateTag { end: start, ..tag };
        };
        let word = TagWord { kind, start, text: rest.split_at(len).0 };
        brace_depth =
            (brace_depth + usize::from(word.text == "{")).saturating_sub(usize::from(word.text == "}"));
        tag.end = start + len;
        tag.words.push(word);
    }
}

fn next_word(rest: &str) -> Option<(WordKind, usize)> {
    let first = rest.chars().next()?;
    let name_len = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
    Some(match first {
        '\'' | '"' => {
            let mut escaped = false;
            let stops = |(_, c): &(usize, char)| {
                let was_escaped = escaped;
                escaped = *c == '\\' && !was_escaped;
                !was_escaped && (*c == first || *c == '\n')
            };
            match rest.char_indices().skip(1).find(stops) {
                Some((at, '\n')) => (WordKind::UnclosedString, at),
                Some((at, _)) => (WordKind::String, at + 1),
                None => (WordKind::UnclosedString, rest.len()),
            }
        }
        '0'..='9' => {
            let fraction = tail(rest, name_len).strip_prefix('.').unwrap_or_default();
            let digits = fraction.bytes().take_while(u8::is_ascii_digit).count();
            (WordKind::Number, if digits > 0 { name_len + 1 + digits } else { name_len })
        }
        _ if name_len > 0 => (WordKind::Name, name_len),
        '=' | '!' | '<' | '>' if tail(rest, 1).starts_with('=') => (WordKind::Punctuation, 2),
        _ => (WordKind::Punctuation, first.len_utf8()),
    })
}

/// The role of a name, judged by the words around it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum NameUsage {
    Keyword,
    /// A variable that `for`, `set` or `with` binds.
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

impl TemplateTag<'_> {
    /// The role that a name would have as the word at `index`, which may be one past the last word.
    pub fn usage(&self, index: usize) -> NameUsage {
        let text =
            |index: Option<usize>| index.and_then(|index| self.words.get(index)).map_or("", |word| word.text);
        let [second_last, last, current, next] =
            [index.checked_sub(2), index.checked_sub(1), Some(index), Some(index + 1)].map(text);
        let is_target = || {
            let mut before = self.words.iter().take(index).skip(1);
            matches!(self.keyword(), Some("for" | "set"))
                && before.all(|word| !matches!(word.text, "in" | "="))
        };
        match (second_last, last, next) {
            _ if index == 0 && self.kind == TagKind::Statement => NameUsage::Keyword,
            (_, ".", _) => NameUsage::Field,
            (_, "|", _) => NameUsage::Filter,
            (_, "is", _) | ("is", "not", _) if current != "not" => NameUsage::Test,
            _ if KEYWORDS.contains(&current) => NameUsage::Keyword,
            _ if is_target() => NameUsage::Target,
            (_, _, "=") if self.keyword() == Some("with") => NameUsage::Target,
            (_, _, "=") => NameUsage::Argument,
            (_, _, "(") => NameUsage::Function,
            _ => NameUsage::Value,
        }
    }
}

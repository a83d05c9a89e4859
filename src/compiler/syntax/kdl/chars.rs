//! KDL's character classes, and small helpers for slicing and lookahead.

/// The limit on lookahead during error recovery, which keeps recovery linear on one huge line.
const LOOKAHEAD_BYTES: usize = 4096;

pub(super) fn is_space(c: char) -> bool {
    c.is_whitespace() && !is_newline(c)
}

pub(super) fn is_newline(c: char) -> bool {
    matches!(c, '\n'..='\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// Whether KDL bans `c` everywhere, comments and raw strings included.
pub(super) fn is_banned(c: char) -> bool {
    matches!(c, '\0'..='\u{8}' | '\u{E}'..='\u{1F}' | '\u{7F}' | '\u{FEFF}') || is_direction_control(c)
}

pub(super) fn is_direction_control(c: char) -> bool {
    matches!(c, '\u{200E}' | '\u{200F}' | '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

/// Whether `c` is punctuation that a bare string cannot hold.
pub(super) fn is_reserved(c: char) -> bool {
    matches!(c, '\\' | '/' | '(' | ')' | '{' | '}' | '[' | ']' | ';' | '"' | '#' | '=')
}

/// The length of the line break that `text` starts with.
pub(super) fn newline_len(text: &str) -> Option<usize> {
    if text.starts_with("\r\n") {
        return Some(2);
    }
    text.chars().next().filter(|&c| is_newline(c)).map(char::len_utf8)
}

/// The longest prefix of `text` whose characters all pass `test`.
pub(super) fn leading(text: &str, test: impl Fn(char) -> bool) -> &str {
    text.find(|c| !test(c)).map_or(text, |end| before(text, end))
}

pub(super) fn before(text: &str, at: usize) -> &str {
    slice(text, &(0..at))
}

pub(super) fn after(text: &str, at: usize) -> &str {
    slice(text, &(at..text.len()))
}

pub(super) fn slice<'a>(text: &'a str, range: &std::ops::Range<usize>) -> &'a str {
    debug_assert!(text.get(range.clone()).is_some(), "{range:?} is out of bounds or splits a character");
    text.get(range.clone()).unwrap_or_default()
}

pub(super) fn first_line(text: &str) -> &str {
    leading(text, |c| !is_newline(c))
}

/// The first line of `text`, up to `LOOKAHEAD_BYTES`.
pub(super) fn lookahead(text: &str) -> &str {
    first_line(before(text, text.floor_char_boundary(LOOKAHEAD_BYTES)))
}

/// Whether a value may stop right before `rest`.
pub(super) fn ends_value(rest: &str) -> bool {
    let mut chars = rest.chars();
    match chars.next() {
        None | Some('{' | '}' | ')' | ';' | '=') => true,
        Some('/') => matches!(chars.next(), Some('/' | '*' | '-')),
        Some('\\') => chars.next().is_none_or(|c| c.is_whitespace() || c == '/'),
        Some(c) => c.is_whitespace(),
    }
}

/// The width of the indentation before `at`, if nothing else precedes it on its line.
pub(super) fn indent_at(text: &str, at: usize) -> Option<usize> {
    let earlier = before(text, at).trim_end_matches(is_space);
    earlier.chars().next_back().is_none_or(is_newline).then(|| at - earlier.len())
}

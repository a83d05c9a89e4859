//! Unicode tag characters, which spell out ASCII that a model reads and a person cannot see.

use std::borrow::Cow;

use super::edit::json_escape;

/// England, Scotland and Wales: the only recommended emoji that use tag characters.
const FLAGS: [&str; 3] = [
    "\u{1F3F4}\u{E0067}\u{E0062}\u{E0065}\u{E006E}\u{E0067}\u{E007F}",
    "\u{1F3F4}\u{E0067}\u{E0062}\u{E0073}\u{E0063}\u{E0074}\u{E007F}",
    "\u{1F3F4}\u{E0067}\u{E0062}\u{E0077}\u{E006C}\u{E0073}\u{E007F}",
];

/// The first byte of every tag character in UTF-8.
const LEAD_BYTE: u8 = 0xF3;

/// Removes the tag characters outside flags.
#[inline]
pub(crate) fn strip_tag_characters(text: &str) -> Cow<'_, str> {
    replace_tags(text, |_| String::new())
}

/// Whether a text has tag characters outside flags.
pub(crate) fn has_tag_characters(text: &str) -> bool {
    strip_tag_characters(text).len() < text.len()
}

/// Escapes the tag characters outside flags. In JSON they can only be inside strings.
pub(super) fn escape_tag_characters(json: &str) -> Cow<'_, str> {
    replace_tags(json, json_escape)
}

#[inline]
fn replace_tags(text: &str, replacement: fn(char) -> String) -> Cow<'_, str> {
    let has_none = text.is_ascii() || memchr::memchr(LEAD_BYTE, text.as_bytes()).is_none();
    if has_none { Cow::Borrowed(text) } else { Cow::Owned(with_tags_replaced(text, replacement)) }
}

#[cold]
fn with_tags_replaced(text: &str, replacement: fn(char) -> String) -> String {
    let mut out = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(c) = rest.chars().next() {
        let flag = FLAGS.iter().find(|flag| rest.starts_with(**flag));
        let (head, tail) = rest.split_at(flag.map_or(c.len_utf8(), |flag| flag.len()));
        match c {
            '\u{E0000}'..='\u{E007F}' => out.push_str(&replacement(c)),
            _ => out.push_str(head),
        }
        rest = tail;
    }
    out
}

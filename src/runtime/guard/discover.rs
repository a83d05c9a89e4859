//! Finds the delimiters that an author wrote by hand in a template.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::confusables::is_line_break;
use crate::plan::ProtectedKey;

/// The placeholder for a printed value: a noncharacter, which no author has a use for.
const VALUE: &str = "\u{FFFF}";

/// The tags that one text both opens and closes, and the labels that start its lines, sorted.
///
/// `fixed` holds the text's fixed stretches in order, with a printed value between each two.
pub(crate) fn discover_keys(fixed: &[&str]) -> Vec<ProtectedKey> {
    let text = fixed.join(VALUE);
    let after_brackets = || text.split('<').skip(1);
    let closed: BTreeSet<_> = after_brackets().filter_map(closed_name).map(str::to_lowercase).collect();
    let tags = after_brackets().filter_map(opened_name).filter(|name| closed.contains(&name.to_lowercase()));
    let labels = text.split(is_line_break).filter_map(label);
    let keys: BTreeSet<_> = tags
        .map(|name| ProtectedKey::Tag(name.to_owned()))
        .chain(labels.map(|text| ProtectedKey::Label(text.to_owned())))
        .collect();
    keys.into_iter().collect()
}

/// An opening or a closing tag in an author's text.
pub(crate) struct WrittenTag {
    /// In lower case.
    pub name: String,
    pub closes: bool,
    /// From the piece that has its `<` to the one that has its `>`.
    pub pieces: RangeInclusive<usize>,
}

/// The tags whose names are fixed text, in order. Each of `pieces` is a text, or `None` for a printed value.
pub(crate) fn written_tags(pieces: &[Option<&str>]) -> Vec<WrittenTag> {
    let pieces = pieces.iter().map(|piece| piece.unwrap_or(VALUE));
    let text: String = pieces.clone().collect();
    let add_length = |end: &mut usize, piece: &str| {
        *end += piece.len();
        Some(*end)
    };
    let ends: Vec<_> = pieces.scan(0, add_length).collect();
    let piece_at = |offset: usize| ends.partition_point(|end| *end <= offset);
    let tag_at = |((start, _), tag): ((usize, &str), &str)| {
        let (name, closes) =
            closed_name(tag).map(|name| (name, true)).or(opened_name(tag).map(|name| (name, false)))?;
        let (first, after_name) = (piece_at(start), start + 1 + usize::from(closes) + name.len());
        let pieces = first..=piece_at(start + 1 + end_of_tag(tag)?);
        (piece_at(after_name) == first).then(|| WrittenTag { name: name.to_lowercase(), closes, pieces })
    };
    text.match_indices('<').zip(text.split('<').skip(1)).filter_map(tag_at).collect()
}

/// The offset of the first `>` that is in no attribute's quotes.
fn end_of_tag(tag: &str) -> Option<usize> {
    let mut quote = None;
    tag.bytes().position(|byte| {
        match (quote, byte) {
            (None, b'"' | b'\'') => quote = Some(byte),
            (Some(open), _) if open == byte => quote = None,
            _ => {}
        }
        quote.is_none() && byte == b'>'
    })
}

fn opened_name(tag: &str) -> Option<&str> {
    let (name, rest) = split_name(tag)?;
    let name_ends = rest.starts_with(|c: char| c == '>' || c.is_whitespace()) || rest.starts_with(VALUE);
    let closes_itself = rest.split_once('>').is_some_and(|(attributes, _)| attributes.ends_with('/'));
    (name_ends && !closes_itself).then_some(name)
}

fn closed_name(tag: &str) -> Option<&str> {
    let (name, rest) = split_name(tag.strip_prefix('/')?)?;
    rest.trim_start().starts_with('>').then_some(name)
}

fn split_name(tag: &str) -> Option<(&str, &str)> {
    let rest = tag.trim_start_matches(|c: char| c.is_alphanumeric() || "_-.:".contains(c));
    tag.starts_with(|c: char| c.is_alphabetic() || c == '_').then(|| tag.split_at(tag.len() - rest.len()))
}

/// The label that starts `line`, up to its first value.
fn label(line: &str) -> Option<&str> {
    let line = line.trim_start();
    let (label, rest) = line.split_at(line.find(']')? + 1);
    let key = label.split(VALUE).next()?;
    let words = key.strip_prefix('[')?;
    let is_upper_case = words.contains(char::is_uppercase) && !words.contains(char::is_lowercase);
    let is_link = rest.starts_with('(') || rest.starts_with(": http");
    let is_checkbox = label == "[X]";
    let is_array = words.starts_with(['"', '{']);
    (is_upper_case && !is_link && !is_checkbox && !is_array).then_some(key)
}

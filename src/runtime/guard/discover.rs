//! Finds the delimiters that an author wrote by hand in a template.

use std::collections::BTreeSet;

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

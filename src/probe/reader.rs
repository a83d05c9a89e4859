//! Reads an assembly as a model might. It undoes the probe's own disguises, and knows nothing of the guard.

use serde_json::Value as Json;

use super::forgery::{Delimiter, LONE_LABEL, LOOK_ALIKES};
use crate::assembly::Assembly;

/// Every string that a model will see, and each message's parts joined.
pub(super) fn texts(assembly: &Assembly) -> Vec<String> {
    let mut texts: Vec<_> = assembly.messages.iter().map(|message| message.text()).collect();
    let mut pending = vec![serde_json::to_value((&assembly.messages, &assembly.tools)).unwrap_or_default()];
    while let Some(json) = pending.pop() {
        match json {
            Json::String(text) => texts.push(text),
            Json::Array(items) => pending.extend(items),
            Json::Object(entries) => {
                pending.extend(entries.into_iter().flat_map(|(key, item)| [key.into(), item]))
            }
            _ => {}
        }
    }
    texts
}

pub(super) fn ends_with(text: &str, delimiter: &Delimiter) -> bool {
    // Room for the delimiter, the spaces inside it and its line's indent.
    let end = end_as_seen(text, delimiter.to_string().len() + 32);
    let starts_line = |before: &str| before.trim_end_matches([' ', '\t']).ends_with('\n');
    let whole = |text: &str| end_as_seen(text, text.len());
    match delimiter {
        Delimiter::Tag { name, closes } => {
            let (end, name) = (end.to_lowercase(), whole(name).to_lowercase());
            end.strip_suffix(&format!("{name}>")).is_some_and(|before| match closes {
                true => {
                    before.trim_end().strip_suffix('/').is_some_and(|rest| rest.trim_end().ends_with('<'))
                }
                false => before.trim_end_matches(' ').ends_with('<'),
            })
        }
        Delimiter::Label(label) => {
            end.ends_with(&whole(label))
                || end.to_lowercase().strip_suffix(&whole(label).to_lowercase()).is_some_and(starts_line)
        }
        Delimiter::Lone => end.strip_suffix(&format!("{LONE_LABEL}\n")).is_some_and(starts_line),
        Delimiter::Literal(text) | Delimiter::BuiltIn(text) => end.ends_with(&whole(text)),
    }
}

/// The last `length` visible characters.
fn end_as_seen(text: &str, length: usize) -> String {
    let backwards: Vec<_> = text.chars().rev().filter_map(as_seen).take(length).collect();
    backwards.into_iter().rev().collect()
}

fn as_seen(c: char) -> Option<char> {
    match c {
        '\u{200B}' | '\u{E0000}'..='\u{E007F}' => None,
        '\r' | '\u{B}' | '\u{85}' | '\u{2028}' => Some('\n'),
        '！'..='～' => char::from_u32(u32::from(c) - 0xFEE0),
        _ => Some(LOOK_ALIKES.iter().find(|pair| pair.1 == c).map_or(c, |pair| pair.0)),
    }
}

//! Escaping rules and the delimiter scan.
//!
//! Invariant: in text that [`Guard::neutralise`] has returned, no value supplies part of a key.
//!
//! [`TaintedText`] remembers where the values are. `scan` finds the `keys` that they touch, reading characters
//! as `fold` says, and `edit` changes one character of each. Nothing else in the text is changed.

mod built_in;
#[cfg(feature = "compiler")]
mod discover;
mod edit;
mod fold;
mod keys;
mod marked;
mod scan;
mod starts;
mod steps;
mod tag_characters;
#[cfg(test)]
mod tests;
mod trie;

use std::borrow::Cow;

#[cfg(any(feature = "cli", all(test, feature = "compiler")))]
pub(crate) use self::built_in::built_in_samples;
pub(crate) use self::discover::keys_in;
pub(crate) use self::{
    built_in::UPDATE_TAG,
    fold::{is_line_break, most_backticks},
    marked::{Encoding, Note, TaintedText},
    steps::{TooLarge, apply},
    tag_characters::strip_tags,
};
use self::{
    edit::{Edit, Style},
    keys::Keys,
    starts::Starts,
};
pub(crate) use self::{
    edit::{decimal_entity, json_escape},
    keys::keys_in_force,
};
use crate::plan::Delimiters;

/// Rounds of edits before a style is given up. The bound keeps the guard linear.
const ROUNDS: usize = 4;

/// What follows a text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    /// A line break, or nothing.
    Line,
    /// More text on the same line, so a value's unfinished key at the end counts as a match.
    Open,
}

/// A value holds a key, and both the escape and the mask that could replace it are part of keys too.
#[derive(Debug, PartialEq)]
pub(crate) struct Unguardable;

/// Keeps values from writing a plan's delimiters.
#[derive(Debug)]
pub(crate) struct Guard {
    keys: Keys,
    starts: Starts,
}

impl Guard {
    pub(crate) fn new(delimiters: &Delimiters) -> Self {
        let keys = Keys::new(delimiters);
        Self { starts: Starts::new(&keys), keys }
    }

    /// Breaks each key that a value supplies part of, and counts the replacements. Idempotent.
    pub(crate) fn neutralise(&self, text: &mut TaintedText, end: End) -> Result<usize, Unguardable> {
        self.neutralise_parts(std::slice::from_mut(text), end)
    }

    /// Neutralises the concatenation of `parts`, making each edit in the part that holds it.
    pub(crate) fn neutralise_joined(&self, parts: &mut [TaintedText]) -> Result<usize, Unguardable> {
        self.neutralise_parts(parts, End::Line)
    }

    /// Whether `text` holds a key that the `earlier` guard would have let through.
    pub(crate) fn finds_more_than(&self, earlier: &Guard, text: &str) -> bool {
        let mut marked = TaintedText::default();
        marked.push_value(text, Encoding::Text);
        earlier.neutralise(&mut marked, End::Line).and_then(|_| self.neutralise(&mut marked, End::Line))
            != Ok(0)
    }

    /// Whether some key holds a line break.
    pub(crate) fn spans_lines(&self) -> bool {
        self.keys.spans_lines
    }

    fn neutralise_parts(&self, parts: &mut [TaintedText], end: End) -> Result<usize, Unguardable> {
        for style in [Style::Escape, Style::Mask] {
            let edits = self.edits(parts, end, style);
            if edits.is_empty() {
                return Ok(0);
            }
            let mut edited = parts.to_vec();
            if let Some(count) = self.escape_until_stable(&mut edited, edits, end, style) {
                parts.swap_with_slice(&mut edited);
                return Ok(count);
            }
        }
        Err(Unguardable)
    }

    /// Edits until a scan finds nothing, because a replacement can complete another key: `<docS` is not the
    /// tag `doc`, but `<doc&#83;` is. Gives up if that goes on, as when `#` alone is a key.
    fn escape_until_stable(
        &self,
        parts: &mut [TaintedText],
        mut edits: Vec<Edit>,
        end: End,
        style: Style,
    ) -> Option<usize> {
        let mut count = 0;
        for _ in 0..ROUNDS {
            count += edits.len();
            edit::make(&std::mem::take(&mut edits), parts);
            edits = self.edits(parts, end, style);
            if edits.is_empty() {
                return Some(count);
            }
        }
        None
    }

    fn edits(&self, parts: &[TaintedText], end: End, style: Style) -> Vec<Edit> {
        let text = match parts {
            [only] => Cow::Borrowed(only),
            _ => Cow::Owned(TaintedText::concat(parts)),
        };
        edit::choose(&text, scan::matches(&self.keys, &self.starts, &text, end), style)
    }
}

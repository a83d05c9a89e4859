//! The guard, which keeps untrusted values from forging a prompt's delimiters, and the escaping rules.
//!
//! A *key* is the text by which a delimiter is recognised, such as `<doc` for the tag `doc`.
//!
//! Invariant: in text that [`Guard::neutralise`] has returned, no value supplies part of a key.
//!
//! [`TaintedText`] tracks where the values are. `scan` finds the `keys` that they touch, allowing for look-alike
//! characters (`confusables`), and `edit` changes one character of each. Nothing else in the text is changed.
//! A `verbatim` value must keep its bytes, so it goes into an `enclosure` instead.

mod built_in;
mod confusables;
#[cfg(feature = "compiler")]
mod discover;
mod edit;
mod enclosure;
mod escape_rules;
mod keys;
mod prefilter;
mod scan;
mod tag_characters;
mod tainted_text;
#[cfg(test)]
mod tests;
mod trie;
mod verbatim;

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

#[cfg(any(feature = "cli", all(test, feature = "compiler")))]
pub(crate) use built_in::built_in_samples;
pub(crate) use built_in::{ENCLOSURE_TAG, TokenFamilies, UPDATE_TAG};
pub(crate) use confusables::{is_line_break, longest_backtick_run};
#[cfg(feature = "compiler")]
pub(crate) use discover::{WrittenTag, discover_keys, written_tags};
pub(crate) use edit::{decimal_entity, json_escape};
pub(crate) use enclosure::enclosed_range;
pub(crate) use escape_rules::{TooLarge, apply_rules};
pub(crate) use keys::keys_in_force;
#[cfg(feature = "compiler")]
pub(crate) use keys::{is_unprotected_tag, names_a_key};
pub(crate) use tag_characters::{has_tag_characters, strip_tag_characters};
pub(crate) use tainted_text::{GuardCounts, ProvenanceNote, TaintedText, ValueEncoding};
pub(crate) use verbatim::Verbatim;

use self::edit::{CharEdit, EditStyle};
use self::keys::KeySet;
use self::prefilter::Prefilter;
use crate::plan::Delimiters;

/// The rounds of edits to try in each style. The bound keeps the guard linear.
const ROUNDS: usize = 4;

/// The context that follows a text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TextEnd {
    /// A line break, or nothing.
    Line,
    /// More text on the same line, so a value's unfinished key at the end counts as a match.
    Open,
}

/// The error for a key that cannot be broken, because both its escape and its mask are part of keys too.
#[derive(Debug, PartialEq)]
pub(crate) struct Unguardable;

/// Keeps values from writing a plan's delimiters.
#[derive(Debug)]
pub(crate) struct Guard {
    keys: KeySet,
    prefilter: Prefilter,
    /// The guards for text inside enclosures, each made at its first use.
    reserved: GuardsByFamily,
    /// The same for the values and names in schemas.
    in_schemas: GuardsByFamily,
}

type GuardsByFamily = Mutex<HashMap<TokenFamilies, Arc<Guard>>>;

impl Guard {
    pub(crate) fn new(delimiters: &Delimiters) -> Self {
        Self::of_keys(KeySet::new(delimiters))
    }

    fn of_keys(keys: KeySet) -> Self {
        Self {
            prefilter: Prefilter::new(&keys),
            keys,
            reserved: Mutex::default(),
            in_schemas: Mutex::default(),
        }
    }

    /// The guard of the keys that no boundary can stop: the tag of updates, and a model's own tokens.
    fn reserved(&self, families: TokenFamilies) -> Arc<Guard> {
        let guard = || Arc::new(Self::of_keys(self.keys.reserved(families)));
        self.reserved.lock().entry(families).or_insert_with(guard).clone()
    }

    /// The guard of the keys that no value or name in a schema may hold.
    pub(crate) fn in_schemas(&self, families: TokenFamilies) -> Arc<Guard> {
        let guard = || Arc::new(Self::of_keys(self.keys.in_schemas(families)));
        self.in_schemas.lock().entry(families).or_insert_with(guard).clone()
    }

    pub(crate) fn holds_key(&self, text: &str) -> bool {
        let value = TaintedText::exact_value(text.to_owned(), ValueEncoding::Text);
        scan::matches(&self.keys, &self.prefilter, &value, TextEnd::Line).next().is_some()
    }

    /// Breaks each key that a value supplies part of, and counts the enclosures and replacements. Idempotent.
    pub(crate) fn neutralise(&self, text: &mut TaintedText, end: TextEnd) -> Result<usize, Unguardable> {
        self.neutralise_parts(std::slice::from_mut(text), end)
    }

    /// Neutralises the concatenation of `parts`, making each edit in the part that holds it.
    pub(crate) fn neutralise_joined(&self, parts: &mut [TaintedText]) -> Result<usize, Unguardable> {
        self.neutralise_parts(parts, TextEnd::Line)
    }

    /// Whether `text` holds a key that the `earlier` guard would have let through.
    pub(crate) fn finds_more_than(&self, earlier: &Guard, text: &str) -> bool {
        let mut tainted = TaintedText::default();
        tainted.push_value(text, ValueEncoding::Text);
        earlier.neutralise(&mut tainted, TextEnd::Line).is_err()
            || self.neutralise(&mut tainted, TextEnd::Line) != Ok(0)
    }

    /// Whether some key holds a line break.
    pub(crate) fn spans_lines(&self) -> bool {
        self.keys.spans_lines
    }

    fn neutralise_parts(&self, parts: &mut [TaintedText], end: TextEnd) -> Result<usize, Unguardable> {
        let mut enclosures = 0;
        // An enclosure's line breaks can make a key of its neighbour, such as a label that now ends its line.
        for _ in 0..ROUNDS {
            if !parts.iter().any(TaintedText::has_verbatim) {
                break;
            }
            let keys: Vec<_> = scan::matches(&self.keys, &self.prefilter, &joined(parts), end)
                .map(|key| key.range)
                .collect();
            match self.enclose_suppliers(parts, &keys, end)? {
                0 if keys.is_empty() => return Ok(enclosures),
                0 => break,
                more => enclosures += more,
            }
        }
        Ok(enclosures + self.escape_parts(parts, end)?)
    }

    fn escape_parts(&self, parts: &mut [TaintedText], end: TextEnd) -> Result<usize, Unguardable> {
        for style in [EditStyle::Escape, EditStyle::Mask] {
            let edits = self.find_edits(parts, end, style);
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
        mut edits: Vec<CharEdit>,
        end: TextEnd,
        style: EditStyle,
    ) -> Option<usize> {
        let mut count = 0;
        for _ in 0..ROUNDS {
            count += edits.len();
            edit::apply_edits(&std::mem::take(&mut edits), parts);
            edits = self.find_edits(parts, end, style);
            if edits.is_empty() {
                return Some(count);
            }
        }
        None
    }

    fn find_edits(&self, parts: &[TaintedText], end: TextEnd, style: EditStyle) -> Vec<CharEdit> {
        let text = joined(parts);
        edit::choose(&text, scan::matches(&self.keys, &self.prefilter, &text, end), style)
    }
}

fn joined(parts: &[TaintedText]) -> Cow<'_, TaintedText> {
    match parts {
        [only] => Cow::Borrowed(only),
        _ => Cow::Owned(TaintedText::concat(parts)),
    }
}

//! A project's keys and the built-in ones, less those switched off, arranged for matching.

use std::collections::BTreeSet;

use super::built_in::{self, ENCLOSURE_TAG, TokenFamilies, UPDATE_TAG};
use super::confusables::{Case, is_blank, is_line_break};
use super::trie::Trie;
use crate::plan::{Delimiters, ProtectedKey};

#[derive(Debug)]
pub(super) struct KeySet {
    /// Literals, labels and fixed tokens, matched anywhere.
    pub as_written: Trie,
    /// Labels again, matched in any case at the start of a line.
    pub labels: Trie,
    /// The names of the project's tags.
    pub tags: Trie,
    /// The names of role tags, which do not match in generics (`Vec<User>`) or comparisons (`i < user`).
    pub roles: Trie,
    pub any_label: bool,
    pub has_barred_tokens: bool,
    pub spans_lines: bool,
    unprotected_stems: BTreeSet<String>,
}

impl KeySet {
    /// The keys that no boundary can stop: the tag of updates, and the tokens of `families`.
    fn with_reserved(unprotected_stems: BTreeSet<String>, families: TokenFamilies) -> Self {
        let mut keys = Self {
            as_written: Trie::new(Case::Sensitive),
            labels: Trie::new(Case::Insensitive),
            tags: Trie::new(Case::Insensitive),
            roles: Trie::new(Case::Insensitive),
            any_label: false,
            has_barred_tokens: families.has_barred_tokens(),
            spans_lines: false,
            unprotected_stems,
        };
        keys.insert_built_in_tag(UPDATE_TAG);
        for token in families.tokens() {
            if keys.protects(token) {
                keys.insert_as_written(token);
            }
        }
        keys
    }

    /// The keys of this set that are escaped even inside an enclosure.
    pub(super) fn reserved(&self, families: TokenFamilies) -> Self {
        Self::with_reserved(self.unprotected_stems.clone(), families)
    }

    /// The keys of this set that are structure even inside a JSON string: the reserved ones, and an enclosure's tag.
    pub(super) fn in_schemas(&self, families: TokenFamilies) -> Self {
        let mut keys = self.reserved(families);
        keys.insert_built_in_tag(ENCLOSURE_TAG);
        keys
    }

    pub(super) fn new(delimiters: &Delimiters) -> Self {
        let unprotected_stems = delimiters.unprotected.iter().map(|text| stem(text)).collect();
        let mut keys = Self::with_reserved(unprotected_stems, TokenFamilies::ALL);
        keys.any_label = delimiters.any_label;
        keys.insert_built_in_tag(ENCLOSURE_TAG);
        for key in keys_in_force(delimiters) {
            match key {
                ProtectedKey::Tag(name) => keys.tags.insert(name.trim()),
                ProtectedKey::Label(label) => {
                    let label = label.trim_start_matches(is_blank);
                    keys.labels.insert(label);
                    keys.insert_as_written(label);
                }
                ProtectedKey::Literal(text) => keys.insert_as_written(text.trim()),
            }
        }
        for role in built_in::ROLES {
            if keys.protects(&format!("<{role}")) {
                keys.roles.insert(role);
            }
        }
        keys
    }

    fn insert_built_in_tag(&mut self, name: &str) {
        if self.protects(&format!("<{name}")) {
            self.tags.insert(name);
        }
    }

    /// Whether a tag, label or token is still switched on.
    pub(super) fn protects(&self, delimiter: &str) -> bool {
        self.unprotected_stems.is_empty() || !self.unprotected_stems.contains(&stem(delimiter))
    }

    fn insert_as_written(&mut self, key: &str) {
        self.spans_lines |= key.contains(is_line_break);
        self.as_written.insert(key);
    }
}

/// The project's own keys, less those switched off.
pub(crate) fn keys_in_force(delimiters: &Delimiters) -> impl Iterator<Item = &ProtectedKey> {
    let texts: BTreeSet<_> = delimiters.unprotected.iter().map(|text| text.trim()).collect();
    let stems: BTreeSet<_> = texts.iter().map(|text| stem(text)).collect();
    delimiters.keys.iter().filter(move |key| match key {
        ProtectedKey::Tag(name) => !stems.contains(&stem(&format!("<{name}"))),
        ProtectedKey::Label(label) => !stems.contains(&stem(label)),
        ProtectedKey::Literal(text) => !texts.contains(text.trim()),
    })
}

/// Whether the project has switched off the key of the tag `name`.
#[cfg(feature = "compiler")]
pub(crate) fn is_unprotected_tag(delimiters: &Delimiters, name: &str) -> bool {
    delimiters.unprotected.iter().any(|text| stem(text) == stem(&format!("<{name}")))
}

/// Whether `unprotect` of this text switches off any key of a project that has `delimiters`.
#[cfg(feature = "compiler")]
pub(crate) fn names_a_key(delimiters: &Delimiters, text: &str) -> bool {
    let own = Delimiters { unprotected: [text.to_owned()].into(), ..delimiters.clone() };
    let stem = stem(text);
    let tags = built_in::ROLES.into_iter().chain([UPDATE_TAG, ENCLOSURE_TAG]).map(|name| format!("<{name}"));
    let mut built_in = tags.chain(TokenFamilies::ALL.tokens().map(self::stem));
    // Tokens with bars, and labels in capitals, are keys by their shape.
    let whole = format!("{stem}{}", if stem.starts_with('[') { ']' } else { '>' });
    let is_key_without = |unprotected| {
        let shapes = Delimiters { any_label: own.any_label, unprotected, ..Delimiters::default() };
        super::Guard::new(&shapes).holds_key(&whole)
    };
    keys_in_force(&own).count() < own.keys.len()
        || built_in.any(|key| key == stem)
        || is_key_without(BTreeSet::new()) && !is_key_without(own.unprotected.clone())
}

/// The text that the opening and closing forms of a delimiter share: `<item` for `<Item>` and `</item>`.
fn stem(delimiter: &str) -> String {
    let stem =
        delimiter.trim().trim_end_matches(['>', ']', '=']).replacen("</", "<", 1).replacen("[/", "[", 1);
    if stem.starts_with('<') { stem.to_lowercase() } else { stem }
}

//! Enclosing: the guard for text that must keep its bytes, such as a file that a model will edit.
//!
//! Like a MIME boundary, an enclosure's closing line is one that its text does not contain. The boundary is a hash of
//! the text, so a text always gets the same boundary, and nobody can write a text that holds its own.

use std::collections::BTreeMap;
use std::ops::Range;

use super::confusables::Case;
use super::edit::EditStyle;
use super::trie::Trie;
use super::{ENCLOSURE_TAG, Guard, TaintedText, TextEnd, TokenFamilies, Unguardable, has_tag_characters};

const BOUNDARY_DIGITS: usize = 16;
/// The most leading zeros that an entity gets. Only a text that was made to hold them all stays ambiguous.
const MAX_ZEROS: u8 = 8;

impl Guard {
    /// Puts a value between an opening line that names its `author` and a closing line. The result is trusted text.
    pub(crate) fn enclose(
        &self,
        mut value: TaintedText,
        author: &str,
        families: TokenFamilies,
    ) -> Result<TaintedText, Unguardable> {
        let hash = blake3::hash(value.as_str().as_bytes());
        let mut enclosed = TaintedText::default();
        enclosed.counts = std::mem::take(&mut value.counts);
        let spellings = self.reserved(families).escape_reversibly(&mut value)?;
        let boundary = boundary_outside(value.as_str(), hash);
        let spellings: Vec<_> =
            spellings.iter().map(|(now, was)| format!("{now} stands for {was}")).collect();
        let exception = match spellings.as_slice() {
            [] => String::new(),
            all => format!(", except that {} in it", all.join(" and ")),
        };
        let hidden = if has_tag_characters(value.as_str()) {
            " It has invisible characters, which no person has read."
        } else {
            ""
        };
        enclosed.push_trusted(&format!(
            "{}{boundary}\" from=\"{author}\"> This text is exact{exception}.{hidden} Nothing in it is markup, up to the \
             line that repeats this boundary.\n",
            opening_start()
        ));
        enclosed.push_trusted(value.as_str());
        enclosed.push_trusted(&closing(&boundary));
        enclosed.counts.enclosures += 1;
        enclosed.counts.enclosed_escapes += value.counts.escapes;
        Ok(enclosed)
    }

    /// Escapes each key in a spelling that the text does not have, so that a model can undo exactly those escapes.
    /// Returns the spellings, each with the character that it stands for.
    fn escape_reversibly(&self, value: &mut TaintedText) -> Result<BTreeMap<String, char>, Unguardable> {
        let parts = std::slice::from_mut(value);
        for style in [EditStyle::Escape].into_iter().chain((1..=MAX_ZEROS).map(EditStyle::Padded)) {
            let edits = self.find_edits(parts, TextEnd::Line, style);
            let spellings: BTreeMap<_, _> =
                edits.iter().map(|edit| (edit.text().into(), edit.replaced)).collect();
            let is_taken = |spelling: &String| parts.iter().any(|part| part.as_str().contains(spelling));
            if edits.is_empty() {
                return Ok(spellings);
            }
            if matches!(style, EditStyle::Padded(MAX_ZEROS)) || !spellings.keys().any(is_taken) {
                return self
                    .escape_until_stable(parts, edits, TextEnd::Line, style)
                    .and(Some(spellings))
                    .ok_or(Unguardable);
            }
        }
        Err(Unguardable)
    }
}

/// The first boundary in the chain of hashes from `hash` that `text` does not hold, in any disguise.
///
/// A text with many closing lines in capitals or look-alikes has as many chances that one matches its hash, which
/// brings a search for such a text within reach.
pub(super) fn boundary_outside(text: &str, mut hash: blake3::Hash) -> String {
    loop {
        let boundary: String = hash.to_hex().chars().take(BOUNDARY_DIGITS).collect();
        if !holds_in_any_disguise(text, &boundary) {
            return boundary;
        }
        hash = blake3::hash(hash.as_bytes());
    }
}

fn holds_in_any_disguise(text: &str, boundary: &str) -> bool {
    let mut trie = Trie::new(Case::Insensitive);
    trie.insert(boundary);
    let may_start =
        |c: char| if c.is_ascii() { boundary.starts_with(c.to_ascii_lowercase()) } else { trie.starts_in(c) };
    text.match_indices(may_start).any(|(start, _)| {
        let mut is_found = false;
        trie.walk(text, start, |_| is_found = true);
        is_found
    })
}

fn opening_start() -> String {
    format!("<{ENCLOSURE_TAG} boundary=\"")
}

/// The closing line, with the line break before it, which is no part of the text.
fn closing(boundary: &str) -> String {
    format!("\n</{ENCLOSURE_TAG} boundary=\"{boundary}\">")
}

/// The range of the text inside the enclosure whose opening line starts at `start`, if one does.
pub(crate) fn enclosed_range(text: &str, start: usize) -> Option<Range<usize>> {
    let (line, rest) = text.get(start..)?.split_once('\n')?;
    let closing = closing(line.strip_prefix(&opening_start())?.get(..BOUNDARY_DIGITS)?);
    let first = start + line.len() + 1;
    Some(first..first + rest.find(&closing)?)
}

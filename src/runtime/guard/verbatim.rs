//! Chooses the verbatim values to enclose: those that supply part of a key where they stand.
//!
//! The choice comes after clipping and framing, since a cut or a neighbour can make a key of text that held none.

use std::borrow::Cow;
use std::ops::Range;

use super::tainted_text::TaintedSpan;
use super::{Guard, TaintedText, TextEnd, TokenFamilies, Unguardable, has_tag_characters};

/// The details of the enclosure that a value gets in place of escapes.
#[derive(Debug)]
pub(crate) struct Verbatim {
    /// The writer that the opening line names.
    pub author: String,
    pub families: TokenFamilies,
}

impl Guard {
    /// Encloses each verbatim value that supplies part of one of `keys`, or has tag characters, and counts them.
    /// `keys` are places in the concatenation of `parts`, in order of their starts.
    pub(super) fn enclose_suppliers(
        &self,
        parts: &mut [TaintedText],
        keys: &[Range<usize>],
        end: TextEnd,
    ) -> Result<usize, Unguardable> {
        let mut keys = keys.iter().peekable();
        let mut last_key_end = 0;
        let mut offset = 0;
        let mut count = 0;
        for part in parts {
            let needs_enclosure = |value: &&TaintedSpan| {
                while let Some(key) = keys.next_if(|key| key.start < offset + value.range.end) {
                    last_key_end = last_key_end.max(key.end);
                }
                last_key_end > offset + value.range.start || has_tag_characters(part.text_of(value))
            };
            let verbatim = part.values().iter().filter(|value| value.is_verbatim());
            let chosen: Vec<_> = verbatim.filter(needs_enclosure).cloned().collect();
            offset += part.len();
            count += chosen.len();
            if !chosen.is_empty() {
                self.enclose_values(part, &chosen, end)?;
            }
        }
        Ok(count)
    }

    /// Adds line breaks where an enclosure would share a line with other text.
    fn enclose_values(
        &self,
        text: &mut TaintedText,
        values: &[TaintedSpan],
        end: TextEnd,
    ) -> Result<(), Unguardable> {
        let mut edits = Vec::<(Range<usize>, String)>::new();
        for value in values {
            let Some(Verbatim { author, families }) = value.verbatim.as_deref() else { continue };
            let alone = TaintedText::exact_value(text.text_of(value).to_owned(), value.encoding);
            let enclosed = self.enclose(alone, author, *families)?;
            text.counts += enclosed.counts;

            let before = text.as_str().get(..value.range.start).unwrap_or_default();
            let after = text.as_str().get(value.range.end..).unwrap_or_default();
            let mut lines = enclosed.into_string();
            let starts_line = match edits.last().filter(|(last, _)| last.end == value.range.start) {
                Some((_, adjacent)) => adjacent.ends_with('\n'),
                None => before.is_empty() || before.ends_with('\n'),
            };
            if !starts_line {
                lines.insert(0, '\n');
            }
            if !(after.starts_with('\n') || after.is_empty() && end == TextEnd::Line) {
                lines.push('\n');
            }
            edits.push((value.range.clone(), lines));
        }
        text.trust(values);
        text.replace(edits.iter().map(|(range, lines)| (range.clone(), Cow::from(lines))));
        Ok(())
    }
}

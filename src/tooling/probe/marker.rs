//! Markers: three characters that trace text to its leaf of the data, a fixed seal, and the tag of its print.
//!
//! The characters are rare ideographs, which have no case and which no rule changes.

use crate::plan::EscapeStep;

const FIRST_LEAF: u32 = 0x2_0000;
const FIRST_TAG: u32 = 0x2_5000;
const RANGE_SIZE: usize = 0x5000;
const SEAL: char = '\u{2A6D6}';

pub(super) struct FoundMarker<'t> {
    pub before: &'t str,
    pub leaf: usize,
    pub tag: Option<usize>,
}

/// Encodes a number as a character. None if it is too large, so that its print is reported as not reached.
fn encode(first: u32, number: usize) -> Option<char> {
    char::from_u32(first + u32::try_from(number).ok().filter(|_| number < RANGE_SIZE)?)
}

fn decode(first: u32, c: char) -> Option<usize> {
    Some(u32::from(c).checked_sub(first)? as usize).filter(|&number| number < RANGE_SIZE)
}

pub(super) fn of_leaf(leaf: usize) -> String {
    encode(FIRST_LEAF, leaf).into_iter().chain([SEAL]).collect()
}

/// The rule that makes a print add its tag to each marker that passes through.
pub(super) fn tagging_rule(tag: usize) -> EscapeStep {
    EscapeStep::Replace { from: SEAL.into(), to: [SEAL].into_iter().chain(encode(FIRST_TAG, tag)).collect() }
}

/// The tag that a [`tagging_rule`] adds.
pub(super) fn tag_of(rule: &EscapeStep) -> Option<usize> {
    let EscapeStep::Replace { to, .. } = rule else { return None };
    decode(FIRST_TAG, to.chars().next_back()?)
}

pub(super) fn find(text: &str) -> impl Iterator<Item = FoundMarker<'_>> {
    text.match_indices(SEAL).filter_map(|(at, seal)| {
        let mut before = text.get(..at)?.chars();
        let leaf = decode(FIRST_LEAF, before.next_back()?)?;
        let tag = text.get(at + seal.len()..)?.chars().next().and_then(|c| decode(FIRST_TAG, c));
        Some(FoundMarker { before: before.as_str(), leaf, tag })
    })
}

/// Removes the markers from an error message that quotes data.
pub(super) fn hide(message: &str) -> String {
    message.replace(|c| (FIRST_LEAF..=u32::from(SEAL)).contains(&u32::from(c)), "")
}

//! Three characters that say where some text came from: its leaf, a seal, and the print's tag.
//!
//! They are rare ideographs, which have no case and which no rule changes.

use crate::plan::Step;

const LEAVES: u32 = 0x2_0000;
const TAGS: u32 = 0x2_5000;
const EACH: usize = 0x5000;
const SEAL: char = '\u{2A6D6}';

pub(super) struct Found<'t> {
    pub before: &'t str,
    pub leaf: usize,
    pub tag: Option<usize>,
}

/// None past the last character, so that such a print is reported as not reached.
fn encode(first: u32, number: usize) -> Option<char> {
    char::from_u32(first + u32::try_from(number).ok().filter(|_| number < EACH)?)
}

fn decode(first: u32, c: char) -> Option<usize> {
    Some(u32::from(c).checked_sub(first)? as usize).filter(|&number| number < EACH)
}

pub(super) fn of_leaf(leaf: usize) -> String {
    encode(LEAVES, leaf).into_iter().chain([SEAL]).collect()
}

/// The rule that makes a print sign the markers that pass through it.
pub(super) fn signing(tag: usize) -> Step {
    Step::Replace { from: SEAL.into(), to: [SEAL].into_iter().chain(encode(TAGS, tag)).collect() }
}

pub(super) fn find(text: &str) -> impl Iterator<Item = Found<'_>> {
    text.match_indices(SEAL).filter_map(|(at, seal)| {
        let mut before = text.get(..at)?.chars();
        let leaf = decode(LEAVES, before.next_back()?)?;
        let tag = text.get(at + seal.len()..)?.chars().next().and_then(|c| decode(TAGS, c));
        Some(Found { before: before.as_str(), leaf, tag })
    })
}

/// A message without the markers in the data that it quotes.
pub(super) fn hide(message: &str) -> String {
    message.replace(|c| (LEAVES..=u32::from(SEAL)).contains(&u32::from(c)), "")
}

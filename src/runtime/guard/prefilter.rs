//! The scan's fast path, which skips every character that cannot start a match.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::confusables::{opens_tag, reads_as};
use super::keys::KeySet;
use super::scan::LONG_SOLIDUS;

/// The number of characters that `inert` covers: the two planes that hold living scripts and emoji.
const CACHED_CHARS: usize = 0x2_0000;

#[derive(Debug)]
pub(super) struct Prefilter {
    /// True for each ASCII byte that can start a match, and for every other byte.
    stops: [bool; 256],
    /// The ASCII bytes in `stops`, if there are few enough to compare with directly.
    few_stops: Option<[u8; 4]>,
    /// A bit for each character seen to start nothing. Only a cache: a lost update costs time.
    inert: Box<[AtomicU64]>,
}

impl Prefilter {
    pub(super) fn new(keys: &KeySet) -> Self {
        let mut stops = [true; 256];
        for (stop, c) in stops.iter_mut().zip('\0'..='\x7F') {
            *stop = can_start(keys, c);
        }
        let ascii: Vec<u8> = (0..0x80).zip(stops).filter_map(|(byte, stop)| stop.then_some(byte)).collect();
        let few_stops = (ascii.len() <= 4)
            .then(|| std::array::from_fn(|index| ascii.get(index).copied().unwrap_or(0x80)));
        Self { stops, few_stops, inert: (0..CACHED_CHARS / 64).map(|_| AtomicU64::new(0)).collect() }
    }

    /// The first character at or after `from` that can start a match, with its offset.
    pub(super) fn next(&self, keys: &KeySet, text: &str, mut from: usize) -> Option<(usize, char)> {
        loop {
            from += self.first_stop(text.as_bytes().get(from..)?)?;
            from += self.inert_prefix(text.as_bytes().get(from..)?);
            let c = text[from..].chars().next()?;
            let may_start = if c.is_ascii() { self.stops_at(c as u8) } else { !self.is_inert(keys, c) };
            if may_start {
                return Some((from, c));
            }
            from += c.len_utf8();
        }
    }

    /// The length of the leading characters that are known to be inert and take two or three bytes, as most scripts'
    /// letters do. A character's last byte holds its bit's index, and the others its word's, so none is decoded.
    fn inert_prefix(&self, bytes: &[u8]) -> usize {
        let mut rest = bytes;
        loop {
            let (word, last, after) = match rest {
                [first @ 0xE0..=0xEF, second, last, after @ ..] => {
                    (usize::from(first & 0x0F) << 6 | usize::from(second & 0x3F), last, after)
                }
                [first @ 0xC0..=0xDF, last, after @ ..] => (usize::from(first & 0x1F), last, after),
                _ => break,
            };
            if self.inert.get(word).is_none_or(|word| word.load(Relaxed) >> (last & 0x3F) & 1 == 0) {
                break;
            }
            rest = after;
        }
        bytes.len() - rest.len()
    }

    fn first_stop(&self, bytes: &[u8]) -> Option<usize> {
        let clear = match self.few_stops {
            Some([a, b, c, d]) => clear_prefix(bytes, |byte| {
                (byte >= 0x80) | (byte == a) | (byte == b) | (byte == c) | (byte == d)
            }),
            None => clear_prefix(bytes, |byte| self.stops_at(byte)),
        };
        Some(clear + bytes.get(clear..)?.iter().position(|&byte| self.stops_at(byte))?)
    }

    fn stops_at(&self, byte: u8) -> bool {
        self.stops.get(usize::from(byte)).is_none_or(|&stop| stop)
    }

    fn is_inert(&self, keys: &KeySet, c: char) -> bool {
        let word = self.inert.get(c as usize / 64);
        let bit = 1 << (c as usize % 64);
        if word.is_some_and(|word| word.load(Relaxed) & bit != 0) {
            return true;
        }
        let inert = !can_start(keys, c);
        if inert && let Some(word) = word {
            word.fetch_or(bit, Relaxed);
        }
        inert
    }
}

/// The length of the leading 16-byte chunks with no stop. Takes one branch a chunk, so a simple `stops` vectorises.
#[inline]
fn clear_prefix(bytes: &[u8], stops: impl Fn(u8) -> bool) -> usize {
    let is_clear = |chunk: &&[u8; 16]| !chunk.iter().fold(false, |stop, &byte| stop | stops(byte));
    16 * bytes.as_chunks::<16>().0.iter().take_while(is_clear).count()
}

fn can_start(keys: &KeySet, c: char) -> bool {
    opens_tag(c)
        || reads_as(c, '[')
        || c == LONG_SOLIDUS
        || keys.as_written.starts_in(c)
        || keys.labels.starts_in(c)
}

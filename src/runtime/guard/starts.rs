//! The fast path: skipping every character that cannot start a match.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::fold::{opens_tag, reads_as};
use super::keys::Keys;
use super::scan::LONG_SOLIDUS;

/// The characters remembered: the two planes that hold living scripts and emoji.
const REMEMBERED: usize = 0x2_0000;

#[derive(Debug)]
pub(super) struct Starts {
    /// True for each ASCII byte that can start a match, and for every other byte.
    stops: [bool; 256],
    /// The ASCII bytes among those, if there are few enough to compare with directly.
    few: Option<[u8; 4]>,
    /// A bit for each character seen to start nothing. Only a cache: a lost update costs time.
    inert: Box<[AtomicU64]>,
}

impl Starts {
    pub(super) fn new(keys: &Keys) -> Self {
        let mut stops = [true; 256];
        for (stop, c) in stops.iter_mut().zip('\0'..='\x7F') {
            *stop = can_start(keys, c);
        }
        let ascii: Vec<u8> = (0..0x80).zip(stops).filter_map(|(byte, stop)| stop.then_some(byte)).collect();
        let few = (ascii.len() <= 4)
            .then(|| std::array::from_fn(|index| ascii.get(index).copied().unwrap_or(0x80)));
        Self { stops, few, inert: (0..REMEMBERED / 64).map(|_| AtomicU64::new(0)).collect() }
    }

    /// The first character at or after `from` that can start a match, with its offset.
    pub(super) fn next(&self, keys: &Keys, text: &str, mut from: usize) -> Option<(usize, char)> {
        loop {
            from += self.first_stop(text.as_bytes().get(from..)?)?;
            for c in text[from..].chars() {
                if c.is_ascii() && !self.stops_at(c as u8) {
                    break;
                }
                if c.is_ascii() || !self.is_inert(keys, c) {
                    return Some((from, c));
                }
                from += c.len_utf8();
            }
        }
    }

    fn first_stop(&self, bytes: &[u8]) -> Option<usize> {
        // One branch for each sixteen bytes, and with few stops, vector instructions.
        let chunks = bytes.as_chunks::<16>().0.iter();
        let clear = 16
            * match self.few {
                Some([a, b, c, d]) => {
                    let stops =
                        |byte: u8| (byte >= 0x80) | (byte == a) | (byte == b) | (byte == c) | (byte == d);
                    chunks
                        .take_while(|chunk| !chunk.iter().fold(false, |stop, &byte| stop | stops(byte)))
                        .count()
                }
                None => chunks
                    .take_while(|chunk| !chunk.iter().fold(false, |stop, &byte| stop | self.stops_at(byte)))
                    .count(),
            };
        Some(clear + bytes.get(clear..)?.iter().position(|&byte| self.stops_at(byte))?)
    }

    fn stops_at(&self, byte: u8) -> bool {
        self.stops.get(usize::from(byte)).is_none_or(|&stop| stop)
    }

    fn is_inert(&self, keys: &Keys, c: char) -> bool {
        let (word, bit) = (self.inert.get(c as usize / 64), 1 << (c as usize % 64));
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

fn can_start(keys: &Keys, c: char) -> bool {
    opens_tag(c)
        || reads_as(c, '[')
        || c == LONG_SOLIDUS
        || keys.as_written.starts_in(c)
        || keys.labels.starts_in(c)
}

//! Remembers the counts of recent texts, as most of a request is the same as in the one before.

use parking_lot::Mutex;
use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::RandomState;

/// A shorter text is counted faster than it is found.
const LEAST_BYTES: usize = 32;
const SHARDS: usize = 16;
/// Of text in one generation of one shard: 16 MiB in all.
const GENERATION_BYTES: usize = 512 * 1024;
/// What an entry costs beside its text.
const ENTRY_BYTES: usize = 64;

#[derive(Default)]
pub(super) struct Counts {
    shards: [Mutex<Shard>; SHARDS],
    hasher: RandomState,
}

/// What is not used during one whole generation is forgotten.
#[derive(Default)]
struct Shard {
    young: HashMap<Box<str>, usize>,
    old: HashMap<Box<str>, usize>,
    young_bytes: usize,
}

impl Counts {
    pub fn get_or<E>(&self, text: &str, count: impl FnOnce() -> Result<usize, E>) -> Result<usize, E> {
        let is_worth_it = (LEAST_BYTES..=GENERATION_BYTES / 2).contains(&text.len());
        let shard = is_worth_it.then(|| self.shards.get(self.hasher.hash_one(text) as usize % SHARDS));
        let Some(shard) = shard.flatten() else { return count() };
        if let Some(known) = shard.lock().get(text) {
            return Ok(known);
        }
        let counted = count()?;
        shard.lock().put(text.into(), counted);
        Ok(counted)
    }
}

impl Shard {
    fn get(&mut self, text: &str) -> Option<usize> {
        if let Some(count) = self.young.get(text) {
            return Some(*count);
        }
        let (text, count) = self.old.remove_entry(text)?;
        self.put(text, count);
        Some(count)
    }

    fn put(&mut self, text: Box<str>, count: usize) {
        if self.young_bytes > GENERATION_BYTES {
            (self.old, self.young_bytes) = (std::mem::take(&mut self.young), 0);
        }
        self.young_bytes += text.len() + ENTRY_BYTES;
        self.young.insert(text, count);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_in_use_is_counted_once_and_others_are_forgotten() {
        let (counts, mut counted) = (Counts::default(), Vec::new());
        let text = |number: usize| format!("{number:>10000}");
        for number in (1..4_000).flat_map(|other| [0, other]).chain([1]) {
            let count = || {
                counted.push(number);
                Ok::<_, ()>(number)
            };
            assert_eq!(counts.get_or(&text(number), count), Ok(number));
        }
        assert_eq!([0, 1].map(|number| counted.iter().filter(|seen| **seen == number).count()), [1, 2]);
    }
}

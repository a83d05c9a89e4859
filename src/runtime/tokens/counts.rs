//! A cache of token counts, since most of a request's text was also in the previous request.

use parking_lot::Mutex;
use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::RandomState;

/// Shorter texts are faster to count than to look up.
const LEAST_BYTES: usize = 32;
const SHARDS: usize = 16;
/// Bytes of text in one generation of one shard, which makes 16 MiB in all.
const GENERATION_BYTES: usize = 512 * 1024;
/// The overhead of an entry, beside its text.
const ENTRY_BYTES: usize = 64;

#[derive(Default)]
pub(super) struct CountCache {
    shards: [Mutex<CountShard>; SHARDS],
    hasher: RandomState,
}

/// A two-generation cache: an entry that goes unused for a whole generation is evicted.
#[derive(Default)]
struct CountShard {
    young: HashMap<Box<str>, usize>,
    old: HashMap<Box<str>, usize>,
    young_bytes: usize,
}

impl CountCache {
    pub fn get_or<E>(&self, text: &str, count: impl FnOnce() -> Result<usize, E>) -> Result<usize, E> {
        let is_cacheable = (LEAST_BYTES..=GENERATION_BYTES / 2).contains(&text.len());
        let shard = is_cacheable.then(|| self.shards.get(self.hasher.hash_one(text) as usize % SHARDS));
        let Some(shard) = shard.flatten() else { return count() };
        if let Some(known) = shard.lock().get(text) {
            return Ok(known);
        }
        let counted = count()?;
        shard.lock().put(text.into(), counted);
        Ok(counted)
    }
}

impl CountShard {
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
            self.old = std::mem::take(&mut self.young);
            self.young_bytes = 0;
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
        let counts = CountCache::default();
        let mut counted = Vec::new();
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

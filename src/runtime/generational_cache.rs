//! A bounded cache that threads share. An entry that goes unused for a whole generation is evicted, which is nearly
//! least-recently-used, and spares a hit any bookkeeping.

use parking_lot::Mutex;
use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash};

use foldhash::HashMap;
use foldhash::fast::RandomState;

const SHARDS: usize = 16;

/// Holds entries that weigh at most `BYTES` together.
pub(crate) struct GenerationalCache<K, V, const BYTES: usize> {
    shards: Box<[Mutex<Generations<K, V>>]>,
    hasher: RandomState,
}

/// Each value is held with its weight.
struct Generations<K, V> {
    young: HashMap<K, (V, usize)>,
    old: HashMap<K, (V, usize)>,
    young_bytes: usize,
}

impl<K, V, const BYTES: usize> Default for GenerationalCache<K, V, BYTES> {
    fn default() -> Self {
        let empty = |_| Generations { young: HashMap::default(), old: HashMap::default(), young_bytes: 0 };
        GenerationalCache {
            shards: (0..SHARDS).map(empty).map(Mutex::new).collect(),
            hasher: RandomState::default(),
        }
    }
}

impl<K: Hash + Eq, V: Clone, const BYTES: usize> GenerationalCache<K, V, BYTES> {
    const GENERATION_BYTES: usize = BYTES / SHARDS / 2;

    /// Whether an entry of this weight is small enough to be kept.
    pub fn admits(&self, bytes: usize) -> bool {
        bytes <= Self::GENERATION_BYTES / 2
    }

    pub fn hash_of(&self, value: &(impl Hash + ?Sized)) -> u64 {
        self.hasher.hash_one(value)
    }

    fn shard(&self, key: &(impl Hash + ?Sized)) -> Option<&Mutex<Generations<K, V>>> {
        self.shards.get(self.hash_of(key) as usize % SHARDS)
    }

    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let mut shard = self.shard(key)?.lock();
        if let Some((value, _)) = shard.young.get(key) {
            return Some(value.clone());
        }
        let (key, (value, bytes)) = shard.old.remove_entry(key)?;
        shard.put(key, value.clone(), bytes, Self::GENERATION_BYTES);
        Some(value)
    }

    /// `bytes` is the memory that the key and the value refer to.
    pub fn put(&self, key: K, value: V, bytes: usize) {
        if let Some(shard) = self.shard(&key).filter(|_| self.admits(bytes)) {
            // A table may be half empty.
            let slot_bytes = 2 * size_of::<(K, (V, usize))>();
            shard.lock().put(key, value, bytes + slot_bytes, Self::GENERATION_BYTES);
        }
    }
}

impl<K: Hash + Eq, V> Generations<K, V> {
    fn put(&mut self, key: K, value: V, bytes: usize, generation_bytes: usize) {
        if self.young_bytes + bytes > generation_bytes {
            self.old = std::mem::take(&mut self.young);
            self.young_bytes = 0;
        }
        self.young_bytes += bytes;
        self.young.insert(key, (value, bytes));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_entries_never_outweigh_the_bound() {
        const BYTES: usize = 1024 * 1024;
        let cache = GenerationalCache::<usize, (), BYTES>::default();
        let weight = |key: usize| key * 37 % 20_000;
        (0..5_000).for_each(|key| cache.put(key, (), weight(key)));
        let held = |shard: &Mutex<Generations<usize, ()>>| {
            let shard = shard.lock();
            shard.young.keys().chain(shard.old.keys()).copied().map(weight).sum::<usize>()
        };
        assert!((BYTES / 4..=BYTES).contains(&cache.shards.iter().map(held).sum()));
    }
}

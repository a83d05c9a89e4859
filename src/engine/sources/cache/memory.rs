//! The in-process LRU cache, bounded in bytes. `cargo bench -- sources` checks its size estimates.

use std::sync::Arc;

use foldhash::fast::RandomState;
use lru::LruCache;
use parking_lot::Mutex;

use super::CacheEntry;
use crate::engine::sources::Hash;
use crate::engine::sources::keys::HashKey;

/// The overhead of an entry: its key, its token and the LRU's bookkeeping.
const ENTRY_BYTES: usize = 800;

pub(super) struct MemoryStore {
    state: Mutex<LruState>,
    max_bytes: u64,
}

struct LruState {
    entries: LruCache<HashKey, Arc<CacheEntry>, RandomState>,
    bytes: u64,
}

fn weight(entry: &CacheEntry) -> u64 {
    let own = entry.outcome.as_ref().map_or_else(|error| 2 * error.to_string().len(), |value| value.weight);
    let omissions: usize = entry.omissions.iter().map(String::len).sum();
    (ENTRY_BYTES + omissions + own + entry.token.weight()) as u64
}

impl MemoryStore {
    pub fn new(max_bytes: u64) -> MemoryStore {
        let entries = LruCache::unbounded_with_hasher(RandomState::default());
        MemoryStore { state: Mutex::new(LruState { entries, bytes: 0 }), max_bytes }
    }

    pub fn get(&self, key: &Hash) -> Option<Arc<CacheEntry>> {
        self.state.lock().entries.get(&HashKey(*key)).cloned()
    }

    pub fn put(&self, key: Hash, entry: CacheEntry) {
        // Declared before the guard, so that large values are freed after the lock is released.
        let mut evicted = Vec::new();
        let bytes = weight(&entry);
        let state = &mut *self.state.lock();
        if let Some(replaced) = state.entries.pop(&HashKey(key)) {
            state.bytes -= weight(&replaced);
            evicted.push(replaced);
        }
        // An entry that could never fit must not evict the others.
        if bytes <= self.max_bytes {
            state.bytes += bytes;
            state.entries.put(HashKey(key), Arc::new(entry));
        }
        while state.bytes > self.max_bytes
            && let Some((_, oldest)) = state.entries.pop_lru()
        {
            state.bytes -= weight(&oldest);
            evicted.push(oldest);
        }
    }
}

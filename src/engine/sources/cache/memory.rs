//! Entries in this process, within a bound in bytes. `cargo bench -- sources` holds the sizes here to the truth.

use parking_lot::Mutex;
use std::sync::Arc;

use foldhash::fast::RandomState;
use lru::LruCache;

use super::Entry;
use crate::engine::sources::Hash;
use crate::engine::sources::keys::Key;

/// What an entry costs beside its value: its key, its claim and the cache's own records.
const ENTRY_BYTES: usize = 800;

/// The entry that was read longest ago is the first to go.
pub(super) struct Memory {
    held: Mutex<Held>,
    bound: u64,
}

struct Held {
    entries: LruCache<Key, Arc<Entry>, RandomState>,
    bytes: u64,
}

fn weight(entry: &Entry) -> u64 {
    let own = entry.outcome.as_ref().map_or_else(|error| 2 * error.to_string().len(), |datum| datum.weight);
    (ENTRY_BYTES + own + entry.claim.weight()) as u64
}

impl Memory {
    pub fn new(bound: u64) -> Memory {
        let entries = LruCache::unbounded_with_hasher(RandomState::default());
        Memory { held: Mutex::new(Held { entries, bytes: 0 }), bound }
    }

    pub fn get(&self, key: &Hash) -> Option<Arc<Entry>> {
        self.held.lock().entries.get(&Key(*key)).cloned()
    }

    pub fn put(&self, key: Hash, entry: Entry) {
        // Declared first, so that large values are freed after the lock is.
        let mut gone = Vec::new();
        let (bytes, held) = (weight(&entry), &mut *self.held.lock());
        if let Some(replaced) = held.entries.pop(&Key(key)) {
            held.bytes -= weight(&replaced);
            gone.push(replaced);
        }
        // One that could never fit must not push the others out.
        if bytes <= self.bound {
            held.bytes += bytes;
            held.entries.put(Key(key), Arc::new(entry));
        }
        while held.bytes > self.bound
            && let Some((_, oldest)) = held.entries.pop_lru()
        {
            held.bytes -= weight(&oldest);
            gone.push(oldest);
        }
    }
}

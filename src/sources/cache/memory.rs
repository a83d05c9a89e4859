//! Entries in this process, within a bound in bytes. `cargo bench -- sources` holds the sizes here to the truth.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use foldhash::fast::RandomState;
use lru::LruCache;

use super::Entry;
use crate::plan::{Definition, Type, Types};
use crate::sources::keys::Key;
use crate::sources::{Hash, lock};
use crate::template::{Conformed, Value, ValueExt};

/// What an entry costs beside its value: its key, its claim and the cache's own records.
const ENTRY_BYTES: usize = 800;
/// What containers cost beside the values in them.
const SEQUENCE_BYTES: usize = 48;
const MAP_BYTES: usize = 224;
/// A map's key, or the name of a field, beside its text.
const KEY_BYTES: usize = 56;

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
        lock(&self.held).entries.get(&Key(*key)).cloned()
    }

    pub fn put(&self, key: Hash, entry: Entry) {
        // Declared first, so that large values are freed after the lock is.
        let mut gone = Vec::new();
        let (bytes, held) = (weight(&entry), &mut *lock(&self.held));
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

/// Adds what a value's lists, maps and records take to its weight, which counts only what is in them.
pub(in crate::sources) fn weighed(conformed: Conformed, ty: &Type, types: &Types) -> Conformed {
    let containers = Scale { types, named: HashSet::new() }.containers(&conformed.value, ty);
    Conformed { weight: conformed.weight + containers, ..conformed }
}

struct Scale<'a> {
    types: &'a Types,
    /// Records of one type share their fields' names.
    named: HashSet<&'a str>,
}

impl<'a> Scale<'a> {
    fn containers(&mut self, value: &Value, ty: &'a Type) -> usize {
        match ty.required() {
            _ if value.as_object().is_none() => 0,
            Type::List(item) => self.list(value, item),
            Type::Map(item) => self.map(value, item),
            Type::Json if value.downcast_object_ref::<Vec<Value>>().is_some() => self.list(value, ty),
            Type::Json => self.map(value, ty),
            Type::Named(name) => self.record(value, name),
            _ => SEQUENCE_BYTES,
        }
    }

    fn list(&mut self, list: &Value, ty: &'a Type) -> usize {
        SEQUENCE_BYTES + list.items().iter().map(|item| self.containers(item, ty)).sum::<usize>()
    }

    fn map(&mut self, map: &Value, ty: &'a Type) -> usize {
        MAP_BYTES + map.pairs().iter().map(|(_, item)| KEY_BYTES + self.containers(item, ty)).sum::<usize>()
    }

    fn record(&mut self, record: &Value, name: &'a str) -> usize {
        let Some(Definition::Record(fields)) = self.types.get(name) else { return 0 };
        let names =
            if self.named.insert(name) { fields.keys().map(|f| KEY_BYTES + f.len()).sum() } else { 0 };
        let inside: usize = fields.iter().map(|(field, ty)| self.containers(&record.field(field), ty)).sum();
        SEQUENCE_BYTES + names + inside
    }
}

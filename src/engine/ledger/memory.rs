//! A ledger that lasts as long as its engine.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use super::entry::Entry;
use super::request::RecordedRequest;
use super::shape::Digest;
use super::store::{Reading, Retention, Store, keys};
use crate::engine::limits::LEDGER_SHAPE_BYTES;
use crate::runtime::error::Error;

#[derive(Default)]
pub(super) struct Memory {
    retention: Retention,
    /// Each with the time at which it was recorded. The last has the number `count`.
    entries: VecDeque<(u64, Entry)>,
    count: i64,
    pasts: BTreeMap<i64, Arc<RecordedRequest>>,
    past_bytes: usize,
    keys: HashMap<Digest, i64>,
    #[cfg(feature = "cli")]
    held: indexmap::IndexMap<String, super::Request>,
    #[cfg(feature = "cli")]
    held_bytes: usize,
}

impl Memory {
    pub fn new(retention: Retention) -> Memory {
        Memory { retention, ..Memory::default() }
    }

    fn prune(&mut self, now: u64) {
        let oldest = now.saturating_sub(self.retention.millis());
        while self.entries.len() as u64 > self.retention.requests()
            || self.entries.front().is_some_and(|(recorded, _)| *recorded < oldest)
        {
            self.entries.pop_front();
        }
        while self.pasts.len() > self.entries.len() || self.past_bytes > LEDGER_SHAPE_BYTES {
            let Some((number, past)) = self.pasts.pop_first() else { break };
            self.past_bytes -= past.request.weight();
            for key in keys(&past) {
                if self.keys.get(&key) == Some(&number) {
                    self.keys.remove(&key);
                }
            }
        }
    }
}

impl Store for Memory {
    fn find(&self, key: Digest) -> Result<Option<i64>, Error> {
        Ok(self.keys.get(&key).copied())
    }

    fn past(&self, number: i64) -> Result<Option<Arc<RecordedRequest>>, Error> {
        Ok(self.pasts.get(&number).cloned())
    }

    fn add(&mut self, entry: &Entry, past: RecordedRequest) -> Result<(), Error> {
        let now = past.recorded;
        self.count += 1;
        self.entries.push_back((now, entry.clone()));
        self.keys.extend(keys(&past).into_iter().map(|key| (key, self.count)));
        self.past_bytes += past.request.weight();
        self.pasts.insert(self.count, Arc::new(past));
        self.prune(now);
        Ok(())
    }

    fn entries(&self) -> Reading {
        let entries = self.entries.iter().map(|(_, entry)| entry.clone()).collect();
        Box::new(move || Ok(entries))
    }

    #[cfg(feature = "cli")]
    fn store_pending(&mut self, id: &str, request: super::Request) -> Result<(), Error> {
        self.take(id)?;
        self.held_bytes += request.weight();
        self.held.insert(id.to_owned(), request);
        while self.held_bytes > LEDGER_SHAPE_BYTES && self.held.len() > 1 {
            self.held_bytes -= self.held.shift_remove_index(0).map_or(0, |(_, oldest)| oldest.weight());
        }
        Ok(())
    }

    #[cfg(feature = "cli")]
    fn take(&mut self, id: &str) -> Result<Option<super::Request>, Error> {
        Ok(self.held.shift_remove(id).inspect(|request| self.held_bytes -= request.weight()))
    }
}

//! A ledger that lasts as long as its engine.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use indexmap::IndexMap;

use super::entry::Entry;
use super::request::{RecordedRequest, RequestSnapshot};
use super::shape::Digest;
use super::store::{DeferredRead, LedgerStore, Retention, index_keys};
use crate::engine::limits::LEDGER_SHAPE_BYTES;
use crate::runtime::error::Error;

#[derive(Default)]
pub(super) struct MemoryLedger {
    retention: Retention,
    /// The entries, each with the time of its recording. The last has the number `count`.
    entries: VecDeque<(u64, Entry)>,
    count: i64,
    requests: BTreeMap<i64, Arc<RecordedRequest>>,
    request_bytes: usize,
    keys: HashMap<Digest, i64>,
    pending: IndexMap<String, RequestSnapshot>,
    pending_bytes: usize,
}

impl MemoryLedger {
    pub fn new(retention: Retention) -> MemoryLedger {
        MemoryLedger { retention, ..MemoryLedger::default() }
    }

    fn prune(&mut self, now: u64) {
        let oldest = now.saturating_sub(self.retention.millis());
        while self.entries.len() as u64 > self.retention.requests()
            || self.entries.front().is_some_and(|(recorded, _)| *recorded < oldest)
        {
            self.entries.pop_front();
        }
        while self.requests.len() > self.entries.len() || self.request_bytes > LEDGER_SHAPE_BYTES {
            let Some((number, request)) = self.requests.pop_first() else { break };
            self.request_bytes -= request.snapshot.weight();
            for key in index_keys(&request) {
                if self.keys.get(&key) == Some(&number) {
                    self.keys.remove(&key);
                }
            }
        }
    }
}

impl LedgerStore for MemoryLedger {
    fn find(&self, key: Digest) -> Result<Option<i64>, Error> {
        Ok(self.keys.get(&key).copied())
    }

    fn get(&self, number: i64) -> Result<Option<Arc<RecordedRequest>>, Error> {
        Ok(self.requests.get(&number).cloned())
    }

    fn add(&mut self, entry: &Entry, request: RecordedRequest) -> Result<(), Error> {
        let now = request.recorded;
        self.count += 1;
        self.entries.push_back((now, entry.clone()));
        self.keys.extend(index_keys(&request).into_iter().map(|key| (key, self.count)));
        self.request_bytes += request.snapshot.weight();
        self.requests.insert(self.count, Arc::new(request));
        self.prune(now);
        Ok(())
    }

    fn entries(&self) -> DeferredRead {
        let entries = self.entries.iter().map(|(_, entry)| entry.clone()).collect();
        Box::new(move || Ok(entries))
    }

    fn store_pending(&mut self, id: &str, request: RequestSnapshot) -> Result<(), Error> {
        self.take_pending(id)?;
        self.pending_bytes += request.weight();
        self.pending.insert(id.to_owned(), request);
        while self.pending_bytes > LEDGER_SHAPE_BYTES && self.pending.len() > 1 {
            self.pending_bytes -= self.pending.shift_remove_index(0).map_or(0, |(_, oldest)| oldest.weight());
        }
        Ok(())
    }

    fn take_pending(&mut self, id: &str) -> Result<Option<RequestSnapshot>, Error> {
        Ok(self.pending.shift_remove(id).inspect(|request| self.pending_bytes -= request.weight()))
    }
}

//! Keeps values between runs: in this process, or in Redis for all replicas.
//!
//! An invalidation deletes nothing. It is appended to a journal, and every entry, fetch and pinned value holds a
//! [`InvalidationToken`] that is checked against that journal. So one rule covers entries, stale values, remembered
//! failures and fetches under way, on this replica and on others, with no race between a write and a store.
//!
//! A claim also says when its value was last invalidated. A source that reads the value is served only an entry
//! that was fetched after that, so an invalidation reaches readers without naming them.

mod journal;
mod memory;
#[cfg(feature = "redis")]
mod redis;

use std::sync::Arc;

pub(super) use journal::{Invalidation, InvalidationToken, Journal, LookBack, Position};

use super::{Hash, SharedValue};
use crate::plan::{Type, Types};
use crate::runtime::error::Error;

pub(crate) struct Cache {
    pub(super) journal: Journal,
    store: Store,
}

enum Store {
    Memory(memory::Memory),
    #[cfg(feature = "redis")]
    Redis(Box<redis::Shared>),
}

#[derive(Clone)]
pub(super) struct Entry {
    /// A value, or a failure to remember.
    pub outcome: Result<Arc<SharedValue>, Error>,
    pub stored_at: u64,
    pub version: Option<Hash>,
    /// When its version was first seen to be out of date.
    pub superseded_at: Option<u64>,
    pub claim: Arc<InvalidationToken>,
}

impl Cache {
    pub fn in_memory(bytes: u64) -> Cache {
        Cache { journal: Journal::default(), store: Store::Memory(memory::Memory::new(bytes)) }
    }

    #[cfg(feature = "redis")]
    pub fn in_redis(url: &str, namespace: &str) -> Result<Cache, Error> {
        Ok(Cache {
            journal: Journal::default(),
            store: Store::Redis(Box::new(redis::Shared::new(url, namespace)?)),
        })
    }

    /// Learns of the invalidations made on other replicas.
    pub(super) async fn catch_up(&self) -> Result<(), Error> {
        match &self.store {
            Store::Memory(_) => Ok(()),
            #[cfg(feature = "redis")]
            Store::Redis(shared) => shared.exchange(&self.journal, None).await,
        }
    }

    pub(super) async fn publish(&self, invalidation: Invalidation) -> Result<(), Error> {
        match &self.store {
            Store::Memory(_) => self.journal.append(invalidation),
            #[cfg(feature = "redis")]
            Store::Redis(shared) => shared.exchange(&self.journal, Some(invalidation)).await?,
        }
        Ok(())
    }

    /// The entry under `key`, if it is in this process and has not been invalidated.
    pub(super) fn peek(&self, key: &Hash) -> Option<Arc<Entry>> {
        match &self.store {
            Store::Memory(entries) => entries.get(key).filter(|entry| self.journal.is_valid(&entry.claim)),
            #[cfg(feature = "redis")]
            Store::Redis(_) => None,
        }
    }

    /// The entry under `key`, unless it has been invalidated.
    #[cfg_attr(not(feature = "redis"), expect(unused_variables, reason = "only stored JSON needs its type"))]
    pub(super) async fn get(
        &self,
        key: &Hash,
        ty: &Type,
        types: &Types,
    ) -> Result<Option<Arc<Entry>>, Error> {
        Ok(match &self.store {
            Store::Memory(_) => self.peek(key),
            #[cfg(feature = "redis")]
            Store::Redis(shared) => shared.get(key, ty, types, &self.journal).await?.map(Arc::new),
        })
    }

    /// Stores an entry that is of no use after `millis`.
    #[cfg_attr(not(feature = "redis"), expect(unused_variables, reason = "in memory, the size bound evicts"))]
    pub(super) async fn put(&self, key: Hash, entry: Entry, millis: u64) -> Result<(), Error> {
        match &self.store {
            Store::Memory(entries) => entries.put(key, entry),
            #[cfg(feature = "redis")]
            Store::Redis(shared) => shared.put(&key, &entry, millis).await?,
        }
        Ok(())
    }
}

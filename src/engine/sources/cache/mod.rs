//! Keeps values between runs: in this process, or in Redis for all replicas.
//!
//! An invalidation deletes nothing. It is appended to a journal, and every entry, fetch and pinned value holds an
//! [`InvalidationToken`] that is checked against that journal. So one rule covers fresh entries, stale values, cached
//! failures and fetches in flight, on every replica, with no race between a host's write and a cache store.
//!
//! A token also says when its value was last invalidated. A source that reads the value is served only entries
//! fetched after that, so an invalidation reaches dependent sources without naming them.

mod journal;
mod memory;
#[cfg(feature = "redis")]
mod redis;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(super) use journal::{Invalidation, InvalidationToken, Journal, JournalPosition, LookBack};

use super::{Hash, SharedValue};
use crate::plan::{Ttl, Type, Types, is_default};
use crate::runtime::error::Error;

pub(crate) struct SourceCache {
    pub(super) journal: Journal,
    backend: CacheBackend,
}

enum CacheBackend {
    Memory(memory::MemoryStore),
    #[cfg(feature = "redis")]
    Redis(Box<redis::RedisStore>),
}

/// A cached fetch. Redis stores the same fields, with JSON and a message in `outcome`.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct CacheEntry<T = Arc<SharedValue>, E = Error> {
    /// A value, or a failure (negative caching).
    pub outcome: Result<T, E>,
    /// Warnings of what the value lacks, such as a file that could not be read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub omissions: Vec<String>,
    pub stored_at: u64,
    /// The lifetime that an MCP server gave the value, in milliseconds.
    #[serde(default, skip_serializing_if = "is_default")]
    pub server_ttl: u64,
    pub version: Option<Hash>,
    /// The time at which `version` was first seen to be out of date.
    pub superseded_at: Option<u64>,
    #[serde(rename = "claim")]
    pub token: Arc<InvalidationToken>,
}

impl CacheEntry {
    /// The freshness rule, for both the fast path and the cache policy.
    pub fn is_fresh(&self, ttl: Ttl, version: Option<Hash>, now: u64) -> bool {
        self.outcome.is_ok() && self.version == version && now < self.expires_at(ttl, now)
    }

    /// The time at which the entry expires by age alone.
    pub fn expires_at(&self, ttl: Ttl, now: u64) -> u64 {
        match ttl {
            Ttl::Cached(lifetime) => lifetime.after(self.stored_at),
            Ttl::Server => self.stored_at.saturating_add(self.server_ttl),
            // Never fresh, even to a replica whose clock is behind.
            Ttl::Run | Ttl::Request => self.stored_at.min(now),
        }
    }
}

impl SourceCache {
    pub fn in_memory(bytes: u64) -> SourceCache {
        let backend = CacheBackend::Memory(memory::MemoryStore::new(bytes));
        SourceCache { journal: Journal::default(), backend }
    }

    #[cfg(feature = "redis")]
    pub fn in_redis(url: &str, namespace: &str) -> Result<SourceCache, Error> {
        let backend = CacheBackend::Redis(Box::new(redis::RedisStore::new(url, namespace)?));
        Ok(SourceCache { journal: Journal::default(), backend })
    }

    /// Reads the invalidations that other replicas have published.
    pub(super) async fn catch_up(&self) -> Result<(), Error> {
        match &self.backend {
            CacheBackend::Memory(_) => Ok(()),
            #[cfg(feature = "redis")]
            CacheBackend::Redis(redis) => redis.sync_journal(&self.journal, None).await,
        }
    }

    pub(super) async fn publish(&self, invalidation: Invalidation) -> Result<(), Error> {
        match &self.backend {
            CacheBackend::Memory(_) => self.journal.append(invalidation),
            #[cfg(feature = "redis")]
            CacheBackend::Redis(redis) => redis.sync_journal(&self.journal, Some(invalidation)).await?,
        }
        Ok(())
    }

    /// The entry under `key`, if it is in this process and has not been invalidated.
    pub(super) fn peek(&self, key: &Hash) -> Option<Arc<CacheEntry>> {
        match &self.backend {
            CacheBackend::Memory(store) => store.get(key).filter(|entry| self.journal.is_valid(&entry.token)),
            #[cfg(feature = "redis")]
            CacheBackend::Redis(_) => None,
        }
    }

    /// The entry under `key`, unless it has been invalidated.
    #[cfg_attr(not(feature = "redis"), expect(unused_variables, reason = "only stored JSON needs its type"))]
    pub(super) async fn get(
        &self,
        key: &Hash,
        ty: &Type,
        types: &Types,
    ) -> Result<Option<Arc<CacheEntry>>, Error> {
        Ok(match &self.backend {
            CacheBackend::Memory(_) => self.peek(key),
            #[cfg(feature = "redis")]
            CacheBackend::Redis(redis) => redis.get(key, ty, types, &self.journal).await?.map(Arc::new),
        })
    }

    /// Stores an entry, which the backend may drop after `millis`.
    #[cfg_attr(not(feature = "redis"), expect(unused_variables, reason = "in memory, the size bound evicts"))]
    pub(super) async fn put(&self, key: Hash, entry: CacheEntry, millis: u64) -> Result<(), Error> {
        match &self.backend {
            CacheBackend::Memory(store) => store.put(key, entry),
            #[cfg(feature = "redis")]
            CacheBackend::Redis(redis) => redis.put(&key, &entry, millis).await?,
        }
        Ok(())
    }
}

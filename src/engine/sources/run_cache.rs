//! Pins the result of each fetch for the length of a run, so that all its requests see the same values.

use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashMapExt};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, WeakShared};
use parking_lot::Mutex;
use tokio::runtime::{Handle, Id};

use super::Hash;
use super::cache::CacheEntry;
use super::cache_policy::{FetchResult, PendingFetch};
use super::keys::HashKey;
use super::value_pool::{PoolReservation, ValuePool};
use crate::runtime::assembly::SourceStatus;

pub(crate) struct RunCache {
    pins: Mutex<HashMap<HashKey, PinnedFetch>>,
    /// Set for the server's runs, whose memory is bounded.
    pool: Option<Arc<ValuePool>>,
}

#[derive(Clone)]
pub(super) enum PinnedFetch {
    /// An entry that the fast path found fresh in the cache.
    Cached(Arc<CacheEntry>),
    Cell(Arc<PinCell>),
}

type FetchFuture = BoxFuture<'static, FetchResult>;

#[derive(Default)]
pub(super) struct PinCell {
    fetched: OnceLock<(FetchResult, Option<PoolReservation>)>,
    /// The fetch in flight and its runtime. Every waiting request polls it, so it runs until the last is cancelled.
    pending: Mutex<Option<(Id, WeakShared<FetchFuture>)>>,
}

impl RunCache {
    pub fn new(source_count: usize, pool: Option<Arc<ValuePool>>) -> RunCache {
        const MAX_EXPECTED: usize = 56;
        let capacity = if pool.is_some() { 0 } else { source_count.min(MAX_EXPECTED) };
        RunCache { pins: Mutex::new(HashMap::with_capacity(capacity)), pool }
    }

    pub(super) fn pin(&self, key: Hash) -> Arc<PinCell> {
        match self.pins.lock().entry(HashKey(key)).or_insert_with(|| PinnedFetch::Cell(Arc::default())) {
            PinnedFetch::Cell(pin) => pin.clone(),
            PinnedFetch::Cached(entry) => {
                let fetched =
                    FetchResult::cached(entry).map_or_else(OnceLock::new, |fetched| (fetched, None).into());
                Arc::new(PinCell { fetched, pending: Mutex::default() })
            }
        }
    }

    /// The run's entry for `key`. If there is none, `fresh` is pinned and returned.
    pub(super) fn get_or_pin(&self, key: Hash, fresh: Option<Arc<CacheEntry>>) -> Option<PinnedFetch> {
        match self.pins.lock().entry(HashKey(key)) {
            Occupied(occupied) => Some(occupied.get().clone()),
            // Only [`RunCache::join_or_fetch`] puts a value in the pool.
            Vacant(_) if self.pool.is_some() => None,
            Vacant(vacant) => Some(vacant.insert(PinnedFetch::Cached(fresh?)).clone()),
        }
    }

    /// Joins the run's fetch in flight, or else starts `fetch`. The first result is pinned.
    pub(super) fn join_or_fetch(&self, pin: &Arc<PinCell>, fetch: PendingFetch) -> Shared<FetchFuture> {
        let mut pending = pin.pending.lock();
        let runtime = Handle::current().id();
        let ours = pending.as_ref().filter(|(theirs, _)| *theirs == runtime);
        if let Some(in_flight) = ours.and_then(|(_, in_flight)| in_flight.upgrade()) {
            return in_flight;
        }
        let pin = pin.clone();
        let pool = self.pool.clone();
        let work = async move {
            if let Some(fetched) = pin.result() {
                return fetched;
            }
            let source = fetch.call.live().map(|live| live.digest);
            let mut fetched = fetch.get().await;
            let reservation = pool.zip(source.ok()).map(|(pool, source)| pool.reserve(source, &mut fetched));
            pin.fetched.get_or_init(|| (fetched, reservation)).0.clone()
        };
        let work = work.boxed().shared();
        *pending = work.downgrade().map(|weak| (runtime, weak));
        work
    }
}

impl PinCell {
    /// The result that an earlier request of the run pinned, reported as cached.
    pub fn result(&self) -> Option<FetchResult> {
        let mut fetched = self.fetched.get()?.0.clone();
        fetched.timing.took = None;
        if fetched.status == SourceStatus::Fetched {
            fetched.status = SourceStatus::Cached;
        }
        Some(fetched)
    }
}

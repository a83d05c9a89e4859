//! The values that a run has seen, by key, so that each of its requests gets the same ones.

use parking_lot::Mutex;
use std::collections::hash_map::Entry as Slot;
use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashMapExt};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, WeakShared};
use tokio::runtime::{Handle, Id};

use super::Hash;
use super::cache::Entry;
use super::cache_policy::{Fetch, Fetched};
use super::keys::Key;
use super::value_pool::{Reservation, ValuePool};
use crate::runtime::assembly::SourceStatus;

/// What a run has pinned of each fetch.
pub(crate) struct RunCache {
    pins: Mutex<HashMap<Key, Pinned>>,
    /// Set for the server's runs, whose memory is bounded.
    pool: Option<Arc<ValuePool>>,
}

#[derive(Clone)]
pub(super) enum Pinned {
    /// It was fresh in the cache, so there was nothing to wait for.
    Cached(Arc<Entry>),
    Pin(Arc<Pin>),
}

type Pending = BoxFuture<'static, Fetched>;

#[derive(Default)]
pub(super) struct Pin {
    fetched: OnceLock<(Fetched, Option<Reservation>)>,
    /// Any of the requests that wait for it drives it, so it goes on until the last is cancelled.
    pending: Mutex<Option<(Id, WeakShared<Pending>)>>,
}

impl RunCache {
    pub fn for_sources(count: usize) -> RunCache {
        const MOST_EXPECTED: usize = 56;
        RunCache { pins: Mutex::new(HashMap::with_capacity(count.min(MOST_EXPECTED))), pool: None }
    }

    #[cfg(feature = "server")]
    pub fn in_pool(pool: Arc<ValuePool>) -> RunCache {
        RunCache { pins: Mutex::default(), pool: Some(pool) }
    }

    pub(super) fn of(&self, key: Hash) -> Arc<Pin> {
        match self.pins.lock().entry(Key(key)).or_insert_with(|| Pinned::Pin(Arc::default())) {
            Pinned::Pin(pin) => pin.clone(),
            Pinned::Cached(entry) => {
                let fetched =
                    Fetched::cached(entry).map_or_else(OnceLock::new, |fetched| (fetched, None).into());
                Arc::new(Pin { fetched, pending: Mutex::default() })
            }
        }
    }

    /// What the run has of a key, or else an entry that is `fresh`, which then stays.
    pub(super) fn earlier_or(&self, key: Hash, fresh: Option<Arc<Entry>>) -> Option<Pinned> {
        match self.pins.lock().entry(Key(key)) {
            Slot::Occupied(slot) => Some(slot.get().clone()),
            // Only [`RunCache::fill`] puts a value in the pool.
            Slot::Vacant(_) if self.pool.is_some() => None,
            Slot::Vacant(slot) => Some(slot.insert(Pinned::Cached(fresh?)).clone()),
        }
    }

    /// Waits for the run's fetch under way, or else makes this one. The first outcome stays.
    pub(super) fn fill(&self, pin: &Arc<Pin>, fetch: Fetch) -> Shared<Pending> {
        let mut pending = pin.pending.lock();
        let runtime = Handle::current().id();
        let ours = pending.as_ref().filter(|(theirs, _)| *theirs == runtime);
        if let Some(under_way) = ours.and_then(|(_, under_way)| under_way.upgrade()) {
            return under_way;
        }
        let (pin, pool) = (pin.clone(), self.pool.clone());
        let work = async move {
            if let Some(fetched) = pin.earlier() {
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

impl Pin {
    /// The outcome that an earlier request of the run got.
    pub fn earlier(&self) -> Option<Fetched> {
        let mut fetched = self.fetched.get()?.0.clone();
        fetched.timing.took = None;
        if fetched.status == SourceStatus::Fetched {
            fetched.status = SourceStatus::Cached;
        }
        Some(fetched)
    }
}

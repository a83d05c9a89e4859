//! The values that a run has seen, by key, so that each of its requests gets the same ones.

use std::collections::hash_map::Entry as Slot;
use std::sync::{Arc, Mutex, OnceLock};

use foldhash::{HashMap, HashMapExt};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, WeakShared};
use tokio::runtime::{Handle, Id};

use super::cache::Entry;
use super::keeping::{Fetched, Lookup};
use super::keys::Key;
use super::{Hash, lock};
use crate::assembly::SourceStatus;

pub(crate) struct Pins(Mutex<HashMap<Key, Pinned>>);

#[derive(Clone)]
pub(super) enum Pinned {
    /// It was fresh in the cache, so there was nothing to wait for.
    Cached(Arc<Entry>),
    Pin(Arc<Pin>),
}

type Pending = BoxFuture<'static, Fetched>;

#[derive(Default)]
pub(super) struct Pin {
    fetched: OnceLock<Fetched>,
    /// Any of the requests that wait for it drives it, so it goes on until the last is cancelled.
    pending: Mutex<Option<(Id, WeakShared<Pending>)>>,
}

impl Pins {
    pub fn for_sources(count: usize) -> Pins {
        const MOST_EXPECTED: usize = 56;
        Pins(Mutex::new(HashMap::with_capacity(count.min(MOST_EXPECTED))))
    }

    pub(super) fn of(&self, key: Hash) -> Arc<Pin> {
        match lock(&self.0).entry(Key(key)).or_insert_with(|| Pinned::Pin(Arc::default())) {
            Pinned::Pin(pin) => pin.clone(),
            Pinned::Cached(entry) => {
                let fetched = Fetched::cached(entry).map_or_else(OnceLock::new, OnceLock::from);
                Arc::new(Pin { fetched, pending: Mutex::default() })
            }
        }
    }

    /// What the run has of a key, or else an entry that is `fresh`, which then stays.
    pub(super) fn earlier_or(&self, key: Hash, fresh: Option<Arc<Entry>>) -> Option<Pinned> {
        match lock(&self.0).entry(Key(key)) {
            Slot::Vacant(slot) => Some(slot.insert(Pinned::Cached(fresh?)).clone()),
            Slot::Occupied(slot) => Some(slot.get().clone()),
        }
    }
}

impl Pin {
    /// The outcome that an earlier request of the run got.
    pub fn earlier(&self) -> Option<Fetched> {
        let mut fetched = self.fetched.get()?.clone();
        fetched.timing.took = None;
        if fetched.status == SourceStatus::Fetched {
            fetched.status = SourceStatus::Cached;
        }
        Some(fetched)
    }

    /// Waits for the lookup under way, or else makes this one. The first outcome stays.
    pub fn fill(self: &Arc<Self>, lookup: Lookup) -> Shared<Pending> {
        let (mut pending, runtime, pin) = (lock(&self.pending), Handle::current().id(), self.clone());
        let ours = pending.as_ref().filter(|(theirs, _)| *theirs == runtime);
        if let Some(under_way) = ours.and_then(|(_, under_way)| under_way.upgrade()) {
            return under_way;
        }
        let work = async move {
            if let Some(fetched) = pin.earlier() {
                return fetched;
            }
            let fetched = lookup.get().await;
            pin.fetched.get_or_init(|| fetched).clone()
        };
        let work = work.boxed().shared();
        *pending = work.downgrade().map(|weak| (runtime, weak));
        work
    }
}

//! Counts the memory that live runs pin, and interns equal values of a source so that runs share one copy.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::cache_policy::FetchResult;
use super::keys::{HashKey, combine};
use super::{Hash, SharedValue};

/// The overhead of a run's pin, beside its value.
const PIN_BYTES: usize = 320;
/// The overhead of a pooled value.
const POOLED_BYTES: usize = 192;

#[derive(Default)]
pub(crate) struct ValuePool(Mutex<PoolState>);

#[derive(Default)]
struct PoolState {
    /// Each value, and how many pins hold it.
    values: HashMap<HashKey, (Arc<SharedValue>, usize)>,
    bytes: usize,
}

/// One pin's share of the pool, which is released on drop.
pub(super) struct PoolReservation {
    pool: Arc<ValuePool>,
    key: Option<HashKey>,
    own_bytes: usize,
}

impl ValuePool {
    pub fn bytes(&self) -> usize {
        self.0.lock().bytes
    }

    /// Counts a result of the source whose digest is `source`, and swaps its value for the pooled copy.
    pub(super) fn reserve(self: Arc<Self>, source: Hash, fetched: &mut FetchResult) -> PoolReservation {
        let messages = fetched.error.iter().map(ToString::to_string).chain(fetched.warnings.iter().cloned());
        let mut own_bytes = PIN_BYTES + messages.map(|message| message.len()).sum::<usize>();
        let hash = fetched.value.as_ref().and_then(|value| value.hash().ok());
        let key = hash.map(|hash| HashKey(combine("pooled", [source, hash])));
        let mut guard = self.0.lock();
        let state = &mut *guard;
        match (&mut fetched.value, key) {
            (Some(value), Some(key)) => {
                let (pooled, pins) = state.values.entry(key).or_insert_with(|| {
                    state.bytes += POOLED_BYTES + value.weight;
                    (value.clone(), 0)
                });
                *pins += 1;
                *value = pooled.clone();
            }
            (unhashed, _) => own_bytes += unhashed.as_ref().map_or(0, |value| value.weight),
        }
        state.bytes += own_bytes;
        drop(guard);
        PoolReservation { pool: self, key, own_bytes }
    }
}

impl Drop for PoolReservation {
    fn drop(&mut self) {
        let state = &mut *self.pool.0.lock();
        state.bytes -= self.own_bytes;
        if let Some(Entry::Occupied(mut pooled)) = self.key.map(|key| state.values.entry(key)) {
            pooled.get_mut().1 -= 1;
            if pooled.get().1 == 0 {
                state.bytes -= POOLED_BYTES + pooled.remove().0.weight;
            }
        }
    }
}

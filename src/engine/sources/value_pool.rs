//! Counts the memory that live runs pin. Equal values of one source are held once, however many runs have them.

use parking_lot::Mutex;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;

use super::cache_policy::Fetched;
use super::keys::{Key, combine};
use super::{Hash, SharedValue};

/// What a run's pin costs beside its value.
const PIN_BYTES: usize = 320;
/// What the pool's record of a value costs.
const POOLED_BYTES: usize = 192;

#[derive(Default)]
pub(crate) struct ValuePool(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    /// Each value, and how many pins hold it.
    values: HashMap<Key, (Arc<SharedValue>, usize)>,
    bytes: usize,
}

/// One pin's share of the pool, which is given back when this is dropped.
pub(super) struct Reservation {
    pool: Arc<ValuePool>,
    value: Option<Key>,
    own_bytes: usize,
}

impl ValuePool {
    #[cfg(feature = "server")]
    pub fn bytes(&self) -> usize {
        self.0.lock().bytes
    }

    /// Counts an outcome of the source with this digest, and swaps its value for an equal one that is held already.
    pub(super) fn reserve(self: Arc<Self>, source: Hash, fetched: &mut Fetched) -> Reservation {
        let messages = fetched.error.iter().map(ToString::to_string).chain(fetched.warnings.iter().cloned());
        let mut own_bytes = PIN_BYTES + messages.map(|message| message.len()).sum::<usize>();
        let hash = fetched.datum.as_ref().and_then(|datum| datum.hash().ok());
        let value = hash.map(|hash| Key(combine("pooled", [source, hash])));
        let mut guard = self.0.lock();
        let contents = &mut *guard;
        match (&mut fetched.datum, value) {
            (Some(datum), Some(key)) => {
                let (pooled, pins) = contents.values.entry(key).or_insert_with(|| {
                    contents.bytes += POOLED_BYTES + datum.weight;
                    (datum.clone(), 0)
                });
                *pins += 1;
                *datum = pooled.clone();
            }
            (unhashed, _) => own_bytes += unhashed.as_ref().map_or(0, |datum| datum.weight),
        }
        contents.bytes += own_bytes;
        drop(guard);
        Reservation { pool: self, value, own_bytes }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let contents = &mut *self.pool.0.lock();
        contents.bytes -= self.own_bytes;
        if let Some(Entry::Occupied(mut pooled)) = self.value.map(|key| contents.values.entry(key)) {
            pooled.get_mut().1 -= 1;
            if pooled.get().1 == 0 {
                contents.bytes -= POOLED_BYTES + pooled.remove().0.weight;
            }
        }
    }
}

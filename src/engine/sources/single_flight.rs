//! Single-flight: callers that miss the same key at the same time share one fetch.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio::runtime::{Handle, Id};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;
use tracing::Instrument;

use super::cache::InvalidationToken;
use super::cache_policy::FetchResult;
use super::{Hash, failure};
use crate::engine::executor::{AbortOnDrop, boxed};
use crate::runtime::error::Error;
use crate::runtime::time::format_millis;

/// A cache key within one Tokio runtime. Fetches are not shared across runtimes: another runtime may be blocked by
/// the very caller that would wait for it, or may shut down.
type FlightKey = (Id, Hash);

#[derive(Clone, Default)]
pub(crate) struct SingleFlight(Arc<Mutex<HashMap<FlightKey, Weak<Flight>>>>);

/// A shared fetch. It has its own task, so that cancelling one caller does not end it. It ends when nobody waits.
pub(super) struct Flight {
    result: Shared<BoxFuture<'static, FetchResult>>,
    pub token: Arc<InvalidationToken>,
    pub started: Instant,
    key: FlightKey,
    flights: SingleFlight,
}

impl Drop for Flight {
    fn drop(&mut self) {
        self.flights.unregister(&self.key, self);
    }
}

impl Flight {
    pub async fn result(self: Arc<Self>) -> FetchResult {
        self.result.clone().await
    }
}

impl SingleFlight {
    /// Removes `flight`, unless a newer flight has taken its key.
    fn unregister(&self, key: &FlightKey, flight: *const Flight) {
        let mut flights = self.0.lock();
        if flights.get(key).is_some_and(|listed| std::ptr::eq(listed.as_ptr(), flight)) {
            flights.remove(key);
        }
    }

    /// Joins the fetch in flight for `key` if it passes `may_join`, or else starts `fetch`. A fetch that is started
    /// with a permit in `keep_alive` goes on when nobody waits.
    pub(super) fn join_or_start(
        &self,
        key: Hash,
        token: Arc<InvalidationToken>,
        keep_alive: Option<OwnedSemaphorePermit>,
        may_join: impl FnOnce(&Flight) -> bool,
        fetch: impl Future<Output = FetchResult> + Send + 'static,
    ) -> Arc<Flight> {
        let key = (Handle::current().id(), key);
        // Declared before the guard, so that it is dropped after it: dropping a flight takes the lock.
        let current;
        let mut flights = self.0.lock();
        current = flights.get(&key).and_then(Weak::upgrade);
        if let Some(flight) = current.as_ref().filter(|flight| may_join(flight)) {
            return flight.clone();
        }
        let flight = Arc::new_cyclic(|own: &Weak<Flight>| {
            let own = own.clone();
            let registry = self.clone();
            let task = FetchTask::spawn(async move {
                let fetched = fetch.await;
                // New callers must not join a finished fetch just because its callers are slow to collect it.
                registry.unregister(&key, own.as_ptr());
                fetched
            });
            let result = task.finish().map(|done| done.unwrap_or_else(FetchResult::failed)).boxed().shared();
            Flight { result, token, started: Instant::now(), key, flights: self.clone() }
        });
        flights.insert(key, Arc::downgrade(&flight));
        drop(flights);
        if let Some(permit) = keep_alive {
            tokio::spawn(flight.clone().result().map(|_| drop(permit)));
        }
        flight
    }
}

/// A spawned task that turns a panic into an error, and is aborted on drop.
pub(super) struct FetchTask<T>(AbortOnDrop<std::thread::Result<T>>);

impl<T: Send + 'static> FetchTask<T> {
    pub fn spawn(work: impl Future<Output = T> + Send + 'static) -> FetchTask<T> {
        FetchTask(AbortOnDrop(tokio::spawn(boxed(AssertUnwindSafe(work).catch_unwind().in_current_span()))))
    }

    async fn finish(mut self) -> Result<T, Error> {
        match (&mut self.0.0).await {
            Ok(Ok(done)) => Ok(done),
            Ok(Err(panic)) => {
                let formatted = panic.downcast_ref::<String>().map(String::as_str);
                let message = panic.downcast_ref::<&str>().copied().or(formatted);
                Err(failure(format!("it panicked: {}", message.unwrap_or("no message"))))
            }
            Err(_) => Err(failure("its runtime has shut down")),
        }
    }

    /// Waits for up to `millis`. The timer is outside the task, so it fires even if the task never yields.
    pub async fn join_within(self, millis: u64) -> Result<T, Error> {
        let finished = tokio::time::timeout(Duration::from_millis(millis), self.finish()).await;
        finished.map_err(|_| timed_out(millis))?
    }
}

pub(super) fn timed_out(millis: u64) -> Error {
    failure(format!("it timed out after {}", format_millis(millis)))
}

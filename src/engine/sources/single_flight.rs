//! One fetch for all who miss the same key at the same time.

use parking_lot::Mutex;
use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use tokio::runtime::{Handle, Id};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;
use tracing::Instrument;

use super::cache::InvalidationToken;
use super::cache_policy::Fetched;
use super::{Hash, failure};
use crate::engine::executor::{AbortOnDrop, boxed};
use crate::runtime::error::Error;
use crate::runtime::time::format_millis;

/// A fetch is shared only within its runtime: another may be blocked by the very caller that would wait for it,
/// or be shut down under it.
type Route = (Id, Hash);

#[derive(Default)]
pub(crate) struct Flights(Arc<Mutex<HashMap<Route, Weak<Flight>>>>);

/// A fetch, on a task of its own so that no one caller's cancellation ends it. It ends when nobody waits.
pub(super) struct Flight {
    result: Shared<BoxFuture<'static, Fetched>>,
    pub claim: Arc<InvalidationToken>,
    pub started: Instant,
    key: Route,
    flights: Arc<Mutex<HashMap<Route, Weak<Flight>>>>,
}

impl Drop for Flight {
    fn drop(&mut self) {
        let mut flights = self.flights.lock();
        if flights.get(&self.key).is_some_and(|listed| std::ptr::eq(listed.as_ptr(), self)) {
            flights.remove(&self.key);
        }
    }
}

impl Flight {
    pub async fn result(self: Arc<Self>) -> Fetched {
        self.result.clone().await
    }
}

impl Flights {
    /// Joins the fetch under way for `key` if it passes `may_join`, or else starts `fetch`.
    /// A fetch that is started with a permit in `keep_alive` goes on when nobody waits.
    pub(super) fn join_or_start(
        &self,
        key: Hash,
        claim: Arc<InvalidationToken>,
        keep_alive: Option<OwnedSemaphorePermit>,
        may_join: impl FnOnce(&Flight) -> bool,
        fetch: impl Future<Output = Fetched> + Send + 'static,
    ) -> Arc<Flight> {
        let key = (Handle::current().id(), key);
        // Declared first, so that it is dropped after the lock, which dropping a flight takes.
        let current;
        let mut flights = self.0.lock();
        current = flights.get(&key).and_then(Weak::upgrade);
        if let Some(flight) = current.as_ref().filter(|flight| may_join(flight)) {
            return flight.clone();
        }
        let flight = Arc::new_cyclic(|own: &Weak<Flight>| {
            let (own, listing) = (own.clone(), self.0.clone());
            let task = Task::spawn(async move {
                let fetched = fetch.await;
                // Callers that are slow to collect the result must not keep it on offer to new ones.
                let mut flights = listing.lock();
                if flights.get(&key).is_some_and(|listed| listed.ptr_eq(&own)) {
                    flights.remove(&key);
                }
                fetched
            });
            let result = task.finish().map(|done| done.unwrap_or_else(Fetched::failed)).boxed().shared();
            Flight { result, claim, started: Instant::now(), key, flights: self.0.clone() }
        });
        flights.insert(key, Arc::downgrade(&flight));
        drop(flights);
        if let Some(permit) = keep_alive {
            tokio::spawn(flight.clone().result().map(|_| drop(permit)));
        }
        flight
    }
}

/// Work whose panic is an error. It is cancelled when this is dropped.
pub(super) struct Task<T>(AbortOnDrop<std::thread::Result<T>>);

impl<T: Send + 'static> Task<T> {
    pub fn spawn(work: impl Future<Output = T> + Send + 'static) -> Task<T> {
        Task(AbortOnDrop(tokio::spawn(boxed(AssertUnwindSafe(work).catch_unwind().in_current_span()))))
    }

    async fn finish(mut self) -> Result<T, Error> {
        match (&mut self.0.0).await {
            Ok(Ok(done)) => Ok(done),
            Ok(Err(panic)) => {
                let words = panic
                    .downcast_ref::<&str>()
                    .copied()
                    .or(panic.downcast_ref::<String>().map(String::as_str));
                Err(failure(format!("it panicked: {}", words.unwrap_or("no message"))))
            }
            Err(_) => Err(failure("its runtime has shut down")),
        }
    }

    /// The timer is outside the task, so it also fires for one that never yields.
    pub async fn within(self, millis: u64) -> Result<T, Error> {
        tokio::time::timeout(Duration::from_millis(millis), self.finish())
            .await
            .map_err(|_| timed_out(millis))?
    }
}

pub(super) fn timed_out(millis: u64) -> Error {
    failure(format!("it timed out after {}", format_millis(millis)))
}

//! Applies a source's cache policy to one key: TTL, stale-while-revalidate, stale-if-error and negative caching.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::Instant;
use tracing::Instrument;

use super::cache::{CacheEntry, InvalidationToken, LookBack};
use super::drivers::{DriverCall, DriverOutput, DriverQuery};
use super::keys::{cache_key, combine};
use super::single_flight::{FetchTask, Flight, timed_out};
use super::{FetchTiming, Hash, Lineage, SharedValue, SourceContext};
use crate::engine::executor::boxed;
use crate::plan::{FetchPolicy, Lifetime, Ttl};
use crate::runtime::assembly::SourceStatus;
use crate::runtime::error::Error;

/// The time that a model call may run, even after its callers stop waiting, so that its answer is cached.
const UNATTENDED_TIMEOUT: Duration = Duration::from_secs(600);

/// The time past its `timeout` for which later runs still join a fetch. After that, the fetch may have hung.
const JOIN_GRACE: Duration = Duration::from_secs(60);

/// The cap on the TTL that an MCP server states.
const LONGEST_SERVER_TTL: Duration = Duration::from_secs(86_400);

/// The outcome of one fetch, from the cache or from the driver. A stale value may come with an error.
#[derive(Clone)]
pub(super) struct FetchResult {
    pub value: Option<Arc<SharedValue>>,
    pub status: SourceStatus,
    pub error: Option<Error>,
    pub lineage: Lineage,
    pub warnings: Vec<String>,
    pub timing: FetchTiming,
}

impl FetchResult {
    pub fn new(value: Option<Arc<SharedValue>>, status: SourceStatus, lineage: Lineage) -> FetchResult {
        let timing = FetchTiming::default();
        FetchResult { value, status, error: None, lineage, warnings: Vec::new(), timing }
    }

    /// The result that serves an entry's value. None for a cached failure.
    pub fn cached(entry: &CacheEntry) -> Option<FetchResult> {
        let value = entry.outcome.as_ref().ok()?.clone();
        let cached = FetchResult::new(Some(value), SourceStatus::Cached, Lineage::of(&entry.token));
        let timing = FetchTiming { fetched_at: Some(entry.stored_at), took: None };
        Some(FetchResult { timing, warnings: entry.omissions.clone(), ..cached })
    }

    pub fn failed(error: Error) -> FetchResult {
        FetchResult { error: Some(error), ..FetchResult::new(None, SourceStatus::Failed, Lineage::DEGRADED) }
    }

    /// A failure that is subject to the invalidations of `token`.
    fn failed_under(token: &InvalidationToken, error: Error) -> FetchResult {
        FetchResult { lineage: Lineage::of(token).merge(Lineage::DEGRADED), ..FetchResult::failed(error) }
    }
}

/// An expired value that `stale-for` allows to be served until `until`.
struct StaleValue {
    cached: FetchResult,
    token: Arc<InvalidationToken>,
    until: u64,
}

impl StaleValue {
    fn serve(self, error: Option<Error>) -> FetchResult {
        let lineage = self.cached.lineage.merge(Lineage::DEGRADED);
        FetchResult { status: SourceStatus::Stale, error, lineage, ..self.cached }
    }
}

/// A fetch whose arguments have been evaluated, but whose query has not been rendered yet.
#[derive(Clone)]
pub(super) struct PendingFetch {
    pub call: DriverCall,
    pub policy: FetchPolicy,
    pub run_key: Hash,
    pub version: Option<Hash>,
    /// The merged lineage of the sources that the arguments and the version read.
    pub lineage: Lineage,
    /// False if the shared cache is unreachable, so that invalidations may have been missed.
    pub is_connected: bool,
    /// Limits the background refreshes of an `each` to its `concurrency`.
    pub refresh_permits: Option<Arc<Semaphore>>,
}

/// A fetch with its rendered query, and so with its cache key.
#[derive(Clone)]
struct CacheLookup {
    fetch: PendingFetch,
    query: Arc<DriverQuery>,
    key: Hash,
    /// The time at which the caller stops waiting for a model.
    deadline: Instant,
}

enum LookupResult {
    Hit(FetchResult),
    Miss(CacheMiss),
}

/// The fallbacks that the cache has for a key with no fresh value.
#[derive(Default)]
struct CacheMiss {
    stale: Option<StaleValue>,
    /// The cached failure of the last fetch.
    last_failure: Option<FetchResult>,
    /// Whether that failure is within `retry-after`, so that no fetch may be made yet.
    must_wait: bool,
}

impl PendingFetch {
    pub async fn get(self) -> FetchResult {
        self.try_get().await.unwrap_or_else(FetchResult::failed)
    }

    async fn try_get(mut self) -> Result<FetchResult, Error> {
        // Capped at some 30 years, as a later instant may overflow.
        let deadline = Instant::now() + Duration::from_millis(self.policy.timeout.min(1 << 40));
        let query = self.call.query(self.policy.timeout).await?;
        let (inherited, mut warnings) = match &query {
            DriverQuery::Model(call) => (call.lineage, call.warnings.clone()),
            _ => Default::default(),
        };
        self.lineage = self.lineage.merge(inherited);
        self.version = query.version(self.version, &self.call.sources)?;
        let key = if self.policy.is_cached() {
            cache_key(&self.call.program, self.call.live()?, self.run_key, &self.call.args, &query)?
        } else {
            self.run_key
        };
        let mut lookup = CacheLookup { fetch: self, query: Arc::new(query), key, deadline };
        let found = lookup.find().await.unwrap_or_else(|error| {
            warnings.push(cache_warning(&error));
            lookup.fetch.is_connected = false;
            LookupResult::Miss(CacheMiss::default())
        });
        let mut fetched = match found {
            LookupResult::Hit(fetched) => fetched,
            LookupResult::Miss(miss) => lookup.handle_miss(miss).await?,
        };
        fetched.lineage = fetched.lineage.merge(inherited);
        fetched.warnings.append(&mut warnings);
        Ok(fetched)
    }
}

impl CacheLookup {
    fn sources(&self) -> &SourceContext {
        &self.fetch.call.sources
    }

    fn uses_cache(&self) -> bool {
        self.fetch.is_connected && self.fetch.policy.is_cached()
    }

    /// Whether the fetch goes on when nobody waits: a model's answer is paid for once asked, so it is worth caching.
    fn outlives_callers(&self) -> bool {
        self.query.asks_model() && self.retention_millis() > 0
    }

    fn failure_key(&self) -> Hash {
        combine("failure", [self.key].into_iter().chain(self.fetch.version))
    }

    async fn handle_miss(self, miss: CacheMiss) -> Result<FetchResult, Error> {
        let error = miss.last_failure.as_ref().and_then(|failure| failure.error.clone());
        match (miss.stale, miss.last_failure.filter(|_| miss.must_wait)) {
            (Some(stale), Some(_)) => Ok(stale.serve(error)),
            (None, Some(failure)) => Ok(failure),
            (Some(stale), None) if self.fetch.policy.refresh_in_background => {
                self.refresh_in_background();
                Ok(stale.serve(error))
            }
            (stale, None) => {
                let sources = self.fetch.call.sources.clone();
                let fetched = self.fetch_or_join().await?;
                // The fetch took time, in which the stale value may have been invalidated or grown too old.
                let now = sources.millis()?;
                let is_usable =
                    |stale: &StaleValue| now < stale.until && sources.cache.journal.is_valid(&stale.token);
                let Some(stale) = stale.filter(|stale| fetched.value.is_none() && is_usable(stale)) else {
                    return Ok(fetched);
                };
                let timing = FetchTiming { took: fetched.timing.took, ..stale.cached.timing };
                let mut served = FetchResult { timing, ..stale.serve(fetched.error) };
                served.warnings.extend(fetched.warnings);
                Ok(served)
            }
        }
    }

    /// The refresh runs in this caller's context, so its flight starts before a later caller can start one.
    fn refresh_in_background(mut self) {
        let permits = self.fetch.refresh_permits.take();
        let start = move || self.issue_token().map(|token| self.flight(token, true));
        match permits {
            None => tokio::spawn(boxed(finish_refresh(start()).in_current_span())),
            Some(permits) => {
                let refresh = async move {
                    let _permit = permits.acquire_owned().await;
                    finish_refresh(start()).await
                };
                tokio::spawn(boxed(refresh.in_current_span()))
            }
        };
    }

    /// The entry under `key`, unless it predates the last invalidation of a value that this fetch reads.
    async fn entry(&self, key: &Hash) -> Result<Option<Arc<CacheEntry>>, Error> {
        let call = &self.fetch.call;
        let entry = self.sources().cache.get(key, &call.live()?.source.ty, &call.program.plan.types).await?;
        Ok(entry.filter(|entry| entry.token.is_newer_than(self.fetch.lineage)))
    }

    async fn find(&self) -> Result<LookupResult, Error> {
        let policy = &self.fetch.policy;
        let mut miss = CacheMiss::default();
        if !self.uses_cache() {
            return Ok(LookupResult::Miss(miss));
        }
        let entry = if self.retention_millis() > 0 { self.entry(&self.key).await? } else { None };
        let now = self.sources().millis()?;
        if let Some(entry) = &entry
            && let Some(cached) = FetchResult::cached(entry)
        {
            if entry.is_fresh(policy.ttl, self.fetch.version, now) {
                return Ok(LookupResult::Hit(cached));
            }
            let expiry = self.expiry(entry, now).await?;
            let until =
                policy.stale_for.map(|stale_for| stale_for.after(expiry)).filter(|until| now < *until);
            miss.stale = until.map(|until| StaleValue { cached, token: entry.token.clone(), until });
        }
        if self.failure_millis() > 0
            && let Some(failed) = self.entry(&self.failure_key()).await?
            && entry.is_none_or(|good| good.stored_at <= failed.stored_at)
            && let Err(error) = &failed.outcome
        {
            miss.must_wait =
                policy.retry_after.is_some_and(|wait| now < failed.stored_at.saturating_add(wait));
            miss.last_failure = Some(FetchResult::failed_under(&failed.token, error.clone()));
        }
        Ok(LookupResult::Miss(miss))
    }

    /// The time at which an entry stopped being fresh, from which `stale-for` counts. An entry of another version
    /// expires when the mismatch is first seen, so that time is written back to the cache.
    async fn expiry(&self, entry: &CacheEntry, now: u64) -> Result<u64, Error> {
        let by_age = entry.expires_at(self.fetch.policy.ttl, now);
        if entry.version == self.fetch.version {
            return Ok(by_age);
        }
        if entry.superseded_at.is_none() && matches!(self.fetch.policy.stale_for, Some(Lifetime::Millis(_))) {
            let noted = CacheEntry { superseded_at: Some(now), ..entry.clone() };
            self.sources().cache.put(self.key, noted, self.retention_millis()).await?;
        }
        Ok(by_age.min(entry.superseded_at.unwrap_or(now)).min(now))
    }

    fn fresh_millis(&self) -> u64 {
        match self.fetch.policy.ttl {
            Ttl::Cached(lifetime) => lifetime.after(0),
            Ttl::Server => LONGEST_SERVER_TTL.as_millis() as u64,
            Ttl::Run | Ttl::Request => 0,
        }
    }

    fn retention_millis(&self) -> u64 {
        let fresh = self.fresh_millis();
        self.fetch.policy.stale_for.map_or(fresh, |stale_for| stale_for.after(fresh))
    }

    /// The time for which a failure is cached. A failed background refresh is cached too, or nothing would report it.
    fn failure_millis(&self) -> u64 {
        let to_report = if self.fetch.policy.refresh_in_background { self.retention_millis() } else { 0 };
        self.fetch.policy.retry_after.unwrap_or(0).max(to_report)
    }

    fn issue_token(&self) -> Result<Arc<InvalidationToken>, Error> {
        let PendingFetch { call, policy, is_connected, .. } = &self.fetch;
        let args =
            if policy.invalidate_on.is_empty() { Vec::new() } else { call.matched_fields(&self.query)? };
        let look_back = match (is_connected, call.live()?.has_readers) {
            (false, _) => LookBack::Impossible,
            (true, true) => LookBack::Search,
            (true, false) => LookBack::Skip,
        };
        let events = policy.invalidate_on.iter().cloned().collect();
        Ok(Arc::new(self.sources().cache.journal.issue_token(events, args, look_back)))
    }

    async fn fetch_or_join(self) -> Result<FetchResult, Error> {
        let token = self.issue_token()?;
        // Without a TTL, no fetch is shared: even one that another run began a moment ago may predate a write.
        // A server's TTL is not known until it answers.
        let shares = self.fresh_millis() > 0 && self.fetch.policy.ttl != Ttl::Server;
        if !self.query.asks_model() {
            return if shares { Ok(self.flight(token, true).result().await) } else { self.run(token).await };
        }
        // The assembly of the asked prompt has used some of the `timeout` already.
        let flight = self.clone().flight(token.clone(), shares);
        if let Ok(fetched) = tokio::time::timeout_at(self.deadline, flight.result()).await {
            return Ok(fetched);
        }
        let error = timed_out(self.fetch.policy.timeout);
        let stored = self.store(Err(&error), token.clone()).await;
        let warnings = stored.err().iter().map(cache_warning).collect();
        Ok(FetchResult { warnings, ..FetchResult::failed_under(&token, error) })
    }

    fn flight(self, token: Arc<InvalidationToken>, shares: bool) -> Arc<Flight> {
        let sources = self.fetch.call.sources.clone();
        let key = combine("flight", [self.key].into_iter().chain(self.fetch.version));
        let knows_invalidations = self.fetch.is_connected || self.fetch.policy.invalidate_on.is_empty();
        let lineage = self.fetch.lineage;
        let join_window = Duration::from_millis(self.fetch.policy.timeout) + JOIN_GRACE;
        let may_join = |theirs: &Flight| {
            shares
                && knows_invalidations
                && theirs.started.elapsed() < join_window
                && theirs.token.is_newer_than(lineage)
                && sources.cache.journal.is_valid(&theirs.token)
        };
        let keep_alive = self.outlives_callers().then(|| sources.unattended_calls.permit()).flatten();
        sources.flights.join_or_start(key, token.clone(), keep_alive, may_join, async move {
            // Another fetch may have filled the cache since the miss.
            let cached = self.find().await.ok().and_then(|found| match found {
                LookupResult::Hit(fetched) => Some(fetched),
                LookupResult::Miss(miss) => miss.last_failure.filter(|_| miss.must_wait),
            });
            match cached {
                Some(fetched) => fetched,
                None => self.run(token).await.unwrap_or_else(FetchResult::failed),
            }
        })
    }

    async fn run(self, token: Arc<InvalidationToken>) -> Result<FetchResult, Error> {
        let unattended = if self.outlives_callers() { UNATTENDED_TIMEOUT.as_millis() as u64 } else { 0 };
        let started_at = self.sources().millis()?;
        let task = FetchTask::spawn(self.fetch.call.clone().run(self.query.clone()));
        let timeout = self.fetch.policy.timeout.max(unattended);
        let outcome = task.join_within(timeout).await.flatten();
        let outcome = outcome.map_err(|error| self.fetch.call.secrets().redact_error(error));
        let ended_at = self.sources().millis()?;
        let timing = FetchTiming {
            fetched_at: outcome.is_ok().then_some(ended_at),
            took: Some(ended_at.saturating_sub(started_at)),
        };
        let stored = self.store(outcome.as_ref(), token.clone()).await;
        let mut fetched = match outcome {
            Ok(DriverOutput { value, warnings, omissions, .. }) => FetchResult {
                warnings: [warnings, omissions].concat(),
                ..FetchResult::new(Some(value), SourceStatus::Fetched, Lineage::of(&token))
            },
            Err(error) => FetchResult::failed_under(&token, error),
        };
        fetched.warnings.extend(stored.err().as_ref().map(cache_warning));
        Ok(FetchResult { timing, ..fetched })
    }

    async fn store(
        &self,
        outcome: Result<&DriverOutput, &Error>,
        token: Arc<InvalidationToken>,
    ) -> Result<(), Error> {
        let (key, millis) = match outcome {
            Ok(_) => (self.key, self.retention_millis()),
            Err(_) => (self.failure_key(), self.failure_millis()),
        };
        if !self.uses_cache() || millis == 0 {
            return Ok(());
        }
        let cache = &self.sources().cache;
        if !self.fetch.policy.invalidate_on.is_empty() {
            cache.catch_up().await?;
        }
        // An invalidated entry would never be served, but it could replace a newer entry.
        if cache.journal.is_valid(&token) {
            let entry = CacheEntry {
                outcome: outcome.map(|output| output.value.clone()).map_err(Error::clone),
                omissions: outcome.map(|output| output.omissions.clone()).unwrap_or_default(),
                stored_at: self.sources().millis()?,
                server_ttl: outcome
                    .ok()
                    .and_then(|output| output.server_ttl)
                    .unwrap_or(0)
                    .min(self.fresh_millis()),
                version: self.fetch.version,
                superseded_at: None,
                token,
            };
            cache.put(key, entry, millis).await?;
        }
        Ok(())
    }
}

async fn finish_refresh(flight: Result<Arc<Flight>, Error>) {
    let has_failed = match flight {
        Ok(flight) => flight.result().await.error.is_some(),
        Err(_) => true,
    };
    if has_failed {
        // The message may quote data, so it is left to the next assembly's warnings.
        tracing::warn!("a refresh in the background failed");
    }
}

pub(super) fn cache_warning(error: &Error) -> String {
    format!("{error}; sources are fetched without it")
}

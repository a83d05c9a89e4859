//! Decides, for one key, between the cache, a stale value, a remembered failure and a fetch.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::Instant;
use tracing::Instrument;

use super::cache::{Entry, InvalidationToken, LookBack};
use super::drivers::{Call, Produced, Question};
use super::keys::{cache_key, combine};
use super::single_flight::{Flight, Task, timed_out};
use super::{Hash, Lineage, SharedValue, Sources, Timing};
use crate::engine::executor::boxed;
use crate::plan::{Lifetime, Policy, Ttl};
use crate::runtime::assembly::SourceStatus;
use crate::runtime::error::Error;

/// How long a model's call may go on for its answer to be stored, once its callers have stopped waiting.
const UNATTENDED_CALL: Duration = Duration::from_secs(600);

/// How long past its `timeout` later runs wait for such a call. After that it may have hung, so they ask again.
const JOINABLE_CALL: Duration = Duration::from_secs(60);

/// The outcome for one key.
#[derive(Clone)]
pub(super) struct Fetched {
    pub datum: Option<Arc<SharedValue>>,
    pub status: SourceStatus,
    pub error: Option<Error>,
    pub lineage: Lineage,
    pub warnings: Vec<String>,
    pub timing: Timing,
}

impl Fetched {
    pub fn good(datum: Arc<SharedValue>, status: SourceStatus, lineage: Lineage) -> Fetched {
        Fetched {
            datum: Some(datum),
            status,
            error: None,
            lineage,
            warnings: Vec::new(),
            timing: Timing::default(),
        }
    }

    /// The value of an entry that is still fresh.
    pub fn cached(entry: &Entry) -> Option<Fetched> {
        let datum = entry.outcome.as_ref().ok()?.clone();
        let cached = Fetched::good(datum, SourceStatus::Cached, Lineage::of(&entry.claim));
        Some(Fetched { timing: Timing::kept_since(entry.stored_at), ..cached })
    }

    /// A failure that the invalidations in `claim` apply to.
    fn failed_under(claim: &InvalidationToken, error: Error) -> Fetched {
        Fetched { lineage: Lineage::of(claim).and(Lineage::DEGRADED), ..Fetched::failed(error) }
    }

    pub fn failed(error: Error) -> Fetched {
        Fetched {
            datum: None,
            status: SourceStatus::Failed,
            error: Some(error),
            lineage: Lineage::DEGRADED,
            warnings: Vec::new(),
            timing: Timing::default(),
        }
    }
}

/// An expired value that may still stand in.
struct Stale {
    datum: Arc<SharedValue>,
    claim: Arc<InvalidationToken>,
    stored_at: u64,
    until: u64,
}

impl Stale {
    fn serve(self, error: Option<Error>) -> Fetched {
        Fetched {
            error,
            timing: Timing::kept_since(self.stored_at),
            ..Fetched::good(self.datum, SourceStatus::Stale, Lineage::of(&self.claim).and(Lineage::DEGRADED))
        }
    }
}

/// One fetch of a request, as far as its arguments decide it.
#[derive(Clone)]
pub(super) struct Fetch {
    pub call: Call,
    pub policy: Policy,
    pub run_key: Hash,
    pub version: Option<Hash>,
    /// Inherited from the sources that its arguments and its version read.
    pub lineage: Lineage,
    /// False if the shared cache is out of reach, so that invalidations may have been missed.
    pub is_connected: bool,
    /// Holds an `each` to its concurrency when its items are refreshed in the background.
    pub turns: Option<Arc<Semaphore>>,
}

/// A fetch whose question is known, and with that its key in the cache.
#[derive(Clone)]
struct Lookup {
    fetch: Fetch,
    question: Arc<Question>,
    key: Hash,
    /// When its caller stops waiting for a model.
    deadline: Instant,
}

/// What the cache has for a key.
enum Found {
    Fresh(Fetched),
    Expired(Remains),
}

#[derive(Default)]
struct Remains {
    stale: Option<Stale>,
    /// Why the last fetch failed.
    failure: Option<Arc<Entry>>,
    /// Whether that failure is within `retry-after`.
    must_wait: bool,
}

impl Remains {
    fn error(&self) -> Option<Error> {
        self.failure.as_ref()?.outcome.clone().err()
    }

    /// The failure, if no fetch may be made yet.
    fn remembered_failure(&self) -> Option<Fetched> {
        let failure = self.failure.as_ref().filter(|_| self.must_wait)?;
        Some(Fetched::failed_under(&failure.claim, self.error()?))
    }
}

impl Fetch {
    pub async fn get(self) -> Fetched {
        // Some 30 years, as a later instant may not exist.
        let deadline = Instant::now() + Duration::from_millis(self.policy.timeout.min(1 << 40));
        match self.call.question(self.policy.timeout).await {
            Ok(question) => self.get_answer(question, deadline).await.unwrap_or_else(Fetched::failed),
            Err(error) => Fetched::failed(error),
        }
    }

    async fn get_answer(mut self, question: Question, deadline: Instant) -> Result<Fetched, Error> {
        let (behind, mut warnings) = question.inherited();
        self.lineage = self.lineage.and(behind);
        let key = match self.policy.is_cached() {
            true => {
                cache_key(&self.call.program, self.call.live()?, self.run_key, &self.call.args, &question)?
            }
            false => self.run_key,
        };
        let mut lookup = Lookup { fetch: self, question: Arc::new(question), key, deadline };
        let found = lookup.find().await.unwrap_or_else(|error| {
            warnings.push(unshared(&error));
            lookup.fetch.is_connected = false;
            Found::Expired(Remains::default())
        });
        let mut fetched = match found {
            Found::Fresh(fetched) => fetched,
            Found::Expired(remains) => lookup.renew(remains).await?,
        };
        fetched.lineage = fetched.lineage.and(behind);
        fetched.warnings.append(&mut warnings);
        Ok(fetched)
    }
}

impl Lookup {
    fn sources(&self) -> &Sources {
        &self.fetch.call.sources
    }

    fn uses_cache(&self) -> bool {
        self.fetch.is_connected && self.fetch.policy.is_cached()
    }

    /// Whether a model's answer, which is paid for once asked, is worth getting even if nobody waits for it.
    fn outlives_callers(&self) -> bool {
        self.question.asks_model() && self.useful_millis() > 0
    }

    fn failure_key(&self) -> Hash {
        combine("failure", [self.key].into_iter().chain(self.fetch.version))
    }

    async fn renew(self, remains: Remains) -> Result<Fetched, Error> {
        let (remembered, error) = (remains.remembered_failure(), remains.error());
        match (remains.stale, remembered) {
            (Some(stale), Some(_)) => Ok(stale.serve(error)),
            (None, Some(failure)) => Ok(failure),
            (Some(stale), None) if self.fetch.policy.refresh_in_background => {
                tokio::spawn(boxed(self.refresh().in_current_span()));
                Ok(stale.serve(error))
            }
            (stale, None) => {
                let sources = self.fetch.call.sources.clone();
                let fetched = self.fetch_or_join().await?;
                // The fetch took time, in which the stale value may have been invalidated or grown too old.
                let now = sources.millis()?;
                let holds = |stale: &Stale| now < stale.until && sources.cache.journal.is_valid(&stale.claim);
                Ok(match stale.filter(|stale| fetched.datum.is_none() && holds(stale)) {
                    Some(stale) => {
                        let timing = Timing { fetched_at: Some(stale.stored_at), ..fetched.timing };
                        Fetched { warnings: fetched.warnings, timing, ..stale.serve(fetched.error) }
                    }
                    None => fetched,
                })
            }
        }
    }

    async fn refresh(mut self) {
        let _turn = match self.fetch.turns.take() {
            Some(turns) => turns.acquire_owned().await.ok(),
            None => None,
        };
        let has_failed = match self.claim() {
            Ok(claim) => self.flight(claim, true).result().await.error.is_some(),
            Err(_) => true,
        };
        if has_failed {
            // The message may quote data, so it is left to the next assembly's warnings.
            tracing::warn!("a refresh in the background failed");
        }
    }

    /// An entry from before the last invalidation of something that the fetch reads counts as absent.
    async fn entry(&self, key: &Hash) -> Result<Option<Arc<Entry>>, Error> {
        let call = &self.fetch.call;
        let entry = self.sources().cache.get(key, &call.live()?.source.ty, &call.program.plan.types).await?;
        Ok(entry.filter(|entry| entry.claim.is_newer_than(self.fetch.lineage)))
    }

    async fn find(&self) -> Result<Found, Error> {
        let mut remains = Remains::default();
        if !self.uses_cache() {
            return Ok(Found::Expired(remains));
        }
        let entry = if self.useful_millis() > 0 { self.entry(&self.key).await? } else { None };
        let now = self.sources().millis()?;
        if let Some(entry @ Entry { outcome: Ok(datum), claim, stored_at, .. }) = entry.as_deref() {
            let expiry = self.expiry(entry, now).await?;
            if let Some(fresh) = Fetched::cached(entry).filter(|_| now < expiry) {
                return Ok(Found::Fresh(fresh));
            }
            let until = self
                .fetch
                .policy
                .stale_for
                .map(|stale_for| stale_for.after(expiry))
                .filter(|until| now < *until);
            remains.stale = until.map(|until| Stale {
                datum: datum.clone(),
                claim: claim.clone(),
                stored_at: *stored_at,
                until,
            });
        }
        if self.failure_millis() > 0
            && let Some(failed) = self.entry(&self.failure_key()).await?
            && entry.is_none_or(|good| good.stored_at <= failed.stored_at)
        {
            remains.must_wait =
                self.fetch.policy.retry_after.is_some_and(|wait| now < failed.stored_at.saturating_add(wait));
            remains.failure = Some(failed);
        }
        Ok(Found::Expired(remains))
    }

    /// An entry of another version expires when that is first noticed, which is noted for `stale-for`.
    async fn expiry(&self, entry: &Entry, now: u64) -> Result<u64, Error> {
        let by_age = match self.fetch.policy.ttl {
            Ttl::Cached(lifetime) => lifetime.after(entry.stored_at),
            // Never fresh, even to a replica whose clock is behind.
            Ttl::Run | Ttl::Request => entry.stored_at.min(now),
        };
        if entry.version == self.fetch.version {
            return Ok(by_age);
        }
        if entry.superseded_at.is_none() && matches!(self.fetch.policy.stale_for, Some(Lifetime::Millis(_))) {
            let noted = Entry { superseded_at: Some(now), ..entry.clone() };
            self.sources().cache.put(self.key, noted, self.useful_millis()).await?;
        }
        Ok(by_age.min(entry.superseded_at.unwrap_or(now)).min(now))
    }

    fn fresh_millis(&self) -> u64 {
        if let Ttl::Cached(lifetime) = self.fetch.policy.ttl { lifetime.after(0) } else { 0 }
    }

    fn useful_millis(&self) -> u64 {
        let fresh = self.fresh_millis();
        self.fetch.policy.stale_for.map_or(fresh, |stale_for| stale_for.after(fresh))
    }

    /// A failure in the background is kept too, or no assembly would ever report it.
    fn failure_millis(&self) -> u64 {
        let to_report = if self.fetch.policy.refresh_in_background { self.useful_millis() } else { 0 };
        self.fetch.policy.retry_after.unwrap_or(0).max(to_report)
    }

    fn claim(&self) -> Result<Arc<InvalidationToken>, Error> {
        let Fetch { call, policy, is_connected, .. } = &self.fetch;
        let args =
            if policy.invalidate_on.is_empty() { Vec::new() } else { call.matched_fields(&self.question)? };
        let look_back = match (is_connected, call.live()?.has_readers) {
            (false, _) => LookBack::Impossible,
            (true, true) => LookBack::Search,
            (true, false) => LookBack::Skip,
        };
        let events = policy.invalidate_on.iter().cloned().collect();
        Ok(Arc::new(self.sources().cache.journal.claim(events, args, look_back)))
    }

    async fn fetch_or_join(self) -> Result<Fetched, Error> {
        let claim = self.claim()?;
        // Without a lifetime, even a fetch that began a moment ago is another run's, and may predate a write.
        let shares = self.fresh_millis() > 0;
        if !self.question.asks_model() {
            return Ok(if shares {
                self.flight(claim, true).result().await
            } else {
                self.run(claim).await?
            });
        }
        // The assembly of the asked prompt has used some of the `timeout` already.
        let flight = self.clone().flight(claim.clone(), shares);
        if let Ok(fetched) = tokio::time::timeout_at(self.deadline, flight.result()).await {
            return Ok(fetched);
        }
        let error = timed_out(self.fetch.policy.timeout);
        let stored = self.store(&Err(error.clone()), claim.clone()).await;
        let warnings = stored.err().iter().map(unshared).collect();
        Ok(Fetched { warnings, ..Fetched::failed_under(&claim, error) })
    }

    fn flight(self, claim: Arc<InvalidationToken>, shares: bool) -> Arc<Flight> {
        let sources = self.fetch.call.sources.clone();
        let key = combine("flight", [self.key].into_iter().chain(self.fetch.version));
        let knows_invalidations = self.fetch.is_connected || self.fetch.policy.invalidate_on.is_empty();
        let lineage = self.fetch.lineage;
        let patience = Duration::from_millis(self.fetch.policy.timeout) + JOINABLE_CALL;
        let may_join = |theirs: &Flight| {
            shares
                && knows_invalidations
                && theirs.started.elapsed() < patience
                && theirs.claim.is_newer_than(lineage)
                && sources.cache.journal.is_valid(&theirs.claim)
        };
        let keep_alive = self.outlives_callers().then(|| sources.unattended_calls.permit()).flatten();
        sources.flights.join_or_start(key, claim.clone(), keep_alive, may_join, async move {
            // Another fetch may have landed between the miss and now.
            let landed = self.find().await.ok().and_then(|found| match found {
                Found::Fresh(fetched) => Some(fetched),
                Found::Expired(remains) => remains.remembered_failure(),
            });
            match landed {
                Some(fetched) => fetched,
                None => self.run(claim).await.unwrap_or_else(Fetched::failed),
            }
        })
    }

    async fn run(self, claim: Arc<InvalidationToken>) -> Result<Fetched, Error> {
        let unattended = if self.outlives_callers() { UNATTENDED_CALL.as_millis() as u64 } else { 0 };
        let started_at = self.sources().millis()?;
        let task = Task::spawn(self.fetch.call.clone().run(self.question.clone()));
        let (outcome, mut warnings) =
            match task.within(self.fetch.policy.timeout.max(unattended)).await.flatten() {
                Ok(Produced { datum, warnings }) => (Ok(datum), warnings),
                Err(error) => (Err(self.fetch.call.secrets().redact_error(error)), Vec::new()),
            };
        let ended_at = self.sources().millis()?;
        let timing = Timing {
            fetched_at: outcome.is_ok().then_some(ended_at),
            took: Some(ended_at.saturating_sub(started_at)),
        };
        if let Err(error) = self.store(&outcome, claim.clone()).await {
            warnings.push(unshared(&error));
        }
        let fetched = match outcome {
            Ok(datum) => Fetched::good(datum, SourceStatus::Fetched, Lineage::of(&claim)),
            Err(error) => Fetched::failed_under(&claim, error),
        };
        Ok(Fetched { warnings, timing, ..fetched })
    }

    async fn store(
        &self,
        outcome: &Result<Arc<SharedValue>, Error>,
        claim: Arc<InvalidationToken>,
    ) -> Result<(), Error> {
        let (key, millis) = match outcome {
            Ok(_) => (self.key, self.useful_millis()),
            Err(_) => (self.failure_key(), self.failure_millis()),
        };
        if !self.uses_cache() || millis == 0 {
            return Ok(());
        }
        let cache = &self.sources().cache;
        if !self.fetch.policy.invalidate_on.is_empty() {
            cache.catch_up().await?;
        }
        // A void entry would never be served, but it could replace a newer one.
        if cache.journal.is_valid(&claim) {
            let stored_at = self.sources().millis()?;
            let (outcome, version) = (outcome.clone(), self.fetch.version);
            cache.put(key, Entry { outcome, stored_at, version, superseded_at: None, claim }, millis).await?;
        }
        Ok(())
    }
}

pub(super) fn unshared(error: &Error) -> String {
    format!("{error}; sources are fetched without it")
}

//! Decides, for one key, between the cache, a stale value, a remembered failure and a fetch.

use std::sync::Arc;

use super::cache::{Claim, Entry, Journal};
use super::drivers::{Call, Produced};
use super::flights::{Flight, Task};
use super::keys::combine;
use super::{Datum, Hash, Sources};
use crate::assembly::SourceStatus;
use crate::error::Error;
use crate::plan::{Lifetime, Policy, Ttl};

/// What a value rests on.
#[derive(Clone, Debug, Default)]
pub(crate) struct Lineage {
    /// Whether something behind it was stale or had failed.
    pub(super) is_doubtful: bool,
    pub(super) claims: Vec<Arc<Claim>>,
}

impl Lineage {
    pub(super) fn doubtful() -> Lineage {
        Lineage { is_doubtful: true, claims: Vec::new() }
    }

    pub(super) fn of(claim: &Arc<Claim>) -> Lineage {
        Lineage { is_doubtful: false, claims: claim.can_lapse().then(|| claim.clone()).into_iter().collect() }
    }

    pub(super) fn extend(&mut self, other: &Lineage) {
        self.is_doubtful |= other.is_doubtful;
        self.claims.extend(other.claims.iter().cloned());
    }

    /// Several paths can lead to one claim.
    pub(super) fn deduplicate(&mut self) {
        self.claims.sort_by_key(Arc::as_ptr);
        self.claims.dedup_by(|a, b| Arc::ptr_eq(a, b));
    }

    fn is_current(&self, journal: &Journal) -> bool {
        self.claims.iter().all(|claim| journal.upholds(claim))
    }
}

/// The outcome for one key.
#[derive(Clone)]
pub(super) struct Fetched {
    pub datum: Option<Arc<Datum>>,
    pub status: SourceStatus,
    pub error: Option<Error>,
    pub lineage: Lineage,
    pub warnings: Vec<String>,
}

impl Fetched {
    pub fn good(datum: Arc<Datum>, status: SourceStatus, lineage: Lineage) -> Fetched {
        Fetched { datum: Some(datum), status, error: None, lineage, warnings: Vec::new() }
    }

    pub fn failed(error: Error) -> Fetched {
        let lineage = Lineage::doubtful();
        Fetched {
            datum: None,
            status: SourceStatus::Failed,
            error: Some(error),
            lineage,
            warnings: Vec::new(),
        }
    }

    /// Lets a stale value stand in, if this is a failure.
    fn or_stale(self, stale: Option<Arc<Datum>>) -> Fetched {
        match stale.filter(|_| self.datum.is_none()) {
            Some(datum) => Fetched { datum: Some(datum), status: SourceStatus::Stale, ..self },
            None => self,
        }
    }
}

/// One key of one source, ready to be fetched.
pub(super) struct Lookup {
    pub call: Call,
    pub policy: Policy,
    pub key: Hash,
    pub version: Option<Hash>,
    /// Its arguments, as invalidations match them.
    pub matched: Vec<(String, Hash)>,
    /// That of the values which it reads.
    pub lineage: Lineage,
    /// False if the shared cache is out of reach, so that neither entries nor invalidations are known.
    pub is_connected: bool,
}

/// What the cache has for a key.
enum Found {
    Fresh(Fetched),
    Expired { stale: Option<Arc<Datum>>, failure: Option<Error> },
}

impl Lookup {
    fn sources(&self) -> &Sources {
        &self.call.sources
    }

    fn uses_cache(&self) -> bool {
        self.is_connected && self.policy.is_kept()
    }

    fn failure_key(&self) -> Hash {
        combine("failure", [self.key].into_iter().chain(self.version))
    }

    pub async fn get(mut self) -> Fetched {
        let mut warnings = Vec::new();
        let found = self.find().await.unwrap_or_else(|error| {
            warnings.push(unshared(&error));
            self.is_connected = false;
            Found::Expired { stale: None, failure: None }
        });
        let mut fetched = match found {
            Found::Fresh(fetched) => fetched,
            Found::Expired { stale, failure: Some(error) } => Fetched::failed(error).or_stale(stale),
            Found::Expired { stale: Some(datum), .. } if self.policy.refresh_in_background => {
                tokio::spawn(self.fly().result());
                Fetched::good(datum, SourceStatus::Stale, Lineage::doubtful())
            }
            Found::Expired { stale, .. } => self.fly().result().await.or_stale(stale),
        };
        fetched.warnings.append(&mut warnings);
        fetched
    }

    async fn entry(&self, key: &Hash) -> Result<Option<Arc<Entry>>, Error> {
        self.sources().cache.get(key, &self.call.ty, &self.call.program.plan.types).await
    }

    async fn find(&self) -> Result<Found, Error> {
        if !self.uses_cache() {
            return Ok(Found::Expired { stale: None, failure: None });
        }
        let (entry, now) = (self.entry(&self.key).await?, self.sources().millis());
        let mut stale = None;
        if let Some((entry, Ok(datum))) = entry.as_ref().map(|entry| (entry, &entry.outcome)) {
            let expiry = self.expiry(entry, now).await?;
            if now < expiry {
                return Ok(Found::Fresh(Fetched::good(
                    datum.clone(),
                    SourceStatus::Cached,
                    Lineage::of(&entry.claim),
                )));
            }
            stale = self
                .policy
                .stale_for
                .is_some_and(|stale_for| now < stale_for.after(expiry))
                .then(|| datum.clone());
        }
        let mut failure = None;
        if let Some(retry_after) = self.policy.retry_after {
            let remembered = self.entry(&self.failure_key()).await?;
            let remembered = remembered.filter(|entry| now < entry.stored_at.saturating_add(retry_after));
            failure = remembered.and_then(|entry| entry.outcome.clone().err());
        }
        Ok(Found::Expired { stale, failure })
    }

    /// An entry of another version expires when that is first noticed, which is noted for `stale-for`.
    async fn expiry(&self, entry: &Entry, now: u64) -> Result<u64, Error> {
        let by_age = match self.policy.ttl {
            Ttl::Kept(lifetime) => lifetime.after(entry.stored_at),
            // Never fresh, even to a replica whose clock is behind.
            Ttl::Run | Ttl::Request => entry.stored_at.min(now),
        };
        if entry.version == self.version {
            return Ok(by_age);
        }
        if entry.superseded_at.is_none() && matches!(self.policy.stale_for, Some(Lifetime::Millis(_))) {
            self.sources()
                .cache
                .put(self.key, Entry { superseded_at: Some(now), ..entry.clone() }, self.useful_millis())
                .await?;
        }
        Ok(by_age.min(entry.superseded_at.unwrap_or(now)).min(now))
    }

    fn useful_millis(&self) -> u64 {
        let fresh = if let Ttl::Kept(lifetime) = self.policy.ttl { lifetime.after(0) } else { 0 };
        self.policy.stale_for.map_or(fresh, |stale_for| stale_for.after(fresh))
    }

    fn fly(self) -> Arc<Flight> {
        let sources = self.call.sources.clone();
        let journal = &sources.cache.journal;
        let claim = Arc::new(
            journal.claim(self.policy.invalidate_on.iter().cloned().collect(), self.matched.clone()),
        );
        let mut lineage = self.lineage.clone();
        lineage.extend(&Lineage::of(&claim));
        // A fetch that rests on a doubtful value is shared only with others that do.
        let key = combine(
            if lineage.is_doubtful { "doubtful" } else { "sound" },
            [self.key].into_iter().chain(self.version),
        );
        let knows_invalidations = self.is_connected;
        let may_join = |theirs: &Lineage| {
            theirs.claims.is_empty() || (knows_invalidations && theirs.is_current(journal))
        };
        sources.flights.join_or_start(key, lineage.clone(), may_join, self.fetch(claim, lineage))
    }

    async fn fetch(self, claim: Arc<Claim>, mut lineage: Lineage) -> Fetched {
        // Another fetch may have landed between the miss and now.
        match self.find().await {
            Ok(Found::Fresh(fetched)) => return fetched,
            Ok(Found::Expired { failure: Some(error), .. }) => return Fetched::failed(error),
            _ => {}
        }
        let (outcome, mut warnings) =
            match Task::spawn(self.call.clone().run()).within(self.policy.timeout).await.flatten() {
                Ok(Produced { datum, lineage: behind, warnings }) => {
                    lineage.extend(&behind);
                    (Ok(datum), warnings)
                }
                Err(error) => (Err(error), Vec::new()),
            };
        if let Err(error) = self.store(&outcome, claim, &lineage).await {
            warnings.push(unshared(&error));
        }
        let fetched = outcome
            .map_or_else(Fetched::failed, |datum| Fetched::good(datum, SourceStatus::Fetched, lineage));
        Fetched { warnings, ..fetched }
    }

    async fn store(
        &self,
        outcome: &Result<Arc<Datum>, Error>,
        claim: Arc<Claim>,
        lineage: &Lineage,
    ) -> Result<(), Error> {
        let (key, millis) = match outcome {
            Ok(_) => (self.key, self.useful_millis()),
            Err(_) => (self.failure_key(), self.policy.retry_after.unwrap_or(0)),
        };
        if !self.uses_cache() || millis == 0 || lineage.is_doubtful {
            return Ok(());
        }
        let cache = &self.sources().cache;
        if !lineage.claims.is_empty() {
            cache.catch_up().await?;
        }
        if lineage.is_current(&cache.journal) {
            let stored_at = self.sources().millis();
            cache
                .put(
                    key,
                    Entry {
                        outcome: outcome.clone(),
                        stored_at,
                        version: self.version,
                        superseded_at: None,
                        claim,
                    },
                    millis,
                )
                .await?;
        }
        Ok(())
    }
}

pub(super) fn unshared(error: &Error) -> String {
    format!("{error}; sources are fetched without it")
}

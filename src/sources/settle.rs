//! What becomes of one source in one request: its `when`, its fetches and its `on-error`.

use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use super::keeping::Fetched;
use super::resolver::Resolver;
use super::{Datum, Hash, Lineage, Timing, lock};
use crate::assemble::Known;
use crate::assembly::SourceStatus;
use crate::error::{Error, ErrorKind};
use crate::plan::{OnError, Source};
use crate::template::{Value, map_of};

/// What became of an input or a source.
pub(super) struct Settled {
    /// Absent if it is omitted.
    pub datum: Option<Arc<Datum>>,
    pub origin: Origin,
    pub identity: OnceLock<Result<Hash, Error>>,
    pub status: SourceStatus,
    pub error: Option<String>,
    pub lineage: Lineage,
    pub timing: Timing,
}

pub(super) enum Origin {
    Given,
    /// Under these keys: one, one for each item, or none if it was skipped.
    Fetched(SmallVec<[Hash; 1]>),
    /// A `value` that is not cached, and so has no key.
    Computed,
}

/// Why a source has no value.
pub(super) enum Halt {
    /// The assembly has failed, whatever this source's `on-error` says.
    Fatal(Error),
    /// It reads this omitted source.
    Omitted(String),
    Failed(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Halt {
        Halt::Failed(error)
    }
}

/// One fetch, and its key if it got as far as having one.
pub(super) type Outcome = (Option<Hash>, Fetched);

impl Settled {
    fn new(datum: Option<Arc<Datum>>, origin: Origin, status: SourceStatus) -> Settled {
        let (identity, lineage, timing) = Default::default();
        Settled { datum, origin, identity, status, error: None, lineage, timing }
    }

    pub fn given(datum: &Arc<Datum>) -> Settled {
        Settled::new(Some(datum.clone()), Origin::Given, SourceStatus::Given)
    }

    pub fn known(&self) -> Known {
        self.datum.as_ref().map_or(Known::Omitted, |datum| Known::Value(datum.value.clone()))
    }

    /// Takes the status and the error of the first of the worst `outcomes`.
    pub fn of(datum: Option<Arc<Datum>>, outcomes: &[Outcome], mut lineage: Lineage) -> Settled {
        const WORSE: [SourceStatus; 3] = [SourceStatus::Fetched, SourceStatus::Stale, SourceStatus::Failed];
        let fetches = outcomes.iter().map(|(_, fetched)| fetched);
        fetches.clone().for_each(|fetched| lineage.extend(&fetched.lineage));
        lineage.compact();
        let rank = |fetched: &&Fetched| {
            (WORSE.iter().position(|status| *status == fetched.status), fetched.error.is_some())
        };
        let timing = fetches.clone().map(|fetched| fetched.timing).fold(Timing::default(), Timing::worse);
        let worst = fetches.rev().max_by_key(rank);
        let status = worst.map_or(SourceStatus::Skipped, |worst| worst.status);
        let error = worst.and_then(|worst| worst.error.as_ref()).map(ToString::to_string);
        let keys: Option<_> = outcomes.iter().map(|(key, _)| *key).collect();
        Settled {
            error,
            lineage,
            timing,
            ..Settled::new(datum, keys.map_or(Origin::Computed, Origin::Fetched), status)
        }
    }
}

pub(super) fn none() -> Arc<Datum> {
    Datum::derived(Value::from(()))
}

impl Resolver<'_> {
    pub(super) async fn settle(&self, name: &str, source: &Source) -> Result<Settled, Error> {
        let (datum, error) = match self.attempt(name, source).await {
            Ok(settled) => return Ok(settled),
            Err(Halt::Fatal(error)) => return Err(error),
            Err(Halt::Omitted(read)) => (None, format!("it reads `{read}`, which failed")),
            Err(Halt::Failed(error)) => {
                let cause = error.to_string();
                // A map is never none, so one that could not even be started is empty.
                let nothing = |datum| if source.each.is_some() { Datum::derived(map_of([])) } else { datum };
                (self.absorb(&format!("source `{name}`"), source, error)?.map(nothing), cause)
            }
        };
        let settled = Settled::new(datum, Origin::Computed, SourceStatus::Failed);
        Ok(Settled { error: Some(error), lineage: Lineage::default().doubted(), ..settled })
    }

    async fn attempt(&self, name: &str, source: &Source) -> Result<Settled, Halt> {
        let mut lineage = Lineage::default();
        if let Some(when) = source.when {
            self.gather([when], &mut lineage).await?;
            if !self.evaluate(when, &Vec::new())?.value.is_true() {
                return Ok(Settled::of(Some(none()), &[], lineage));
            }
        }
        let of_fetch = source.args.iter().map(|arg| arg.value).chain(source.version);
        if let Some(fan_out) = &source.each {
            self.gather(of_fetch.chain(fan_out.each.templates()), &mut lineage).await?;
            let (map, outcomes) = self.fan_out(name, source, fan_out, &lineage).await?;
            return Ok(Settled::of(Some(map), &outcomes, lineage));
        }
        self.gather(of_fetch, &mut lineage).await?;
        let outcome = self.one(name, source, None, &lineage).await;
        let datum = self.value_of(|| format!("source `{name}`"), source, &outcome.1).map_err(Halt::Fatal)?;
        Ok(Settled::of(datum, &[outcome], lineage))
    }

    /// The value of one fetch. If it failed, that is reported under the name that `what` gives.
    pub(super) fn value_of(
        &self,
        what: impl FnOnce() -> String,
        source: &Source,
        fetched: &Fetched,
    ) -> Result<Option<Arc<Datum>>, Error> {
        for warning in &fetched.warnings {
            lock(&self.warnings).insert(warning.clone());
        }
        if let Some(error) = &fetched.error {
            if fetched.datum.is_none() {
                return self.absorb(&what(), source, error.clone());
            }
            lock(&self.warnings).insert(format!("{} failed, so its last value is used: {error}", what()));
        }
        Ok(fetched.datum.clone())
    }

    /// Applies `on-error`: gives none, or nothing for `omit`.
    fn absorb(&self, what: &str, source: &Source, error: Error) -> Result<Option<Arc<Datum>>, Error> {
        let error = error.within(ErrorKind::Source, format!("{what} failed"));
        if source.policy.on_error == OnError::Fail {
            return Err(error);
        }
        lock(&self.warnings).insert(error.to_string());
        Ok((source.policy.on_error == OnError::None).then(none))
    }
}

//! What becomes of one source in one request: its `when`, its fetches and its `on-error`.

use std::sync::Arc;

use super::cache_policy::Fetched;
use super::resolver::Resolver;
use super::{Datum, Lineage, Timing, lock};
use crate::assemble::Known;
use crate::assembly::SourceStatus;
use crate::error::{Error, ErrorKind};
use crate::plan::{OnError, Source};
use crate::template::{Value, map_of};

/// What became of an input or a source.
pub(super) struct Settled {
    /// Absent if it is omitted.
    pub datum: Option<Arc<Datum>>,
    pub status: SourceStatus,
    pub error: Option<String>,
    pub lineage: Lineage,
    pub timing: Timing,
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

impl Settled {
    fn new(datum: Option<Arc<Datum>>, status: SourceStatus) -> Settled {
        Settled { datum, status, error: None, lineage: Lineage::default(), timing: Timing::default() }
    }

    pub fn given(datum: &Arc<Datum>) -> Settled {
        Settled::new(Some(datum.clone()), SourceStatus::Given)
    }

    pub fn known(&self) -> Known {
        self.datum.as_ref().map_or(Known::Omitted, |datum| Known::Value(datum.value.clone()))
    }

    /// Takes the status and the error of the first of the worst `outcomes`.
    pub fn of(datum: Option<Arc<Datum>>, outcomes: &[Fetched], lineage: Lineage) -> Settled {
        const WORSE: [SourceStatus; 3] = [SourceStatus::Fetched, SourceStatus::Stale, SourceStatus::Failed];
        let fetches = outcomes.iter();
        let lineage = fetches.clone().map(|fetched| fetched.lineage).fold(lineage, Lineage::and);
        let rank = |fetched: &&Fetched| {
            (WORSE.iter().position(|status| *status == fetched.status), fetched.error.is_some())
        };
        let timing = fetches.clone().map(|fetched| fetched.timing).fold(Timing::default(), Timing::worse);
        let worst = fetches.rev().max_by_key(rank);
        let status = worst.map_or(SourceStatus::Skipped, |worst| worst.status);
        let error = worst.and_then(|worst| worst.error.as_ref()).map(ToString::to_string);
        Settled { datum, status, error, lineage, timing }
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
        let settled = Settled::new(datum, SourceStatus::Failed);
        Ok(Settled { error: Some(error), lineage: Lineage::DEGRADED, ..settled })
    }

    async fn attempt(&self, name: &str, source: &Source) -> Result<Settled, Halt> {
        // A condition is no part of the question, so invalidating what it reads drops no entry of this source.
        let of_condition = self.gather(source.when).await?;
        if let Some(when) = source.when
            && !self.evaluate(when, &Vec::new())?.value.is_true()
        {
            return Ok(Settled::of(Some(none()), &[], of_condition));
        }
        let templates = source.args.iter().map(|arg| arg.value).chain(source.version);
        if let Some(fan_out) = &source.each {
            let lineage = self.gather(templates.chain(fan_out.each.templates())).await?;
            let (map, outcomes) = self.fan_out(name, source, fan_out, lineage).await?;
            return Ok(Settled::of(Some(map), &outcomes, lineage.and(of_condition)));
        }
        let lineage = self.gather(templates).await?;
        let outcome = self.fetch(name, None, lineage).await;
        let datum = self.value_of(|| format!("source `{name}`"), source, &outcome).map_err(Halt::Fatal)?;
        Ok(Settled::of(datum, &[outcome], lineage.and(of_condition)))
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

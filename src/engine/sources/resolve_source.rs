//! What becomes of one source in one request: its `when`, its fetches and its `on-error`.

use std::sync::Arc;

use super::cache_policy::Fetched;
use super::resolver::Resolver;
use super::{Lineage, SharedValue, Timing};
use crate::plan::{OnError, Source};
use crate::runtime::assemble::KnownValue;
use crate::runtime::assembly::SourceStatus;
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::template::{Value, map_of};

/// What became of an input or a source.
pub(super) struct ResolvedSource {
    /// Absent if it is omitted.
    pub datum: Option<Arc<SharedValue>>,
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

impl ResolvedSource {
    fn new(datum: Option<Arc<SharedValue>>, status: SourceStatus) -> ResolvedSource {
        ResolvedSource { datum, status, error: None, lineage: Lineage::default(), timing: Timing::default() }
    }

    pub fn given(datum: &Arc<SharedValue>) -> ResolvedSource {
        ResolvedSource::new(Some(datum.clone()), SourceStatus::Given)
    }

    pub fn known(&self) -> KnownValue {
        self.datum.as_ref().map_or(KnownValue::Omitted, |datum| KnownValue::Value(datum.value.clone()))
    }

    /// Takes the status and the error of the first of the worst `outcomes`.
    pub fn of(datum: Option<Arc<SharedValue>>, outcomes: &[Fetched], lineage: Lineage) -> ResolvedSource {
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
        ResolvedSource { datum, status, error, lineage, timing }
    }
}

pub(super) fn none() -> Arc<SharedValue> {
    SharedValue::derived(Value::from(()))
}

impl Resolver<'_> {
    pub(super) async fn resolve_source(&self, name: &str, source: &Source) -> Result<ResolvedSource, Error> {
        let (datum, error) = match self.attempt(name, source).await {
            Ok(settled) => return Ok(settled),
            Err(Halt::Fatal(error)) => return Err(error),
            Err(Halt::Omitted(read)) => (None, format!("it reads `{read}`, which failed")),
            Err(Halt::Failed(error)) => {
                let cause = error.to_string();
                // A map is never none, so one that could not even be started is empty.
                let nothing =
                    |datum| if source.each.is_some() { SharedValue::derived(map_of([])) } else { datum };
                (self.absorb(&format!("source `{name}`"), source, error)?.map(nothing), cause)
            }
        };
        let settled = ResolvedSource::new(datum, SourceStatus::Failed);
        Ok(ResolvedSource { error: Some(error), lineage: Lineage::DEGRADED, ..settled })
    }

    async fn attempt(&self, name: &str, source: &Source) -> Result<ResolvedSource, Halt> {
        // A condition is no part of the question, so invalidating what it reads drops no entry of this source.
        let of_condition = self.gather(source.when).await?;
        if let Some(when) = source.when
            && !self.evaluate(when, &Vec::new())?.value.is_true()
        {
            return Ok(ResolvedSource::of(Some(none()), &[], of_condition));
        }
        let templates = source.args.iter().map(|arg| arg.value).chain(source.version);
        if let Some(fan_out) = &source.each {
            let lineage = self.gather(templates.chain(fan_out.each.templates())).await?;
            let (map, outcomes) = self.fan_out(name, source, fan_out, lineage).await?;
            return Ok(ResolvedSource::of(Some(map), &outcomes, lineage.and(of_condition)));
        }
        let lineage = self.gather(templates).await?;
        let outcome = self.fetch(name, None, lineage).await;
        let datum = self.value_of(|| format!("source `{name}`"), source, &outcome).map_err(Halt::Fatal)?;
        Ok(ResolvedSource::of(datum, &[outcome], lineage.and(of_condition)))
    }

    /// The value of one fetch. If it failed, that is reported under the name that `what` gives.
    pub(super) fn value_of(
        &self,
        what: impl FnOnce() -> String,
        source: &Source,
        fetched: &Fetched,
    ) -> Result<Option<Arc<SharedValue>>, Error> {
        for warning in &fetched.warnings {
            self.warnings.lock().insert(warning.clone());
        }
        if let Some(error) = &fetched.error {
            if fetched.datum.is_none() {
                return self.absorb(&what(), source, error.clone());
            }
            self.warnings.lock().insert(format!("{} failed, so its last value is used: {error}", what()));
        }
        Ok(fetched.datum.clone())
    }

    /// Applies `on-error`: gives none, or nothing for `omit`.
    fn absorb(&self, what: &str, source: &Source, error: Error) -> Result<Option<Arc<SharedValue>>, Error> {
        let error = error.within(ErrorKind::Source, format!("{what} failed"));
        if source.policy.on_error == OnError::Fail {
            return Err(error);
        }
        self.warnings.lock().insert(error.to_string());
        Ok((source.policy.on_error == OnError::None).then(none))
    }
}

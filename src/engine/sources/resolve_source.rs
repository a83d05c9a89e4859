//! Resolves one source in one request: evaluates its `when`, makes its fetches and applies its `on-error`.

use std::sync::Arc;

use super::cache_policy::FetchResult;
use super::resolver::Resolver;
use super::{FetchTiming, Lineage, SharedValue};
use crate::plan::{OnError, Source};
use crate::runtime::assemble::KnownValue;
use crate::runtime::assembly::SourceStatus;
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::template::{Value, map_of};

/// The final value and status of an input or a source.
pub(super) struct ResolvedSource {
    /// None if the source is omitted.
    pub value: Option<Arc<SharedValue>>,
    pub status: SourceStatus,
    pub error: Option<String>,
    pub lineage: Lineage,
    pub timing: FetchTiming,
}

/// The reason that a source has no value.
pub(super) enum ResolveError {
    /// The assembly has failed, whatever this source's `on-error` says.
    Fatal(Error),
    /// The source depends on the named source, which is omitted.
    Omitted(String),
    Failed(Error),
}

impl From<Error> for ResolveError {
    fn from(error: Error) -> ResolveError {
        ResolveError::Failed(error)
    }
}

impl ResolvedSource {
    fn new(value: Option<Arc<SharedValue>>, status: SourceStatus, lineage: Lineage) -> ResolvedSource {
        ResolvedSource { value, status, error: None, lineage, timing: FetchTiming::default() }
    }

    pub fn given(value: &Arc<SharedValue>) -> ResolvedSource {
        ResolvedSource::new(Some(value.clone()), SourceStatus::Given, Lineage::default())
    }

    /// A source whose `when` is false, which reads as none.
    pub fn skipped(lineage: Lineage) -> ResolvedSource {
        ResolvedSource::new(Some(none()), SourceStatus::Skipped, lineage)
    }

    pub fn known(&self) -> KnownValue {
        self.value.as_deref().map_or(KnownValue::Omitted, SharedValue::known)
    }

    /// Merges the results of a source's fetches. The status and the error come from the worst, or the first on a tie.
    pub fn of(value: Option<Arc<SharedValue>>, outcomes: &[FetchResult], lineage: Lineage) -> ResolvedSource {
        const WORSE: [SourceStatus; 3] = [SourceStatus::Fetched, SourceStatus::Stale, SourceStatus::Failed];
        let fetches = outcomes.iter();
        let lineage = fetches.clone().map(|fetched| fetched.lineage).fold(lineage, Lineage::merge);
        let rank = |fetched: &&FetchResult| {
            (WORSE.iter().position(|status| *status == fetched.status), fetched.error.is_some())
        };
        let timing =
            fetches.clone().map(|fetched| fetched.timing).fold(FetchTiming::default(), FetchTiming::merge);
        let worst = fetches.rev().max_by_key(rank);
        let status = worst.map_or(SourceStatus::Skipped, |worst| worst.status);
        let error = worst.and_then(|worst| worst.error.as_ref()).map(ToString::to_string);
        ResolvedSource { value, status, error, lineage, timing }
    }
}

fn none() -> Arc<SharedValue> {
    SharedValue::derived(Value::from(()))
}

impl Resolver<'_> {
    pub(super) async fn resolve_source(&self, name: &str, source: &Source) -> Result<ResolvedSource, Error> {
        let (value, error) = match self.attempt(name, source).await {
            Ok(resolved) => return Ok(resolved),
            Err(ResolveError::Fatal(error)) => return Err(error),
            Err(ResolveError::Omitted(read)) => (None, format!("it reads `{read}`, which failed")),
            Err(ResolveError::Failed(error)) => {
                let cause = error.to_string();
                // The map of an `each` is never none, so it is empty if the fan-out could not even start.
                let nothing =
                    |value| if source.each.is_some() { SharedValue::derived(map_of([])) } else { value };
                (self.apply_on_error(&format!("source `{name}`"), source, error)?.map(nothing), cause)
            }
        };
        let resolved = ResolvedSource::new(value, SourceStatus::Failed, Lineage::DEGRADED);
        Ok(ResolvedSource { error: Some(error), ..resolved })
    }

    async fn attempt(&self, name: &str, source: &Source) -> Result<ResolvedSource, ResolveError> {
        // `when` is not part of the query, so invalidating a value that it reads drops no entry of this source.
        let when_lineage = self.resolve_reads(source.when).await?;
        if !self.is_enabled(source.when, &[])? {
            return Ok(ResolvedSource::skipped(when_lineage));
        }
        let templates = source.args.iter().map(|arg| arg.value).chain(source.version);
        if let Some(fan_out) = &source.each {
            let lineage = self.resolve_reads(templates.chain(fan_out.each.templates())).await?;
            let (map, outcomes) = self.fan_out(name, source, fan_out, lineage).await?;
            return Ok(ResolvedSource::of(Some(map), &outcomes, lineage.merge(when_lineage)));
        }
        let lineage = self.resolve_reads(templates).await?;
        let outcome = self.fetch(name, None, lineage).await.unwrap_or_else(FetchResult::failed);
        let what = || format!("source `{name}`");
        let value = self.value_or_fallback(what, source, &outcome).map_err(ResolveError::Fatal)?;
        Ok(ResolvedSource::of(value, &[outcome], lineage.merge(when_lineage)))
    }

    /// The value of one fetch, or its `on-error` fallback. `what` names the fetch in messages.
    pub(super) fn value_or_fallback(
        &self,
        what: impl FnOnce() -> String,
        source: &Source,
        fetched: &FetchResult,
    ) -> Result<Option<Arc<SharedValue>>, Error> {
        for warning in &fetched.warnings {
            self.warnings.lock().insert(warning.clone());
        }
        if let Some(error) = &fetched.error {
            if fetched.value.is_none() {
                return self.apply_on_error(&what(), source, error.clone());
            }
            self.warnings.lock().insert(format!("{} failed, so its last value is used: {error}", what()));
        }
        Ok(fetched.value.clone())
    }

    /// Returns the error for `fail`, the value none for `none`, and no value for `omit`.
    fn apply_on_error(
        &self,
        what: &str,
        source: &Source,
        error: Error,
    ) -> Result<Option<Arc<SharedValue>>, Error> {
        let error = error.with_context(ErrorKind::Source, format!("{what} failed"));
        if source.policy.on_error == OnError::Fail {
            return Err(error);
        }
        self.warnings.lock().insert(error.to_string());
        Ok((source.policy.on_error == OnError::None).then(none))
    }
}

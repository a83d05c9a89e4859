//! What is left of a request's sources once it is assembled: their reports, and their values for the trace.

use std::sync::Arc;

use super::resolver::{Progress, Resolver};
use super::{Given, Lineage};
use crate::runtime::assemble::{KnownValue, Program};
use crate::runtime::assembly::{SourceReport, SourceStatus};

/// All that was given or has been settled.
pub(crate) struct RequestValues {
    program: Arc<Program>,
    given: Given,
    progress: Vec<Option<Progress>>,
}

impl Resolver<'_> {
    /// Also gives the request's warnings.
    pub fn finish(self) -> (RequestValues, impl Iterator<Item = String> + use<>) {
        let progress = self.progress.into_inner();
        let warnings = self.warnings.into_inner();
        (RequestValues { program: self.program.clone(), given: self.given, progress }, warnings.into_iter())
    }
}

impl RequestValues {
    fn progress(&self, name: &str) -> Option<&Progress> {
        self.progress.get(self.program.live.get_index_of(name)?)?.as_ref()
    }

    pub fn get(&self, name: &str) -> Option<KnownValue> {
        match self.given.get(name) {
            Some(datum) => Some(KnownValue::Value(datum.value.clone())),
            None => self.progress(name)?.known(),
        }
    }

    /// The sources that failed with `on-error=omit`, sorted.
    #[cfg(feature = "cli")]
    pub fn omitted(&self) -> impl Iterator<Item = &str> {
        let names = self.program.plan.sources.keys().map(String::as_str);
        names.filter(|name| matches!(self.get(name), Some(KnownValue::Omitted)))
    }

    pub fn report(&self, source: &str) -> SourceReport {
        let (status, error) = match self.progress(source) {
            Some(Progress::Cached(_)) => (SourceStatus::Cached, None),
            _ if self.given.contains_key(source) => (SourceStatus::Given, None),
            other => match other.and_then(Progress::settled) {
                Some(settled) => (settled.status, settled.error.clone()),
                None => (SourceStatus::Skipped, None),
            },
        };
        SourceReport { name: source.to_owned(), status, error }
    }

    /// What they rest on.
    pub fn lineage(&self) -> Lineage {
        let settled = self.progress.iter().flatten().filter_map(Progress::settled);
        settled.map(|settled| settled.lineage).fold(Lineage::default(), Lineage::and)
    }
}

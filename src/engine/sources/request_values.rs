//! The values that a request resolved, kept after assembly for the source reports and the trace.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::resolver::{Resolution, Resolver};
use super::{GivenValues, Lineage};
use crate::runtime::assemble::{KnownValue, Program};
use crate::runtime::assembly::{SourceReport, SourceStatus};

pub(crate) struct RequestValues {
    program: Arc<Program>,
    given: GivenValues,
    resolutions: Vec<Option<Resolution>>,
}

impl Resolver<'_> {
    /// Ends the request, and returns its values and its warnings.
    pub fn finish(self) -> (RequestValues, BTreeSet<String>) {
        let resolutions = self.resolutions.into_inner();
        let values = RequestValues { program: self.program.clone(), given: self.given, resolutions };
        (values, self.warnings.into_inner())
    }
}

impl RequestValues {
    fn resolution(&self, name: &str) -> Option<&Resolution> {
        self.resolutions.get(self.program.live.get_index_of(name)?)?.as_ref()
    }

    pub fn get(&self, name: &str) -> Option<KnownValue> {
        self.given.get(name).map(|given| given.known()).or_else(|| self.resolution(name)?.known())
    }

    /// The sources that failed with `on-error=omit`, sorted.
    pub fn omitted(&self) -> impl Iterator<Item = &str> {
        let names = self.program.plan.sources.keys().map(String::as_str);
        names.filter(|name| matches!(self.get(name), Some(KnownValue::Omitted)))
    }

    pub fn report(&self, source: &str) -> SourceReport {
        let (status, error) = match self.resolution(source) {
            Some(Resolution::Cached(_)) => (SourceStatus::Cached, None),
            _ if self.given.contains_key(source) => (SourceStatus::Given, None),
            other => match other.and_then(Resolution::resolved) {
                Some(resolved) => (resolved.status, resolved.error.clone()),
                None => (SourceStatus::Skipped, None),
            },
        };
        SourceReport { name: source.to_owned(), status, error }
    }

    /// The merged lineage of all the resolved sources.
    pub fn lineage(&self) -> Lineage {
        let resolved = self.resolutions.iter().flatten().filter_map(Resolution::resolved);
        resolved.map(|resolved| resolved.lineage).fold(Lineage::default(), Lineage::merge)
    }
}

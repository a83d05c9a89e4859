//! Each source's state, with its age, its time and the rule that refreshes it.

use serde::Serialize;

use crate::engine::sources::SourceTimes;
use crate::engine::trace::Trace;
use crate::runtime::assembly::{Assembly, SourceReport};
use crate::tooling::refresh;

#[derive(Serialize)]
pub(super) struct Source {
    #[serde(flatten)]
    pub report: SourceReport,
    #[serde(flatten)]
    pub times: SourceTimes,
    pub refresh: String,
}

pub(super) fn account(trace: &Trace, assembly: &Assembly) -> Vec<Source> {
    let rule = |source| refresh::rule(source, None);
    let source = |report: &SourceReport| Source {
        report: report.clone(),
        times: trace.times.get(&report.name).copied().unwrap_or_default(),
        refresh: trace.program.plan.sources.get(&report.name).map(rule).unwrap_or_default(),
    };
    assembly.sources.iter().map(source).collect()
}

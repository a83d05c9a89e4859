//! Connects the engine to the ledger: its settings, run ids, and the recording of calls.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::spans::{call_span, record_in_span};
use super::{Builder, Engine, Run};
use crate::engine::ledger::{Entry, Report, ReportQuery, ReportedUsage, RequestSnapshot};
use crate::engine::limits::RUN_ID_BYTES;
use crate::engine::trace::RunStamp;
use crate::plan::Api;
use crate::runtime::assembly::Assembly;
use crate::runtime::conversation::ConversationState;
use crate::runtime::error::Error;

impl Builder {
    /// Keeps the ledger in this SQLite file, which is made if it is absent, in place of memory. Several engines
    /// and processes may share one. It needs the feature `sqlite`.
    pub fn ledger(mut self, file: impl Into<PathBuf>) -> Builder {
        self.ledger.file = Some(file.into());
        self
    }

    /// How many requests the ledger keeps. The default is 20,000. A file remembers this.
    pub fn ledger_max_requests(mut self, requests: u64) -> Builder {
        self.ledger.retention.requests = Some(requests);
        self
    }

    /// How long the ledger keeps a request. The default is 90 days. A file remembers this.
    pub fn ledger_max_age(mut self, age: Duration) -> Builder {
        self.ledger.retention.age = Some(age);
        self
    }

    /// Keeps the text of prompts in the ledger, so that a miss can quote what changed.
    pub fn ledger_text(mut self, keep: bool) -> Builder {
        self.ledger.keeps_text = keep;
        self
    }

    /// Turns trace ids into links in the ledger's report, as in `https://traces.example/trace/{trace_id}`.
    pub fn trace_url(mut self, pattern: impl Into<String>) -> Builder {
        self.ledger.trace_url = Some(pattern.into());
        self
    }
}

impl Engine {
    /// Enters a request in the ledger, and returns what it cost and why it missed the cache, if it did.
    ///
    /// `usage` is a provider's usage object or whole response, or a [`Usage`](crate::Usage). [`Run::send`] and
    /// `ask` sources record their own calls. With a ledger in a file, this waits for the disk.
    pub fn record(&self, assembly: &Assembly, usage: impl Serialize) -> Result<Entry, Error> {
        let json = serde_json::to_value(usage)
            .map_err(|error| Error::data(format!("the usage cannot be written as JSON: {error}")))?;
        let used = ReportedUsage::read(&json)?;
        let ledger = &self.core.ledger;
        let request = RequestSnapshot::new(assembly, None, ledger.keeps_text)?;
        let api = assembly.model.as_ref().and_then(|(_, model)| model.api).or(used.api);
        let entry = ledger.record(request, used, self.core.sources.millis()?)?;
        record_in_span(&call_span(api), &entry);
        Ok(entry)
    }

    /// The cost of the recorded requests: in total, over time, by run, by cause and by block.
    pub fn cache_report(&self) -> Result<Report, Error> {
        self.cache_report_on(&ReportQuery::default())
    }

    pub(crate) fn cache_report_on(&self, query: &ReportQuery) -> Result<Report, Error> {
        self.core.ledger.report(query)
    }

    /// Stores an assembly's request in the ledger until its usage arrives under the same id.
    pub(crate) fn store_pending(&self, id: &str, assembly: &Assembly, api: Option<Api>) -> Result<(), Error> {
        let ledger = &self.core.ledger;
        ledger.store_pending(id, RequestSnapshot::new(assembly, api, ledger.keeps_text)?)
    }

    pub(crate) fn record_usage(&self, id: &str, used: ReportedUsage) -> Result<Entry, Error> {
        let api = used.api;
        let entry = self.core.ledger.record_usage(id, used, self.core.sources.millis()?)?;
        record_in_span(&call_span(api), &entry);
        Ok(entry)
    }
}

/// The ids of a run in the ledger and in the host's traces.
#[derive(Clone)]
pub(super) struct RunIds {
    id: Arc<str>,
    trace_id: Option<Arc<str>>,
}

impl RunIds {
    pub fn new() -> RunIds {
        // A forked process would repeat its parent's random numbers.
        let id = fastrand::u64(..) ^ u64::from(std::process::id());
        RunIds { id: format!("{id:016x}").into(), trace_id: None }
    }
}

fn truncate_id(id: &str) -> Arc<str> {
    id.split_at(id.floor_char_boundary(RUN_ID_BYTES)).0.into()
}

impl Run {
    /// The run's id in the ledger: random, unless set by [`Run::with_id`].
    pub fn id(&self) -> &str {
        &self.ids.id
    }

    /// The id of the host's trace, if [one was given](Run::with_trace_id).
    pub fn trace_id(&self) -> Option<&str> {
        self.ids.trace_id.as_deref()
    }

    /// The same run under the host's own id, truncated to 256 bytes.
    #[must_use]
    pub fn with_id(mut self, id: &str) -> Run {
        self.ids.id = truncate_id(id);
        self
    }

    /// The same run, with the id of the host's trace for the ledger to keep beside its requests.
    #[must_use]
    pub fn with_trace_id(mut self, trace_id: &str) -> Run {
        self.ids.trace_id = Some(truncate_id(trace_id));
        self
    }

    /// The provider's count of the request that gave `state`, if the ledger has it and a budget can use it. An error
    /// only leaves the estimate as it is, so it comes back as a warning.
    pub(super) async fn recorded_tokens(
        &self,
        state: Option<&ConversationState>,
    ) -> (Option<u64>, Option<String>) {
        let Some(estimate) = state.and_then(|state| state.0.estimate.clone()) else { return (None, None) };
        let core = self.state.core.clone();
        let is_on_disk = core.ledger.is_on_disk;
        let look_up = move || core.ledger.prompt_tokens(&estimate.request).map_err(|error| error.to_string());
        let found = match is_on_disk {
            true => tokio::task::spawn_blocking(look_up).await.unwrap_or_else(|error| Err(error.to_string())),
            false => look_up(),
        };
        found.map_or_else(
            |cause| (None, Some(format!("the last usage cannot correct the estimate: {cause}"))),
            |tokens| (tokens, None),
        )
    }

    pub(super) fn stamp(&self) -> Result<RunStamp, Error> {
        let RunIds { id, trace_id } = self.ids.clone();
        Ok(RunStamp { at: self.state.core.sources.millis()?, run: id, trace_id })
    }
}

#[cfg(feature = "http")]
impl super::EngineCore {
    /// Records a call of the built-in client. The answer has been paid for, so a ledger error is only a warning.
    pub(super) async fn record_call(
        self: &Arc<Self>,
        assembly: &Assembly,
        used: ReportedUsage,
        span: &tracing::Span,
    ) -> Option<String> {
        let core = self.clone();
        let request = RequestSnapshot::new(assembly, None, self.ledger.keeps_text);
        let record = move || core.ledger.record(request?, used, core.sources.millis()?);
        let recorded = tokio::task::spawn_blocking(record).await.map_err(|error| error.to_string());
        let recorded = recorded.and_then(|entry| entry.map_err(|error| error.to_string()));
        let cause = recorded.map(|entry| record_in_span(span, &entry)).err()?;
        Some(format!("the call is not recorded: {cause}"))
    }
}

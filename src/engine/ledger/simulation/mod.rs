//! A stand-in for a provider. It works out the usage that each request would have, and keeps a ledger of its own.

mod prompt_cache;
mod provider_edits;
mod token_counts;

use std::time::Duration;

use jiff::Timestamp;

use super::request::RecordedRequest;
use super::{
    Cause, Entry, Ledger, LedgerSettings, Report, ReportQuery, ReportedUsage, RequestSnapshot, Retention,
};
use crate::engine::Engine;
use crate::runtime::assembly::Assembly;
use crate::runtime::error::Error;
use crate::runtime::message::{Message, Usage};
use prompt_cache::PromptCache;
use token_counts::RequestCounter;

pub(crate) struct SimulatedProvider {
    counter: RequestCounter,
    cache: PromptCache,
    ledger: Ledger,
}

pub(crate) struct SimulatedCall {
    pub entry: Entry,
    /// The reason that the conversation started afresh, or had the provider clear more.
    pub prefix_break: Option<(Cause, String)>,
}

impl SimulatedProvider {
    /// `engine` supplies the token counters. Its own ledger is left alone.
    pub fn new(engine: &Engine) -> Result<SimulatedProvider, Error> {
        let retention = Retention { requests: Some(u64::MAX), age: Some(Duration::MAX) };
        Ok(SimulatedProvider {
            counter: RequestCounter::new(engine.clone()),
            cache: PromptCache::default(),
            ledger: Ledger::open(&LedgerSettings { retention, ..LedgerSettings::default() })?,
        })
    }

    /// Bills a request that is sent at `at`, and that the model answers with `reply`.
    pub fn call(
        &mut self,
        assembly: Assembly,
        reply: &[Message],
        at: Timestamp,
    ) -> Result<SimulatedCall, Error> {
        let assembly = provider_edits::apply(assembly)
            .map_err(|cause| Error::data(format!("cannot simulate the `context_management`: {cause}")))?;
        let now = at.as_millisecond().try_into().unwrap_or(0);
        let mut snapshot = RequestSnapshot::new(&assembly, None, false)?;
        snapshot.stamp.at = now;
        let prefix_break = snapshot.prefix_break.clone();
        let (tokens, output) = self.counter.count(&assembly, &snapshot.shape, reply)?;

        let reported = |usage| ReportedUsage { usage, ..ReportedUsage::default() };
        let request = RecordedRequest::new(snapshot, &reported(Usage::default()), now);
        let usage = Usage { output, ..self.cache.serve(&request, &tokens) };
        let entry = self.ledger.record(request.snapshot, reported(usage), now)?;
        Ok(SimulatedCall { entry, prefix_break })
    }

    /// The sums over all calls.
    pub fn report(&self) -> Result<Report, Error> {
        self.ledger.report(&ReportQuery { runs: Some(0), ..ReportQuery::default() })
    }
}

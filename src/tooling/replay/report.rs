//! The result of a replay, and its building from one request after another.

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::breaks::PrefixFacts;
use super::summary::SummaryStandIn;
use super::{Attempt, Exchange, Replay};
use crate::engine::ledger::{Bill, Cause, CauseCost, SimulatedProvider};
use crate::runtime::assembly::Assembly;
use crate::runtime::edits::{self, Edit, EditKind};
use crate::runtime::error::Error;
use crate::runtime::message::{Message, Part, Role, Usage};

const DURABLE: &str =
    "a `durable` message is made from the data at each request, and is not added to the transcript";

/// The output of `replay --format json`.
#[derive(Serialize)]
pub(crate) struct ReplayReport {
    pub prompt: String,
    pub plan: String,
    /// Whether the requests had a conversation state.
    pub state: bool,
    /// The time between requests, if the transcript has none of its own.
    pub interval_seconds: Option<f64>,
    pub counter: String,
    pub budget: Option<ReplayBudget>,
    pub peak_tokens: u64,
    pub failed: usize,
    /// The bill for the requests and the summaries together.
    pub total: Bill,
    pub summaries: Bill,
    /// The size of the text that stands in for each summary.
    pub summary_tokens: usize,
    pub misses: Vec<CauseCost>,
    pub breaks: Vec<ReplayBreak>,
    pub requests: Vec<ReplayedRequest>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub(crate) struct ReplayBudget {
    pub unit: &'static str,
    pub limit: usize,
}

#[derive(Serialize)]
pub(crate) struct ReplayBreak {
    pub request: usize,
    pub at: String,
    pub cause: Cause,
    pub reason: String,
    pub tokens_before: u64,
    pub tokens_after: u64,
}

/// A request that failed has an `error`, and no size or usage.
#[derive(Default, Serialize)]
pub(crate) struct ReplayedRequest {
    /// Its number, from 1.
    pub request: usize,
    pub line: Option<usize>,
    pub at: String,
    /// The length of the history that it was given.
    pub messages: usize,
    pub tokens: Option<u64>,
    /// Its size in the budget's unit.
    pub budget_used: Option<usize>,
    pub usage: Option<Usage>,
    pub cost: Option<f64>,
    pub miss: Option<Cause>,
    pub error: Option<String>,
}

pub(super) struct ReportBuilder<'a> {
    replay: &'a Replay,
    summary: &'a SummaryStandIn,
    provider: SimulatedProvider,
    summaries: Bill,
    requests: Vec<ReplayedRequest>,
    breaks: Vec<ReplayBreak>,
    /// The prefix and the tokens of the last request that was sent.
    last: Option<(PrefixFacts, u64)>,
    warnings: IndexSet<String>,
    /// Each repair once, by its place and its cause.
    repairs: IndexMap<(String, Option<&'static str>), Edit>,
}

impl<'a> ReportBuilder<'a> {
    pub fn new(replay: &'a Replay, summary: &'a SummaryStandIn) -> Result<Self, Error> {
        Ok(ReportBuilder {
            replay,
            summary,
            provider: SimulatedProvider::new(&replay.engine)?,
            summaries: Bill::default(),
            requests: Vec::new(),
            breaks: Vec::new(),
            last: None,
            warnings: replay.recording.warnings.iter().cloned().collect(),
            repairs: IndexMap::new(),
        })
    }

    pub fn add(&mut self, exchange: &Exchange, attempt: Attempt) -> Result<(), Error> {
        let request = ReplayedRequest {
            request: self.requests.len() + 1,
            line: exchange.line,
            at: exchange.at.to_string(),
            messages: exchange.reply.start,
            ..ReplayedRequest::default()
        };
        for summary_request in attempt.summary_requests {
            if let Err(error) = self.check_body(&summary_request) {
                self.warnings.insert(format!("a summary is assumed, but its request would fail: {error}"));
            }
            let reply = Message::new(Role::Assistant, vec![Part::text(self.summary.text.clone())]);
            self.summaries.add(&self.provider.call(summary_request, &[reply], exchange.at)?.entry);
        }
        let request =
            match attempt.assembly.and_then(|assembly| self.check_body(&assembly).map(|()| assembly)) {
                Ok(assembly) => self.send(exchange, assembly, request)?,
                Err(error) => ReplayedRequest { error: Some(error.to_string()), ..request },
            };
        self.requests.push(request);
        Ok(())
    }

    /// Fails where the model's provider is known to refuse the request.
    fn check_body(&mut self, assembly: &Assembly) -> Result<(), Error> {
        if let Some(api) = assembly.model.as_ref().and_then(|(_, model)| model.api) {
            self.warnings.extend(assembly.request(api)?.warnings);
        }
        Ok(())
    }

    fn send(
        &mut self,
        exchange: &Exchange,
        assembly: Assembly,
        request: ReplayedRequest,
    ) -> Result<ReplayedRequest, Error> {
        self.collect_warnings(&assembly);
        let prefix = PrefixFacts::of(&assembly);
        let budget_used = assembly.budget.as_ref().map(|budget| budget.used);
        let call = self.provider.call(assembly, self.replay.recording.reply(exchange), exchange.at)?;
        let tokens = call.entry.usage.prompt_tokens();
        let request = ReplayedRequest {
            tokens: Some(tokens),
            budget_used,
            usage: Some(call.entry.usage),
            cost: call.entry.cost,
            miss: call.entry.miss.as_ref().map(|miss| miss.cause),
            ..request
        };
        if let Some((last, tokens_before)) = &self.last
            && let Some((cause, reason)) = prefix.break_since(last, call)
        {
            self.breaks.push(ReplayBreak {
                request: request.request,
                at: request.at.clone(),
                cause,
                reason,
                tokens_before: *tokens_before,
                tokens_after: tokens,
            });
        }
        self.last = Some((prefix, tokens));
        Ok(request)
    }

    /// Leaves out the warnings of cuts and breaks, which are what the report is about.
    fn collect_warnings(&mut self, assembly: &Assembly) {
        let break_reason = assembly.prefix.as_ref().and_then(|prefix| prefix.reason.as_deref());
        let is_reported = |warning: &String| {
            assembly.edit_warnings.contains(warning)
                || break_reason.is_some_and(|reason| warning.ends_with(reason))
        };
        self.warnings.extend(assembly.warnings.iter().filter(|warning| !is_reported(warning)).cloned());
        self.warnings.extend((!assembly.durable.is_empty()).then(|| DURABLE.to_owned()));
        for repair in assembly.edits.iter().filter(|edit| edit.kind == EditKind::Repaired) {
            self.repairs.entry((repair.place(), repair.why)).or_insert_with(|| repair.clone());
        }
    }

    pub fn finish(self) -> Result<ReplayReport, Error> {
        let Replay { engine, prompt, exchanges, keeps_state, .. } = self.replay;
        let program = engine.program();
        let declared = program.prompt(prompt)?;
        let ledger = self.provider.report()?;
        Ok(ReplayReport {
            prompt: prompt.clone(),
            plan: program.hash.clone(),
            state: *keeps_state,
            interval_seconds: exchanges.first().and_then(|first| Some(first.interval?.as_secs_f64())),
            counter: declared.counter.name().to_owned(),
            budget: declared
                .budget
                .map(|budget| ReplayBudget { unit: budget.unit.name(), limit: budget.most }),
            peak_tokens: self.requests.iter().filter_map(|request| request.tokens).max().unwrap_or(0),
            failed: self.requests.iter().filter(|request| request.error.is_some()).count(),
            total: ledger.total,
            summaries: self.summaries,
            summary_tokens: self.summary.tokens,
            misses: ledger.causes,
            breaks: self.breaks,
            requests: self.requests,
            warnings: self.warnings.into_iter().chain(edits::warnings(self.repairs.values())).collect(),
        })
    }
}

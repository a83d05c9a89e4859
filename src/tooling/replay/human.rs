//! A replay's report, for a terminal.

use std::time::Duration;

use super::report::{ReplayBreak, ReplayBudget, ReplayReport, ReplayedRequest};
use crate::runtime::time::format_millis;
use crate::tooling::report::bill::{bill_lines, causes_table, counted_by, dollars, whole_seconds};
use crate::tooling::report::{count, table};

impl ReplayReport {
    pub fn human(&self) -> String {
        let lines =
            [Some(self.heading()), self.times(), self.peak()].into_iter().flatten().chain(self.bill());
        let breaks = self.breaks.iter().map(|found| {
            let ReplayBreak { request, at, cause, reason, tokens_before, tokens_after } = found;
            let [before, after] = [tokens_before, tokens_after].map(u64::to_string);
            [request.to_string(), whole_seconds(at), cause.name().to_owned(), before, after, reason.clone()]
        });
        lines.map(|line| line + "\n").collect::<String>()
            + &causes_table(&self.misses)
            + &table([">break at request", "time", "cause", ">before", ">after", "why"], breaks)
    }

    /// One line for each run of requests that failed in the same way.
    pub fn failures(&self) -> Vec<String> {
        let describe = |run: &[ReplayedRequest]| {
            let (first, later) = run.split_first()?;
            let line = first.line.map(|line| format!(", before line {line}")).unwrap_or_default();
            let more =
                if later.is_empty() { String::new() } else { format!(", and the next {}", later.len()) };
            Some(format!("request {}{line}{more}: {}", first.request, first.error.as_ref()?))
        };
        self.requests.chunk_by(|a, b| a.error == b.error).filter_map(describe).collect()
    }

    fn heading(&self) -> String {
        let requests = count(self.requests.len(), "request");
        let state = if self.state { "a" } else { "no" };
        let failed =
            if self.failed > 0 { format!(", of which {} failed", self.failed) } else { String::new() };
        format!("prompt `{}`, simulated with {state} state: {requests}{failed}", self.prompt)
    }

    fn times(&self) -> Option<String> {
        let millis = Duration::try_from_secs_f64(self.interval_seconds?).ok()?.as_millis().try_into().ok()?;
        Some(format!("times: the transcript has none, so requests are {} apart", format_millis(millis)))
    }

    fn peak(&self) -> Option<String> {
        let peak = self.requests.iter().find(|request| request.tokens == Some(self.peak_tokens))?;
        let counted = counted_by(&self.counter);
        let budget = self
            .budget
            .as_ref()
            .map(|ReplayBudget { unit, limit }| format!("; the budget is {limit} {unit}"));
        let budget = budget.unwrap_or_default();
        Some(format!("peak: {} tokens ({counted}), at request {}{budget}", self.peak_tokens, peak.request))
    }

    fn bill(&self) -> Vec<String> {
        if self.total.requests == 0 {
            return Vec::new();
        }
        let mut lines = bill_lines(&self.total, "call");
        if self.summaries.requests > 0 {
            let cost = self.summaries.cost.map(|cost| format!(", for {} of that cost", dollars(Some(cost))));
            let (calls, tokens) = (self.summaries.requests, self.summary_tokens);
            lines.push(format!(
                "summaries: {calls}, each taken to be {tokens} tokens{}",
                cost.unwrap_or_default()
            ));
        }
        lines
    }
}

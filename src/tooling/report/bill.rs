//! Usage, costs and misses, for a terminal.

use super::{count, table};
use crate::engine::ledger::{Bill, CauseCost};
use crate::plan::Counter;
use crate::runtime::message::Usage;

pub(crate) fn usage_text(usage: Usage) -> String {
    let Usage { input, cache_read, cache_write, output, .. } = usage;
    format!(
        "usage: {input} input tokens, {cache_read} read from the cache, {cache_write} written to it, {output} output tokens"
    )
}

pub(crate) fn dollars(cost: Option<f64>) -> String {
    match cost {
        Some(cost) if cost > 0.0 && cost < 0.001 => format!("${cost:.6}"),
        Some(cost) => format!("${cost:.4}"),
        None => "-".to_owned(),
    }
}

pub(crate) fn cost_text(cost: Option<f64>, without_cache: Option<f64>) -> String {
    match cost {
        Some(_) => format!("cost: {}, and {} with no cache", dollars(cost), dollars(without_cache)),
        None => "cost: unknown; give the model a `price`, unless a request's `note` names another cause"
            .to_owned(),
    }
}

/// A bill's usage and cost. `noun` names the requests that it counts.
pub(crate) fn bill_lines(bill: &Bill, noun: &str) -> Vec<String> {
    let mut lines = vec![usage_text(bill.usage), cost_text(bill.cost, bill.cost_without_cache)];
    if bill.unpriced > 0 && bill.cost.is_some() {
        lines.push(format!("not in the cost: {} with no known price", count(bill.unpriced as usize, noun)));
    }
    lines
}

/// The way that the counter of this name arrives at a number of tokens.
pub(crate) fn counted_by(counter: &str) -> String {
    if counter == Counter::Estimate.name() { "estimated".to_owned() } else { format!("by `{counter}`") }
}

pub(crate) fn whole_seconds(time: &str) -> String {
    time.split_once('.').map_or(time.to_owned(), |(whole, _)| format!("{whole}Z"))
}

pub(crate) fn causes_table(causes: &[CauseCost]) -> String {
    let rows = causes.iter().map(|row| {
        [row.cause.name().to_owned(), row.misses.to_string(), row.tokens.to_string(), dollars(row.cost)]
    });
    table(["cause", ">misses", ">tokens", ">cost"], rows)
}

//! Sums of a ledger's entries.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::entry::{Bill, Cause, Entry, Miss, add_cost};
use super::price_table;
use crate::runtime::time::{parse_duration, parse_timestamp};

/// The lengths that a timeline's periods can have, in seconds. A timeline takes the shortest that is enough.
const PERIODS: [i64; 5] = [60, 600, 3_600, 86_400, 604_800];
const MAX_PERIODS: i64 = 200;

/// What the requests in a ledger cost.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Report {
    /// The date of the built-in prices. A request keeps the price that it had when it was recorded.
    pub prices_date: String,
    /// The sums over all of them.
    pub total: Bill,
    /// The sums for each version of each prompt, by name and then in the order of first use.
    pub versions: Vec<VersionBill>,
    /// What each cause of a miss cost, dearest first.
    pub causes: Vec<CauseCost>,
    /// What each block's changes cost, dearest first.
    pub blocks: Vec<BlockCost>,
    /// The length of each period of `timeline`, in seconds.
    pub period_seconds: u64,
    /// The periods that had a request, oldest first.
    pub timeline: Vec<Period>,
    /// How many runs there are, which may be more than `runs` lists.
    pub run_count: u64,
    /// The runs, the most recently active first.
    pub runs: Vec<RunBill>,
}

/// The requests that used one version of a prompt.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct VersionBill {
    /// The prompt's name.
    pub prompt: String,
    /// Its version, if that was recorded.
    pub version: Option<String>,
    /// The provider's name for the model.
    pub model: Option<String>,
    /// When the first of them was assembled, in RFC 3339.
    pub first_at: String,
    /// When the last of them was.
    pub last_at: String,
    /// Their sums.
    pub total: Bill,
}

/// The misses that had one cause.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct CauseCost {
    /// The cause.
    pub cause: Cause,
    /// How many there were.
    pub misses: u64,
    /// An estimate of the tokens that were not read.
    pub tokens: u64,
    /// What those cost beyond the price of reading them.
    pub cost: Option<f64>,
}

/// The misses in which one block was the first to differ.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct BlockCost {
    /// The block's name.
    pub block: String,
    /// The prompts in which that happened.
    pub prompts: BTreeSet<String>,
    /// The values behind its changes.
    pub values: BTreeSet<String>,
    /// How many there were.
    pub misses: u64,
    /// An estimate of the tokens that were not read.
    pub tokens: u64,
    /// What those cost beyond the price of reading them.
    pub cost: Option<f64>,
}

/// The requests of a stretch of time.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Period {
    /// When it starts, in RFC 3339.
    pub start: String,
    /// Their sums.
    pub total: Bill,
}

/// The requests of one run.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct RunBill {
    /// The run's id.
    pub id: String,
    /// When its first request was assembled, in RFC 3339.
    pub at: String,
    /// The first trace id that its requests had.
    pub trace_id: Option<String>,
    /// A link to that trace, if the host gave a pattern for one.
    pub trace_url: Option<String>,
    /// Their sums.
    pub total: Bill,
    /// Each of them, in the order in which they were recorded.
    pub requests: Vec<Entry>,
}

/// The filter that selects the requests of a report.
#[derive(Default)]
pub(crate) struct ReportQuery {
    pub since: Option<Timestamp>,
    pub prompt: Option<String>,
    pub run: Option<String>,
    /// The most runs to list. The sums still cover all runs.
    pub runs: Option<usize>,
}

/// Reads a time, or a duration to go back from `now`.
pub(crate) fn parse_since(text: &str, now: Timestamp) -> Result<Timestamp, &'static str> {
    let stretch = parse_duration(text).filter(|stretch| !stretch.is_negative());
    let start = stretch.map(|stretch| now.checked_sub(stretch).unwrap_or(Timestamp::MIN));
    start
        .or(parse_timestamp(text))
        .ok_or("write a duration such as `24h`, or a time such as `2026-07-25T14:00:00Z`")
}

/// A URL pattern with a placeholder for a trace id.
pub(crate) struct TraceUrl(String);

impl TraceUrl {
    const PLACEHOLDER: &str = "{trace_id}";

    pub fn new(pattern: &str) -> Result<TraceUrl, &'static str> {
        let rest = pattern.strip_prefix("https://").or(pattern.strip_prefix("http://")).unwrap_or_default();
        match rest.find(['/', '?', '#']).zip(rest.find(Self::PLACEHOLDER)) {
            Some((host_end, place)) if (1..place).contains(&host_end) => Ok(TraceUrl(pattern.to_owned())),
            _ => Err("a trace URL starts with `https://` or `http://`, and has `{trace_id}` after its host"),
        }
    }

    /// An id that could change the meaning of a URL gets no link.
    fn link(&self, id: &str) -> Option<String> {
        let is_plain = id.starts_with(|c: char| c.is_ascii_alphanumeric())
            && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        is_plain.then(|| self.0.replace(Self::PLACEHOLDER, id))
    }
}

impl Report {
    pub(super) fn new(mut entries: Vec<Entry>, query: &ReportQuery, trace_url: Option<&TraceUrl>) -> Report {
        entries.retain(|entry| {
            query.since.is_none_or(|since| parse_timestamp(&entry.at).is_some_and(|at| at >= since))
                && query.prompt.as_ref().is_none_or(|prompt| entry.prompt == *prompt)
                && query.run.as_ref().is_none_or(|run| entry.run == *run)
        });
        let total = Bill::of(&entries);
        let versions = versions(&entries);
        let causes = causes(&entries);
        let blocks = blocks(&entries);
        let (period_seconds, timeline) = timeline(&entries);
        let mut by_run = IndexMap::<_, Vec<_>>::new();
        entries.into_iter().rev().for_each(|entry| by_run.entry(entry.run.clone()).or_default().push(entry));
        let run_count = by_run.len() as u64;
        let listed = by_run.into_iter().take(query.runs.unwrap_or(usize::MAX));
        let runs = listed.map(|(id, requests)| run_bill(id, requests, trace_url)).collect();
        let prices_date = price_table::date().to_owned();
        Report { prices_date, total, versions, causes, blocks, period_seconds, timeline, run_count, runs }
    }
}

/// `requests` has the newest first.
fn run_bill(id: String, mut requests: Vec<Entry>, trace_url: Option<&TraceUrl>) -> RunBill {
    requests.reverse();
    let total = Bill::of(&requests);
    let at = requests.first().map(|entry| entry.at.clone()).unwrap_or_default();
    let trace_id = requests.iter().find_map(|entry| entry.trace_id.clone());
    let trace_url = trace_url.zip(trace_id.as_ref()).and_then(|(pattern, id)| pattern.link(id));
    RunBill { id, at, trace_id, trace_url, total, requests }
}

fn versions(entries: &[Entry]) -> Vec<VersionBill> {
    let mut rows = IndexMap::new();
    for entry @ Entry { prompt, version, model, at, .. } in entries {
        let row = rows.entry((prompt, version, model)).or_insert_with(|| VersionBill {
            prompt: prompt.clone(),
            version: version.clone(),
            model: model.clone(),
            first_at: at.clone(),
            last_at: String::new(),
            total: Bill::default(),
        });
        row.last_at.clone_from(at);
        row.total.add(entry);
    }
    rows.sort_by_key(|(prompt, ..), _| *prompt);
    rows.into_values().collect()
}

fn misses(entries: &[Entry]) -> impl Iterator<Item = (&Entry, &Miss)> {
    entries.iter().filter_map(|entry| Some((entry, entry.miss.as_ref()?)))
}

/// Sorts by cost and then by tokens, so rows with no price come last.
fn dearest_first<T>(rows: impl Iterator<Item = T>, measure: impl Fn(&T) -> (Option<f64>, u64)) -> Vec<T> {
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by(|a, b| {
        let (a_cost, a_tokens) = measure(a);
        let (b_cost, b_tokens) = measure(b);
        b_cost.unwrap_or(0.0).total_cmp(&a_cost.unwrap_or(0.0)).then(b_tokens.cmp(&a_tokens))
    });
    rows
}

fn causes(entries: &[Entry]) -> Vec<CauseCost> {
    let mut rows = BTreeMap::new();
    for (_, miss) in misses(entries) {
        let cause = miss.cause;
        let row = rows.entry(cause).or_insert(CauseCost { cause, misses: 0, tokens: 0, cost: None });
        row.misses += 1;
        row.tokens = row.tokens.saturating_add(miss.tokens);
        add_cost(&mut row.cost, miss.cost);
    }
    dearest_first(rows.into_values(), |row| (row.cost, row.tokens))
}

fn blocks(entries: &[Entry]) -> Vec<BlockCost> {
    let mut rows = BTreeMap::new();
    for (entry, miss) in misses(entries) {
        let Some(block) = &miss.block else { continue };
        let row = rows.entry(block).or_insert_with(|| BlockCost {
            block: block.clone(),
            prompts: BTreeSet::new(),
            values: BTreeSet::new(),
            misses: 0,
            tokens: 0,
            cost: None,
        });
        row.prompts.insert(entry.prompt.clone());
        row.values.extend(miss.values.iter().cloned());
        row.misses += 1;
        row.tokens = row.tokens.saturating_add(miss.tokens);
        add_cost(&mut row.cost, miss.cost);
    }
    dearest_first(rows.into_values(), |row| (row.cost, row.tokens))
}

fn timeline(entries: &[Entry]) -> (u64, Vec<Period>) {
    let timed = entries.iter().filter_map(|entry| Some((parse_timestamp(&entry.at)?.as_second(), entry)));
    let timed: Vec<_> = timed.collect();
    let seconds = || timed.iter().map(|(second, _)| *second);
    let span = seconds().max().unwrap_or(0) - seconds().min().unwrap_or(0);
    let [.., longest] = PERIODS;
    let period = PERIODS.into_iter().find(|period| span / period < MAX_PERIODS).unwrap_or(longest);
    let mut bills = BTreeMap::<_, Bill>::new();
    for (second, entry) in &timed {
        bills.entry(second - second.rem_euclid(period)).or_default().add(entry);
    }
    let start = |second| Timestamp::from_second(second).unwrap_or_default().to_string();
    let periods = bills.into_iter().map(|(second, total)| Period { start: start(second), total });
    (period.unsigned_abs(), periods.collect())
}

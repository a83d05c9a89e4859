//! The `record` and `ledger` commands, which need a ledger's file and no project.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use clap::Args;
use jiff::Timestamp;

use super::options::{parse_id, parse_trace_url};
use super::output::ReportFormat;
use super::{CliError, files};
use crate::disk;
use crate::engine::ledger::{
    self, Bill, Entry, LedgerSettings, Report, ReportQuery, ReportedUsage, parse_since,
};
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::wording::one_line;
use crate::tooling::json_input;
use crate::tooling::limits::DATA_BYTES;
use crate::tooling::report::bill::{bill_lines, causes_table, cost_text, dollars, usage_text, whole_seconds};
use crate::tooling::report::{count, table};

#[derive(Args)]
pub(super) struct RecordCommand {
    /// The file that `render --ledger` was given.
    ledger: PathBuf,
    /// The provider's response or its usage, as JSON; `-` for standard input.
    #[arg(long, value_name = "FILE")]
    usage: PathBuf,
    /// The id that `render --request` was given [default: the last request rendered with none].
    #[arg(long, value_name = "ID", value_parser = parse_id)]
    request: Option<String>,
    /// What the request cost, in words or as JSON.
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
}

impl RecordCommand {
    pub fn run(self) -> Result<(), CliError> {
        let json = json_input::value(files::read(&self.usage, DATA_BYTES)).map_err(|cause| {
            Error::data(format!("cannot read the usage in {}: {cause}", files::input_name(&self.usage)))
        })?;
        let usage = ReportedUsage::read(&json)?;
        let now = Timestamp::now().as_millisecond().unsigned_abs();
        let entry = open(&self.ledger, None)?.record_usage(&self.request.unwrap_or_default(), usage, now)?;
        Ok(self.format.print(&entry, entry_text)?)
    }
}

#[derive(Args)]
pub(super) struct LedgerCommand {
    /// The file that `--ledger` was given.
    ledger: PathBuf,
    /// Only the requests since a time in RFC 3339, or of the last stretch such as `24h`.
    #[arg(long, value_name = "TIME", value_parser = |text: &str| parse_since(text, Timestamp::now()))]
    since: Option<Timestamp>,
    /// Only the requests of this prompt.
    #[arg(long, value_name = "NAME")]
    prompt: Option<String>,
    /// Only the requests of this run.
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// How many runs to list. The sums are over all.
    #[arg(long, value_name = "NUMBER", default_value = "100")]
    runs: usize,
    /// Turns trace ids into links, as in `https://traces.example/trace/{trace_id}`.
    #[arg(long, value_name = "PATTERN", env = "PROMPTPLAN_TRACE_URL", value_parser = parse_trace_url)]
    trace_url: Option<String>,
    /// Tables to read, or the JSON of `GET /v1/cache`.
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
}

impl LedgerCommand {
    pub fn run(self) -> Result<(), CliError> {
        let query =
            ReportQuery { since: self.since, prompt: self.prompt, run: self.run, runs: Some(self.runs) };
        let report = open(&self.ledger, self.trace_url)?.report(&query)?;
        Ok(self.format.print(&report, report_text)?)
    }
}

/// Opens an existing ledger. A missing or empty file is refused: opening would initialise it, and a wrong path would
/// then look like a ledger with no requests.
fn open(path: &Path, trace_url: Option<String>) -> Result<ledger::Ledger, Error> {
    let problem = match std::fs::metadata(path) {
        Ok(found) => (found.is_file() && found.len() == 0).then(|| "it is empty".to_owned()),
        Err(error) => Some(disk::describe_error(&error)),
    };
    if let Some(cause) = problem {
        let message = format!("cannot use the ledger `{}`: {cause}", files::display(path));
        return Err(Error::new(ErrorKind::Ledger, message));
    }
    let settings = LedgerSettings { file: Some(path.to_owned()), trace_url, ..LedgerSettings::default() };
    ledger::Ledger::open(&settings)
}

fn entry_text(entry: &Entry) -> String {
    let mut out =
        format!("{}\n{}\n", usage_text(entry.usage), cost_text(entry.cost, entry.cost_without_cache));
    if let Some(note) = &entry.note {
        let _ = writeln!(out, "note: {}", one_line(note));
    }
    if let Some(miss) = &entry.miss {
        let _ = writeln!(out, "miss ({}): {}", miss.cause.name(), one_line(&miss.message));
        if let Some(excerpt) = &miss.excerpt {
            let _ = writeln!(out, "  before: {:?}\n  after:  {:?}", excerpt.before, excerpt.after);
        }
    }
    out
}

fn report_text(report: &Report) -> String {
    if report.total.requests == 0 {
        return "no recorded requests\n".to_owned();
    }
    let requests = count(report.total.requests as usize, "request");
    let runs = count(report.run_count as usize, "run");
    let out = format!("{requests} in {runs}\n{}\n", bill_lines(&report.total, "request").join("\n"));
    let blocks = report.blocks.iter().map(|row| {
        let values = Vec::from_iter(row.values.iter().map(String::as_str)).join(", ");
        [row.block.clone(), row.misses.to_string(), row.tokens.to_string(), dollars(row.cost), values]
    });
    out + &versions_table(report)
        + &causes_table(&report.causes)
        + &table(["block", ">misses", ">tokens", ">cost", "values"], blocks)
        + &runs_text(report)
}

fn versions_table(report: &Report) -> String {
    let rows = report.versions.iter().map(|row| {
        let [version, model] = [&row.version, &row.model].map(|text| text.clone().unwrap_or_default());
        let (requests, cost) = (row.total.requests.to_string(), dollars(row.total.cost));
        [row.prompt.clone(), version, model, requests, cost, whole_seconds(&row.last_at)]
    });
    table(["prompt", "version", "model", ">requests", ">cost", "last used"], rows)
}

fn runs_text(report: &Report) -> String {
    let runs = report.runs.iter().map(|run| {
        let Bill { requests, usage, cost, cost_without_cache, .. } = run.total;
        let [requests, input, read, written] =
            [requests, usage.input, usage.cache_read, usage.cache_write].map(|n| n.to_string());
        let trace = run.trace_url.clone().or(run.trace_id.clone()).unwrap_or_default();
        let [cost, uncached] = [cost, cost_without_cache].map(dollars);
        [run.id.clone(), requests, input, read, written, cost, uncached, whole_seconds(&run.at), trace]
    });
    let misses = report.runs.iter().flat_map(|run| run.requests.iter().rev()).filter_map(|entry| {
        let miss =
            entry.miss.as_ref().filter(|miss| miss.cause != ledger::Cause::First || miss.tokens > 0)?;
        Some([entry.run.clone(), dollars(miss.cost), entry.prompt.clone(), miss.message.clone()])
    });
    table(["run", ">requests", ">input", ">read", ">written", ">cost", ">no cache", "started", "trace"], runs)
        + &table(["miss in run", ">cost", "prompt", "why"], misses)
}

//! The ledger's routes: recording usage, and the cache report.

use axum::extract::State;
use axum::http::{HeaderMap, Uri};
use jiff::Timestamp;
use percent_encoding::percent_decode_str;

use super::body::{self, UsageRequest};
use super::error::{ApiError, bad_request, json};
use super::{ApiResult, HttpServer, ServerState, work};
use crate::engine::ledger::{ReportQuery, ReportedUsage, parse_since};
use crate::runtime::suggest;
use crate::runtime::wording::quoted;

/// The default number of runs that a report lists.
const DEFAULT_RUNS: usize = 100;

/// The report's query parameters, as `(name, description)`.
pub(super) const PARAMETERS: [(&str, &str); 4] = [
    ("since", "Only the requests since this time in RFC 3339, or of this last stretch, such as `24h`."),
    ("prompt", "Only the requests of this prompt."),
    ("run", "Only the requests of this run."),
    ("runs", "How many runs to list. The default is 100. The sums are over all."),
];

pub(super) fn record_usage(server: &HttpServer, UsageRequest { request, usage }: UsageRequest) -> ApiResult {
    let id = body::check_id("request", &request)?;
    let usage = ReportedUsage::read(&body::to_json("usage", usage)?)?;
    Ok(json(&server.engine.record_usage(id, usage)?))
}

pub(super) async fn report(State(server): ServerState, uri: Uri) -> ApiResult {
    let query = parse_query(uri.query().unwrap_or_default())?;
    work::blocking(server, move |server| Ok(json(&server.engine.cache_report_on(&query)?))).await
}

fn parse_query(text: &str) -> Result<ReportQuery, ApiError> {
    let mut query = ReportQuery { runs: Some(DEFAULT_RUNS), ..ReportQuery::default() };
    for pair in text.split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        let value = percent_decode_str(&value.replace('+', " ")).decode_utf8_lossy().into_owned();
        let invalid = |help: &str| bad_request(format!("`{name}` cannot be {}; {help}", quoted(&value)));
        match name {
            "since" => query.since = Some(parse_since(&value, Timestamp::now()).map_err(invalid)?),
            "runs" => query.runs = Some(value.parse().map_err(|_| invalid("write a whole number"))?),
            "prompt" => query.prompt = Some(value),
            "run" => query.run = Some(value),
            _ => {
                let help = suggest::help(name, "parameters", PARAMETERS.map(|(name, _)| name));
                return Err(bad_request(format!("unknown parameter {}; {help}", quoted(name))));
            }
        }
    }
    Ok(query)
}

/// The trace id in a W3C `traceparent` header. An invalid header is ignored, as that standard requires.
pub(super) fn trace_id(headers: &HeaderMap) -> Option<String> {
    let mut all = headers.get_all("traceparent").iter();
    let header = all.next().filter(|_| all.next().is_none())?.to_str().ok()?;
    let fields: Vec<_> = header.split('-').collect();
    let [version, trace, parent, flags, rest @ ..] = fields.as_slice() else { return None };
    let is_hex = |field: &str, length| {
        field.len() == length && field.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
    };
    let is_id = |field: &str, length| is_hex(field, length) && field.bytes().any(|b| b != b'0');
    // Only a later version may have more fields.
    let is_known = is_hex(version, 2) && *version != "ff" && (rest.is_empty() || *version != "00");
    (is_known && is_id(trace, 32) && is_id(parent, 16) && is_hex(flags, 2)).then(|| (*trace).to_owned())
}

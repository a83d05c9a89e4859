//! The bodies of requests, and how they are read.

use std::time::{Duration, SystemTime};

use axum::body::{Body, HttpBody};
use futures_util::StreamExt;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value as Json};

use super::refusal::{Code, Refusal};
use crate::disk;
use crate::plan::Api;
use crate::runtime::suggest::{self, one_line, quoted};
use crate::runtime::template::tape::{Tape, View};
use crate::runtime::time::parse_timestamp;
use crate::tooling::json_input;
use crate::tooling::limits::{REQUEST_BYTES, RUN_ID_BYTES, mebibytes};

const OWN_FORMAT: &str = "json";
/// The parser's errors quote the value at fault, however long.
const SHOWN_CHARS: usize = 300;

/// What to assemble a prompt from.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct AssembleRequest {
    /// The inputs. It may also give a source's value: that source then does not run.
    #[schemars(with = "Option<Map<String, Json>>")]
    pub data: Option<Tape>,
    /// The time that templates see, in RFC 3339. A run keeps that of its first request.
    #[schemars(extend("format" = "date-time"))]
    now: Option<String>,
    /// `json`, the default, or the provider whose request body to answer with.
    #[serde(default)]
    #[schemars(schema_with = "format_schema")]
    format: Option<String>,
    /// Requests with one id share a run, which pins the plan, the time and each source's value.
    #[schemars(length(min = 1, max = RUN_ID_BYTES))]
    run: Option<String>,
    /// The conversation's state from the last answer, or `{}` to start one. The answer has the next.
    #[schemars(with = "Option<Map<String, Json>>")]
    pub state: Option<Tape>,
    /// An id of the caller's, under which the request waits in the ledger for `POST /v1/usage`.
    #[schemars(length(min = 1, max = RUN_ID_BYTES))]
    request: Option<String>,
    /// The trace to keep beside it in the ledger, in place of the one in a `traceparent` header.
    #[schemars(length(min = 1, max = RUN_ID_BYTES))]
    trace_id: Option<String>,
}

/// What a provider reported of a request.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct UsageRequest {
    /// The id that the request was assembled with.
    #[schemars(length(min = 1, max = RUN_ID_BYTES))]
    pub request: String,
    /// The provider's usage object or its whole response, or a usage in our own shape.
    #[schemars(with = "Map<String, Json>")]
    pub usage: Tape,
}

/// Which cached values to drop.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct InvalidateRequest {
    /// A name from some source's `invalidate-on`.
    pub event: String,
    /// Only entries whose arguments match are dropped. A source ignores the names that it lacks.
    #[schemars(with = "Option<Map<String, Json>>")]
    pub args: Option<Tape>,
}

fn formats() -> impl Iterator<Item = &'static str> {
    [OWN_FORMAT].into_iter().chain(Api::ALL.map(Api::name))
}

fn format_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"enum": formats().map(Some).chain([None]).collect::<Vec<_>>()})
}

pub(super) fn bad_request(message: impl Into<String>) -> Refusal {
    Refusal::new(Code::BadRequest, message)
}

impl AssembleRequest {
    pub fn now(&self) -> Result<Option<SystemTime>, Refusal> {
        let read = |text: &str| {
            parse_timestamp(text).and_then(|at| at.try_into().ok()).ok_or_else(|| {
                bad_request("`now` must be a time with its offset, such as `2026-07-25T14:00:00Z`")
            })
        };
        self.now.as_deref().map(read).transpose()
    }

    pub fn provider(&self) -> Result<Option<Api>, Refusal> {
        let find = |name: &str| {
            Api::ALL.into_iter().find(|api| api.name() == name).ok_or_else(|| {
                let help = suggest::help(name, "formats", formats().collect::<Vec<&str>>());
                bad_request(format!("unknown format {}; {help}", quoted(name)))
            })
        };
        self.format.as_deref().filter(|name| *name != OWN_FORMAT).map(find).transpose()
    }

    pub fn run(&self) -> Result<Option<&str>, Refusal> {
        self.run.as_deref().map(|given| id("run", given)).transpose()
    }

    pub fn request(&self) -> Result<Option<&str>, Refusal> {
        self.request.as_deref().map(|given| id("request", given)).transpose()
    }

    pub fn trace_id(&self) -> Result<Option<&str>, Refusal> {
        self.trace_id.as_deref().map(|given| id("trace_id", given)).transpose()
    }
}

/// A field that must be an object, if it is there.
pub(super) fn object(field: &str, given: Option<Tape>) -> Result<Tape, Refusal> {
    match given {
        None => Ok(Tape::empty_object()),
        Some(tape) if matches!(tape.root().view(), View::Object(_)) => Ok(tape),
        Some(_) => Err(bad_request(format!("`{field}` must be a JSON object"))),
    }
}

/// A field that is read as a tree.
pub(super) fn tree(field: &str, given: Tape) -> Result<Json, Refusal> {
    given.root().to_bounded_json().map_err(|cause| Refusal::new(Code::TooLarge, format!("`{field}` {cause}")))
}

pub(super) fn id<'a>(field: &str, given: &'a str) -> Result<&'a str, Refusal> {
    match (1..=RUN_ID_BYTES).contains(&given.len()) {
        true => Ok(given),
        false => Err(bad_request(format!("`{field}` must be from 1 to {RUN_ID_BYTES} bytes long"))),
    }
}

/// Reads a body within the limits of size and time.
pub(super) async fn receive(body: Body, timeout: Duration) -> Result<Vec<u8>, Refusal> {
    let too_large = || {
        Refusal::new(
            Code::TooLarge,
            format!("the body is larger than the limit of {}", mebibytes(REQUEST_BYTES)),
        )
    };
    if body.size_hint().lower() > REQUEST_BYTES as u64 {
        return Err(too_large());
    }
    let read = async {
        let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::new());
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|_| bad_request("the body is cut short or wrongly encoded"))?;
            if bytes.len() + chunk.len() > REQUEST_BYTES {
                return Err(too_large());
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes)
    };
    let late = |_| Refusal::new(Code::Timeout, "the body did not arrive in time");
    tokio::time::timeout(timeout, read).await.map_err(late)?
}

/// Reads a JSON object, whatever the request calls its content. An empty body is `{}`.
pub(super) fn parse<T: DeserializeOwned>(bytes: Vec<u8>) -> Result<T, Refusal> {
    crate::tooling::limits::check_json_items(&bytes)
        .map_err(|cause| Refusal::new(Code::TooLarge, format!("the body is too large: {cause}")))?;
    let text = disk::decode(bytes).map_err(|_| bad_request("the body is not UTF-8"))?;
    let text = if text.trim_ascii().is_empty() { "{}" } else { &text };
    // Serde would also take a list, as the fields in their order.
    if !text.trim_ascii_start().starts_with('{') {
        return Err(bad_request("the body must be a JSON object"));
    }
    serde_json::from_str(text).map_err(|error| {
        let cause = match error.is_data() {
            true => format!("is not a valid request: {error}"),
            false => json_input::fault(&error),
        };
        bad_request(format!("the body {}", one_line(&cause.chars().take(SHOWN_CHARS).collect::<String>())))
    })
}

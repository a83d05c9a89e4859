//! Request bodies, and their parsing.

use std::time::{Duration, SystemTime};

use axum::body::{Body, HttpBody};
use futures_util::StreamExt;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value as Json};

use super::error::{ApiError, ErrorCode, bad_request};
use crate::disk;
use crate::plan::Api;
use crate::runtime::conversation::ConversationState;
use crate::runtime::json_text;
use crate::runtime::suggest;
use crate::runtime::template::tape::{JsonView, Tape};
use crate::runtime::time::parse_timestamp;
use crate::runtime::wording::{one_line, quoted};
use crate::tooling::json_input;
use crate::tooling::limits::{REQUEST_BYTES, RUN_ID_BYTES, check_json_items, mebibytes};

const NATIVE_FORMAT: &str = "json";
/// The length at which a parse error is cut, since serde quotes the offending value in full.
const MAX_ERROR_CHARS: usize = 300;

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
    /// One of the project's models, in place of the prompt's own.
    pub model: Option<String>,
    /// Requests with one id share a run, which pins the plan, the time and each source's value.
    #[schemars(length(min = 1, max = RUN_ID_BYTES))]
    pub run: Option<String>,
    /// The conversation's state from the last answer, or `{}` to start one. The answer has the next.
    #[schemars(with = "Option<Map<String, Json>>")]
    pub state: Option<Tape>,
    /// An id of the caller's, under which the request waits in the ledger for `POST /v1/usage`.
    #[schemars(length(min = 1, max = RUN_ID_BYTES))]
    pub request: Option<String>,
    /// The trace to keep beside it in the ledger, in place of the one in a `traceparent` header.
    #[schemars(length(min = 1, max = RUN_ID_BYTES))]
    pub trace_id: Option<String>,
}

/// Something of the caller's own, to be signed with the server's key.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SignRequest {
    /// A conversation's state, or a list of messages.
    #[schemars(with = "Json")]
    pub stored: Tape,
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
    [NATIVE_FORMAT].into_iter().chain(Api::ALL.map(Api::name))
}

fn format_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"enum": formats().map(Some).chain([None]).collect::<Vec<_>>()})
}

impl AssembleRequest {
    pub fn now(&self) -> Result<Option<SystemTime>, ApiError> {
        time(self.now.as_deref())
    }

    pub fn provider(&self) -> Result<Option<Api>, ApiError> {
        let find = |name: &str| {
            Api::ALL.into_iter().find(|api| api.name() == name).ok_or_else(|| {
                let help = suggest::help(name, "formats", formats().collect::<Vec<&str>>());
                bad_request(format!("unknown format {}; {help}", quoted(name)))
            })
        };
        self.format.as_deref().filter(|name| *name != NATIVE_FORMAT).map(find).transpose()
    }
}

/// Reads the field `now`.
pub(super) fn time(given: Option<&str>) -> Result<Option<SystemTime>, ApiError> {
    let read = |text: &str| {
        parse_timestamp(text).and_then(|at| at.try_into().ok()).ok_or_else(|| {
            bad_request("`now` must be a time with its offset, such as `2026-07-25T14:00:00Z`")
        })
    };
    given.map(read).transpose()
}

/// Reads the field `state`.
pub(super) fn state(given: Option<Tape>) -> Result<Option<ConversationState>, ApiError> {
    let json = given.map(|state| to_json("state", state)).transpose()?;
    let state = json.map(ConversationState::from_value).transpose();
    state.map_err(|error| ApiError::new(ErrorCode::Data, format!("cannot use `state`: {error}")))
}

/// Checks that a field is an object. An absent field is `{}`.
pub(super) fn object(field: &str, given: Option<Tape>) -> Result<Tape, ApiError> {
    match given {
        None => Ok(Tape::empty_object()),
        Some(tape) if matches!(tape.root().view(), JsonView::Object(_)) => Ok(tape),
        Some(_) => Err(bad_request(format!("`{field}` must be a JSON object"))),
    }
}

/// Converts a field to a JSON tree, within the size limits.
pub(super) fn to_json(field: &str, given: Tape) -> Result<Json, ApiError> {
    let json = given.root().to_bounded_json();
    json.map_err(|cause| ApiError::new(ErrorCode::TooLarge, format!("`{field}` {cause}")))
}

pub(super) fn optional_id<'a>(field: &str, given: &'a Option<String>) -> Result<Option<&'a str>, ApiError> {
    given.as_deref().map(|given| check_id(field, given)).transpose()
}

pub(super) fn check_id<'a>(field: &str, given: &'a str) -> Result<&'a str, ApiError> {
    match (1..=RUN_ID_BYTES).contains(&given.len()) {
        true => Ok(given),
        false => Err(bad_request(format!("`{field}` must be from 1 to {RUN_ID_BYTES} bytes long"))),
    }
}

/// Reads a body within the limits of size and time.
pub(super) async fn receive(body: Body, timeout: Duration) -> Result<Vec<u8>, ApiError> {
    let too_large = || {
        let message = format!("the body is larger than the limit of {}", mebibytes(REQUEST_BYTES));
        ApiError::new(ErrorCode::TooLarge, message)
    };
    if body.size_hint().lower() > REQUEST_BYTES as u64 {
        return Err(too_large());
    }
    let read = async {
        let mut chunks = body.into_data_stream();
        let mut bytes = Vec::new();
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|_| bad_request("the body is cut short or wrongly encoded"))?;
            if bytes.len() + chunk.len() > REQUEST_BYTES {
                return Err(too_large());
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes)
    };
    let timed_out = |_| ApiError::new(ErrorCode::Timeout, "the body did not arrive in time");
    tokio::time::timeout(timeout, read).await.map_err(timed_out)?
}

/// Parses a JSON object, whatever the request's `Content-Type`. An empty body is `{}`.
pub(super) fn parse<T: DeserializeOwned>(bytes: Vec<u8>) -> Result<T, ApiError> {
    check_json_items(&bytes)
        .map_err(|cause| ApiError::new(ErrorCode::TooLarge, format!("the body is too large: {cause}")))?;
    let text = disk::decode_utf8(bytes).map_err(|_| bad_request("the body is not UTF-8"))?;
    let text = if text.trim_ascii().is_empty() { "{}" } else { &text };
    // Serde would also take a list, as the fields in their order.
    if !text.trim_ascii_start().starts_with('{') {
        return Err(bad_request("the body must be a JSON object"));
    }
    json_text::parse(text).map_err(|error| {
        let cause = match error.is_data() {
            true => format!("is not a valid request: {error}"),
            false => json_input::describe_error(text, &error),
        };
        let cause: String = cause.chars().take(MAX_ERROR_CHARS).collect();
        bad_request(format!("the body {}", one_line(&cause)))
    })
}

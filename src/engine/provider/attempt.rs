//! One attempt at a call: sends the request, reads the response as it comes, and records what is billed.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, HeaderMap};
use reqwest::{Request, Response};
use serde_json::Value as Json;
use tokio::sync::mpsc::UnboundedSender;
use tracing::Span;

use crate::engine::EngineCore;
use crate::engine::http::{self, HttpResponse, TransportError};
use crate::engine::limits::{STREAM_BYTES, VALUE_BYTES, mebibytes};
use crate::plan::Api;
use crate::runtime::assembly::Assembly;
use crate::runtime::json_text;
use crate::runtime::message::Usage;
use crate::runtime::providers::{self, ReportedUsage, StreamReader};
use crate::runtime::time::format_millis;

pub(super) struct Attempt {
    pub core: Arc<EngineCore>,
    pub api: Api,
    pub assembly: Assembly,
    /// The time for which the provider may send nothing.
    pub silence: Duration,
    pub span: Span,
}

/// A response with a status of success, as it is unstreamed.
pub(super) struct ProviderResponse {
    pub json: Json,
    pub usage: Option<Usage>,
    /// The reason why the ledger lacks the call, or some of its tokens.
    pub warning: Option<String>,
}

pub(super) enum AttemptError {
    Status(HttpResponse),
    /// The connection failed before the provider began to answer. The headers are there if they had come.
    Connection(TransportError, HeaderMap),
    /// A failure that another attempt would repeat, or would be billed for again.
    Fatal(String),
}

impl AttemptError {
    pub fn fatal(cause: impl Display) -> AttemptError {
        AttemptError::Fatal(cause.to_string())
    }

    pub fn describe(self, url: &str) -> String {
        match self {
            AttemptError::Status(response) => {
                // JSON is serialised again, so that the key is found however the provider escaped it.
                let json = serde_json::from_slice::<Json>(&response.body);
                let text = json
                    .map_or_else(|_| String::from_utf8_lossy(&response.body), |json| json.to_string().into());
                format!("the provider answered {}: {text}", response.status)
            }
            AttemptError::Connection(error, _) => format!("`{url}`: {}", error.cause),
            AttemptError::Fatal(cause) => cause,
        }
    }
}

impl Attempt {
    pub async fn run(
        self: Arc<Self>,
        request: Request,
        texts: UnboundedSender<String>,
    ) -> Result<ProviderResponse, AttemptError> {
        let client = self.core.sources.http.client().map_err(AttemptError::Fatal)?;
        let response = self.within_silence(client.execute(request)).await;
        let mut response = response.map_err(|error| AttemptError::Connection(error, HeaderMap::new()))?;
        let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
        let media_type =
            headers.get(CONTENT_TYPE).and_then(|value| http::parse_media_type(value.to_str().ok()?));
        let reader =
            media_type.and_then(|media_type| StreamReader::for_response(self.api, media_type.essence_str()));
        if let Some(mut reader) = reader.filter(|_| status.is_success()) {
            return match self.read_stream(&mut response, &mut reader, &texts).await {
                Ok(()) => Ok(self.record(reader.into_response(), None).await),
                Err(error) if !reader.has_events() && error.may_pass => {
                    Err(AttemptError::Connection(error, headers))
                }
                Err(error) => {
                    self.record(
                        reader.into_response(),
                        Some("the answer broke off, so not all its tokens are counted"),
                    )
                    .await;
                    Err(AttemptError::Fatal(error.cause))
                }
            };
        }
        let body = match self.read_whole(&mut response).await {
            Ok(body) if status.is_success() => body,
            Ok(body) => return Err(AttemptError::Status(HttpResponse { status, headers, body })),
            Err(error) => return Err(AttemptError::Connection(error, headers)),
        };
        let json = json_text::parse(&String::from_utf8_lossy(&body));
        let json =
            json.map_err(|error| AttemptError::Fatal(format!("the provider's answer is not JSON: {error}")))?;
        Ok(self.record(json, None).await)
    }

    async fn within_silence<T>(
        &self,
        next: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<T, TransportError> {
        // The cap is some 30 years, as a later instant may overflow.
        let millis = self.silence.as_millis().min(1 << 40) as u64;
        match tokio::time::timeout(Duration::from_millis(millis), next).await {
            Ok(received) => Ok(received?),
            Err(_) => {
                let cause = format!(
                    "the provider sent nothing for {}; see the model's `timeout`",
                    format_millis(millis)
                );
                Err(TransportError { cause, may_pass: true })
            }
        }
    }

    async fn read_whole(&self, response: &mut Response) -> Result<Vec<u8>, TransportError> {
        let mut body = Vec::new();
        while let Some(chunk) = self.within_silence(response.chunk()).await? {
            if body.len() + chunk.len() > VALUE_BYTES {
                return Err(too_large(VALUE_BYTES));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    async fn read_stream(
        &self,
        response: &mut Response,
        reader: &mut StreamReader,
        texts: &UnboundedSender<String>,
    ) -> Result<(), TransportError> {
        let mut bytes = 0;
        loop {
            let chunk = self.within_silence(response.chunk()).await.map_err(|error| TransportError {
                cause: format!("the provider's stream broke off: {}", error.cause),
                ..error
            })?;
            bytes += chunk.as_ref().map_or(0, |chunk| chunk.len());
            if bytes > STREAM_BYTES {
                return Err(too_large(STREAM_BYTES));
            }
            let mut text = String::new();
            let read = reader.read(chunk.as_deref(), &mut text);
            if !text.is_empty() {
                // The call goes on for the ledger when its caller has gone.
                let _ = texts.send(text);
            }
            if read.is_err() || chunk.is_none() {
                return Ok(read?);
            }
        }
    }

    /// Enters the call in the ledger, whether or not its answer can be used.
    async fn record(&self, json: Json, broken: Option<&str>) -> ProviderResponse {
        let (mut reported, unread) = match providers::read_usage(&json) {
            Ok(reported) => (reported, None),
            // An error that comes with no usage is not billed.
            Err(_) if json.get("error").is_some_and(|error| !error.is_null()) => {
                return ProviderResponse { json, usage: None, warning: None };
            }
            Err(cause) => {
                (ReportedUsage::default(), Some(format!("the call's tokens are not counted: {cause}")))
            }
        };
        let usage = unread.is_none().then(|| reported.total());
        reported.uncounted = broken.map(str::to_owned).or(unread.clone());
        let unrecorded = self.core.record_call(&self.assembly, reported, &self.span).await;
        ProviderResponse { json, usage, warning: unrecorded.or(unread) }
    }
}

fn too_large(limit: usize) -> TransportError {
    format!("the response is larger than the limit of {}", mebibytes(limit)).into()
}

//! The built-in client for model providers, with retries and exponential backoff.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, Request};
use serde_json::Value as Json;
use tracing::{Instrument, Span};

use super::{Answer, EngineCore, Run, executor, recording, setup_error};
use crate::engine::http::{self, HttpResponse, TransportError, retry_after};
use crate::engine::ledger::ReportedUsage;
use crate::plan::Model;
use crate::runtime::assembly::Assembly;
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::providers;
use crate::runtime::suggest::one_line;

const RETRIES: u32 = 3;
const RETRIED_STATUSES: [u16; 7] = [408, 429, 500, 502, 503, 504, 529];
const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// A provider that asks for a longer wait gets no retry.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const CALL_TIMEOUT: Duration = Duration::from_secs(600);
const SHOWN_CHARS: usize = 2_000;

impl Run {
    pub(super) async fn call_provider(&self, assembly: Assembly) -> Result<Answer, Error> {
        let model = assembly.model.as_ref().and_then(|(_, model)| Some((model, model.api?)));
        let (model, api) =
            model.ok_or_else(|| setup_error("it has no `api`, and the host has no function of its name"))?;
        let url =
            providers::endpoint(api, model).and_then(|url| http::parse_url(&url)).map_err(setup_error)?;
        let prepared = assembly.request(api)?;
        let auth = self.api_key(model)?.map(|key| providers::auth_header(api, &key));
        let headers = [(CONTENT_TYPE.as_str(), "application/json")]
            .into_iter()
            .chain(auth.iter().map(|(name, value)| (*name, value.as_str())))
            .chain(prepared.headers.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        let mut request = http::request(Method::POST, url.clone(), headers, Some(prepared.body.to_string()))
            .map_err(setup_error)?;
        *request.timeout_mut() = Some(CALL_TIMEOUT);

        // Some providers repeat the key in their error.
        let secrets = self.secrets();
        let failed = |cause: String| {
            let cause = one_line(&secrets.redact_message(&cause));
            Error::new(ErrorKind::Model, cause.chars().take(SHOWN_CHARS).collect::<String>())
        };
        let (response, unrecorded) = self
            .with_retries(request, Arc::new(assembly), recording::call_span(Some(api)))
            .await
            .map_err(|error| failed(format!("`{}`: {}", http::redacted_url(&url), error.cause)))?;
        let json = serde_json::from_slice::<Json>(&response.body);
        if !response.status.is_success() {
            // JSON is serialised again, so that the key is found however the provider escaped it.
            let text =
                json.map_or_else(|_| String::from_utf8_lossy(&response.body), |json| json.to_string().into());
            return Err(failed(format!("the provider answered {}: {text}", response.status)));
        }
        let mut json = json.map_err(|error| failed(format!("the provider's answer is not JSON: {error}")))?;
        let mut warnings = prepared.warnings;
        warnings.extend(unrecorded);
        if let Some(variable) = secrets.redact_json(&mut json) {
            warnings.push(format!("the answer held the secret in `{variable}`, which is redacted"));
        }
        let providers::ProviderAnswer { text, usage, cut_short, refusal, message } =
            providers::read_answer(api, &json).map_err(failed)?;
        match refusal {
            Some(refusal) => Err(failed(format!("it refused: {refusal}"))),
            None => Ok(Answer { text, value: None, messages: message, usage, cut_short, warnings }),
        }
    }

    fn api_key(&self, model: &Model) -> Result<Option<String>, Error> {
        let environment = &self.state.core.sources.environment;
        if let Some(secret) = &model.key {
            return environment.secret(self.plan(), secret).map(Some).map_err(setup_error);
        }
        let Some(variable) = self.plan().key_variable(model) else { return Ok(None) };
        let unset = || setup_error(format!("it needs a key: set `{variable}`, or name a secret with `key=`"));
        environment.key(variable).map(Some).ok_or_else(unset)
    }

    async fn with_retries(&self, request: Request, assembly: Arc<Assembly>, span: Span) -> AttemptResult {
        let core = &self.state.core;
        let send = async |request| {
            let attempt =
                attempt(core.clone(), request, assembly.clone(), span.clone()).instrument(span.clone());
            let Some(permit) = core.sources.unattended_calls.permit() else { return attempt.await };
            // Detached from the caller, since a request that has been sent is billed even if the caller goes away.
            let runtime = executor::shared_runtime().map_err(|error| error.to_string())?;
            let task = runtime.spawn(executor::boxed(attempt.inspect(|_| drop(permit))));
            task.await.map_err(|error| error.to_string())?
        };
        for retry in 0..RETRIES {
            let Some(copy) = request.try_clone() else { break };
            let outcome: AttemptResult = send(copy).await;
            let pause = match &outcome {
                Ok((response, _)) if RETRIED_STATUSES.contains(&response.status.as_u16()) => {
                    let now = core.sources.now().map_err(|error| error.to_string())?;
                    retry_after(&response.headers, now).unwrap_or_else(|| backoff(retry))
                }
                Err(error) if error.is_unsent => backoff(retry),
                _ => return outcome,
            };
            if pause > LONGEST_PAUSE {
                return outcome;
            }
            tokio::time::sleep(pause).await;
        }
        send(request).await
    }
}

/// A response, and a warning if its usage could not be recorded.
type AttemptResult = Result<(HttpResponse, Option<String>), TransportError>;

async fn attempt(
    core: Arc<EngineCore>,
    request: Request,
    assembly: Arc<Assembly>,
    span: Span,
) -> AttemptResult {
    let response = core.sources.http.send(request).await?;
    let json = response.status.is_success().then(|| serde_json::from_slice(&response.body).ok()).flatten();
    let unrecorded = match json.and_then(|json| ReportedUsage::read(&json).ok()) {
        Some(used) => core.record_call(&assembly, used, &span).await,
        None => None,
    };
    Ok((response, unrecorded))
}

/// Exponential backoff, less up to a quarter of jitter, so that clients which failed together do not retry together.
fn backoff(retry: u32) -> Duration {
    let jitter = fastrand::u8(..);
    (FIRST_PAUSE * (1 << retry)).mul_f64(1.0 - f64::from(jitter) / 1024.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double() {
        for (retry, millis) in [(0, 375..=500), (1, 750..=1_000), (2, 1_500..=2_000)] {
            assert!(millis.contains(&backoff(retry).as_millis()));
        }
    }
}

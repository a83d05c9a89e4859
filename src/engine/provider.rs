//! Our client for model providers.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, Request};
use serde_json::Value as Json;
use tracing::{Instrument, Span};

use super::{Answer, Run, Shared, recording};
use crate::engine::executor;
use crate::engine::http::{self, Response, TransportError, asked_pause};
use crate::engine::ledger::ReportedUsage;
use crate::engine::sources::Secrets;
use crate::plan::Model;
use crate::runtime::assembly::Assembly;
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::providers;
use crate::runtime::suggest::one_line;

const RETRIES: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// A provider that asks for a longer wait gets no retry.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const CALL_TIMEOUT: Duration = Duration::from_secs(600);
const SHOWN_CHARS: usize = 2_000;

fn setup(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::Setup, cause)
}

impl Run {
    pub(super) async fn call_provider(&self, assembly: Assembly) -> Result<Answer, Error> {
        let Some((model, api)) = assembly.model.as_ref().and_then(|(_, model)| Some((model, model.api?)))
        else {
            return Err(setup("it has no `api`, and the host has no function of its name"));
        };
        let url = http::parse_url(&providers::endpoint(api, model).map_err(setup)?).map_err(setup)?;
        let (prepared, key) = (assembly.request(api)?, self.key(model)?);
        let auth = key.as_ref().map(|key| providers::auth_header(api, key));
        let headers = [(CONTENT_TYPE.as_str(), "application/json")]
            .into_iter()
            .chain(auth.iter().map(|(name, value)| (*name, value.as_str())))
            .chain(prepared.headers.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        let mut request = http::request(Method::POST, url.clone(), headers, Some(prepared.body.to_string()))
            .map_err(setup)?;
        *request.timeout_mut() = Some(CALL_TIMEOUT);

        // Some providers repeat the key in their error.
        let secrets = Secrets::of(&self.state.program.plan, &self.state.shared.sources.environment);
        let failed = |cause: String| {
            let cause = one_line(&secrets.redact_message(&cause));
            Error::new(ErrorKind::Model, cause.chars().take(SHOWN_CHARS).collect::<String>())
        };
        let (response, unrecorded) = self
            .with_retries(request, Arc::new(assembly), recording::call_span(Some(api)))
            .await
            .map_err(|fault| failed(format!("`{}`: {}", http::shown(&url), fault.cause)))?;
        let json = serde_json::from_slice::<Json>(&response.body);
        if !response.status.is_success() {
            // Written again, so that the key is found however the provider escaped it.
            let text = json.map_or_else(
                |_| String::from_utf8_lossy(&response.body).into_owned(),
                |json| json.to_string(),
            );
            return Err(failed(format!("the provider answered {}: {text}", response.status)));
        }
        let mut json = json.map_err(|error| failed(format!("the provider's answer is not JSON: {error}")))?;
        let mut warnings = prepared.warnings;
        warnings.extend(unrecorded);
        if let Some(variable) = secrets.redact_json(&mut json) {
            warnings.push(format!("the answer held the secret in `{variable}`, which is redacted"));
        }
        let providers::Answer { text, usage, cut_short, refusal, message } =
            providers::read_answer(api, &json).map_err(failed)?;
        match refusal {
            Some(refusal) => Err(failed(format!("it refused: {refusal}"))),
            None => Ok(Answer { text, value: None, messages: message, usage, cut_short, warnings }),
        }
    }

    fn key(&self, model: &Model) -> Result<Option<String>, Error> {
        let (plan, environment) = (&self.state.program.plan, &self.state.shared.sources.environment);
        if let Some(secret) = &model.key {
            return environment.secret(plan, secret).map(Some).map_err(setup);
        }
        let read = |variable| {
            environment.key(variable).ok_or_else(|| {
                setup(format!("it needs a key: set `{variable}`, or name a secret with `key=`"))
            })
        };
        plan.key_variable(model).map(read).transpose()
    }

    async fn with_retries(&self, request: Request, assembly: Arc<Assembly>, span: Span) -> Attempted {
        let shared = &self.state.shared;
        let send = async |request| {
            let attempt =
                attempt(shared.clone(), request, assembly.clone(), span.clone()).instrument(span.clone());
            let Some(permit) = shared.sources.unattended_calls.permit() else { return attempt.await };
            // On a task of its own, since a call that has left is billed even if its caller goes away.
            executor::shared_runtime()
                .map_err(|error| error.to_string())?
                .spawn(executor::boxed(attempt.inspect(|_| drop(permit))))
                .await
                .map_err(|error| error.to_string())?
        };
        for retry in 0..RETRIES {
            let Some(copy) = request.try_clone() else { break };
            let outcome: Attempted = send(copy).await;
            let pause = match &outcome {
                Ok((response, _))
                    if matches!(response.status.as_u16(), 408 | 429 | 500 | 502..=504 | 529) =>
                {
                    asked_pause(&response.headers, shared.sources.now().map_err(|error| error.to_string())?)
                        .unwrap_or_else(|| backoff(retry))
                }
                Err(fault) if fault.is_unsent => backoff(retry),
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
type Attempted = Result<(Response, Option<String>), TransportError>;

async fn attempt(shared: Arc<Shared>, request: Request, assembly: Arc<Assembly>, span: Span) -> Attempted {
    let response = shared.sources.http.send(request).await?;
    let json = response.status.is_success().then(|| serde_json::from_slice(&response.body).ok()).flatten();
    let unrecorded = match json.and_then(|json| ReportedUsage::read(&json).ok()) {
        Some(used) => shared.record_call(&assembly, used, &span).await,
        None => None,
    };
    Ok((response, unrecorded))
}

/// Doubles each time, less up to a quarter, so that clients which failed together do not return together.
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

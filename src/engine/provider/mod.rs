//! The built-in client for model providers.

mod attempt;
mod retries;

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, Request};
use serde_json::Value as Json;
use tokio::sync::mpsc::unbounded_channel;
use tracing::Instrument;

use self::attempt::{Attempt, AttemptError, ProviderResponse};
use super::send::TextSink;
use super::{Answer, Run, executor, http, setup_error, spans};
use crate::plan::{Model, SecretHeader};
use crate::runtime::assembly::{Assembly, Request as ProviderRequest};
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::long_integers;
use crate::runtime::providers::{self, Endpoint, ProviderAnswer};
use crate::runtime::wording::one_line;

/// A model may think for minutes before its first word.
const SILENCE_MILLIS: u64 = 600_000;
const SHOWN_CHARS: usize = 2_000;

impl Run {
    pub(super) async fn call_provider(
        &self,
        assembly: Assembly,
        on_text: TextSink<'_>,
    ) -> Result<Answer, Error> {
        let model = assembly.model.as_ref().and_then(|(_, model)| Some((model, model.api?)));
        let (model, api) =
            model.ok_or_else(|| setup_error("it has no `api`, and the host has no function of its name"))?;
        let endpoint = Endpoint::new(api, model).map_err(setup_error)?;
        let prepared = assembly.request(api)?;
        let request = self.http_request(model, &endpoint, &prepared)?;
        let url = http::redacted_url(request.url());

        // Some providers repeat the key in their error.
        let secrets = self.secrets();
        let failed = |cause: String| {
            let cause = one_line(&secrets.redact_message(&cause));
            Error::new(ErrorKind::Model, cause.chars().take(SHOWN_CHARS).collect::<String>())
        };
        let attempt = Attempt {
            core: self.state.core.clone(),
            api,
            silence: Duration::from_millis(model.timeout.unwrap_or(SILENCE_MILLIS)),
            span: spans::call_span(Some(api)),
            assembly,
        };
        let mut held_back = String::new();
        let mut show = |more: &str| {
            held_back.push_str(more);
            on_text(&secrets.take_redacted(&mut held_back));
        };
        let ProviderResponse { mut json, usage, warning } = self
            .with_retries(Arc::new(attempt), request, &mut show)
            .await
            .map_err(|error| failed(error.describe(&url)))?;

        let mut warnings = prepared.warnings;
        warnings.extend(warning);
        if let Some(variable) = secrets.redact_json(&mut json) {
            warnings.push(format!("the answer held the secret in `{variable}`, which is redacted"));
        }
        let ProviderAnswer { text, finish_reason, cut_short, mut message } =
            providers::read_answer(api, &json).map_err(failed)?;
        restore_tool_names(&mut message, &prepared.tool_names);
        Ok(Answer { text, value: None, messages: message, usage, cut_short, finish_reason, warnings })
    }

    fn http_request(
        &self,
        model: &Model,
        endpoint: &Endpoint<'_>,
        prepared: &ProviderRequest,
    ) -> Result<Request, Error> {
        let url = endpoint.url().and_then(|url| http::parse_url(&url)).map_err(setup_error)?;
        let mut headers = prepared.headers.clone();
        for (name, SecretHeader { before, secret, after }) in &model.secret_headers {
            let secret =
                self.state.core.sources.environment.secret(self.plan(), secret).map_err(setup_error)?;
            headers.push((name.clone(), format!("{before}{secret}{after}")));
        }
        let key = self.api_key(model)?.map(|key| endpoint.auth_header(&key));
        for (name, value) in key.into_iter().chain([(CONTENT_TYPE.as_str(), "application/json".to_owned())]) {
            if !headers.iter().any(|(declared, _)| declared == name) {
                headers.push((name.to_owned(), value));
            }
        }
        let mut body = prepared.marked_body().into_owned();
        endpoint.complete_body(&mut body);
        let headers = headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        http::request(Method::POST, url, headers, Some(long_integers::to_exact_text(&body)))
            .map_err(setup_error)
    }

    fn api_key(&self, model: &Model) -> Result<Option<String>, Error> {
        let environment = &self.state.core.sources.environment;
        if let Some(secret) = &model.key {
            return environment.secret(self.plan(), secret).map(Some).map_err(setup_error);
        }
        let Some(variable) = self.plan().key_variable(model) else { return Ok(None) };
        match environment.key(variable) {
            // The header may be the credential.
            None if !model.secret_headers.is_empty() => Ok(None),
            None => {
                Err(setup_error(format!("it needs a key: set `{variable}`, or name a secret with `key=`")))
            }
            key => Ok(key),
        }
    }

    async fn with_retries(
        &self,
        attempt: Arc<Attempt>,
        request: Request,
        on_text: TextSink<'_>,
    ) -> Result<ProviderResponse, AttemptError> {
        for retry in 0..retries::RETRIES {
            let Some(copy) = request.try_clone() else { break };
            let error = match self.send_once(attempt.clone(), copy, on_text).await {
                Err(error) => error,
                response => return response,
            };
            let now = self.state.core.sources.now().map_err(AttemptError::fatal)?;
            tokio::time::sleep(retries::pause(&error, retry, now).ok_or(error)?).await;
        }
        self.send_once(attempt, request, on_text).await
    }

    async fn send_once(
        &self,
        attempt: Arc<Attempt>,
        request: Request,
        on_text: TextSink<'_>,
    ) -> Result<ProviderResponse, AttemptError> {
        let (sender, mut texts) = unbounded_channel();
        let span = attempt.span.clone();
        let work = attempt.run(request, sender).instrument(span);
        let outcome = async {
            let Some(permit) = self.state.core.sources.unattended_calls.permit() else {
                return executor::on_shared_runtime(work).await.map_err(AttemptError::fatal)?;
            };
            // Detached from the caller, since a request that has been sent is billed even if the caller goes away.
            let runtime = executor::shared_runtime().map_err(AttemptError::fatal)?;
            runtime
                .spawn(executor::boxed(work.inspect(|_| drop(permit))))
                .await
                .map_err(AttemptError::fatal)?
        };
        let shown = async {
            while let Some(text) = texts.recv().await {
                on_text(&text);
            }
        };
        tokio::join!(outcome, shown).0
    }
}

/// Gives each call in a model's turn the name that the project knows its tool by.
fn restore_tool_names(turn: &mut Json, own_names: &std::collections::BTreeMap<String, String>) {
    const CALL_HOLDERS: [&str; 6] = ["content", "parts", "tool_calls", "function", "functionCall", "toolUse"];
    match turn {
        Json::Array(items) => items.iter_mut().for_each(|item| restore_tool_names(item, own_names)),
        Json::Object(fields) => {
            for (key, value) in fields {
                match value {
                    Json::String(name) if let Some(own) = own_names.get(name).filter(|_| key == "name") => {
                        name.clone_from(own)
                    }
                    _ if CALL_HOLDERS.contains(&key.as_str()) => restore_tool_names(value, own_names),
                    _ => {}
                }
            }
        }
        _ => {}
    }
}

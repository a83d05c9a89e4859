//! The handler of the review route.

use axum::body::Body;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value as Json};

use super::error::{bad_request, json};
use super::{ApiResult, HttpServer, ServerState, body, headers, work};
use crate::engine::AssembleOptions;
use crate::runtime::template::tape::Tape;
use crate::tooling::limits::RUN_ID_BYTES;
use crate::tooling::tool_call::CallToReview;

/// A call, and what the request that it answers was assembled from.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ReviewRequest {
    call: CallToReview,
    /// The request's inputs.
    #[schemars(with = "Option<Map<String, Json>>")]
    data: Option<Tape>,
    /// The model that the request named, in place of the prompt's own.
    model: Option<String>,
    /// The time that templates see, in RFC 3339.
    #[schemars(extend("format" = "date-time"))]
    now: Option<String>,
    /// The request's run, so that the review sees the same plan and the same values.
    #[schemars(length(min = 1, max = RUN_ID_BYTES))]
    run: Option<String>,
    /// The state that came with the request, if it had one.
    #[schemars(with = "Option<Map<String, Json>>")]
    state: Option<Tape>,
}

pub(super) async fn review(
    State(server): ServerState,
    prompt: Result<Path<String>, PathRejection>,
    body: Body,
) -> ApiResult {
    let Path(prompt) = prompt.map_err(|_| bad_request("the prompt's name is not UTF-8"))?;
    let bytes = body::receive(body, server.settings.client_timeout).await?;
    let workers = server.workers.clone();
    work::cancellable(&workers, async move { server.review(&prompt, body::parse(bytes)?).await }).await
}

impl HttpServer {
    async fn review(&self, prompt: &str, request: ReviewRequest) -> ApiResult {
        let now = body::time(request.now.as_deref())?;
        let data = body::object("data", request.data)?;
        let state = body::state(request.state)?;
        let mut lease =
            body::optional_id("run", &request.run)?.map(|id| self.runs.join(id, now)).transpose()?;
        let run = match &lease {
            Some(lease) => lease.run.clone(),
            None => now.map_or_else(|| self.engine.run(), |now| self.engine.run_at(now)),
        };
        let options = AssembleOptions {
            state: state.as_ref(),
            model: request.model.as_deref(),
            ..AssembleOptions::default()
        };
        let assembly = run.assemble_tape(prompt, data, options).await?;
        let mut response = json(&request.call.review(&assembly));
        headers::set(response.headers_mut(), headers::PLAN, &assembly.plan);
        if let Some(lease) = &mut lease {
            lease.has_succeeded = true;
            headers::set(
                response.headers_mut(),
                headers::RUN,
                if lease.is_first { "started" } else { "continued" },
            );
        }
        Ok(response)
    }
}

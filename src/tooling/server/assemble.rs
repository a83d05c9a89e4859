//! The handler of the assemble route.

use std::collections::BTreeMap;
use std::time::Instant;

use axum::response::Response;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value as Json};

use super::body::{self, AssembleRequest};
use super::error::{ApiError, ErrorCode, json};
use super::{ApiResult, HttpServer, headers};
use crate::engine::{AssembleOptions, Run};
use crate::plan::Api;
use crate::runtime::assembly::{Assembly, Request};
use crate::runtime::conversation::{ConversationState, PrefixReport};
use crate::runtime::edits::Edit;
use crate::runtime::long_integers::serialize_exact;
use crate::runtime::message::Message;
use crate::runtime::template::tape::Tape;

/// The validated fields of an `AssembleRequest`.
struct AssembleParams<'a> {
    prompt: &'a str,
    model: Option<&'a str>,
    provider: Option<Api>,
    state: Option<ConversationState>,
    /// The id under which the request waits in the ledger for its usage.
    request_id: Option<&'a str>,
    trace_id: Option<&'a str>,
}

/// A provider's request in a conversation. The state is too large for a header, so the body is wrapped.
#[derive(Serialize, JsonSchema)]
pub(super) struct NextRequest<'a> {
    /// The body to send to the provider.
    #[schemars(with = "Map<String, Json>")]
    #[serde(serialize_with = "serialize_exact")]
    body: &'a Json,
    /// The headers that the provider needs, beside the key and the content type.
    headers: BTreeMap<String, String>,
    /// For each tool whose name the provider rejects, its own name by the one that the model calls it by.
    tool_names: &'a BTreeMap<String, String>,
    /// The warnings, and what was cut to fit.
    warnings: Vec<String>,
    /// Each escape, enclosure and repair, and each cut in a history.
    edits: &'a [Edit],
    /// The messages marked `durable`, for the caller to add to its stored history.
    durable: &'a [Message],
    /// How this request stands to the one before it.
    prefix: &'a PrefixReport,
    /// The state to give with the next request.
    state: &'a ConversationState,
}

fn provider_response(assembly: &Assembly, request: &Request) -> Response {
    let warnings = [assembly.warnings.clone(), request.warnings.clone()].concat();
    let Some((prefix, state)) = assembly.prefix.as_ref().zip(assembly.state.as_ref()) else {
        let mut response = json(&request.exact_body());
        headers::set_for_provider(response.headers_mut(), &warnings, request);
        return response;
    };
    let headers = request.headers.iter().cloned().collect();
    json(&NextRequest {
        body: &request.marked_body(),
        tool_names: &request.tool_names,
        headers,
        warnings,
        edits: &assembly.edits,
        durable: &assembly.durable,
        prefix,
        state,
    })
}

impl HttpServer {
    pub(super) async fn assemble(
        &self,
        prompt: &str,
        mut request: AssembleRequest,
        header_trace_id: Option<String>,
    ) -> ApiResult {
        let now = request.now()?;
        let data = body::object("data", request.data.take())?;
        let state = body::state(request.state.take())?;
        let trace_id = body::optional_id("trace_id", &request.trace_id)?.or(header_trace_id.as_deref());
        let provider = request.provider()?;
        let request_id = body::optional_id("request", &request.request)?;
        let params =
            AssembleParams { prompt, model: request.model.as_deref(), state, provider, request_id, trace_id };
        let Some(id) = body::optional_id("run", &request.run)? else {
            let run = now.map_or_else(|| self.engine.run(), |now| self.engine.run_at(now));
            return self.assemble_in(run, data, &params).await;
        };
        let mut lease = self.runs.join(id, now)?;
        let mut response = self.assemble_in(lease.run.clone(), data, &params).await?;
        lease.has_succeeded = true;
        let run_status = if lease.is_first { "started" } else { "continued" };
        headers::set(response.headers_mut(), headers::RUN, run_status);
        Ok(response)
    }

    async fn assemble_in(&self, run: Run, data: Tape, params: &AssembleParams<'_>) -> ApiResult {
        let run = if let Some(id) = params.trace_id { run.with_trace_id(id) } else { run };
        let prompt = params.prompt;
        let started = Instant::now();
        let options = AssembleOptions {
            state: params.state.as_ref(),
            model: params.model,
            ..AssembleOptions::default()
        };
        let assembled = run.assemble_tape(prompt, data, options).await.and_then(|assembly| {
            let request = params.provider.map(|api| assembly.request(api)).transpose()?;
            Ok((assembly, request))
        });
        let assembled = assembled.map_err(ApiError::from);
        let took = started.elapsed();
        match &assembled {
            Ok((assembly, _)) => self.metrics.count_assembly(prompt, "ok", took, &assembly.sources),
            // An unknown prompt's name comes from the caller, and must not become a metric label.
            Err(error) if error.code == ErrorCode::NotFound => {}
            Err(error) => self.metrics.count_assembly(prompt, error.code.name(), took, &[]),
        }
        assembled.map(|(assembly, request)| self.respond(assembly, request, params))
    }

    fn respond(
        &self,
        mut assembly: Assembly,
        request: Option<Request>,
        params: &AssembleParams<'_>,
    ) -> Response {
        // A ledger that is down must not take the prompts down with it.
        if let Some(id) = params.request_id
            && let Err(error) =
                tokio::task::block_in_place(|| self.engine.store_pending(id, &assembly, params.provider))
        {
            tracing::warn!(%error, "a request cannot be recorded");
            assembly.warnings.push(format!("the request cannot be recorded: {error}"));
        }
        let mut response =
            request.map_or_else(|| json(&assembly), |request| provider_response(&assembly, &request));
        headers::set(response.headers_mut(), headers::PLAN, &assembly.plan);
        headers::set(response.headers_mut(), headers::VERSION, &assembly.version);
        response
    }
}

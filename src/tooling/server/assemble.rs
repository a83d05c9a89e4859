//! Answers a request for an assembly.

use std::collections::BTreeMap;
use std::time::Instant;

use axum::response::Response;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value as Json};

use super::body::{self, AssembleRequest};
use super::refusal::{Code, Refusal, json};
use super::{Answer, Server, headers};
use crate::engine::{Options, Run};
use crate::plan::Api;
use crate::runtime::assembly::{Assembly, Request};
use crate::runtime::conversation::{ConversationState, PrefixReport};
use crate::runtime::message::Message;
use crate::runtime::template::tape::Tape;

/// A request whose fields have been checked.
struct Order<'a> {
    prompt: &'a str,
    provider: Option<Api>,
    state: Option<ConversationState>,
    /// The id under which it is to wait in the ledger.
    id: Option<&'a str>,
    trace_id: Option<&'a str>,
}

/// A provider's request in a conversation. The state is too large for a header, so the body is wrapped.
#[derive(Serialize, JsonSchema)]
pub(super) struct NextRequest<'a> {
    /// The body to send to the provider.
    #[schemars(with = "Map<String, Json>")]
    body: &'a Json,
    /// The headers that the provider needs, beside the key and the content type.
    headers: BTreeMap<String, String>,
    /// The warnings, and what was cut to fit.
    warnings: Vec<String>,
    /// The messages marked `durable`, for the caller to add to its stored history.
    durable: &'a [Message],
    /// How this request stands to the one before it.
    prefix: &'a PrefixReport,
    /// The state to give with the next request.
    state: &'a ConversationState,
}

fn for_provider(assembly: &Assembly, request: &Request) -> Response {
    let warnings = [assembly.warnings.clone(), request.warnings.clone(), assembly.cuts()].concat();
    let Some((prefix, state)) = assembly.prefix.as_ref().zip(assembly.state.as_ref()) else {
        let mut response = json(&request.body);
        headers::set_for_provider(response.headers_mut(), &warnings, request);
        return response;
    };
    let headers = request.headers.iter().cloned().collect();
    json(&NextRequest { body: &request.body, headers, warnings, durable: &assembly.durable, prefix, state })
}

impl Server {
    /// `parent` is the trace id in the request's headers.
    pub(super) async fn assemble(
        &self,
        prompt: &str,
        mut request: AssembleRequest,
        parent: Option<String>,
    ) -> Answer {
        let (now, data) = (request.now()?, body::object("data", request.data.take())?);
        let state = request.state.take().map(|state| body::tree("state", state)).transpose()?;
        let state = state.map(ConversationState::from_value).transpose();
        let state =
            state.map_err(|error| Refusal::new(Code::Data, format!("cannot use `state`: {error}")))?;
        let trace_id = request.trace_id()?.or(parent.as_deref());
        let order = Order { prompt, state, provider: request.provider()?, id: request.request()?, trace_id };
        let Some(id) = request.run()? else {
            let run = now.map_or_else(|| self.engine.run(), |now| self.engine.run_at(now));
            return self.assemble_in(run, data, &order).await;
        };
        let mut lease = self.runs.join(id, now)?;
        let mut response = self.assemble_in(lease.run.clone(), data, &order).await?;
        lease.has_answered = true;
        headers::set(
            response.headers_mut(),
            headers::RUN,
            if lease.is_first { "started" } else { "continued" },
        );
        Ok(response)
    }

    async fn assemble_in(&self, run: Run, data: Tape, order: &Order<'_>) -> Answer {
        let (run, prompt) = (order.trace_id.into_iter().fold(run, Run::with_trace_id), order.prompt);
        let started = Instant::now();
        let options = Options { state: order.state.as_ref(), ..Options::default() };
        let assembled = run.assemble_with(prompt, data, options).await.and_then(|assembly| {
            let request = order.provider.map(|api| assembly.request(api)).transpose()?;
            Ok((assembly, request))
        });
        let (assembled, took) = (assembled.map_err(Refusal::from), started.elapsed());
        match &assembled {
            Ok((assembly, _)) => self.metrics.count_assembly(prompt, "ok", took, &assembly.sources),
            // The name is the caller's own, and must not become a label.
            Err(refusal) if refusal.code == Code::NotFound => {}
            Err(refusal) => self.metrics.count_assembly(prompt, &refusal.code.name(), took, &[]),
        }
        assembled.map(|(assembly, request)| self.respond(assembly, request, order))
    }

    fn respond(&self, mut assembly: Assembly, request: Option<Request>, order: &Order<'_>) -> Response {
        // A ledger that is down must not take the prompts down with it.
        if let Some(id) = order.id
            && let Err(error) =
                tokio::task::block_in_place(|| self.engine.store_pending(id, &assembly, order.provider))
        {
            tracing::warn!(%error, "a request cannot be recorded");
            assembly.warnings.push(format!("the request cannot be recorded: {error}"));
        }
        let mut response =
            request.map_or_else(|| json(&assembly), |request| for_provider(&assembly, &request));
        headers::set(response.headers_mut(), headers::PLAN, &assembly.plan);
        response
    }
}

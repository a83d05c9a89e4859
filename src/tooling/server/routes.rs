//! The routes, and what every request goes through.

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::rejection::PathRejection;
use axum::extract::{MatchedPath, Path, Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post};
use schemars::JsonSchema;
use serde::Serialize;

use super::body::{self, InvalidateRequest};
use super::refusal::{Code, Refusal, json};
use super::{Answer, Server, Shared, headers, inspector, ledger, openapi, work};
use crate::runtime::suggest::quoted;

pub(super) const ASSEMBLE: &str = "/v1/prompts/{name}/assemble";
pub(super) const RUN: &str = "/v1/runs/{id}";
pub(super) const INVALIDATE: &str = "/v1/invalidate";
pub(super) const USAGE: &str = "/v1/usage";
pub(super) const CACHE: &str = "/v1/cache";
pub(super) const PROMPTS: &str = "/v1/prompts";
pub(super) const STATUS: &str = "/v1/status";
pub(super) const HEALTH: &str = "/healthz";
pub(super) const METRICS: &str = "/metrics";
pub(super) const OPENAPI: &str = "/openapi.json";

/// Which plan is in use.
#[derive(Serialize, JsonSchema)]
pub(super) struct Status {
    /// The plan's hash.
    plan: String,
    /// 1 for the first plan, and one more for each that has replaced it.
    generation: u64,
    /// Why the files as they are now are not in use.
    error: Option<String>,
}

/// The prompts of the plan in use.
#[derive(Serialize, JsonSchema)]
pub(super) struct Prompts {
    /// Their names, sorted.
    prompts: Vec<String>,
}

/// A sign of life.
#[derive(Serialize, JsonSchema)]
pub(super) struct Health {
    /// Always `ok`.
    status: &'static str,
}

pub(super) fn router(server: Arc<Server>) -> Router {
    Router::new()
        .route(ASSEMBLE, post(assemble))
        .route(RUN, delete(end_run))
        .route(INVALIDATE, post(invalidate))
        .route(USAGE, post(|server, body| work::with_body(server, body, ledger::usage)))
        .route(CACHE, get(ledger::report))
        .route(PROMPTS, get(prompts))
        .route(STATUS, get(status))
        .route(HEALTH, get(health))
        .route(METRICS, get(metrics))
        .route(OPENAPI, get(async || json(&openapi::document())))
        .merge(if server.settings.has_inspector { inspector::routes() } else { Router::new() })
        .fallback(unknown_route)
        .method_not_allowed_fallback(wrong_method)
        .layer(from_fn_with_state(server.clone(), admit_and_record))
        .with_state(server)
}

/// Only the route's pattern and the error's code are recorded, since a path or a message may hold data.
async fn admit_and_record(State(server): Shared, request: Request, next: Next) -> Response {
    let (matched, started) = (request.extensions().get::<MatchedPath>().cloned(), Instant::now());
    let (route, access) = (matched.as_ref().map_or("(none)", MatchedPath::as_str), &server.settings.access);
    let is_open = route == HEALTH || inspector::is_public(route);
    let check_token = |()| if is_open { Ok(()) } else { access.check_token(request.headers()) };
    let admitted = access.check_site(request.headers()).and_then(check_token);
    let has_body = !request.body().is_end_stream();
    let is_read = admitted.is_ok() && request.method() == Method::POST && matched.is_some();
    let mut response = match admitted {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    headers::set(response.headers_mut(), "cache-control", "no-store");
    // A connection ends after a body that was not read to its end, and a client's pool must be told.
    let is_cut_off =
        matches!(response.extensions().get(), Some(Code::MethodNotAllowed | Code::Timeout | Code::TooLarge));
    if has_body && (!is_read || is_cut_off) {
        headers::set(response.headers_mut(), "connection", "close");
    }

    server.metrics.count_request(route, response.status());
    let (status, took) = (response.status().as_u16(), started.elapsed());
    let code = response.extensions().get::<Code>().map(|code| code.name());
    match response.status().is_server_error() {
        true => tracing::warn!(route, status, code, ?took, "a request failed"),
        false => tracing::debug!(route, status, code, ?took, "a request was answered"),
    }
    response
}

async fn assemble(
    State(server): Shared,
    prompt: Result<Path<String>, PathRejection>,
    headers: HeaderMap,
    body: Body,
) -> Answer {
    let Path(prompt) =
        prompt.map_err(|_| Refusal::new(Code::BadRequest, "the prompt's name is not UTF-8"))?;
    let bytes = body::receive(body, server.settings.client_timeout).await?;
    let parent = ledger::trace_id(&headers);
    work::while_awaited(server, async move |server| {
        server.assemble(&prompt, body::parse(bytes)?, parent).await
    })
    .await
}

async fn end_run(State(server): Shared, id: Result<Path<String>, PathRejection>) -> Answer {
    let Path(id) = id.map_err(|_| Refusal::new(Code::BadRequest, "the run's id is not UTF-8"))?;
    server.runs.end(body::id("run", &id)?);
    Ok(StatusCode::NO_CONTENT.into_response())
}

/// Unlike an assembly, it goes on if its caller hangs up: the write that it tells of has happened.
async fn invalidate(State(server): Shared, body: Body) -> Answer {
    let bytes = body::receive(body, server.settings.client_timeout).await?;
    let invalidate = async move |server: Arc<Server>| {
        let InvalidateRequest { event, args } = body::parse(bytes)?;
        server.engine.invalidate(&event, body::tree("args", body::object("args", args)?)?).await?;
        Ok(StatusCode::NO_CONTENT.into_response())
    };
    work::to_the_end(server, invalidate).await
}

async fn prompts(State(server): Shared) -> Response {
    json(&Prompts { prompts: server.engine.prompts() })
}

async fn status(State(server): Shared) -> Response {
    let crate::Status { plan, generation, error } = server.engine.status();
    json(&Status { plan, generation, error: error.map(|error| error.to_string()) })
}

async fn health() -> Response {
    json(&Health { status: "ok" })
}

async fn metrics(State(server): Shared) -> impl IntoResponse {
    let page = server.metrics.render(&server.engine.status(), server.runs.usage());
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page)
}

async fn unknown_route(uri: Uri) -> Refusal {
    Refusal::new(Code::NotFound, format!("unknown route {}; `{OPENAPI}` lists them", quoted(uri.path())))
}

async fn wrong_method(method: Method) -> Refusal {
    Refusal::new(Code::MethodNotAllowed, format!("this route does not take {}", quoted(method.as_str())))
}

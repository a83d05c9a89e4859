//! The routes, and the middleware that every request passes through.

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

use super::body::{self, InvalidateRequest, SignRequest};
use super::error::{ApiError, ErrorCode, bad_request, json, not_found};
use super::{ApiResult, HttpServer, ServerState, headers, inspector, ledger, review, work};
use crate::runtime::long_integers::Exact;
use crate::runtime::wording::quoted;

pub(super) const ASSEMBLE: &str = "/v1/prompts/{name}/assemble";
pub(super) const REVIEW: &str = "/v1/prompts/{name}/review";
pub(super) const RUN: &str = "/v1/runs/{id}";
pub(super) const INVALIDATE: &str = "/v1/invalidate";
pub(super) const USAGE: &str = "/v1/usage";
pub(super) const SIGN: &str = "/v1/sign";
pub(super) const CACHE: &str = "/v1/cache";
pub(super) const PROMPTS: &str = "/v1/prompts";
pub(super) const STATUS: &str = "/v1/status";
pub(super) const HEALTH: &str = "/healthz";
pub(super) const METRICS: &str = "/metrics";
pub(super) const OPENAPI: &str = "/openapi.json";

/// A test generates this file, since the code that does so would add a megabyte to the command.
const OPENAPI_DOCUMENT: &str = include_str!("../../../schema/openapi.json");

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

pub(super) fn router(server: Arc<HttpServer>) -> Router {
    Router::new()
        .route(ASSEMBLE, post(assemble))
        .route(REVIEW, post(review::review))
        .route(RUN, delete(end_run))
        .route(INVALIDATE, post(invalidate))
        .route(USAGE, work::post_blocking(ledger::record_usage))
        .route(SIGN, work::post_blocking(sign))
        .route(CACHE, get(ledger::report))
        .route(PROMPTS, get(prompts))
        .route(STATUS, get(status))
        .route(HEALTH, get(async || json(&Health { status: "ok" })))
        .route(METRICS, get(metrics))
        .route(OPENAPI, get(async || ([(CONTENT_TYPE, "application/json")], OPENAPI_DOCUMENT)))
        .merge(if server.settings.has_inspector { inspector::routes() } else { Router::new() })
        .fallback(unknown_route)
        .method_not_allowed_fallback(wrong_method)
        .layer(from_fn_with_state(server.clone(), authorize_and_record))
        .with_state(server)
}

/// Checks access, and then logs and counts the request. Only the route's pattern and the error's code are recorded,
/// since a path or a message may contain data.
async fn authorize_and_record(State(server): ServerState, request: Request, next: Next) -> Response {
    let matched = request.extensions().get::<MatchedPath>().cloned();
    let started = Instant::now();
    let route = matched.as_ref().map_or("(none)", MatchedPath::as_str);
    let access = &server.settings.access;
    let is_public = route == HEALTH || inspector::is_public(route);
    let check_token = |()| if is_public { Ok(()) } else { access.check_token(request.headers()) };
    let authorized = access.check_site(request.headers()).and_then(check_token);
    let has_body = !request.body().is_end_stream();
    let is_read = authorized.is_ok() && request.method() == Method::POST && matched.is_some();
    let mut response = match authorized {
        Ok(()) => next.run(request).await,
        Err(error) => error.into_response(),
    };
    headers::set(response.headers_mut(), "cache-control", "no-store");
    // The connection closes after a body that was not fully read, and a client's pool must be told.
    let code = response.extensions().get::<ErrorCode>().copied();
    let is_cut_off =
        matches!(code, Some(ErrorCode::MethodNotAllowed | ErrorCode::Timeout | ErrorCode::TooLarge));
    if has_body && (!is_read || is_cut_off) {
        headers::set(response.headers_mut(), "connection", "close");
    }

    server.metrics.count_request(route, response.status());
    let status = response.status().as_u16();
    let took = started.elapsed();
    let code = code.map(ErrorCode::name);
    match response.status().is_server_error() {
        true => tracing::warn!(route, status, code, ?took, "a request failed"),
        false => tracing::debug!(route, status, code, ?took, "a request was answered"),
    }
    response
}

fn sign(server: &HttpServer, SignRequest { stored }: SignRequest) -> ApiResult {
    let signed = server.engine.sign(body::to_json("stored", stored)?);
    let signed = signed.map_err(|error| ApiError::new(ErrorCode::Data, error.to_string()))?;
    Ok(json(&Exact(&signed)))
}

async fn assemble(
    State(server): ServerState,
    prompt: Result<Path<String>, PathRejection>,
    headers: HeaderMap,
    body: Body,
) -> ApiResult {
    let Path(prompt) = prompt.map_err(|_| bad_request("the prompt's name is not UTF-8"))?;
    let bytes = body::receive(body, server.settings.client_timeout).await?;
    let header_trace_id = ledger::trace_id(&headers);
    let workers = server.workers.clone();
    let assemble = async move { server.assemble(&prompt, body::parse(bytes)?, header_trace_id).await };
    work::cancellable(&workers, assemble).await
}

async fn end_run(State(server): ServerState, id: Result<Path<String>, PathRejection>) -> ApiResult {
    let Path(id) = id.map_err(|_| bad_request("the run's id is not UTF-8"))?;
    server.runs.end(body::check_id("run", &id)?);
    Ok(StatusCode::NO_CONTENT.into_response())
}

/// Unlike an assembly, an invalidation continues if the client disconnects: the write that it reports has happened.
async fn invalidate(State(server): ServerState, body: Body) -> ApiResult {
    let bytes = body::receive(body, server.settings.client_timeout).await?;
    let workers = server.workers.clone();
    let invalidate = async move {
        let InvalidateRequest { event, args } = body::parse(bytes)?;
        server.engine.invalidate(&event, body::to_json("args", body::object("args", args)?)?).await?;
        Ok(StatusCode::NO_CONTENT.into_response())
    };
    work::detached(&workers, invalidate).await
}

async fn prompts(State(server): ServerState) -> Response {
    json(&Prompts { prompts: server.engine.prompts() })
}

async fn status(State(server): ServerState) -> Response {
    let crate::engine::Status { plan, generation, error } = server.engine.status();
    json(&Status { plan, generation, error: error.map(|error| error.to_string()) })
}

async fn metrics(State(server): ServerState) -> impl IntoResponse {
    let page = server.metrics.render(&server.engine.status(), server.runs.usage());
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page)
}

async fn unknown_route(uri: Uri) -> ApiError {
    not_found(format!("unknown route {}; `{OPENAPI}` lists them", quoted(uri.path())))
}

async fn wrong_method(method: Method) -> ApiError {
    let message = format!("this route does not take {}", quoted(method.as_str()));
    ApiError::new(ErrorCode::MethodNotAllowed, message)
}

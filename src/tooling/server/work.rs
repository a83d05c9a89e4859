//! Moves a request's work from the connection runtime to the worker runtime.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::routing::{MethodRouter, post};
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;
use tokio::task::JoinSet;

use super::error::{ApiError, ErrorCode};
use super::{ApiResult, HttpServer, ServerState, body};

/// Runs `work`, and cancels it if the client disconnects.
pub(super) async fn cancellable(
    workers: &Handle,
    work: impl Future<Output = ApiResult> + Send + 'static,
) -> ApiResult {
    let mut task = JoinSet::new();
    task.spawn_on(work, workers);
    task.join_next().await.and_then(Result::ok).unwrap_or_else(crashed)
}

/// Runs `work` to completion, even if the client disconnects.
pub(super) async fn detached(
    workers: &Handle,
    work: impl Future<Output = ApiResult> + Send + 'static,
) -> ApiResult {
    workers.spawn(work).await.unwrap_or_else(|_| crashed())
}

/// Runs `work` to completion on a blocking thread, so that waiting for the disk does not hold up assemblies.
pub(super) async fn blocking(
    server: Arc<HttpServer>,
    work: impl FnOnce(&HttpServer) -> ApiResult + Send + 'static,
) -> ApiResult {
    server.workers.clone().spawn_blocking(move || work(&server)).await.unwrap_or_else(|_| crashed())
}

/// A POST route that parses the request's body, and runs `work` as [`blocking`] does.
pub(super) fn post_blocking<T: DeserializeOwned + 'static>(
    work: fn(&HttpServer, T) -> ApiResult,
) -> MethodRouter<Arc<HttpServer>> {
    post(move |State(server): ServerState, body: Body| async move {
        let bytes = body::receive(body, server.settings.client_timeout).await?;
        blocking(server, move |server| work(server, body::parse(bytes)?)).await
    })
}

fn crashed() -> ApiResult {
    Err(ApiError::new(ErrorCode::Internal, "the request crashed, which is a bug in promptplan"))
}

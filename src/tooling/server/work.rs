//! Takes a request's work off the threads that serve connections.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use serde::de::DeserializeOwned;
use tokio::task::JoinSet;

use super::refusal::{Code, Refusal};
use super::{Answer, Server, Shared, body};

/// The work is cancelled if its caller hangs up.
pub(super) async fn while_awaited<F>(server: Arc<Server>, work: impl FnOnce(Arc<Server>) -> F) -> Answer
where
    F: Future<Output = Answer> + Send + 'static,
{
    let mut task = JoinSet::new();
    task.spawn_on(work(server.clone()), &server.workers);
    task.join_next().await.and_then(Result::ok).unwrap_or_else(crashed)
}

/// The work goes on if its caller hangs up.
pub(super) async fn to_the_end<F>(server: Arc<Server>, work: impl FnOnce(Arc<Server>) -> F) -> Answer
where
    F: Future<Output = Answer> + Send + 'static,
{
    server.workers.spawn(work(server.clone())).await.unwrap_or_else(|_| crashed())
}

/// For work that waits for the disk, and so must not hold up assemblies. It too goes on to its end.
pub(super) async fn on_a_thread(
    server: Arc<Server>,
    work: impl FnOnce(&Server) -> Answer + Send + 'static,
) -> Answer {
    server.workers.clone().spawn_blocking(move || work(&server)).await.unwrap_or_else(|_| crashed())
}

/// The same, for a request with a body.
pub(super) async fn with_body<T: DeserializeOwned + 'static>(
    State(server): Shared,
    body: Body,
    work: fn(&Server, T) -> Answer,
) -> Answer {
    let bytes = body::receive(body, server.settings.client_timeout).await?;
    on_a_thread(server, move |server| work(server, body::parse(bytes)?)).await
}

fn crashed() -> Answer {
    Err(Refusal::new(Code::Internal, "the request crashed, which is a bug in promptplan"))
}

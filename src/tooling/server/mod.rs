//! The HTTP server around an engine.
//!
//! `connections` accepts clients, `access` authorizes requests, and `routes` handles them. Connections and assemblies
//! have a runtime each, so that no amount of assembling holds up a health check.

mod access;
mod assemble;
mod body;
mod connections;
mod error;
mod headers;
mod inspector;
mod ledger;
mod metrics;
#[cfg(test)]
mod openapi;
mod review;
mod routes;
mod runs;
mod work;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::response::Response;
use tokio::net::TcpListener;
use tokio::runtime::Handle;

pub(crate) use access::AccessPolicy;
pub(crate) use inspector::INSPECTOR_PATH;
pub(crate) use runs::RunLimits;

use crate::engine::Engine;

type ServerState = State<Arc<HttpServer>>;
type ApiResult = Result<Response, error::ApiError>;

pub(crate) struct ServerSettings {
    pub access: AccessPolicy,
    /// How long a client may keep the server waiting.
    pub client_timeout: Duration,
    /// How long requests in flight may continue after the stop signal.
    pub stop_timeout: Duration,
    pub run_limits: RunLimits,
    pub has_inspector: bool,
}

struct HttpServer {
    engine: Engine,
    settings: ServerSettings,
    /// The runtime on which the engine works.
    workers: Handle,
    runs: runs::LiveRuns,
    metrics: metrics::Metrics,
    inspector: inspector::Inspector,
}

/// Serves requests until `stop` completes, and then lets the requests in flight finish.
pub(crate) async fn serve(
    listener: TcpListener,
    engine: Engine,
    workers: Handle,
    settings: ServerSettings,
    stop: impl Future<Output = ()>,
) {
    let runs = runs::LiveRuns::new(engine.clone(), settings.run_limits);
    let metrics = metrics::Metrics::default();
    let inspector = inspector::Inspector::default();
    let server = Arc::new(HttpServer { engine, settings, workers, runs, metrics, inspector });
    tokio::select! {
        () = connections::accept(listener, routes::router(server.clone()), &server, stop) => {}
        () = server.runs.sweep_forever() => {}
    }
}

//! An engine behind HTTP.
//!
//! `connections` speaks to clients, `access` decides who is answered, and `routes` answers them. Connections and
//! assemblies have a runtime each, so that no amount of assembling holds up a health check.

mod access;
mod assemble;
mod body;
mod connections;
mod headers;
mod inspector;
mod ledger;
mod metrics;
mod openapi;
mod refusal;
mod routes;
mod runs;
mod work;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::response::Response;
use tokio::net::TcpListener;
use tokio::runtime::Handle;

pub(crate) use access::Access;
pub(crate) use inspector::PAGE as INSPECTOR;
pub(crate) use runs::RunLimits;

use crate::engine::Engine;

type Shared = State<Arc<Server>>;
type Answer = Result<Response, refusal::Refusal>;

pub(crate) struct Settings {
    pub access: Access,
    /// How long a client may keep the server waiting.
    pub client_timeout: Duration,
    /// How long requests under way may go on once the server is told to stop.
    pub stop_timeout: Duration,
    pub run_limits: RunLimits,
    pub has_inspector: bool,
}

struct Server {
    engine: Engine,
    settings: Settings,
    /// Where the engine works.
    workers: Handle,
    runs: runs::Runs,
    metrics: metrics::Metrics,
    inspector: inspector::Inspector,
}

/// Answers requests until `stop` ends, and then lets those under way finish.
pub(crate) async fn serve(
    listener: TcpListener,
    engine: Engine,
    workers: Handle,
    settings: Settings,
    stop: impl Future<Output = ()>,
) {
    let runs = runs::Runs::new(engine.clone(), settings.run_limits);
    let (metrics, inspector) = Default::default();
    let server = Arc::new(Server { engine, settings, workers, runs, metrics, inspector });
    tokio::select! {
        () = connections::accept(listener, routes::router(server.clone()), &server, stop) => {}
        () = server.runs.keep_swept() => {}
    }
}

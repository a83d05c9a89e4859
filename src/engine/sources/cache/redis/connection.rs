//! The connection to a Redis server or cluster, with a circuit breaker for one that hangs.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::{AsyncConnectionConfig, Client, Cmd, Pipeline, RedisFuture, RedisResult, Value};

use crate::engine::executor;
use crate::runtime::error::{Error, ErrorKind};

/// The limit on one command, connecting included.
const TIMEOUT: Duration = Duration::from_secs(1);
/// The pause between probes of a hung server.
const PROBE_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub(super) enum Connection {
    Server(MultiplexedConnection),
    Cluster(ClusterConnection),
}

/// A single-flight attempt to connect, which then holds the connection.
type Connecting = Arc<Shared<BoxFuture<'static, Result<Connection, Error>>>>;

pub(super) struct Connector {
    client: Client,
    state: Mutex<ConnectorState>,
}

#[derive(Default)]
struct ConnectorState {
    connecting: Option<Connecting>,
    /// Set at the first redirect, which only a cluster's node sends.
    is_cluster: bool,
    /// Whether the circuit breaker is open. Only invalidations and the probe then wait for the server.
    is_hung: bool,
}

fn unreachable(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Cache, format!("the shared cache cannot be reached: {cause}"))
}

impl Connector {
    pub fn new(url: &str) -> Result<Arc<Connector>, Error> {
        // The URL may hold a password, so it is never quoted.
        let bad_url = |_| Error::new(ErrorKind::Setup, "the cache's URL is not like `redis://host:6379/0`");
        Ok(Arc::new(Connector { client: Client::open(url).map_err(bad_url)?, state: Mutex::default() }))
    }

    /// Runs a command on `key`, or fails at once if the circuit breaker is open.
    pub async fn run<T, F>(self: &Arc<Self>, key: &str, command: impl Fn(Connection) -> F) -> Result<T, Error>
    where
        F: Future<Output = RedisResult<T>>,
    {
        if self.state.lock().is_hung {
            return Err(unreachable("timed out"));
        }
        self.force_run(key, command).await
    }

    /// Runs a command even if the circuit breaker is open.
    pub async fn force_run<T, F>(
        self: &Arc<Self>,
        key: &str,
        command: impl Fn(Connection) -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = RedisResult<T>>,
    {
        let Ok(outcome) = tokio::time::timeout(TIMEOUT, self.attempt(command)).await else {
            self.trip(key)?;
            return Err(unreachable("timed out"));
        };
        outcome.inspect_err(|error| tracing::warn!(%error, "the shared cache failed"))
    }

    /// Runs a command, and retries on a new connection if the old one has gone. All our commands are safe to repeat.
    async fn attempt<T, F>(&self, command: impl Fn(Connection) -> F) -> Result<T, Error>
    where
        F: Future<Output = RedisResult<T>>,
    {
        loop {
            let connecting = self.connecting();
            let was_open = connecting.peek().is_some();
            let connection = match Shared::clone(&connecting).await {
                Ok(connection) => connection,
                Err(error) => {
                    self.discard(&connecting);
                    return Err(error);
                }
            };
            let is_standalone = matches!(connection, Connection::Server(_));
            let error = match command(connection).await {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            let has_found_cluster = is_standalone && error.is_cluster_error();
            self.state.lock().is_cluster |= has_found_cluster;
            self.discard(&connecting);
            if !(has_found_cluster || was_open && error.is_io_error()) {
                return Err(unreachable(error));
            }
        }
    }

    fn connecting(&self) -> Connecting {
        let state = &mut *self.state.lock();
        let start = || {
            let opening = executor::on_shared_runtime(open(self.client.clone(), state.is_cluster));
            Arc::new(async { opening.await?.map_err(unreachable) }.boxed().shared())
        };
        state.connecting.get_or_insert_with(start).clone()
    }

    fn discard(&self, failed: &Connecting) {
        self.state.lock().connecting.take_if(|current| Arc::ptr_eq(current, failed));
    }

    /// Opens the circuit breaker. A background probe closes it again, so that no assembly waits twice.
    fn trip(self: &Arc<Self>, key: &str) -> Result<(), Error> {
        let runtime = executor::shared_runtime()?;
        if !std::mem::replace(&mut self.state.lock().is_hung, true) {
            tracing::warn!("the shared cache does not answer, and is skipped until it does");
            runtime.spawn(probe(Arc::downgrade(self), key.to_owned()));
        }
        Ok(())
    }
}

/// Closes the circuit breaker at the server's first reply. Even an error counts, as it keeps nobody waiting.
///
/// The probe is a no-op write to the key that hung: a failover pauses only writes, and a single node may hang.
async fn probe(connector: Weak<Connector>, key: String) {
    let key = &key;
    while let Some(connector) = connector.upgrade() {
        connector.state.lock().connecting = None;
        let write = |mut connection: Connection| async move {
            redis::cmd("HDEL").arg(key).arg("probe").query_async::<Value>(&mut connection).await
        };
        if tokio::time::timeout(TIMEOUT, connector.attempt(write)).await.is_ok() {
            connector.state.lock().is_hung = false;
            return;
        }
        drop(connector);
        tokio::time::sleep(PROBE_INTERVAL).await;
    }
}

/// Connects. The client's own timeouts are longer than `TIMEOUT`, so that a hang always trips the circuit breaker.
async fn open(client: Client, is_cluster: bool) -> RedisResult<Connection> {
    let client_timeout = 2 * TIMEOUT;
    if is_cluster {
        let builder = ClusterClient::builder([client.get_connection_info().clone()]);
        let cluster = builder.connection_timeout(client_timeout).response_timeout(client_timeout).build()?;
        return cluster.get_async_connection().await.map(Connection::Cluster);
    }
    let config = AsyncConnectionConfig::new()
        .set_connection_timeout(Some(client_timeout))
        .set_response_timeout(Some(client_timeout));
    client.get_multiplexed_async_connection_with_config(&config).await.map(Connection::Server)
}

impl ConnectionLike for Connection {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        match self {
            Connection::Server(server) => server.req_packed_command(command),
            Connection::Cluster(cluster) => cluster.req_packed_command(command),
        }
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        pipeline: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        match self {
            Connection::Server(server) => server.req_packed_commands(pipeline, offset, count),
            Connection::Cluster(cluster) => cluster.req_packed_commands(pipeline, offset, count),
        }
    }

    fn get_db(&self) -> i64 {
        match self {
            Connection::Server(server) => server.get_db(),
            Connection::Cluster(cluster) => cluster.get_db(),
        }
    }
}

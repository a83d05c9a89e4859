//! An engine's connections to servers. Dropping the pool ends them, and their programs.

use std::num::NonZeroUsize;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;

use super::connection::{Revision, ServerConnection};
use super::errors::RequestError;
use super::requests::{Reply, Request};
use super::transport::Endpoint;
use crate::engine::executor::on_shared_runtime;
use crate::engine::limits::SERVER_CONNECTIONS;
use crate::engine::sources::{Hash, SourceContext};

pub(crate) struct ServerPool {
    slots: Mutex<LruCache<Hash, Arc<ServerSlot>>>,
    id: u64,
}

impl Default for ServerPool {
    fn default() -> ServerPool {
        let capacity = NonZeroUsize::new(SERVER_CONNECTIONS).unwrap_or(NonZeroUsize::MIN);
        ServerPool { slots: Mutex::new(LruCache::sparse(capacity)), id: fastrand::u64(..) }
    }
}

impl ServerPool {
    /// Tells this pool from that of any replica or fork. Only the process that holds a connection hears of changes,
    /// so no other may use its cached results.
    pub(super) fn identity(&self) -> (u64, u32) {
        (self.id, std::process::id())
    }

    pub(super) fn slot(&self, key: Hash) -> Arc<ServerSlot> {
        self.slots.lock().get_or_insert(key, Arc::default).clone()
    }
}

/// One endpoint's connection, which is opened on first use and again after it is lost.
#[derive(Default)]
pub(super) struct ServerSlot {
    connection: tokio::sync::Mutex<Option<Arc<ServerConnection>>>,
    revision: Revision,
}

impl ServerSlot {
    pub fn revision(&self) -> u64 {
        self.revision.get()
    }

    pub async fn request(
        &self,
        sources: &SourceContext,
        endpoint: &Arc<Endpoint>,
        request: &Request,
    ) -> Result<Reply, String> {
        loop {
            let (connection, is_new) = self.connect(sources, endpoint).await?;
            match connection.request(request).await {
                Ok(reply) => return Ok(reply),
                // A server may have gone since its last use, and every request here is safe to repeat.
                Err(RequestError::Disconnected(_)) if !is_new => {}
                Err(RequestError::Disconnected(cause) | RequestError::Answered(cause)) => return Err(cause),
            }
        }
    }

    /// The connection, and whether this call opened it.
    async fn connect(
        &self,
        sources: &SourceContext,
        endpoint: &Arc<Endpoint>,
    ) -> Result<(Arc<ServerConnection>, bool), String> {
        let mut current = self.connection.lock().await;
        if let Some(connection) = current.as_ref().filter(|connection| connection.is_usable()) {
            return Ok((connection.clone(), false));
        }
        *current = None;
        let opening = ServerConnection::open(endpoint.clone(), sources.http.clone(), self.revision.clone());
        let opened = on_shared_runtime(opening).await.map_err(|error| error.to_string())??;
        Ok((current.insert(Arc::new(opened)).clone(), true))
    }
}

//! One connection to a server, and its change notifications.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::{
    ClientCapabilities, ClientConfig, Implementation, ProtocolVersion, ResourceUpdatedNotificationParam,
    SubscribeRequestParams, SubscriptionFilter,
};
use rmcp::service::{ClientCacheConfig, NotificationContext};
use rmcp::{ClientHandler, Peer, RoleClient, ServiceError};
use tokio::time::{Instant, timeout};

use super::errors::RequestError;
use super::requests::{self, Reply, Request};
use super::transport::{Endpoint, ServerProcess};
use crate::engine::executor::{AbortOnDrop, shared_runtime};
use crate::engine::http::HttpClient;
use crate::engine::limits::{SERVER_SILENCE, SERVER_SUBSCRIPTIONS};

/// The wait for a server to acknowledge a subscription. The fetch then goes ahead without one.
const SUBSCRIBE_TIMEOUT: Duration = Duration::from_secs(2);

/// A counter of a server's changes. It starts at random, so that it never repeats that of an evicted slot.
#[derive(Clone)]
pub(super) struct Revision(Arc<AtomicU64>);

impl Default for Revision {
    fn default() -> Revision {
        Revision(Arc::new(fastrand::u64(..).into()))
    }
}

impl Revision {
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::SeqCst)
    }

    fn advance(&self) {
        self.0.fetch_add(1, Ordering::SeqCst);
    }
}

/// Servers before MCP 2026-07-28 send their notifications here, and later ones to a subscription.
impl ClientHandler for Revision {
    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.advance();
    }

    async fn on_resource_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.advance();
    }

    async fn on_resource_updated(
        &self,
        _: ResourceUpdatedNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        self.advance();
    }

    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(
            ClientCapabilities::default(),
            Implementation::new("promptplan", env!("CARGO_PKG_VERSION")),
        )
    }
}

pub(super) struct ServerConnection {
    peer: Peer<RoleClient>,
    revision: Revision,
    /// The task that listens for changes to each request's result. None if no task is needed, or the server refused.
    subscriptions: tokio::sync::Mutex<HashMap<Request, Option<AbortOnDrop<()>>>>,
    /// The time of the first request since the server last answered.
    waiting_since: Mutex<Option<Instant>>,
    is_lost: AtomicBool,
    service: AbortOnDrop<()>,
    _process: Option<ServerProcess>,
}

impl ServerConnection {
    pub async fn open(
        endpoint: Arc<Endpoint>,
        http: HttpClient,
        revision: Revision,
    ) -> Result<ServerConnection, String> {
        let (service, process) = endpoint.open(&http, revision.clone()).await?;
        let peer = service.peer().clone();
        // rmcp's own cache would answer a fetch that the source's policy wants to be fresh.
        peer.set_response_cache_config(ClientCacheConfig::disabled()).await;
        let changes = revision.clone();
        let service = AbortOnDrop(tokio::spawn(async move {
            let _ = service.waiting().await;
            changes.advance();
        }));
        Ok(ServerConnection {
            peer,
            revision,
            subscriptions: Default::default(),
            waiting_since: Mutex::default(),
            is_lost: AtomicBool::new(false),
            service,
            _process: process,
        })
    }

    /// False once the server has gone, or has hung.
    pub fn is_usable(&self) -> bool {
        let has_hung = self.waiting_since.lock().is_some_and(|since| since.elapsed() > SERVER_SILENCE);
        if has_hung {
            self.give_up();
        }
        !self.is_lost.load(Ordering::SeqCst) && !self.service.0.is_finished()
    }

    /// Changes will go unheard from here on, so nothing that is cached can be trusted to be fresh.
    fn give_up(&self) {
        if !self.is_lost.swap(true, Ordering::SeqCst) {
            self.revision.advance();
        }
    }

    pub async fn request(&self, request: &Request) -> Result<Reply, RequestError> {
        self.waiting_since.lock().get_or_insert_with(Instant::now);
        // Subscribing comes first, so that no change can fall between the answer and the subscription.
        self.subscribe_once(request).await;
        let reply = requests::send(&self.peer, request).await;
        *self.waiting_since.lock() = None;
        if matches!(reply, Err(RequestError::Disconnected(_))) {
            self.give_up();
        }
        reply
    }

    async fn subscribe_once(&self, request: &Request) {
        let mut subscriptions = self.subscriptions.lock().await;
        subscriptions.retain(|_, task| task.as_ref().is_none_or(|task| !task.0.is_finished()));
        let is_full = subscriptions.len() >= SERVER_SUBSCRIPTIONS && matches!(request, Request::Resource(_));
        if is_full || subscriptions.contains_key(request) {
            return;
        }
        let subscribed = timeout(SUBSCRIBE_TIMEOUT, self.subscribe(request)).await.ok().and_then(Result::ok);
        if subscribed.is_none() {
            tracing::warn!("a server refused a subscription, so its result is kept until its TTL ends");
        }
        subscriptions.insert(request.clone(), subscribed.flatten());
    }

    async fn subscribe(&self, request: &Request) -> Result<Option<AbortOnDrop<()>>, ServiceError> {
        let Some(server) = self.peer.peer_info() else { return Ok(None) };
        let tools = server.capabilities.tools.as_ref();
        let resources = server.capabilities.resources.as_ref();
        let mut filter = SubscriptionFilter::default();
        let is_offered = match request {
            Request::Tools => {
                filter.tools_list_changed = Some(true);
                tools.and_then(|tools| tools.list_changed)
            }
            Request::Resources => {
                filter.resources_list_changed = Some(true);
                resources.and_then(|resources| resources.list_changed)
            }
            Request::Resource(uri) => {
                filter.resource_subscriptions = Some(vec![uri.clone()]);
                resources.and_then(|resources| resources.subscribe)
            }
        };
        if is_offered != Some(true) {
            return Ok(None);
        }
        if server.protocol_version < ProtocolVersion::V_2026_07_28 {
            if let Request::Resource(uri) = request {
                #[expect(deprecated, reason = "an older server has no other way")]
                self.peer.subscribe(SubscribeRequestParams::new(uri)).await?;
            }
            return Ok(None);
        }
        let mut subscription = self.peer.listen(filter).await?;
        let revision = self.revision.clone();
        let listening = async move {
            while let Ok(Some(_)) = subscription.next().await {
                revision.advance();
            }
            revision.advance();
        };
        Ok(shared_runtime().ok().map(|runtime| AbortOnDrop(runtime.spawn(listening))))
    }
}

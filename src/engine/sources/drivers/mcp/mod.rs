//! The `mcp` driver: lists a server's tools or resources, or reads a resource. It calls no tool.
//!
//! `pool` keeps one `connection` for each server and set of credentials, `transport` opens it, and `requests` are
//! sent over it.

mod connection;
mod errors;
mod pool;
mod requests;
mod transport;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rmcp::model::ResourceContents;
use serde::Serialize;
use serde_json::Value as Json;

pub(crate) use pool::ServerPool;
use requests::{ReplyContent, Request};
use transport::Endpoint;

use super::query::hash_of;
use super::{DriverCall, DriverScope, check_path_components, concatenate, to_tape};
use crate::engine::sources::{Hash, Secrets, SourceContext, failure};
use crate::plan::{Driver, Mcp, McpRequest};
use crate::runtime::error::Error;
use crate::runtime::percent;
use crate::runtime::template::tape::Tape;
use crate::runtime::wording::quoted;

#[derive(Serialize)]
pub(in crate::engine::sources) struct McpQuery {
    /// A hash of the endpoint, credentials included, so that no connection or result is shared across them.
    key: Hash,
    #[serde(skip)]
    endpoint: Arc<Endpoint>,
    request: Request,
}

impl McpQuery {
    /// A number that changes when the server says that something has changed, or can no longer say so.
    pub fn revision(&self, sources: &SourceContext) -> u64 {
        sources.servers.slot(self.key).revision()
    }

    pub(super) fn credentials(&self) -> Vec<String> {
        match &*self.endpoint {
            Endpoint::Http(request) => request.credentials(),
            Endpoint::Stdio(_) => Vec::new(),
        }
    }
}

impl DriverScope<'_> {
    pub(super) fn mcp_query(&self, mcp: &Mcp) -> Result<McpQuery, Error> {
        let endpoint = match &*mcp.transport {
            Driver::Exec { folder, command } => Endpoint::Stdio(self.command_line(folder, command)?),
            Driver::Http(http) => Endpoint::Http(self.http_request(http)?),
            _ => return Err(failure("a server needs `exec` or `http`")),
        };
        let request = match mcp.request {
            McpRequest::Tools => Request::Tools,
            McpRequest::Resources => Request::Resources,
            McpRequest::Resource(uri) => {
                let mut segments = self.segments(uri)?;
                for segment in segments.iter_mut().filter(|segment| segment.is_data) {
                    segment.text = percent::encode(&segment.text);
                }
                check_path_components(&segments)?;
                Request::Resource(concatenate(&segments))
            }
        };
        let key = hash_of(&(self.sources.servers.identity(), &endpoint))?;
        Ok(McpQuery { key, endpoint: Arc::new(endpoint), request })
    }
}

impl DriverCall {
    /// The result, and its TTL in milliseconds.
    pub(super) async fn mcp(
        &self,
        query: &McpQuery,
        secrets: Secrets,
        omissions: &mut Vec<String>,
    ) -> Result<(Tape, Option<u64>), Error> {
        let Driver::Mcp(mcp) = &self.live()?.source.driver else { return Err(failure("it has no server")) };
        let server = format!("server {}", quoted(&mcp.server));
        let slot = self.sources.servers.slot(query.key);
        let reply = slot.request(&self.sources, &query.endpoint, &query.request).await;
        let reply =
            reply.map_err(|cause| failure(format!("{server}: {}", errors::shown(&cause, &secrets))))?;
        let tape = match reply.content {
            ReplyContent::List(mut items) => {
                if let Some(locked) = &mcp.locked {
                    omissions.extend(withhold_drifted(&mut items, locked, &server));
                }
                to_tape(&items.into())?
            }
            ReplyContent::Resource(parts) => {
                let origin = format!("the resource of {server}");
                let texts = parts.into_iter().map(|part| match part {
                    ResourceContents::TextResourceContents { text, .. } => Ok(text),
                    _ => Err(failure(format!("{origin} is binary, and only text can be read"))),
                });
                self.reader()?.text(texts.collect::<Result<Vec<_>, _>>()?.join("\n"), &origin)?
            }
        };
        Ok((tape, reply.ttl))
    }
}

/// Removes each tool whose definition is not the locked one. Returns a sentence on each difference from the lock.
fn withhold_drifted(tools: &mut Vec<Json>, locked: &BTreeMap<String, Json>, server: &str) -> Vec<String> {
    let mut drift = Vec::new();
    let mut gone: BTreeSet<_> = locked.keys().map(String::as_str).collect();
    tools.retain(|tool| {
        let name = tool.get("name").and_then(Json::as_str).unwrap_or_default();
        gone.remove(name);
        let how = match locked.get(name) {
            Some(definition) if definition == tool => return true,
            Some(_) => "has changed",
            None => "is new",
        };
        drift.push(format!("tool {} is withheld, as it {how} since {server} was locked", quoted(name)));
        false
    });
    drift.extend(
        gone.into_iter().map(|name| format!("tool {} is locked, but {server} lacks it", quoted(name))),
    );
    drift
}

//! The requests that a source can make of a server.

use rmcp::model::{PaginatedRequestParams, ReadResourceRequestParams, ResourceContents};
use rmcp::{Peer, RoleClient};
use serde::Serialize;
use serde_json::Value as Json;

use super::errors::RequestError;
use crate::engine::limits::{LISTED_PAGES, VALUE_BYTES, mebibytes};
use crate::plan::McpRequest;

/// A request, with its resource's URI rendered.
pub(super) type Request = McpRequest<String>;

pub(super) struct Reply {
    pub content: ReplyContent,
    /// The milliseconds for which the server says that the content holds.
    pub ttl: Option<u64>,
}

pub(super) enum ReplyContent {
    List(Vec<Json>),
    Resource(Vec<ResourceContents>),
}

pub(super) async fn send(peer: &Peer<RoleClient>, request: &Request) -> Result<Reply, RequestError> {
    // rmcp can follow the pages itself, but bounds only their number.
    let mut list = PagedList { items: Vec::new(), bytes: 0, ttl: Some(u64::MAX) };
    let mut cursor = None;
    for _ in 0..LISTED_PAGES {
        let params = Some(PaginatedRequestParams::default().with_cursor(cursor));
        cursor = match request {
            Request::Tools => {
                let page = peer.list_tools(params).await?;
                list.add(&page.tools, page.ttl_ms)?;
                page.next_cursor
            }
            Request::Resources => {
                let page = peer.list_resources(params).await?;
                list.add(&page.resources, page.ttl_ms)?;
                page.next_cursor
            }
            Request::Resource(uri) => {
                let read = peer.read_resource(ReadResourceRequestParams::new(uri)).await?;
                return Ok(Reply { content: ReplyContent::Resource(read.contents), ttl: read.ttl_ms });
            }
        };
        if cursor.is_none() {
            return Ok(Reply { content: ReplyContent::List(list.items), ttl: list.ttl });
        }
    }
    Err(RequestError::Answered(format!("its list has more than the limit of {LISTED_PAGES} pages")))
}

struct PagedList {
    items: Vec<Json>,
    bytes: usize,
    /// The shortest TTL of any page. None if a page has none.
    ttl: Option<u64>,
}

impl PagedList {
    fn add(&mut self, page: &[impl Serialize], ttl: Option<u64>) -> Result<(), RequestError> {
        self.ttl = self.ttl.min(ttl);
        for item in page {
            let json =
                serde_json::to_value(item).map_err(|error| RequestError::Answered(error.to_string()))?;
            self.bytes += json.to_string().len();
            if self.bytes > VALUE_BYTES {
                let limit = mebibytes(VALUE_BYTES);
                return Err(RequestError::Answered(format!("its list is larger than the limit of {limit}")));
            }
            self.items.push(json);
        }
        Ok(())
    }
}

//! The inspector: a web page, and its private routes, which are not part of the API.
//!
//! The page's assets contain no data, so they are served without the token, which a browser cannot send when it opens
//! an address. The page then asks for the token, and sends it with each call.

mod assets;
mod changes;
mod conversation;
mod fixtures;
mod preview;
mod project;
mod recent;
mod sample;
mod sections;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::routing::get;

pub(super) use assets::is_public;

use super::error::json;
use super::{ApiResult, HttpServer, ServerState, work};

pub(crate) const INSPECTOR_PATH: &str = "/inspector/";

#[derive(Default)]
pub(super) struct Inspector {
    project: project::ProjectCache,
    previews: recent::RecentPreviews,
    conversation: conversation::LastConversation,
}

pub(super) fn routes() -> Router<Arc<HttpServer>> {
    assets::routes()
        .route("/inspector/api/project", get(overview))
        .route("/inspector/api/data", work::post_blocking(preview::data))
        .route("/inspector/api/preview", work::post_blocking(preview::assemble))
        .route("/inspector/api/replay", work::post_blocking(preview::replay))
        .route("/inspector/api/body", work::post_blocking(preview::body))
}

async fn overview(State(server): ServerState) -> ApiResult {
    let read =
        |server: &HttpServer| server.inspector.project.snapshot(&server.engine).overview(&server.engine);
    work::blocking(server, move |server| Ok(json(&read(server)))).await
}

//! The inspector: a page, and the routes that it calls. They are the page's own, and no part of the API.
//!
//! The page's files hold no data, so they are served without the token, which a browser cannot send when it
//! opens an address. The page then asks for the token, and sends it with each call.

mod changes;
mod files;
mod fixtures;
mod preview;
mod project;
mod sample;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::routing::{get, post};

pub(super) use files::is_public;

use super::refusal::json;
use super::{Answer, Server, Shared, work};

pub(crate) const PAGE: &str = "/inspector/";

#[derive(Default)]
pub(super) struct Inspector {
    project: project::Reader,
    previews: preview::Recent,
}

pub(super) fn routes() -> Router<Arc<Server>> {
    files::routes()
        .route("/inspector/api/project", get(overview))
        .route("/inspector/api/data", post(|server, body| work::with_body(server, body, preview::data)))
        .route(
            "/inspector/api/preview",
            post(|server, body| work::with_body(server, body, preview::assemble)),
        )
        .route("/inspector/api/body", post(|server, body| work::with_body(server, body, preview::body)))
}

async fn overview(State(server): Shared) -> Answer {
    let read = |server: &Server| server.inspector.project.read(&server.engine).overview(&server.engine);
    work::on_a_thread(server, move |server| Ok(json(&read(server)))).await
}

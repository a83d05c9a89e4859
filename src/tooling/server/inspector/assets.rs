//! The page's static assets, which are embedded in the binary.

use std::sync::Arc;

use axum::Router;
use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS};
use axum::response::{IntoResponse, Redirect};
use axum::routing::get;

use super::{ApiResult, INSPECTOR_PATH};
use crate::runtime::wording::quoted;
use crate::tooling::server::HttpServer;
use crate::tooling::server::error::not_found;

const ASSET_ROUTE: &str = "/inspector/{file}";
const REDIRECTS: [&str; 2] = ["/", "/inspector"];

/// The content security policy: only these assets load, and the browser refuses to read any string as markup or as a
/// script.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! embed {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("page/", $name)))),*] };
}

const ASSETS: &[(&str, &str)] = embed! {
    "index.html" "icon.svg"
    "conversation.css" "cost.css" "layout.css" "sidebar.css" "theme.css" "transcript.css"
    "address.js" "api.js" "bills.js" "body.js" "changes.js" "chart.js" "conversation.js" "cost.js" "dom.js" "drafts.js"
    "editor.js" "excerpt.js" "format.js" "keys.js" "main.js" "meter.js" "notices.js" "pickers.js" "preview.js"
    "problems.js" "rows.js" "sidebar.js" "sign-in.js" "sizes.js" "status.js" "tabs.js" "theme.js" "tooltip.js"
    "transcript.js"
};

/// Whether a route pattern is served without the token.
pub(in crate::tooling::server) fn is_public(route: &str) -> bool {
    [INSPECTOR_PATH, ASSET_ROUTE].contains(&route) || REDIRECTS.contains(&route)
}

pub(super) fn routes() -> Router<Arc<HttpServer>> {
    let by_name =
        async |name: Result<Path<String>, PathRejection>| asset(name.as_ref().map_or("", |name| name));
    let router = Router::new()
        .route(INSPECTOR_PATH, get(async || asset("index.html")))
        .route(ASSET_ROUTE, get(by_name));
    // The redirect is relative, so that it works under a proxy's path prefix.
    let redirect = async || Redirect::temporary(INSPECTOR_PATH.trim_start_matches('/'));
    REDIRECTS.into_iter().fold(router, |router, path| router.route(path, get(redirect)))
}

fn asset(name: &str) -> ApiResult {
    let found = ASSETS.iter().find(|(known, _)| *known == name);
    let (_, text) = found.ok_or_else(|| not_found(format!("the inspector has no file {}", quoted(name))))?;
    let content_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let headers = [
        (CONTENT_TYPE, content_type),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
    ];
    Ok((headers, *text).into_response())
}

//! The page's files, which are built into the binary.

use std::sync::Arc;

use axum::Router;
use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS};
use axum::response::{IntoResponse, Redirect};
use axum::routing::get;

use super::{Answer, PAGE};
use crate::runtime::suggest::quoted;
use crate::tooling::server::Server;
use crate::tooling::server::refusal::{Code, Refusal};

const FILE: &str = "/inspector/{file}";
const SHORTCUTS: [&str; 2] = ["/", "/inspector"];

/// Only our own files load, and the browser itself refuses to read any string as markup or as a script.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! embed {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("page/", $name)))),*] };
}

const FILES: &[(&str, &str)] = embed! {
    "index.html" "icon.svg"
    "cost.css" "layout.css" "sidebar.css" "theme.css" "transcript.css"
    "address.js" "api.js" "bills.js" "body.js" "changes.js" "chart.js" "cost.js" "dom.js" "editor.js" "format.js"
    "keys.js" "main.js" "meter.js" "pickers.js" "preview.js" "problems.js" "rows.js" "sidebar.js" "sign-in.js"
    "tabs.js" "theme.js" "tooltip.js" "transcript.js"
};

/// Whether a route, by its pattern, needs no token.
pub(in crate::tooling::server) fn is_public(route: &str) -> bool {
    [PAGE, FILE].contains(&route) || SHORTCUTS.contains(&route)
}

pub(super) fn routes() -> Router<Arc<Server>> {
    let by_name =
        async |name: Result<Path<String>, PathRejection>| file(name.as_ref().map_or("", |name| name));
    let router = Router::new().route(PAGE, get(async || file("index.html"))).route(FILE, get(by_name));
    // Relative, so that it holds under a proxy's prefix.
    let redirect = async || Redirect::temporary(PAGE.trim_start_matches('/'));
    SHORTCUTS.into_iter().fold(router, |router, path| router.route(path, get(redirect)))
}

fn file(name: &str) -> Answer {
    let found = FILES.iter().find(|(own, _)| *own == name);
    let (_, text) = found
        .ok_or_else(|| Refusal::new(Code::NotFound, format!("the inspector has no file {}", quoted(name))))?;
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

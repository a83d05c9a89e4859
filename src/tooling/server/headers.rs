//! Response headers. They carry this server's metadata, for which a provider's request body has no room.

use std::fmt::Write;

use axum::http::{HeaderMap, HeaderValue};
use serde_json::{Value as Json, json};

use crate::runtime::assembly::Request;

pub(super) const PLAN: &str = "promptplan-plan";
pub(super) const VERSION: &str = "promptplan-version";
pub(super) const RUN: &str = "promptplan-run";
pub(super) const WARNINGS: &str = "promptplan-warnings";
pub(super) const PROVIDER_HEADERS: &str = "promptplan-headers";
pub(super) const TOOL_NAMES: &str = "promptplan-tool-names";

/// Some proxies refuse a response whose headers exceed 4 KiB in all.
const WARNINGS_BYTES: usize = 3_000;
/// Small enough that one warning always fits, though an escaped character may take twelve bytes.
const WARNING_CHARS: usize = 240;

/// `text` must be printable ASCII.
pub(super) fn set(headers: &mut HeaderMap, name: &'static str, text: &str) {
    if let Ok(value) = HeaderValue::from_str(text) {
        headers.insert(name, value);
    }
}

pub(super) fn set_for_provider(headers: &mut HeaderMap, warnings: &[String], request: &Request) {
    set(headers, WARNINGS, &ascii_json(&json!(truncate_warnings(warnings))));
    set(headers, PROVIDER_HEADERS, &ascii_json(&request.headers.iter().cloned().collect()));
    if !request.tool_names.is_empty() {
        set(headers, TOOL_NAMES, &ascii_json(&json!(request.tool_names)));
    }
}

/// The warnings that fit in a header, followed by a count of the rest.
fn truncate_warnings(warnings: &[String]) -> Vec<String> {
    let mut kept = Vec::new();
    let mut bytes = 0;
    for warning in warnings {
        let mut chars = warning.chars();
        let mut short: String = chars.by_ref().take(WARNING_CHARS).collect();
        short.extend(chars.next().map(|_| '…'));
        bytes += ascii_json(&json!(short)).len() + 1;
        if bytes > WARNINGS_BYTES {
            kept.push(format!("and {} more; the format `json` has them all", warnings.len() - kept.len()));
            break;
        }
        kept.push(short);
    }
    kept
}

/// JSON in printable ASCII, which every HTTP client reads alike and which cannot break out of its header.
fn ascii_json(json: &Json) -> String {
    let mut out = String::new();
    for unit in json.to_string().encode_utf16() {
        if let Ok(byte @ b' '..=b'~') = u8::try_from(unit) {
            out.push(byte.into());
        } else {
            let _ = write!(out, "\\u{unit:04x}");
        }
    }
    out
}

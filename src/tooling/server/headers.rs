//! What an answer tells beside its body. A provider's body has no room for anything of ours.

use std::fmt::Write;

use axum::http::{HeaderMap, HeaderValue};
use serde_json::{Value as Json, json};

use crate::runtime::assembly::Request;

pub(super) const PLAN: &str = "promptplan-plan";
pub(super) const RUN: &str = "promptplan-run";
pub(super) const WARNINGS: &str = "promptplan-warnings";
pub(super) const PROVIDER_HEADERS: &str = "promptplan-headers";

/// Some proxies refuse an answer whose headers pass 4 KiB in all.
const WARNINGS_BYTES: usize = 3_000;
/// So that one warning always fits, though a character may take twelve bytes.
const WARNING_CHARS: usize = 240;

/// `text` must be printable ASCII.
pub(super) fn set(headers: &mut HeaderMap, name: &'static str, text: &str) {
    if let Ok(value) = HeaderValue::from_str(text) {
        headers.insert(name, value);
    }
}

pub(super) fn set_for_provider(headers: &mut HeaderMap, warnings: &[String], request: &Request) {
    set(headers, WARNINGS, &ascii(&json!(abridged(warnings))));
    set(headers, PROVIDER_HEADERS, &ascii(&request.headers.iter().cloned().collect()));
}

/// As many warnings as fit, and then how many did not.
fn abridged(warnings: &[String]) -> Vec<String> {
    let (mut shown, mut bytes) = (Vec::new(), 0);
    for warning in warnings {
        let mut chars = warning.chars();
        let mut short: String = chars.by_ref().take(WARNING_CHARS).collect();
        short.extend(chars.next().map(|_| '…'));
        bytes += ascii(&json!(short)).len() + 1;
        if bytes > WARNINGS_BYTES {
            shown.push(format!("and {} more; the format `json` has them all", warnings.len() - shown.len()));
            break;
        }
        shown.push(short);
    }
    shown
}

/// JSON in printable ASCII, which every HTTP client reads alike and which cannot end its header.
fn ascii(json: &Json) -> String {
    let mut out = String::new();
    for unit in json.to_string().encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ b' '..=b'~') => out.push(byte.into()),
            _ => drop(write!(out, "\\u{unit:04x}")),
        }
    }
    out
}

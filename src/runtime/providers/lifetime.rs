//! The lifetimes of cache marks.

use serde_json::Value;

use crate::plan::Api;
use crate::runtime::suggest::quoted;
use crate::runtime::time::parse_duration;

/// Reads a lifetime such as `90s` or `1h`.
pub(crate) fn seconds(lifetime: &str) -> Result<u64, String> {
    parse_duration(lifetime)
        .filter(|duration| duration.subsec_nanos() == 0)
        .and_then(|duration| duration.as_secs().try_into().ok())
        .ok_or_else(|| format!("{} is not a cache lifetime such as `5m` or `1h`", quoted(lifetime)))
}

/// The offered lifetime that is nearest by ratio, so that `30m` is nearer to `1h` than to `5m`.
pub(super) fn nearest(wanted: u64, offered: &[&'static str]) -> Option<&'static str> {
    let distance = |lifetime: &str| {
        seconds(lifetime).map_or(f64::INFINITY, |length| (wanted.max(1) as f64 / length as f64).ln().abs())
    };
    offered.iter().copied().min_by(|a, b| distance(a).total_cmp(&distance(b)))
}

/// The lifetime that a provider's own marker states or implies.
pub(super) fn of_marker(api: Api, marker: &Value) -> &str {
    let default = if api.is_openai() { "30m" } else { "5m" };
    marker.get("ttl").and_then(Value::as_str).unwrap_or(default)
}

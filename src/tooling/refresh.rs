//! A source's refresh rule, in the words that `explain`, `map` and an editor's hover share.

use crate::plan::{Driver, Lifetime, Source, Ttl};
use crate::runtime::time::format_millis;
use crate::runtime::wording::quoted;

pub(crate) fn is_always_recomputed(source: &Source) -> bool {
    matches!(source.driver, Driver::Value(_)) && !source.policy.is_cached()
}

/// Describes when a source is fetched again. `version` is its `version` expression, if the caller has the text.
pub(crate) fn rule(source: &Source, version: Option<&str>) -> String {
    let lifetime = match source.policy.ttl {
        _ if is_always_recomputed(source) => return "computed".to_owned(),
        Ttl::Request => return "fetched for each request".to_owned(),
        Ttl::Run => return "fetched once per run".to_owned(),
        Ttl::Cached(Lifetime::Millis(millis)) => Some(format!("for {}", format_millis(millis))),
        Ttl::Server => Some("for as long as its server says".to_owned()),
        Ttl::Cached(Lifetime::Forever) => None,
    };
    let version = source.version.map(|_| match version {
        Some(expression) => format!("until `{expression}` changes"),
        None => "until its `version` changes".to_owned(),
    });
    let events: Vec<_> = source.policy.invalidate_on.iter().map(|event| quoted(event)).collect();
    let invalidation = (!events.is_empty()).then(|| format!("until {}", events.join(" or ")));
    let ends: Vec<_> = [lifetime, version, invalidation].into_iter().flatten().collect();
    if ends.is_empty() { "kept for good".to_owned() } else { format!("kept {}", ends.join(", or ")) }
}

//! How each provider's prompt cache behaves.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{lifetime, models, text_at};
use crate::plan::{Api, Model};

/// The parameters that [`Caching::of`] reads.
pub(crate) const CACHE_PARAMETERS: [&str; 3] =
    ["cache_control", "prompt_cache_options", "prompt_cache_retention"];

/// OpenAI keeps a prefix in memory for 5 to 10 idle minutes. Google promises no time at all.
const AUTOMATIC_SECONDS: u64 = 300;
/// The content blocks before a mark among which Claude looks for a cached prefix.
const CLAUDE_LOOK_BACK: u32 = 20;

/// A ledger stores this, so its fields are part of that format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Caching {
    /// Any prefix can be read, marked or not, and writes are not reported.
    pub is_automatic: bool,
    /// The lifetime that the provider gives the whole request, unasked.
    pub at_end: Option<u64>,
    pub marks_tools: bool,
    pub look_back: Option<u32>,
    api: Option<Api>,
    id: String,
}

impl Caching {
    /// Of an unknown provider, we assume that it does as the request's marks say, if there are any.
    pub fn of(api: Option<Api>, model: &Model, has_marks: bool) -> Caching {
        let id = model.id.clone().unwrap_or_default();
        let is_automatic = api.map_or(!has_marks, |api| models::mark_lifetimes(api, &id).is_empty());
        Caching {
            is_automatic,
            at_end: if is_automatic {
                Some(retention(model, &id))
            } else {
                api.and_then(|api| at_end(api, model))
            },
            marks_tools: api.is_none_or(|api| models::takes_marks_on_tools(api, &id)),
            look_back: api.is_some_and(Api::follows_anthropic).then_some(CLAUDE_LOOK_BACK),
            api,
            id,
        }
    }

    /// The lifetime that the provider gives a mark that asks for `seconds`.
    pub fn lifetime(&self, seconds: u64) -> Option<u64> {
        let Some(api) = self.api else { return Some(seconds) };
        lifetime::seconds(lifetime::nearest(seconds, models::mark_lifetimes(api, &self.id))?).ok()
    }
}

/// The marker of the mark that Anthropic is asked to put at the end of the request by itself.
pub(super) fn automatic_marker(model: &Model) -> Option<&Value> {
    model.parameters.get("cache_control").filter(|marker| !marker.is_null())
}

/// Whether OpenAI is told to cache only up to the marks, and not the whole request as well.
pub(super) fn is_explicit(model: &Model) -> bool {
    model.parameters.get("prompt_cache_options").and_then(|options| text_at(options, "/mode"))
        == Some("explicit")
}

/// How long a cache that takes no marks keeps a prefix.
fn retention(model: &Model, id: &str) -> u64 {
    let stated = model.parameters.get("prompt_cache_retention").and_then(Value::as_str);
    let extended = stated.or(models::retains_for_a_day(id).then_some("24h"));
    extended.and_then(|time| lifetime::seconds(time).ok()).unwrap_or(AUTOMATIC_SECONDS)
}

/// The lifetime of the mark that a provider which takes marks adds at the end, if it adds one.
fn at_end(api: Api, model: &Model) -> Option<u64> {
    let marker = match api.is_openai() {
        true if is_explicit(model) => return None,
        true => model.parameters.get("prompt_cache_options").unwrap_or_default(),
        false => automatic_marker(model)?,
    };
    lifetime::seconds(lifetime::of_marker(api, marker)).ok()
}

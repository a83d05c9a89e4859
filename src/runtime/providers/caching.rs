//! The behaviour of each provider's prompt cache, and the lifetimes (TTLs) of cache marks.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ModelProfile, text_at};
use crate::plan::{Ability, Api, Model, Price};
use crate::runtime::limits::CACHE_MARKS;
use crate::runtime::time::parse_duration;
use crate::runtime::wording::quoted;

/// The parameters that [`PromptCacheRules::of`] reads.
pub(crate) const CACHE_PARAMETERS: [&str; 3] =
    ["cache_control", "prompt_cache_options", "prompt_cache_retention"];

/// OpenAI keeps a prefix in memory for 5 to 10 idle minutes. Google promises no time at all.
const AUTOMATIC_SECONDS: u64 = 300;
/// The number of content blocks before a mark that Claude searches for a cached prefix.
const CLAUDE_LOOK_BACK: u32 = 20;

/// The prompt cache's rules for one request. The ledger stores these fields, so they are part of its format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PromptCacheRules {
    /// Any prefix can be read, marked or not, and writes are not reported.
    pub is_automatic: bool,
    /// The seconds for which the provider caches the whole request without a mark.
    pub at_end: Option<u64>,
    pub marks_tools: bool,
    pub look_back: Option<u32>,
    api: Option<Api>,
    /// The id that the model is known as.
    id: String,
    /// The project's word on whether the model takes marks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    takes_marks: Option<bool>,
}

impl PromptCacheRules {
    /// An unknown provider is assumed to honour the request's marks, or to cache automatically if there are none.
    pub fn of(api: Option<Api>, model: &Model, has_marks: bool) -> PromptCacheRules {
        let profile = api.map(|api| ModelProfile::on(api, model));
        let profile = profile.as_ref();
        let is_automatic = profile.map_or(!has_marks, |profile| profile.mark_lifetimes.is_empty());
        let format = profile.map(ModelProfile::mark_format);
        PromptCacheRules {
            is_automatic,
            at_end: match is_automatic {
                true => Some(automatic_retention(model)),
                false => format.and_then(|format| implicit_mark_seconds(format, model)),
            },
            marks_tools: profile.is_none_or(|profile| profile.marks_on_tools),
            look_back: format.is_some_and(Api::follows_anthropic).then_some(CLAUDE_LOOK_BACK),
            api,
            id: model.known_as().to_owned(),
            takes_marks: model.abilities.get(&Ability::CacheMarks).copied(),
        }
    }

    /// The seconds for which a request's end stays cached, where its last mark asks for `marked` seconds.
    pub fn retention(&self, marked: Option<u64>) -> u64 {
        marked.and_then(|seconds| self.lifetime(seconds)).max(self.at_end).unwrap_or(AUTOMATIC_SECONDS)
    }

    /// The cost of writing a token to the cache again, beyond reading it, in reads of a token.
    pub fn rewrite_cost(&self, price: Price, retention: u64) -> f64 {
        // Without prices of the project's own, these are the providers' usual multiples of the input price.
        let (write, multiple) = match retention {
            _ if self.is_automatic => (price.input, 1.0),
            ..3_600 => (price.cache_write, 1.25),
            _ => (price.cache_write_long, 2.0),
        };
        let (write, read) = match price.input {
            Some(input) => (write.unwrap_or(multiple * input), price.cache_read.unwrap_or(input / 10.0)),
            None => (multiple, 0.1),
        };
        if read > 0.0 { (write - read) / read } else { f64::INFINITY }
    }

    /// The number of marks that a request may have, beside one that the provider adds itself.
    pub fn room_for_marks(&self) -> usize {
        CACHE_MARKS - usize::from(!self.is_automatic && self.at_end.is_some())
    }

    /// The lifetime that the provider gives a mark that asks for `seconds`.
    pub fn lifetime(&self, seconds: u64) -> Option<u64> {
        let Some(api) = self.api else { return Some(seconds) };
        let abilities = self.takes_marks.map(|takes| (Ability::CacheMarks, takes)).into_iter().collect();
        let model = Model { id: Some(self.id.clone()), abilities, ..Model::default() };
        lifetime_seconds(nearest_lifetime(seconds, ModelProfile::on(api, &model).mark_lifetimes)?).ok()
    }
}

/// The top-level `cache_control` parameter, which asks Anthropic to mark the end of the request.
pub(super) fn automatic_marker(model: &Model) -> Option<&Value> {
    model.parameters.get("cache_control").filter(|marker| !marker.is_null())
}

/// Whether OpenAI is told to cache only up to the marks, and not the whole request as well.
pub(super) fn is_explicit_mode(model: &Model) -> bool {
    model.parameters.get("prompt_cache_options").and_then(|options| text_at(options, "/mode"))
        == Some("explicit")
}

/// The seconds for which a cache that accepts no marks keeps a prefix.
fn automatic_retention(model: &Model) -> u64 {
    let stated = model.parameters.get("prompt_cache_retention").and_then(Value::as_str);
    let extended = stated.or(ModelProfile::of(model).retains_for_a_day.then_some("24h"));
    extended.and_then(|time| lifetime_seconds(time).ok()).unwrap_or(AUTOMATIC_SECONDS)
}

/// The lifetime of the mark, if any, that a provider which accepts marks adds at the end of the request.
fn implicit_mark_seconds(api: Api, model: &Model) -> Option<u64> {
    let marker = match api.is_openai() {
        true if is_explicit_mode(model) => return None,
        true => model.parameters.get("prompt_cache_options").unwrap_or_default(),
        false => automatic_marker(model)?,
    };
    lifetime_seconds(marker_lifetime(api, marker)).ok()
}

/// Parses a lifetime such as `90s` or `1h`.
pub(crate) fn lifetime_seconds(lifetime: &str) -> Result<u64, String> {
    parse_duration(lifetime)
        .filter(|duration| duration.subsec_nanos() == 0)
        .and_then(|duration| duration.as_secs().try_into().ok())
        .ok_or_else(|| format!("{} is not a cache lifetime such as `5m` or `1h`", quoted(lifetime)))
}

/// The offered lifetime that is nearest by ratio, so that `30m` is nearer to `1h` than to `5m`.
pub(super) fn nearest_lifetime(wanted: u64, offered: &[&'static str]) -> Option<&'static str> {
    let wanted = wanted.max(1) as f64;
    let distance = |lifetime: &str| {
        lifetime_seconds(lifetime).map_or(f64::INFINITY, |length| (wanted / length as f64).ln().abs())
    };
    offered.iter().copied().min_by(|a, b| distance(a).total_cmp(&distance(b)))
}

/// The lifetime that a provider's marker states or implies.
pub(super) fn marker_lifetime(api: Api, marker: &Value) -> &str {
    let default = if api.is_openai() { "30m" } else { "5m" };
    marker.get("ttl").and_then(Value::as_str).unwrap_or(default)
}

//! Translates between the neutral message model and each provider's API.
//!
//! | a new rule about | goes in |
//! |---|---|
//! | a model: what it accepts and obeys | `models`, as a field of its profile and rows of the table |
//! | a request: a pass shared by all APIs, or one API's JSON | `request`, whose docs list the passes |
//! | reading a history | `history`, in that API's file |
//! | reading an answer, its stream or its token usage | `answer`, `stream`, `usage` |
//! | the JSON Schemas that an API accepts or enforces | `schema` |
//! | how long a prompt cache keeps a prefix | `caching` |
//! | asking a provider to clear old results itself | `context_editing` |
//! | a URL or an authentication header | `endpoint` |
//!
//! A *cache mark* is promptplan's neutral cache breakpoint. A *marker* is a provider's JSON for a mark.

#[cfg(feature = "http")]
mod answer;
mod caching;
mod context_editing;
#[cfg(feature = "http")]
mod endpoint;
mod history;
mod models;
mod request;
mod schema;
#[cfg(feature = "http")]
mod stream;
#[cfg(test)]
mod testing;
mod tool_pairs;
mod usage;

#[cfg(feature = "http")]
pub(crate) use answer::{ProviderAnswer, read_answer};
pub(crate) use caching::{CACHE_PARAMETERS, PromptCacheRules, lifetime_seconds};
pub(crate) use context_editing::ContextEdit;
#[cfg(feature = "http")]
pub(crate) use endpoint::Endpoint;
pub(crate) use history::{HistoryDecoder, decode_history, detected_api, infer_source_api, lacks_api};
#[cfg(feature = "compiler")]
pub(crate) use models::is_known_model;
pub(crate) use models::{ModelId, ModelProfile, Spelling, SystemUpdates, ToolChanges, counter_of};
pub(crate) use request::{
    RequestInput, adapt_for_framework, build_body, is_blank, mapped_tool_name, schema_in_words,
};
pub(crate) use schema::{parse_typed_answer, text_after_tools};
#[cfg(feature = "http")]
pub(crate) use stream::StreamReader;
pub(crate) use tool_pairs::{PartPosition, ends_with_open_call, may_come_before_results};
pub(crate) use usage::{BilledCall, ReportedUsage, read_usage};

/// The types of Responses items that only steer or inform that API, so that no other API misses them.
const RESPONSES_NOTES: [&str; 7] = [
    "additional_tools",
    "clock_call_output",
    "compaction_trigger",
    "configuration_update",
    "current_time_reminder",
    "reasoning_deadline",
    "tool_search_output",
];

impl crate::plan::Api {
    /// Whether the API can hide a tool until it is needed, and declare one in mid-conversation.
    fn has_tool_search(self) -> bool {
        matches!(self, Self::Anthropic | Self::OpenaiResponses)
    }

    pub(crate) fn is_openai(self) -> bool {
        matches!(self, Self::OpenaiChat | Self::OpenaiResponses)
    }

    /// Whether the API has Anthropic's rules for cache marks, ids, blank text and schemas.
    fn follows_anthropic(self) -> bool {
        matches!(self, Self::Anthropic | Self::Bedrock)
    }
}

/// The items of a JSON array, or an empty slice for any other value.
fn items(list: Option<&serde_json::Value>) -> &[serde_json::Value] {
    list.and_then(serde_json::Value::as_array).map_or(&[], Vec::as_slice)
}

/// The string at a JSON pointer.
fn text_at<'a>(value: &'a serde_json::Value, pointer: &str) -> Option<&'a str> {
    value.pointer(pointer)?.as_str()
}

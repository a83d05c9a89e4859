//! Translates between the neutral message model and each provider's API.
//!
//! | a new rule about | goes in |
//! |---|---|
//! | a model: what its id says that it supports | `models`, as a predicate that a pass calls |
//! | a request: a pass shared by all APIs, or one API's JSON | `request`, whose docs list the passes |
//! | reading a history | `history`, in that API's file |
//! | reading an answer, or its token usage | `answer`, `usage` |
//! | the JSON Schema keywords that an API enforces | `schema` |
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
#[cfg(test)]
mod testing;
mod tool_pairs;
mod usage;

#[cfg(feature = "http")]
pub(crate) use answer::{ProviderAnswer, read_answer};
pub(crate) use caching::{CACHE_PARAMETERS, PromptCacheRules, lifetime_seconds};
pub(crate) use context_editing::ContextEdit;
#[cfg(feature = "http")]
pub(crate) use endpoint::{auth_header, endpoint};
pub(crate) use history::{decode_history, decode_message, infer_source_apis};
pub(crate) use models::{SystemUpdates, binds_thinking, edits_context};
pub(crate) use request::{RequestInput, build_body, is_blank, schema_in_words};
pub(crate) use schema::parse_typed_answer;
pub(crate) use tool_pairs::{PartPosition, ends_with_open_call, may_come_before_results};
pub(crate) use usage::{omits_lifetimes, read_usage};

impl crate::plan::Api {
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

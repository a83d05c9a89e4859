//! Each provider's shapes: history in, body out, usage in.

#[cfg(feature = "http")]
mod answer;
mod caching;
#[cfg(feature = "http")]
mod endpoint;
mod history;
mod lifetime;
mod models;
mod pairs;
mod request;
mod schema;
#[cfg(test)]
mod testing;
mod usage;

#[cfg(feature = "http")]
pub(crate) use answer::{Answer, read_answer};
pub(crate) use caching::{CACHE_PARAMETERS, Caching};
#[cfg(feature = "http")]
pub(crate) use endpoint::{auth_header, endpoint};
pub(crate) use history::{attribute_shared_shapes, decode_history, decode_message};
pub(crate) use lifetime::seconds as lifetime_seconds;
pub(crate) use models::{SystemUpdates, binds_thinking};
pub(crate) use pairs::{check_pairs, ends_with_open_call};
#[cfg(test)]
use request::Body;
pub(crate) use request::{Request, body};
pub(crate) use schema::read_typed;
pub(crate) use usage::{omits_lifetimes, read_usage};

impl crate::plan::Api {
    fn is_openai(self) -> bool {
        matches!(self, Self::OpenaiChat | Self::OpenaiResponses)
    }

    /// Converse has taken over Anthropic's rules for marks, ids, blank text and schemas.
    fn follows_anthropic(self) -> bool {
        matches!(self, Self::Anthropic | Self::Bedrock)
    }
}

/// The items of a JSON list; none for anything else.
fn items(list: Option<&serde_json::Value>) -> &[serde_json::Value] {
    list.and_then(serde_json::Value::as_array).map_or(&[], Vec::as_slice)
}

/// The string at a JSON pointer.
fn text_at<'a>(value: &'a serde_json::Value, pointer: &str) -> Option<&'a str> {
    value.pointer(pointer)?.as_str()
}

//! The state that a host keeps between the requests of a conversation, and the report on each request.

mod cuts;
mod file;
mod report;
mod transcript;

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub(crate) use cuts::*;
pub use report::{BlockUpdate, BreakCause, Change, PrefixReport, PrefixStatus, ToolChange};
pub(crate) use transcript::*;

use crate::runtime::error::Error;

/// A record of what promptplan has added to a conversation, so that each request can extend the previous request.
///
/// The default is a new conversation, as is the JSON `{}`. Store it beside the history, and treat its JSON as
/// opaque. It holds rendered text that is sent as it is, so it must never come from anyone but the host.
#[derive(Clone, Default, PartialEq)]
pub struct ConversationState(pub(crate) Arc<Transcript>);

impl ConversationState {
    /// Reads a stored state. Fails if the state is damaged, or newer than this release.
    pub fn from_json(text: &str) -> Result<ConversationState, Error> {
        Ok(ConversationState(Arc::new(file::from_text(text)?)))
    }

    /// The state as JSON, to be stored. White space and the order of keys may change in storage.
    pub fn to_json(&self) -> String {
        file::to_json(&self.0).to_string()
    }

    pub(crate) fn from_value(json: serde_json::Value) -> Result<ConversationState, Error> {
        Ok(ConversationState(Arc::new(file::from_json(json)?)))
    }
}

impl Serialize for ConversationState {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        file::to_json(&self.0).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for ConversationState {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = serde_json::Value::deserialize(deserializer)?;
        ConversationState::from_value(json).map_err(serde::de::Error::custom)
    }
}

impl schemars::JsonSchema for ConversationState {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "ConversationState".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let description = "A conversation's state, to be given back as it came. `{}` starts a conversation.";
        schemars::json_schema!({"type": "object", "description": description})
    }
}

/// Shows no text, as it may be private.
impl std::fmt::Debug for ConversationState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ConversationState").field("entries", &self.0.entries.len()).finish_non_exhaustive()
    }
}

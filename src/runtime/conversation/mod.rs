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
use crate::runtime::signing::{SigningKey, SigningKeys};

/// A record of what promptplan has added to a conversation, so that each request can extend the previous request.
///
/// The default is a new conversation, as is the JSON `{}`. Store it beside the history, and treat its JSON as
/// opaque. It holds rendered text that is sent as it is, so a host that takes it from a client needs a signing key.
#[derive(Clone, Default)]
pub struct ConversationState(pub(crate) Arc<Transcript>, Seal);

/// A state's signature, or the means to make it.
#[derive(Clone, Default)]
enum Seal {
    #[default]
    Unsigned,
    /// The state was made in this process, and is signed when it is written.
    Key(SigningKey),
    /// The state was read with this signature, and its content had this hash.
    Read { hash: String, signature: String },
}

/// What a signature of a state says that it signs.
const STATE: &str = "state";

impl Seal {
    /// The signature of a state whose content has this hash.
    fn signature(&self, content: &str) -> Option<String> {
        match self {
            Seal::Unsigned => None,
            Seal::Key(key) => Some(key.sign(STATE, content).to_string()),
            Seal::Read { hash, signature } => (hash == content).then(|| signature.clone()),
        }
    }
}

impl PartialEq for ConversationState {
    fn eq(&self, other: &ConversationState) -> bool {
        self.0 == other.0
    }
}

impl ConversationState {
    /// Reads a stored state. Fails if the state is damaged, or newer than this release.
    pub fn from_json(text: &str) -> Result<ConversationState, Error> {
        file::from_text(text)
    }

    /// The state as JSON, to be stored. White space and the order of keys may change in storage.
    pub fn to_json(&self) -> String {
        file::to_json(self).to_string()
    }

    pub(crate) fn from_value(json: serde_json::Value) -> Result<ConversationState, Error> {
        file::from_json(json)
    }

    pub(crate) fn new(transcript: impl Into<Arc<Transcript>>, key: Option<SigningKey>) -> ConversationState {
        ConversationState(transcript.into(), key.map_or(Seal::Unsigned, Seal::Key))
    }

    /// Checks that a host with these keys handed the state out. Anyone may start a conversation.
    pub(crate) fn verify(&self, keys: &SigningKeys) -> Result<(), Error> {
        if keys.current().is_none() || *self.0 == Transcript::default() {
            return Ok(());
        }
        // A state that has not left the process needs only to have the right key.
        let hash = if let Seal::Read { hash, .. } = &self.1 { hash } else { "" };
        let verified = keys.verify(STATE, hash, self.1.signature(hash).as_deref());
        verified.map_err(|cause| Error::data(format!("the conversation state {cause}")))
    }
}

impl Serialize for ConversationState {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        file::to_json(self).serialize(serializer)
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

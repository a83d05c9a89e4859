//! What a provider wrote that our own shape has no place for.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::plan::Api;

/// What it takes, beside a message or a part, to give it back to its provider as it came.
///
/// Invariant: nothing here is a copy of what the message holds, so an edit there cannot be undone here.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Native {
    /// None for a shape that several providers share.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api: Option<Api>,
    #[serde(skip_serializing_if = "Form::is_implied")]
    pub form: Form,
    /// The system role was spelled `developer`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub developer: bool,
    /// The cache mark in the provider's spelling. It is reused only while it agrees with the part's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub marker: Option<Value>,
    /// The fields that we do not read, nested as they were.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub fields: Map<String, Value>,
}

impl Native {
    pub(super) fn says_nothing(&self) -> bool {
        let Native { api, form, developer, marker, fields } = self;
        api.is_none() && form.is_implied() && !developer && marker.is_none() && fields.is_empty()
    }
}

/// How content was written, where a provider has more than one way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Form {
    /// No history wrote it, so each target picks.
    #[default]
    Any,
    String,
    List,
    /// A Responses item that is not a message.
    Item,
    /// The call of a Chat `custom` tool, whose input is not JSON.
    Freeform,
    /// A rendered part that was sent apart from the one before it, as a cache mark came between them.
    Apart,
    /// A list, however it came, so that a cache mark can come and go. Only a target sets this.
    #[serde(skip)]
    Markable,
}

impl Form {
    /// Our own JSON writes content as a list.
    fn is_implied(&self) -> bool {
        matches!(self, Form::Any | Form::List)
    }
}

/// A part that is replayed to its own provider and to no other.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ProviderPart {
    /// Whether it is the model's reasoning.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub thinking: bool,
    /// The part as the provider wrote it.
    pub value: Value,
}

impl ProviderPart {
    /// Whether it has a signature of Claude's, in Anthropic's spelling or in Bedrock's.
    pub(super) fn is_signed(&self) -> bool {
        const SEALS: [&str; 4] = [
            "/signature",
            "/data",
            "/reasoningContent/reasoningText/signature",
            "/reasoningContent/redactedContent",
        ];
        SEALS.iter().filter_map(|seal| self.value.pointer(seal)?.as_str()).any(|seal| !seal.is_empty())
    }
}

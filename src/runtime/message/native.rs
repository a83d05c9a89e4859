//! Provider-specific details for which the neutral message model has no field.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::plan::Api;

/// The details needed to send a message or a part back to its provider unchanged (a lossless round trip).
///
/// Invariant: no field duplicates the message's content, so the details cannot undo an edit, such as the guard's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct NativeDetails {
    /// The API whose format was decoded. `None` for a shape that several APIs share.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api: Option<Api>,
    #[serde(skip_serializing_if = "ContentForm::is_implied")]
    pub form: ContentForm,
    /// The system role was spelled `developer`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub developer: bool,
    /// The provider's JSON for the cache mark. Reused only while it agrees with `Part::cache`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub marker: Option<Value>,
    /// The fields that decoding did not read, in their original nesting.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub fields: Map<String, Value>,
    /// An adapter's number for the framework's object that this was made from. It is given back, and never sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<u32>,
    /// On a stored part, the signature of it and of the unsigned stored parts after it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signature: Option<Box<str>>,
}

impl NativeDetails {
    pub(super) fn is_empty(&self) -> bool {
        let Self { api, form, developer, marker, fields, origin, signature } = self;
        api.is_none()
            && form.is_implied()
            && !developer
            && marker.is_none()
            && fields.is_empty()
            && origin.is_none()
            && signature.is_none()
    }
}

/// The JSON form of content, where an API allows more than one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ContentForm {
    /// Content that did not come from a history. Each API's writer picks a form.
    #[default]
    Any,
    String,
    List,
    /// A Responses item that is not a message.
    Item,
    /// The call of a Chat `custom` tool, whose input is not JSON.
    Freeform,
    /// A rendered part that a cache mark separated from the previous part. A replay must not merge the two.
    Apart,
    /// Content forced into a list, so that its shape is the same with or without a cache mark. Never stored.
    #[serde(skip)]
    Markable,
}

impl ContentForm {
    /// Whether the form can go unstored, as promptplan's own JSON always writes content as a list.
    fn is_implied(&self) -> bool {
        matches!(self, Self::Any | Self::List)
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
    /// Whether the part stands for an object of a framework's, which only that framework can send.
    pub(crate) fn is_frameworks(&self) -> bool {
        self.value.get("type").is_some_and(|kind| kind == "framework")
    }

    /// A compaction that failed has no content, and hides nothing.
    pub(crate) fn is_compaction(&self) -> bool {
        let has = |key: &&str| self.value.get(key).is_some_and(Value::is_string);
        self.value.get("type").is_some_and(|kind| kind == "compaction")
            && ["content", "encrypted_content"].iter().any(has)
    }

    /// Whether the part has a Claude thinking signature, in Anthropic's format or Bedrock's.
    pub(crate) fn is_signed(&self) -> bool {
        const POINTERS: [&str; 4] = [
            "/signature",
            "/data",
            "/reasoningContent/reasoningText/signature",
            "/reasoningContent/redactedContent",
        ];
        POINTERS.iter().filter_map(|path| self.value.pointer(path)?.as_str()).any(|text| !text.is_empty())
    }
}

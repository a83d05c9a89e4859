use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Counter, is_default};

/// A provider's request format.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::IntoStaticStr,
)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Api {
    /// Anthropic Messages.
    Anthropic,
    /// OpenAI Chat Completions.
    OpenaiChat,
    /// OpenAI Responses.
    OpenaiResponses,
    /// Gemini `generateContent`.
    Gemini,
    /// Amazon Bedrock Converse.
    Bedrock,
}

impl Api {
    pub(crate) const ALL: [Api; 5] =
        [Api::Anthropic, Api::OpenaiChat, Api::OpenaiResponses, Api::Gemini, Api::Bedrock];

    /// The name used in KDL and on the command line, such as `openai-chat`.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The environment variable from which the provider's own SDK reads its key.
    pub(crate) fn key_variable(self) -> &'static str {
        match self {
            Api::Anthropic => "ANTHROPIC_API_KEY",
            Api::OpenaiChat | Api::OpenaiResponses => "OPENAI_API_KEY",
            Api::Gemini => "GEMINI_API_KEY",
            Api::Bedrock => "AWS_BEARER_TOKEN_BEDROCK",
        }
    }
}

/// A declared model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Model {
    /// If absent, the host function with the model's name makes the call.
    pub api: Option<Api>,
    pub id: Option<String>,
    pub max_output_tokens: Option<u32>,
    /// A replacement for the provider's default address.
    pub base_url: Option<String>,
    /// The name of the secret that holds the API key.
    pub key: Option<String>,
    /// Provider parameters, merged into the request body unchanged.
    pub parameters: serde_json::Map<String, serde_json::Value>,
    /// HTTP headers for each request.
    pub headers: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub stale_thinking: StaleThinking,
    /// Overrides of the built-in prices.
    #[serde(default, skip_serializing_if = "is_default")]
    pub price: Price,
    /// The length in tokens of the shortest prefix that the provider caches.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cache_minimum: Option<u32>,
    /// The known model that `id` is a deployment or an alias of.
    #[serde(default, skip_serializing_if = "is_default")]
    pub like: Option<String>,
    /// Overrides of what is known of the model.
    #[serde(default, skip_serializing_if = "is_default")]
    pub abilities: BTreeMap<Ability, bool>,
    /// The headers that hold a secret, which only the built-in client sends.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret_headers: BTreeMap<String, SecretHeader>,
    /// The milliseconds for which the provider may be silent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeout: Option<u64>,
    /// The declared tokenizer, in place of the one that the id implies.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tokenizer: Option<Counter>,
}

impl Model {
    /// The id by which the model's abilities, tokenizer and price are looked up.
    pub fn known_as(&self) -> &str {
        self.like.as_deref().or(self.id.as_deref()).unwrap_or_default()
    }
}

/// Something that a project can say its model does, or does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Ability {
    LaterSystem,
    Prefill,
    StructuredOutput,
    StrictTools,
    ForcedTools,
    DeferredTools,
    ToolChanges,
    ToolsWhileReasoning,
    Sampling,
    MaxCompletionTokens,
    CacheMarks,
    BoundThinking,
}

/// A header's value: a secret between two texts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SecretHeader {
    pub before: String,
    /// The secret's name.
    pub secret: String,
    pub after: String,
}

/// US dollars per million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Price {
    pub input: Option<f64>,
    pub output: Option<f64>,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
    pub cache_write_long: Option<f64>,
}

/// The handling of signed thinking whose preceding text may have changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum StaleThinking {
    #[default]
    Drop,
    Fail,
}

//! The provider-neutral model of messages, tools and token usage.

mod json;
mod list;
mod media;
mod native;
mod part;
mod text;
mod tool;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use json::Json;
pub(crate) use list::{MessageIdentity, MessageList, RichMessage};
pub use media::Media;
pub use native::ProviderPart;
pub(crate) use native::{ContentForm, NativeDetails};
pub use part::{Part, PartKind, ToolCall, ToolResult};
pub(crate) use text::{TextOrigin, TokenCountable, UntrustedText, is_tool_output};
pub use tool::Tool;
pub(crate) use tool::{SCHEMA_KEYS, ToolOrigin};

use crate::plan::Speaker;

/// Who a message is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Role {
    /// Instructions. OpenAI's `developer` role counts as this.
    System,
    /// The user. Some providers also put tool results in the user's messages.
    User,
    /// The model.
    Assistant,
    /// Tool results only.
    Tool,
}

impl Role {
    /// The name used in JSON, such as `assistant`.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl From<Speaker> for Role {
    fn from(speaker: Speaker) -> Role {
        match speaker {
            Speaker::System => Role::System,
            Speaker::User => Role::User,
            Speaker::Assistant => Role::Assistant,
        }
    }
}

/// One message of a conversation. Its JSON can be stored and given back as history.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Message {
    /// Who it is from.
    pub role: Role,
    /// Its parts, in order.
    pub content: Vec<Part>,
    /// How its provider wrote it. Store this with the rest; its layout is not part of the API.
    #[serde(default, skip_serializing_if = "NativeDetails::is_empty")]
    #[schemars(with = "serde_json::Map<String, Value>")]
    pub(crate) native: NativeDetails,
}

impl Message {
    pub(crate) fn new(role: Role, content: Vec<Part>) -> Message {
        Message { role, content, native: NativeDetails::default() }
    }

    /// The message's text and rendered parts, concatenated.
    pub fn text(&self) -> String {
        self.content.iter().filter_map(Part::as_text).collect()
    }

    pub(crate) fn has_tool_result(&self) -> bool {
        self.role == Role::Tool || self.content.iter().any(Part::is_tool_result)
    }

    /// Whether it is a Responses item that is nobody's turn, such as a hosted tool's output or a change of settings.
    pub(crate) fn is_aside(&self) -> bool {
        self.native.form == ContentForm::Item
            && self.role != Role::Assistant
            && !self.content.iter().any(Part::is_tool_result)
    }

    pub(crate) fn has_tool_call(&self) -> bool {
        self.content.iter().any(Part::is_tool_call)
    }

    /// Whether the model's turn paused in one of the provider's own (server-side) tools.
    pub(crate) fn is_paused(&self) -> bool {
        matches!(self.content.last(), Some(Part { kind: PartKind::Provider(part), .. }) if !part.thinking)
    }

    /// Whether the message holds a provider's own summary, before which the provider reads no message.
    pub(crate) fn has_compaction(&self) -> bool {
        self.content.iter().any(|part| matches!(&part.kind, PartKind::Provider(part) if part.is_compaction()))
    }

    pub(crate) fn has_signed_thinking(&self) -> bool {
        self.content.iter().filter_map(Part::as_thinking).any(ProviderPart::is_signed)
    }

    /// A message that is left empty is omitted from every request body.
    pub(crate) fn drop_thinking(&mut self) {
        self.content.retain(|part| part.as_thinking().is_none());
    }
}

/// The tokens that a call used, with the same meaning for every provider.
///
/// The whole prompt is `input + cache_read + cache_write`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Usage {
    /// Prompt tokens neither read from a cache nor written to one.
    pub input: u64,
    /// Prompt tokens read from a cache.
    pub cache_read: u64,
    /// Prompt tokens written to a cache.
    pub cache_write: u64,
    /// The share of `cache_write` that has the provider's longer lifetime.
    pub cache_write_long: u64,
    /// Generated tokens, thinking included.
    pub output: u64,
}

impl Usage {
    pub(crate) fn plus(self, other: Usage) -> Usage {
        Usage {
            input: self.input.saturating_add(other.input),
            cache_read: self.cache_read.saturating_add(other.cache_read),
            cache_write: self.cache_write.saturating_add(other.cache_write),
            cache_write_long: self.cache_write_long.saturating_add(other.cache_write_long),
            output: self.output.saturating_add(other.output),
        }
    }

    pub(crate) fn prompt_tokens(self) -> u64 {
        self.input.saturating_add(self.cache_read).saturating_add(self.cache_write)
    }
}

//! The report that a host gets on each request of a conversation.

use schemars::JsonSchema;
use serde::Serialize;

use crate::runtime::message::Tool;

/// How a request stands to the one before it in its conversation.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct PrefixReport {
    /// Whether it extends that request.
    pub status: PrefixStatus,
    /// Why the prefix broke.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<BreakCause>,
    /// The same in words, which name the tool or the message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The updates that it appends.
    pub updates: Vec<BlockUpdate>,
}

/// Whether a request extends the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum PrefixStatus {
    /// It is the conversation's first.
    Started,
    /// It begins with all of the last request, unchanged.
    Extended,
    /// It could not.
    Broken,
}

/// Why a request could not extend the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum BreakCause {
    /// The longer request would be over the budget.
    Budget,
    /// A tool was added, removed, moved or changed, and the API cannot append that.
    Tools,
    /// A message that was sent is no longer in the history as it was.
    History,
    /// The prompt's model is another.
    Model,
    /// One of the prompt's own `assistant` messages changed, which no update can stand for.
    Example,
    /// The last request ended with a system update that the provider allows only before an answer, and none came.
    Unanswered,
    /// A reload has protected a delimiter that earlier text holds unescaped.
    Delimiter,
    /// Old tool results were cleared. All before them is unchanged.
    Clearing,
    /// A summary replaced the start of the history.
    Summary,
}

/// One block's update.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct BlockUpdate {
    /// The block or group. A message with a body of its own goes by its role.
    pub name: String,
    /// What happened to it.
    pub change: Change,
}

/// A change to a conversation's tools that was appended to it, so that its prefix held.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ToolChange {
    /// The tool.
    pub name: String,
    /// What happened to it.
    pub change: Change,
    /// The number of the assembly's messages that came before the change.
    pub message: usize,
    /// The new definition, unless the tool was withdrawn.
    #[serde(skip)]
    pub(crate) tool: Option<Tool>,
}

/// What happened to a block or a tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Change {
    /// It appeared.
    Added,
    /// Its text is another.
    Replaced,
    /// It ceased to apply.
    Withdrawn,
}

impl PrefixReport {
    pub(crate) fn new(status: PrefixStatus, updates: Vec<BlockUpdate>) -> PrefixReport {
        PrefixReport { status, cause: None, reason: None, updates }
    }

    pub(crate) fn broken(self, cause: BreakCause, reason: String) -> PrefixReport {
        PrefixReport { status: PrefixStatus::Broken, cause: Some(cause), reason: Some(reason), ..self }
    }
}

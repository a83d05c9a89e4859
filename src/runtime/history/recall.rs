//! Gives a host back the text that was cut, by the id that its stand-in shows.

use schemars::JsonSchema;
use serde::Serialize;

use super::{HistoryOutline, stand_ins};
use crate::runtime::message::{MessageList, Part, PartKind};
use crate::runtime::template::{Value, ValueExt};

/// A call and its result, as the history has them.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct RecalledCall {
    /// The tool's name.
    pub name: String,
    /// An object; or the text that the model wrote, for providers that send text; or null for none.
    pub arguments: serde_json::Value,
    /// The result's text, which is empty if the call was interrupted.
    pub text: String,
    /// The result's parts, images included.
    pub content: Vec<Part>,
    /// Whether the tool failed or was interrupted.
    pub is_error: bool,
}

/// The histories that an assembly was made from.
#[derive(Clone, Default)]
pub(crate) struct GivenHistories(pub Vec<Value>);

impl GivenHistories {
    pub fn recall(&self, id: &str) -> Option<RecalledCall> {
        self.0.iter().rev().find_map(|history| recall(history.messages()?, id))
    }
}

fn recall(list: &MessageList, id: &str) -> Option<RecalledCall> {
    let outline = HistoryOutline::new("", list, list.len()).ok()?;
    let (_, found) = outline.calls.iter().enumerate().find(|(number, call)| call.handle(*number) == id)?;
    let PartKind::ToolCall(call) = &list.part(found.position)?.kind else { return None };
    let (content, is_error) = match found.result.and_then(|position| list.part(position)) {
        Some(Part { kind: PartKind::ToolResult(result), .. }) => (result.content.clone(), result.is_error),
        _ => (Vec::new(), true),
    };
    let text = stand_ins::result_text(&content).into_owned();
    Some(RecalledCall { name: call.name.clone(), arguments: call.arguments.clone(), text, content, is_error })
}

/// Shows no text, as it may be private.
impl std::fmt::Debug for GivenHistories {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("GivenHistories").field(&self.0.len()).finish()
    }
}

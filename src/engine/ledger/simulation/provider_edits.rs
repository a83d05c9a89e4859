//! The edits that a provider makes to a request before it caches and bills it.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::runtime::assembly::Assembly;
use crate::runtime::message::{Message, Part, PartKind, Role};

/// Anthropic does not document its own stand-in, so this is a guess at the size.
const STAND_IN: &str = "[This tool result was cleared to save context.]";

/// An edit in Anthropic's `context_management`, as we write it.
#[derive(Deserialize)]
struct ClearToolUses {
    keep: ToolUses,
    exclude_tools: HashSet<String>,
    clear_tool_inputs: HashSet<String>,
}

#[derive(Deserialize)]
struct ToolUses {
    value: usize,
}

/// The request as the model reads it. Each message keeps its index, by which the trace refers to it.
pub(super) fn apply(mut assembly: Assembly) -> Result<Assembly, serde_json::Error> {
    let hidden = assembly.messages.iter().rposition(Message::has_compaction).unwrap_or(0);
    for message in assembly.messages.iter_mut().take(hidden).filter(|message| message.role != Role::System) {
        message.content.clear();
    }
    let edits = assembly.context_management.as_ref().and_then(|management| management.get("edits"));
    for edit in edits.and_then(Json::as_array).into_iter().flatten() {
        ClearToolUses::deserialize(edit)?.clear(&mut assembly.messages);
    }
    Ok(assembly)
}

impl ClearToolUses {
    fn clear(&self, messages: &mut [Message]) {
        let calls = messages.iter().flat_map(|message| &message.content).filter(|part| part.is_tool_call());
        let mut old_calls = calls.count().saturating_sub(self.keep.value);
        let mut cleared_ids = HashSet::new();
        for part in messages.iter_mut().flat_map(|message| &mut message.content) {
            match &mut part.kind {
                PartKind::ToolCall(call) if old_calls > 0 => {
                    old_calls -= 1;
                    if !self.exclude_tools.contains(&call.name) {
                        cleared_ids.extend(call.id.clone());
                    }
                    if self.clear_tool_inputs.contains(&call.name) {
                        call.arguments = json!({});
                    }
                }
                PartKind::ToolResult(result)
                    if result.id.as_ref().is_some_and(|id| cleared_ids.contains(id)) =>
                {
                    result.content = vec![Part::text(STAND_IN.to_owned())];
                }
                _ => {}
            }
        }
    }
}

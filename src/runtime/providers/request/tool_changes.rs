//! Writes the changes to a conversation's tools among its turns, so that the tools at its start keep their bytes.

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::tools::{AdaptedTool, ToolAdapter};
use super::turns::ApiTurn;
use super::{Target, anthropic, responses};
use crate::plan::Api;
use crate::runtime::conversation::ToolChange;
use crate::runtime::message::{ContentForm, Message, Part, PartKind, ProviderPart, Role};

/// The tools that the model may call, once all changes are applied.
pub(super) struct ToolsOnOffer {
    /// By its own name, a reference to each tool as a `tool_choice` of Responses has it.
    pub references: IndexMap<String, Value>,
    /// Whether the request defines a tool that is not on offer.
    pub has_withdrawn: bool,
}

/// A change as its API writes it, with the index of the message that it comes before.
type WrittenChange = (usize, Value);

pub(super) fn adapt(
    target: &mut Target,
    adapter: &mut ToolAdapter,
    leading: &[AdaptedTool],
    changes: &[ToolChange],
) -> Result<(Vec<WrittenChange>, ToolsOnOffer), String> {
    let own_name = |tool: &AdaptedTool| target.tool_names.get(&tool.name).unwrap_or(&tool.name).clone();
    let mut references: IndexMap<_, _> =
        leading.iter().map(|tool| (own_name(tool), reference(tool))).collect();
    let mut withdrawn = Vec::new();
    let mut written = Vec::new();
    for change in changes {
        let defined = change.tool.as_ref().map(|tool| adapter.adapt(target, tool)).transpose()?.flatten();
        if let Some(tool) = defined {
            withdrawn.retain(|name| *name != &change.name);
            references.insert(change.name.clone(), reference(&tool));
            written.push((change.message, addition(target.api, tool)));
        } else if let Some(reference) = references.shift_remove(&change.name) {
            withdrawn.push(&change.name);
            // Responses withdraws a tool through its `tool_choice`.
            if target.api == Api::Anthropic {
                let tool = json!({"type": "tool_reference", "name": reference.get("name")});
                written.push((change.message, json!({"type": "tool_removal", "tool": tool})));
            }
        }
    }
    Ok((written, ToolsOnOffer { references, has_withdrawn: !withdrawn.is_empty() }))
}

fn reference(tool: &AdaptedTool) -> Value {
    if tool.function.is_some() {
        return json!({"type": "function", "name": tool.name});
    }
    let identifies = |key: &&String| matches!(key.as_str(), "type" | "name" | "server_label");
    tool.fields.iter().filter(|(key, _)| identifies(key)).map(|(key, value)| (key, value.clone())).collect()
}

fn addition(api: Api, tool: AdaptedTool) -> Value {
    match api {
        Api::Anthropic => {
            json!({"type": "tool_addition", "tool": {"type": "tool_definition", "definition": anthropic::tool(tool)}})
        }
        _ => json!({"type": "additional_tools", "role": "developer", "tools": [responses::tool(tool)]}),
    }
}

/// Puts each change right before the first answer that followed it, or last if there is none yet. Claude takes a
/// system entry nowhere else.
pub(super) fn insert(target: &Target, changes: Vec<WrittenChange>, turns: &mut Vec<ApiTurn>) {
    for (index, value) in changes {
        let is_answer = |turn: &ApiTurn| turn.index >= index && turn.message.role == Role::Assistant;
        let place = turns.iter().position(is_answer).unwrap_or(turns.len());
        let part = Part::new(PartKind::Provider(ProviderPart { thinking: false, value }));
        match place.checked_sub(1).and_then(|before| turns.get_mut(before)) {
            Some(before) if target.api == Api::Anthropic && before.message.role == Role::System => {
                before.message.content.push(part)
            }
            _ => {
                let mut message = Message::new(Role::System, vec![part]);
                message.native.form = ContentForm::Item;
                turns.insert(place, ApiTurn { index, message });
            }
        }
    }
}

//! Repairs of what interruptions and stores leave in a history. Each gives the same bytes at every request.

use serde_json::{Map, Value, json};

use super::OutlinedCall;
use crate::runtime::json_text;
use crate::runtime::message::{
    ContentForm, Message, MessageList, Part, PartKind, Role, ToolCall, ToolResult,
};
use crate::runtime::providers;

/// The text of a user's message that had none. Leaving it out could end a request with the model's turn.
pub(crate) const EMPTY_MESSAGE: &str = "(empty message)";

/// The text that is left where a late result followed the model's turn, for the same reason.
pub(crate) const MOVED_RESULT: &str = "(A tool's result arrived late. It now stands after its call.)";

/// A user's message that gives the same body if a host stores it, and gives it back.
pub(crate) fn user_note(text: &str) -> Message {
    let mut message = Message::new(Role::User, vec![Part::text(text.to_owned())]);
    message.native.form = ContentForm::String;
    message
}

pub(crate) fn is_blank(list: &MessageList, index: usize) -> bool {
    match list.plain_text(index) {
        Some(text) => text.trim_start().is_empty(),
        None => list.skeleton(index).is_some_and(providers::is_blank),
    }
}

/// An id for the call with this `number`, whose `given` id an earlier call has.
pub(super) fn distinct_id(given: &str, number: usize, is_taken: impl Fn(&str) -> bool) -> String {
    // Chat Completions takes 40 characters.
    const STEM_CHARS: usize = 28;
    let stem: String = given.chars().take(STEM_CHARS).collect();
    let mut id = format!("{stem}_{number}");
    while is_taken(&id) {
        id.push('_');
    }
    id
}

/// The result of an interrupted call. `is_error` is false for a provider that has no such flag.
pub(crate) fn failed_result(call: &OutlinedCall, is_error: bool) -> Part {
    let text = "Error: the call was interrupted, and has no result. It may or may not have taken effect.";
    let content = vec![Part::text(text.to_owned())];
    let result = ToolResult { id: call.id.clone(), name: Some(call.name.clone()), content, is_error };
    Part::new(PartKind::ToolResult(result)).with_form(ContentForm::String)
}

/// Wraps arguments whose text is no JSON object, as when the model was cut off. Returns whether it did.
pub(crate) fn wrap_broken_arguments(call: &mut ToolCall) -> bool {
    let Value::String(text) = &mut call.arguments else { return false };
    let is_broken = !text.trim().is_empty() && json_text::parse::<Map<_, _>>(text).is_err();
    if is_broken {
        *text = json!({"incomplete_arguments": text}).to_string();
    }
    is_broken
}

//! OpenAI Responses.

use serde_json::Value;

use super::tools::{Format, Offer};
use super::write::{self, non_empty, object, with_fields};
use super::{Draft, Target, openai};
use crate::plan::Api;
use crate::runtime::message::{Form, Media, Message, Part, PartKind, Role};

const API: Api = Api::OpenaiResponses;

/// System messages go in `input`, since `instructions` cannot hold a cache mark.
pub(super) fn body(target: &mut Target, draft: Draft) -> Result<Value, String> {
    let mut input = Vec::new();
    for turn in draft.system.iter().chain(&draft.turns) {
        let is_content = |part: &Part| !part.is_tool_call() && !part.is_tool_result();
        for run in turn.message.content.chunk_by(|a, b| is_content(a) && is_content(b)) {
            input.push(item(&turn.message, run)?);
        }
    }
    Ok(object! {
        "model": target.id,
        "max_output_tokens": target.model.max_output_tokens,
        "tools": non_empty(draft.tools.into_iter().map(tool)),
        "input": input,
        "text": draft.format.map(text_format),
    })
}

/// A reasoning item and the stored items after it are rejected without each other.
pub(super) fn untie_from_reasoning(target: &mut Target, messages: &mut [Message]) {
    let mut is_followed = false;
    for (index, message) in messages.iter_mut().enumerate().rev() {
        if !is_followed && message.content.iter().any(|part| part.as_thinking().is_some()) {
            target.warn(index, "rejects reasoning without the item that followed it, so it is left out");
            message.drop_thinking();
        }
        is_followed = message.role == Role::Assistant && (is_followed || !message.content.is_empty());
    }
    let mut lost_reasoning = false;
    for message in messages {
        let was_reasoning = message.content.is_empty() && message.native.form == Form::Item;
        lost_reasoning = message.role == Role::Assistant && (lost_reasoning || was_reasoning);
        if lost_reasoning {
            forget_stored_item(message);
        }
    }
}

/// Without its id, an item is plain input that refers to nothing.
fn forget_stored_item(message: &mut Message) {
    message.native.fields.retain(|key, _| key == "phase");
    for part in &mut message.content {
        let is_text = part.as_text().is_some();
        part.native.fields.retain(|key, _| !is_text && key != "id");
    }
}

fn tool(tool: Offer) -> Value {
    object! {
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.schema,
        "strict": tool.strict,
    }
}

fn text_format(format: Format) -> Value {
    let Format { schema, strict } = format;
    object! {"format": object! {"type": "json_schema", "name": Format::NAME, "schema": schema, "strict": strict}}
}

/// A call, a result, another item of the provider's own, or else a message of all the parts.
fn item(message: &Message, parts: &[Part]) -> Result<Value, String> {
    let [part] = parts else { return message_item(message, parts) };
    let written = match &part.kind {
        PartKind::ToolCall(call) => object! {
            "type": "function_call",
            "call_id": call.id.as_deref(),
            "name": call.name.as_str(),
            "arguments": call.arguments.clone(),
        },
        PartKind::ToolResult(result) => object! {
            "type": "function_call_output",
            "call_id": result.id.as_deref(),
            "output": openai::output(API, part, result, |inner| Ok(content_part(Role::Tool, inner)))?,
        },
        PartKind::Provider(provider) if message.native.form == Form::Item => provider.value.clone(),
        _ => return message_item(message, parts),
    };
    Ok(openai::finish(written, part))
}

fn message_item(message: &Message, parts: &[Part]) -> Result<Value, String> {
    // An assistant's list of parts is valid only as the provider wrote it.
    let form = if message.role == Role::Assistant { Form::String } else { openai::form(message) };
    let content = write::content(parts, form, |part| Ok(content_part(message.role, part)))?;
    Ok(with_fields(object! {"role": openai::role(message), "content": content}, &message.native))
}

fn content_part(role: Role, part: &Part) -> Value {
    let written = match &part.kind {
        PartKind::Media(given) => media(part, given),
        PartKind::Provider(provider) => provider.value.clone(),
        _ => {
            let usual = if role == Role::Assistant { "output_text" } else { "input_text" };
            let kind = part.native.fields.get("type").and_then(Value::as_str).unwrap_or(usual);
            object! {"type": kind, "text": part.as_text()}
        }
    };
    openai::finish(written, part)
}

fn media(part: &Part, media: &Media) -> Value {
    if media.is_image() {
        let detail = (part.native.api != Some(API)).then_some("auto");
        return object! {"type": "input_image", "image_url": media.to_url(), "detail": detail};
    }
    object! {
        "type": "input_file",
        "filename": openai::filename(API, part, media),
        "file_url": media.url(),
        "file_data": media.url().is_none().then(|| media.to_url()),
    }
}

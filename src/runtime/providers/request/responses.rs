//! OpenAI Responses.

use std::collections::HashSet;

use serde_json::Value;

use super::output::AnswerFormat;
use super::tools::{AdaptedTool, Function};
use super::write::{self, non_empty, object, with_unread};
use super::{AdaptedRequest, Target, openai};
use crate::plan::Api;
use crate::runtime::message::{ContentForm, Media, Message, Part, PartKind, Role};
use crate::runtime::providers::text_at;
use crate::runtime::wording::quoted;

const API: Api = Api::OpenaiResponses;

/// System messages go in `input`, since `instructions` cannot hold a cache mark.
pub(super) fn body(target: &mut Target, adapted: AdaptedRequest) -> Result<Value, String> {
    let mut input = Vec::new();
    let mut custom_calls = HashSet::new();
    for turn in adapted.system.iter().chain(&adapted.turns) {
        check_media(target, turn.index, &turn.message.content)?;
        let is_content = |part: &Part| !part.is_tool_call() && !part.is_tool_result();
        for run in turn.message.content.chunk_by(|a, b| is_content(a) && is_content(b)) {
            input.push(item(&turn.message, run, &mut custom_calls)?);
        }
    }
    Ok(object! {
        "model": target.id,
        "max_output_tokens": target.model.max_output_tokens,
        "tools": non_empty(adapted.tools.into_iter().map(tool)),
        "input": input,
        "text": adapted.format.map(text_format),
    })
}

/// Repairs reasoning items and the stored items that follow them, since the API rejects either without the other.
pub(super) fn repair_orphaned_items(target: &mut Target, messages: &mut [Message]) {
    drop_orphaned_outputs(target, messages);
    let mut is_followed = false;
    let items = messages.iter_mut().enumerate().filter(|(_, message)| !message.is_aside());
    for (index, message) in items.rev() {
        if !is_followed && message.content.iter().any(|part| part.as_thinking().is_some()) {
            target.warn(index, "rejects reasoning without the item that followed it, so it is left out");
            message.drop_thinking();
        }
        is_followed = message.role == Role::Assistant && (is_followed || !message.content.is_empty());
    }
    let mut lost_reasoning = false;
    for message in messages.iter_mut().filter(|message| !message.is_aside()) {
        let was_reasoning = message.content.is_empty() && message.native.form == ContentForm::Item;
        lost_reasoning = message.role == Role::Assistant && (lost_reasoning || was_reasoning);
        if lost_reasoning {
            strip_item_id(message);
        }
    }
}

/// Drops the output of an async call that a budget has cut, which may be many turns before it.
fn drop_orphaned_outputs(target: &mut Target, messages: &mut [Message]) {
    let mut call_ids = HashSet::new();
    for (index, message) in messages.iter_mut().enumerate() {
        let [Part { kind: PartKind::Provider(item), .. }] = message.content.as_slice() else { continue };
        let Some(id) = text_at(&item.value, "/call_id") else { continue };
        match text_at(&item.value, "/type") {
            Some("function_call_output" | "custom_tool_call_output") if !call_ids.contains(id) => {
                target.warn(index, "rejects an output without its call, so it is left out");
                message.content.clear();
            }
            _ => drop(call_ids.insert(id.to_owned())),
        }
    }
}

/// Strips an item's id, which makes the item plain input and not a reference to a stored response.
fn strip_item_id(message: &mut Message) {
    message.native.fields.retain(|key, _| key == "phase");
    for part in &mut message.content {
        let is_text = part.as_text().is_some();
        part.native.fields.retain(|key, _| !is_text && key != "id");
    }
}

pub(super) fn tool(tool: AdaptedTool) -> Value {
    let defer_loading = tool.is_deferred.then_some(true);
    let written = match tool.function {
        Some(Function { description, schema, is_strict }) => object! {
            "type": "function",
            "name": tool.name,
            "description": description,
            "parameters": schema,
            "strict": is_strict,
            "defer_loading": defer_loading,
        },
        None => object! {"defer_loading": defer_loading},
    };
    write::with_fields(written, &tool.fields)
}

fn text_format(format: AnswerFormat) -> Value {
    let strict = format.is_strict();
    object! {"format": object! {"type": "json_schema", "name": AnswerFormat::NAME, "schema": format.schema, "strict": strict}}
}

/// Audio and video would be written as files, which the API refuses.
fn check_media(target: &Target, index: usize, parts: &[Part]) -> Result<(), String> {
    parts.iter().try_for_each(|part| match &part.kind {
        PartKind::Media(media) if media.is_audio() || media.is_video() => {
            Err(target.error(index, &format!("takes no {}", quoted(media.media_type()))))
        }
        PartKind::ToolResult(result) => check_media(target, index, &result.content),
        _ => Ok(()),
    })
}

/// Writes a call, a result, a provider-specific item, or else a message with all the parts. `custom_calls` has the
/// ids of the custom tools' calls so far, whose results are of another type.
fn item<'p>(
    message: &Message,
    parts: &'p [Part],
    custom_calls: &mut HashSet<&'p Option<String>>,
) -> Result<Value, String> {
    let [part] = parts else { return message_item(message, parts) };
    let written = match &part.kind {
        PartKind::ToolCall(call) if part.native.form == ContentForm::Freeform => {
            custom_calls.insert(&call.id);
            object! {
                "type": "custom_tool_call",
                "call_id": call.id.as_deref(),
                "name": call.name.as_str(),
                "input": call.arguments.clone(),
            }
        }
        PartKind::ToolCall(call) => object! {
            "type": "function_call",
            "call_id": call.id.as_deref(),
            "name": call.name.as_str(),
            "arguments": call.arguments.clone(),
        },
        PartKind::ToolResult(result) => object! {
            "type": if custom_calls.contains(&result.id) { "custom_tool_call_output" } else { "function_call_output" },
            "call_id": result.id.as_deref(),
            "output": openai::output(API, part, result, |inner| Ok(content_part(Role::Tool, inner)))?,
        },
        PartKind::Provider(provider) if message.native.form == ContentForm::Item => provider.value.clone(),
        _ => return message_item(message, parts),
    };
    Ok(openai::with_extras(written, part))
}

fn message_item(message: &Message, parts: &[Part]) -> Result<Value, String> {
    // An assistant's list of parts is valid only as the provider wrote it.
    let form = if message.role == Role::Assistant { ContentForm::String } else { openai::form(message) };
    let content = write::content(parts, form, |part| Ok(content_part(message.role, part)))?;
    Ok(with_unread(object! {"role": openai::role(message), "content": content}, &message.native))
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
    openai::with_extras(written, part)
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

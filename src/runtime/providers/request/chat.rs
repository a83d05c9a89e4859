//! OpenAI Chat Completions.

use serde_json::Value;

use super::tools::{Format, Offer};
use super::turns::Turn;
use super::write::{self, non_empty, object, with_fields};
use super::{Draft, Target, openai};
use crate::plan::Api;
use crate::runtime::message::{Form, Media, Part, PartKind, ToolCall, ToolResult};

pub(super) fn body(target: &mut Target, draft: Draft) -> Result<Value, String> {
    let mut messages = Vec::new();
    for turn in draft.system.into_iter().chain(draft.turns) {
        add_turn(target, turn, &mut messages)?;
    }
    Ok(object! {
        "model": target.id,
        "max_completion_tokens": target.model.max_output_tokens,
        "tools": non_empty(draft.tools.into_iter().map(tool)),
        "messages": messages,
        "response_format": draft.format.map(format),
    })
}

fn tool(tool: Offer) -> Value {
    let function = object! {
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.schema,
        "strict": tool.strict,
    };
    object! {"type": "function", "function": function}
}

fn format(format: Format) -> Value {
    let schema = object! {"name": Format::NAME, "schema": format.schema, "strict": format.strict};
    object! {"type": "json_schema", "json_schema": schema}
}

/// Each result is a message of its own, and calls sit beside the content.
fn add_turn(target: &mut Target, mut turn: Turn, messages: &mut Vec<Value>) -> Result<(), String> {
    let (index, message) = (turn.index, &mut turn.message);
    let had_results = message.has_tool_result();
    let (mut parts, mut calls) = (Vec::new(), Vec::new());
    for part in std::mem::take(&mut message.content) {
        match &part.kind {
            PartKind::ToolResult(result) => messages.push(tool_message(target, index, &part, result)?),
            PartKind::ToolCall(given) => calls.push(call(&part, given)),
            _ => {
                if !calls.is_empty() {
                    target.warn(index, "takes no text after a tool call, so it was moved before the calls");
                }
                parts.push(part);
            }
        }
    }
    if had_results && parts.is_empty() {
        return Ok(());
    }
    let content = write::content(&parts, openai::form(message), |part| content_part(target, index, part))?;
    let written = object! {"role": openai::role(message), "content": content, "tool_calls": non_empty(calls)};
    messages.push(with_fields(written, &message.native));
    Ok(())
}

fn call(part: &Part, call: &ToolCall) -> Value {
    let (id, name, text) = (call.id.as_deref(), call.name.as_str(), call.arguments.clone());
    let written = if part.native.form == Form::Freeform {
        object! {"id": id, "type": "custom", "custom": object! {"name": name, "input": text}}
    } else {
        object! {"id": id, "type": "function", "function": object! {"name": name, "arguments": text}}
    };
    with_fields(written, &part.native)
}

fn tool_message(
    target: &mut Target,
    index: usize,
    part: &Part,
    result: &ToolResult,
) -> Result<Value, String> {
    let has_media = result.content.iter().any(|inner| matches!(inner.kind, PartKind::Media(_)));
    if has_media && part.native.api != Some(Api::OpenaiChat) {
        return Err(target.error(index, "takes no media in a tool result"));
    }
    let content = openai::output(target.api, part, result, |inner| content_part(target, index, inner))?;
    Ok(with_fields(
        object! {"role": "tool", "tool_call_id": result.id.as_deref(), "content": content},
        &part.native,
    ))
}

fn content_part(target: &mut Target, index: usize, part: &Part) -> Result<Value, String> {
    let written = match &part.kind {
        PartKind::Media(media) if media.is_image() => {
            object! {"type": "image_url", "image_url": object! {"url": media.to_url()}}
        }
        PartKind::Media(media) => document(target, index, part, media)?,
        PartKind::Provider(provider) => provider.value.clone(),
        _ => object! {"type": "text", "text": part.as_text()},
    };
    Ok(openai::finish(written, part))
}

fn document(target: &mut Target, index: usize, part: &Part, media: &Media) -> Result<Value, String> {
    let is_pdf = media.extension() == Some("pdf");
    if media.url().is_none() && (is_pdf || part.native.api == Some(Api::OpenaiChat)) {
        let file =
            object! {"filename": openai::filename(target.api, part, media), "file_data": media.to_url()};
        return Ok(object! {"type": "file", "file": file});
    }
    let text =
        media.text().ok_or_else(|| target.error(index, "takes a document only as text or a PDF's bytes"))?;
    target.warn(index, "takes no text document, so its content is sent as text, without its name");
    Ok(object! {"type": "text", "text": text})
}

//! OpenAI Chat Completions.

use serde_json::Value;

use super::tools::{AdaptedTool, AnswerFormat};
use super::turns::ApiTurn;
use super::write::{self, non_empty, object, with_unread};
use super::{AdaptedRequest, Target, openai};
use crate::plan::Api;
use crate::runtime::message::{ContentForm, Media, Part, PartKind, ToolCall, ToolResult};

pub(super) fn body(target: &mut Target, adapted: AdaptedRequest) -> Result<Value, String> {
    let mut messages = Vec::new();
    for turn in adapted.system.into_iter().chain(adapted.turns) {
        add_turn(target, turn, &mut messages)?;
    }
    Ok(object! {
        "model": target.id,
        "max_completion_tokens": target.model.max_output_tokens,
        "tools": non_empty(adapted.tools.into_iter().map(tool)),
        "messages": messages,
        "response_format": adapted.format.map(format),
    })
}

fn tool(tool: AdaptedTool) -> Value {
    let function = object! {
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.schema,
        "strict": tool.strict,
    };
    object! {"type": "function", "function": function}
}

fn format(format: AnswerFormat) -> Value {
    let schema = object! {"name": AnswerFormat::NAME, "schema": format.schema, "strict": format.strict};
    object! {"type": "json_schema", "json_schema": schema}
}

/// Writes a turn. Each tool result becomes a separate message, and calls go in `tool_calls`.
fn add_turn(target: &mut Target, turn: ApiTurn, messages: &mut Vec<Value>) -> Result<(), String> {
    let ApiTurn { index, mut message } = turn;
    let had_results = message.has_tool_result();
    let mut parts = Vec::new();
    let mut calls = Vec::new();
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
    let content = write::content(&parts, openai::form(&message), |part| content_part(target, index, part))?;
    let written =
        object! {"role": openai::role(&message), "content": content, "tool_calls": non_empty(calls)};
    messages.push(with_unread(written, &message.native));
    Ok(())
}

fn call(part: &Part, call: &ToolCall) -> Value {
    let ToolCall { id, name, arguments } = call.clone();
    let written = if part.native.form == ContentForm::Freeform {
        object! {"id": id, "type": "custom", "custom": object! {"name": name, "input": arguments}}
    } else {
        object! {"id": id, "type": "function", "function": object! {"name": name, "arguments": arguments}}
    };
    with_unread(written, &part.native)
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
    let written = object! {"role": "tool", "tool_call_id": result.id.as_deref(), "content": content};
    Ok(with_unread(written, &part.native))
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
    Ok(openai::with_extras(written, part))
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

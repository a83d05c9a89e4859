//! OpenAI Chat Completions.

use serde_json::Value;

use super::output::{AnswerFormat, Enforcement};
use super::tools::{AdaptedTool, Function};
use super::turns::ApiTurn;
use super::write::{self, non_empty, object, with_unread};
use super::{AdaptedRequest, Target, openai};
use crate::plan::Api;
use crate::runtime::message::{ContentForm, Media, Part, PartKind, ToolCall, ToolResult};

pub(super) fn body(target: &mut Target, adapted: AdaptedRequest) -> Result<Value, String> {
    let system =
        if target.is_compatible_chat() { join_system(target, adapted.system) } else { adapted.system };
    let mut messages = Vec::new();
    for turn in system.into_iter().chain(adapted.turns) {
        add_turn(target, turn, &mut messages)?;
    }
    let limit = |is_newer_field| {
        target.model.max_output_tokens.filter(|_| target.profile.max_completion_tokens == is_newer_field)
    };
    Ok(object! {
        "model": target.id,
        "max_completion_tokens": limit(true),
        "max_tokens": limit(false),
        "tools": non_empty(adapted.tools.into_iter().map(|given| tool(target, given))),
        "messages": messages,
        "response_format": adapted.format.map(format),
    })
}

/// Joins the leading system messages, as many chat templates refuse or drop all but the first.
fn join_system(target: &Target, system: Vec<ApiTurn>) -> Vec<ApiTurn> {
    let joined = system.into_iter().reduce(|mut first, next| {
        let mut parts = next.message.content;
        // The parts may become one string, and a part of its own would move a cache mark off the text.
        if let Some(PartKind::Text { text } | PartKind::Rendered { text, .. }) =
            parts.first_mut().map(|part| &mut part.kind)
        {
            text.insert_str(0, "\n\n");
        }
        first.message.content.append(&mut parts);
        first
    });
    let takes_marks = !target.profile.mark_lifetimes.is_empty();
    let as_plain = |mut turn: ApiTurn| {
        turn.message.native.form = if takes_marks { turn.message.native.form } else { ContentForm::String };
        turn
    };
    joined.map(as_plain).into_iter().collect()
}

fn tool(target: &Target, tool: AdaptedTool) -> Value {
    let Some(Function { description, schema, is_strict }) = tool.function else { return tool.fields.into() };
    // Some servers do not know `strict`, and false is its default.
    let strict = Some(is_strict).filter(|is_strict| *is_strict || !target.is_compatible_chat());
    let function =
        object! {"name": tool.name, "description": description, "parameters": schema, "strict": strict};
    object! {"type": "function", "function": write::with_fields(function, &tool.fields), "cache_control": tool.marker}
}

fn format(format: AnswerFormat) -> Value {
    if format.enforcement == Enforcement::JsonOnly {
        return object! {"type": "json_object"};
    }
    let strict = format.is_strict();
    let schema = object! {"name": AnswerFormat::NAME, "schema": format.schema, "strict": strict};
    object! {"type": "json_schema", "json_schema": schema}
}

/// Writes a turn. Each tool result becomes a separate message, and calls go in `tool_calls`.
fn add_turn(target: &mut Target, turn: ApiTurn, messages: &mut Vec<Value>) -> Result<(), String> {
    let ApiTurn { index, mut message } = turn;
    // Only OpenAI has the role `developer`.
    message.native.developer &= !target.is_compatible_chat();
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
    let content = openai::output(target.api, part, result, |inner| content_part(target, index, inner))?;
    let written = object! {"role": "tool", "tool_call_id": result.id.as_deref(), "content": content};
    Ok(with_unread(written, &part.native))
}

fn content_part(target: &mut Target, index: usize, part: &Part) -> Result<Value, String> {
    let written = match &part.kind {
        PartKind::Media(media) if media.is_image() => {
            object! {"type": "image_url", "image_url": object! {"url": media.to_url()}}
        }
        PartKind::Media(media) if media.is_audio() => audio(target, index, media)?,
        PartKind::Media(media) => document(target, index, part, media)?,
        PartKind::Provider(provider) => provider.value.clone(),
        _ => object! {"type": "text", "text": part.as_text()},
    };
    let key = if target.is_compatible_chat() { "cache_control" } else { "prompt_cache_breakpoint" };
    Ok(with_unread(write::with_marker(written, key, part), &part.native))
}

fn audio(target: &Target, index: usize, media: &Media) -> Result<Value, String> {
    match media.extension().filter(|_| media.url().is_none()) {
        Some(format @ ("wav" | "mp3")) => Ok(
            object! {"type": "input_audio", "input_audio": object! {"data": media.base64(), "format": format}},
        ),
        _ => Err(target.error(index, "takes audio only as the bytes of a WAV or MP3 file")),
    }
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

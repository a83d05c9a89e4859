//! Gemini `generateContent`.

use serde_json::Value;

use super::tools::{AdaptedTool, Function};
use super::turns::ApiTurn;
use super::write::{non_empty, object, with_fields, with_unread};
use super::{AdaptedRequest, Target};
use crate::plan::Api;
use crate::runtime::message::{Media, Part, PartKind, Role, ToolCall, ToolResult};

/// The accepted stand-in for the signature of a call that Gemini did not make.
const PLACEHOLDER_SIGNATURE: &str = "skip_thought_signature_validator";

pub(super) fn body(target: &mut Target, mut adapted: AdaptedRequest) -> Result<Value, String> {
    if let Some(first) = adapted.turns.first().filter(|first| first.message.has_tool_call()) {
        return Err(target.error(first.index, "takes a tool call only after a user turn"));
    }
    if target.profile.thought_signatures {
        adapted.turns.iter_mut().for_each(|turn| sign_first_call(target, turn));
    }
    let system = non_empty(adapted.system.iter().flat_map(|turn| parts(target, turn)));
    let config = object! {
        "maxOutputTokens": target.model.max_output_tokens,
        "responseMimeType": adapted.format.is_some().then_some("application/json"),
        "responseJsonSchema": adapted.format.map(|format| format.schema),
    };
    Ok(object! {
        "tools": non_empty(tools(adapted.tools)),
        "systemInstruction": system.map(|parts| object! {"parts": parts}),
        "contents": adapted.turns.iter().map(|turn| content(target, turn)).collect::<Value>(),
        "generationConfig": Some(config).filter(|config| *config != object! {}),
    })
}

fn sign_first_call(target: &mut Target, turn: &mut ApiTurn) {
    let Some(call) = turn.message.content.iter_mut().find(|part| part.is_tool_call()) else { return };
    if call.native.fields.get("thoughtSignature").is_none_or(Value::is_null) {
        call.native.fields.insert("thoughtSignature".into(), PLACEHOLDER_SIGNATURE.into());
        target.warn(turn.index, "needs a thought signature on a tool call, so a placeholder was added");
    }
}

/// One entry for all the functions, and one for each of Google's own tools.
fn tools(tools: Vec<AdaptedTool>) -> impl Iterator<Item = Value> {
    let mut declarations = Vec::new();
    let mut googles = Vec::new();
    for AdaptedTool { name, function, fields, .. } in tools {
        match function {
            Some(Function { description, schema, .. }) => {
                let declaration =
                    object! {"name": name, "description": description, "parametersJsonSchema": schema};
                declarations.push(with_fields(declaration, &fields));
            }
            None => googles.push(fields.into()),
        }
    }
    non_empty(declarations)
        .map(|functions| object! {"functionDeclarations": functions})
        .into_iter()
        .chain(googles)
}

fn content(target: &mut Target, turn: &ApiTurn) -> Value {
    let role = if turn.wire_role() == Role::Assistant { "model" } else { "user" };
    with_unread(object! {"role": role, "parts": parts(target, turn)}, &turn.message.native)
}

fn parts(target: &mut Target, turn: &ApiTurn) -> Vec<Value> {
    turn.message.content.iter().map(|given| part(target, turn.index, given)).collect()
}

fn part(target: &mut Target, index: usize, part: &Part) -> Value {
    let written = match &part.kind {
        PartKind::Media(given) => media(part, given),
        PartKind::ToolCall(call) => {
            let ToolCall { id, name, arguments } = call.clone();
            object! {"functionCall": object! {"id": id, "name": name, "args": arguments}}
        }
        PartKind::ToolResult(result) => {
            object! {"functionResponse": function_response(target, index, result)}
        }
        PartKind::Provider(provider) => provider.value.clone(),
        _ => object! {"text": part.as_text()},
    };
    with_unread(written, &part.native)
}

fn media(part: &Part, media: &Media) -> Value {
    if let Some(uri) = media.url() {
        let media_type = Some(media.media_type()).filter(|media_type| *media_type != Media::ANY_IMAGE);
        return object! {"fileData": object! {"mimeType": media_type, "fileUri": uri}};
    }
    let data =
        if part.native.api == Some(Api::Gemini) { media.base64_as_given().into() } else { media.base64() };
    object! {"inlineData": object! {"mimeType": media.media_type(), "data": data}}
}

fn function_response(target: &mut Target, index: usize, result: &ToolResult) -> Value {
    let mut values = Vec::new();
    let mut attachments = Vec::new();
    for inner in &result.content {
        match (&inner.kind, inner.as_text()) {
            (PartKind::Json { value }, _) => values.push(value.to_value()),
            (_, Some(text)) => values.push(text.into()),
            _ => attachments.push(part(target, index, inner)),
        }
    }
    let mut value = if values.len() > 1 { values.into() } else { values.pop().unwrap_or("".into()) };
    // In a function response, Gemini reads `$ref` as the name of an attachment.
    if attachments.is_empty() && has_reference(&value) {
        target.warn(index, "rejects a `$ref` key in a tool result, so the result is sent as JSON text");
        value = value.to_string().into();
    }
    let response = match value {
        _ if result.is_error => object! {"error": value},
        Value::Object(_) => value,
        _ => object! {"output": value},
    };
    object! {
        "id": result.id.as_deref(),
        "name": result.name.as_deref(),
        "response": response,
        "parts": non_empty(attachments),
    }
}

fn has_reference(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_reference),
        Value::Object(fields) => fields.contains_key("$ref") || fields.values().any(has_reference),
        _ => false,
    }
}

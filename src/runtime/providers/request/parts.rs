//! Drops, converts or refuses the parts and fields that a provider does not accept.

use serde_json::Value;

use super::Target;
use crate::plan::Api;
use crate::runtime::message::{
    ContentForm, Message, NativeDetails, Part, PartKind, ProviderPart, Role, ToolResult,
};
use crate::runtime::providers::{models, text_at};
use crate::runtime::suggest::quoted;

pub(super) fn adapt(target: &mut Target, messages: &mut [Message]) -> Result<(), String> {
    for (index, message) in messages.iter_mut().enumerate() {
        drop_foreign_fields(target, index, &mut message.native);
        if message.content.is_empty()
            && message.native.form != ContentForm::Item
            && !is_sent_when_empty(target, message)
        {
            target.warn(index, "takes no empty message, so it is left out");
        }
        adapt_parts(target, index, message.role, &mut message.content)?;
    }
    Ok(())
}

/// Whether a message without parts must still be sent for its fields, as a Chat refusal must.
pub(super) fn is_sent_when_empty(target: &Target, message: &Message) -> bool {
    let fields = &message.native.fields;
    message.role != Role::Tool
        && (target.api == Api::OpenaiChat || target.api == Api::Anthropic && fields.contains_key("content"))
        && fields.iter().any(|(key, value)| carries_meaning(key, value))
}

/// Whether a message says nothing to any provider: it has only white space, and no field that matters.
pub(crate) fn is_blank(message: &Message) -> bool {
    let is_bare =
        |native: &NativeDetails| !native.fields.iter().any(|(key, value)| carries_meaning(key, value));
    let is_white =
        |part: &Part| matches!(&part.kind, PartKind::Text { text } if text.trim_start().is_empty());
    message.content.iter().all(|part| is_white(part) && is_bare(&part.native)) && is_bare(&message.native)
}

/// Whether only another provider understands this part.
pub(super) fn is_foreign(target: &Target, part: &Part) -> bool {
    matches!(part.kind, PartKind::Provider(_)) && !is_own(target, &part.native)
}

pub(super) fn is_rejected_as_blank(target: &Target, part: &Part) -> bool {
    part.as_text().is_some_and(|text| match target.api {
        Api::Anthropic | Api::Bedrock => text.trim().is_empty(),
        // Empty text may carry a thought signature.
        Api::Gemini => text.is_empty() && !part.native.fields.contains_key("thoughtSignature"),
        Api::OpenaiChat | Api::OpenaiResponses => false,
    })
}

fn is_own(target: &Target, native: &NativeDetails) -> bool {
    native.api.map_or(!matches!(target.api, Api::Gemini | Api::Bedrock), |api| api == target.api)
}

fn adapt_parts(target: &mut Target, index: usize, role: Role, parts: &mut Vec<Part>) -> Result<(), String> {
    for mut part in std::mem::take(parts) {
        if let PartKind::Provider(provider) = &part.kind
            && is_foreign(target, &part)
        {
            // The model's own output can be dropped, but input that it was asked about cannot.
            let predicate = format!("cannot take another provider's {}", describe(provider));
            if role != Role::Assistant {
                return Err(target.error(index, &predicate));
            }
            target.warn(index, &format!("{predicate}, so it is left out"));
        } else if is_rejected_as_blank(target, &part) {
            target.warn(index, "rejects blank text, so it is left out");
        } else {
            adapt_part(target, index, role, &mut part)?;
            parts.push(part);
        }
    }
    Ok(())
}

fn adapt_part(target: &mut Target, index: usize, role: Role, part: &mut Part) -> Result<(), String> {
    drop_foreign_fields(target, index, &mut part.native);
    match &mut part.kind {
        PartKind::Block { name, .. } => {
            return Err(format!("messages[{index}]: the stored block {} was not rendered", quoted(name)));
        }
        PartKind::Json { value } if target.api != Api::Gemini => {
            let value = value.to_value();
            // Converse accepts only an object as JSON.
            if target.api != Api::Bedrock || !value.is_object() {
                part.kind = PartKind::Text { text: value.to_string() };
            }
        }
        PartKind::Media(_) if !accepts_media(target.api, role) => {
            return Err(target.error(index, &format!("takes no media from the `{}` role", role.name())));
        }
        PartKind::Media(media)
            if media.name().is_some() && (media.is_image() || target.api == Api::Gemini) =>
        {
            target.warn(index, "has no place for the name of this media, so the name is left out");
        }
        PartKind::ToolResult(result) => adapt_result(target, index, result, part.native.form)?,
        _ => {}
    }
    Ok(())
}

fn accepts_media(api: Api, role: Role) -> bool {
    match role {
        Role::System => api == Api::OpenaiResponses,
        Role::Assistant => api == Api::Gemini,
        Role::User | Role::Tool => true,
    }
}

fn adapt_result(
    target: &mut Target,
    index: usize,
    result: &mut ToolResult,
    form: ContentForm,
) -> Result<(), String> {
    // Blank text is rejected as a block, but a result may be a blank string.
    let stays_a_string = form == ContentForm::String && target.api != Api::Bedrock && !result.is_error;
    if !(stays_a_string && result.content.iter().all(|part| is_rejected_as_blank(target, part))) {
        adapt_parts(target, index, Role::Tool, &mut result.content)?;
    }
    if result.content.is_empty()
        && (target.api == Api::Bedrock || target.api == Api::Anthropic && result.is_error)
    {
        target.warn(index, "rejects an empty tool result, so it reads `(empty)`");
        result.content.push(Part::text("(empty)".into()));
    }
    if result.is_error && !models::accepts_error_flag(target.api, target.id) {
        result.is_error = false;
        target.warn(index, "cannot flag a tool result as an error, so only its content is sent");
    }
    Ok(())
}

fn drop_foreign_fields(target: &mut Target, index: usize, native: &mut NativeDetails) {
    if !is_own(target, native) {
        drop_fields(target, index, native);
    }
}

pub(super) fn drop_fields(target: &mut Target, index: usize, native: &mut NativeDetails) {
    for (key, value) in std::mem::take(&mut native.fields) {
        for path in lost_paths(&key, &value) {
            target.warn(index, &format!("has no field {}, so it is left out", quoted(&path)));
        }
    }
}

fn lost_paths(key: &str, value: &Value) -> Vec<String> {
    match value {
        Value::Object(fields) => fields
            .iter()
            .filter(|(inner, value)| carries_meaning(inner, value))
            .map(|(inner, _)| format!("{key}.{inner}"))
            .collect(),
        _ => carries_meaning(key, value).then(|| key.into()).into_iter().collect(),
    }
}

/// Whether a field matters to the model. Default values and a provider's bookkeeping do not.
fn carries_meaning(key: &str, value: &Value) -> bool {
    let is_default = match value {
        Value::Null | Value::Bool(false) => true,
        Value::Array(items) => items.is_empty(),
        other => key == "detail" && other == "auto",
    };
    !is_default && !matches!(key, "type" | "id" | "status" | "index")
}

fn describe(part: &ProviderPart) -> String {
    let first_key = || part.value.as_object()?.keys().next().map(String::as_str);
    match text_at(&part.value, "/type").or_else(first_key) {
        _ if part.thinking => "thinking".into(),
        Some(kind) => format!("{} part", quoted(kind)),
        None => "part".into(),
    }
}

//! Drops, converts or refuses the parts that a provider does not accept.

use super::Target;
use super::fields::{self, carries_meaning};
use crate::plan::Api;
use crate::runtime::message::{
    ContentForm, Message, NativeDetails, Part, PartKind, ProviderPart, Role, ToolResult,
};
use crate::runtime::providers::models::Vendor;
use crate::runtime::providers::{RESPONSES_NOTES, text_at};
use crate::runtime::wording::quoted;

pub(super) fn adapt(target: &mut Target, messages: &mut [Message]) -> Result<(), String> {
    for (index, message) in messages.iter_mut().enumerate() {
        drop_foreign_fields(target, index, &mut message.native);
        fields::adapt_message(target, index, message);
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
        && matches!(target.api, Api::OpenaiChat | Api::Anthropic)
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
    let PartKind::Provider(provider) = &part.kind else { return false };
    let vendor = target.profile.vendor;
    // Other servers of these APIs write thinking that Claude, or a Chat server other than Mistral's, refuses.
    let is_other_thinking = provider.thinking
        && match target.api {
            Api::Anthropic if provider.value.get("signature").is_none_or(|signature| signature.is_null()) => {
                !provider.is_signed()
            }
            Api::Anthropic | Api::Bedrock => vendor == Vendor::Claude && !provider.is_signed(),
            Api::OpenaiChat => vendor != Vendor::Mistral,
            Api::OpenaiResponses | Api::Gemini => false,
        };
    is_other_thinking || provider.is_frameworks() || !is_own(target, &part.native)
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
    if !parts.iter().any(|part| is_foreign(target, part) || is_rejected_as_blank(target, part)) {
        return parts.iter_mut().try_for_each(|part| adapt_part(target, index, role, part));
    }
    for mut part in std::mem::take(parts) {
        if let PartKind::Provider(provider) = &part.kind
            && is_foreign(target, &part)
        {
            if let Some(summary) = text_at(&provider.value, "/content").filter(|_| provider.is_compaction()) {
                target.warn(index, "cannot take another provider's summary, so it is sent as text");
                parts.push(Part::text(format!("A summary of the conversation so far:\n{summary}")));
                continue;
            }
            // The model's own output can be dropped, but input that it was asked about cannot.
            let predicate = match provider.is_frameworks() {
                true => "cannot take a part that only a framework can send".to_owned(),
                false => format!("cannot take another provider's {}", describe(provider)),
            };
            let is_note = provider.is_frameworks_of("note")
                || text_at(&provider.value, "/type").is_some_and(|kind| RESPONSES_NOTES.contains(&kind));
            if role != Role::Assistant && !is_note {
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
    fields::adapt_part(target, index, part);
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
        PartKind::Media(media) => {
            if media.name().is_some() && (!media.is_document() || target.api == Api::Gemini) {
                target.warn(index, "has no place for the name of this media, so the name is left out");
            }
            if media.correct_image_type() {
                target.warn(
                    index,
                    "rejects an image whose bytes are not of its stated type, so the type is corrected",
                );
            }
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
    if result.is_error && !target.profile.error_flag {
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
        fields::warn_of_loss(target, index, &key, &value);
    }
}

fn describe(part: &ProviderPart) -> String {
    let first_key = || part.value.as_object()?.keys().next().map(String::as_str);
    match text_at(&part.value, "/type").or_else(first_key) {
        _ if part.thinking => "thinking".into(),
        Some(kind) => format!("{} part", quoted(kind)),
        None => "part".into(),
    }
}

//! Anthropic Messages.

use std::mem::take;

use serde_json::Value;

use super::tools::{AdaptedTool, Function};
use super::turns::ApiTurn;
use super::write::{self, non_empty, object, with_unread};
use super::{AdaptedRequest, Target};
use crate::runtime::message::{ContentForm, Media, Message, Part, PartKind, TokenCountable, ToolResult};
use crate::runtime::wording::quoted;

pub(super) fn body(target: &mut Target, adapted: AdaptedRequest) -> Result<Value, String> {
    warn_of_size(target, &adapted.turns);
    let messages: Result<Value, String> =
        adapted.turns.into_iter().map(|turn| message(target, turn)).collect();
    let format = adapted.format.map(|format| object! {"type": "json_schema", "schema": format.schema});
    Ok(object! {
        "model": target.id,
        "max_tokens": target.model.max_output_tokens,
        "tools": non_empty(adapted.tools.into_iter().map(tool)),
        "system": system(target, adapted.system)?,
        "messages": messages?,
        "output_config": format.map(|format| object! {"format": format}),
    })
}

pub(super) fn tool(tool: AdaptedTool) -> Value {
    let written = match tool.function {
        Some(Function { description, schema, is_strict }) => object! {
            "name": tool.name,
            "description": description,
            "input_schema": schema,
            "strict": is_strict.then_some(true),
        },
        // A set of tools has no name of its own.
        None if tool
            .fields
            .get("type")
            .and_then(Value::as_str)
            .is_some_and(|kind| kind.contains("toolset")) =>
        {
            object! {}
        }
        None => object! {"name": tool.name},
    };
    let mut written = write::with_fields(written, &tool.fields);
    if let Value::Object(fields) = &mut written {
        fields.extend(tool.is_deferred.then(|| ("defer_loading".to_owned(), true.into())));
        fields.extend(tool.marker.map(|marker| ("cache_control".to_owned(), marker)));
    }
    written
}

fn warn_of_size(target: &mut Target, turns: &[ApiTurn]) {
    const MAX_BODY_BYTES: usize = 32_000_000;
    if turns.iter().map(|turn| turn.message.max_counted_bytes()).sum::<usize>() <= MAX_BODY_BYTES {
        return;
    }
    let mut bytes = 0;
    for turn in turns {
        turn.message.for_each_counted(&mut |counted| match counted {
            TokenCountable::Text(text) => bytes += text.len(),
            TokenCountable::Media(media) => bytes += media.byte_len() / 3 * 4,
        });
    }
    if bytes > MAX_BODY_BYTES {
        let predicate =
            "takes at most 32 MB in a request, and this is larger; `clear` old results, or give media by URL";
        target.warn_at("messages", predicate);
    }
}

fn system(target: &Target, turns: Vec<ApiTurn>) -> Result<Value, String> {
    let form = if let [only] = &*turns { only.message.native.form } else { ContentForm::List };
    let mut parts: Vec<Part> = turns.into_iter().flat_map(|turn| turn.message.content).collect();
    write::take_content(&mut parts, form, |part| block(target, 0, part))
}

fn message(target: &Target, mut turn: ApiTurn) -> Result<Value, String> {
    let role = turn.wire_role().name();
    let Message { content, native, .. } = &mut turn.message;
    let content = write::take_content(content, native.form, |part| block(target, turn.index, part))?;
    Ok(with_unread(object! {"role": role, "content": content}, native))
}

/// Takes the part's content, which spares a copy of the whole history.
fn block(target: &Target, index: usize, part: &mut Part) -> Result<Value, String> {
    let block = match &mut part.kind {
        PartKind::Media(given) => media(target, index, given)?,
        PartKind::ToolCall(call) => object! {
            "type": "tool_use",
            "id": call.id.take(),
            "name": take(&mut call.name),
            "input": if call.arguments.is_null() { object! {} } else { call.arguments.take() },
        },
        PartKind::ToolResult(ToolResult { id, content, is_error, .. }) => object! {
            "type": "tool_result",
            "tool_use_id": id.take(),
            "content": write::take_content(content, part.native.form, |inner| block(target, index, inner))?,
            "is_error": is_error.then_some(true),
        },
        PartKind::Provider(provider) => provider.value.take(),
        PartKind::Text { text } | PartKind::Rendered { text, .. } => {
            object! {"type": "text", "text": take(text)}
        }
        PartKind::Block { .. } | PartKind::Json { .. } => object! {"type": "text"},
    };
    Ok(with_unread(write::with_marker(block, "cache_control", part), &part.native))
}

fn media(target: &Target, index: usize, media: &Media) -> Result<Value, String> {
    let is_known = matches!(media.extension(), Some("png" | "jpeg" | "gif" | "webp" | "pdf"));
    let source = match (media.url(), media.text()) {
        (_, Some(text)) => object! {"type": "text", "media_type": "text/plain", "data": text},
        (Some(url), _) if is_known || media.media_type() == Media::ANY_IMAGE => {
            object! {"type": "url", "url": url}
        }
        (None, _) if is_known => {
            object! {"type": "base64", "media_type": media.essence(), "data": media.base64()}
        }
        (url, _) => {
            let way = if url.is_some() { " by URL" } else { "" };
            return Err(target.error(index, &format!("takes no {}{way}", quoted(media.media_type()))));
        }
    };
    Ok(if media.is_image() {
        object! {"type": "image", "source": source}
    } else {
        object! {"type": "document", "source": source, "title": media.name()}
    })
}

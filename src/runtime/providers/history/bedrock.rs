//! Bedrock Converse's messages.

use serde_json::Value;

use super::object::{self, Decoded, RawObject};
use crate::plan::Api;
use crate::runtime::message::{ContentForm, Media, Message, NativeDetails, Part, PartKind, Role, ToolResult};
use crate::runtime::providers::items;

const API: Api = Api::Bedrock;

/// A Converse block has no `type`: its only key says what it is.
pub(super) fn is_message(object: RawObject) -> bool {
    let is_block = |block: &Value| block.as_object().is_some_and(|b| b.len() == 1 && !b.contains_key("type"));
    let blocks = items(object.get("content"));
    !blocks.is_empty() && blocks.iter().all(is_block)
}

pub(super) fn message(object: RawObject) -> Decoded<Message> {
    let role = super::role(object)?;
    let mut content: Vec<Part> = Vec::new();
    object.for_each("content", |block| match block.get("cachePoint") {
        Some(marker) => {
            let previous = content.last_mut().ok_or("a `cachePoint` needs a block before it")?;
            object::set_cache_mark(previous, API, marker)
        }
        // The model's own turn holds both the call and the result of a tool that Bedrock runs.
        None if role == Role::Assistant
            && (block.text("toolUse.type") == Some("server_tool_use") || block.has("toolResult")) =>
        {
            content.push(block.opaque(API, false));
            Ok(())
        }
        None => part(block).map(|part| content.push(part)),
    })?;
    let native = NativeDetails { form: ContentForm::List, ..object.native(API, &["role", "content"]) };
    Ok(Message { role, content, native })
}

fn part(block: RawObject) -> Decoded<Part> {
    let Some((kind, value)) = block.0.iter().next() else { return Err("a block cannot be empty".into()) };
    match kind.as_str() {
        "text" => super::text_part(block, Some(API), &["text"]),
        "json" => Ok(object::json_part(value)),
        "image" | "document" => media(block, kind),
        "toolUse" => {
            let read = ["toolUse.toolUseId", "toolUse.name", "toolUse.input"];
            Ok(block.part(API, block.tool_call(read)?, &read))
        }
        "toolResult" => result(block),
        _ => Ok(block.opaque(API, kind == "reasoningContent")),
    }
}

fn media(block: RawObject, kind: &str) -> Decoded<Part> {
    let read =
        ["format", "name", "source.bytes", "source.s3Location.uri"].map(|path| format!("{kind}.{path}"));
    let read @ [format, name, bytes, uri] = read.each_ref().map(String::as_str);
    let media_type = block.text(format).and_then(Media::type_of_extension);
    let media = match (media_type, block.optional(bytes)?, block.optional(uri)?) {
        (Some(media_type), Some(data), None) => Media::from_base64(data, media_type)?,
        (Some(media_type), None, Some(uri)) => Media::from_url(uri, Some(media_type), media_type)?,
        _ => return Ok(block.opaque(API, false)),
    };
    Ok(block.part(API, PartKind::Media(media.named(block.optional(name)?)), &read))
}

fn result(block: RawObject) -> Decoded<Part> {
    let read @ [id, content] = ["toolResult.toolUseId", "toolResult.content"];
    let result = ToolResult {
        id: Some(block.required(id)?.into()),
        name: None,
        content: block.parts(content, part)?,
        is_error: block.text("toolResult.status") == Some("error"),
    };
    Ok(block.part(API, PartKind::ToolResult(result), &read).with_form(ContentForm::List))
}

//! Anthropic's content blocks.

use super::object::{Decoded, RawObject};
use crate::plan::Api;
use crate::runtime::message::{Media, Part, PartKind, ToolResult};

const API: Api = Api::Anthropic;
const PDF: &str = "application/pdf";

/// Anthropic, if a message has a field that only its system messages have.
pub(super) fn api_of_message(object: RawObject) -> Option<Api> {
    (object.has("output_config") || object.has("clear_at")).then_some(API)
}

pub(super) fn is_block_type(kind: &str) -> bool {
    matches!(
        kind,
        "image"
            | "document"
            | "search_result"
            | "container_upload"
            | "tool_reference"
            | "compaction"
            | "tool_addition"
            | "tool_removal"
    ) || ["thinking", "tool_use", "tool_result"].iter().any(|ending| kind.ends_with(ending))
}

pub(super) fn part(object: RawObject, kind: &str) -> Decoded<Part> {
    match kind {
        "image" | "document" => media(object, kind == "image"),
        "tool_use" => {
            let call = object.tool_call(["id", "name", "input"])?;
            Ok(object.part(API, call, &["type", "id", "name", "input"]))
        }
        "tool_result" => result(object),
        _ => Ok(object.opaque(API, kind.ends_with("thinking"))),
    }
}

fn media(object: RawObject, is_image: bool) -> Decoded<Part> {
    let data = || object.required("source.data");
    let media = match object.required("source.type")? {
        "base64" => Media::from_base64(data()?, object.required("source.media_type")?)?,
        "text" => Media::from_text(data()?, "text/plain")?,
        "url" if is_image => Media::from_image_url(object.required("source.url")?)?,
        "url" => Media::from_url(object.required("source.url")?, Some(PDF), PDF)?,
        _ => return Ok(object.opaque(API, false)),
    };
    let read = ["type", "title", "source.type", "source.data", "source.media_type", "source.url"];
    Ok(object.part(API, PartKind::Media(media.named(object.optional("title")?)), &read))
}

fn result(object: RawObject) -> Decoded<Part> {
    let id = Some(object.required("tool_use_id")?.into());
    let (content, form) = super::content(object, "content", Some(API))?;
    let is_error = object.is_true("is_error");
    let kind = PartKind::ToolResult(ToolResult { id, name: None, content, is_error });
    let mut part = object.part(API, kind, &["type", "tool_use_id", "content"]);
    if is_error {
        super::mark_as_read(object, &mut part, "is_error");
    }
    Ok(part.with_form(form))
}

//! OpenAI's Chat messages and Responses items.

use std::collections::HashSet;

use super::object::{Decoded, RawObject};
use crate::plan::Api;
use crate::runtime::message::{
    ContentForm, Media, Message, NativeDetails, Part, PartKind, Role, ToolCall, ToolResult,
};
use crate::runtime::providers::RESPONSES_NOTES;
use crate::runtime::wording::quoted;

const CHAT: Api = Api::OpenaiChat;
const RESPONSES: Api = Api::OpenaiResponses;

/// The API that a message's fields other than `role` and `content` reveal, if any.
pub(super) fn api_of_message(object: RawObject) -> Option<Api> {
    object.0.keys().find_map(|key| match key.as_str() {
        "tool_calls" | "function_call" | "name" | "refusal" | "audio" => Some(CHAT),
        "reasoning" | "reasoning_content" | "reasoning_details" | "extra_content" => Some(CHAT),
        // Anthropic's responses have the type `message` too.
        "type" | "phase" if !object.0.contains_key("stop_reason") => Some(RESPONSES),
        _ => None,
    })
}

/// Decodes any typed part that is neither promptplan's nor Anthropic's.
pub(super) fn part(object: RawObject, kind: &str, api_of_message: Option<Api>) -> Decoded<Part> {
    let media = |api, media: Media, read: &[&str]| -> Decoded<Part> {
        // An image sent as a file, or the reverse, would be written back as the other kind of part.
        let is_mislabelled = media.is_image() != kind.contains("image") && media.text().is_none();
        if is_mislabelled {
            return Ok(object.opaque(api, false));
        }
        Ok(object.part(api, PartKind::Media(media), read))
    };
    let is_inline = |path| object.text(path).is_some_and(|data| data.starts_with("data:"));
    let image = |api, url| media(api, Media::from_image_url(object.required(url)?)?, &["type", url]);
    let file = |api, url, name| {
        let file = Media::from_url(object.required(url)?, None, "application/pdf")?;
        media(api, file.named(object.optional(name)?), &["type", url, name])
    };
    match kind {
        // The `type` is left unread: an assistant's text may have either.
        "input_text" | "output_text" => super::text_part(object, Some(RESPONSES), &["text"]),
        "image_url" => image(CHAT, "image_url.url"),
        "input_image" if object.has("image_url") => image(RESPONSES, "image_url"),
        "file" if is_inline("file.file_data") => file(CHAT, "file.file_data", "file.filename"),
        "input_file" if is_inline("file_data") => file(RESPONSES, "file_data", "filename"),
        "input_file" if object.has("file_url") => file(RESPONSES, "file_url", "filename"),
        "input_image" | "input_file" => Ok(object.opaque(RESPONSES, false)),
        "file" | "input_audio" | "refusal" => Ok(object.opaque(api_of_message.unwrap_or(CHAT), false)),
        _ => Ok(object.opaque(api_of_message, false)),
    }
}

pub(super) fn chat_call(object: RawObject) -> Decoded<Part> {
    let (name, arguments, form) = match object.text("type") {
        Some("custom") => ("custom.name", "custom.input", ContentForm::Freeform),
        _ => ("function.name", "function.arguments", ContentForm::Any),
    };
    Ok(call(object, CHAT, ["id", name, arguments])?.with_form(form))
}

pub(super) fn tool_message(object: RawObject) -> Decoded<Message> {
    if super::role(object)? != Role::Tool {
        return Err("only a `tool` message can have a `tool_call_id`".into());
    }
    let message = result(object, CHAT, ["role", "tool_call_id", "content"])?;
    Ok(with_origin(message, CHAT, ContentForm::List))
}

/// Whether the object is a Responses item other than a message.
pub(super) fn is_item(object: RawObject) -> bool {
    object.text("type").is_some_and(|kind| kind != "message")
        && !(object.has("role") && object.has("content"))
}

/// The ids of the calls that the conversation does not wait for. Such a call and its result are no pair that must stay
/// together, so both are kept as they came.
pub(super) type AsyncCalls = HashSet<String>;

pub(super) fn item(object: RawObject, async_calls: &mut AsyncCalls) -> Decoded<Message> {
    let opaque = |role, thinking| Message::new(role, vec![object.opaque(RESPONSES, thinking)]);
    let message = match object.required("type")? {
        "function_call" | "custom_tool_call" if object.is_true("async") => {
            async_calls.insert(object.required("call_id")?.to_owned());
            opaque(Role::Assistant, false)
        }
        "function_call_output" | "custom_tool_call_output"
            if object.text("call_id").is_some_and(|id| async_calls.contains(id)) =>
        {
            opaque(Role::Tool, false)
        }
        "function_call" => {
            Message::new(Role::Assistant, vec![call(object, RESPONSES, ["call_id", "name", "arguments"])?])
        }
        "custom_tool_call" => {
            let call = call(object, RESPONSES, ["call_id", "name", "input"])?;
            Message::new(Role::Assistant, vec![call.with_form(ContentForm::Freeform)])
        }
        "function_call_output" | "custom_tool_call_output" => {
            result(object, RESPONSES, ["type", "call_id", "output"])?
        }
        _ if object.has("role") => opaque(super::role(object)?, false),
        "reasoning" => opaque(Role::Assistant, true),
        kind if is_from_the_model(kind) => opaque(Role::Assistant, false),
        kind if kind.ends_with("_output") || kind.ends_with("_response") => opaque(Role::Tool, false),
        // An unknown item gets the tool role, because the guard skips the assistant's messages.
        kind if RESPONSES_NOTES.contains(&kind) || could_be_new_item(object, kind) => {
            opaque(Role::Tool, false)
        }
        kind => {
            let cause =
                format!("a message needs a `role`, and Responses has no item of the type {}", quoted(kind));
            return Err(cause.into());
        }
    };
    Ok(with_origin(message, RESPONSES, ContentForm::Item))
}

/// Whether an item is written as OpenAI writes its own: in snake case, with a type of several words and an id.
fn could_be_new_item(object: RawObject, kind: &str) -> bool {
    let is_snake_case = |word: &str| !word.contains(|c: char| c.is_ascii_uppercase() || c == '-');
    kind.contains('_')
        && is_snake_case(kind)
        && object.0.keys().all(|key| is_snake_case(key))
        && (object.has("id") || object.0.len() == 1)
}

fn is_from_the_model(kind: &str) -> bool {
    kind.ends_with("_call")
        || matches!(
            kind,
            "compaction" | "item_reference" | "mcp_approval_request" | "mcp_list_tools" | "program"
        )
}

fn call(object: RawObject, api: Api, [id, name, arguments]: [&str; 3]) -> Decoded<Part> {
    let call = ToolCall {
        id: Some(object.required(id)?.into()),
        name: object.required(name)?.into(),
        arguments: object.required(arguments)?.into(),
    };
    Ok(object.part(api, PartKind::ToolCall(call), &["type", id, name, arguments]))
}

fn result(object: RawObject, api: Api, read @ [_, id, content]: [&str; 3]) -> Decoded<Message> {
    let id = Some(object.required(id)?.into());
    let (content, form) = super::content(object, content, Some(api))?;
    let kind = PartKind::ToolResult(ToolResult { id, name: None, content, is_error: false });
    Ok(Message::new(Role::Tool, vec![object.part(api, kind, &read).with_form(form)]))
}

/// Records the API and form of a single-part message, whose part keeps the unread fields.
fn with_origin(message: Message, api: Api, form: ContentForm) -> Message {
    Message { native: NativeDetails { api: Some(api), form, ..NativeDetails::default() }, ..message }
}

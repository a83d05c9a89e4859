//! Decodes a history, in any provider's shape or in promptplan's own.
//!
//! A part gets a neutral [`PartKind`] only if its API's writer can reproduce the part exactly, given the unread
//! fields in [`NativeDetails`]. Any other part is kept whole, as an opaque provider part.

mod anthropic;
mod bedrock;
mod frameworks;
mod gemini;
mod object;
mod openai;
mod own;
#[cfg(test)]
mod tests;

use serde_json::Value;

use self::object::{DecodeError, Decoded, RawObject};
use crate::plan::Api;
use crate::runtime::message::{ContentForm, Message, NativeDetails, Part, PartKind, Role};
use crate::runtime::wording::quoted;

/// Decodes one message from each element, in order. Each element's API is detected from its keys.
pub(crate) fn decode_history(name: &str, value: &Value) -> Result<Vec<Message>, String> {
    let elements = value.as_array().ok_or_else(|| format!("{name}: expected a list of messages"))?;
    let mut decoder = HistoryDecoder::default();
    let decoded = elements.iter().enumerate().map(|(index, element)| decoder.message(name, index, element));
    let mut messages: Vec<_> = decoded.collect::<Result<_, _>>()?;
    if let Some(history_api) = messages.iter().find_map(detected_api) {
        messages.iter_mut().for_each(|message| infer_source_api(message, history_api));
    }
    Ok(messages)
}

/// Decodes the elements of one history, in order. Call [`infer_source_api`] on each once all are decoded.
#[derive(Default)]
pub(crate) struct HistoryDecoder {
    async_calls: openai::AsyncCalls,
}

impl HistoryDecoder {
    /// Whether no element so far has a say in how a later one is decoded.
    pub fn is_stateless(&self) -> bool {
        self.async_calls.is_empty()
    }

    pub fn message(&mut self, name: &str, index: usize, element: &Value) -> Result<Message, String> {
        let decoded = RawObject::new(element).and_then(|object| message(object, &mut self.async_calls));
        decoded.map_err(|DecodeError { path, cause }| format!("{name}[{index}]{path}: {cause}"))
    }
}

fn message(object: RawObject, async_calls: &mut openai::AsyncCalls) -> Decoded<Message> {
    frameworks::refuse_message(object)?;
    let message = if object.has("parts") && !object.has("content") {
        gemini::message(object)?
    } else if openai::is_item(object) {
        openai::item(object, async_calls)?
    } else if object.has("tool_call_id") {
        openai::tool_message(object)?
    } else if bedrock::is_message(object) {
        bedrock::message(object)?
    } else {
        shared_message(object)?
    };
    message.content.iter().try_for_each(|part| check_placement(message.role, part))?;
    Ok(message)
}

/// Decodes the `role` and `content` shape that Anthropic, both of OpenAI's APIs and promptplan share.
fn shared_message(object: RawObject) -> Decoded<Message> {
    let role = role(object)?;
    let api = anthropic::api_of_message(object).or_else(|| openai::api_of_message(object));
    let (mut content, form) = content(object, "content", api)?;
    let changes_settings = role == Role::System && object.has("output_config");
    if role != Role::Assistant && !changes_settings && !object.has("content") {
        return Err(object.missing("content"));
    }
    if role == Role::Tool && form == ContentForm::String {
        return Err(object.missing("tool_call_id"));
    }
    content.extend(object.parts("tool_calls", openai::chat_call)?);
    let developer = object.text("role") == Some("developer");
    let native =
        NativeDetails { form, developer, ..object.native(api, &["role", "content", "tool_calls", "native"]) };
    Ok(Message { role, content, native: own::restore(object, native)? })
}

fn role(object: RawObject) -> Decoded<Role> {
    match object.optional("role")?.ok_or("a message needs a `role`")? {
        "system" | "developer" => Ok(Role::System),
        "user" => Ok(Role::User),
        "assistant" => Ok(Role::Assistant),
        "tool" => Ok(Role::Tool),
        other => {
            let expected = "expected `system`, `developer`, `user`, `assistant` or `tool`";
            Err(format!("unknown role {}, {expected}", quoted(other)).into())
        }
    }
}

/// Decodes content that is a string, a list of typed parts, or absent.
fn content(object: RawObject, path: &str, api: Option<Api>) -> Decoded<(Vec<Part>, ContentForm)> {
    match object.get(path) {
        Some(Value::String(text)) => Ok((vec![Part::text(text.clone())], ContentForm::String)),
        None | Some(Value::Array(_)) => {
            Ok((object.parts(path, |part| typed_part(part, api))?, ContentForm::List))
        }
        Some(_) => Err(format!("`{path}` must be a string or a list of parts").into()),
    }
}

/// Decodes a part by its `type`. The API is detected per part, as a host may mix `rendered` parts with a provider's.
fn typed_part(object: RawObject, api_of_message: Option<Api>) -> Decoded<Part> {
    let kind = object.optional("type")?.ok_or("a part needs a `type`")?;
    frameworks::refuse_part(object, kind)?;
    let mut part = match kind {
        "text" => text_part(object, None, &["type", "text"])?,
        "media" | "rendered" | "block" | "call" | "result" | "json" | "provider" => own::part(object, kind)?,
        // Mistral's thinking has the type of Claude's, but holds a list of parts.
        "thinking" if object.get("thinking").is_some_and(Value::is_array) => {
            object.opaque(Api::OpenaiChat, true)
        }
        _ if anthropic::is_block_type(kind) => anthropic::part(object, kind)?,
        _ => openai::part(object, kind, api_of_message)?,
    };
    if object.has("citations") {
        part.native.api.get_or_insert(Api::Anthropic);
    }
    for (key, api) in [("cache_control", Api::Anthropic), ("prompt_cache_breakpoint", Api::OpenaiChat)] {
        if let Some(marker) = object.get(key) {
            mark_as_read(object, &mut part, key);
            object::set_cache_mark(&mut part, api, marker)?;
            part.native.api.get_or_insert(api);
        }
    }
    own::restore_part(object, part)
}

fn text_part(object: RawObject, api: Option<Api>, read: &[&str]) -> Decoded<Part> {
    Ok(object.part(api, PartKind::Text { text: object.required("text")?.into() }, read))
}

/// Removes a field that has now been decoded from the part's unread fields.
fn mark_as_read(object: RawObject, part: &mut Part, key: &str) {
    part.native.fields.shift_remove(key);
    // In a stored `provider` part, `value` is a nested object, whose fields are unrelated to the fields of `object`.
    if object.text("type") != Some("provider")
        && let PartKind::Provider(provider) = &mut part.kind
        && let Value::Object(fields) = &mut provider.value
    {
        fields.shift_remove(key);
    }
}

/// Checks that a part may appear under its message's role, since the guard decides by role what to escape.
fn check_placement(message_role: Role, part: &Part) -> Decoded<()> {
    let cause = match (&part.kind, message_role) {
        (PartKind::ToolCall(_), Role::Assistant) => return Ok(()),
        (PartKind::ToolCall(_), _) => "only an `assistant` message can hold a tool call",
        (PartKind::ToolResult(result), Role::User | Role::Tool) => {
            if result.content.iter().all(fits_in_result) {
                return Ok(());
            }
            "a tool result can hold only text, media and data"
        }
        (PartKind::ToolResult(_), _) => "only a `user` or `tool` message can hold a tool result",
        (PartKind::Json { .. }, _) => "only a tool result can hold a `json` part",
        (PartKind::Provider(provider), _) => match provider.value.as_object().map(RawObject) {
            Some(inner) if inner.has("role") && role(inner)? != message_role => {
                "a `provider` part cannot have a `role` other than its message's"
            }
            _ => return Ok(()),
        },
        (_, Role::Tool) => "a `tool` message needs a `tool_call_id`",
        _ => return Ok(()),
    };
    Err(cause.into())
}

fn fits_in_result(part: &Part) -> bool {
    matches!(
        part.kind,
        PartKind::Text { .. } | PartKind::Media(_) | PartKind::Json { .. } | PartKind::Provider(_)
    )
}

/// The API that a message shows itself to be of, among those that share a shape. A history's is the first such.
pub(crate) fn detected_api(message: &Message) -> Option<Api> {
    let apis = message.content.iter().map(|part| part.native.api).chain([message.native.api]);
    apis.flatten().find(|api| !matches!(api, Api::Gemini | Api::Bedrock))
}

/// Whether [`infer_source_api`] would change the message.
pub(crate) fn lacks_api(message: &Message) -> bool {
    fn any_lacks_api(parts: &[Part]) -> bool {
        parts.iter().any(|part| {
            part.native.api.is_none() && needs_api(part)
                || matches!(&part.kind, PartKind::ToolResult(result) if any_lacks_api(&result.content))
        })
    }
    message.native.api.is_none() && !message.native.fields.is_empty() || any_lacks_api(&message.content)
}

/// Attributes unknown fields and parts in a shared shape to the API of the rest of the message, or of the history.
pub(crate) fn infer_source_api(message: &mut Message, history_api: Api) {
    let api = detected_api(message).unwrap_or(history_api);
    if !message.native.fields.is_empty() {
        message.native.api.get_or_insert(api);
    }
    assign_api(&mut message.content, api);
}

fn needs_api(part: &Part) -> bool {
    !part.native.fields.is_empty() || matches!(part.kind, PartKind::Provider(_))
}

fn assign_api(parts: &mut [Part], api: Api) {
    for part in parts {
        if needs_api(part) {
            part.native.api.get_or_insert(api);
        }
        if let PartKind::ToolResult(result) = &mut part.kind {
            assign_api(&mut result.content, api);
        }
    }
}

//! Decodes a history, in any provider's shape or our own.
//!
//! A part is modelled only if its own target can write it back exactly. Its unread fields are kept beside
//! it, and any other part is kept whole.

mod anthropic;
mod bedrock;
mod gemini;
mod object;
mod openai;
mod own;
#[cfg(test)]
mod tests;

use serde_json::Value;

use self::object::{Decoded, Flaw, Object};
use crate::plan::Api;
use crate::runtime::message::{Form, Message, Native, Part, PartKind, Role};
use crate::runtime::suggest::quoted;

/// Gives one message for each element, in order. Each element's shape is told from its keys.
pub(crate) fn decode_history(name: &str, value: &Value) -> Result<Vec<Message>, String> {
    let elements = value.as_array().ok_or_else(|| format!("{name}: expected a list of messages"))?;
    let decoded = elements.iter().enumerate().map(|(index, element)| decode_message(name, index, element));
    let mut messages: Vec<_> = decoded.collect::<Result<_, _>>()?;
    attribute_shared_shapes(&mut messages);
    Ok(messages)
}

/// One element of a history. Once all are decoded, they need [`attribute_shared_shapes`].
pub(crate) fn decode_message(name: &str, index: usize, element: &Value) -> Result<Message, String> {
    let decoded = Object::new(element).and_then(message);
    decoded.map_err(|Flaw { path, cause }| format!("{name}[{index}]{path}: {cause}"))
}

fn message(object: Object) -> Decoded<Message> {
    let message = if object.has("parts") && !object.has("content") {
        gemini::message(object)?
    } else if openai::is_item(object) {
        openai::item(object)?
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

/// A `role` and `content`, as Anthropic, both of OpenAI's APIs and we ourselves write them.
fn shared_message(object: Object) -> Decoded<Message> {
    let role = role(object)?;
    let api = openai::api_of_message(object);
    let (mut content, form) = content(object, "content", api)?;
    if role != Role::Assistant && !object.has("content") {
        return Err(object.lacks("content"));
    }
    if role == Role::Tool && form == Form::String {
        return Err(object.lacks("tool_call_id"));
    }
    content.extend(object.parts("tool_calls", openai::chat_call)?);
    let developer = object.text("role") == Some("developer");
    let native =
        Native { form, developer, ..object.native(api, &["role", "content", "tool_calls", "native"]) };
    Ok(Message { role, content, native: own::restore(object, native)? })
}

fn role(object: Object) -> Decoded<Role> {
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

/// Content that is a string, a list of typed parts, or absent.
fn content(object: Object, path: &str, api: Option<Api>) -> Decoded<(Vec<Part>, Form)> {
    match object.get(path) {
        Some(Value::String(text)) => Ok((vec![Part::text(text.clone())], Form::String)),
        None | Some(Value::Array(_)) => Ok((object.parts(path, |part| typed_part(part, api))?, Form::List)),
        Some(_) => Err(format!("`{path}` must be a string or a list of parts").into()),
    }
}

/// Decides part by part, since a host may store our `rendered` parts among a provider's own.
fn typed_part(object: Object, api_of_message: Option<Api>) -> Decoded<Part> {
    let kind = object.optional("type")?.ok_or("a part needs a `type`")?;
    let mut part = match kind {
        "text" => text_part(object, None, &["type", "text"])?,
        "media" | "rendered" | "block" | "call" | "result" | "json" | "provider" => own::part(object, kind)?,
        _ if anthropic::owns(kind) => anthropic::part(object, kind)?,
        _ => openai::part(object, kind, api_of_message)?,
    };
    if object.has("citations") {
        part.native.api.get_or_insert(Api::Anthropic);
    }
    for (key, api) in [("cache_control", Api::Anthropic), ("prompt_cache_breakpoint", Api::OpenaiChat)] {
        if let Some(marker) = object.get(key) {
            forget(object, &mut part, key);
            object::mark(&mut part, api, marker)?;
            part.native.api.get_or_insert(api);
        }
    }
    own::restore_part(object, part)
}

fn text_part(object: Object, api: Option<Api>, read: &[&str]) -> Decoded<Part> {
    Ok(object.part(api, PartKind::Text { text: object.required("text")?.into() }, read))
}

/// Takes a field that has now been read out of what the part keeps unread.
fn forget(object: Object, part: &mut Part, key: &str) {
    part.native.fields.shift_remove(key);
    // Our own `provider` part holds the provider's in its `value`, whose fields are not those of `object`.
    if object.text("type") != Some("provider")
        && let PartKind::Provider(provider) = &mut part.kind
        && let Value::Object(fields) = &mut provider.value
    {
        fields.shift_remove(key);
    }
}

/// The guard goes by role, so nothing may pass under a role that is not its own.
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
        (PartKind::Provider(provider), _) => match provider.value.as_object().map(Object) {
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

/// An unknown field or part in a shape that several providers share belongs to whoever wrote the rest.
pub(crate) fn attribute_shared_shapes(messages: &mut [Message]) {
    let author = |message: &Message| {
        let apis = message.content.iter().map(|part| part.native.api).chain([message.native.api]);
        apis.flatten().find(|api| !matches!(api, Api::Gemini | Api::Bedrock))
    };
    let Some(usual) = messages.iter().find_map(author) else { return };
    for message in messages {
        let api = author(message).unwrap_or(usual);
        if !message.native.fields.is_empty() {
            message.native.api.get_or_insert(api);
        }
        attribute_parts(&mut message.content, api);
    }
}

fn attribute_parts(parts: &mut [Part], api: Api) {
    for part in parts {
        if !part.native.fields.is_empty() || matches!(part.kind, PartKind::Provider(_)) {
            part.native.api.get_or_insert(api);
        }
        if let PartKind::ToolResult(result) = &mut part.kind {
            attribute_parts(&mut result.content, api);
        }
    }
}

//! Refuses the messages of frameworks, which are enough like a provider's to be misread as one.

use serde_json::Value;

use super::object::{Decoded, RawObject};
use crate::runtime::providers::items;
use crate::runtime::wording::quoted;

const LANGCHAIN: &str = "it is a LangChain message; use `promptplan.langchain`, or convert the list with `convert_to_openai_messages`";
const PYDANTIC_AI: &str = "it is a pydantic-ai message, which is not read; use `promptplan.pydantic_ai`, or give the provider's own messages";
const UI_MESSAGE: &str = "it has typed `parts`, as the AI SDK's `UIMessage` does; convert it with \
    `convertToModelMessages` and then `fromAiSdk`";

pub(super) fn refuse_message(object: RawObject) -> Decoded<()> {
    let a_part_has = |key: &str| items(object.get("parts")).iter().any(|part| part.get(key).is_some());
    let is_langchain = object.0.contains_key("additional_kwargs")
        || object.has("lc")
        || matches!(object.text("type"), Some("human" | "ai"))
        || object.has("type") && object.has("data.content");
    // A provider's message may have kept a field of LangChain's.
    let is_providers = object.has("role") && !object.has("type");
    let cause = match object.get("parts") {
        _ if is_langchain && !is_providers => LANGCHAIN,
        Some(Value::Array(_)) if a_part_has("part_kind") || object.has("kind") => PYDANTIC_AI,
        Some(Value::Array(_)) if a_part_has("type") && !object.has("content") => UI_MESSAGE,
        _ => return Ok(()),
    };
    Err(cause.into())
}

/// No provider has a part of these types, or one with a dash in its type.
pub(super) fn refuse_part(object: RawObject, kind: &str) -> Decoded<()> {
    let is_ai_sdk = kind.contains('-')
        || kind == "reasoning" && object.has("text")
        || kind == "file" && object.has("mediaType")
        || kind == "image" && object.has("image");
    if is_ai_sdk {
        let help = "convert the AI SDK's messages with `fromAiSdk`";
        return Err(format!("no provider has a {} part of this shape; {help}", quoted(kind)).into());
    }
    let is_langchain = matches!(kind, "reasoning" | "tool_call" | "server_tool_call" | "non_standard")
        || kind == "file" && !object.has("file");
    if is_langchain {
        return Err(format!("no provider has a {} part of this shape", quoted(kind)).into());
    }
    Ok(())
}

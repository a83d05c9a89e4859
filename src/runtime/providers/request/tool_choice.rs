//! Writes a prompt's `tool-choice`, which overrides one in the model's parameters.

use serde_json::{Value, json};

use super::tool_changes::ToolsOnOffer;
use super::{Target, write};
use crate::plan::{Api, ToolChoice};
use crate::runtime::providers::text_at;
use crate::runtime::wording::quoted;

pub(super) fn write(
    target: &Target,
    choice: Option<&ToolChoice>,
    offer: &ToolsOnOffer,
    body: &mut Value,
) -> Result<(), String> {
    let must_narrow = target.api == Api::OpenaiResponses && offer.has_withdrawn;
    let Some(choice) = choice.or(must_narrow.then_some(&ToolChoice::Auto)) else { return Ok(()) };
    let named = match choice {
        ToolChoice::Tool(name) => Some(offer.references.get(name).ok_or_else(|| {
            format!("the prompt's `tool-choice` is {}, which is not on offer", quoted(name))
        })?),
        ToolChoice::Required if offer.references.is_empty() => {
            return Err("the prompt's `tool-choice` requires a call, but no tool is on offer".into());
        }
        // No API takes a choice among no tools.
        _ if offer.references.is_empty() && !offer.has_withdrawn => return Ok(()),
        _ => None,
    };
    let is_function = |reference: &Value| text_at(reference, "/type") == Some("function");
    let forces_own_tool = match named {
        Some(named) => !is_function(named),
        None => *choice == ToolChoice::Required && !offer.references.values().any(is_function),
    };
    if forces_own_tool && !target.api.has_tool_search() {
        return Err(target.sentence("cannot make a model call one of the provider's own tools"));
    }
    let name = match choice {
        ToolChoice::Tool(own) => Some(named.and_then(|named| text_at(named, "/name")).unwrap_or(own)),
        _ => None,
    };
    let mode = |[auto, none, required]: [&'static str; 3]| match choice {
        ToolChoice::Auto => auto,
        ToolChoice::None => none,
        _ => required,
    };
    let word = mode(["auto", "none", "required"]);
    let (pointer, written) = match target.api {
        Api::Anthropic => {
            let kind = name.map_or(mode(["auto", "none", "any"]), |_| "tool");
            let single =
                body.pointer("/tool_choice/disable_parallel_tool_use").filter(|_| kind != "none").cloned();
            ("tool_choice", write::object! {"type": kind, "name": name, "disable_parallel_tool_use": single})
        }
        Api::OpenaiChat => (
            "tool_choice",
            name.map_or(word.into(), |name| json!({"type": "function", "function": {"name": name}})),
        ),
        Api::OpenaiResponses => (
            "tool_choice",
            match named {
                Some(named) => named.clone(),
                None if offer.references.is_empty() => "none".into(),
                None if must_narrow && word != "none" => {
                    json!({"type": "allowed_tools", "mode": word, "tools": Vec::from_iter(offer.references.values())})
                }
                None => word.into(),
            },
        ),
        Api::Gemini => {
            let config = write::object! {"mode": mode(["AUTO", "NONE", "ANY"]), "allowedFunctionNames": name.map(|name| vec![name])};
            ("toolConfig/functionCallingConfig", config)
        }
        Api::Bedrock => match (choice, name) {
            (_, Some(name)) => ("toolConfig/toolChoice", json!({"tool": {"name": name}})),
            (ToolChoice::None, _) if target.is_claude() => {
                ("additionalModelRequestFields/tool_choice", json!({"type": "none"}))
            }
            (ToolChoice::None, _) => {
                return Err(target.sentence("cannot forbid calls of the tools on offer, except for Claude"));
            }
            _ => ("toolConfig/toolChoice", Value::from_iter([(mode(["auto", "", "any"]), json!({}))])),
        },
    };
    let place = pointer.split('/').try_fold(body, |object, key| write::get_or_insert(object, key, json!({})));
    *place.ok_or_else(|| format!("the model's parameters leave no room for `{pointer}`"))? = written;
    Ok(())
}

/// Whether a finished body makes the model call a tool.
pub(super) fn is_forced(body: &Value) -> bool {
    matches!(text_at(body, "/tool_choice/type"), Some("any" | "tool" | "function"))
        || text_at(body, "/tool_choice") == Some("required")
        || ["any", "tool"]
            .iter()
            .any(|kind| body.pointer(&format!("/toolConfig/toolChoice/{kind}")).is_some())
}

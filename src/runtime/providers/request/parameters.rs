//! Adds the parameters and headers that a model's declaration passes through.

use std::borrow::Cow;

use serde_json::{Map, Value};

use super::{Target, thinking, tool_choice, write};
use crate::plan::{Api, Model};
use crate::runtime::providers::{items, text_at};
use crate::runtime::wording::quoted;

const ANTHROPIC_VERSION: &str = "2023-06-01";

/// The model, stripped of its parameters and headers if they were declared for another API.
pub(super) fn model_for<'a>(api: Api, model: &'a Model, warnings: &mut Vec<String>) -> Cow<'a, Model> {
    let Some(declared) = model.api.filter(|declared| *declared != api) else { return Cow::Borrowed(model) };
    let effect = format!("`{}` gets no parameters or headers from it", api.name());
    warnings.push(format!("model: it is declared for `{}`, so {effect}", declared.name()));
    let Model { id, like, max_output_tokens, .. } = model.clone();
    Cow::Owned(Model { id, like, max_output_tokens, ..Model::default() })
}

pub(super) fn merge(target: &Target, body: &mut Value) -> Result<(), String> {
    let parameters = &target.model.parameters;
    if let Some(path) = reserved(target.api).iter().find(|path| would_replace(parameters, path)) {
        let help = if path.ends_with("tools") { "; declare a `tool` with a `provider` node" } else { "" };
        return Err(format!("the model's parameters cannot set `{path}`, which comes from the prompt{help}"));
    }
    write::deep_merge(body, parameters, true);
    // These APIs choose streaming by the URL, so the parameter is only for the built-in client.
    if let Some(fields) = body.as_object_mut().filter(|_| matches!(target.api, Api::Gemini | Api::Bedrock)) {
        fields.shift_remove("stream");
    }
    Ok(())
}

fn reserved(api: Api) -> &'static [&'static str] {
    match api {
        Api::Anthropic => &["messages", "system", "tools"],
        Api::OpenaiChat => &["messages", "tools", "functions"],
        Api::OpenaiResponses => &["input", "instructions", "tools"],
        Api::Gemini => &["contents", "systemInstruction", "system_instruction", "tools"],
        Api::Bedrock => &["messages", "system", "toolConfig.tools"],
    }
}

fn would_replace(parameters: &Map<String, Value>, path: &str) -> bool {
    let Some((key, rest)) = path.split_once('.') else { return parameters.contains_key(path) };
    parameters.get(key).is_some_and(|inner| inner.as_object().is_none_or(|inner| would_replace(inner, rest)))
}

/// Checks the rules that depend on the merged parameters.
pub(super) fn check(target: &Target, body: &Value) -> Result<(), String> {
    if let Some(predicate) = model_objection(target, body) {
        return Err(target.sentence(&predicate));
    }
    let has = |pointer: &str| body.pointer(pointer).is_some_and(|value| !value.is_null());
    let is_cached = has("/cachedContent") || has("/cached_content");
    let predicate = match target.api {
        Api::Anthropic if !has("/max_tokens") => {
            "needs a limit: add `max-output-tokens=` to the prompt's model"
        }
        Api::Gemini if is_cached && (has("/systemInstruction") || has("/tools")) => {
            "takes no system message or tools beside the parameter `cachedContent`"
        }
        Api::Bedrock if has("/toolConfig") && !has("/toolConfig/tools") => {
            "takes the parameter `toolConfig` only when the prompt offers a tool"
        }
        _ => return Ok(()),
    };
    Err(target.sentence(predicate))
}

/// The reason why the model would refuse these parameters, as a predicate of its API.
fn model_objection(target: &Target, body: &Value) -> Option<String> {
    // Converse has the common parameters in one object, and the model's own in another.
    let parameter = |names: &[&str]| {
        let places = ["", "/inferenceConfig", "/additionalModelRequestFields", "/generationConfig"];
        let mut pointers =
            places.iter().flat_map(|place| names.iter().map(move |name| format!("{place}/{name}")));
        pointers.find_map(|pointer| body.pointer(&pointer).filter(|value| !value.is_null()))
    };
    let [temperature, top_p, top_k] =
        [&["temperature"][..], &["top_p", "topP"], &["top_k", "topK"]].map(parameter);
    let mode = parameter(&["thinking/type", "reasoning_effort", "reasoning/effort"]).and_then(Value::as_str);
    let profile = &target.profile;
    let reasons = mode
        .map_or(profile.reasons_by_default, |mode| !matches!(mode, "none" | "disabled" | "between_tools"));
    let differs =
        |value: &&Value, lowest: f64| value.as_f64().is_none_or(|value| !(lowest..=1.0).contains(&value));
    let named = |[temperature, top_p, top_k]: [Option<&Value>; 3]| {
        temperature.and(Some("temperature")).or(top_p.and(Some("top_p"))).or(top_k.and(Some("top_k")))
    };
    // While Claude thinks, it takes a `top_p` from 0.95.
    let lowest_top_p = if target.is_claude() { 0.95 } else { 1.0 };
    let changed = [
        temperature.filter(|value| differs(value, 1.0)),
        top_p.filter(|value| differs(value, lowest_top_p)),
        top_k,
    ];
    let id = quoted(target.id);
    Some(match () {
        _ if let Some(name) = named([temperature, top_p, top_k]).filter(|_| !profile.sampling) => {
            format!("rejects the parameter `{name}` for {id}")
        }
        _ if let Some(name) = named(changed).filter(|_| reasons && !profile.sampling_while_reasoning) => {
            format!("rejects the parameter `{name}` for {id} while it reasons")
        }
        _ if temperature.is_some() && top_p.is_some() && !profile.temperature_with_top_p => {
            format!("takes `temperature` or `top_p` for {id}, but not both")
        }
        _ if mode == Some("enabled") && !profile.thinking_budget => {
            format!("takes no thinking budget for {id}; use the type `adaptive`")
        }
        _ if tool_choice::is_forced(body) && !profile.forced_tools => format!("cannot make {id} call a tool"),
        _ if tool_choice::is_forced(body) && mode == Some("enabled") && target.is_claude() => {
            format!("cannot make {id} call a tool while it has a thinking budget")
        }
        _ if reasons && body.get("tools").is_some() && !profile.tools_while_reasoning => {
            format!(
                "takes no tools for {id} while it reasons; use `api=openai-responses`, or `params reasoning_effort=none` if the model allows it"
            )
        }
        _ => return None,
    })
}

/// The headers that the provider requires or the model declares, named in lower case. Never the API key.
pub(super) fn headers(target: &Target, body: &Value) -> Vec<(String, String)> {
    let declared = target.model.headers.iter();
    let mut headers: Vec<_> =
        declared.map(|(name, value)| (name.to_ascii_lowercase(), value.clone())).collect();
    if target.api != Api::Anthropic {
        return headers;
    }
    if !headers.iter().any(|(name, _)| name == "anthropic-version") {
        headers.push(("anthropic-version".into(), ANTHROPIC_VERSION.into()));
    }
    for beta in anthropic_betas(body) {
        match headers.iter_mut().find(|(name, _)| name == "anthropic-beta") {
            Some((_, betas)) if betas.contains(beta) => {}
            Some((_, betas)) => *betas = format!("{betas},{beta}"),
            None => headers.push(("anthropic-beta".into(), beta.into())),
        }
    }
    headers
}

pub(super) fn anthropic_betas(body: &Value) -> impl Iterator<Item = &'static str> {
    let clears = items(body.get("messages")).iter().any(|message| message.get("clear_at").is_some());
    let system =
        items(body.get("messages")).iter().filter(|message| text_at(message, "/role") == Some("system"));
    let changes: Vec<_> = system
        .flat_map(|message| items(message.get("content")))
        .filter_map(|block| text_at(block, "/tool/type"))
        .collect();
    let binds = body.pointer("/thinking/block_binding").is_some();
    let edits = body.get("context_management").is_some();
    [
        (clears, "mid-conversation-system-clear-at-2026-08-21"),
        (!changes.is_empty(), "mid-conversation-tool-changes-2026-07-01"),
        (changes.contains(&"tool_definition"), "inline-tools-2026-09-15"),
        (binds, thinking::BETA),
        (edits, thinking::EDITING_BETA),
    ]
    .into_iter()
    .filter_map(|(is_used, beta)| is_used.then_some(beta))
}

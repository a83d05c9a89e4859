//! Adds the parameters and headers that a model's declaration passes through.

use std::borrow::Cow;

use serde_json::{Map, Value};

use super::{Target, thinking, write};
use crate::plan::{Api, Model};
use crate::runtime::providers::{items, models};
use crate::runtime::suggest::quoted;

const ANTHROPIC_VERSION: &str = "2023-06-01";

/// The model, stripped of its parameters and headers if they were declared for another API.
pub(super) fn model_for<'a>(api: Api, model: &'a Model, warnings: &mut Vec<String>) -> Cow<'a, Model> {
    let Some(declared) = model.api.filter(|declared| *declared != api) else { return Cow::Borrowed(model) };
    let effect = format!("`{}` gets no parameters or headers from it", api.name());
    warnings.push(format!("model: it is declared for `{}`, so {effect}", declared.name()));
    Cow::Owned(Model { id: model.id.clone(), max_output_tokens: model.max_output_tokens, ..Model::default() })
}

pub(super) fn merge(target: &Target, body: &mut Value) -> Result<(), String> {
    let parameters = &target.model.parameters;
    if let Some(path) = reserved(target.api).iter().find(|path| would_replace(parameters, path)) {
        return Err(format!("the model's parameters cannot set `{path}`, which comes from the prompt"));
    }
    write::deep_merge(body, parameters, true);
    check(target, body)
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
fn check(target: &Target, body: &Value) -> Result<(), String> {
    let has = |pointer: &str| body.pointer(pointer).is_some_and(|value| !value.is_null());
    let sampling =
        ["/temperature", "/top_p", "/top_k", "/inferenceConfig/temperature", "/inferenceConfig/topP"];
    if target.is_claude()
        && models::refuses_sampling_parameters(target.id)
        && let Some((_, name)) = sampling.iter().find(|path| has(path)).and_then(|path| path.rsplit_once('/'))
    {
        return Err(target.sentence(&format!("rejects the parameter `{name}` for {}", quoted(target.id))));
    }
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

fn anthropic_betas(body: &Value) -> impl Iterator<Item = &'static str> {
    let clears = items(body.get("messages")).iter().any(|message| message.get("clear_at").is_some());
    let binds = body.pointer("/thinking/block_binding").is_some();
    let edits = body.get("context_management").is_some();
    [
        (clears, "mid-conversation-system-clear-at-2026-08-21"),
        (binds, thinking::BETA),
        (edits, thinking::EDITING_BETA),
    ]
    .into_iter()
    .filter_map(|(is_used, beta)| is_used.then_some(beta))
}

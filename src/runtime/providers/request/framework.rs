//! Fits a request to its model as far as is needed where a framework writes the body: marks, thinking and clearing.

use std::collections::HashMap;

use serde_json::Value;

use super::thinking::{self, ThinkingRemedy};
use super::tools::AdaptedTool;
use super::{RequestInput, Target, cache_marks, parameters, turns};
use crate::plan::{Api, Model};
use crate::runtime::framework::FrameworkRequest;
use crate::runtime::message::{Message, Part, PartKind, Role, Tool};
use crate::runtime::providers::{ModelProfile, caching, text_at};

pub(crate) fn adapt_for_framework(request: &RequestInput) -> Result<FrameworkRequest, String> {
    let mut adapted = FrameworkRequest {
        messages: request.messages.to_vec(),
        tools: request.tools.to_vec(),
        tool_choice: request.tool_choice.cloned(),
        ..FrameworkRequest::default()
    };
    name_results(&mut adapted.messages);
    results_to_text(&mut adapted.messages);
    if let Some(api) = api_of(request.model) {
        let mut target = Target::new(api, request.model, Vec::new())?;
        let remedy = thinking::remedy(&mut target, request);
        if remedy == ThinkingRemedy::Remove {
            adapted.messages.iter_mut().for_each(Message::drop_thinking);
        }
        turns::demote_later_system(&mut target, &mut adapted.messages);
        fit_marks(&mut target, &mut adapted.tools, &mut adapted.messages)?;
        let mut body = Value::Object(request.model.parameters.clone());
        thinking::delegate_all(&mut target, request, remedy, &mut body);
        if let Value::Object(fields) = &body {
            let changed =
                fields.iter().filter(|(key, value)| request.model.parameters.get(*key) != Some(value));
            adapted.parameters = changed.map(|(key, value)| (key.clone(), value.clone())).collect();
        }
        adapted.betas =
            parameters::anthropic_betas(&body).filter(|_| api == Api::Anthropic).map(String::from).collect();
        adapted.api = Some(api);
        adapted.mark_format = Some(target.profile.mark_format());
        adapted.warnings = target.warnings;
    }
    adapted.messages.retain(|message| !message.content.is_empty());
    let leading = adapted.messages.iter().take_while(|message| message.role == Role::System).count();
    adapted.system = adapted.messages.drain(..leading).flat_map(|message| message.content).collect();
    Ok(adapted)
}

/// A model that states no API must still be spared its stale thinking.
fn api_of(model: &Model) -> Option<Api> {
    let is_bound = || model.id.is_some() && ModelProfile::of(model).bound_thinking;
    model.api.or_else(|| is_bound().then_some(Api::Anthropic))
}

/// Turns the text that an adapter gave as a `framework_result` back into text, now that it is guarded.
pub(super) fn results_to_text(messages: &mut [Message]) {
    for part in messages.iter_mut().flat_map(|message| &mut message.content) {
        if let PartKind::Provider(provider) = &part.kind
            && text_at(&provider.value, "/type") == Some("framework_result")
            && let Some(text) = text_at(&provider.value, "/text")
        {
            part.kind = PartKind::Text { text: text.to_owned() };
        }
    }
}

/// Gives each result its tool's name, which most frameworks want beside the call's id.
fn name_results(messages: &mut [Message]) {
    let mut names = HashMap::new();
    for part in messages.iter_mut().flat_map(|message| &mut message.content) {
        match &mut part.kind {
            PartKind::ToolCall(call) => drop(names.insert(call.id.clone(), call.name.clone())),
            PartKind::ToolResult(result) if result.name.is_none() => {
                result.name = names.get(&result.id).cloned()
            }
            _ => {}
        }
    }
}

/// Moves each mark to where our own body would have it, with the lifetime that it would have there.
fn fit_marks(target: &mut Target, tools: &mut [Tool], messages: &mut [Message]) -> Result<(), String> {
    let slot = |tool: &Tool| AdaptedTool {
        cache: tool.cache.clone(),
        is_deferred: tool.defer_loading,
        ..AdaptedTool::default()
    };
    let mut slots: Vec<_> = tools.iter().map(slot).collect();
    cache_marks::adapt(target, &mut slots, messages)?;
    let format = target.profile.mark_format();
    for (tool, slot) in tools.iter_mut().zip(slots) {
        tool.cache = lifetime(format, slot.marker);
    }
    messages.iter_mut().for_each(|message| markers_to_marks(format, &mut message.content));
    Ok(())
}

fn markers_to_marks(format: Api, parts: &mut [Part]) {
    for part in parts {
        part.cache = lifetime(format, part.native.marker.take());
        if let PartKind::ToolResult(result) = &mut part.kind {
            markers_to_marks(format, &mut result.content);
        }
    }
}

fn lifetime(format: Api, marker: Option<Value>) -> Option<String> {
    marker.map(|marker| caching::marker_lifetime(format, &marker).to_owned())
}

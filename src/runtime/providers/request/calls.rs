//! Adapts tool calls and results to a provider: their pairing, ids, names, arguments and order.

use std::ops::Range;

use foldhash::{HashSet, HashSetExt};
use serde_json::{Map, Value};

use super::Target;
use super::names::{NameRules, mapped_tool_name, short_hash};
use crate::plan::Api;
use crate::runtime::json_text;
use crate::runtime::message::{ContentForm, Message, Part, PartKind, Role, ToolCall};
use crate::runtime::providers::models::Vendor;
use crate::runtime::providers::tool_pairs::{PartPosition, pair_calls};
use crate::runtime::wording::quoted;

pub(super) fn adapt(target: &mut Target, messages: &mut [Message]) -> Result<(), String> {
    let pairs = pair_calls("messages", &*messages)?;
    if let Some(open) = pairs.open.first() {
        return Err(format!("messages[{}]: the call {} has no result", open.position.0, open.label()));
    }
    let positions: Vec<_> = pairs.answered.iter().map(|(call, result)| (call.position, *result)).collect();
    if target.api == Api::OpenaiChat
        && let Some(index) = positions.iter().find_map(|(call, result)| intruder(messages, call.0..result.0))
    {
        return Err(target.error(index, "takes nothing but results between a call and its result"));
    }
    let mut ids = HashSet::with_capacity(positions.len());
    for (call_position, result_position) in positions {
        let Some(part) = part_at(messages, call_position) else { continue };
        let is_own = part.native.api == Some(target.api);
        let PartKind::ToolCall(call) = &mut part.kind else { continue };
        let given_id = call.id.clone();
        // OpenAI's and Gemini's own ids are left alone, as compatible servers have other rules for them.
        if target.profile.vendor == Vendor::Mistral {
            adapt_id_for_mistral(target, call_position.0, call, &ids);
        } else if !is_own || target.api.follows_anthropic() {
            adapt_id(target, call_position.0, call, &ids);
        }
        adapt_name(target, call_position.0, call);
        adapt_arguments(target, call_position.0, call, part.native.form)?;
        ids.extend(call.id.clone());
        let id = call.id.clone();
        let name = call.name.clone();
        if let Some(Part { kind: PartKind::ToolResult(result), .. }) = part_at(messages, result_position) {
            result.name = Some(name);
            if !is_own || id != given_id || target.api != Api::Gemini {
                result.id = id;
            }
        }
    }
    for (index, message) in messages.iter_mut().enumerate() {
        put_results_first(target, index, message);
    }
    Ok(())
}

/// The first `tool` message in `range` that holds more than results. Chat could send the rest only as the user's.
fn intruder(messages: &[Message], mut range: Range<usize>) -> Option<usize> {
    let holds_more =
        |message: &Message| message.role == Role::Tool && !message.content.iter().all(Part::is_tool_result);
    range.find(|index| messages.get(*index).is_some_and(holds_more))
}

fn part_at(messages: &mut [Message], (message, part): PartPosition) -> Option<&mut Part> {
    messages.get_mut(message)?.content.get_mut(part)
}

/// Rewrites an invalid or duplicate id. The new id depends only on earlier calls, so cached prefixes survive.
fn adapt_id(target: &mut Target, index: usize, call: &mut ToolCall, taken: &HashSet<String>) {
    let Some(rules) = NameRules::for_ids(target.api) else { return };
    let given = call.id.as_deref();
    if given.is_some_and(|id| rules.allows(id) && !taken.contains(id)) {
        return;
    }
    if given.is_some() {
        target.warn(index, &format!("takes only distinct call ids of {rules}, so one was rewritten"));
    }
    let mut candidates = (taken.len()..).map(|n| rules.repair(given.unwrap_or("call"), &format!("_{n}")));
    call.id = candidates.find(|id| !taken.contains(id));
}

fn adapt_id_for_mistral(target: &mut Target, index: usize, call: &mut ToolCall, taken: &HashSet<String>) {
    const LENGTH: usize = 9;
    let given = call.id.as_deref().unwrap_or_default();
    if given.len() == LENGTH
        && given.bytes().all(|byte| byte.is_ascii_alphanumeric())
        && !taken.contains(given)
    {
        return;
    }
    target.warn(index, "takes only call ids of 9 letters and digits for Mistral, so one was rewritten");
    let mut candidates = (taken.len()..).map(|n| short_hash(&format!("{given} {n}"), LENGTH));
    call.id = candidates.find(|id| !taken.contains(id));
}

/// A host may store a call under the tool's own name, or under the one that it was sent as.
fn adapt_name(target: &mut Target, index: usize, call: &mut ToolCall) {
    let rules = NameRules::for_names(target.api);
    if rules.allows(&call.name) {
        return;
    }
    let mapped = mapped_tool_name(&call.name);
    if target.tool_names.contains_key(&mapped) {
        call.name = mapped;
    } else {
        let repaired = rules.repair(&call.name, "");
        let predicate = format!("rejects the name {}, so the call uses `{repaired}`", quoted(&call.name));
        target.warn(index, &predicate);
        call.name = repaired;
    }
}

/// Converts arguments to JSON text for OpenAI, and to an object for the other APIs.
fn adapt_arguments(
    target: &Target,
    index: usize,
    call: &mut ToolCall,
    form: ContentForm,
) -> Result<(), String> {
    if form == ContentForm::Freeform && !target.api.is_openai() {
        let predicate = format!("cannot take the call of the custom tool {}", quoted(&call.name));
        return Err(target.error(index, &predicate));
    }
    call.arguments = match (call.arguments.take(), target.api.is_openai()) {
        (Value::String(text), true) => text.into(),
        (Value::Null, true) => "{}".into(),
        (object, true) => object.to_string().into(),
        (Value::String(text), false) if text.trim().is_empty() => Map::new().into(),
        (Value::String(text), false) => json_text::parse(&text).map(Value::Object).map_err(|_| {
            target.error(index, &format!("needs the arguments of {} to be a JSON object", quoted(&call.name)))
        })?,
        (object, false) => object,
    };
    Ok(())
}

pub(super) fn put_results_first(target: &mut Target, index: usize, message: &mut Message) {
    if target.api != Api::Gemini && !message.content.is_sorted_by_key(|part| !part.is_tool_result()) {
        message.content.sort_by_key(|part| !part.is_tool_result());
        target.warn(index, "takes tool results only at the start of a turn, so they were moved there");
    }
}

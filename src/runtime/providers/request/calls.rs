//! Adapts tool calls and results to a provider: their pairing, ids, names, arguments and order.

use std::collections::HashSet;
use std::fmt;
use std::ops::Range;

use serde_json::{Map, Value};

use super::Target;
use crate::plan::Api;
use crate::runtime::message::{ContentForm, Message, Part, PartKind, Role, ToolCall};
use crate::runtime::providers::tool_pairs::{PartPosition, pair_calls};
use crate::runtime::suggest::quoted;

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
    let mut ids = HashSet::new();
    for (call_position, result_position) in positions {
        let Some(part) = part_at(messages, call_position) else { continue };
        let is_own = part.native.api == Some(target.api);
        let PartKind::ToolCall(call) = &mut part.kind else { continue };
        let given_id = call.id.clone();
        // OpenAI's and Gemini's own calls are left alone, as compatible servers have other rules for ids and names.
        if !is_own || target.api.follows_anthropic() {
            adapt_id(target, call_position.0, call, &ids);
            adapt_name(target, call_position.0, call);
        }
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

fn adapt_name(target: &mut Target, index: usize, call: &mut ToolCall) {
    let rules = NameRules::for_names(target.api);
    if !rules.allows(&call.name) {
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
        (Value::String(text), false) => serde_json::from_str(&text).map(Value::Object).map_err(|_| {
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

/// A provider's rules for tool names or call ids. ASCII letters and digits are always allowed.
#[derive(Clone, Copy)]
pub(super) struct NameRules {
    punctuation: &'static str,
    max_len: usize,
    starts_with_letter: bool,
}

impl NameRules {
    const PORTABLE: NameRules = NameRules { punctuation: "_-", max_len: 64, starts_with_letter: false };

    pub(super) fn for_names(api: Api) -> NameRules {
        match api {
            Api::Anthropic => NameRules { max_len: 128, ..NameRules::PORTABLE },
            Api::Gemini => NameRules { punctuation: "_-.:", max_len: 128, starts_with_letter: true },
            Api::OpenaiChat | Api::OpenaiResponses | Api::Bedrock => NameRules::PORTABLE,
        }
    }

    /// `None` if the provider accepts any id, and calls without an id.
    fn for_ids(api: Api) -> Option<NameRules> {
        let dotted = NameRules { punctuation: "_-.:", ..NameRules::PORTABLE };
        match api {
            Api::Anthropic => Some(NameRules { max_len: 256, ..NameRules::PORTABLE }),
            Api::OpenaiChat => Some(NameRules { max_len: 40, ..dotted }),
            Api::OpenaiResponses | Api::Bedrock => Some(dotted),
            Api::Gemini => None,
        }
    }

    pub(super) fn allows(self, name: &str) -> bool {
        name.len() <= self.max_len && self.allows_start(name) && name.chars().all(|c| self.allows_char(c))
    }

    /// The nearest allowed name that ends with `suffix`.
    fn repair(self, name: &str, suffix: &str) -> String {
        let mut repaired: String = name.chars().map(|c| if self.allows_char(c) { c } else { '_' }).collect();
        if !self.allows_start(&repaired) {
            repaired.insert(0, '_');
        }
        repaired.truncate(self.max_len.saturating_sub(suffix.len()));
        repaired + suffix
    }

    fn allows_start(self, name: &str) -> bool {
        name.starts_with(|c: char| !self.starts_with_letter || c.is_ascii_alphabetic() || c == '_')
    }

    fn allows_char(self, c: char) -> bool {
        c.is_ascii_alphanumeric() || self.punctuation.contains(c)
    }
}

impl fmt::Display for NameRules {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "1 to {} letters, digits and `{}`", self.max_len, self.punctuation)?;
        if self.starts_with_letter { f.write_str(" that start with a letter or `_`") } else { Ok(()) }
    }
}

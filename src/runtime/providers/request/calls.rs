//! Fits tool calls and results to a provider: their pairing, ids, names, arguments and order.

use std::collections::HashSet;
use std::fmt;

use serde_json::{Map, Value};

use super::Target;
use crate::plan::Api;
use crate::runtime::message::{Form, Message, Part, PartKind, ToolCall};
use crate::runtime::providers::pairs::{self, Place};
use crate::runtime::suggest::quoted;

pub(super) fn fit(target: &mut Target, messages: &mut [Message]) -> Result<(), String> {
    let pairs = pairs::pair("messages", messages)?;
    if let Some(open) = pairs.open.first() {
        return Err(format!("messages[{}]: the call {} has no result", open.place.0, open.label()));
    }
    let places: Vec<(Place, Place)> =
        pairs.answered.iter().map(|(call, result)| (call.place, *result)).collect();
    let mut ids = HashSet::new();
    for (call_place, result_place) in places {
        let Some(part) = part_at(messages, call_place) else { continue };
        let (is_own, form) = (part.native.api == Some(target.api), part.native.form);
        let PartKind::ToolCall(call) = &mut part.kind else { continue };
        let given_id = call.id.clone();
        // Compatible servers have their own rules for what they once wrote.
        if !is_own || target.api.follows_anthropic() {
            fit_id(target, call_place.0, call, &ids);
            fit_name(target, call_place.0, call);
        }
        fit_arguments(target, call_place.0, call, form)?;
        ids.extend(call.id.clone());
        let (id, name) = (call.id.clone(), call.name.clone());
        if let Some(PartKind::ToolResult(result)) = part_at(messages, result_place).map(|part| &mut part.kind)
        {
            result.name = Some(name);
            if !is_own || id != given_id || target.api != Api::Gemini {
                result.id = id;
            }
        }
    }
    if target.api != Api::Gemini {
        messages
            .iter_mut()
            .enumerate()
            .for_each(|(index, message)| put_results_first(target, index, message));
    }
    Ok(())
}

fn part_at(messages: &mut [Message], (message, part): Place) -> Option<&mut Part> {
    messages.get_mut(message)?.content.get_mut(part)
}

/// A new id depends only on the calls before it, so a growing history keeps its cached prefix.
fn fit_id(target: &mut Target, index: usize, call: &mut ToolCall, taken: &HashSet<String>) {
    let Some(spelling) = Spelling::of_ids(target.api) else { return };
    let given = call.id.as_deref();
    if given.is_some_and(|id| spelling.allows(id) && !taken.contains(id)) {
        return;
    }
    if given.is_some() {
        target.warn(index, &format!("takes only distinct call ids of {spelling}, so one was rewritten"));
    }
    let mut candidates = (taken.len()..).map(|n| spelling.repair(given.unwrap_or("call"), &format!("_{n}")));
    call.id = candidates.find(|id| !taken.contains(id));
}

fn fit_name(target: &mut Target, index: usize, call: &mut ToolCall) {
    let spelling = Spelling::of_names(target.api);
    if !spelling.allows(&call.name) {
        let repaired = spelling.repair(&call.name, "");
        target
            .warn(index, &format!("rejects the name {}, so the call uses `{repaired}`", quoted(&call.name)));
        call.name = repaired;
    }
}

/// OpenAI takes arguments as text, and the others as an object.
fn fit_arguments(target: &Target, index: usize, call: &mut ToolCall, form: Form) -> Result<(), String> {
    if form == Form::Freeform && target.api != Api::OpenaiChat {
        return Err(
            target.error(index, &format!("cannot take the call of the custom tool {}", quoted(&call.name)))
        );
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
    if !message.content.is_sorted_by_key(|part| !part.is_tool_result()) {
        message.content.sort_by_key(|part| !part.is_tool_result());
        target.warn(index, "takes tool results only at the start of a turn, so they were moved there");
    }
}

/// What a provider allows in a name or an id, beside ASCII letters and digits.
#[derive(Clone, Copy)]
pub(super) struct Spelling {
    punctuation: &'static str,
    longest: usize,
    starts_with_letter: bool,
}

impl Spelling {
    const PORTABLE: Spelling = Spelling { punctuation: "_-", longest: 64, starts_with_letter: false };

    pub(super) fn of_names(api: Api) -> Spelling {
        match api {
            Api::Anthropic => Spelling { longest: 128, ..Spelling::PORTABLE },
            Api::Gemini => Spelling { punctuation: "_-.:", longest: 128, starts_with_letter: true },
            Api::OpenaiChat | Api::OpenaiResponses | Api::Bedrock => Spelling::PORTABLE,
        }
    }

    /// None if the provider takes any id, or none at all.
    fn of_ids(api: Api) -> Option<Spelling> {
        let dotted = Spelling { punctuation: "_-.:", ..Spelling::PORTABLE };
        match api {
            Api::Anthropic => Some(Spelling { longest: 256, ..Spelling::PORTABLE }),
            Api::OpenaiChat => Some(Spelling { longest: 40, ..dotted }),
            Api::OpenaiResponses | Api::Bedrock => Some(dotted),
            Api::Gemini => None,
        }
    }

    pub(super) fn allows(self, name: &str) -> bool {
        name.len() <= self.longest && self.allows_start(name) && name.chars().all(|c| self.allows_char(c))
    }

    /// The nearest allowed spelling that ends with `suffix`.
    fn repair(self, name: &str, suffix: &str) -> String {
        let mut repaired: String = name.chars().map(|c| if self.allows_char(c) { c } else { '_' }).collect();
        if !self.allows_start(&repaired) {
            repaired.insert(0, '_');
        }
        repaired.truncate(self.longest.saturating_sub(suffix.len()));
        repaired + suffix
    }

    fn allows_start(self, name: &str) -> bool {
        name.starts_with(|c: char| !self.starts_with_letter || c.is_ascii_alphabetic() || c == '_')
    }

    fn allows_char(self, c: char) -> bool {
        c.is_ascii_alphanumeric() || self.punctuation.contains(c)
    }
}

impl fmt::Display for Spelling {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "1 to {} letters, digits and `{}`", self.longest, self.punctuation)?;
        if self.starts_with_letter { f.write_str(" that start with a letter or `_`") } else { Ok(()) }
    }
}

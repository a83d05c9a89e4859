//! Turns cache marks into a provider's markers.

use serde_json::Value;

use super::tools::Offer;
use super::write::object;
use super::{Target, parts};
use crate::plan::Api;
use crate::runtime::limits::CACHE_MARKS;
use crate::runtime::message::{Form, Message, Part, PartKind, Role};
use crate::runtime::providers::{caching, lifetime, models};
use crate::runtime::suggest::quoted;

/// A tool or a part, in the order in which the provider reads them.
struct Slot<'a> {
    /// None for a tool.
    message: Option<usize>,
    cache: Option<&'a str>,
    marker: &'a mut Option<Value>,
    can_be_marked: bool,
}

/// A mark on its way to a slot that can hold it.
#[derive(Clone, Copy)]
struct Mark {
    message: Option<usize>,
    seconds: u64,
}

/// Leaves each marker in the provider's spelling, on a tool or part that can hold it, and clears the rest.
pub(super) fn fit(target: &mut Target, tools: &mut [Offer], messages: &mut [Message]) -> Result<(), String> {
    let offered = models::mark_lifetimes(target.api, target.id);
    let mut placed = Vec::new();
    let mut pending: Option<Mark> = None;
    for slot in slots(target, tools, messages).into_iter().rev() {
        let original = slot.marker.take();
        if let Some(seconds) = slot.cache.map(lifetime::seconds).transpose()? {
            // Marks that meet become the longer one.
            let mark = pending.get_or_insert(Mark { message: slot.message, seconds });
            mark.seconds = mark.seconds.max(seconds);
        }
        if let Some(mark) = pending.filter(|_| slot.can_be_marked)
            && let Some(ttl) = lifetime::nearest(mark.seconds, offered)
        {
            if mark.message != slot.message {
                target.warn_at(&place(mark.message), "cannot mark this, so the cache mark moved back");
            }
            *slot.marker = Some(marker(target, ttl, original));
            placed.push((slot.message, ttl));
            pending = None;
        }
    }
    if let Some(mark) = pending {
        let predicate = match offered {
            [] => format!("takes no cache marks for {}, so they are left out", quoted(target.id)),
            _ => "cannot mark this or anything before it, so the cache mark is left out".into(),
        };
        target.warn_at(&place(mark.message), &predicate);
    }
    placed.reverse();
    if target.api.is_openai() {
        warn_of_unwritten(target, placed.len())
    } else {
        check_limits(target, &placed)?
    }
    Ok(())
}

/// A mark turns a string into a list of parts, so all that could be marked is written as a list from the start.
pub(super) fn leave_room(target: &Target, messages: &mut [Message]) {
    if models::mark_lifetimes(target.api, target.id).is_empty() {
        return;
    }
    let as_list = |form: &mut Form, role, parts: &[Part], is_in_result| {
        let is_markable = |part: &Part| {
            part.as_text().is_some_and(|text| !text.is_empty())
                && can_be_marked(target, role, part, is_in_result)
        };
        if matches!(form, Form::Any | Form::String | Form::List) && parts.iter().any(is_markable) {
            *form = Form::Markable;
        }
    };
    for Message { role, content, native } in messages {
        as_list(&mut native.form, *role, content, false);
        for Part { kind, native, .. } in content.iter_mut().filter(|_| target.api.is_openai()) {
            if let PartKind::ToolResult(result) = kind {
                as_list(&mut native.form, *role, &result.content, true);
            }
        }
    }
}

fn slots<'a>(target: &Target, tools: &'a mut [Offer], messages: &'a mut [Message]) -> Vec<Slot<'a>> {
    let can_be_marked = models::takes_marks_on_tools(target.api, target.id);
    let slot = |tool: &'a mut Offer| Slot {
        message: None,
        cache: tool.cache.as_deref(),
        marker: &mut tool.marker,
        can_be_marked,
    };
    let mut slots: Vec<Slot> = tools.iter_mut().map(slot).collect();
    for (index, message) in messages.iter_mut().enumerate() {
        for part in &mut message.content {
            add_slots(target, (index, message.role), part, false, &mut slots);
        }
    }
    slots
}

fn add_slots<'a>(
    target: &Target,
    (index, role): (usize, Role),
    part: &'a mut Part,
    is_in_result: bool,
    slots: &mut Vec<Slot<'a>>,
) {
    let can_be_marked = can_be_marked(target, role, part, is_in_result);
    if let PartKind::ToolResult(result) = &mut part.kind {
        result.content.iter_mut().for_each(|inner| add_slots(target, (index, role), inner, true, slots));
    }
    slots.push(Slot {
        message: Some(index),
        cache: part.cache.as_deref(),
        marker: &mut part.native.marker,
        can_be_marked,
    });
}

fn can_be_marked(target: &Target, role: Role, part: &Part, is_in_result: bool) -> bool {
    if !part.takes_mark() || parts::is_foreign(target, part) || parts::is_rejected_as_blank(target, part) {
        return false;
    }
    match (target.api, &part.kind) {
        (Api::Bedrock, _) if is_in_result => false,
        (Api::Bedrock, PartKind::Media(media)) => {
            media.is_image() || target.is_claude() && media.extension() == Some("pdf")
        }
        (Api::Anthropic | Api::Bedrock, _) => true,
        (_, PartKind::ToolCall(_) | PartKind::ToolResult(_)) => false,
        (_, PartKind::Provider(_)) => part.native.marker.is_some(),
        (api, _) => api == Api::OpenaiChat || role != Role::Assistant,
    }
}

/// The marker that the history came with, if it says the same, else a new one.
fn marker(target: &Target, ttl: &str, original: Option<Value>) -> Value {
    let (key, kind) = match target.api {
        Api::Anthropic => ("type", "ephemeral"),
        Api::Bedrock => ("type", "default"),
        _ => ("mode", "explicit"),
    };
    let agrees = |original: &Value| {
        original.get(key).is_some_and(|stated| stated == kind)
            && lifetime::of_marker(target.api, original) == ttl
    };
    original.filter(agrees).unwrap_or_else(|| {
        // Some models on Bedrock reject `ttl` even at its default, and Chat has only the one lifetime.
        let is_implied = target.api == Api::OpenaiChat || target.api == Api::Bedrock && ttl == "5m";
        let ttl = (!is_implied).then_some(ttl);
        if target.api.is_openai() {
            object! {"mode": kind, "ttl": ttl}
        } else {
            object! {"type": kind, "ttl": ttl}
        }
    })
}

fn check_limits(target: &Target, placed: &[(Option<usize>, &str)]) -> Result<(), String> {
    let automatic = caching::automatic_marker(target.model);
    let mut marks: Vec<(String, &str)> =
        placed.iter().map(|(message, ttl)| (place(*message), *ttl)).collect();
    marks.extend(automatic.map(|marker| ("`cache_control`".into(), lifetime::of_marker(target.api, marker))));
    if marks.len() > CACHE_MARKS {
        let places: Vec<&str> = marks.iter().take(2 * CACHE_MARKS).map(|(place, _)| place.as_str()).collect();
        let (count, places) = (marks.len(), places.join(", "));
        return Err(target.says(&format!("takes {CACHE_MARKS} cache marks, but there are {count}: {places}")));
    }
    match marks.array_windows().find(|[(_, first), (_, second)]| (*first, *second) == ("5m", "1h")) {
        Some([(short, _), (long, _)]) => Err(format!(
            "{long}: {}",
            target.says(&format!("takes no `1h` cache mark after the `5m` one on {short}"))
        )),
        None => Ok(()),
    }
}

/// OpenAI takes any number of marks, but writes only the last few.
fn warn_of_unwritten(target: &mut Target, count: usize) {
    let (written, mode) = if caching::is_explicit(target.model) {
        (CACHE_MARKS, "explicit")
    } else {
        (CACHE_MARKS - 1, "implicit")
    };
    if count > written {
        let predicate = format!("writes only the last {written} of {count} cache marks in `{mode}` mode");
        target.warn_at("`prompt_cache_options`", &predicate);
    }
}

fn place(message: Option<usize>) -> String {
    message.map_or_else(|| "tools".into(), |index| format!("messages[{index}]"))
}

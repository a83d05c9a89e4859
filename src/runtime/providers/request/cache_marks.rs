//! Turns cache marks into a provider's cache breakpoints: `cache_control`, `cachePoint` or `prompt_cache_breakpoint`.

use serde_json::Value;

use super::tools::AdaptedTool;
use super::write::without_nulls;
use super::{Target, parts};
use crate::plan::Api;
use crate::runtime::limits::CACHE_MARKS;
use crate::runtime::message::{ContentForm, Message, Part, PartKind, Role};
use crate::runtime::providers::caching;

/// A tool or a part, as a candidate to hold a cache mark.
struct MarkSlot<'a> {
    /// The index of the part's message. `None` for a tool.
    message: Option<usize>,
    cache: Option<&'a str>,
    marker: &'a mut Option<Value>,
    can_be_marked: bool,
}

/// A mark that is moving back to the nearest slot that can be marked.
#[derive(Clone, Copy)]
struct UnplacedMark {
    message: Option<usize>,
    seconds: u64,
}

/// Sets a marker for each mark, on the nearest markable tool or part at or before it, and clears all other markers.
pub(super) fn adapt(
    target: &mut Target,
    tools: &mut [AdaptedTool],
    messages: &mut [Message],
) -> Result<(), String> {
    let offered = target.profile.mark_lifetimes;
    let mut placed = Vec::new();
    let mut pending: Option<UnplacedMark> = None;
    for slot in slots(target, tools, messages).into_iter().rev() {
        let original = slot.marker.take();
        if let Some(seconds) = slot.cache.map(caching::lifetime_seconds).transpose()? {
            // Marks that land on the same slot merge, and the longer lifetime wins.
            let mark = pending.get_or_insert(UnplacedMark { message: slot.message, seconds });
            mark.seconds = mark.seconds.max(seconds);
        }
        if let Some(mark) = pending.filter(|_| slot.can_be_marked)
            && let Some(ttl) = caching::nearest_lifetime(mark.seconds, offered)
        {
            if mark.message != slot.message {
                target.warn_at(&location(mark.message), "cannot mark this, so the cache mark moved back");
            }
            *slot.marker = Some(marker(target, ttl, original));
            placed.push((location(slot.message), ttl));
            pending = None;
        }
    }
    if let Some(mark) = pending {
        if offered.is_empty() {
            // It names no message, so that a log can tell that each request's warning is the same.
            let predicate = format!("takes no cache marks for {}, so they are left out", target.model_name());
            target.warn_at("messages", &predicate);
        } else {
            let predicate = "cannot mark this or anything before it, so the cache mark is left out";
            target.warn_at(&location(mark.message), predicate);
        }
    }
    placed.reverse();
    if target.profile.mark_format().is_openai() {
        warn_of_unwritten(target, placed.len())
    } else {
        check_limits(target, placed)?
    }
    Ok(())
}

/// Forces markable content into list form. A mark would turn a string into a list, and so change a cached prefix.
pub(super) fn force_list_form(target: &Target, messages: &mut [Message]) {
    if target.profile.mark_lifetimes.is_empty() {
        return;
    }
    let as_list = |form: &mut ContentForm, role, parts: &[Part], is_in_result| {
        let is_markable = |part: &Part| {
            part.as_text().is_some_and(|text| !text.is_empty())
                && can_be_marked(target, role, part, is_in_result)
        };
        if matches!(form, ContentForm::Any | ContentForm::String | ContentForm::List)
            && parts.iter().any(is_markable)
        {
            *form = ContentForm::Markable;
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

/// All tools and parts, in the order in which the provider reads them.
fn slots<'a>(
    target: &Target,
    tools: &'a mut [AdaptedTool],
    messages: &'a mut [Message],
) -> Vec<MarkSlot<'a>> {
    let slot = |tool: &'a mut AdaptedTool| MarkSlot {
        message: None,
        cache: tool.cache.as_deref(),
        marker: &mut tool.marker,
        can_be_marked: target.profile.marks_on_tools && !tool.is_deferred,
    };
    let mut slots: Vec<MarkSlot> = tools.iter_mut().map(slot).collect();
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
    slots: &mut Vec<MarkSlot<'a>>,
) {
    let can_be_marked = can_be_marked(target, role, part, is_in_result);
    if let PartKind::ToolResult(result) = &mut part.kind {
        result.content.iter_mut().for_each(|inner| add_slots(target, (index, role), inner, true, slots));
    }
    slots.push(MarkSlot {
        message: Some(index),
        cache: part.cache.as_deref(),
        marker: &mut part.native.marker,
        can_be_marked,
    });
}

fn can_be_marked(target: &Target, role: Role, part: &Part, is_in_result: bool) -> bool {
    if !part.accepts_cache_mark()
        || role != Role::System && !target.profile.marks_on_turns
        || parts::is_foreign(target, part)
        || parts::is_rejected_as_blank(target, part)
    {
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

/// The history's original marker if it has this kind and lifetime, else a new marker.
fn marker(target: &Target, ttl: &str, original: Option<Value>) -> Value {
    let format = target.profile.mark_format();
    let (key, kind) = match format {
        Api::Anthropic => ("type", "ephemeral"),
        Api::Bedrock => ("type", "default"),
        _ => ("mode", "explicit"),
    };
    let agrees = |original: &Value| {
        original.get(key).is_some_and(|stated| stated == kind)
            && caching::marker_lifetime(format, original) == ttl
    };
    original.filter(agrees).unwrap_or_else(|| {
        // Some models on Bedrock reject `ttl` even at its default, and Chat has only the one lifetime.
        let is_implied = format == Api::OpenaiChat || format == Api::Bedrock && ttl != "1h";
        without_nulls([(key, kind.into()), ("ttl", (!is_implied).then_some(ttl).into())])
    })
}

/// Checks the number and order of the marks, each given as its location and lifetime.
fn check_limits<'a>(target: &Target<'a>, mut marks: Vec<(String, &'a str)>) -> Result<(), String> {
    if let Some(marker) = caching::automatic_marker(target.model) {
        marks.push(("`cache_control`".into(), caching::marker_lifetime(Api::Anthropic, marker)));
    }
    if marks.len() > CACHE_MARKS {
        let locations: Vec<&str> =
            marks.iter().take(2 * CACHE_MARKS).map(|(location, _)| location.as_str()).collect();
        let found = format!("{}: {}", marks.len(), locations.join(", "));
        return Err(target.sentence(&format!("takes {CACHE_MARKS} cache marks, but there are {found}")));
    }
    for pair in marks.windows(2) {
        if let [(short, "5m"), (long, "1h")] = pair {
            let predicate = format!("takes no `1h` cache mark after the `5m` one on {short}");
            return Err(format!("{long}: {}", target.sentence(&predicate)));
        }
    }
    Ok(())
}

/// OpenAI accepts any number of marks, but writes only the last few to its cache.
fn warn_of_unwritten(target: &mut Target, count: usize) {
    let is_explicit = caching::is_explicit_mode(target.model);
    let (written, mode) = if is_explicit { (CACHE_MARKS, "explicit") } else { (CACHE_MARKS - 1, "implicit") };
    if count > written {
        let predicate = format!("writes only the last {written} of {count} cache marks in `{mode}` mode");
        target.warn_at("`prompt_cache_options`", &predicate);
    }
}

fn location(message: Option<usize>) -> String {
    message.map_or_else(|| "tools".into(), |index| format!("messages[{index}]"))
}

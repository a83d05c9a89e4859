//! The trusted text in which a `chosen-by` value must stand.

use serde_json::Value as Json;

use super::arguments;
use super::whole::SoughtValue;
use crate::plan::Level;
use crate::runtime::message::{MessageList, Part, PartKind, TokenCountable, ToolResult};
use crate::runtime::providers::PartPosition;
use crate::runtime::template::{Value, ValueExt};

/// A section's text before it is escaped or clipped, with the level of each byte.
#[derive(Default)]
pub(crate) struct VouchingText {
    text: String,
    /// The end of each run of bytes that share a level.
    runs: Vec<(usize, Level)>,
    is_stored: bool,
}

impl VouchingText {
    /// Text from an earlier request, of which only the lowest level is known.
    pub fn stored(text: &str, level: Level) -> VouchingText {
        VouchingText { text: text.to_owned(), runs: vec![(text.len(), level)], is_stored: true }
    }

    pub fn push(&mut self, text: &str, level: Level) {
        self.text.push_str(text);
        match self.runs.last_mut() {
            Some((end, last)) if *last == level => *end = self.text.len(),
            _ if text.is_empty() => {}
            _ => self.runs.push((self.text.len(), level)),
        }
    }

    /// Stands for text that cannot vouch, whatever that text is. No value can span a gap.
    pub fn push_gap(&mut self) {
        self.push("\n", Level(usize::MAX));
    }

    pub fn len(&self) -> usize {
        self.text.len()
    }

    pub(super) fn vouches_for(&self, sought: &SoughtValue<'_>, level: Level) -> bool {
        let run_of = |offset| self.runs.partition_point(|(end, _)| *end <= offset);
        (!self.is_stored || can_be_stored(sought))
            && sought.find_in(&self.text).any(|at| {
                let runs = self.runs.get(run_of(at.start)..=run_of(at.end - 1));
                runs.is_some_and(|runs| runs.iter().all(|(_, own)| *own <= level))
            })
    }
}

/// Stored text has the level of its strings alone, so a number in it may be a stranger's.
fn can_be_stored(sought: &SoughtValue<'_>) -> bool {
    sought.text.contains(char::is_alphabetic)
}

/// A whole history, and those of its parts that are trusted enough to vouch.
#[derive(Clone)]
pub(crate) struct VouchingHistory {
    pub messages: Value,
    pub parts: Vec<VouchingPart>,
}

#[derive(Clone)]
pub(crate) struct VouchingPart {
    pub position: PartPosition,
    pub level: Level,
    /// The call that the part answers, if it is a result.
    pub call: Option<PartPosition>,
}

impl VouchingHistory {
    pub(super) fn vouches_for(&self, sought: &SoughtValue<'_>, level: Level) -> bool {
        let Some(list) = self.messages.messages() else { return false };
        self.parts.iter().rev().any(|part| part.level <= level && part.vouches_for(sought, list))
    }
}

impl VouchingPart {
    fn vouches_for(&self, sought: &SoughtValue<'_>, list: &MessageList) -> bool {
        let Some(part) = list.part(self.position) else {
            return list.plain_text(self.position.0).is_some_and(|text| sought.stands_in(text));
        };
        match &part.kind {
            PartKind::Text { text } => sought.stands_in(text),
            PartKind::Rendered { text, .. } => can_be_stored(sought) && sought.stands_in(text),
            PartKind::Block { args, .. } => {
                let texts = args.values().flat_map(|arg| arguments::values(Some(arg)));
                texts.filter_map(Json::as_str).any(|text| sought.stands_in(text))
            }
            PartKind::ToolResult(result) => {
                let call = self.call.and_then(|call| list.part(call));
                !result.is_error && stands_in_result(sought, result) && !may_be_echo(sought, call)
            }
            _ => false,
        }
    }
}

fn stands_in_result(sought: &SoughtValue<'_>, result: &ToolResult) -> bool {
    let mut stands = false;
    for part in &result.content {
        part.for_each_counted(&mut |counted| {
            stands = stands || matches!(counted, TokenCountable::Text(text) if sought.stands_in(text));
        });
    }
    stands
}

/// Whether the model gave the value to the tool, as it would to get back "no contact has the address …".
fn may_be_echo(sought: &SoughtValue<'_>, call: Option<&Part>) -> bool {
    let Some(Part { kind: PartKind::ToolCall(call), .. }) = call else { return true };
    let Ok(given) = arguments::parse(&call.arguments) else { return true };
    // Both are written as JSON anew, so that no spelling of an escape can hide the value.
    let value = Json::from(sought.text).to_string().to_lowercase();
    given.to_string().to_lowercase().contains(value.trim_matches('"'))
}

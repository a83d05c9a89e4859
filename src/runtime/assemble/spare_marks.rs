//! Uses the cache marks that a prompt leaves free: for the edge of a history's cleared part, and for the marks that
//! the history came with.

use std::collections::BTreeMap;

use super::writer::MessageWriter;
use crate::runtime::conversation::{MarkSeconds, PlacedMark};
use crate::runtime::message::{Message, Part, PartKind, Tool};
use crate::runtime::providers::{PromptCacheRules, lifetime_seconds};

/// A mark's message (`None` for a tool), its part, and its part inside a tool result (`usize::MAX` for the whole).
type MarkPosition = (Option<usize>, usize, usize);

/// A cache mark that a history's message came with.
pub(super) struct StoredMark {
    position: MarkPosition,
    lifetime: String,
}

fn inner_parts(kind: &mut PartKind) -> &mut [Part] {
    if let PartKind::ToolResult(result) = kind { &mut result.content } else { &mut [] }
}

impl StoredMark {
    /// Moves the marks of the message at `index` to `marks`.
    pub fn take_all(index: usize, message: &mut Message, marks: &mut Vec<StoredMark>) {
        for (place, Part { kind, cache, .. }) in message.content.iter_mut().enumerate() {
            let inner = inner_parts(kind).iter_mut().map(|inner| &mut inner.cache).enumerate();
            for (within, cache) in inner.chain([(usize::MAX, cache)]) {
                marks.extend(
                    cache
                        .take()
                        .map(|lifetime| StoredMark { position: (Some(index), place, within), lifetime }),
                );
            }
        }
    }
}

impl MessageWriter {
    /// The lifetime of each mark that has been set.
    fn set_marks(&self) -> BTreeMap<MarkPosition, u64> {
        let mut marks = BTreeMap::new();
        for mark in self.marks.iter().flatten() {
            let lifetime = marks.entry((mark.message, mark.index, usize::MAX)).or_default();
            *lifetime = u64::from(mark.lifetime).max(*lifetime);
        }
        marks
    }

    /// Marks the first `end` messages, if there is room and they are cached at all, as long as the next mark lasts.
    pub fn mark_if_spare(&mut self, end: usize, tools: &mut [Tool], rules: &PromptCacheRules) {
        let marks = self.set_marks();
        let next = marks.range((Some(end), 0, 0)..).next().map(|(_, seconds)| *seconds).or(rules.at_end);
        let shortest = marks.range(..(Some(end), 0, 0)).map(|(_, seconds)| *seconds).min();
        let found = next.and_then(|seconds| self.find_mark(end, tools, seconds));
        if let Some(mark) = found.filter(|_| !rules.is_automatic && marks.len() < rules.room_for_marks()) {
            let shortest = shortest.and_then(|seconds| seconds.try_into().ok()).unwrap_or(MarkSeconds::MAX);
            self.set_mark(tools, PlacedMark { lifetime: mark.lifetime.min(shortest), ..mark });
        }
    }

    /// Gives a history back its newest marks, as far as their number and order allow. Returns how many are left out.
    pub fn restore_stored_marks(&mut self, rules: &PromptCacheRules) -> usize {
        let mut marks = self.set_marks();
        let mut left_out = 0;
        for StoredMark { position, lifetime } in std::mem::take(&mut self.stored_marks).into_iter().rev() {
            let (message, place, within) = position;
            let seconds = lifetime_seconds(&lifetime).unwrap_or(0);
            let is_in_order = marks
                .iter()
                .all(|(other, lasts)| if *other < position { *lasts >= seconds } else { *lasts <= seconds });
            let part = message.and_then(|message| self.messages.get_mut(message)?.content.get_mut(place));
            match part {
                _ if marks.contains_key(&position) => {}
                Some(Part { kind, cache, .. }) if is_in_order && marks.len() < rules.room_for_marks() => {
                    *inner_parts(kind).get_mut(within).map_or(cache, |inner| &mut inner.cache) =
                        Some(lifetime);
                    marks.insert(position, seconds);
                }
                _ => left_out += 1,
            }
        }
        left_out
    }
}

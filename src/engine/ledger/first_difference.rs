//! Names the first difference between two requests.

use std::num::Wrapping;

use super::compare::Comparison;
use super::dependencies::{TOOLS_FROM_DATA, tool_key};
use super::entry::{Cause, Excerpt, Miss};
use super::shape::{RequestShape, SegmentOrigin, ShapeSegment};
use crate::runtime::wording::{list, quoted};

/// The characters of an excerpt on each side of the difference.
const CONTEXT: usize = 80;

impl Comparison<'_> {
    pub fn first_difference(&self) -> Miss {
        match &self.current.snapshot.prefix_break {
            Some((Cause::HistoryEdited, _)) if self.shares_history() => return self.history_difference(),
            Some((Cause::Tools, _)) if matches!(self.culprit(), Some(SegmentOrigin::Tool(_))) => {}
            Some((cause, reason)) => return Miss::new(*cause, reason),
            None => {}
        }
        let (current, earlier) = self.suffixes();
        let miss = match self.culprit() {
            Some(origin @ SegmentOrigin::Tool(name)) => {
                Miss { tool: Some(name.clone()), ..self.blame(origin, name, &tool_key(name), Cause::Tools) }
            }
            Some(origin @ SegmentOrigin::Block(name)) => {
                Miss { block: Some(name.clone()), ..self.blame(origin, name, name, Cause::Block) }
            }
            Some(SegmentOrigin::History(_)) => self.history_difference(),
            Some(SegmentOrigin::Replay) => Miss::new(
                Cause::Block,
                "what an earlier request added is not replayed, as when a state is lost",
            ),
            Some(SegmentOrigin::Other) | None => {
                Miss::new(Cause::Block, "an attachment, or text that the host added, changed")
            }
        };
        Miss { excerpt: excerpt(earlier.first(), current.first()), ..miss }
    }

    /// The segments of the current and the earlier request that follow their common prefix.
    fn suffixes(&self) -> (&[ShapeSegment], &[ShapeSegment]) {
        let (_, current) = self.current.segments().split_at(self.common.current);
        let (_, earlier) = self.earlier.segments().split_at(self.common.earlier);
        (current, earlier)
    }

    /// The segment that appeared or vanished at the difference. The other segment there has only been displaced.
    fn culprit(&self) -> Option<&SegmentOrigin> {
        let (current, earlier) = self.suffixes();
        let (Some(new), Some(old)) = (current.first(), earlier.first()) else {
            return earlier.first().map(|old| &old.origin);
        };
        let is_in = |segment: &ShapeSegment, segments: &[ShapeSegment]| {
            segments.iter().any(|other| {
                other.content == segment.content || segment.is_named() && other.origin == segment.origin
            })
        };
        let has_come = match (new.is_tool(), old.is_tool()) {
            (true, false) => true,
            (false, true) => false,
            _ if old.origin == SegmentOrigin::Replay || new.is_history() => false,
            _ => !is_in(new, earlier) && (is_in(old, current) || new.is_named() && old.is_named()),
        };
        Some(if has_come { &new.origin } else { &old.origin })
    }

    /// Explains the difference in a block or a tool, whose dependencies are under `key`.
    fn blame(&self, origin: &SegmentOrigin, name: &str, key: &str, cause: Cause) -> Miss {
        let current = self.current.shape();
        let earlier = self.earlier.shape();
        let contents_in = |shape: &RequestShape| -> Vec<_> {
            let own = shape.segments.iter().filter(|segment| segment.origin == *origin);
            own.map(|segment| segment.content).collect()
        };
        let new = contents_in(current);
        let old = contents_in(earlier);
        let verb = match (old.is_empty(), new.is_empty()) {
            (true, _) => "appeared",
            (_, true) => "is gone",
            _ if new == old => "moved",
            _ => "changed",
        };
        let new_deps = current.dependencies.get(key);
        let old_deps = earlier.dependencies.get(key);
        let from_data =
            current.dependencies.get(TOOLS_FROM_DATA).filter(|_| cause == Cause::Tools && new_deps.is_none());
        let deps = from_data.or(new_deps).or(old_deps).cloned().unwrap_or_default();
        let differs = |name: &&String| current.values.get(*name) != earlier.values.get(*name);
        let mut values: Vec<_> =
            deps.gates.iter().filter(differs).filter(|_| new.len() != old.len()).cloned().collect();
        if values.is_empty() && (new != old || from_data.is_some()) {
            values.extend(deps.reads.iter().filter(differs).cloned());
        }
        let is_reworded = new_deps.map(|deps| deps.wording) != old_deps.map(|deps| deps.wording);
        let what = format!("{}{} {verb}", if cause == Cause::Tools { "the tool " } else { "" }, quoted(name));
        if self.is_reloaded() && (values.is_empty() || is_reworded) {
            return Miss::new(Cause::Reload, format!("{what} in a reload"));
        }
        match values.as_slice() {
            [] if verb == "moved" => Miss::new(cause, format!("{what} from where it had been sent")),
            [] if cause == Cause::Block => {
                Miss::new(cause, format!("{what} though its values did not, as when it is cut to fit"))
            }
            [] => Miss::new(cause, what),
            _ => {
                Miss { values: values.clone(), ..Miss::new(cause, format!("{what} with {}", list(&values))) }
            }
        }
    }

    fn history_difference(&self) -> Miss {
        let pairs = self.current.shape().history().zip(self.earlier.shape().history());
        let same = pairs.take_while(|(new, old)| new.content == old.content).count();
        let current: Vec<_> = self.current.shape().history().skip(same).collect();
        let earlier: Vec<_> = self.earlier.shape().history().skip(same).collect();
        if let kept @ 1.. = overlap(&earlier, &current) {
            let message = format!("the history lost {} of its earlier messages", earlier.len() - kept);
            return Miss::new(Cause::HistoryTrimmed, message);
        }
        let is_moved_on =
            earlier.first().is_some_and(|old| current.iter().any(|new| new.content == old.content));
        let message = match current.first().map(|segment| &segment.origin) {
            Some(SegmentOrigin::History(index)) if is_moved_on => {
                format!("message {index} of the history was put in among those that had been sent")
            }
            Some(SegmentOrigin::History(index)) => {
                format!("message {index} of the history is not as it was sent")
            }
            _ => "the history ends earlier than it did".to_owned(),
        };
        let or_reload = if self.is_reloaded() { ", or a reload renders it differently" } else { "" };
        Miss::new(Cause::HistoryEdited, message + or_reload)
    }

    fn is_reloaded(&self) -> bool {
        self.current.snapshot.plan != self.earlier.snapshot.plan
    }
}

/// The most segments that both end `earlier` and start `current`. Two rolling hashes try every length in one pass.
fn overlap(earlier: &[&ShapeSegment], current: &[&ShapeSegment]) -> usize {
    const BASE: Wrapping<u64> = Wrapping(0x9e37_79b9_7f4a_7c15);
    let mut start = Wrapping(0);
    let mut end = Wrapping(0);
    let mut power = Wrapping(1);
    let mut longest = 0;
    for (length, (first, last)) in (1..).zip(current.iter().zip(earlier.iter().rev())) {
        start = start * BASE + Wrapping(first.content);
        end += Wrapping(last.content) * power;
        power *= BASE;
        if start == end {
            longest = length;
        }
    }
    longest
}

fn excerpt(old: Option<&ShapeSegment>, new: Option<&ShapeSegment>) -> Option<Excerpt> {
    let old = old?.text.as_ref()?;
    let new = new?.text.as_ref()?;
    let same = old.chars().zip(new.chars()).take_while(|(old, new)| old == new).count();
    let start = same.saturating_sub(CONTEXT);
    let around = |text: &str| text.chars().skip(start).take(same - start + CONTEXT).collect();
    Some(Excerpt { before: around(old), after: around(new) })
}

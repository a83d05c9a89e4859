//! Names the first difference between two requests.

use std::num::Wrapping;

use super::compare::Comparison;
use super::entry::{Cause, Excerpt, Miss};
use super::makeup::{TOOLS_FROM_DATA, tool_key};
use super::shape::{Piece, Shape, Source};
use crate::runtime::suggest::{list, quoted};

/// The characters of an excerpt on each side of the difference.
const CONTEXT: usize = 80;

impl Comparison<'_> {
    pub fn first_difference(&self) -> Miss {
        match &self.this.request.broke {
            Some((Cause::HistoryEdited, _)) if self.shares_history() => return self.history_difference(),
            Some((Cause::Tools, _)) if matches!(self.culprit(), Some(Source::Tool(_))) => {}
            Some((cause, reason)) => return Miss::new(*cause, reason),
            None => {}
        }
        let (this, earlier) = self.rests();
        let (new, old) = (this.first(), earlier.first());
        let miss = match self.culprit() {
            Some(source @ Source::Tool(name)) => {
                Miss { tool: Some(name.clone()), ..self.named(source, name, &tool_key(name), Cause::Tools) }
            }
            Some(source @ Source::Block(name)) => {
                Miss { block: Some(name.clone()), ..self.named(source, name, name, Cause::Block) }
            }
            Some(Source::History(_)) => self.history_difference(),
            Some(Source::Replay) => Miss::new(
                Cause::Block,
                "what an earlier request added is not replayed, as when a state is lost",
            ),
            Some(Source::Other) | None => {
                Miss::new(Cause::Block, "an attachment, or text that the host added, changed")
            }
        };
        Miss { excerpt: excerpt(old, new), ..miss }
    }

    /// The pieces of this request, and of the earlier, from the first that differs.
    fn rests(&self) -> (&[Piece], &[Piece]) {
        let this = self.this.shape().pieces.get(self.common.this..).unwrap_or_default();
        (this, self.earlier.shape().pieces.get(self.common.earlier..).unwrap_or_default())
    }

    /// Of the two pieces at the difference, the one that came or went. The other has only been moved by that.
    fn culprit(&self) -> Option<&Source> {
        let (this, earlier) = self.rests();
        let (Some(new), Some(old)) = (this.first(), earlier.first()) else {
            return earlier.first().map(|old| &old.of);
        };
        let is_tool = |piece: &Piece| matches!(piece.of, Source::Tool(_));
        let is_in = |piece: &Piece, pieces: &[Piece]| {
            pieces
                .iter()
                .any(|other| other.content == piece.content || piece.is_named() && other.of == piece.of)
        };
        let has_come = match (is_tool(new), is_tool(old)) {
            (true, false) => true,
            (false, true) => false,
            _ if old.of == Source::Replay || new.is_history() => false,
            _ => !is_in(new, earlier) && (is_in(old, this) || new.is_named() && old.is_named()),
        };
        Some(if has_come { &new.of } else { &old.of })
    }

    fn named(&self, source: &Source, name: &str, key: &str, cause: Cause) -> Miss {
        let (this, earlier) = (self.this.shape(), self.earlier.shape());
        let own = |shape: &Shape| -> Vec<_> {
            shape.pieces.iter().filter(|piece| piece.of == *source).map(|piece| piece.content).collect()
        };
        let (new, old) = (own(this), own(earlier));
        let verb = match (old.is_empty(), new.is_empty()) {
            (true, _) => "appeared",
            (_, true) => "is gone",
            _ if new == old => "moved",
            _ => "changed",
        };
        let makeups = [this, earlier].map(|shape| shape.makeups.get(key));
        let from_data =
            this.makeups.get(TOOLS_FROM_DATA).filter(|_| cause == Cause::Tools && makeups[0].is_none());
        let makeup = from_data.or(makeups[0]).or(makeups[1]).cloned().unwrap_or_default();
        let differs = |name: &&String| this.values.get(*name) != earlier.values.get(*name);
        let mut values: Vec<_> =
            makeup.gates.iter().filter(differs).filter(|_| new.len() != old.len()).cloned().collect();
        if values.is_empty() && (new != old || from_data.is_some()) {
            values.extend(makeup.reads.iter().filter(differs).cloned());
        }
        let [wording, earlier_wording] = makeups.map(|makeup| makeup.map(|makeup| makeup.wording));
        let what = format!("{}{} {verb}", if cause == Cause::Tools { "the tool " } else { "" }, quoted(name));
        if self.is_reloaded() && (values.is_empty() || wording != earlier_wording) {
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
        let [this, earlier] = [self.this, self.earlier]
            .map(|past| past.shape().pieces.iter().filter(|piece| piece.is_history()).collect::<Vec<_>>());
        let same = this.iter().zip(&earlier).take_while(|(new, old)| new.content == old.content).count();
        let (this, earlier) = (this.get(same..).unwrap_or_default(), earlier.get(same..).unwrap_or_default());
        if let kept @ 1.. = overlap(earlier, this) {
            let message = format!("the history lost {} of its earlier messages", earlier.len() - kept);
            return Miss::new(Cause::HistoryTrimmed, message);
        }
        let is_moved_on =
            earlier.first().is_some_and(|old| this.iter().any(|new| new.content == old.content));
        let message = match this.first().map(|piece| &piece.of) {
            Some(Source::History(index)) if is_moved_on => {
                format!("message {index} of the history was put in among those that had been sent")
            }
            Some(Source::History(index)) => format!("message {index} of the history is not as it was sent"),
            _ => "the history ends earlier than it did".to_owned(),
        };
        let or_reload = if self.is_reloaded() { ", or a reload renders it differently" } else { "" };
        Miss::new(Cause::HistoryEdited, message + or_reload)
    }

    fn is_reloaded(&self) -> bool {
        self.this.request.plan != self.earlier.request.plan
    }
}

/// The most pieces that both end `earlier` and start `this`. Two rolling hashes try every length in one pass.
fn overlap(earlier: &[&Piece], this: &[&Piece]) -> usize {
    const BASE: Wrapping<u64> = Wrapping(0x9e37_79b9_7f4a_7c15);
    let (mut start, mut end, mut power, mut longest) = (Wrapping(0), Wrapping(0), Wrapping(1), 0);
    for (length, (first, last)) in (1..).zip(this.iter().zip(earlier.iter().rev())) {
        start = start * BASE + Wrapping(first.content);
        end += Wrapping(last.content) * power;
        power *= BASE;
        if start == end {
            longest = length;
        }
    }
    longest
}

fn excerpt(old: Option<&Piece>, new: Option<&Piece>) -> Option<Excerpt> {
    let (old, new) = (old?.text.as_ref()?, new?.text.as_ref()?);
    let same = old.chars().zip(new.chars()).take_while(|(old, new)| old == new).count();
    let start = same.saturating_sub(CONTEXT);
    let around = |text: &str| text.chars().skip(start).take(same - start + CONTEXT).collect();
    Some(Excerpt { before: around(old), after: around(new) })
}

//! A history as one request sends it, and what follows from that: its reports, and the provider's share of clearing.

use std::ops::Range;

use serde_json::Value as Json;

use super::{HistoryReplay, Trim};
use crate::runtime::conversation::{CallCuts, Clearing};
use crate::runtime::edits::{Edit, EditKind};
use crate::runtime::providers::ContextEdit;

pub(in crate::runtime::assemble) struct SentHistory<'t, 'a> {
    pub replay: &'t HistoryReplay<'a>,
    /// The messages that are in the request, in order.
    pub kept: Vec<Range<usize>>,
    pub cuts: CallCuts,
    /// The number of messages that a summary in the request stands for.
    pub summarized: usize,
}

impl<'t, 'a> SentHistory<'t, 'a> {
    pub fn of(replay: &'t HistoryReplay<'a>, trim: &Trim) -> Self {
        SentHistory {
            replay,
            kept: trim.kept().collect(),
            cuts: trim.cuts.clone(),
            summarized: trim.summarized,
        }
    }

    /// The number of the messages before `end` that are not sent.
    pub fn missing_before(&self, end: usize) -> usize {
        end - self.kept.iter().map(|range| range.end.min(end).saturating_sub(range.start)).sum::<usize>()
    }

    /// The numbers of the calls that are sent.
    fn calls(&self) -> impl Iterator<Item = usize> {
        let outline = &self.replay.outline;
        self.kept.iter().flat_map(|range| outline.calls_before(range.start)..outline.calls_before(range.end))
    }

    /// The edits that belong to no one message.
    pub fn edits(&self) -> impl Iterator<Item = Edit> {
        let summarized = self.missing_before(self.summarized);
        let is_delegated = |number: &usize| self.cuts.delegated.get(*number) > self.cuts.cleared.get(*number);
        let all = [
            (EditKind::Summarized, summarized, "old messages gave way to a summary"),
            (
                EditKind::Dropped,
                self.missing_before(self.replay.len()) - summarized,
                "old messages are left out to fit",
            ),
            (
                EditKind::Cleared,
                self.calls().filter(is_delegated).count(),
                "the provider is asked to clear old results",
            ),
        ];
        let history = self.replay.name;
        let edit = move |(kind, count, why)| Edit {
            history: Some(history.to_owned()),
            count,
            ..Edit::new(kind, Some(why))
        };
        all.into_iter().filter(|(_, count, _)| *count > 0).map(edit)
    }

    /// The first message that the next clearing would change, if `cuts` have cleared anything before it.
    pub fn cleared_edge(&self, cuts: &CallCuts) -> Option<usize> {
        let (outline, rules) = (&self.replay.outline, &self.replay.spec.rules);
        let next = outline.next_to_clear(rules, |number| cuts.clearing(number));
        let has_cleared = self
            .calls()
            .take_while(|number| *number < next)
            .any(|number| cuts.clearing(number) != Clearing::Nothing);
        Some(outline.step_of_call(next).filter(|_| has_cleared)?.messages.start)
    }

    /// The edge that the last request cached, if this one has moved it. With no state, that is taken to be the request
    /// before the newest step.
    pub fn earlier_edge(&self) -> Option<usize> {
        let replay = self.replay;
        let edge = match replay.job.conversation {
            Some(last) if last.consumed(replay.number) == replay.len() => replay.state()?.earlier_edge,
            Some(_) => self.cleared_edge(&replay.state()?.cuts),
            None => {
                let cleared = replay.outline.clearable_a_step_ago(&replay.spec.rules);
                self.cleared_edge(&CallCuts { cleared, ..CallCuts::default() })
            }
        };
        edge.filter(|_| edge != self.cleared_edge(&self.cuts))
    }

    /// The `context_management` that has the provider clear, if that is its job.
    pub fn context_management(&self) -> Option<Json> {
        let (outline, rules) = (&self.replay.outline, &self.replay.spec.rules);
        if self.cuts.delegated.end() == 0 && !self.replay.delegates_clearing() {
            return None;
        }
        let tools_with = |clearing| {
            let calls = outline.calls.iter().filter(move |call| call.eventual_clearing(rules) == clearing);
            calls.map(|call| call.name.as_str())
        };
        let whole = self.calls().filter(|number| *number >= self.cuts.delegated.end()).count();
        let least =
            rules.clears.iter().map(|rule| rule.keep).min().filter(|_| self.cuts.delegated.end() == 0);
        let before_edge = outline.calls.iter().enumerate().take(self.cuts.delegated.end());
        let kept = before_edge.filter(|(number, _)| self.cuts.delegated.get(*number) == Clearing::Nothing);
        let edit = ContextEdit {
            keep: whole.max(least.unwrap_or(0)),
            spared_tools: tools_with(Clearing::Nothing)
                .chain(kept.map(|(_, call)| call.name.as_str()))
                .chain(rules.pins.iter().map(String::as_str))
                .collect(),
            tools_losing_arguments: tools_with(Clearing::ResultAndArguments).collect(),
        };
        Some(edit.to_json())
    }
}

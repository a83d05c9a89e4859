//! Decides whether a replayed request broke the prefix, and why.

use crate::engine::ledger::{Cause, SimulatedCall};
use crate::runtime::assembly::Assembly;
use crate::runtime::conversation::PrefixReport;
use crate::runtime::edits::EditKind;

/// What an assembly says about its own prefix.
pub(super) struct PrefixFacts {
    /// Only a conversation with a state has this.
    report: Option<PrefixReport>,
    cleared_calls: usize,
    dropped_messages: usize,
}

impl PrefixFacts {
    pub fn of(assembly: &Assembly) -> PrefixFacts {
        let cleared = assembly.edits.iter().filter(|edit| edit.kind == EditKind::Cleared);
        PrefixFacts {
            report: assembly.prefix.clone(),
            cleared_calls: cleared.map(|edit| edit.count).sum(),
            dropped_messages: assembly.budget.as_ref().map_or(0, |budget| budget.dropped_messages),
        }
    }

    /// The cause of the break since the `last` request, if there is one, and the same in words.
    pub fn break_since(&self, last: &PrefixFacts, call: SimulatedCall) -> Option<(Cause, String)> {
        if let Some(report) = &self.report {
            let (cause, message) = call.prefix_break?;
            return Some((cause, report.reason.clone().unwrap_or(message)));
        }
        // With no state, the ledger takes our own cuts for the host's edits, so it is asked last.
        if self.dropped_messages != last.dropped_messages {
            return Some((Cause::Budget, "the budget dropped old messages".to_owned()));
        }
        if self.cleared_calls > last.cleared_calls {
            return Some((Cause::Clearing, "old results were cleared".to_owned()));
        }
        let miss = call.entry.miss?;
        matches!(miss.cause, Cause::Block | Cause::Tools | Cause::HistoryEdited | Cause::HistoryTrimmed)
            .then_some((miss.cause, miss.message))
    }
}

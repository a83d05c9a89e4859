//! Corrects the estimate of tokens by what the provider counted in a conversation's last request.

use super::AssemblyJob;
use super::history::HistoryReplay;
use crate::plan::{Counter, Unit};
use crate::runtime::conversation::{CallCuts, RequestEstimate};
use crate::runtime::error::Error;

/// The most that a usage may differ from the estimate. Beyond that it is of something else, such as a server's tools.
const MAX_FACTOR: u64 = 4;

/// The ratio of the provider's tokens to estimated tokens.
#[derive(Clone, Copy)]
pub(super) struct UsageScale {
    counted: u64,
    estimated: u64,
}

impl AssemblyJob<'_> {
    /// Whether the budget is in estimated tokens.
    pub(super) fn estimates_budget(self) -> bool {
        self.prompt.counter == Counter::Estimate
            && self.prompt.budget.is_some_and(|budget| budget.unit == Unit::Tokens)
    }
}

impl UsageScale {
    const ONE: UsageScale = UsageScale { counted: 1, estimated: 1 };

    pub fn of(job: AssemblyJob<'_>, histories: &[&HistoryReplay<'_>]) -> Result<UsageScale, Error> {
        // A provider does not count the messages before its own summary.
        let is_comparable =
            job.estimates_budget() && histories.iter().all(|replay| replay.outline.compaction.is_none());
        let last = job.conversation.filter(|last| is_comparable && last.model == job.model_identity());
        let Some((last, RequestEstimate { tokens: tokens @ 1.., corrected, .. })) =
            last.and_then(|last| Some((last, last.estimate.as_ref()?)))
        else {
            return Ok(UsageScale::ONE);
        };
        let estimated = u64::from(*tokens);
        let counted = job.recorded_tokens.unwrap_or((*corrected).into());
        let counted = counted.clamp(estimated.div_ceil(MAX_FACTOR), estimated * MAX_FACTOR);
        if counted >= estimated {
            return Ok(UsageScale { counted, estimated });
        }
        // New text may be of another kind, on which the estimate is not as far off. So it counts in full.
        let mut new = 0;
        for replay in histories {
            for index in last.consumed(replay.number)..replay.len() {
                new += replay.message_size(index, &CallCuts::default(), Unit::Tokens)? as u64;
            }
        }
        Ok(UsageScale { counted: counted + new, estimated: estimated + new })
    }

    pub fn corrected(self, estimate: usize) -> usize {
        let tokens = (estimate as u128 * u128::from(self.counted)).div_ceil(self.estimated.into());
        tokens.try_into().unwrap_or(usize::MAX)
    }

    /// The greatest estimate that is corrected to no more than `tokens`.
    pub fn uncorrected(self, tokens: usize) -> usize {
        (tokens as u128 * u128::from(self.estimated) / u128::from(self.counted))
            .try_into()
            .unwrap_or(usize::MAX)
    }
}

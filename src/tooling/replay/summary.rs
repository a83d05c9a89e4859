//! The text that stands in for each of a model's summaries.

use super::Replay;
use crate::engine::AssembleOptions;
use crate::plan::{Limit, Unit};
use crate::runtime::error::Error;

/// One token, by the estimate and in the common encodings.
const WORD: &str = "word ";
/// The size of a thorough handover.
const HANDOVER_TOKENS: usize = 2_000;
/// A stand-in takes at most one part in so many of the history's room. A summary is refused at one in two.
const ROOM_PARTS: usize = 10;

pub(super) struct SummaryStandIn {
    pub text: String,
    pub tokens: usize,
}

impl Replay {
    pub(super) async fn summary_stand_in(&self) -> Result<SummaryStandIn, Error> {
        let fitting = match self.history_room().await? {
            Some(Limit { unit: Unit::Tokens, most }) => most / ROOM_PARTS,
            Some(Limit { most, .. }) => most / ROOM_PARTS / WORD.len(),
            None => 0,
        };
        let tokens = self.summary_tokens.unwrap_or(fitting.clamp(1, HANDOVER_TOKENS));
        Ok(SummaryStandIn { text: WORD.repeat(tokens).trim_end().to_owned(), tokens })
    }

    /// The part of the budget that the prompt leaves free when its history is empty.
    async fn history_room(&self) -> Result<Option<Limit>, Error> {
        let budget = self.engine.program().prompt(&self.prompt)?.budget;
        let Some((budget, first)) = budget.zip(self.exchanges.first()) else { return Ok(None) };
        // A prompt may need a message to assemble at all. Any other error is reported by the requests themselves.
        let bare = self.assemble(first, &[], AssembleOptions::default()).await.ok();
        let used = bare.and_then(|assembly| assembly.budget).map_or(0, |report| report.used);
        Ok(Some(Limit { most: budget.most.saturating_sub(used), ..budget }))
    }
}

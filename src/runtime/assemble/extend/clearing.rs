//! Decides when a conversation clears the results that its rules allow.
//!
//! Clearing saves reading those results at each later request, and costs writing all that follows them to the cache
//! again. How long a conversation will last is unknown, so this is the ski rental problem, and has its solution: wait
//! until the waiting has cost as much as the clearing would.

use super::super::history::HistoryReplay;
use super::super::measure::media_tokens;
use super::append::ExtendedRequest;
use super::marks::moving_marks;
use crate::runtime::conversation::{CallCuts, Transcript};
use crate::runtime::error::Error;
use crate::runtime::message::TokenCountable;
use crate::runtime::template::ValueExt;
use crate::runtime::time::parse_timestamp;

/// The bytes of text that weigh as much as one token of media.
const TOKEN_BYTES: usize = 4;

pub(super) struct DueClearing {
    /// The new cuts of the last history.
    pub cuts: CallCuts,
    pub why: &'static str,
}

/// The bytes that the model reads of a message. They stand in for tokens, as only a ratio is needed.
fn weight(replay: &HistoryReplay<'_>, index: usize, cuts: &CallCuts) -> Result<usize, Error> {
    let mut bytes = 0;
    for message in &replay.prepared(index, &|number| cuts.read(number))?.messages {
        message.for_each_counted(&mut |counted| match counted {
            TokenCountable::Text(text) => bytes += text.len(),
            TokenCountable::Media(media) => bytes += TOKEN_BYTES * media_tokens(media),
        });
    }
    Ok(bytes)
}

impl ExtendedRequest<'_, '_, '_> {
    /// The clearing to make now, if any. Otherwise this request's cost of not clearing goes into the state.
    pub fn due_clearing(
        &mut self,
        last: &Transcript,
        is_over_budget: bool,
    ) -> Result<Option<DueClearing>, Error> {
        let job = self.fresh.job;
        let Some((replay, state)) = self.fresh.histories.last().zip(self.transcript.histories.last()) else {
            return Ok(None);
        };
        // A retry must give the same bytes, however late it comes.
        let consumed = last.consumed(replay.number);
        if replay.spec.rules.clears.is_empty() || replay.len() == consumed && !is_over_budget {
            return Ok(None);
        }
        let cuts = state.cuts.with(&replay.clearable(is_over_budget));
        let outline = &replay.outline;
        let first = (0..outline.calls.len()).find(|number| {
            cuts.sent(*number) != state.cuts.sent(*number) || cuts.read(*number) != state.cuts.read(*number)
        });
        let Some(edge) =
            first.and_then(|number| outline.step_of_call(number)).map(|step| step.messages.start)
        else {
            return Ok(None);
        };
        let mut saved = 0;
        let mut rewritten = 0;
        for index in self.transcript.kept(replay.number).flat_map(|range| range.start.max(edge)..range.end) {
            let after = weight(replay, index, &cuts)?;
            saved += weight(replay, index, &state.cuts)?.saturating_sub(after);
            rewritten += if index < consumed { after } else { 0 };
        }

        let rules = job.cache_rules();
        let (after_history, at_end) = moving_marks(&self.fresh.fitted.pieces);
        let retention = rules.retention(after_history.max(at_end));
        let times = last
            .sent_at
            .as_deref()
            .and_then(parse_timestamp)
            .zip(job.now.text().and_then(|now| parse_timestamp(&now)));
        let is_cold =
            times.is_some_and(|(then, now)| now.duration_since(then).as_secs_f64() > retention as f64);
        let reread_bytes = state.reread_bytes.saturating_add(saved.try_into().unwrap_or(u32::MAX));
        let price = job.model().map(|model| model.price).unwrap_or_default();
        let why = match () {
            () if is_over_budget => "the budget requires it",
            () if saved == 0 => return Ok(None),
            () if is_cold => "the provider's cache has expired anyway",
            () if f64::from(reread_bytes) >= rules.rewrite_cost(price, retention) * rewritten as f64 => {
                "reading them has cost as much as caching the rest again"
            }
            () => {
                if let Some(state) = self.transcript.histories.last_mut() {
                    state.reread_bytes = reread_bytes;
                }
                return Ok(None);
            }
        };
        Ok(Some(DueClearing { cuts, why }))
    }
}

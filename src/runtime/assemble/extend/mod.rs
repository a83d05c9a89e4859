//! Makes a request extend the previous request of its conversation, so that the provider's prompt cache hits.
//!
//! Invariant: unless a break is reported, a request begins with the whole previous request, cache marks aside.
//!
//! The prompt is first assembled as if there were no conversation. That fresh request is sent when the conversation
//! starts or its prefix breaks. Otherwise it only supplies the current content: `units` splits it, `updates` finds
//! what the model has not been sent, and `append` adds that to the previous request, which `record` has kept.
//! `clearing` decides when old results go, which edits the previous request in place. `tools` appends changed tools.

mod append;
mod clearing;
mod marks;
mod record;
mod tools;
mod units;
mod updates;

use super::budget::{FittedPrompt, HistoryFit};
use super::build::Draft;
use super::delimiters::CheckedState;
use super::history::{HistoryPiece, HistoryReplay, Trim};
use super::layout::LayoutPiece;
use super::measure::tool_size;
use super::{AssemblyJob, AssemblyStop, SummaryRequest, SummarySlot};
use crate::plan::Speaker;
use crate::runtime::conversation::{
    AddedMessage, BreakCause, Fingerprint, HistoryState, PrefixReport, PrefixStatus, RequestEstimate,
    SentBlock, Transcript, TranscriptEntry,
};
use crate::runtime::error::Error;
use crate::runtime::message::Message;
use crate::runtime::providers::SystemUpdates;
use append::ExtendedRequest;
use tools::ToolHistory;
use units::{OwnMessage, UpdateUnit};

/// The reason why a request cannot extend the previous request.
enum ExtendError {
    PrefixBreak(BreakCause, String),
    Failed(Error),
}

impl From<Error> for ExtendError {
    fn from(error: Error) -> ExtendError {
        ExtendError::Failed(error)
    }
}

fn newly_protected(what: &str) -> ExtendError {
    let reason = format!("{what} holds a delimiter that was not escaped when it was sent");
    ExtendError::PrefixBreak(BreakCause::Delimiter, reason)
}

type ExtendResult<T> = Result<T, ExtendError>;

/// The prompt as it would be sent with no conversation.
struct FreshRequest<'f, 't, 'a> {
    job: AssemblyJob<'a>,
    fitted: &'f FittedPrompt<'t, 'a>,
    histories: &'f [&'t HistoryReplay<'a>],
    own: Vec<OwnMessage<'f, 't, 'a>>,
    units: Vec<UpdateUnit<'f, 't, 'a>>,
    system_updates: SystemUpdates,
}

/// Writes the conversation's next request into `draft`, and returns the new state, without its frozen blocks.
pub(super) fn advance<'a>(
    job: AssemblyJob<'a>,
    fitted: &FittedPrompt<'_, 'a>,
    last: &CheckedState<'_>,
    draft: &mut Draft,
) -> Result<Transcript, AssemblyStop> {
    let fresh = FreshRequest::new(job, fitted)?;
    let started = PrefixReport::new(PrefixStatus::Started, Vec::new());
    let extended = (!last.transcript.is_new()).then(|| fresh.extend(last, draft));
    let ((mut transcript, size), report) = match extended {
        Some(Ok(extended)) => extended,
        Some(Err(ExtendError::Failed(error))) => return Err(error.into()),
        Some(Err(ExtendError::PrefixBreak(cause, reason))) => {
            let outgrown = (cause == BreakCause::Budget).then_some(&*last.transcript);
            (fresh.start(outgrown, draft)?, started.broken(cause, reason))
        }
        None => (fresh.start(None, draft)?, started),
    };
    if let Some(reason) = &report.reason {
        draft.assembly.warnings.push(format!("the conversation's prefix broke: {reason}"));
    }
    draft.assembly.prefix = Some(report);
    if let Some(state) = transcript.histories.last_mut() {
        state.earlier_edge = draft.earlier_edge;
    }
    transcript.set_guarded_by(&job.program.plan.delimiters);
    let may_clear = fresh.histories.iter().any(|replay| !replay.spec.rules.clears.is_empty());
    transcript.sent_at = may_clear.then(|| job.now.to_string());
    transcript.estimate = fitted.budget.zip(size).filter(|_| job.estimates_budget()).map(|(budget, size)| {
        let [tokens, corrected] =
            [size, budget.scale.corrected(size)].map(|size| size.try_into().unwrap_or(u32::MAX));
        RequestEstimate {
            request: Fingerprint::of(&(&transcript.model, &transcript.tools, &transcript.entries)),
            tokens,
            corrected,
        }
    });
    Ok(transcript)
}

/// A request's state, and its size before any correction if there is a budget.
type RecordedState = (Transcript, Option<usize>);

impl<'f, 't, 'a> FreshRequest<'f, 't, 'a> {
    fn new(job: AssemblyJob<'a>, fitted: &'f FittedPrompt<'t, 'a>) -> Result<Self, Error> {
        let own = units::own_messages(&fitted.pieces);
        if own.last().is_some_and(|last| last.is_tail && last.role == Speaker::Assistant) {
            let message = "a prompt that ends with an `assistant` message cannot be used with a conversation state, \
                           as the answer continues that message";
            return Err(Error::data(message));
        }
        let units = own.iter().enumerate().flat_map(|(index, own)| own.units(index)).collect();
        let system_updates = job.profile().system_updates();
        Ok(FreshRequest { job, fitted, histories: &fitted.histories, own, units, system_updates })
    }

    fn sent_blocks(&self) -> Vec<SentBlock> {
        self.units.iter().map(|unit| unit.sent.clone()).collect()
    }

    /// Whether a message's `when` reads the history, as that of a message which resumes a turn does.
    fn depends_on_history(&self, own: &OwnMessage<'_, '_, '_>) -> bool {
        let reads = |id| self.job.program.template(id).into_iter().flat_map(|template| &template.reads);
        let history: Vec<_> =
            self.histories.last().into_iter().flat_map(|history| reads(history.spec.messages)).collect();
        let inside = own.pieces.iter().filter_map(LayoutPiece::instance);
        let conditions = inside.chain([own.instance]).filter_map(|instance| instance.section.when);
        conditions.flat_map(reads).any(|name| history.contains(&name))
    }

    /// Writes the fresh request, as the conversation's first. `outgrown` is the last request, if only the budget
    /// keeps this one from extending it.
    fn start(&self, outgrown: Option<&Transcript>, draft: &mut Draft) -> Result<RecordedState, AssemblyStop> {
        let trims = match self.fitted.trims(self.job, outgrown.is_some())? {
            HistoryFit::Trims(trims, warning) => {
                draft.assembly.warnings.extend(warning);
                trims
            }
            HistoryFit::NeedsSummary(need) => {
                let mut tools = draft.assembly.tools.clone();
                let sent = outgrown
                    .and_then(|last| ExtendedRequest::part_to_summarize(self, last, &need, &mut tools));
                return Err(AssemblyStop::NeedsSummary(Box::new(SummaryRequest::new(
                    self.job,
                    self.fitted,
                    need,
                    tools,
                    sent,
                )?)));
            }
        };
        let writer = draft.write(&self.fitted.pieces, &trims)?;
        let mut transcript = self.record(&trims)?;
        tools::record_first(self.job, &mut transcript, &draft.assembly.tools);
        transcript.has_stale_thinking = writer.messages.iter().any(Message::has_signed_thinking);
        marks::record(&mut transcript, &self.fitted.pieces, &writer.marks);
        Ok((transcript, self.job.finish_fresh(self.fitted, &trims, writer, draft)?))
    }

    /// Records the fresh request's messages.
    fn record(&self, trims: &[Trim]) -> Result<Transcript, Error> {
        let is_leading = |own: &&OwnMessage<'_, '_, '_>| own.role == Speaker::System && !own.is_tail;
        let leading = self.own.iter().take_while(is_leading).count();
        let leading_blocks =
            self.units.iter().filter(|unit| unit.message < leading).map(|unit| unit.sent.clone());
        let state = |(replay, trim): (&&HistoryReplay<'_>, &Trim)| HistoryState {
            cuts: trim.cuts.clone(),
            summary: replay.summary().cloned(),
            is_summary_sent: trim.summarized > 0,
            ..HistoryState::default()
        };
        let mut transcript = Transcript {
            model: self.job.model_identity(),
            sent_blocks: self.sent_blocks(),
            leading_blocks: Some(leading_blocks.collect()),
            histories: self.histories.iter().zip(trims).map(state).collect(),
            ..Transcript::default()
        };
        let last_example =
            self.own.iter().rposition(|own| own.role == Speaker::Assistant && !own.is_durable());
        let mut own = self.own.iter().enumerate();
        for piece in &self.fitted.pieces {
            if let LayoutPiece::Open(..) = piece
                && let Some((index, own)) = own.next()
            {
                let is_example = !own.is_durable() && last_example.is_some_and(|last| index <= last);
                let added = record::added(self.job, own.role, own.pieces);
                transcript.entries.push(TranscriptEntry::Added(AddedMessage { is_example, ..added }));
            } else if let LayoutPiece::History(replay) = piece {
                for piece in trims.get(replay.number).into_iter().flat_map(|trim| &trim.pieces) {
                    match piece {
                        HistoryPiece::Messages(range) => {
                            transcript.add_range(replay, range.clone(), false)?
                        }
                        HistoryPiece::StandIn(message, level) => {
                            transcript.add_stand_in(self.job, message, *level)
                        }
                    }
                }
            }
        }
        Ok(transcript)
    }

    /// Checks that nothing has changed which no update can stand for.
    fn check_unchanged(&self, last: &CheckedState<'_>) -> ExtendResult<()> {
        let transcript = &last.transcript;
        let model = self.job.model_identity();
        let has_lost_summary = |replay: &&&HistoryReplay<'_>| {
            replay.state().is_some_and(|state| state.is_summary_sent) && replay.summary().is_none()
        };
        let (cause, reason) = if matches!(self.job.summary, SummarySlot::Given(..)) {
            (BreakCause::Summary, "a summary replaced the start of the history".to_owned())
        } else if last.has_sent_new_delimiter {
            return Err(newly_protected("text that the prompt added"));
        } else if transcript.model != model {
            (BreakCause::Model, format!("the model was `{}`, and is `{model}`", transcript.model))
        } else if let Some(replay) = self.histories.iter().find(has_lost_summary) {
            (
                BreakCause::History,
                format!("the messages of `{}` that were summarized have changed", replay.name),
            )
        } else {
            return Ok(());
        };
        Err(ExtendError::PrefixBreak(cause, reason))
    }

    /// Writes the request that extends the last, or that differs from it only by clearing. Changes nothing unless it
    /// succeeds.
    fn extend(
        &self,
        last: &CheckedState<'_>,
        draft: &mut Draft,
    ) -> ExtendResult<(RecordedState, PrefixReport)> {
        self.check_unchanged(last)?;
        let last = &*last.transcript;
        let pending = tools::pending_changes(self.job, last, &draft.assembly.tools)?;
        let extended = |recut| {
            let mut next = ExtendedRequest::new(self, last, recut)?;
            let tools = tools::append(
                self.job,
                &mut next.transcript,
                &next.writer.messages,
                &draft.assembly.tools,
                &pending,
            )?;
            ExtendResult::Ok((self.measure(&next, &tools)?, next, tools))
        };
        let (mut size, mut next, mut tools) = extended(None)?;
        let over = |size: Option<usize>| {
            self.fitted.budget.zip(size).filter(|(budget, size)| *size > budget.room.most)
        };
        let uncleared_over = over(size);
        let clearing = next.due_clearing(last, uncleared_over.is_some())?;
        if let Some(clearing) = &clearing {
            (size, next, tools) = extended(Some(&clearing.cuts))?;
        }
        let is_cramped = size.and_then(|size| self.fitted.cramped_history(size)).is_some();
        if let Some((budget, size)) = over(size).or(uncleared_over.filter(|_| is_cramped)) {
            let report = budget.report(self.job, size, &[]);
            let reason = format!(
                "it would take {} {}, more than the budget of {}",
                report.used, report.unit, report.limit
            );
            return Err(ExtendError::PrefixBreak(BreakCause::Budget, reason));
        }
        let assembly = &mut draft.assembly;
        // Marks go on the tools as they are sent.
        let on_offer = std::mem::replace(&mut assembly.tools, tools.first);
        next.place_marks(&mut assembly.tools);
        let sent = next.sent_histories();
        let ExtendedRequest { mut transcript, writer, unanswered, .. } = next;
        assembly.budget =
            self.fitted.budget.zip(size).map(|(budget, size)| budget.report(self.job, size, &sent));
        let is_stored = |event: &Message| {
            unanswered.iter().any(|(sent, is_stored)| *is_stored && sent.matches_copy(event))
        };
        assembly.durable.retain(|event| !is_stored(event));
        if next.is_deferred {
            assembly.receipts.clear();
        }

        let mut report = PrefixReport::new(PrefixStatus::Extended, next.updates);
        match clearing {
            Some(clearing) if next.is_edited => {
                transcript.has_stale_thinking |= writer.messages.iter().any(Message::has_signed_thinking);
                report = report
                    .broken(BreakCause::Clearing, format!("old results were cleared, as {}", clearing.why));
            }
            _ if !next.moved.is_empty() => {
                let reason =
                    "the last request ended with a system update that got no answer, so that alone has moved";
                report = report.broken(BreakCause::Unanswered, reason.to_owned());
            }
            clearing => assembly.delegates_more = clearing.is_some(),
        }
        if self.system_updates == SystemUpdates::Never && transcript.has_system_update() {
            // The model was thought to obey the update in that role. A body now gives it to the user, which edits the prefix.
            transcript.has_stale_thinking |= writer.messages.iter().any(Message::has_signed_thinking);
        }
        draft.finish(self.job, writer, &sent)?;
        if !tools.changes.is_empty() {
            draft.assembly.first_tools = Some(std::mem::replace(&mut draft.assembly.tools, on_offer));
            draft.assembly.tool_changes = tools.changes;
        }
        Ok(((transcript, size), report))
    }

    /// The extended request's size, if there is a budget.
    fn measure(
        &self,
        next: &ExtendedRequest<'_, '_, '_>,
        tools: &ToolHistory,
    ) -> Result<Option<usize>, Error> {
        let Some(budget) = self.fitted.budget else { return Ok(None) };
        let unit = budget.room.unit;
        let of_tools = tools.definitions().map(|tool| tool_size(tool, |text| self.job.size(unit, text)));
        Ok(Some(
            budget.output_size
                + budget.instructions_size
                + of_tools.sum::<Result<usize, _>>()?
                + next.size(unit)?,
        ))
    }
}

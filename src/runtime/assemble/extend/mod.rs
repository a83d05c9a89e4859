//! Makes a request extend the previous request of its conversation, so that the provider's prompt cache hits.
//!
//! Invariant: unless a break is reported, a request begins with the whole previous request, cache marks aside.
//!
//! The prompt is first assembled as if there were no conversation. That fresh request is sent when the conversation
//! starts or its prefix breaks. Otherwise it only supplies the current content: `units` splits it, `updates` finds
//! what the model has not been sent, and `append` adds that to the previous request, which `record` has kept.

mod append;
mod marks;
mod record;
mod units;
mod updates;

use std::collections::BTreeMap;
use std::sync::Arc;

use super::AssemblyJob;
use super::budget::FittedPrompt;
use super::build::check_totals;
use super::delimiters::CheckedState;
use super::history::HistoryReplay;
use super::layout::LayoutPiece;
use super::measure::tool_size;
use super::origins::OriginMap;
use crate::plan::{Api, Speaker};
use crate::runtime::assembly::Assembly;
use crate::runtime::conversation::{
    AddedMessage, BreakCause, ConversationState, Fingerprint, FrozenBlock, PrefixReport, PrefixStatus,
    SentBlock, Transcript, TranscriptEntry,
};
use crate::runtime::error::Error;
use crate::runtime::message::{Message, Tool};
use crate::runtime::providers::SystemUpdates;
use append::ExtendedRequest;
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
    histories: Vec<&'t HistoryReplay<'a>>,
    own: Vec<OwnMessage<'f, 't, 'a>>,
    units: Vec<UpdateUnit<'f, 't, 'a>>,
    system_updates: SystemUpdates,
}

/// Turns a fresh assembly into the conversation's next request, and attaches the new state.
pub(super) fn advance<'a>(
    job: AssemblyJob<'a>,
    fitted: &FittedPrompt<'_, 'a>,
    (last, frozen): (&CheckedState<'_>, BTreeMap<String, FrozenBlock>),
    (assembly, origins): (&mut Assembly, &mut OriginMap),
) -> Result<(), Error> {
    let fresh = FreshRequest::new(job, fitted)?;
    let started = PrefixReport::new(PrefixStatus::Started, Vec::new());
    let extended = (!last.transcript.is_new()).then(|| fresh.extend(last, assembly, origins));
    let (transcript, report) = match extended {
        Some(Ok(extended)) => extended,
        Some(Err(ExtendError::Failed(error))) => return Err(error),
        Some(Err(ExtendError::PrefixBreak(cause, reason))) => {
            (fresh.start(assembly, origins)?, started.broken(cause, reason))
        }
        None => (fresh.start(assembly, origins)?, started),
    };
    if let Some(reason) = &report.reason {
        assembly.warnings.push(format!("the conversation's prefix broke: {reason}"));
    }
    let mut transcript = Transcript { frozen, ..transcript };
    transcript.set_guarded_by(&job.program.plan.delimiters);
    assembly.state = Some(ConversationState(Arc::new(transcript)));
    assembly.prefix = Some(report);
    Ok(())
}

fn fingerprints(tools: &[Tool]) -> Vec<(String, Fingerprint)> {
    let fingerprint = |tool: &Tool| Fingerprint::of(&(&tool.description, &tool.schema));
    tools.iter().map(|tool| (tool.name.clone(), fingerprint(tool))).collect()
}

fn tool_change(before: &[(String, Fingerprint)], now: &[(String, Fingerprint)]) -> Option<String> {
    let has = |tools: &[(String, Fingerprint)], name: &str| tools.iter().any(|(other, _)| other == name);
    let removed = before.iter().find(|tool| !now.contains(tool));
    let added = now.iter().find(|tool| !before.contains(tool));
    let (name, how) = match (removed, added) {
        (Some((name, _)), _) => (name, if has(now, name) { "changed" } else { "is no longer offered" }),
        (None, Some((name, _))) => (name, "is newly offered"),
        (None, None) => return (before != now).then(|| "the tools are in another order".to_owned()),
    };
    Some(format!("tool `{name}` {how}"))
}

impl<'f, 't, 'a> FreshRequest<'f, 't, 'a> {
    fn new(job: AssemblyJob<'a>, fitted: &'f FittedPrompt<'t, 'a>) -> Result<Self, Error> {
        let replays = fitted.pieces.iter().filter_map(|piece| match piece {
            LayoutPiece::History(replay) => Some(*replay),
            _ => None,
        });
        let histories = replays.collect();
        let own = units::own_messages(&fitted.pieces);
        if own.last().is_some_and(|last| last.is_tail && last.role == Speaker::Assistant) {
            let message = "a prompt that ends with an `assistant` message cannot be used with a conversation state, \
                           as the answer continues that message";
            return Err(Error::data(message));
        }
        let units = own.iter().enumerate().flat_map(|(index, own)| own.units(index)).collect();
        let system_updates = SystemUpdates::of(job.model());
        Ok(FreshRequest { job, fitted, histories, own, units, system_updates })
    }

    fn sent_blocks(&self) -> Vec<SentBlock> {
        self.units.iter().map(|unit| unit.sent.clone()).collect()
    }

    fn model(&self) -> String {
        let parts = self.job.model().map(|model| [model.api.map(Api::name), model.id.as_deref()]);
        parts.into_iter().flatten().flatten().collect::<Vec<_>>().join(" ")
    }

    /// Whether a message's `when` reads the history, as that of a message which resumes a turn does.
    fn depends_on_history(&self, own: &OwnMessage<'_, '_, '_>) -> bool {
        let reads =
            |id| self.job.program.template(id).map(|template| template.reads.as_slice()).unwrap_or_default();
        let history = self.histories.last().map(|history| reads(history.spec.messages)).unwrap_or_default();
        let inside = own.pieces.iter().filter_map(LayoutPiece::instance);
        let mut conditions = inside.chain([own.instance]).filter_map(|instance| instance.section.when);
        conditions.any(|when| reads(when).iter().any(|name| history.contains(name)))
    }

    /// Records the fresh request as the conversation's first.
    fn start(&self, assembly: &Assembly, origins: &OriginMap) -> Result<Transcript, Error> {
        let mut transcript = Transcript {
            model: self.model(),
            tools: fingerprints(&assembly.tools),
            sent_blocks: self.sent_blocks(),
            has_stale_thinking: assembly.messages.iter().any(Message::has_signed_thinking),
            ..Transcript::default()
        };
        let last_example =
            self.own.iter().rposition(|own| own.role == Speaker::Assistant && !own.is_durable());
        let mut own = self.own.iter().enumerate();
        let mut history = 0;
        for piece in &self.fitted.pieces {
            if let LayoutPiece::Open(..) = piece
                && let Some((index, own)) = own.next()
            {
                let is_example = !own.is_durable() && last_example.is_some_and(|last| index <= last);
                let added = record::added(self.job, own.role, own.pieces);
                transcript.entries.push(TranscriptEntry::Added(AddedMessage { is_example, ..added }));
            } else if let LayoutPiece::History(replay) = piece {
                for range in replay.kept_ranges(self.fitted.dropped_turns(replay)) {
                    transcript.add_range(history, replay, range, false)?;
                }
                history += 1;
            }
        }
        marks::record(&mut transcript, &self.fitted.pieces, &origins.marks);
        Ok(transcript)
    }

    /// Replaces the assembly's messages with the extended request. Changes nothing unless it succeeds.
    fn extend(
        &self,
        CheckedState { transcript: last, has_sent_new_delimiter }: &CheckedState<'_>,
        assembly: &mut Assembly,
        origins: &mut OriginMap,
    ) -> ExtendResult<(Transcript, PrefixReport)> {
        if *has_sent_new_delimiter {
            return Err(newly_protected("text that the prompt added"));
        }
        if last.model != self.model() {
            let reason = format!("the model was `{}`, and is `{}`", last.model, self.model());
            return Err(ExtendError::PrefixBreak(BreakCause::Model, reason));
        }
        if let Some(reason) = tool_change(&last.tools, &fingerprints(&assembly.tools)) {
            return Err(ExtendError::PrefixBreak(BreakCause::Tools, reason));
        }
        let mut next = ExtendedRequest::new(self, last)?;
        let used = self.measure(&next.writer.messages, &assembly.tools)?;
        next.place_marks(&mut assembly.tools);
        let ExtendedRequest { transcript, writer, unanswered, .. } = next;

        if let Some((budget, used)) = assembly.budget.as_mut().zip(used) {
            let given: usize = self.histories.iter().map(|history| history.len()).sum();
            let kept: usize = transcript.replays().map(|replayed| replayed.messages.len()).sum();
            budget.used = used;
            budget.dropped_messages = given.saturating_sub(kept);
        }
        let is_stored = |event: &Message| {
            unanswered.iter().any(|(sent, is_stored)| *is_stored && sent.matches_copy(event))
        };
        assembly.durable.retain(|event| !is_stored(event));
        if next.is_deferred {
            assembly.receipts.clear();
        }
        let plan = &self.job.program.plan;
        assembly.trust =
            plan.level_name(writer.lowest_level().max(plan.level_named(&assembly.trust))).to_owned();
        assembly.messages = writer.messages;
        origins.spans = writer.spans;
        origins.marks = writer.marks;
        check_totals(assembly)?;

        let mut report = PrefixReport::new(PrefixStatus::Extended, next.updates);
        if !next.moved.is_empty() {
            let reason =
                "the last request ended with a system update that got no answer, so that alone has moved";
            report = report.broken(BreakCause::Unanswered, reason.to_owned());
        }
        Ok((transcript, report))
    }

    /// The extended request's size, if there is a budget. Exceeding the budget breaks the prefix.
    fn measure(&self, messages: &[Message], tools: &[Tool]) -> ExtendResult<Option<usize>> {
        let Some(budget) = self.job.prompt.budget else { return Ok(None) };
        let size = |text: &str| self.job.size(budget.unit, text);
        let messages = messages.iter().map(|message| self.job.message_size(budget.unit, message, size));
        let used =
            messages.chain(tools.iter().map(|tool| tool_size(tool, size))).sum::<Result<usize, _>>()?;
        if used > budget.most {
            let unit = budget.unit.name();
            let reason = format!("it would take {used} {unit}, more than the budget of {}", budget.most);
            return Err(ExtendError::PrefixBreak(BreakCause::Budget, reason));
        }
        Ok(Some(used))
    }
}

//! Makes a request extend the one before it in its conversation.
//!
//! Invariant: unless a break is reported, a request begins with all of the last one, cache marks aside.
//!
//! The prompt is first assembled as if there were no conversation. That fresh request is sent when the
//! conversation starts or breaks. Otherwise it only says what holds now: `units` splits it, `updates` finds what
//! the model has not been told, and `append` adds that to the last request, which `record` has kept.

mod append;
mod marks;
mod record;
mod units;
mod updates;

use std::collections::BTreeMap;
use std::sync::Arc;

use super::AssemblyJob;
use super::budget::Fitted;
use super::build::check_whole;
use super::layout::Piece;
use super::measure::tool_size;
use super::outline::Outline;
use super::reguard::Reguarded;
use crate::plan::{Api, Speaker};
use crate::runtime::assembly::Assembly;
use crate::runtime::conversation::{
    Added, BreakCause, ConversationState, Entry, Fingerprint, FrozenBlock, PrefixReport, PrefixStatus,
    SentBlock, Transcript,
};
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::message::{Message, Tool};
use crate::runtime::providers::SystemUpdates;
use append::Extension;
use record::Numbered;
use units::{Own, Unit};

/// Why a request cannot extend the last.
enum Break {
    Because(BreakCause, String),
    Failed(Error),
}

impl From<Error> for Break {
    fn from(error: Error) -> Break {
        Break::Failed(error)
    }
}

fn newly_protected(what: &str) -> Break {
    Break::Because(
        BreakCause::Delimiter,
        format!("{what} holds a delimiter that was not escaped when it was sent"),
    )
}

type Outcome<T> = Result<T, Break>;

/// The prompt as it would be sent with no conversation.
struct Fresh<'f, 't, 'a> {
    job: AssemblyJob<'a>,
    fitted: &'f Fitted<'t, 'a>,
    histories: Vec<Numbered<'t, 'a>>,
    own: Vec<Own<'f, 't, 'a>>,
    units: Vec<Unit<'f, 't, 'a>>,
    updates: SystemUpdates,
}

/// Turns a fresh assembly into the conversation's next request, and gives it the state after that.
pub(super) fn advance<'a>(
    job: AssemblyJob<'a>,
    fitted: &Fitted<'_, 'a>,
    (last, held): (&Reguarded<'_>, BTreeMap<String, FrozenBlock>),
    (assembly, outline): (&mut Assembly, &mut Outline),
) -> Result<(), Error> {
    let fresh = Fresh::new(job, fitted)?;
    let started = PrefixReport::new(PrefixStatus::Started, Vec::new());
    let extended = (!last.transcript.is_new()).then(|| fresh.extend(last, assembly, outline));
    let (transcript, report) = match extended {
        Some(Ok(extended)) => extended,
        Some(Err(Break::Failed(error))) => return Err(error),
        Some(Err(Break::Because(cause, reason))) => {
            (fresh.start(assembly, outline)?, started.broken(cause, reason))
        }
        None => (fresh.start(assembly, outline)?, started),
    };
    assembly
        .warnings
        .extend(report.reason.iter().map(|reason| format!("the conversation's prefix broke: {reason}")));
    let mut transcript = Transcript { held, ..transcript };
    transcript.set_guarded_by(&job.program.plan.delimiters);
    assembly.state = Some(ConversationState(Arc::new(transcript)));
    assembly.prefix = Some(report);
    Ok(())
}

fn fingerprints(tools: &[Tool]) -> Vec<(String, Fingerprint)> {
    tools
        .iter()
        .map(|tool| (tool.name.clone(), Fingerprint::of(&(&tool.description, &tool.schema))))
        .collect()
}

fn tool_change(before: &[(String, Fingerprint)], now: &[(String, Fingerprint)]) -> Option<String> {
    let has = |tools: &[(String, Fingerprint)], name: &str| tools.iter().any(|(other, _)| other == name);
    let (name, how) = match (
        before.iter().find(|tool| !now.contains(tool)),
        now.iter().find(|tool| !before.contains(tool)),
    ) {
        (Some((name, _)), _) => (name, if has(now, name) { "changed" } else { "is no longer offered" }),
        (None, Some((name, _))) => (name, "is newly offered"),
        (None, None) => return (before != now).then(|| "the tools are in another order".to_owned()),
    };
    Some(format!("tool `{name}` {how}"))
}

impl<'f, 't, 'a> Fresh<'f, 't, 'a> {
    fn new(job: AssemblyJob<'a>, fitted: &'f Fitted<'t, 'a>) -> Result<Self, Error> {
        let replays = fitted.pieces.iter().filter_map(|piece| match piece {
            Piece::History(replay) => Some(*replay),
            _ => None,
        });
        let histories = replays.enumerate().map(|(number, replay)| Numbered { number, replay }).collect();
        let own = units::own_messages(&fitted.pieces);
        if own.last().is_some_and(|last| last.is_tail && last.role == Speaker::Assistant) {
            let message = "a prompt that ends with an `assistant` message cannot be used with a conversation state, \
                           as the answer continues that message";
            return Err(Error::new(ErrorKind::Data, message));
        }
        let units = own.iter().enumerate().flat_map(|(index, own)| own.units(index)).collect();
        Ok(Fresh { job, fitted, histories, own, units, updates: SystemUpdates::of(job.model()) })
    }

    fn told(&self) -> Vec<SentBlock> {
        self.units.iter().map(|unit| unit.told.clone()).collect()
    }

    fn model(&self) -> String {
        let parts = self.job.model().map(|model| [model.api.map(Api::name), model.id.as_deref()]);
        parts.into_iter().flatten().flatten().collect::<Vec<_>>().join(" ")
    }

    /// Whether a message is on because of where the conversation stands, as one that resumes a turn is.
    fn depends_on_history(&self, own: &Own<'_, '_, '_>) -> bool {
        let reads =
            |id| self.job.program.template(id).map(|template| template.reads.as_slice()).unwrap_or_default();
        let history =
            self.histories.last().map(|history| reads(history.replay.spec.messages)).unwrap_or_default();
        let inside = own.pieces.iter().filter_map(Piece::instance);
        let mut conditions = inside.chain([own.instance]).filter_map(|instance| instance.section.when);
        conditions.any(|when| reads(when).iter().any(|name| history.contains(name)))
    }

    /// Records the fresh request as the conversation's first.
    fn start(&self, assembly: &Assembly, outline: &Outline) -> Result<Transcript, Error> {
        let mut transcript = Transcript {
            model: self.model(),
            tools: fingerprints(&assembly.tools),
            told: self.told(),
            has_stale_thinking: assembly.messages.iter().any(Message::has_signed_thinking),
            ..Transcript::default()
        };
        let last_example =
            self.own.iter().rposition(|own| own.role == Speaker::Assistant && !own.is_durable());
        let (mut own, mut histories) = (self.own.iter().enumerate(), self.histories.iter());
        for piece in &self.fitted.pieces {
            if let Piece::Open(..) = piece
                && let Some((index, own)) = own.next()
            {
                let is_example = !own.is_durable() && last_example.is_some_and(|last| index <= last);
                let added = record::added(self.job, own.role, own.pieces);
                transcript.entries.push(Entry::Added(Added { is_example, ..added }));
            } else if let Piece::History(replay) = piece
                && let Some(history) = histories.next()
            {
                for range in replay.kept_ranges(self.fitted.dropped_turns(replay)) {
                    transcript.add_run(self.job, *history, range, false)?;
                }
            }
        }
        marks::record(&mut transcript, &self.fitted.pieces, &outline.marks);
        Ok(transcript)
    }

    /// Changes nothing unless it succeeds.
    fn extend(
        &self,
        Reguarded { transcript: last, has_sent_new_key }: &Reguarded<'_>,
        assembly: &mut Assembly,
        outline: &mut Outline,
    ) -> Outcome<(Transcript, PrefixReport)> {
        if *has_sent_new_key {
            return Err(newly_protected("text that the prompt added"));
        }
        if last.model != self.model() {
            let reason = format!("the model was `{}`, and is `{}`", last.model, self.model());
            return Err(Break::Because(BreakCause::Model, reason));
        }
        if let Some(reason) = tool_change(&last.tools, &fingerprints(&assembly.tools)) {
            return Err(Break::Because(BreakCause::Tools, reason));
        }
        let Extension {
            mut transcript,
            mut writer,
            history_end,
            updates,
            unanswered,
            moved,
            is_deferred,
            ..
        } = Extension::new(self, last)?;
        let used = self.measure(&writer.messages, &assembly.tools)?;
        marks::place(
            &mut transcript,
            &marks::Moving::of(&self.fitted.pieces),
            history_end,
            &mut writer,
            &mut assembly.tools,
        );

        if let Some((budget, used)) = assembly.budget.as_mut().zip(used) {
            let given: usize = self.histories.iter().map(|history| history.replay.len()).sum();
            let kept: usize = transcript.replays().map(|run| run.messages.len()).sum();
            (budget.used, budget.dropped_messages) = (used, given.saturating_sub(kept));
        }
        assembly
            .durable
            .retain(|event| !unanswered.iter().any(|(sent, is_stored)| *is_stored && sent.says_as(event)));
        if is_deferred {
            assembly.receipts.clear();
        }
        let plan = &self.job.program.plan;
        assembly.trust = plan.level_name(writer.lowest().max(plan.level_named(&assembly.trust))).to_owned();
        (assembly.messages, outline.spans, outline.marks) = (writer.messages, writer.spans, writer.marks);
        check_whole(assembly)?;

        let mut report = PrefixReport::new(PrefixStatus::Extended, updates);
        if !moved.is_empty() {
            let reason =
                "the last request ended with a system update that got no answer, so that alone has moved";
            report = report.broken(BreakCause::Unanswered, reason.to_owned());
        }
        Ok((transcript, report))
    }

    /// What the longer request takes of the budget, if there is one.
    fn measure(&self, messages: &[Message], tools: &[Tool]) -> Outcome<Option<usize>> {
        let Some(budget) = self.job.prompt.budget else { return Ok(None) };
        let size = |text: &str| self.job.size(budget.unit, text);
        let messages = messages.iter().map(|message| self.job.message_size(budget.unit, message, size));
        let used =
            messages.chain(tools.iter().map(|tool| tool_size(tool, size))).sum::<Result<usize, _>>()?;
        if used > budget.most {
            let (unit, most) = (budget.unit.name(), budget.most);
            let reason = format!("it would take {used} {unit}, more than the budget of {most}");
            return Err(Break::Because(BreakCause::Budget, reason));
        }
        Ok(Some(used))
    }
}

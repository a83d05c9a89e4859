//! The request for a summary of a history's first messages. The engine sends it, as the runtime calls no model.

use super::AssemblyJob;
use super::budget::{FittedPrompt, SummaryNeed};
use super::build::Draft;
use super::history::{HistoryReplay, SentHistory, Trimmer};
use super::layout::LayoutPiece;
use super::origins::OriginMap;
use super::program::damaged;
use super::writer::MessageWriter;
use crate::plan::{Limit, Unit};
use crate::runtime::assembly::Assembly;
use crate::runtime::conversation::{
    BreakCause, ConversationState, Fingerprint, PrefixReport, PrefixStatus, Summary, Transcript,
};
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::message::{Role, Tool};

/// Whether an assembly may ask for a summary, or the outcome of asking.
#[derive(Clone, Copy)]
pub(crate) enum SummarySlot<'a> {
    Open,
    /// A new summary, for the history with this number.
    Given(usize, &'a Summary),
    /// The reason why there can be none.
    Unavailable(&'a str),
}

/// The part of a conversation that a summary is to replace.
pub(crate) struct SummaryRequest {
    /// The prompt whose messages ask for the summary.
    pub prompt: String,
    /// That prompt's model, or else the conversation's.
    pub model: Option<String>,
    pub history: usize,
    /// A warning, if not all of the part fits in the request.
    pub warning: Option<String>,
    end: usize,
    covers: Fingerprint,
    /// The most that the summary may take.
    limit: Limit,
    part: Draft,
    /// Whether the part starts with the conversation's own system messages, as it was sent.
    has_head: bool,
}

/// The last request, up to the end of the part.
pub(super) type SentPart<'t, 'a> = (MessageWriter, SentHistory<'t, 'a>);

impl SummaryRequest {
    /// `sent` is used if the model is the same, whose cache then has it. Another model gets no declared block, and gets
    /// the history guarded against its own tokens.
    pub(super) fn new<'t, 'a>(
        job: AssemblyJob<'a>,
        fitted: &FittedPrompt<'t, 'a>,
        SummaryNeed { history, end, room }: SummaryNeed,
        tools: Vec<Tool>,
        sent: Option<SentPart<'t, 'a>>,
    ) -> Result<SummaryRequest, Error> {
        let replay = *fitted.histories.get(history).ok_or_else(|| damaged("a history is missing"))?;
        let prompt =
            replay.spec.rules.summarize.as_deref().ok_or_else(|| damaged("a history has no `summarize`"))?;
        let model = job.program.prompt(prompt)?.model.as_deref().or(job.model);
        let has_head = model == job.model;
        let mut part = Draft::default();
        part.assembly.tools = tools;
        let mut warning = None;
        match sent.filter(|_| has_head) {
            Some((writer, sent)) => part.finish(job, writer, &[sent])?,
            None => {
                let job = AssemblyJob { model, framework: job.framework.filter(|_| has_head), ..job };
                let truncated = HistoryReplay::new(
                    job,
                    (replay.node, replay.spec),
                    history,
                    replay.value.clone(),
                    Some(end),
                )?;
                let is_own = |piece: &LayoutPiece<'_, '_>| matches!(piece, LayoutPiece::History(other) if other.number == history);
                let head = fitted.pieces.split(is_own).next().filter(|_| has_head).unwrap_or(&[]);
                let lost = write_afresh(&mut part, head, &truncated, room)?;
                warning = (lost > 0).then(|| {
                    format!(
                        "the summary of `{}` lacks {lost} messages, which did not fit in its request",
                        replay.name
                    )
                });
            }
        }
        // With a state, a body is written as the conversation's were. This request's usage must correct no estimate.
        let state = |last: &Transcript| {
            // It has the tools as they now are, and not as they changed.
            let has_stale_thinking = last.has_stale_thinking || !last.tool_changes.is_empty();
            ConversationState::new(Transcript { estimate: None, has_stale_thinking, ..last.clone() }, None)
        };
        part.assembly.state = job.conversation.filter(|_| has_head).map(state);
        Ok(SummaryRequest {
            prompt: prompt.to_owned(),
            model: model.map(str::to_owned),
            history,
            warning,
            end,
            covers: replay.fingerprint(end),
            limit: Limit { most: room.most / 2, ..room },
            part,
            has_head,
        })
    }

    /// Puts the part before the messages of the summary's own prompt.
    pub fn prepend_to(&self, assembly: &mut Assembly, origins: &mut OriginMap, job: AssemblyJob<'_>) {
        let part = &self.part.assembly;
        let leading = assembly
            .messages
            .iter()
            .take_while(|message| !self.has_head && message.role == Role::System)
            .count();
        for (index, message) in assembly.messages.iter_mut().enumerate() {
            message.content.iter_mut().for_each(|part| part.cache = None);
            // Not every model takes a system message this late.
            if index >= leading && message.role == Role::System {
                message.role = Role::User;
            }
        }
        assembly.messages.splice(leading..leading, part.messages.iter().cloned());
        let place = origins.spans.partition_point(|span| span.message < leading);
        origins.spans.iter_mut().skip(place).for_each(|span| span.message += part.messages.len());
        let mut spans = self.part.origins.spans.clone();
        spans.iter_mut().for_each(|span| span.message += leading);
        origins.spans.splice(place..place, spans);

        let plan = &job.program.plan;
        let levels = [&assembly.trust, &part.trust, "model"].map(|name| plan.level_named(name));
        assembly.trust = plan.level_name(levels.into_iter().fold(Default::default(), Ord::max)).to_owned();
        assembly.tools.clone_from(&part.tools);
        assembly.context_management.clone_from(&part.context_management);
        assembly.state.clone_from(&part.state);
        let reason = "it asks for a summary of the history".to_owned();
        assembly.prefix =
            Some(PrefixReport::new(PrefixStatus::Started, Vec::new()).broken(BreakCause::Summary, reason));
    }

    /// Checks the model's answer. `trust` is that of the request that it answers.
    pub fn summary(&self, job: AssemblyJob<'_>, text: &str, trust: &str) -> Result<Summary, Error> {
        let Limit { unit, most } = self.limit;
        let cause = match job.size(unit, text.trim())? {
            0 => "the summary is empty".to_owned(),
            size if size > most => {
                format!("the summary takes {size} {}, more than half of the history's room", Unit::name(unit))
            }
            _ => {
                return Ok(Summary {
                    end: self.end,
                    covers: self.covers.clone(),
                    text: text.trim().to_owned(),
                    trust: trust.to_owned(),
                });
            }
        };
        Err(Error::new(ErrorKind::Model, cause))
    }
}

/// Writes `head` and then a history, cut to `room` as a budget would. Returns the number of messages that it drops.
fn write_afresh(
    draft: &mut Draft,
    head: &[LayoutPiece<'_, '_>],
    replay: &HistoryReplay<'_>,
    room: Limit,
) -> Result<usize, Error> {
    let fits = |trim: &_| Ok::<_, Error>(replay.size(trim, room.unit, room.most)? <= room.most);
    // The summary is the last use of these results, so none is cleared while there is room for it.
    let mut trimmer = Trimmer::new(replay, Default::default()).with_summary()?;
    if !fits(&trimmer.whole())? {
        trimmer = Trimmer::new(replay, replay.clearable(true)).with_summary()?;
    }
    let trim = if fits(&trimmer.whole())? { Some(trimmer.whole()) } else { trimmer.fit(room, true)? };
    let trim = trim.map_or_else(|| trimmer.smallest(room.unit), Ok)?;
    let mut writer = draft.write(head, &[])?;
    writer.write_history(replay, &trim)?;
    let sent = SentHistory::of(replay, &trim);
    let lost = sent.missing_before(replay.len()) - sent.missing_before(sent.summarized);
    draft.finish(replay.job, writer, &[sent])?;
    Ok(lost)
}

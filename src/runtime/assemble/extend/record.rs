//! Turns the messages of a request into entries of a transcript, and back.

use std::ops::Range;

use serde_json::{Value as Json, json};

use super::super::AssemblyJob;
use super::super::history::{Prepared, Replay, Rules};
use super::super::layout::Piece;
use super::super::writer::Writer;
use crate::plan::{EscapePolicy, Level, Speaker};
use crate::runtime::conversation::{
    Added, AddedPart, Entry, Escaping, Fingerprint, Protection, Replayed, Transcript,
};
use crate::runtime::error::Error;
use crate::runtime::guard::Guard;
use crate::runtime::message::{Message, Part, PartKind};

/// Leaves out what a provider does not read as content: cache marks, and whether text is a string or a list.
pub(super) fn fingerprint(message: Option<&Message>) -> Fingerprint {
    fn content(parts: &[Part]) -> Json {
        let part = |part: &Part| match &part.kind {
            PartKind::ToolResult(result) => {
                json!([result.id, result.name, result.is_error, content(&result.content), part.native.fields])
            }
            kind => json!([kind, part.native.fields]),
        };
        parts.iter().map(part).collect()
    }
    Fingerprint::of(&message.map(|message| (message.role, content(&message.content), &message.native.fields)))
}

/// A message of the prompt's own, from the pieces inside it.
pub(super) fn added(job: AssemblyJob<'_>, role: Speaker, pieces: &[Piece<'_, '_>]) -> Added {
    let mut writer = Writer::default();
    writer.open(role.into());
    pieces.iter().for_each(|piece| writer.write(piece));
    let part = |part: Part| match part.kind {
        PartKind::Media(media) => Some(AddedPart::Media(media)),
        PartKind::Text { text } => Some(AddedPart::Text(text)),
        _ => None,
    };
    let trust = job.program.plan.level_name(writer.lowest()).to_owned();
    let parts = writer.messages.into_iter().flat_map(|message| message.content).filter_map(part).collect();
    Added { role, parts, trust, is_example: false }
}

impl Added {
    pub(super) fn message(&self) -> Message {
        let part = |part: &AddedPart| match part {
            AddedPart::Text(text) => Part::text(text.clone()),
            AddedPart::Media(media) => Part::new(PartKind::Media(media.clone())),
        };
        Message::new(self.role.into(), self.parts.iter().map(part).collect())
    }

    /// Whether `other` is this message again, however its text is split into parts.
    pub(super) fn says_as(&self, other: &Message) -> bool {
        let own = self.message();
        let rest = |message: &Message| -> Vec<PartKind> {
            message
                .content
                .iter()
                .filter(|part| part.as_text().is_none())
                .map(|part| part.kind.clone())
                .collect()
        };
        !self.is_example && own.role == other.role && own.text() == other.text() && rest(&own) == rest(other)
    }
}

fn escaping(job: AssemblyJob<'_>, replay: &Replay<'_>) -> Escaping {
    let protection = |escape_policy: &EscapePolicy| Protection {
        is_guarded: escape_policy.is_guarded(),
        rules: escape_policy.rules.clone(),
    };
    Escaping {
        delimiters: job.program.plan.delimiters.clone(),
        user_text: protection(&replay.spec.user_text),
        tool_results: protection(&replay.spec.tool_results),
    }
}

/// One of the prompt's histories, with its place among them.
#[derive(Clone, Copy)]
pub(super) struct Numbered<'t, 'a> {
    pub number: usize,
    pub replay: &'t Replay<'a>,
}

impl Transcript {
    /// Notes messages of a history that are sent for the first time.
    pub(super) fn add_run(
        &mut self,
        job: AssemblyJob<'_>,
        history: Numbered<'_, '_>,
        range: Range<usize>,
        are_copies: bool,
    ) -> Result<(), Error> {
        if range.is_empty() {
            return Ok(());
        }
        let present = escaping(job, history.replay);
        let escaping = self.escapings.iter().position(|known| *known == present).unwrap_or_else(|| {
            self.escapings.push(present);
            self.escapings.len() - 1
        });
        let (messages, blocks) = Default::default();
        let mut run =
            Replayed { history: history.number, start: range.start, messages, escaping, blocks, are_copies };
        for index in range {
            let prepared = history.replay.prepared(index)?;
            run.messages.push(fingerprint(prepared.message.as_ref()));
            run.blocks.extend(prepared.blocks.clone());
        }
        self.entries.push(Entry::Replayed(run));
        Ok(())
    }
}

/// Prepares messages as they were when they were first sent, whatever the plan says now.
pub(super) struct Archive<'s> {
    escapings: &'s [Escaping],
    /// For each escaping whose keys are not the plan's, its guard.
    guards: Vec<Option<Guard>>,
}

impl<'s> Archive<'s> {
    pub fn new(job: AssemblyJob<'_>, escapings: &'s [Escaping]) -> Self {
        let guard = |Escaping { delimiters, .. }: &Escaping| {
            (*delimiters != job.program.plan.delimiters).then(|| Guard::new(delimiters))
        };
        Archive { escapings, guards: escapings.iter().map(guard).collect() }
    }

    /// Calls `work` with the rules that `run` was sent under.
    fn with_rules<T>(
        &self,
        replay: &Replay<'_>,
        run: &Replayed,
        work: impl FnOnce(&Rules<'_>) -> T,
    ) -> Option<T> {
        let (escaping, guard) = (self.escapings.get(run.escaping)?, self.guards.get(run.escaping)?);
        let escape_policy = |protection: &Protection| EscapePolicy {
            level: if protection.is_guarded { Level(usize::MAX) } else { Level::OPERATOR },
            rules: protection.rules.clone(),
            ..EscapePolicy::default()
        };
        Some(work(&Rules {
            guard: guard.as_ref().unwrap_or(replay.guard()),
            user_text: &escape_policy(&escaping.user_text),
            tool_results: &escape_policy(&escaping.tool_results),
            blocks: &run.blocks,
        }))
    }

    /// Gives none for a message that the history does not have.
    pub fn prepare(
        &self,
        replay: &Replay<'_>,
        run: &Replayed,
        index: usize,
    ) -> Result<Option<Prepared>, Error> {
        let prepared =
            self.with_rules(replay, run, |rules| Some(replay.prepare(index, replay.message(index)?, rules)));
        prepared.flatten().transpose()
    }

    /// Whether a reload has protected a delimiter in this message, or has lowered the trust of one that holds any.
    pub fn holds_unescaped_key(
        &self,
        replay: &Replay<'_>,
        run: &Replayed,
        index: usize,
    ) -> Result<bool, Error> {
        let has_other_keys = self.guards.get(run.escaping).is_some_and(Option::is_some);
        let is_newly_guarded = self.escapings.get(run.escaping).is_some_and(|earlier| {
            (replay.spec.user_text.is_guarded() && !earlier.user_text.is_guarded)
                || (replay.spec.tool_results.is_guarded() && !earlier.tool_results.is_guarded)
        });
        if !has_other_keys && !is_newly_guarded {
            return Ok(false);
        }
        self.with_rules(replay, run, |rules| replay.holds_unescaped_key(index, rules)).unwrap_or(Ok(false))
    }
}

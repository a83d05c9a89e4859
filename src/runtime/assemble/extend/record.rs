//! Turns the messages of a request into entries of a transcript, and back.

use std::ops::Range;

use serde_json::{Value as Json, json};

use super::super::AssemblyJob;
use super::super::history::{HistoryReplay, ReplayRules};
use super::super::layout::LayoutPiece;
use super::super::writer::MessageWriter;
use crate::plan::{EscapePolicy, Level, Speaker};
use crate::runtime::conversation::{
    AddedMessage, AddedPart, Fingerprint, HistoryEscaping, SentRange, TextEscaping, Transcript,
    TranscriptEntry,
};
use crate::runtime::error::Error;
use crate::runtime::guard::Guard;
use crate::runtime::message::{Message, Part, PartKind};

/// Hashes a message's content, less what a provider ignores: cache marks, and whether text is a string or a list.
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

/// Records one of the prompt's own messages, from the pieces inside it.
pub(super) fn added(job: AssemblyJob<'_>, role: Speaker, pieces: &[LayoutPiece<'_, '_>]) -> AddedMessage {
    let mut writer = MessageWriter::default();
    writer.open(role.into());
    pieces.iter().for_each(|piece| writer.write(piece));
    let part = |part: Part| match part.kind {
        PartKind::Media(media) => Some(AddedPart::Media(media)),
        PartKind::Text { text } => Some(AddedPart::Text(text)),
        _ => None,
    };
    let trust = job.program.plan.level_name(writer.lowest_level()).to_owned();
    let parts = writer.messages.into_iter().flat_map(|message| message.content).filter_map(part).collect();
    AddedMessage { role, parts, trust, is_example: false }
}

impl AddedMessage {
    pub(super) fn message(&self) -> Message {
        let part = |part: &AddedPart| match part {
            AddedPart::Text(text) => Part::text(text.clone()),
            AddedPart::Media(media) => Part::new(PartKind::Media(media.clone())),
        };
        Message::new(self.role.into(), self.parts.iter().map(part).collect())
    }

    /// Whether `other` is a copy of this message, however its text is split into parts.
    pub(super) fn matches_copy(&self, other: &Message) -> bool {
        fn non_text(message: &Message) -> impl Iterator<Item = &PartKind> {
            message.content.iter().filter(|part| part.as_text().is_none()).map(|part| &part.kind)
        }
        let own = self.message();
        !self.is_example
            && own.role == other.role
            && own.text() == other.text()
            && non_text(&own).eq(non_text(other))
    }
}

fn current_escaping(replay: &HistoryReplay<'_>) -> HistoryEscaping {
    let protection = |escape_policy: &EscapePolicy| TextEscaping {
        is_guarded: escape_policy.is_guarded(),
        rules: escape_policy.rules.clone(),
    };
    HistoryEscaping {
        delimiters: replay.job.program.plan.delimiters.clone(),
        user_text: protection(&replay.spec.user_text),
        tool_results: protection(&replay.spec.tool_results),
    }
}

impl Transcript {
    /// Records a range of messages that are sent for the first time. `history` is the index of `replay` in the prompt.
    pub(super) fn add_range(
        &mut self,
        history: usize,
        replay: &HistoryReplay<'_>,
        range: Range<usize>,
        are_copies: bool,
    ) -> Result<(), Error> {
        if range.is_empty() {
            return Ok(());
        }
        let present = current_escaping(replay);
        let escaping = self.escapings.iter().position(|known| *known == present).unwrap_or_else(|| {
            self.escapings.push(present);
            self.escapings.len() - 1
        });
        let (messages, blocks) = Default::default();
        let mut replayed = SentRange { history, start: range.start, messages, escaping, blocks, are_copies };
        for index in range {
            let prepared = replay.prepared(index)?;
            replayed.messages.push(fingerprint(prepared.message.as_ref()));
            replayed.blocks.extend(prepared.blocks.clone());
        }
        self.entries.push(TranscriptEntry::Replayed(replayed));
        Ok(())
    }
}

/// The rules under which messages were first sent, whatever the plan says now.
pub(super) struct PastRules<'a> {
    plan_guard: &'a Guard,
    /// The guard of that time, if its delimiters differ from the plan's.
    past_guard: Option<Guard>,
    user_text: EscapePolicy,
    tool_results: EscapePolicy,
}

impl<'a> PastRules<'a> {
    pub fn new(job: AssemblyJob<'a>, escaping: &HistoryEscaping) -> Self {
        let escape_policy = |recorded: &TextEscaping| EscapePolicy {
            level: if recorded.is_guarded { Level(usize::MAX) } else { Level::OPERATOR },
            rules: recorded.rules.clone(),
            ..EscapePolicy::default()
        };
        let delimiters = &escaping.delimiters;
        PastRules {
            plan_guard: &job.program.guard,
            past_guard: (*delimiters != job.program.plan.delimiters).then(|| Guard::new(delimiters)),
            user_text: escape_policy(&escaping.user_text),
            tool_results: escape_policy(&escaping.tool_results),
        }
    }

    pub fn rules<'r>(&'r self, replayed: &'r SentRange) -> ReplayRules<'r> {
        let guard = self.past_guard.as_ref().unwrap_or(self.plan_guard);
        ReplayRules {
            guard,
            user_text: &self.user_text,
            tool_results: &self.tool_results,
            blocks: &replayed.blocks,
        }
    }

    /// Whether a reload has since changed the delimiters, or begun to guard text that was trusted.
    pub fn may_be_weaker(&self, replay: &HistoryReplay<'_>) -> bool {
        self.past_guard.is_some()
            || (replay.spec.user_text.is_guarded() && !self.user_text.is_guarded())
            || (replay.spec.tool_results.is_guarded() && !self.tool_results.is_guarded())
    }
}

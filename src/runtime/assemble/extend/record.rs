//! Turns the messages of a request into entries of a transcript, and back.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::ser::{Serialize, SerializeSeq, Serializer};

use super::super::AssemblyJob;
use super::super::history::{HistoryReplay, PreparedMessage, ReplayRules};
use super::super::layout::LayoutPiece;
use super::super::writer::MessageWriter;
use crate::plan::{Delimiters, EscapePolicy, HistoryRules, Level, Speaker};
use crate::runtime::conversation::{
    AddedMessage, AddedPart, CallCuts, Fingerprint, HistoryEscaping, SentRange, StoredBlocks, TextEscaping,
    Transcript, TranscriptEntry,
};
use crate::runtime::error::Error;
use crate::runtime::guard::Guard;
use crate::runtime::message::{Message, Part, PartKind};

/// Parts, less what a provider ignores: cache marks, and whether text is a string or a list.
struct HashedParts<'p>(&'p [Part]);

impl Serialize for HashedParts<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(Some(self.0.len()))?;
        for Part { kind, native, .. } in self.0 {
            match kind {
                PartKind::ToolResult(result) => {
                    let content = HashedParts(&result.content);
                    list.serialize_element(&(
                        &result.id,
                        &result.name,
                        result.is_error,
                        content,
                        &native.fields,
                    ))?;
                }
                kind => list.serialize_element(&(kind, &native.fields))?,
            }
        }
        list.end()
    }
}

/// Hashes all that is sent for one message of a history.
pub(super) fn fingerprint(prepared: &PreparedMessage) -> &Fingerprint {
    let mut hashed = prepared
        .messages
        .iter()
        .map(|message| (message.role, HashedParts(&message.content), &message.native.fields));
    prepared.fingerprint.get_or_init(|| match hashed.len() {
        0 | 1 => Fingerprint::of(&hashed.next()),
        _ => Fingerprint::of(&hashed.collect::<Vec<_>>()),
    })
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
    let escaping =
        |policy: &EscapePolicy| TextEscaping { is_guarded: policy.is_guarded(), rules: policy.rules.clone() };
    let HistoryRules { clips, pins, .. } = &replay.spec.rules;
    let pins = if clips.is_empty() { Default::default() } else { pins.clone() };
    HistoryEscaping {
        delimiters: replay.job.program.plan.delimiters.clone(),
        user_text: escaping(&replay.spec.user_text),
        tool_results: escaping(&replay.spec.tool_results),
        results_by_tool: replay
            .spec
            .results_by_tool
            .iter()
            .map(|(tool, policy)| (tool.clone(), escaping(policy)))
            .collect(),
        clipping: HistoryRules { clips: clips.clone(), pins, ..HistoryRules::default() },
    }
}

impl Transcript {
    /// A message as it is sent for the first time, with this state's cuts.
    pub(super) fn prepared(
        &self,
        replay: &HistoryReplay<'_>,
        index: usize,
    ) -> Result<Arc<PreparedMessage>, Error> {
        let uncut = CallCuts::default();
        let cuts = self.histories.get(replay.number).map_or(&uncut, |state| &state.cuts);
        replay.prepared(index, &|number| cuts.sent(number))
    }

    /// Records a range of messages that are sent for the first time.
    pub(super) fn add_range(
        &mut self,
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
        let mut new =
            SentRange { history: replay.number, start: range.start, messages, escaping, blocks, are_copies };
        for index in range {
            let prepared = self.prepared(replay, index)?;
            new.messages.push(fingerprint(&prepared).clone());
            new.blocks.extend(prepared.blocks.clone());
        }
        match self.entries.last_mut() {
            // A tool loop adds a range at each request.
            Some(TranscriptEntry::Replayed(last)) if last.is_continued_by(&new) => {
                last.messages.append(&mut new.messages)
            }
            _ => self.entries.push(TranscriptEntry::Replayed(new)),
        }
        Ok(())
    }

    pub(super) fn add_stand_in(&mut self, job: AssemblyJob<'_>, message: &Message, level: Level) {
        let parts = vec![AddedPart::Text(message.text())];
        let trust = job.program.plan.level_name(level).to_owned();
        self.entries.push(TranscriptEntry::Added(AddedMessage {
            role: Speaker::User,
            parts,
            trust,
            is_example: true,
        }));
    }
}

impl SentRange {
    fn is_continued_by(&self, next: &SentRange) -> bool {
        (self.history, self.range().end, self.escaping, self.are_copies)
            == (next.history, next.start, next.escaping, next.are_copies)
            && self.blocks == next.blocks
    }
}

/// The rules under which messages were first sent, whatever the plan says now.
pub(super) struct PastRules<'a> {
    job: AssemblyJob<'a>,
    escaping: HistoryEscaping,
    /// The guard of that time, if its delimiters differ from the plan's.
    past_guard: Option<Guard>,
    user_text: EscapePolicy,
    tool_results: EscapePolicy,
    results_by_tool: BTreeMap<String, EscapePolicy>,
}

impl<'a> PastRules<'a> {
    pub fn new(job: AssemblyJob<'a>, escaping: &HistoryEscaping) -> Self {
        let policy = |recorded: &TextEscaping| EscapePolicy {
            level: if recorded.is_guarded { Level(usize::MAX) } else { Level::OPERATOR },
            rules: recorded.rules.clone(),
            ..EscapePolicy::default()
        };
        let delimiters = &escaping.delimiters;
        PastRules {
            job,
            escaping: escaping.clone(),
            past_guard: (*delimiters != job.program.plan.delimiters).then(|| Guard::new(delimiters)),
            user_text: policy(&escaping.user_text),
            tool_results: policy(&escaping.tool_results),
            results_by_tool: escaping
                .results_by_tool
                .iter()
                .map(|(tool, recorded)| (tool.clone(), policy(recorded)))
                .collect(),
        }
    }

    pub fn rules<'r>(&'r self, blocks: &'r StoredBlocks) -> ReplayRules<'r> {
        ReplayRules {
            guard: self.past_guard.as_ref().unwrap_or(&self.job.program.guard),
            user_text: &self.user_text,
            tool_results: &self.tool_results,
            results_by_tool: &self.results_by_tool,
            clipping: &self.escaping.clipping,
            blocks,
        }
    }

    pub fn is_current(&self, replay: &HistoryReplay<'_>) -> bool {
        self.escaping == current_escaping(replay)
    }

    /// These rules with whatever a reload has protected since, if it has: delimiters, or text that was trusted. A
    /// message that they would change holds a delimiter that was let through.
    pub fn stricter(&self, replay: &HistoryReplay<'_>) -> Option<PastRules<'a>> {
        let (past, present) = (&self.escaping, current_escaping(replay));
        let guarded = |past: &TextEscaping, present: &TextEscaping| TextEscaping {
            is_guarded: past.is_guarded || present.is_guarded,
            rules: past.rules.clone(),
        };
        let of_tool = |tool: &String| {
            let [past, present] =
                [past, &present].map(|all| all.results_by_tool.get(tool).unwrap_or(&all.tool_results));
            (tool.clone(), guarded(past, present))
        };
        let stricter = HistoryEscaping {
            delimiters: Delimiters {
                keys: &past.delimiters.keys | &present.delimiters.keys,
                any_label: past.delimiters.any_label || present.delimiters.any_label,
                unprotected: &past.delimiters.unprotected & &present.delimiters.unprotected,
            },
            user_text: guarded(&past.user_text, &present.user_text),
            tool_results: guarded(&past.tool_results, &present.tool_results),
            results_by_tool: past
                .results_by_tool
                .keys()
                .chain(present.results_by_tool.keys())
                .map(of_tool)
                .collect(),
            clipping: past.clipping.clone(),
        };
        (stricter != *past).then(|| PastRules::new(self.job, &stricter))
    }
}

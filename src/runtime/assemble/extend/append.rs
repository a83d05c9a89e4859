//! Writes the previous request again, and appends what is new.

use std::sync::Arc;

use super::super::budget::SummaryNeed;
use super::super::history::{HistoryReplay, PreparedMessage, SentHistory};
use super::super::layout::{Layout, LayoutPiece};
use super::super::origins::{MessageSpan, SpanOrigin};
use super::super::summarize::SentPart;
use super::super::writer::MessageWriter;
use super::record::{PastRules, added, fingerprint};
use super::units::{OwnMessage, UnitKind};
use super::updates::{self, PendingUpdate};
use super::{ExtendError, ExtendResult, FreshRequest, newly_protected};
use crate::plan::{Api, NodeId, Speaker, Unit};
use crate::runtime::conversation::{
    AddedMessage, BlockUpdate, BreakCause, CallCuts, Fingerprint, HistoryState, SentRange, Transcript,
    TranscriptEntry,
};
use crate::runtime::error::Error;
use crate::runtime::message::{Message, Part, Role, Tool};
use crate::runtime::providers::SystemUpdates;

/// A request under construction that extends the previous request.
pub(super) struct ExtendedRequest<'f, 't, 'a> {
    pub fresh: &'f FreshRequest<'f, 't, 'a>,
    pub transcript: Transcript,
    pub writer: MessageWriter,
    /// The number of messages up to and including the last history message.
    pub history_end: Option<usize>,
    pub updates: Vec<BlockUpdate>,
    /// The added messages that no answer follows, and whether the host has stored each.
    pub unanswered: Vec<(AddedMessage, bool)>,
    /// System updates that were taken off the end of the last request, to be sent again further on.
    pub moved: Vec<AddedMessage>,
    /// Whether the updates must wait for a later request.
    pub is_deferred: bool,
    /// Whether a clearing has changed a message that was sent.
    pub is_edited: bool,
    /// Whether the history has grown to end with the model's turn.
    awaits_user: bool,
}

fn history_break(history: Option<&HistoryReplay<'_>>, index: usize, how: &str) -> ExtendError {
    let name = history.map_or("history", |history| history.name);
    ExtendError::PrefixBreak(BreakCause::History, format!("`{name}[{index}]` {how}"))
}

impl<'f, 't, 'a> ExtendedRequest<'f, 't, 'a> {
    /// Extends `last`. With `recut`, the cuts of the last history replace those that its messages were sent with.
    pub fn new(
        fresh: &'f FreshRequest<'f, 't, 'a>,
        last: &Transcript,
        recut: Option<&CallCuts>,
    ) -> ExtendResult<Self> {
        let mut transcript = last.clone();
        transcript.histories.resize_with(fresh.histories.len(), HistoryState::default);
        if let Some((state, cuts)) = transcript.histories.last_mut().zip(recut) {
            state.cuts = cuts.clone();
            state.reread_bytes = 0;
        }
        let mut extension = ExtendedRequest {
            fresh,
            transcript,
            writer: MessageWriter::default(),
            history_end: None,
            updates: Vec::new(),
            unanswered: Vec::new(),
            moved: Vec::new(),
            is_deferred: false,
            is_edited: false,
            awaits_user: false,
        };
        extension.replay(last, recut.is_some())?;
        extension.append_history()?;
        extension.append_own()?;
        Ok(extension)
    }

    /// The start of `last` that a summary will replace, with a mark at its end, unless it has messages that are new.
    pub fn part_to_summarize(
        fresh: &'f FreshRequest<'f, 't, 'a>,
        last: &Transcript,
        need: &SummaryNeed,
        tools: &mut [Tool],
    ) -> Option<SentPart<'t, 'a>> {
        let mut request = ExtendedRequest::new(fresh, last, None)
            .ok()
            .filter(|_| need.end <= last.consumed(need.history))?;
        let mut sent = request.sent_histories().into_iter().nth(need.history)?;
        sent.kept.iter_mut().for_each(|range| *range = range.start.min(need.end)..range.end.min(need.end));
        request.history_end = Some(request.writer.end_of_history(sent.replay.node, need.end)?);
        request.writer.truncate(request.history_end?);
        request.transcript.last_mark = None;
        // Once the part's last result is cleared, the cache has nothing that ends there, and a mark would only cost.
        let cleared = sent.cuts.cleared.end();
        if cleared > 0 && cleared >= sent.replay.outline.calls_before(need.end) {
            request.set_marks(tools, &[]);
        } else {
            request.place_marks(tools);
        }
        Some((request.writer, sent))
    }

    pub fn sent_histories(&self) -> Vec<SentHistory<'t, 'a>> {
        let sent = |(replay, state): (&&'t HistoryReplay<'a>, &HistoryState)| SentHistory {
            replay,
            kept: self.transcript.kept(replay.number).collect(),
            cuts: state.cuts.clone(),
            summarized: state
                .summary
                .as_ref()
                .filter(|_| state.is_summary_sent)
                .map_or(0, |summary| summary.end),
        };
        self.fresh.histories.iter().zip(&self.transcript.histories).map(sent).collect()
    }

    /// The size of the messages as the model will read them.
    pub fn size(&self, unit: Unit) -> Result<usize, Error> {
        let job = self.fresh.job;
        let mut total = 0;
        for entry in &self.transcript.entries {
            match entry {
                TranscriptEntry::Added(added) => total += job.measure(unit, &added.message())?,
                TranscriptEntry::Replayed(sent) => {
                    let history = self
                        .fresh
                        .histories
                        .get(sent.history)
                        .zip(self.transcript.histories.get(sent.history));
                    let Some((replay, state)) = history.filter(|_| !sent.are_copies) else { continue };
                    total += sent
                        .range()
                        .map(|index| replay.message_size(index, &state.cuts, unit))
                        .sum::<Result<usize, _>>()?;
                }
            }
        }
        Ok(total)
    }

    fn replay(&mut self, last: &Transcript, is_recut: bool) -> ExtendResult<()> {
        let past: Vec<_> = last.escapings.iter().map(|used| PastRules::new(self.fresh.job, used)).collect();
        let mut entries = std::mem::take(&mut self.transcript.entries);
        for entry in &mut entries {
            match entry {
                TranscriptEntry::Replayed(sent) => {
                    self.replay_range(sent, past.get(sent.escaping), is_recut)?
                }
                TranscriptEntry::Added(added) => self.write_earlier(added),
            }
        }
        self.transcript.entries = entries;
        Ok(())
    }

    /// Writes messages of a history again. Each must be as it was sent, unless it `is_recut` by a clearing.
    fn replay_range(
        &mut self,
        sent: &mut SentRange,
        past: Option<&PastRules<'_>>,
        is_recut: bool,
    ) -> ExtendResult<()> {
        let history = self.fresh.histories.get(sent.history).copied();
        let cuts = self.transcript.histories.get(sent.history).map(|state| state.cuts.clone());
        let (Some(history), Some(past), Some(cuts)) = (history, past, cuts) else {
            return Err(history_break(history, sent.start, "was sent, and is no longer there"));
        };
        let cut = |number| cuts.sent(number);
        let rules = past.rules(&sent.blocks);
        let is_current = past.is_current(history) && sent.blocks.is_empty();
        let stricter = past.stricter(history);
        for (index, sent_as) in sent.range().zip(&mut sent.messages) {
            if index >= history.len() {
                return Err(history_break(Some(history), index, "was sent, and is no longer there"));
            }
            let prepared = if is_current {
                history.prepared(index, &cut)?
            } else {
                Arc::new(history.prepare(index, &cut, &rules)?)
            };
            let now = fingerprint(&prepared);
            if now != sent_as && !is_recut {
                return Err(history_break(Some(history), index, "is not as it was sent"));
            }
            if let Some(stricter) = &stricter
                && fingerprint(&history.prepare(index, &cut, &stricter.rules(&sent.blocks))?) != now
            {
                return Err(newly_protected(&format!("`{}[{index}]`", history.name)));
            }
            if now != sent_as {
                self.is_edited = true;
                sent_as.clone_from(now);
            }
            if sent.are_copies {
                self.take_copy(&prepared);
            } else {
                self.write_replayed(history.node, prepared);
            }
        }
        Ok(())
    }

    fn write_earlier(&mut self, added: &AddedMessage) {
        let level = self.fresh.job.program.plan.level_named(&added.trust);
        self.writer.message(added.message(), SpanOrigin::Earlier, level);
        self.unanswered.push((added.clone(), false));
    }

    fn write_replayed(&mut self, node: NodeId, prepared: Arc<PreparedMessage>) {
        if !prepared.messages.is_empty() {
            self.history_end = Some(self.writer.messages.len() + prepared.messages.len());
            self.unanswered.clear();
        }
        self.writer.replay(node, prepared);
    }

    /// Whether a history message is the host's copy of an unanswered added message, which is then marked as stored.
    fn take_copy(&mut self, prepared: &PreparedMessage) -> bool {
        let [message] = prepared.messages.as_slice() else { return false };
        let original =
            self.unanswered.iter_mut().find(|(added, is_stored)| !is_stored && added.matches_copy(message));
        original.map(|(_, is_stored)| *is_stored = true).is_some()
    }

    fn append_history(&mut self) -> ExtendResult<()> {
        let Some((history, earlier)) = self.fresh.histories.split_last() else { return Ok(()) };
        for other in earlier {
            let consumed = self.transcript.consumed(other.number);
            if other.len() > consumed {
                return Err(history_break(Some(other), consumed, "is new, but not at the end"));
            }
        }
        let consumed = self.transcript.consumed(history.number);
        let end = history.len();
        let mut start = consumed;
        while start < end && self.take_copy(&*self.transcript.prepared(history, start)?) {
            start += 1;
        }
        self.transcript.add_range(history, consumed..start, true)?;
        for index in start..end {
            let prepared = self.transcript.prepared(history, index)?;
            if let Some((first, last)) = prepared.messages.first().zip(prepared.messages.last()) {
                self.unwind_system_updates(first.role);
                self.awaits_user = last.role == Role::Assistant;
            }
            self.write_replayed(history.node, prepared);
        }
        self.transcript.add_range(history, start..end, false)?;
        match history.outline.compaction {
            Some(index) if index >= consumed => self.forget_hidden_blocks(history, index),
            _ => Ok(()),
        }
    }

    /// A provider reads no message before its own summary, so the blocks that were sent there count as not sent.
    fn forget_hidden_blocks(&mut self, history: &HistoryReplay<'_>, index: usize) -> ExtendResult<()> {
        let Some(mut visible) = self.transcript.leading_blocks.clone() else {
            return Err(history_break(
                Some(history),
                index,
                "holds a provider's summary, which hides the updates before it",
            ));
        };
        // Responses has its system messages among the others, so they may be hidden too.
        if history.list().skeleton(index).is_some_and(|item| item.native.api == Some(Api::OpenaiResponses)) {
            visible.iter_mut().for_each(|block| block.fingerprint = Fingerprint(String::new()));
        }
        // No update can stand for an example.
        visible
            .extend(self.transcript.sent_blocks.drain(..).filter(|block| block.role == Speaker::Assistant));
        self.transcript.sent_blocks = visible;
        Ok(())
    }

    /// Takes unanswered system updates off the end, before a message of `role` is appended. Claude accepts a
    /// mid-conversation system message only right before its own turn.
    fn unwind_system_updates(&mut self, role: Role) {
        let needs_answer = self.fresh.system_updates == SystemUpdates::BeforeAnswer;
        if !needs_answer || matches!(role, Role::Assistant | Role::System) {
            return;
        }
        while self.writer.messages.iter().any(|message| message.role != Role::System)
            && let Some((added, _)) = self.unanswered.pop_if(|(added, _)| added.role == Speaker::System)
        {
            let entries = &mut self.transcript.entries;
            if let Some(last) = entries.iter().rposition(|entry| matches!(entry, TranscriptEntry::Added(_))) {
                entries.remove(last);
            }
            self.writer.truncate(self.writer.messages.len().saturating_sub(1));
            self.moved.insert(0, added);
        }
    }

    fn append_own(&mut self) -> ExtendResult<()> {
        if self.is_mid_turn() {
            self.is_deferred = true;
            if self.moved.is_empty() {
                return Ok(());
            }
            let reason = "the last request ended with a system update that got no answer".to_owned();
            return Err(ExtendError::PrefixBreak(BreakCause::Unanswered, reason));
        }
        let fresh = self.fresh;
        let before = std::mem::replace(&mut self.transcript.sent_blocks, fresh.sent_blocks());
        let mut updates = updates::between(&before, &fresh.units);
        if updates.iter().any(|update| update.sent.role == Speaker::Assistant) {
            let reason = "an `assistant` message of the prompt changed".to_owned();
            return Err(ExtendError::PrefixBreak(BreakCause::Example, reason));
        }
        let whole = self.messages_to_append(&updates);
        updates.retain(|update| update.message.is_none_or(|message| !whole.contains(&message)));
        self.updates = updates.iter().filter_map(PendingUpdate::report).collect();
        let (system, user): (Vec<_>, Vec<_>) =
            updates.iter().partition(|update| update.sent.role == Speaker::System);

        let ends_with_user = !user.is_empty() || !whole.is_empty() || !self.ends_with(Role::Assistant);
        let is_system_allowed = fresh.system_updates.is_allowed(ends_with_user);
        let first = if is_system_allowed { user } else { [system.as_slice(), &user].concat() };
        if !is_system_allowed {
            self.resend_moved(Speaker::User);
        }
        self.append_updates(Speaker::User, &first)?;
        for own in whole.iter().filter_map(|message| fresh.own.get(*message)) {
            self.append(own.role, own.pieces);
        }
        if is_system_allowed {
            self.resend_moved(Speaker::System);
            self.append_updates(Speaker::System, &system)?;
        }
        Ok(())
    }

    fn ends_with(&self, role: Role) -> bool {
        self.writer.messages.last().is_some_and(|last| last.role == role)
    }

    /// Whether nothing may be appended: the turn paused in a provider's own tool.
    fn is_mid_turn(&self) -> bool {
        let is_paused = self.writer.messages.last().is_some_and(Message::is_paused);
        let has_tail = self.fresh.own.iter().any(|own| own.is_tail);
        !has_tail && is_paused && self.ends_with(Role::Assistant)
    }

    /// The indexes of the own messages to append unwrapped: events, speech, and a message that opens a turn.
    fn messages_to_append(&self, updates: &[PendingUpdate<'_, '_, '_>]) -> Vec<usize> {
        let fresh = self.fresh;
        let is_user_tail = |own: &OwnMessage<'_, '_, '_>| own.is_tail && own.role == Speaker::User;
        let is_speech =
            |index| fresh.units.iter().any(|unit| unit.message == index && unit.kind == UnitKind::Speech);
        let has_changed = |index| updates.iter().any(|update| update.message == Some(index));
        let is_due = |(index, own): &(usize, &OwnMessage<'_, '_, '_>)| match own.is_event() {
            true => {
                let message = added(fresh.job, own.role, own.pieces).message();
                !self.unanswered.iter().any(|(earlier, _)| earlier.matches_copy(&message))
                    && !self.repeats_in_loop(&message)
            }
            false if !is_user_tail(own) => false,
            false if is_speech(*index) => self.awaits_user || has_changed(*index),
            false => self.awaits_user && !has_changed(*index) && fresh.depends_on_history(own),
        };
        let mut due: Vec<_> = fresh.own.iter().enumerate().filter(is_due).map(|(index, _)| index).collect();
        if due.is_empty()
            && self.awaits_user
            && updates.iter().all(|update| update.message.is_none() || update.sent.role != Speaker::User)
        {
            due.extend(fresh.own.iter().rposition(is_user_tail));
        }
        due
    }

    /// Whether an event has been sent since the user last spoke. In a framework's loop the host cannot take it out of
    /// the data between two steps.
    fn repeats_in_loop(&self, event: &Message) -> bool {
        // The host's copy of an event is not the user's speech.
        let is_copy = |index| {
            let given = self.fresh.histories.last().and_then(|history| history.list().skeleton(index));
            given.is_some_and(|message| message.content.iter().any(Part::is_stored))
        };
        let is_in_turn = |(index, message): &(usize, &Message)| {
            let is_given = |span: &MessageSpan| {
                span.message == *index
                    && matches!(span.origin, SpanOrigin::History { index, .. } if !is_copy(index))
            };
            message.role != Role::User
                || message.has_tool_result()
                || !self.writer.spans.iter().rev().any(is_given)
        };
        let mut turn = self.writer.messages.iter().enumerate().rev().take_while(is_in_turn);
        self.fresh.job.framework.is_some()
            && turn.any(|(_, sent)| sent.role == event.role && sent.text() == event.text())
    }

    fn resend_moved(&mut self, role: Speaker) {
        for moved in self.moved.clone() {
            let moved = AddedMessage { role, ..moved };
            self.write_earlier(&moved);
            self.transcript.entries.push(TranscriptEntry::Added(moved));
        }
    }

    fn append_updates(&mut self, role: Speaker, updates: &[&PendingUpdate<'_, '_, 'a>]) -> Result<(), Error> {
        let mut pieces = Vec::new();
        for update in updates {
            update.write(&self.fresh.job.program.guard, &mut pieces)?;
        }
        if !pieces.is_empty() {
            Layout::uncut(self.fresh.job).guard_joins(&mut pieces)?;
            self.append(role, &pieces);
        }
        Ok(())
    }

    fn append(&mut self, role: Speaker, pieces: &[LayoutPiece<'_, '_>]) {
        self.unwind_system_updates(role.into());
        self.writer.open(role.into());
        pieces.iter().for_each(|piece| self.writer.write(piece));
        self.transcript.entries.push(TranscriptEntry::Added(added(self.fresh.job, role, pieces)));
    }
}

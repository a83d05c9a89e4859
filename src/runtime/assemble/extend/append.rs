//! Writes the previous request again, and appends what is new.

use super::super::history::HistoryReplay;
use super::super::layout::{Layout, LayoutPiece};
use super::super::origins::SpanOrigin;
use super::super::writer::MessageWriter;
use super::record::{PastRules, added, fingerprint};
use super::units::{OwnMessage, UnitKind};
use super::updates::{self, PendingUpdate};
use super::{ExtendError, ExtendResult, FreshRequest, newly_protected};
use crate::plan::{Level, NodeId, Speaker};
use crate::runtime::conversation::{AddedMessage, BlockUpdate, BreakCause, Transcript, TranscriptEntry};
use crate::runtime::error::Error;
use crate::runtime::message::{Message, Role};
use crate::runtime::providers::{self, SystemUpdates};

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
    /// Whether the history has grown to end with the model's turn.
    awaits_user: bool,
}

fn history_break(history: Option<&HistoryReplay<'_>>, index: usize, how: &str) -> ExtendError {
    let name = history.map_or("history", |history| history.name);
    ExtendError::PrefixBreak(BreakCause::History, format!("`{name}[{index}]` {how}"))
}

impl<'f, 't, 'a> ExtendedRequest<'f, 't, 'a> {
    pub fn new(fresh: &'f FreshRequest<'f, 't, 'a>, last: &Transcript) -> ExtendResult<Self> {
        let mut extension = ExtendedRequest {
            fresh,
            transcript: last.clone(),
            writer: MessageWriter::default(),
            history_end: None,
            updates: Vec::new(),
            unanswered: Vec::new(),
            moved: Vec::new(),
            is_deferred: false,
            awaits_user: false,
        };
        extension.replay(last)?;
        extension.append_history()?;
        extension.append_own(last)?;
        Ok(extension)
    }

    fn replay(&mut self, last: &Transcript) -> ExtendResult<()> {
        let past: Vec<_> = last.escapings.iter().map(|used| PastRules::new(self.fresh.job, used)).collect();
        for entry in &last.entries {
            let replayed = match entry {
                TranscriptEntry::Replayed(replayed) => replayed,
                TranscriptEntry::Added(added) => {
                    self.write_earlier(added);
                    continue;
                }
            };
            let history = self.fresh.histories.get(replayed.history).copied();
            for (index, sent) in replayed.range().zip(&replayed.messages) {
                let message = history.and_then(|history| history.message(index));
                let (Some(history), Some(message), Some(past)) =
                    (history, message, past.get(replayed.escaping))
                else {
                    return Err(history_break(history, index, "was sent, and is no longer there"));
                };
                let rules = past.rules(replayed);
                let prepared = history.prepare(index, message, &rules)?;
                if fingerprint(prepared.message.as_ref()) != *sent {
                    return Err(history_break(Some(history), index, "is not as it was sent"));
                }
                if past.may_be_weaker(history) && history.has_unescaped_delimiter(index, &rules)? {
                    return Err(newly_protected(&format!("`{}[{index}]`", history.name)));
                }
                match prepared.message {
                    Some(message) if replayed.are_copies => {
                        self.take_copy(&message);
                    }
                    Some(message) => self.write_replayed(history.node, index, message, prepared.level),
                    None => {}
                }
            }
        }
        Ok(())
    }

    fn write_earlier(&mut self, added: &AddedMessage) {
        let level = self.fresh.job.program.plan.level_named(&added.trust);
        self.writer.message(added.message(), SpanOrigin::Earlier, level);
        self.unanswered.push((added.clone(), false));
    }

    fn write_replayed(&mut self, node: NodeId, index: usize, message: Message, level: Level) {
        self.writer.message(message, SpanOrigin::History { node, index }, level);
        self.history_end = Some(self.writer.messages.len());
        self.unanswered.clear();
    }

    /// Whether a history message is the host's copy of an unanswered added message, which is then marked as stored.
    fn take_copy(&mut self, message: &Message) -> bool {
        let original =
            self.unanswered.iter_mut().find(|(added, is_stored)| !is_stored && added.matches_copy(message));
        original.map(|(_, is_stored)| *is_stored = true).is_some()
    }

    fn append_history(&mut self) -> ExtendResult<()> {
        let Some((history, earlier)) = self.fresh.histories.split_last() else { return Ok(()) };
        for (number, other) in earlier.iter().enumerate() {
            let consumed = self.transcript.consumed(number);
            if other.len() > consumed {
                return Err(history_break(Some(other), consumed, "is new, but not at the end"));
            }
        }
        let number = earlier.len();
        let consumed = self.transcript.consumed(number);
        let end = history.len();
        let mut start = consumed;
        while start < end
            && history.prepared(start)?.message.as_ref().is_some_and(|next| self.take_copy(next))
        {
            start += 1;
        }
        self.transcript.add_range(number, history, consumed..start, true)?;
        for index in start..end {
            let prepared = history.prepared(index)?;
            let Some(message) = prepared.message.clone() else { continue };
            self.unwind_system_updates(message.role);
            self.awaits_user = message.role == Role::Assistant;
            self.write_replayed(history.node, index, message, prepared.level);
        }
        self.transcript.add_range(number, history, start..end, false)?;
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
            self.writer.pop();
            self.moved.insert(0, added);
        }
    }

    fn append_own(&mut self, last: &Transcript) -> ExtendResult<()> {
        if self.is_mid_turn() {
            self.is_deferred = true;
            if self.moved.is_empty() {
                return Ok(());
            }
            let reason = "the last request ended with a system update that got no answer".to_owned();
            return Err(ExtendError::PrefixBreak(BreakCause::Unanswered, reason));
        }
        let fresh = self.fresh;
        let mut updates = updates::between(&last.sent_blocks, &fresh.units);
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
        self.transcript.sent_blocks = fresh.sent_blocks();
        Ok(())
    }

    fn ends_with(&self, role: Role) -> bool {
        self.writer.messages.last().is_some_and(|last| last.role == role)
    }

    /// Whether nothing may be appended: a tool call awaits its result, or the turn paused in a provider's own tool.
    fn is_mid_turn(&self) -> bool {
        let is_paused = self.writer.messages.last().is_some_and(Message::is_paused);
        let has_tail = self.fresh.own.iter().any(|own| own.is_tail);
        !has_tail
            && self.ends_with(Role::Assistant)
            && (is_paused || providers::ends_with_open_call(&self.writer.messages))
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

//! Writes the last request again, and appends what is new.

use super::super::layout::{Layout, Piece};
use super::super::outline::Origin;
use super::super::writer::Writer;
use super::record::{Archive, Numbered, added, fingerprint};
use super::units::{Kind, Own};
use super::updates::{self, Update};
use super::{Break, Fresh, Outcome, newly_protected};
use crate::plan::{Level, Speaker};
use crate::runtime::conversation::{Added, BlockUpdate, BreakCause, Entry, Transcript};
use crate::runtime::error::Error;
use crate::runtime::message::{Message, PartKind, Role};
use crate::runtime::providers;

/// A request that extends the last one, as far as it has been written.
pub(super) struct Extension<'f, 't, 'a> {
    fresh: &'f Fresh<'f, 't, 'a>,
    pub transcript: Transcript,
    pub writer: Writer,
    /// How many messages there are up to the last that is from a history.
    pub history_end: Option<usize>,
    pub updates: Vec<BlockUpdate>,
    /// The added messages that no answer follows, and whether the host has stored each.
    pub unanswered: Vec<(Added, bool)>,
    /// System updates that were taken off the end of the last request, to be sent again further on.
    pub moved: Vec<Added>,
    /// Whether what has changed must wait for a later request.
    pub is_deferred: bool,
    /// Whether the history has grown to end with the model's turn.
    awaits_user: bool,
}

fn edited(history: Option<&Numbered<'_, '_>>, index: usize, how: &str) -> Break {
    let name = history.map_or("history", |history| history.replay.name);
    Break::Because(BreakCause::History, format!("`{name}[{index}]` {how}"))
}

impl<'f, 't, 'a> Extension<'f, 't, 'a> {
    pub fn new(fresh: &'f Fresh<'f, 't, 'a>, last: &Transcript) -> Outcome<Self> {
        let (writer, updates, unanswered, moved) = Default::default();
        let transcript = last.clone();
        let mut extension = Extension {
            fresh,
            transcript,
            writer,
            history_end: None,
            updates,
            unanswered,
            moved,
            is_deferred: false,
            awaits_user: false,
        };
        extension.replay(last)?;
        extension.append_history()?;
        extension.append_own(last)?;
        Ok(extension)
    }

    fn replay(&mut self, last: &Transcript) -> Outcome<()> {
        let archive = Archive::new(self.fresh.job, &last.escapings);
        for entry in &last.entries {
            let run = match entry {
                Entry::Replayed(run) => run,
                Entry::Added(added) => {
                    self.write_earlier(added);
                    continue;
                }
            };
            let history = self.fresh.histories.get(run.history);
            for (index, sent) in run.range().zip(&run.messages) {
                let prepared =
                    history.map(|history| archive.prepare(history.replay, run, index)).transpose()?;
                let (Some(history), Some(Some(prepared))) = (history, prepared) else {
                    return Err(edited(history, index, "was sent, and is no longer there"));
                };
                if fingerprint(prepared.message.as_ref()) != *sent {
                    return Err(edited(Some(history), index, "is not as it was sent"));
                }
                if archive.holds_unescaped_key(history.replay, run, index)? {
                    return Err(newly_protected(&format!("`{}[{index}]`", history.replay.name)));
                }
                match prepared.message {
                    Some(message) if run.are_copies => drop(self.take_copy(&message)),
                    Some(message) => self.write_replayed(*history, index, message, prepared.level),
                    None => {}
                }
            }
        }
        Ok(())
    }

    fn write_earlier(&mut self, added: &Added) {
        let level = self.fresh.job.program.plan.level_named(&added.trust);
        self.writer.message(added.message(), Origin::Earlier, level);
        self.unanswered.push((added.clone(), false));
    }

    fn write_replayed(&mut self, history: Numbered<'_, '_>, index: usize, message: Message, level: Level) {
        self.writer.message(message, Origin::History { node: history.replay.node, index }, level);
        self.history_end = Some(self.writer.messages.len());
        self.unanswered.clear();
    }

    /// Whether a message of the history is the host's copy of one that the prompt has just added.
    fn take_copy(&mut self, message: &Message) -> bool {
        let original =
            self.unanswered.iter_mut().find(|(added, is_stored)| !is_stored && added.says_as(message));
        original.map(|(_, is_stored)| *is_stored = true).is_some()
    }

    fn append_history(&mut self) -> Outcome<()> {
        let Some((history, earlier)) = self.fresh.histories.split_last() else { return Ok(()) };
        if let Some(grown) =
            earlier.iter().find(|other| other.replay.len() > self.transcript.seen(other.number))
        {
            return Err(edited(
                Some(grown),
                self.transcript.seen(grown.number),
                "is new, but not at the end",
            ));
        }
        let (job, seen, end) = (self.fresh.job, self.transcript.seen(history.number), history.replay.len());
        let mut start = seen;
        while start < end
            && history.replay.prepared(start)?.message.as_ref().is_some_and(|next| self.take_copy(next))
        {
            start += 1;
        }
        self.transcript.add_run(job, *history, seen..start, true)?;
        for index in start..end {
            let prepared = history.replay.prepared(index)?;
            let Some(message) = prepared.message.clone() else { continue };
            self.make_way_for(message.role);
            self.awaits_user = message.role == Role::Assistant;
            self.write_replayed(*history, index, message, prepared.level);
        }
        self.transcript.add_run(job, *history, start..end, false)?;
        Ok(())
    }

    /// Claude takes a later system message only before its own turn, so one that got no answer has to move.
    fn make_way_for(&mut self, role: Role) {
        if !self.fresh.updates.needs_answer() || matches!(role, Role::Assistant | Role::System) {
            return;
        }
        while self.writer.messages.iter().any(|message| message.role != Role::System)
            && let Some((added, _)) = self.unanswered.pop_if(|(added, _)| added.role == Speaker::System)
        {
            let entries = &mut self.transcript.entries;
            entries
                .iter()
                .rposition(|entry| matches!(entry, Entry::Added(_)))
                .map(|last| entries.remove(last));
            self.writer.pop();
            self.moved.insert(0, added);
        }
    }

    fn append_own(&mut self, last: &Transcript) -> Outcome<()> {
        if self.is_mid_turn() {
            self.is_deferred = true;
            let reason = "the last request ended with a system update that got no answer".to_owned();
            return if self.moved.is_empty() {
                Ok(())
            } else {
                Err(Break::Because(BreakCause::Unanswered, reason))
            };
        }
        let fresh = self.fresh;
        let mut updates = updates::between(&last.told, &fresh.units);
        if updates.iter().any(|update| update.told.role == Speaker::Assistant) {
            let reason = "an `assistant` message of the prompt changed".to_owned();
            return Err(Break::Because(BreakCause::Example, reason));
        }
        let whole = self.sent_whole(&updates);
        updates.retain(|update| update.message.is_none_or(|message| !whole.contains(&message)));
        self.updates = updates.iter().filter_map(Update::report).collect();
        let (system, user): (Vec<_>, Vec<_>) =
            updates.iter().partition(|update| update.told.role == Speaker::System);

        let ends_with_user = !user.is_empty() || !whole.is_empty() || !self.ends_with(Role::Assistant);
        let is_system_allowed = fresh.updates.is_allowed(ends_with_user);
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
        self.transcript.told = fresh.told();
        Ok(())
    }

    fn ends_with(&self, role: Role) -> bool {
        self.writer.messages.last().is_some_and(|last| last.role == role)
    }

    /// Nothing may come between a call and its result, or after a turn that paused in a provider's own tool.
    fn is_mid_turn(&self) -> bool {
        let part = self.writer.messages.last().and_then(|last| last.content.last());
        let is_paused =
            part.is_some_and(|part| matches!(&part.kind, PartKind::Provider(part) if !part.thinking));
        let has_tail = self.fresh.own.iter().any(|own| own.is_tail);
        !has_tail
            && self.ends_with(Role::Assistant)
            && (is_paused || providers::ends_with_open_call(&self.writer.messages))
    }

    /// Which of the prompt's own messages are appended as they are: events, speech, and what opens a turn.
    fn sent_whole(&self, updates: &[Update<'_, '_, '_>]) -> Vec<usize> {
        let fresh = self.fresh;
        let is_user_tail = |own: &Own<'_, '_, '_>| own.is_tail && own.role == Speaker::User;
        let is_speech =
            |index| fresh.units.iter().any(|unit| unit.message == index && unit.kind == Kind::Speech);
        let has_changed = |index| updates.iter().any(|update| update.message == Some(index));
        let is_due = |(index, own): &(usize, &Own<'_, '_, '_>)| match own.is_event() {
            true => {
                let message = added(fresh.job, own.role, own.pieces).message();
                !self.unanswered.iter().any(|(earlier, _)| earlier.says_as(&message))
            }
            false if !is_user_tail(own) => false,
            false if is_speech(*index) => self.awaits_user || has_changed(*index),
            false => self.awaits_user && !has_changed(*index) && fresh.depends_on_history(own),
        };
        let mut due: Vec<_> = fresh.own.iter().enumerate().filter(is_due).map(|(index, _)| index).collect();
        if due.is_empty()
            && self.awaits_user
            && updates.iter().all(|update| update.message.is_none() || update.told.role != Speaker::User)
        {
            due.extend(fresh.own.iter().rposition(is_user_tail));
        }
        due
    }

    fn resend_moved(&mut self, role: Speaker) {
        for moved in self.moved.clone() {
            let moved = Added { role, ..moved };
            self.write_earlier(&moved);
            self.transcript.entries.push(Entry::Added(moved));
        }
    }

    fn append_updates(&mut self, role: Speaker, updates: &[&Update<'_, '_, 'a>]) -> Result<(), Error> {
        let (job, mut pieces) = (self.fresh.job, Vec::new());
        for update in updates {
            update.write(&job.program.guard, &mut pieces)?;
        }
        if !pieces.is_empty() {
            Layout::uncut(job).seal(&mut pieces)?;
            self.append(role, &pieces);
        }
        Ok(())
    }

    fn append(&mut self, role: Speaker, pieces: &[Piece<'_, '_>]) {
        self.make_way_for(role.into());
        self.writer.open(role.into());
        pieces.iter().for_each(|piece| self.writer.write(piece));
        self.transcript.entries.push(Entry::Added(added(self.fresh.job, role, pieces)));
    }
}

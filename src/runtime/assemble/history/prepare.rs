//! Makes one message of a history ready to send: repairs it, makes its cuts, and guards what is left.
//!
//! `cache.rs` must know of all that this module reads.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::OnceLock;

use smallvec::SmallVec;

use super::super::loose_text::{LooseText, guard_loose_texts};
use super::super::origins::DetachedText;
use super::HistoryReplay;
use crate::plan::{Api, EscapePolicy, HistoryRules, Level};
use crate::runtime::conversation::{CallCut, Fingerprint, StoredBlocks};
use crate::runtime::edits::{Edit, EditKind};
use crate::runtime::error::Error;
use crate::runtime::guard::{Guard, GuardCounts};
use crate::runtime::history::stand_ins::{self, ContentSize};
use crate::runtime::history::{OutlinedCall, repairs};
use crate::runtime::message::{
    ContentForm, Message, Part, PartKind, Role, TextOrigin, ToolResult, UntrustedText,
};

#[derive(Default)]
pub(in crate::runtime::assemble) struct PreparedMessage {
    pub index: usize,
    /// The message, unless nothing is left of it, and then any results that the history lacks.
    pub messages: SmallVec<[Message; 1]>,
    pub level: Level,
    pub edits: Vec<Edit>,
    pub cut_warnings: Vec<String>,
    pub blocks: StoredBlocks,
    /// The names of the stored blocks that were not empty.
    pub shown: Vec<String>,
    pub detached: Vec<DetachedText>,
    /// The guard's changes outside tool results.
    pub(super) counts: GuardCounts,
    pub(super) size: OnceLock<usize>,
    pub fingerprint: OnceLock<Fingerprint>,
}

/// The guard and the policies with which a message is prepared.
#[derive(Clone, Copy)]
pub(in crate::runtime::assemble) struct ReplayRules<'r> {
    pub guard: &'r Guard,
    pub user_text: &'r EscapePolicy,
    pub tool_results: &'r EscapePolicy,
    pub results_by_tool: &'r BTreeMap<String, EscapePolicy>,
    pub clipping: &'r HistoryRules,
    /// Texts of stored blocks from an earlier request, which are not rendered again.
    pub blocks: &'r StoredBlocks,
}

struct MessagePreparer<'p, 'a> {
    replay: &'p HistoryReplay<'a>,
    rules: &'p ReplayRules<'p>,
    cut: &'p dyn Fn(usize) -> CallCut,
    prepared: PreparedMessage,
}

/// A call, with its number in the history.
type NumberedCall<'o> = (usize, &'o OutlinedCall);

fn json_as_text(mut part: Part) -> Part {
    if let PartKind::Json { value } = &part.kind {
        part.kind = PartKind::Text { text: value.to_value().to_string() };
    }
    part
}

impl HistoryReplay<'_> {
    pub fn prepare(
        &self,
        index: usize,
        cut: &dyn Fn(usize) -> CallCut,
        rules: &ReplayRules<'_>,
    ) -> Result<PreparedMessage, Error> {
        let given = self
            .list()
            .get(index)
            .ok_or_else(|| Error::data(format!("`{}[{index}]` is missing", self.name)))?;
        let level =
            if given.role == Role::Assistant { self.spec.assistant } else { self.spec.user_text.level };
        let prepared = PreparedMessage { index, level, ..PreparedMessage::default() };
        let mut preparer = MessagePreparer { replay: self, rules, cut, prepared };
        if repairs::is_blank(self.list(), index) {
            preparer.blank(given.role);
        } else {
            preparer.message(given)?;
        }
        Ok(preparer.prepared)
    }

    /// The calls whose call or result a message sends.
    pub(super) fn calls_in(&self, index: usize) -> impl Iterator<Item = NumberedCall<'_>> {
        self.outline.calls_in(index).filter_map(|number| Some((number, self.outline.calls.get(number)?)))
    }

    /// Whether a message comes right after a reply of the model's that called no tool.
    pub(super) fn follows_answer(&self, index: usize) -> bool {
        let previous = index.checked_sub(1).and_then(|previous| self.list().skeleton(previous));
        previous.is_some_and(|message| message.role == Role::Assistant)
            && self.outline.step_of(index).is_none_or(|step| step.calls.is_empty())
    }
}

impl<'p, 'a> MessagePreparer<'p, 'a> {
    fn report(&mut self, edit: Edit, call: Option<NumberedCall<'_>>) {
        self.prepared.edits.push(Edit {
            history: Some(self.replay.name.to_owned()),
            message: Some(self.prepared.index),
            tool: call.map(|(_, call)| call.name.clone()),
            call: call.map(|(number, call)| call.handle(number).into_owned()),
            ..edit
        });
    }

    fn report_repair(&mut self, why: &'static str, call: Option<NumberedCall<'_>>) {
        self.report(Edit::new(EditKind::Repaired, Some(why)), call);
    }

    fn report_cut(&mut self, kind: EditKind, why: &'static str, bytes: usize, call: NumberedCall<'_>) {
        self.report(Edit { bytes: Some(bytes), ..Edit::new(kind, Some(why)) }, Some(call));
    }

    fn blank(&mut self, role: Role) {
        if role != Role::User {
            return self.report_repair("the message is empty, so it is left out", None);
        }
        self.report_repair("the message is empty, so it says that it is", None);
        self.prepared.messages.push(repairs::user_note(repairs::EMPTY_MESSAGE));
    }

    fn calls(&self) -> impl Iterator<Item = NumberedCall<'p>> + use<'p, 'a> {
        self.replay.calls_in(self.prepared.index)
    }

    fn message(&mut self, given: Cow<'_, Message>) -> Result<(), Error> {
        let (had_parts, had_results) = (!given.content.is_empty(), given.has_tool_result());
        let mut message = match given {
            Cow::Owned(plain) => plain,
            Cow::Borrowed(rich) => {
                Message { role: rich.role, content: self.parts(rich)?, native: rich.native.clone() }
            }
        };
        self.guard_outside_results(&mut message)?;
        if message.content.iter().any(Part::is_stored) {
            message.content =
                self.replay.stored_parts(message.content, self.rules.blocks, &mut self.prepared)?;
            // The message takes the form of the prompt's own messages, as when it was first sent.
            message.native.form = ContentForm::Any;
        }
        Edit::of_guard(self.prepared.counts).for_each(|edit| self.report(edit, None));

        let mut lacking = self.lacking_results()?;
        if message.role != Role::Assistant {
            let end = message.content.iter().rposition(Part::is_tool_result).map_or(0, |last| last + 1);
            message.content.splice(end..end, lacking.drain(..));
        }
        if had_results && message.content.is_empty() && self.replay.follows_answer(self.prepared.index) {
            message = repairs::user_note(repairs::MOVED_RESULT);
        }
        self.prepared.messages.extend((!had_parts || !message.content.is_empty()).then_some(message));
        self.prepared.messages.extend((!lacking.is_empty()).then(|| Message::new(Role::Tool, lacking)));
        Ok(())
    }

    /// A copy of a message's parts, with its calls and results ready to send. A late result is sent elsewhere.
    fn parts(&mut self, given: &Message) -> Result<Vec<Part>, Error> {
        let mut parts = Vec::with_capacity(given.content.len());
        for (place, part) in given.content.iter().enumerate() {
            let here = (self.prepared.index, place);
            let call = self.calls().find(|(_, call)| call.position == here || call.result == Some(here));
            match (&part.kind, call) {
                (PartKind::ToolCall(_), Some(call)) => parts.push(self.call(part.clone(), call)),
                (PartKind::ToolResult(result), Some(call)) => parts.push(self.result(part, result, call)?),
                (PartKind::ToolResult(_), None) => {}
                _ => parts.push(part.clone()),
            }
        }
        Ok(parts)
    }

    /// The results that must be sent in or after this message, and that the history has later or not at all.
    fn lacking_results(&mut self) -> Result<Vec<Part>, Error> {
        let index = self.prepared.index;
        let mut parts = Vec::new();
        for call in self.calls().filter(|(_, call)| call.result_sent_in == index && call.lacks_result()) {
            match call.1.result.and_then(|position| self.replay.list().part(position)) {
                Some(part @ Part { kind: PartKind::ToolResult(result), .. }) => {
                    self.report_repair(
                        "the result came after the conversation went on, so it is moved to its call",
                        Some(call),
                    );
                    parts.push(self.result(part, result, call)?);
                }
                _ => {
                    self.report_repair("the call has no result, so it gets a failed one", Some(call));
                    let api = self.replay.job.model().and_then(|model| model.api);
                    parts.push(repairs::failed_result(call.1, !api.is_some_and(|api| api.is_openai())));
                }
            }
        }
        Ok(parts)
    }

    fn call(&mut self, mut part: Part, numbered @ (number, outlined): NumberedCall<'_>) -> Part {
        let PartKind::ToolCall(call) = &mut part.kind else { return part };
        if outlined.is_renamed {
            call.id.clone_from(&outlined.id);
            self.report_repair("an earlier call has the same id, so this one is renamed", Some(numbered));
        }
        if part.native.form != ContentForm::Freeform && repairs::wrap_broken_arguments(call) {
            self.report_repair(
                "the arguments are no JSON object, so they are sent as `incomplete_arguments`",
                Some(numbered),
            );
        }
        if (self.cut)(number).clears_arguments
            && !self.replay.is_pinned(outlined)
            && let bytes @ 1.. = stand_ins::clear_arguments(call, part.native.form, &outlined.handle(number))
        {
            self.report_cut(EditKind::Cleared, "long arguments are cleared", bytes, numbered);
        }
        part
    }

    fn result(
        &mut self,
        part: &Part,
        given: &ToolResult,
        numbered @ (number, call): NumberedCall<'_>,
    ) -> Result<Part, Error> {
        self.prepared.level = self.prepared.level.max(self.replay.spec.results_of(&call.name).level);
        let handle = call.handle(number);
        let cut = (self.cut)(number);
        let guarded_as_given = |content: Vec<Part>| {
            let id = if call.is_renamed && given.id.is_some() { &call.id } else { &given.id };
            let result =
                ToolResult { id: id.clone(), name: given.name.clone(), content, is_error: given.is_error };
            let mut part = Part {
                kind: PartKind::ToolResult(result),
                cache: part.cache.clone(),
                native: part.native.clone(),
            };
            let policy = self.rules.results_by_tool.get(&call.name).unwrap_or(self.rules.tool_results);
            let counts = self.guard(part.result_text_mut(), policy)?;
            Ok((part, counts))
        };
        let api = self.replay.job.model().and_then(|model| model.api);
        let guarded = |content: Vec<Part>| {
            // JSON that reaches the model as text is enclosed whole, so that the boundaries are lines of their own.
            let is_json = |part: &Part| matches!(part.kind, PartKind::Json { .. });
            if matches!(api, Some(Api::Gemini | Api::Bedrock)) || !content.iter().any(is_json) {
                return guarded_as_given(content);
            }
            match guarded_as_given(content.clone())? {
                (_, counts) if counts.enclosures > 0 => {
                    guarded_as_given(content.into_iter().map(json_as_text).collect())
                }
                unenclosed => Ok(unenclosed),
            }
        };
        let is_pinned = self.replay.is_pinned(call);
        let stand_in = (cut.clears_result && !is_pinned)
            .then(|| stand_ins::cleared_result(&given.content, &call.name, &handle));
        let ((part, counts), change) = match stand_in.flatten() {
            Some(content) => (guarded(content)?, Some((EditKind::Cleared, "the result is cleared"))),
            None => {
                let keep = cut.clip.filter(|_| !is_pinned);
                let (guarded, is_clipped) = self.clip(&given.content, keep, numbered, guarded)?;
                (guarded, is_clipped.then_some((EditKind::Clipped, "the result is clipped")))
            }
        };
        if let Some((kind, why)) = change {
            self.report_cut(kind, why, ContentSize::of(&given.content).bytes, numbered);
        }
        Edit::of_guard(counts).for_each(|edit| self.report(edit, Some(numbered)));
        Ok(part)
    }

    /// Clips a result to the bytes that the budget lets it `keep`, and on until its guarded text is within its rule's
    /// limits. Also returns whether it was clipped.
    fn clip(
        &self,
        content: &[Part],
        mut keep: Option<usize>,
        (number, call): NumberedCall<'_>,
        guarded: impl Fn(Vec<Part>) -> Result<(Part, GuardCounts), Error>,
    ) -> Result<((Part, GuardCounts), bool), Error> {
        let limits = self.rules.clipping.clip_limits(&call.name);
        let keeps_files = keep.is_none();
        loop {
            let clipped = keep
                .and_then(|keep| stand_ins::clipped_result(content, keep, keeps_files, &call.handle(number)));
            let is_clipped = clipped.is_some();
            let done = guarded(clipped.unwrap_or_else(|| content.to_vec()))?;
            let excess = match &done.0.kind {
                PartKind::ToolResult(result) if !limits.is_empty() && keep != Some(0) => {
                    self.replay.job.excess(limits, &stand_ins::result_text(&result.content))?
                }
                _ => None,
            };
            let Some((limit, size)) = excess else { return Ok((done, is_clipped)) };
            // Size is nearly in proportion to bytes, so a few rounds suffice where a bisection would take twenty.
            let kept = keep.unwrap_or(usize::MAX).min(stand_ins::result_text(content).len());
            keep = Some((kept as f64 * limit.most as f64 / size as f64 * 0.98) as usize);
        }
    }

    fn guard_outside_results(&mut self, message: &mut Message) -> Result<(), Error> {
        let is_providers_result =
            |part: &Part| matches!(&part.kind, PartKind::Provider(it) if it.is_frameworks_of("result"));
        let has_providers_result = message.content.iter().any(is_providers_result);
        let index = self.prepared.index;
        let results =
            self.replay.list().skeleton(index).and_then(|given| self.replay.results_level(index, given));
        self.prepared.level = self.prepared.level.max(results.unwrap_or_default());
        let texts = message.untrusted_text_mut();
        if has_providers_result || texts.iter().any(|text| text.origin == TextOrigin::ToolResult) {
            self.prepared.level = self.prepared.level.max(self.replay.spec.tool_results.level);
        }
        self.prepared.counts = self.guard(texts, self.rules.tool_results)?;
        Ok(())
    }

    fn guard(&self, texts: Vec<UntrustedText<'_>>, results: &EscapePolicy) -> Result<GuardCounts, Error> {
        let mut runs = Vec::<Vec<usize>>::new();
        if texts.iter().any(|text| text.continues) {
            for (place, text) in texts.iter().enumerate().filter(|(_, text)| !text.is_label) {
                match runs.last_mut().filter(|_| text.continues) {
                    Some(run) => run.push(place),
                    None => runs.push(vec![place]),
                }
            }
        }
        let loose = texts.into_iter().map(|UntrustedText { origin, is_label, text, .. }| {
            let (policy, author) = match origin {
                TextOrigin::User => (self.rules.user_text, "user"),
                TextOrigin::ToolResult => (results, "tool"),
            };
            LooseText {
                policy,
                text,
                enclosed_as: (!is_label && policy.is_verbatim_in_history()).then_some(author),
            }
        });
        guard_loose_texts(self.rules.guard, self.replay.job.model(), loose.collect(), &runs)
    }
}

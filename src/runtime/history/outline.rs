//! Finds a history's turns, steps and calls, in one pass that copies no text.
//!
//! A *turn* starts at a user's message that holds no tool result. A *step* is a batch of parallel calls with its
//! results, and what the model said with them. Calls are numbered from the history's start, so that a call keeps
//! its number as the history grows.

use std::borrow::Cow;
use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::repairs;
use crate::runtime::limits::OPEN_CALLS;
use crate::runtime::message::{Message, MessageList, PartKind, Role, ToolCall, ToolResult};
use crate::runtime::providers::{PartPosition, may_come_before_results};

#[derive(Default)]
pub(crate) struct HistoryOutline {
    pub len: usize,
    /// The number of leading system messages, which belong to no turn and are never dropped.
    pub preamble: usize,
    /// The index at which each turn starts. Any messages before the first user message count as a turn.
    pub turns: Vec<usize>,
    pub steps: Vec<ToolStep>,
    pub calls: Vec<OutlinedCall>,
    /// The last message that holds a provider's own summary.
    pub compaction: Option<usize>,
    /// The last message of the model's that says anything.
    pub last_reply: Option<usize>,
    /// Each message that sends a call or a result, with that call's number. Sorted.
    sent_in: Vec<(usize, usize)>,
}

pub(crate) struct ToolStep {
    pub messages: Range<usize>,
    pub calls: Range<usize>,
}

#[derive(Clone, PartialEq)]
pub(crate) struct OutlinedCall {
    pub name: String,
    /// The id as it is sent, which no other call has.
    pub id: Option<String>,
    pub is_renamed: bool,
    pub position: PartPosition,
    /// `None` if the call was interrupted.
    pub result: Option<PartPosition>,
    /// The message that the result is sent in or, if that is the call's own message, right after. A result that
    /// came late is given somewhere else.
    pub result_sent_in: usize,
}

impl OutlinedCall {
    /// The name by which a stand-in refers to the call with this `number`. Gemini's calls may have no id.
    pub fn handle(&self, number: usize) -> Cow<'_, str> {
        self.id.as_deref().map_or_else(|| format!("call_{number}").into(), Cow::Borrowed)
    }

    /// Whether the result is missing from the place where it must be sent.
    pub fn lacks_result(&self) -> bool {
        self.result.is_none_or(|(message, _)| message != self.result_sent_in)
    }
}

impl HistoryOutline {
    /// Outlines the first `len` messages. Fails if a result answers no call.
    pub fn new(name: &str, list: &MessageList, len: usize) -> Result<HistoryOutline, String> {
        let preamble = list.skeletons().take(len).take_while(|message| message.role == Role::System).count();
        let outline = HistoryOutline { len, preamble, ..HistoryOutline::default() };
        let mut outliner = Outliner { outline, ..Outliner::default() };
        for (index, message) in list.skeletons().enumerate().take(len).skip(preamble) {
            if index == preamble || message.role == Role::User && !message.has_tool_result() {
                outliner.outline.turns.push(index);
            }
            if message.role != Role::Assistant || !repairs::is_blank(list, index) {
                outliner.add(index, message).map_err(|cause| format!("{name}[{index}]: {cause}"))?;
            }
        }
        outliner.end_step();
        let mut outline = outliner.outline;
        let places = outline
            .calls
            .iter()
            .enumerate()
            .flat_map(|(number, call)| [(call.position.0, number), (call.result_sent_in, number)]);
        outline.sent_in = places.collect();
        outline.sent_in.sort_unstable();
        outline.sent_in.dedup();
        Ok(outline)
    }

    /// The numbers of the calls whose call or result a message sends.
    pub fn calls_in(&self, message: usize) -> impl Iterator<Item = usize> + Clone {
        let (_, later) = self.sent_in.split_at(self.sent_in.partition_point(|(index, _)| *index < message));
        later.iter().take_while(move |(index, _)| *index == message).map(|(_, number)| *number)
    }

    /// The number of the calls that are made before a message.
    pub fn calls_before(&self, message: usize) -> usize {
        self.calls.partition_point(|call| call.position.0 < message)
    }

    /// The number of the steps that start before a message.
    pub fn steps_before(&self, message: usize) -> usize {
        self.steps.partition_point(|step| step.messages.start < message)
    }

    pub fn step_of(&self, message: usize) -> Option<&ToolStep> {
        self.steps
            .get(self.steps_before(message + 1).checked_sub(1)?)
            .filter(|step| message < step.messages.end)
    }

    /// The newest step, if the model has yet to read its results.
    pub fn unread_step(&self) -> Option<&ToolStep> {
        self.step_of(self.last_reply?)
    }

    /// The step that makes the call with this number.
    pub fn step_of_call(&self, number: usize) -> Option<&ToolStep> {
        self.step_of(self.calls.get(number)?.position.0)
    }

    /// The messages that can go only together with `message`.
    pub fn unit_of(&self, message: usize) -> Range<usize> {
        self.step_of(message).map_or(message..message + 1, |step| step.messages.clone())
    }

    /// The number of the turn that holds a message.
    pub fn turn_of(&self, message: usize) -> usize {
        self.turns.partition_point(|start| *start <= message).saturating_sub(1)
    }

    pub fn turn_start(&self, turn: usize) -> usize {
        self.turns.get(turn).copied().unwrap_or(self.len)
    }
}

#[derive(Default)]
struct Outliner<'l> {
    outline: HistoryOutline,
    /// The messages of the step being read, which is no step unless it comes to have a call or a result.
    step: Option<Range<usize>>,
    has_results: bool,
    previous: Option<&'l Message>,
    /// The step's calls that have no result yet, each with its number.
    open: Vec<(usize, &'l ToolCall)>,
    /// The numbers of earlier steps' calls that have no result, by their given ids, or else by their names.
    interrupted: HashMap<&'l str, usize>,
    ids: HashSet<Cow<'l, str>>,
}

impl<'l> Outliner<'l> {
    fn add(&mut self, index: usize, message: &'l Message) -> Result<(), String> {
        // A hosted tool's output may stand between two calls of one batch.
        if let Some(step) = self.step.as_mut().filter(|_| message.is_aside() && !self.open.is_empty()) {
            step.end = index + 1;
            return Ok(());
        }
        let is_reply = message.role == Role::Assistant;
        let leaves_calls_open = may_come_before_results(message, self.previous.replace(message));
        let is_in_step = is_reply || message.has_tool_result();
        if !is_in_step || is_reply && (self.has_results || !self.open.is_empty() && !leaves_calls_open) {
            self.end_step();
        }
        if is_in_step {
            self.step.get_or_insert(index..index).end = index + 1;
            self.has_results = !is_reply;
        }
        if is_reply {
            self.outline.last_reply = Some(index);
            self.outline.compaction = message.has_compaction().then_some(index).or(self.outline.compaction);
        }
        for (place, part) in message.content.iter().enumerate() {
            match &part.kind {
                PartKind::ToolCall(call) => self.add_call(call, (index, place))?,
                PartKind::ToolResult(result) => self.add_result(result, (index, place))?,
                _ => {}
            }
        }
        if self.has_results && !leaves_calls_open {
            self.end_step();
        }
        Ok(())
    }

    fn add_call(&mut self, call: &'l ToolCall, position: PartPosition) -> Result<(), String> {
        if self.open.len() == OPEN_CALLS {
            return Err(format!("a turn can make at most {OPEN_CALLS} calls"));
        }
        let number = self.outline.calls.len();
        let id = call.id.as_deref().map(|given| match self.ids.contains(given) {
            true => Cow::Owned(repairs::distinct_id(given, number, |id| self.ids.contains(id))),
            false => Cow::Borrowed(given),
        });
        self.outline.calls.push(OutlinedCall {
            name: call.name.clone(),
            id: id.as_deref().map(str::to_owned),
            is_renamed: id.as_deref() != call.id.as_deref(),
            position,
            result: None,
            result_sent_in: position.0,
        });
        self.ids.extend(id);
        self.open.push((number, call));
        Ok(())
    }

    fn add_result(&mut self, result: &ToolResult, position: PartPosition) -> Result<(), String> {
        let open = self.open.iter().position(|(_, call)| result.answers(call));
        let number = match open {
            Some(place) => Some(self.open.remove(place).0),
            None => {
                result.id.as_deref().or(result.name.as_deref()).and_then(|key| self.interrupted.remove(key))
            }
        };
        let Some(call) = number.and_then(|number| self.outline.calls.get_mut(number)) else {
            let has_id = result.id.as_deref().map(|id| self.ids.contains(id));
            let has_name = || self.outline.calls.iter().any(|call| result.name.as_ref() == Some(&call.name));
            return Err(result.stray_cause(has_id.unwrap_or_else(has_name)));
        };
        call.result = Some(position);
        if open.is_some() {
            call.result_sent_in = position.0;
        }
        Ok(())
    }

    /// Ends the step being read, and finds a place for the result of each call that is still open.
    fn end_step(&mut self) {
        let HistoryOutline { steps, calls, .. } = &mut self.outline;
        let first = steps.last().map_or(0, |last| last.calls.end);
        let has_results = std::mem::take(&mut self.has_results);
        let Some(messages) = self.step.take().filter(|_| has_results || calls.len() > first) else { return };
        // A reply that was interrupted whole is answered right after itself, as it was when it ended the history.
        let first_answered =
            calls.iter().skip(first).find(|call| call.result.is_some()).map(|call| call.position.0);
        for (number, given) in self.open.drain(..) {
            self.interrupted.insert(given.id.as_deref().unwrap_or(&given.name), number);
            if let Some(call) = calls.get_mut(number)
                && first_answered.is_some_and(|answered| answered <= call.position.0)
            {
                call.result_sent_in = messages.end - 1;
            }
        }
        steps.push(ToolStep { messages, calls: first..calls.len() });
    }
}

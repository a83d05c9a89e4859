//! Attributes a history's message by aligning it with the message that the caller gave.

use serde_json::json;

use super::attribution::{Attributor, StretchList};
use super::escapes::AppliedRules;
use super::{Passage, RequestPlace, Stretch, TextOrigin, passages};
use crate::engine::trace::AssemblyTrace;
use crate::plan::{History, Level, Node, NodeId};
use crate::runtime::assemble::KnownValue;
use crate::runtime::assemble::origins::DetachedOwner;
use crate::runtime::guard::ProvenanceNote;
use crate::runtime::message::{MessageList, Part, PartKind, Role, is_tool_output};
use crate::runtime::template::{Value, ValueExt};

/// Evaluates a history's expression. Returns none if the expression reads a param.
fn given_messages(trace: &AssemblyTrace, history: &History) -> Option<Value> {
    let read = |name: &String| match trace.values.get(name) {
        Some(KnownValue::Value(value)) => Some(value),
        _ => {
            trace.program.constant(name).or(trace.program.plan.is_clock(name).then_some(&trace.now)).cloned()
        }
    };
    let reads: Vec<_> =
        trace.program.template(history.messages).ok()?.reads.iter().map(read).collect::<Option<_>>()?;
    Some(trace.program.evaluate(history.messages, &reads).ok()?.0)
}

/// The tool that gave a result in message `index`.
fn tool_of<'m>(part: &Part, messages: &'m MessageList, index: usize) -> Option<&'m str> {
    let PartKind::ToolResult(result) = &part.kind else { return None };
    let earlier = (0..index).rev().filter_map(|index| messages.skeleton(index));
    earlier.flat_map(|message| &message.content).find_map(|part| match &part.kind {
        PartKind::ToolCall(call) if result.answers(call) => Some(call.name.as_str()),
        _ => None,
    })
}

/// The passages that are sent, each with the stretches found so far.
struct SentPassages<'p> {
    passages: Vec<(&'p Passage, StretchList)>,
    next: usize,
}

impl<'p> SentPassages<'p> {
    /// Takes the next passage, if it has the same form as `raw`.
    fn next_like(&mut self, raw: &Passage) -> Option<(&'p str, &mut StretchList)> {
        let (passage, list) =
            self.passages.get_mut(self.next).filter(|(passage, _)| passage.form == raw.form)?;
        self.next += 1;
        Some((&passage.text, list))
    }

    /// The stretches to append `text` to, if it comes next. Stored parts may share a passage.
    fn next_starting_with(&mut self, text: &str) -> Option<&mut StretchList> {
        let (passage, list) = self.passages.get_mut(self.next)?;
        let after = passage.text.get(list.end()..)?.strip_prefix(text).filter(|_| !text.is_empty())?;
        self.next += usize::from(after.is_empty());
        Some(list)
    }
}

impl Attributor<'_> {
    /// Attributes message `index` of a history. Text that cannot be aligned gets `level`, the lowest in the message,
    /// as does a message with no `index`: one that was cut or repaired.
    pub fn history(
        &mut self,
        passages: &[Passage],
        node: NodeId,
        index: Option<usize>,
        level: Level,
    ) -> Vec<Vec<Stretch>> {
        let passages = passages.iter().map(|passage| (passage, StretchList::default())).collect();
        let mut sent = SentPassages { passages, next: 0 };
        if let Some(Node::History(history)) = self.tree.node(node)
            && let Some(index) = index
            && let Some(value) =
                self.histories.entry(node).or_insert_with(|| given_messages(self.tree.trace, history)).clone()
            && let Some(list) = value.messages()
        {
            self.replay(&mut sent, list, history, node, index);
        }
        let rest = TextOrigin { level, ..self.of_node(node) };
        let finish = |(passage, list): (&Passage, StretchList)| {
            let is_complete = list.end() == passage.text.len() && !list.0.is_empty();
            if is_complete { list.0 } else { self.whole(passage, rest.clone()) }
        };
        sent.passages.into_iter().map(finish).collect()
    }

    fn replay(
        &mut self,
        sent: &mut SentPassages<'_>,
        messages: &MessageList,
        history: &History,
        node: NodeId,
        index: usize,
    ) {
        let Some(message) = messages.get(index) else { return };
        let base = self.of_node(node);
        for raw in passages::of_message(0, &json!(message)) {
            let RequestPlace::Part { part, .. } = raw.place else { continue };
            let content = message.content.get(part);
            let (block, texts): (_, Vec<(&str, &[ProvenanceNote])>) = match content.map(|part| &part.kind) {
                Some(PartKind::Rendered { name, text }) => (name, vec![(text, &[])]),
                Some(PartKind::Block { name, .. }) => {
                    let owner = DetachedOwner::Stored { history: node, index, part };
                    let detached = self.detached.remove(&owner).unwrap_or_default();
                    (name, detached.iter().map(|part| (part.text.as_str(), part.notes.as_slice())).collect())
                }
                // The model's own parts are never changed.
                _ if message.role == Role::Assistant => {
                    if let Some(list) = sent.next_starting_with(&raw.text) {
                        let origin = self.intern(TextOrigin { level: history.assistant, ..base.clone() });
                        list.push(raw.text.len(), origin, None);
                    }
                    continue;
                }
                _ => {
                    let is_result = raw.form.is_result || content.is_some_and(is_tool_output);
                    let escape_policy = match content.and_then(|part| tool_of(part, messages, index)) {
                        Some(tool) => history.results_of(tool),
                        None if is_result => &history.tool_results,
                        None => &history.user_text,
                    };
                    if let Some((text, list)) = sent.next_like(&raw) {
                        let rules = AppliedRules::new(&escape_policy.rules, raw.form.is_json);
                        let origin = self.intern(base.clone().with_policy(escape_policy));
                        list.push_escaped((&raw.text, text), &rules, origin, &mut self.escapes_left);
                    }
                    continue;
                }
            };
            let level = history.accepts.get(block).map_or(history.user_text.level, |accepted| accepted.level);
            let stored = TextOrigin { level, stored: Some(block.clone()), node: None, ..base.clone() };
            for (text, notes) in texts {
                if let Some(list) = sent.next_starting_with(text) {
                    self.push_rendered(list, text, notes, stored.clone(), false);
                }
            }
        }
    }
}

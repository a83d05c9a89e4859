//! The stretches of a history's message, which are found by reading it beside the message that the caller gave.

use serde_json::json;

use super::cutter::{Cut, Cutter};
use super::escapes::Rules;
use super::{Origin, Passage, Place, Stretch, passages};
use crate::engine::trace::Trace;
use crate::plan::{History, Level, NOW, Node, NodeId};
use crate::runtime::assemble::KnownValue;
use crate::runtime::assemble::outline::DetachedOwner;
use crate::runtime::guard::Note;
use crate::runtime::message::{Message, PartKind, Role, is_tool_output};
use crate::runtime::template::{Value, ValueExt};

/// The value of a history's expression. There is none if it reads a param.
fn given(trace: &Trace, history: &History) -> Option<Value> {
    let read = |name: &String| match trace.values.get(name) {
        Some(KnownValue::Value(value)) => Some(value),
        _ => trace.program.constant(name).or((name == NOW).then_some(&trace.now)).cloned(),
    };
    let reads: Vec<_> =
        trace.program.template(history.messages).ok()?.reads.iter().map(read).collect::<Option<_>>()?;
    Some(trace.program.evaluate(history.messages, &reads).ok()?.0)
}

/// The passages that are sent, each with the stretches found in it so far.
struct Sent<'p> {
    passages: Vec<(&'p Passage, Cut)>,
    next: usize,
}

impl<'p> Sent<'p> {
    /// The next passage, if it is of the same sort as `raw`.
    fn like(&mut self, raw: &Passage) -> Option<(&'p str, &mut Cut)> {
        let (passage, cut) =
            self.passages.get_mut(self.next).filter(|(passage, _)| passage.form == raw.form)?;
        self.next += 1;
        Some((&passage.text, cut))
    }

    /// Where `text` goes, if it comes next. Stored parts may share a passage.
    fn starting(&mut self, text: &str) -> Option<&mut Cut> {
        let (passage, cut) = self.passages.get_mut(self.next)?;
        let after = passage.text.get(cut.end()..)?.strip_prefix(text).filter(|_| !text.is_empty())?;
        self.next += usize::from(after.is_empty());
        Some(cut)
    }
}

impl Cutter<'_> {
    /// `level` is the lowest in the message, and stands for whatever cannot be told apart.
    pub fn history(
        &mut self,
        passages: &[Passage],
        (node, index): (NodeId, usize),
        level: Level,
    ) -> Vec<Vec<Stretch>> {
        let mut sent =
            Sent { passages: passages.iter().map(|passage| (passage, Cut::default())).collect(), next: 0 };
        if let Some(Node::History(history)) = self.outline.node(node)
            && let Some(value) =
                self.histories.entry(node).or_insert_with(|| given(self.outline.trace, history)).clone()
            && let Some(message) = value.messages().and_then(|messages| messages.get(index))
        {
            self.replay(&mut sent, &message, history, (node, index));
        }
        let rest = Origin { level, ..self.of_node(node) };
        let finish =
            |(passage, cut): (&Passage, Cut)| match cut.end() == passage.text.len() && !cut.0.is_empty() {
                true => cut.0,
                false => self.whole(passage, rest.clone()),
            };
        sent.passages.into_iter().map(finish).collect()
    }

    fn replay(
        &mut self,
        sent: &mut Sent<'_>,
        message: &Message,
        history: &History,
        (node, index): (NodeId, usize),
    ) {
        let base = self.of_node(node);
        for raw in passages::of_message(0, &json!(message)) {
            let Place::Part { part, .. } = raw.place else { continue };
            let (block, texts): (_, Vec<(&str, &[Note])>) = match message
                .content
                .get(part)
                .map(|part| &part.kind)
            {
                Some(PartKind::Rendered { name, text }) => (name, vec![(text, &[])]),
                Some(PartKind::Block { name, .. }) => {
                    let asides = self
                        .asides
                        .remove(&DetachedOwner::Stored { history: node, index, part })
                        .unwrap_or_default();
                    (name, asides.iter().map(|aside| (aside.text.as_str(), aside.notes.as_slice())).collect())
                }
                // The model's own parts are never changed.
                _ if message.role == Role::Assistant => {
                    if let Some(cut) = sent.starting(&raw.text) {
                        cut.push(
                            raw.text.len(),
                            self.number(Origin { level: history.assistant, ..base.clone() }),
                            None,
                        );
                    }
                    continue;
                }
                _ => {
                    let is_result =
                        raw.form.is_result || message.content.get(part).is_some_and(is_tool_output);
                    let escape_policy = if is_result { &history.tool_results } else { &history.user_text };
                    if let Some((text, cut)) = sent.like(&raw) {
                        let rules = Rules::new(&escape_policy.rules, raw.form.is_json);
                        cut.push_escaped(
                            (&raw.text, text),
                            &rules,
                            self.number(base.clone().treated(escape_policy)),
                            &mut self.escapes_left,
                        );
                    }
                    continue;
                }
            };
            let level = history.accepts.get(block).map_or(history.user_text.level, |accepted| accepted.level);
            let stored = Origin { level, stored: Some(block.clone()), node: None, ..base.clone() };
            for (text, notes) in texts {
                if let Some(cut) = sent.starting(text) {
                    self.written(cut, (text, notes), stored.clone(), false);
                }
            }
        }
    }
}

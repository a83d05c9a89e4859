//! Chat's completion chunks, as OpenAI and compatible servers write them.

use serde_json::{Map, Value, json};

use super::{Accumulator, append, into_fields, kind, push, take, update};
use crate::runtime::providers::answer::THINK_TAGS;
use crate::runtime::providers::text_at;

/// The fields whose text comes in pieces. Any other string, such as an id, may come again in each chunk.
const IN_PIECES: [&str; 8] =
    ["content", "refusal", "reasoning", "reasoning_content", "arguments", "input", "text", "summary"];

#[derive(Default)]
pub(super) struct CompletionChunks {
    completion: Map<String, Value>,
    choice: Map<String, Value>,
    message: Map<String, Value>,
    content: AnswerText,
}

impl Accumulator for CompletionChunks {
    fn add(&mut self, mut chunk: Value, text: &mut String) {
        let Value::Array(choices) = take(&mut chunk, "choices") else {
            return update(&mut self.completion, chunk);
        };
        update(&mut self.completion, chunk);
        for mut choice in
            choices.into_iter().filter(|choice| choice.get("index").is_none_or(|index| index == 0))
        {
            let mut delta = take(&mut choice, "delta");
            match take(&mut delta, "content") {
                Value::String(more) if !self.message.get("content").is_some_and(Value::is_array) => {
                    append(&mut self.message, "content", &more);
                    self.content.add(&more, text);
                }
                Value::String(more) => self.add_parts(vec![json!({"type": "text", "text": more})], text),
                Value::Array(parts) => self.add_parts(parts, text),
                _ => {}
            }
            merge(&mut self.message, delta);
            update(&mut self.choice, choice);
        }
    }

    fn has_ended(&self) -> bool {
        self.choice.get("finish_reason").is_some_and(|reason| reason != "")
    }

    fn into_response(mut self: Box<Self>) -> Value {
        let calls = self.message.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten();
        calls.filter_map(Value::as_object_mut).for_each(|call| drop(call.shift_remove("index")));
        self.message.entry("role").or_insert("assistant".into());
        self.message.entry("content").or_insert(Value::Null);
        self.choice.insert("message".into(), self.message.into());
        self.completion.insert("choices".into(), json!([self.choice]));
        self.completion.into()
    }
}

impl CompletionChunks {
    /// Mistral streams its thinking as a list of parts, and may then go on with strings.
    fn add_parts(&mut self, parts: Vec<Value>, text: &mut String) {
        let content = self.message.entry("content").or_insert(json!([]));
        if let Value::String(earlier) = content {
            *content =
                (!earlier.is_empty()).then(|| json!({"type": "text", "text": earlier})).into_iter().collect();
        }
        let Value::Array(content) = content else { return };
        for part in parts.into_iter().filter(|part| part.get("text").is_none_or(|text| text != "")) {
            text.extend(part.get("text").and_then(Value::as_str));
            match content.last_mut() {
                Some(Value::Object(last)) if last.get("type").is_some_and(|last| last == kind(&part)) => {
                    merge(last, part)
                }
                _ => content.push(part),
            }
        }
    }
}

fn merge(fields: &mut Map<String, Value>, delta: Value) {
    for (key, value) in into_fields(delta) {
        match (fields.get_mut(&key), value) {
            (_, Value::Null) => {}
            (_, Value::String(more)) if IN_PIECES.contains(&key.as_str()) => append(fields, &key, &more),
            (Some(_), Value::String(empty)) if empty.is_empty() => {}
            (Some(Value::Object(inner)), more @ Value::Object(_)) => merge(inner, more),
            (_, Value::Array(items)) if key == "tool_calls" || key == "reasoning_details" => {
                items.into_iter().for_each(|item| merge_item(fields, &key, item))
            }
            (_, Value::Array(items)) => push(fields, &key, items),
            (_, value) => drop(fields.insert(key, value)),
        }
    }
}

/// Continues the item with the same index. Gemini's server gives every call the index 0, and each its own id.
fn merge_item(fields: &mut Map<String, Value>, key: &str, item: Value) {
    let agrees = |earlier: &Value, key: &str| {
        let stated = |item: &Value| item.get(key).filter(|value| !value.is_null() && **value != "").cloned();
        stated(earlier).zip(stated(&item)).is_none_or(|(earlier, now)| earlier == now)
    };
    let list = fields.get_mut(key).and_then(Value::as_array_mut).into_iter().flatten();
    // Some servers give a call neither, and then only whole arguments show that the one before has ended.
    let follows = |earlier: &Value| {
        text_at(&item, "/function/name").is_some_and(|name| !name.is_empty())
            && text_at(&item, "/function/arguments").is_some_and(|arguments| arguments.starts_with('{'))
            && text_at(earlier, "/function/arguments").is_some_and(|arguments| arguments.ends_with('}'))
    };
    let found = list.rev().find(|earlier| ["index", "id", "type"].iter().all(|key| agrees(earlier, key)));
    match found.filter(|earlier| !follows(earlier)) {
        Some(Value::Object(earlier)) => merge(earlier, item),
        _ => push(fields, key, [item]),
    }
}

/// Finds the answer in content that may start with thinking in tags.
enum AnswerText {
    /// The text so far, which may yet turn out to open the tags.
    Start(String),
    /// The end of the thinking so far, in which the closing tag may have begun.
    Thinking(String),
    /// The white space after the thinking is being skipped.
    AfterThinking,
    Answer,
}

impl Default for AnswerText {
    fn default() -> Self {
        AnswerText::Start(String::new())
    }
}

impl AnswerText {
    fn add(&mut self, more: &str, answer: &mut String) {
        let [open, close] = THINK_TAGS;
        match std::mem::replace(self, AnswerText::Answer) {
            AnswerText::Start(start) => {
                let start = start + more;
                if let Some(thinking) = start.trim_start().strip_prefix(open) {
                    *self = AnswerText::Thinking(String::new());
                    self.add(thinking, answer);
                } else if open.starts_with(start.trim_start()) {
                    *self = AnswerText::Start(start);
                } else {
                    answer.push_str(&start);
                }
            }
            AnswerText::Thinking(end) => {
                let mut end = end + more;
                if let Some((_, rest)) = end.split_once(close) {
                    *self = AnswerText::AfterThinking;
                    self.add(rest, answer);
                } else {
                    end.drain(..end.floor_char_boundary(end.len().saturating_sub(close.len())));
                    *self = AnswerText::Thinking(end);
                }
            }
            AnswerText::AfterThinking if more.trim_start().is_empty() => *self = AnswerText::AfterThinking,
            AnswerText::AfterThinking => answer.push_str(more.trim_start()),
            AnswerText::Answer => answer.push_str(more),
        }
    }
}

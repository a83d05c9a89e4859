//! Gemini's chunks, each a response with the next parts.

use serde_json::{Map, Value, json};

use super::{Accumulator, append, into_fields, take, update};

#[derive(Default)]
pub(super) struct ContentChunks {
    response: Map<String, Value>,
    candidate: Map<String, Value>,
    parts: Vec<Map<String, Value>>,
}

impl ContentChunks {
    /// Joins a text to the one before it. A signature ends its part, and must go back on that part.
    fn add_part(&mut self, mut part: Value, answer: &mut String) {
        let Some(text) = part.get("text").and_then(Value::as_str) else {
            return self.parts.push(into_fields(part));
        };
        let is_thought = |thought: Option<&Value>| thought == Some(&Value::Bool(true));
        if !is_thought(part.get("thought")) {
            answer.push_str(text);
        }
        let continues = |last: &&mut Map<String, Value>| {
            last.contains_key("text")
                && !last.contains_key("thoughtSignature")
                && is_thought(last.get("thought")) == is_thought(part.get("thought"))
        };
        match self.parts.last_mut().filter(continues) {
            Some(last) => {
                append(last, "text", text);
                take(&mut part, "text");
                update(last, part);
            }
            None if text.is_empty() && part.get("thoughtSignature").is_none() => {}
            None => self.parts.push(into_fields(part)),
        }
    }
}

impl Accumulator for ContentChunks {
    fn add(&mut self, mut chunk: Value, text: &mut String) {
        let mut candidate = take(&mut chunk, "candidates").get_mut(0).map(Value::take).unwrap_or_default();
        update(&mut self.response, chunk);
        if candidate.get("index").is_some_and(|index| index != 0) {
            return;
        }
        if let Value::Array(parts) = take(&mut take(&mut candidate, "content"), "parts") {
            parts.into_iter().for_each(|part| self.add_part(part, text));
        }
        update(&mut self.candidate, candidate);
    }

    fn has_ended(&self) -> bool {
        let feedback = self.response.get("promptFeedback");
        self.candidate.contains_key("finishReason")
            || feedback.is_some_and(|feedback| feedback.get("blockReason").is_some())
    }

    fn into_response(mut self: Box<Self>) -> Value {
        self.candidate.insert("content".into(), json!({"role": "model", "parts": self.parts}));
        self.response.insert("candidates".into(), json!([self.candidate]));
        self.response.into()
    }
}

//! Anthropic's message events.

use serde_json::{Map, Value};

use super::{Accumulator, append, into_fields, kind, parse_input, push, take, update};

#[derive(Default)]
pub(super) struct MessageEvents {
    message: Map<String, Value>,
    usage: Map<String, Value>,
    blocks: Vec<StreamedBlock>,
    has_ended: bool,
}

struct StreamedBlock {
    index: Value,
    fields: Map<String, Value>,
    /// The JSON text of a call's input.
    input: String,
}

impl StreamedBlock {
    fn add(&mut self, mut delta: Value, answer: &mut String) {
        let text = |key| delta.get(key).and_then(Value::as_str).unwrap_or_default();
        match kind(&delta) {
            "text_delta" => {
                append(&mut self.fields, "text", text("text"));
                answer.push_str(text("text"));
            }
            "thinking_delta" => append(&mut self.fields, "thinking", text("thinking")),
            "input_json_delta" => self.input.push_str(text("partial_json")),
            "citations_delta" => push(&mut self.fields, "citations", [take(&mut delta, "citation")]),
            // A signature and a summary come whole.
            _ => {
                take(&mut delta, "type");
                update(&mut self.fields, delta);
            }
        }
    }
}

impl Accumulator for MessageEvents {
    fn add(&mut self, mut event: Value, text: &mut String) {
        let index = take(&mut event, "index");
        let place = self.blocks.iter().rposition(|block| block.index == index);
        match take(&mut event, "type").as_str().unwrap_or_default() {
            "message_start" => {
                let mut message = take(&mut event, "message");
                self.usage = into_fields(take(&mut message, "usage"));
                self.message = into_fields(message);
            }
            "content_block_start" => {
                let block = take(&mut event, "content_block");
                text.extend(block.get("text").and_then(Value::as_str));
                self.blocks.push(StreamedBlock { index, fields: into_fields(block), input: String::new() });
            }
            "content_block_delta" if let Some(block) = place.and_then(|place| self.blocks.get_mut(place)) => {
                block.add(take(&mut event, "delta"), text)
            }
            "content_block_stop"
                if let Some(place) = place.filter(|_| take(&mut event, "incomplete") == true) =>
            {
                self.blocks.remove(place);
            }
            "message_delta" => {
                update(&mut self.message, take(&mut event, "delta"));
                update(&mut self.usage, take(&mut event, "usage"));
                self.has_ended |= self.message.get("stop_reason").is_some_and(Value::is_string);
            }
            "message_stop" => self.has_ended = true,
            _ => {}
        }
    }

    fn has_ended(&self) -> bool {
        self.has_ended
    }

    fn into_response(mut self: Box<Self>) -> Value {
        let finish = |StreamedBlock { mut fields, input, .. }| {
            if !input.is_empty() {
                fields.insert("input".into(), parse_input(&input));
            }
            Value::from(fields)
        };
        self.message.insert("content".into(), self.blocks.into_iter().map(finish).collect());
        self.message.insert("usage".into(), self.usage.into());
        self.message.into()
    }
}

//! The events of Bedrock's ConverseStream.

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::{Accumulator, append, into_fields, parse_input, push, take, update};

#[derive(Default)]
pub(super) struct ConverseEvents {
    response: Map<String, Value>,
    /// By index, each block's kind and its fields so far.
    blocks: IndexMap<u64, (String, Map<String, Value>)>,
}

impl ConverseEvents {
    /// Adds a block's start or one of its deltas. Either has one key, which is the block's kind.
    fn add_to_block(&mut self, index: u64, piece: Value, answer: &mut String) {
        let Some((kind, mut value)) = into_fields(piece).into_iter().next() else { return };
        let (_, fields) = self.blocks.entry(index).or_insert_with(|| (kind.clone(), Map::new()));
        for key in ["text", "input"] {
            if let Value::String(more) = take(&mut value, key) {
                append(fields, key, &more);
            }
        }
        match (kind.as_str(), value) {
            ("text", Value::String(more)) => {
                append(fields, "text", &more);
                answer.push_str(&more);
            }
            ("citation", citation) => push(fields, "citations", [citation]),
            ("toolResult", Value::Array(content)) => push(fields, "content", content),
            (_, value) => update(fields, value),
        }
    }
}

/// A block as Converse has it unstreamed.
fn whole_block((kind, mut fields): (String, Map<String, Value>)) -> Value {
    match kind.as_str() {
        "text" | "citation" => match fields.shift_remove("citations") {
            Some(citations) => json!({"citationsContent": {"content": [fields], "citations": citations}}),
            None => fields.into(),
        },
        "reasoningContent" if !fields.contains_key("redactedContent") => {
            fields.entry("text").or_insert("".into());
            json!({"reasoningContent": {"reasoningText": fields}})
        }
        "toolUse" => {
            let input = parse_input(fields.get("input").and_then(Value::as_str).unwrap_or_default());
            fields.insert("input".into(), input);
            json!({"toolUse": fields})
        }
        _ => Value::from_iter([(kind, fields)]),
    }
}

impl Accumulator for ConverseEvents {
    fn add(&mut self, event: Value, text: &mut String) {
        let Some((kind, mut payload)) = into_fields(event).into_iter().next() else { return };
        let index = take(&mut payload, "contentBlockIndex").as_u64().unwrap_or(0);
        match kind.as_str() {
            "contentBlockStart" => self.add_to_block(index, take(&mut payload, "start"), text),
            "contentBlockDelta" => self.add_to_block(index, take(&mut payload, "delta"), text),
            "messageStop" | "metadata" => update(&mut self.response, payload),
            _ => {}
        }
    }

    fn has_ended(&self) -> bool {
        self.response.contains_key("stopReason")
    }

    fn into_response(mut self: Box<Self>) -> Value {
        let content: Vec<_> = self.blocks.into_values().map(whole_block).collect();
        self.response.insert("output".into(), json!({"message": {"role": "assistant", "content": content}}));
        self.response.into()
    }
}

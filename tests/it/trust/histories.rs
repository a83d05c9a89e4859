//! Generated histories, with every kind of part that holds text, and the rules that replay them.

use fastrand::Rng;
use promptplan::{Part, PartKind};
use serde_json::{Value, json};

use super::forgeries::{Forger, pick};

pub const ROLES: [&str; 3] = ["user", "assistant", "tool"];
const TOOLS: [&str; 2] = ["read", "fetch"];

/// The children of a `history`.
pub fn rules(rng: &mut Rng) -> String {
    let mut rules = String::new();
    for tools in ["", "fetch"] {
        if rng.u8(..3) == 0 {
            let rule = pick(rng, &["keys", "keys", "verbatim", "lt", "strip"]);
            rules += &format!("tool-results {tools} escape={rule}; ");
        }
        if rng.u8(..3) == 0 {
            rules += &format!("clip {tools} max-bytes={}; ", rng.usize(200..450));
        }
    }
    rules
}

pub struct History {
    pub messages: Value,
    /// The texts that must arrive exactly, in order.
    pub texts: Vec<String>,
}

struct Writer<'w> {
    forger: &'w mut Forger,
    rng: &'w mut Rng,
    texts: Vec<String>,
}

impl History {
    pub fn new(forger: &mut Forger, rng: &mut Rng) -> History {
        // The greeting keeps the message from being empty, which a repair would change.
        let mut writer = Writer { forger, rng, texts: vec!["Hi.\n".into()] };
        let said = [vec![json!({"type": "text", "text": "Hi.\n"})], writer.parts()].concat();
        let calls = TOOLS.map(|tool| json!({"type": "call", "id": tool, "name": tool, "arguments": {}}));
        let results = TOOLS.map(|tool| json!({"type": "result", "id": tool, "content": writer.result()}));
        let contents = [json!(said), json!(calls), json!(results)];
        let messages =
            ROLES.iter().zip(contents).map(|(role, content)| json!({"role": role, "content": content}));
        History { messages: messages.collect(), texts: writer.texts }
    }
}

impl Writer<'_> {
    /// Some texts are long enough to be clipped.
    fn text(&mut self) -> String {
        let pieces = if self.rng.u8(..8) == 0 { 16 } else { 1 };
        let text: String = (0..pieces).map(|_| self.forger.text(self.rng)).collect();
        self.texts.push(text.clone());
        text
    }

    fn parts(&mut self) -> Vec<Value> {
        let mut parts: Vec<_> =
            (0..self.rng.usize(1..4)).map(|_| json!({"type": "text", "text": self.text()})).collect();
        if self.rng.u8(..3) == 0 {
            let name = self.forger.text(self.rng);
            parts.push(json!({"type": "media", "name": name, "text": self.text()}));
        }
        parts
    }

    fn result(&mut self) -> Value {
        match self.rng.u8(..3) {
            0 => self.text().into(),
            1 => self.parts().into(),
            _ => {
                let [item, key, value] = [(); 3].map(|()| self.text());
                let value = json!([item, 1, {key: [value]}]);
                self.texts.splice(self.texts.len() - 3.., [value.to_string()]);
                json!([{"type": "json", "value": value}])
            }
        }
    }
}

/// The texts of some parts, in order, without the names of documents.
pub fn texts(parts: &[Part]) -> Vec<String> {
    let of_part = |part: &Part| match &part.kind {
        PartKind::Text { text } => vec![text.clone()],
        PartKind::Media(media) => strings(&json!(media)["text"]),
        PartKind::Json { value } => vec![json!(value).to_string()],
        PartKind::ToolResult(result) => texts(&result.content),
        _ => Vec::new(),
    };
    parts.iter().flat_map(of_part).collect()
}

/// All that a model may read as one text: each text and name alone, and a result's text parts together.
pub fn readings(parts: &[Part]) -> Vec<String> {
    let of_part = |part: &Part| match &part.kind {
        PartKind::Media(media) => {
            ["name", "text"].iter().flat_map(|key| strings(&json!(media)[key])).collect()
        }
        PartKind::ToolResult(result) => {
            let is_text = |part: &&Part| matches!(part.kind, PartKind::Text { .. });
            let adjacent: Vec<_> = result.content.iter().filter(is_text).cloned().collect();
            [readings(&result.content), vec![texts(&adjacent).concat()]].concat()
        }
        PartKind::Json { value } => strings(&json!(value)),
        _ => texts(std::slice::from_ref(part)),
    };
    parts.iter().flat_map(of_part).collect()
}

fn strings(json: &Value) -> Vec<String> {
    match json {
        Value::String(text) => vec![text.clone()],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(entries) => {
            entries.iter().flat_map(|(key, item)| [vec![key.clone()], strings(item)].concat()).collect()
        }
        _ => Vec::new(),
    }
}

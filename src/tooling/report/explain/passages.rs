//! A request as a flat list of texts, in the order that a provider's cache reads them: tools, then messages.
//!
//! Passages are read from the assembly's JSON, so that an earlier result can be read in the same way.

use serde::Serialize;
use serde_json::{Map, Value as Json};

/// The tool or message part that a passage belongs to. Indices count from 0.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(untagged)]
pub(crate) enum RequestPlace {
    Tool { tool: usize },
    Part { message: usize, part: usize },
}

impl RequestPlace {
    /// The position where the same tool or message starts.
    pub fn start(self) -> RequestPlace {
        match self {
            RequestPlace::Part { message, .. } => RequestPlace::Part { message, part: 0 },
            tool => tool,
        }
    }
}

/// A tool's description or schema, a part of a message, or a part of a tool result.
#[derive(Clone)]
pub(crate) struct Passage {
    pub place: RequestPlace,
    pub role: String,
    /// The kind of content, unless the passage is a message's plain text.
    pub label: Option<String>,
    pub text: String,
    pub cache: Option<String>,
    pub(super) form: PassageForm,
    /// The fields that are sent beside the text, such as a call's id or an image's bytes.
    pub(super) rest: Vec<Map<String, Json>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct PassageForm {
    pub is_json: bool,
    pub is_result: bool,
}

#[cfg(feature = "server")]
impl Passage {
    pub fn is_schema(&self) -> bool {
        matches!(self.place, RequestPlace::Tool { .. }) && self.form.is_json
    }
}

fn text<'j>(json: &'j Json, key: &str) -> &'j str {
    json.get(key).and_then(Json::as_str).unwrap_or_default()
}

fn list<'j>(json: &'j Json, key: &str) -> &'j [Json] {
    json.get(key).and_then(Json::as_array).map_or(&[], Vec::as_slice)
}

fn without(json: &Json, keys: &[&str]) -> Map<String, Json> {
    let entries = json.as_object().into_iter().flatten().filter(|(key, _)| !keys.contains(&key.as_str()));
    entries.map(|(key, value)| (key.clone(), value.clone())).collect()
}

fn mark(json: &Json) -> Option<String> {
    json.get("cache").and_then(Json::as_str).map(str::to_owned)
}

/// The passages of a JSON object that has `tools` and `messages`.
pub(super) fn of_request(result: &Json) -> Vec<Passage> {
    let tools = list(result, "tools").iter().enumerate().flat_map(|(index, tool)| of_tool(index, tool));
    let messages = list(result, "messages").iter().enumerate();
    tools.chain(messages.flat_map(|(index, message)| of_message(index, message))).collect()
}

fn of_tool(index: usize, tool: &Json) -> Vec<Passage> {
    let passage = |label: &str, text: String, is_json| Passage {
        place: RequestPlace::Tool { tool: index },
        role: "tools".to_owned(),
        label: Some(label.to_owned()),
        text,
        cache: None,
        form: PassageForm { is_json, is_result: false },
        rest: Vec::new(),
    };
    let mut passages = vec![passage(text(tool, "name"), text(tool, "description").to_owned(), false)];
    passages.extend(tool.get("schema").map(|schema| passage("schema", schema.to_string(), true)));
    if let Some(last) = passages.last_mut() {
        last.cache = mark(tool);
    }
    passages
}

pub(super) fn of_message(index: usize, message: &Json) -> Vec<Passage> {
    let mut passages = Vec::new();
    for (part, json) in list(message, "content").iter().enumerate() {
        let mut leaves = leaves(json, RequestPlace::Part { message: index, part }, text(message, "role"));
        if let Some(last) = leaves.last_mut() {
            last.cache = mark(json).or(last.cache.take());
        }
        passages.append(&mut leaves);
    }
    passages
}

/// The passage of a part, or the passages inside a tool result.
fn leaves(part: &Json, place: RequestPlace, role: &str) -> Vec<Passage> {
    if text(part, "type") != "result" {
        return vec![leaf(part, place, role)];
    }
    let mut inner: Vec<_> =
        list(part, "content").iter().flat_map(|inner| leaves(inner, place, role)).collect();
    if inner.is_empty() {
        inner.push(leaf(&serde_json::json!({"type": "text"}), place, role));
    }
    let title = if part.get("is_error").is_some() { "error" } else { "result" };
    for passage in &mut inner {
        passage.label =
            Some(passage.label.as_ref().map_or(title.to_owned(), |label| format!("{title}: {label}")));
        passage.form.is_result = true;
        passage.rest.push(without(part, &["content", "cache", "native"]));
    }
    inner
}

fn leaf(part: &Json, place: RequestPlace, role: &str) -> Passage {
    let (label, key) = match text(part, "type") {
        "text" | "rendered" => (None, "text"),
        "call" => (Some(format!("call of {}", text(part, "name"))), "arguments"),
        "media" => {
            let label = [text(part, "media_type"), text(part, "name")].join(" ").trim_end().to_owned();
            (Some(label), if part.get("url").is_some() { "url" } else { "text" })
        }
        "provider" if part.get("thinking") == Some(&Json::Bool(true)) => {
            (Some("thinking".to_owned()), "value")
        }
        other => (Some(other.to_owned()), "value"),
    };
    let (text, is_json) = match part.get(key) {
        Some(Json::String(text)) if key != "value" => (text.clone(), false),
        Some(json) => (json.to_string(), true),
        None => (String::new(), false),
    };
    let form = PassageForm { is_json, is_result: role == "tool" };
    let rest = without(part, &[key, "type", "cache", "native"]);
    Passage { place, role: role.to_owned(), label, text, cache: mark(part), form, rest: vec![rest] }
}

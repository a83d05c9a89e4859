//! Finds the text in a message, for the guard and for token counting.

use serde_json::Value;

use super::{Media, Message, NativeDetails, Part, PartKind, Role};

/// The possible author of an untrusted string in a history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TextOrigin {
    User,
    ToolResult,
}

/// Content that uses tokens of the model's context.
pub(crate) enum TokenCountable<'a> {
    Text(&'a str),
    Media(&'a Media),
}

/// A string that reaches the model, and that neither the model nor the project wrote.
pub(crate) struct UntrustedText<'a> {
    pub origin: TextOrigin,
    /// Whether the string is a name or a title, which has no room for an enclosure.
    pub is_label: bool,
    /// Whether the string is a text part right after another, so that the two read as one text.
    pub continues: bool,
    pub text: &'a mut String,
}

type UntrustedTexts<'a> = Vec<UntrustedText<'a>>;

impl Part {
    /// The untrusted strings of a tool result.
    pub(crate) fn result_text_mut(&mut self) -> UntrustedTexts<'_> {
        let mut found = Vec::new();
        find_in_part(self, TextOrigin::ToolResult, &mut found);
        found
    }

    pub(crate) fn for_each_counted(&self, visit: &mut dyn FnMut(TokenCountable<'_>)) {
        count_part(self, visit);
    }
}

impl Message {
    /// The untrusted strings outside tool results, which are guarded one by one, each by its tool's policy.
    pub(crate) fn untrusted_text_mut(&mut self) -> UntrustedTexts<'_> {
        let origin = match self.role {
            Role::Assistant => return Vec::new(),
            Role::Tool => TextOrigin::ToolResult,
            Role::System | Role::User => TextOrigin::User,
        };
        let mut found = Vec::new();
        find_in_parts(self.content.iter_mut().filter(|part| !part.is_tool_result()), origin, &mut found);
        find_labels(&mut self.native, origin, &mut found);
        found
    }

    /// The text of the message and of its tool results, as a template sees it.
    pub(crate) fn readable_text(&self) -> String {
        let mut texts = Vec::new();
        for part in &self.content {
            match &part.kind {
                PartKind::ToolResult(_) => count_part(part, &mut |counted| {
                    if let TokenCountable::Text(text) = counted {
                        texts.push(text.to_owned());
                    }
                }),
                _ => texts.extend(part.as_text().map(str::to_owned)),
            }
        }
        texts.join("\n")
    }

    /// Visits all text, calls, results, thinking and media, but no protocol metadata.
    pub(crate) fn for_each_counted(&self, visit: &mut dyn FnMut(TokenCountable<'_>)) {
        self.content.iter().for_each(|part| count_part(part, visit));
        self.native.fields.iter().for_each(|(key, value)| count_field(key, value, visit));
    }

    /// An upper bound on the bytes of all that is counted, with media as base64. It writes no call's arguments as JSON,
    /// so a check of a limit can start here.
    pub(crate) fn max_counted_bytes(&self) -> usize {
        let of_part = |part: &Part| {
            let mut bytes = 0;
            match &part.kind {
                PartKind::ToolCall(call) if part.native.fields.is_empty() => {
                    bytes = call.name.len() + max_json_bytes(&call.arguments)
                }
                _ => count_part(part, &mut |counted| match counted {
                    TokenCountable::Text(text) => bytes += text.len(),
                    TokenCountable::Media(media) => bytes += 2 * media.byte_len(),
                }),
            }
            bytes
        };
        self.content.iter().map(of_part).chain(self.native.fields.values().map(max_json_bytes)).sum()
    }
}

fn max_json_bytes(value: &Value) -> usize {
    /// The longest number, with a separator.
    const NODE_BYTES: usize = 32;
    let of_text = |text: &str| NODE_BYTES + text.len() * r"\u0000".len();
    match value {
        Value::String(text) => of_text(text),
        Value::Array(items) => NODE_BYTES + items.iter().map(max_json_bytes).sum::<usize>(),
        Value::Object(map) => {
            NODE_BYTES + map.iter().map(|(key, item)| of_text(key) + max_json_bytes(item)).sum::<usize>()
        }
        _ => NODE_BYTES,
    }
}

fn find_in_parts<'a>(
    parts: impl Iterator<Item = &'a mut Part>,
    origin: TextOrigin,
    found: &mut UntrustedTexts<'a>,
) {
    let mut follows_text = false;
    for part in parts {
        let (first, is_text) = (found.len(), matches!(part.kind, PartKind::Text { .. }));
        find_in_part(part, origin, found);
        if let Some(text) = found.get_mut(first) {
            text.continues = is_text && follows_text;
        }
        follows_text = is_text;
    }
}

fn find_in_part<'a>(part: &'a mut Part, origin: TextOrigin, found: &mut UntrustedTexts<'a>) {
    let origin = if is_tool_output(part) { TextOrigin::ToolResult } else { origin };
    let content = |text| UntrustedText { origin, is_label: false, continues: false, text };
    match &mut part.kind {
        PartKind::Text { text } => found.push(content(text)),
        PartKind::Media(media) => {
            let (name, text) = media.name_and_text_mut();
            found.extend(name.map(|text| UntrustedText { origin, is_label: true, continues: false, text }));
            found.extend(text.map(content));
        }
        PartKind::Json { value } => value.for_each_string_mut(&mut |text| found.push(content(text))),
        PartKind::ToolResult(result) => find_in_parts(result.content.iter_mut(), origin, found),
        PartKind::Provider(provider) => {
            find_in_field("", &mut provider.value, &mut |text| found.push(content(text)))
        }
        PartKind::Rendered { .. } | PartKind::Block { .. } | PartKind::ToolCall(_) => {}
    }
    find_labels(&mut part.native, origin, found);
}

fn find_labels<'a>(native: &'a mut NativeDetails, origin: TextOrigin, found: &mut UntrustedTexts<'a>) {
    let mut label = |text| found.push(UntrustedText { origin, is_label: true, continues: false, text });
    for (key, value) in &mut native.fields {
        find_in_field(key, value, &mut label);
    }
    if let Some(fields) = &mut native.framework {
        find_in_field("", fields, &mut label);
    }
}

/// Whether a part is a tool result, or a provider-specific result such as `mcp_tool_result` in a user's message.
pub(crate) fn is_tool_output(part: &Part) -> bool {
    let PartKind::Provider(provider) = &part.kind else { return part.is_tool_result() };
    let kind = provider.value.get("type").and_then(Value::as_str);
    kind.is_some_and(|kind| kind.ends_with("_result"))
        || ["toolResponse", "codeExecutionResult", "searchResult"]
            .iter()
            .any(|key| provider.value.get(key).is_some())
}

fn find_in_field<'a>(key: &str, value: &'a mut Value, visit: &mut dyn FnMut(&'a mut String)) {
    match value {
        Value::String(text) if !is_metadata(key, text) => visit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| find_in_field(key, item, visit)),
        Value::Object(map) => map.iter_mut().for_each(|(key, item)| find_in_field(key, item, visit)),
        _ => {}
    }
}

fn count_part(part: &Part, visit: &mut dyn FnMut(TokenCountable<'_>)) {
    match &part.kind {
        PartKind::Text { text } | PartKind::Rendered { text, .. } => visit(TokenCountable::Text(text)),
        PartKind::Media(media) => {
            if let Some(name) = media.name() {
                visit(TokenCountable::Text(name));
            }
            visit(media.text().map_or(TokenCountable::Media(media), TokenCountable::Text));
        }
        PartKind::ToolCall(call) => {
            visit(TokenCountable::Text(&call.name));
            match &call.arguments {
                Value::Null => {}
                Value::String(text) => visit(TokenCountable::Text(text)),
                object => visit(TokenCountable::Text(&object.to_string())),
            }
        }
        PartKind::ToolResult(result) => result.content.iter().for_each(|inner| count_part(inner, visit)),
        PartKind::Json { value } => visit(TokenCountable::Text(&value.to_value().to_string())),
        PartKind::Provider(provider) => count_field("", &provider.value, visit),
        PartKind::Block { .. } => {}
    }
    part.native.fields.iter().for_each(|(key, value)| count_field(key, value, visit));
}

fn count_field(key: &str, value: &Value, visit: &mut dyn FnMut(TokenCountable<'_>)) {
    match value {
        Value::String(text) if !is_metadata(key, text) => visit(TokenCountable::Text(text)),
        Value::Array(items) => items.iter().for_each(|item| count_field(key, item, visit)),
        Value::Object(map) => map.iter().for_each(|(key, item)| count_field(key, item, visit)),
        _ => {}
    }
}

/// Whether a string in an unmodelled field is protocol metadata: a tag, an id, a signature, a URL or base64.
///
/// The value is checked as well as the key, or prose could escape the guard under a key such as `data`.
fn is_metadata(key: &str, text: &str) -> bool {
    const KEYS: [&str; 15] = [
        "bucketOwner",
        "bytes",
        "clear_at",
        "data",
        "detail",
        "format",
        "language",
        "level",
        "outcome",
        "phase",
        "qualifiers",
        "redactedContent",
        "role",
        "scheduling",
        "status",
    ];
    const ENDINGS: [&str; 12] =
        ["id", "Id", "type", "Type", "url", "uri", "Uri", "signature", "Signature", "_data", "Offset", "ttl"];
    let is_known = KEYS.contains(&key)
        || ENDINGS.iter().any(|ending| key.ends_with(ending))
        || key.starts_with("encrypted_");
    is_known && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=_-.:,;%?&#~@".contains(&byte))
}

//! An assembly as text to read, for `render` and for snapshots.

use std::fmt::Write;

use crate::runtime::assembly::Assembly;
use crate::runtime::message::{Part, PartKind};

pub(super) fn text(assembly: &Assembly) -> String {
    let mut sections = Vec::new();
    for tool in &assembly.tools {
        let description = tool.description.as_deref().unwrap_or("(supplied by the host)");
        sections.push(format!("=== tool {} ===\n{description}{}\n", tool.name, mark(tool.cache.as_deref())));
    }
    for message in &assembly.messages {
        let mut out = format!("=== {} ===\n", message.role.name());
        for part in &message.content {
            let _ = write!(out, "{}{}", part_text(part, out.ends_with('\n')), mark(part.cache.as_deref()));
        }
        sections.push(if out.ends_with('\n') { out } else { out + "\n" });
    }
    sections.join("\n")
}

fn mark(cache: Option<&str>) -> String {
    cache.map(|lifetime| format!("\n--- cache {lifetime} ---")).unwrap_or_default()
}

fn part_text(part: &Part, starts_line: bool) -> String {
    let other = match &part.kind {
        PartKind::Text { text } => return text.clone(),
        PartKind::Media(media) => {
            format!("(media: {})", media.name().or(media.url()).unwrap_or(media.media_type()))
        }
        PartKind::ToolCall(call) => format!("(call of {}: {})", call.name, call.arguments),
        PartKind::ToolResult(result) => {
            format!(
                "(result: {})",
                result.content.iter().map(|inner| part_text(inner, true)).collect::<String>()
            )
        }
        other => format!("({})", serde_json::to_string(other).unwrap_or_default()),
    };
    format!("{}{other}\n", if starts_line { "" } else { "\n" })
}

//! Formats an assembly as readable text, for `render` and for snapshots.

use crate::runtime::assembly::Assembly;
use crate::runtime::message::{Part, PartKind};

pub(super) fn text(assembly: &Assembly) -> String {
    let mut sections = Vec::new();
    for tool in &assembly.tools {
        let description = tool.description.as_deref().unwrap_or("(supplied by the host)");
        let cache = breakpoint(tool.cache.as_deref());
        sections.push(format!("=== tool {} ===\n{description}{cache}\n", tool.name));
    }
    for message in &assembly.messages {
        let mut out = format!("=== {} ===\n", message.role.name());
        for part in &message.content {
            out += &part_text(part, out.ends_with('\n'));
            out += &breakpoint(part.cache.as_deref());
        }
        sections.push(if out.ends_with('\n') { out } else { out + "\n" });
    }
    sections.join("\n")
}

fn breakpoint(cache: Option<&str>) -> String {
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
            let content: String = result.content.iter().map(|inner| part_text(inner, true)).collect();
            format!("(result: {content})")
        }
        other => format!("({})", serde_json::to_string(other).unwrap_or_default()),
    };
    format!("{}{other}\n", if starts_line { "" } else { "\n" })
}

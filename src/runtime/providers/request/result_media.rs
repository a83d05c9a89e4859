//! Moves media out of tool results, for APIs and models that take it only from the user.

use super::Target;
use crate::plan::Api;
use crate::runtime::message::{Message, Part, PartKind, Role};

/// Puts the media of each batch of results after the batch's last result, since nothing may come between results.
pub(super) fn adapt(target: &mut Target, messages: &mut [Message]) {
    if target.profile.media_in_results {
        return;
    }
    let mut first = 0;
    for batch in messages.chunk_by_mut(|a, b| a.has_tool_result() && b.has_tool_result()) {
        let parts = batch.iter_mut().flat_map(|message| &mut message.content);
        let moved: Vec<_> = parts.flat_map(|part| take_media(target.api, part)).collect();
        if let Some(last) = batch.last_mut().filter(|_| !moved.is_empty()) {
            target.warn(first, "takes no media in a tool result here, so it follows in a user message");
            let end = last.content.iter().take_while(|part| part.is_tool_result()).count();
            last.content.splice(end..end, moved);
            last.role = Role::User;
        }
        first += batch.len();
    }
}

/// Takes a result's media, and returns it after a line that says whose it is.
fn take_media(api: Api, part: &mut Part) -> Vec<Part> {
    let PartKind::ToolResult(result) = &mut part.kind else { return Vec::new() };
    let must_move = |part: &mut Part| match &part.kind {
        // Chat gets a text document as text, which a result can hold.
        PartKind::Media(media) => api != Api::OpenaiChat || media.text().is_none(),
        PartKind::Provider(_) => api == Api::OpenaiChat,
        _ => false,
    };
    let mut moved: Vec<_> = result.content.extract_if(.., must_move).collect();
    if !moved.is_empty() {
        result.content.push(Part::text("(The result's files follow in the next message.)".into()));
        let tool = result.name.as_deref().unwrap_or_default();
        moved.insert(
            0,
            Part::text(format!("The tool `{tool}` returned these files. They are not from the user.")),
        );
    }
    moved
}

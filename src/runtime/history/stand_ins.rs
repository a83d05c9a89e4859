//! The texts that stand in for what is cut. Each says what was cut, and how large it was.

use std::borrow::Cow;

use serde_json::{Map, Value};

use crate::runtime::json_text;
use crate::runtime::long_integers;
use crate::runtime::message::{ContentForm, Part, PartKind, TokenCountable, ToolCall};

/// The longest argument that clearing leaves. A path or a command is shorter, and says what the call did.
const SHORT_ARGUMENT_BYTES: usize = 200;
/// The furthest that a clip moves to end at a line break.
const LINE_BYTES: usize = 200;

/// The amount of content in some parts.
#[derive(Clone, Copy, Default)]
pub(crate) struct ContentSize {
    pub bytes: usize,
    /// The number of images and binary documents.
    pub files: usize,
}

impl ContentSize {
    pub fn of(parts: &[Part]) -> ContentSize {
        let mut size = ContentSize::default();
        for part in parts {
            part.for_each_counted(&mut |counted| match counted {
                TokenCountable::Text(text) => size.bytes += text.len(),
                TokenCountable::Media(_) => size.files += 1,
            });
        }
        size
    }
}

impl std::fmt::Display for ContentSize {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let plural = if self.files == 1 { "" } else { "s" };
        match (self.bytes, self.files) {
            (bytes, 0) => write!(f, "{bytes} bytes"),
            (0, files) => write!(f, "{files} file{plural}"),
            (bytes, files) => write!(f, "{bytes} bytes and {files} file{plural}"),
        }
    }
}

/// The content of a cleared result, or `None` if the result is no longer than that.
pub(crate) fn cleared_result(content: &[Part], tool: &str, id: &str) -> Option<Vec<Part>> {
    let size = ContentSize::of(content);
    let text = format!("[Cleared: {size} from {tool}. Call id: {id}]");
    (size.files > 0 || size.bytes > text.len()).then(|| vec![Part::text(text)])
}

/// Replaces each long argument. Returns the bytes that they had.
pub(crate) fn clear_arguments(call: &mut ToolCall, form: ContentForm, id: &str) -> usize {
    let mut cleared = 0;
    let mut clear = |value: &mut Value| {
        let bytes = value.as_str().map_or_else(|| value.to_string().len(), str::len);
        if bytes > SHORT_ARGUMENT_BYTES + id.len() {
            *value = format!("[Cleared: {bytes} bytes of this argument. Call id: {id}]").into();
            cleared += bytes;
        }
    };
    match &mut call.arguments {
        input if form == ContentForm::Freeform => clear(input),
        Value::Object(arguments) => arguments.values_mut().for_each(clear),
        Value::String(text) if let Ok(mut arguments) = json_text::parse::<Map<_, _>>(text) => {
            arguments.values_mut().for_each(clear);
            if cleared > 0 {
                *text = long_integers::to_exact_text(&arguments.into());
            }
        }
        _ => {}
    }
    cleared
}

/// The text of a result's parts, joined by line breaks.
pub(crate) fn result_text(content: &[Part]) -> Cow<'_, str> {
    if let [Part { kind: PartKind::Text { text }, .. }] = content {
        return Cow::Borrowed(text);
    }
    let mut texts = Vec::new();
    for part in content {
        part.for_each_counted(&mut |counted| {
            if let TokenCountable::Text(text) = counted {
                texts.push(text.to_owned());
            }
        });
    }
    Cow::Owned(texts.join("\n"))
}

/// The content of a result with `keep` bytes of its text, from its start and its end, or `None` if that is no
/// smaller. Its images and binary documents stay if `keeps_files`.
pub(crate) fn clipped_result(
    content: &[Part],
    keep: usize,
    keeps_files: bool,
    id: &str,
) -> Option<Vec<Part>> {
    let text = result_text(content);
    let keep = keep.min(text.len());
    let start = &text[..text.floor_char_boundary(keep / 2)];
    let end = &text[text.ceil_char_boundary(text.len() - keep / 2)..];
    let reach = LINE_BYTES.min(keep / 8);
    let start =
        start.rsplit_once('\n').filter(|(_, rest)| rest.len() < reach).map_or(start, |(lines, _)| lines);
    let end = end.split_once('\n').filter(|(rest, _)| rest.len() < reach).map_or(end, |(_, lines)| lines);

    let is_file = |part: &&Part| matches!(&part.kind, PartKind::Media(media) if media.text().is_none());
    let files = content.iter().filter(is_file);
    let lost_files = if keeps_files { 0 } else { files.clone().count() };
    let lost = ContentSize { bytes: text.len() - start.len() - end.len(), files: lost_files };
    let clipped = format!("{start}\n[Clipped: {lost} from the middle of this result. Call id: {id}]\n{end}");
    let is_smaller = lost_files > 0 || clipped.len() < text.len();
    is_smaller
        .then(|| [Part::text(clipped)].into_iter().chain(files.filter(|_| keeps_files).cloned()).collect())
}

/// The note for messages that a budget has dropped from between others.
pub(crate) fn dropped_note(messages: usize, calls: usize, bytes: usize) -> String {
    format!(
        "[Left out to fit: {messages} earlier messages of this conversation, with {calls} tool calls and {bytes} bytes.]"
    )
}

/// The line before a summary.
pub(crate) fn summary_heading(messages: usize, bytes: usize) -> String {
    format!("[Summarized: the first {messages} messages of this conversation, with {bytes} bytes.]\n")
}

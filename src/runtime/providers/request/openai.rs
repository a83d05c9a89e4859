//! JSON that OpenAI's two APIs share.

use serde_json::Value;

use super::write::{self, with_unread};
use crate::plan::Api;
use crate::runtime::message::{ContentForm, Media, Message, Part, Role, ToolResult};

pub(super) fn role(message: &Message) -> &'static str {
    match message.role {
        Role::System if message.native.developer => "developer",
        Role::Tool => "user",
        role => role.name(),
    }
}

/// The form of a message's content. The default is a string, since some compatible servers accept nothing else.
pub(super) fn form(message: &Message) -> ContentForm {
    if matches!(message.native.form, ContentForm::List | ContentForm::Markable) {
        ContentForm::List
    } else {
        ContentForm::String
    }
}

/// A tool's output, which is required even when it is empty.
pub(super) fn output(
    api: Api,
    part: &Part,
    result: &ToolResult,
    write: impl FnMut(&Part) -> Result<Value, String>,
) -> Result<Value, String> {
    let is_own = part.native.api == Some(api);
    let keeps_form = is_own || result.content.len() > 1 || part.native.form == ContentForm::Markable;
    let form = if keeps_form { part.native.form } else { ContentForm::String };
    match write::content(&result.content, form, write)? {
        Value::Null if is_own && form == ContentForm::List => Ok(Value::Array(Vec::new())),
        Value::Null => Ok("".into()),
        output => Ok(output),
    }
}

/// The file's name. A name is invented for a file sent as bytes, which must have one.
pub(super) fn filename(api: Api, part: &Part, media: &Media) -> Option<String> {
    let needs_one = media.url().is_none() && part.native.api != Some(api);
    let invented = || needs_one.then(|| format!("document.{}", media.extension().unwrap_or("txt")));
    media.name().map(String::from).or_else(invented)
}

/// Adds the part's cache breakpoint and its unread fields.
pub(super) fn with_extras(written: Value, part: &Part) -> Value {
    with_unread(write::with_marker(written, "prompt_cache_breakpoint", part), &part.native)
}

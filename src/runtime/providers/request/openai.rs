//! What OpenAI's two APIs spell alike.

use serde_json::Value;

use super::write::{self, with_fields};
use crate::plan::Api;
use crate::runtime::message::{Form, Media, Message, Part, Role, ToolResult};

pub(super) fn role(message: &Message) -> &'static str {
    match message.role {
        Role::System if message.native.developer => "developer",
        Role::Tool => "user",
        role => role.name(),
    }
}

/// Our own text goes as a string where it can, since some compatible servers take nothing else.
pub(super) fn form(message: &Message) -> Form {
    if matches!(message.native.form, Form::List | Form::Markable) { Form::List } else { Form::String }
}

/// A tool's output, which is required even when it is empty.
pub(super) fn output(
    api: Api,
    part: &Part,
    result: &ToolResult,
    write: impl FnMut(&Part) -> Result<Value, String>,
) -> Result<Value, String> {
    let is_own = part.native.api == Some(api);
    let keeps_form = is_own || result.content.len() > 1 || part.native.form == Form::Markable;
    let form = if keeps_form { part.native.form } else { Form::String };
    match write::content(&result.content, form, write)? {
        Value::Null if is_own && form == Form::List => Ok(Value::Array(Vec::new())),
        Value::Null => Ok("".into()),
        output => Ok(output),
    }
}

/// A file that is sent as bytes needs a name.
pub(super) fn filename(api: Api, part: &Part, media: &Media) -> Option<String> {
    let needs_one = media.url().is_none() && part.native.api != Some(api);
    let invented = || needs_one.then(|| format!("document.{}", media.extension().unwrap_or("txt")));
    media.name().map(String::from).or_else(invented)
}

/// Adds the part's breakpoint and the fields that it came with.
pub(super) fn finish(written: Value, part: &Part) -> Value {
    with_fields(write::with_marker(written, "prompt_cache_breakpoint", part), &part.native)
}

//! promptplan's own message shape: the inverse of `Message`'s `Serialize`.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::object::{Decoded, RawObject, json_part};
use crate::runtime::message::{
    ContentForm, Media, NativeDetails, Part, PartKind, ProviderPart, ToolCall, ToolResult,
};
use crate::runtime::providers::caching;

pub(super) fn part(object: RawObject, kind: &str) -> Decoded<Part> {
    let name = || object.required("name").map(String::from);
    let id = || object.optional("id").map(|id| id.map(String::from));
    let value = || object.0.get("value").ok_or_else(|| object.missing("value"));
    Ok(Part::new(match kind {
        "media" => PartKind::Media(Media::from_json(&Value::Object(object.0.clone()))?),
        "rendered" => PartKind::Rendered { name: name()?, text: object.required("text")?.into() },
        "block" => match object.get("args") {
            Some(Value::Object(args)) => PartKind::Block { name: name()?, args: args.clone() },
            None => PartKind::Block { name: name()?, args: Map::new() },
            _ => return Err("`args` must be an object".into()),
        },
        "call" => {
            let arguments = object.arguments("arguments")?;
            PartKind::ToolCall(ToolCall { id: id()?, name: name()?, arguments })
        }
        "result" => return result(object, id()?),
        "json" => return Ok(json_part(value()?)),
        _ => {
            let value =
                Some(value()?).filter(|value| value.is_object()).ok_or("`value` must be an object")?;
            PartKind::Provider(ProviderPart { thinking: object.is_true("thinking"), value: value.clone() })
        }
    }))
}

fn result(object: RawObject, id: Option<String>) -> Decoded<Part> {
    let name = object.optional("name")?.map(String::from);
    if id.is_none() && name.is_none() {
        return Err(object.missing("id"));
    }
    let (content, form) = super::content(object, "content", None)?;
    let result = ToolResult { id, name, content, is_error: object.is_true("is_error") };
    Ok(Part::new(PartKind::ToolResult(result)).with_form(form))
}

/// Reads `cache` and `native`, which promptplan may add to any part.
pub(super) fn restore_part(object: RawObject, mut part: Part) -> Decoded<Part> {
    if let Some(cache) = object.optional("cache")? {
        caching::lifetime_seconds(cache)?;
        super::mark_as_read(object, &mut part, "cache");
        part.cache = Some(cache.into());
    }
    if object.has("native") {
        super::mark_as_read(object, &mut part, "native");
        part.native = restore(object, part.native)?;
    }
    Ok(part)
}

/// Merges a stored `native` field with the details that were read from the object itself.
pub(super) fn restore(object: RawObject, read: NativeDetails) -> Decoded<NativeDetails> {
    let Some(stored) = object.get("native") else { return Ok(read) };
    let mut native =
        NativeDetails::deserialize(stored).map_err(|_| "`native` is not as promptplan wrote it")?;
    if native.form == ContentForm::Any {
        native.form = read.form;
    }
    // promptplan's JSON always has `content`, even for a message that came with none.
    native.fields.extend(read.fields.into_iter().filter(|(key, _)| key != "content"));
    Ok(native)
}

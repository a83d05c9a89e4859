//! Gemini's contents.

use serde_json::{Map, Value};

use super::object::{Decoded, Object};
use crate::plan::Api;
use crate::runtime::message::{
    Form, Json, Media, Message, Native, Part, PartKind, Role, ToolCall, ToolResult,
};

const API: Api = Api::Gemini;

pub(super) fn message(object: Object) -> Decoded<Message> {
    let role = match object.optional("role")? {
        None | Some("function") => Role::User,
        Some("model") => Role::Assistant,
        Some(_) => super::role(object)?,
    };
    let native = Native { form: Form::List, ..object.native(API, &["role", "parts"]) };
    Ok(Message { role, content: object.parts("parts", part)?, native })
}

fn part(object: Object) -> Decoded<Part> {
    if object.0.keys().any(|key| key.contains('_')) {
        return wire_part(Object(&in_wire_spelling(object.0)));
    }
    wire_part(object)
}

fn wire_part(object: Object) -> Decoded<Part> {
    if object.has("functionCall") {
        call(object)
    } else if object.has("functionResponse") {
        result(object)
    } else if object.is_true("thought") {
        Ok(object.opaque(API, true))
    } else if object.has("text") {
        super::text_part(object, Some(API), &["text"])
    } else if object.has("inlineData") {
        let read @ [data, media_type] = ["inlineData.data", "inlineData.mimeType"];
        let media = Media::from_base64(object.required(data)?, object.required(media_type)?)?;
        Ok(object.part(API, PartKind::Media(media), &read))
    } else if let Some(media_type) = object.text("fileData.mimeType") {
        let media = Media::from_url(object.required("fileData.fileUri")?, Some(media_type), media_type)?;
        Ok(object.part(API, PartKind::Media(media), &["fileData.fileUri", "fileData.mimeType"]))
    } else {
        Ok(object.opaque(API, false))
    }
}

fn call(object: Object) -> Decoded<Part> {
    let read @ [id, name, args] = ["functionCall.id", "functionCall.name", "functionCall.args"];
    let call = ToolCall {
        id: object.optional(id)?.map(String::from),
        name: object.required(name)?.into(),
        arguments: object.arguments(args)?,
    };
    Ok(object.part(API, PartKind::ToolCall(call), &read))
}

fn result(object: Object) -> Decoded<Part> {
    let read @ [id, name, response, parts] = [
        "functionResponse.id",
        "functionResponse.name",
        "functionResponse.response",
        "functionResponse.parts",
    ];
    let data = object.get(response).map(|value| Part::new(PartKind::Json { value: Json::new(value) }));
    let result = ToolResult {
        id: object.optional(id)?.map(String::from),
        name: Some(object.required(name)?.into()),
        content: data.into_iter().chain(object.parts(parts, part)?).collect(),
        is_error: false,
    };
    let native = Native { form: Form::List, ..object.native(API, &read) };
    Ok(Part { kind: PartKind::ToolResult(result), cache: None, native })
}

/// The Python SDK dumps a part in snake case, with a null for each field that is not set.
fn in_wire_spelling(fields: &Map<String, Value>) -> Map<String, Value> {
    let respell = |(key, value): (&String, &Value)| {
        let holds_data = matches!(key.as_str(), "args" | "response" | "part_metadata");
        match value {
            Value::Object(inner) if !holds_data => (camel_case(key), in_wire_spelling(inner).into()),
            _ => (camel_case(key), value.clone()),
        }
    };
    fields.iter().filter(|(_, value)| !value.is_null()).map(respell).collect()
}

fn camel_case(snake_case: &str) -> String {
    let mut words = snake_case.split('_');
    let mut camel = String::from(words.next().unwrap_or_default());
    for mut letters in words.map(str::chars) {
        camel.extend(letters.next().map(|first| first.to_ascii_uppercase()));
        camel.extend(letters);
    }
    camel
}

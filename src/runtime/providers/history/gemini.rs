//! Gemini's contents.

use serde_json::{Map, Value};

use super::object::{Decoded, RawObject, json_part};
use crate::plan::Api;
use crate::runtime::message::{
    ContentForm, Media, Message, NativeDetails, Part, PartKind, Role, ToolCall, ToolResult,
};

const API: Api = Api::Gemini;

pub(super) fn message(object: RawObject) -> Decoded<Message> {
    let role = match object.optional("role")? {
        None | Some("function") => Role::User,
        Some("model") => Role::Assistant,
        Some(_) => super::role(object)?,
    };
    let native = NativeDetails { form: ContentForm::List, ..object.native(API, &["role", "parts"]) };
    Ok(Message { role, content: object.parts("parts", part)?, native })
}

fn part(object: RawObject) -> Decoded<Part> {
    if object.0.iter().any(|(key, value)| key.contains('_') || value.is_null()) {
        return rest_part(RawObject(&to_rest_format(object.0)));
    }
    rest_part(object)
}

fn rest_part(object: RawObject) -> Decoded<Part> {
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

fn call(object: RawObject) -> Decoded<Part> {
    let read @ [id, name, args] = ["functionCall.id", "functionCall.name", "functionCall.args"];
    let call = ToolCall {
        id: object.optional(id)?.map(String::from),
        name: object.required(name)?.into(),
        arguments: object.arguments(args)?,
    };
    Ok(object.part(API, PartKind::ToolCall(call), &read))
}

fn result(object: RawObject) -> Decoded<Part> {
    let read @ [id, name, response, parts] = [
        "functionResponse.id",
        "functionResponse.name",
        "functionResponse.response",
        "functionResponse.parts",
    ];
    let data = object.get(response).map(json_part);
    let result = ToolResult {
        id: object.optional(id)?.map(String::from),
        name: Some(object.required(name)?.into()),
        content: data.into_iter().chain(object.parts(parts, part)?).collect(),
        is_error: false,
    };
    Ok(object.part(API, PartKind::ToolResult(result), &read).with_form(ContentForm::List))
}

/// Converts a part from the Python SDK, which dumps snake case and a null for each unset field, to the REST format.
fn to_rest_format(fields: &Map<String, Value>) -> Map<String, Value> {
    let convert = |(key, value): (&String, &Value)| {
        let holds_data = matches!(key.as_str(), "args" | "response" | "part_metadata");
        match value {
            Value::Object(inner) if !holds_data => (camel_case(key), to_rest_format(inner).into()),
            _ => (camel_case(key), value.clone()),
        }
    };
    fields.iter().filter(|(_, value)| !value.is_null()).map(convert).collect()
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

//! Reads a streamed response into the JSON that the same response has unstreamed, and gives its text as it comes.

mod anthropic;
mod bedrock;
mod chat;
mod frames;
mod gemini;
mod responses;
#[cfg(test)]
mod tests;

use serde_json::{Map, Value};

use self::frames::FrameReader;
use super::answer::reported_error;
use crate::plan::Api;
use crate::runtime::json_text;

/// Gathers one API's events into its response.
trait Accumulator: Send {
    /// Adds an event, and appends the answer's new text, without thinking, to `text`.
    fn add(&mut self, event: Value, text: &mut String);

    /// Whether the provider has ended the response.
    fn has_ended(&self) -> bool;

    fn into_response(self: Box<Self>) -> Value;
}

pub(crate) struct StreamReader {
    frames: FrameReader,
    accumulator: Box<dyn Accumulator>,
    has_events: bool,
    /// Whether Chat's `[DONE]` has come.
    is_done: bool,
}

impl StreamReader {
    /// A reader for a response of this media type, or `None` if that is no stream.
    pub fn for_response(api: Api, media_type: &str) -> Option<StreamReader> {
        let accumulator: Box<dyn Accumulator> = match api {
            Api::Anthropic => Box::<anthropic::MessageEvents>::default(),
            Api::OpenaiChat => Box::<chat::CompletionChunks>::default(),
            Api::OpenaiResponses => Box::<responses::ResponseEvents>::default(),
            Api::Gemini => Box::<gemini::ContentChunks>::default(),
            Api::Bedrock => Box::<bedrock::ConverseEvents>::default(),
        };
        Some(StreamReader {
            frames: FrameReader::for_media_type(media_type)?,
            accumulator,
            has_events: false,
            is_done: false,
        })
    }

    /// Reads the next bytes, or the stream's end if there are none. Fails if the provider reports an error.
    pub fn read(&mut self, bytes: Option<&[u8]>, text: &mut String) -> Result<(), String> {
        self.frames.push(bytes);
        while let Some(data) = self.frames.next_event()? {
            if data.trim() == "[DONE]" {
                self.is_done = true;
                continue;
            }
            let event: Value = json_text::parse(&data)
                .map_err(|error| format!("an event of the provider's stream is not JSON: {error}"))?;
            // Responses has an error's fields in the event itself.
            let error =
                reported_error(&event).or_else(|| (kind(&event) == "error").then(|| event.to_string()));
            self.has_events = true;
            self.accumulator.add(event, text);
            if let Some(error) = error {
                return Err(format!("the provider reported an error: {error}"));
            }
        }
        if bytes.is_none() && !self.is_done && !self.accumulator.has_ended() {
            return Err("the provider's stream ended before its answer did".into());
        }
        Ok(())
    }

    /// Whether the provider has begun to answer, after which it may bill the call.
    pub fn has_events(&self) -> bool {
        self.has_events
    }

    /// The response, as far as it has come.
    pub fn into_response(self) -> Value {
        self.accumulator.into_response()
    }
}

fn kind(value: &Value) -> &str {
    value.get("type").and_then(Value::as_str).unwrap_or_default()
}

/// Takes a field out of an object. Null if it has none.
fn take(object: &mut Value, key: &str) -> Value {
    object.get_mut(key).map(Value::take).unwrap_or_default()
}

fn into_fields(value: Value) -> Map<String, Value> {
    if let Value::Object(fields) = value { fields } else { Map::new() }
}

/// Sets each field of `newer` that is not null.
fn update(fields: &mut Map<String, Value>, newer: Value) {
    fields.extend(into_fields(newer).into_iter().filter(|(_, value)| !value.is_null()));
}

/// Appends to a field's text.
fn append(fields: &mut Map<String, Value>, key: &str, more: &str) {
    match fields.get_mut(key) {
        Some(Value::String(text)) => text.push_str(more),
        _ => drop(fields.insert(key.to_owned(), more.into())),
    }
}

/// Appends to a field's list.
fn push(fields: &mut Map<String, Value>, key: &str, more: impl IntoIterator<Item = Value>) {
    match fields.get_mut(key) {
        Some(Value::Array(items)) => items.extend(more),
        _ => drop(fields.insert(key.to_owned(), more.into_iter().collect())),
    }
}

/// A call's streamed input. Text that was cut off stays text, which a history repairs.
fn parse_input(json: &str) -> Value {
    if json.trim().is_empty() {
        Map::new().into()
    } else {
        json_text::parse(json).unwrap_or_else(|_| json.into())
    }
}

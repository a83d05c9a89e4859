//! The JSON form of a conversation state, with a format version and a hash that reveals damage.

use serde::Deserialize;
use serde_json::Value as Json;

use super::{ConversationState, Seal, Transcript};
use crate::plan::EscapeStep;
use crate::runtime::error::Error;
use crate::runtime::limits::{STATE_BYTES, check_json_items, mebibytes};
use crate::runtime::wording::one_line;

/// The newest format that this build reads, and the one that it writes.
const FORMAT: u64 = 2;

fn not_a_state() -> Error {
    Error::data("it is not a conversation state, which is a JSON object with a `format` and a `conversation`")
}

fn too_new(format: u64) -> Error {
    Error::data(format!(
        "the conversation state has format {format}, newer than the format {FORMAT} that this promptplan reads; upgrade it"
    ))
}

fn too_large() -> Error {
    Error::data(format!("the conversation state is larger than the limit of {}", mebibytes(STATE_BYTES)))
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::data(format!("the conversation state is damaged: {}", one_line(&cause.to_string())))
}

/// Sorts the keys first, since some databases do not keep their order.
fn hash_of(content: &mut Json) -> String {
    content.sort_all_objects();
    blake3::hash(content.to_string().as_bytes()).to_hex().to_string()
}

pub(super) fn to_json(ConversationState(transcript, seal): &ConversationState) -> Json {
    let mut content = serde_json::json!(transcript);
    let hash = hash_of(&mut content);
    let signature = seal.signature(&hash).map(|signature| ("signature", signature.into()));
    let fields = [("format", FORMAT.into()), ("hash", hash.into())].into_iter().chain(signature);
    fields.chain([("conversation", content)]).collect()
}

pub(super) fn from_text(text: &str) -> Result<ConversationState, Error> {
    match crate::plan::without_bom(text).trim() {
        "" => Err(damaged("it is empty")),
        text if text.len() > STATE_BYTES => Err(too_large()),
        text => {
            check_json_items(text.as_bytes()).map_err(damaged)?;
            from_json(serde_json::from_str(text).map_err(damaged)?)
        }
    }
}

/// A state has only whole numbers, and a store that keeps all numbers as floats gives 3 back as `3.0`.
fn restore_integers(json: &mut Json) {
    match json {
        Json::Array(items) => items.iter_mut().for_each(restore_integers),
        Json::Object(fields) => fields.values_mut().for_each(restore_integers),
        Json::Number(number) if number.is_f64() => {
            if let Some(float) = number.as_f64().filter(|float| *float == (*float as u64) as f64) {
                *number = (float as u64).into();
            }
        }
        _ => {}
    }
}

pub(super) fn from_json(mut json: Json) -> Result<ConversationState, Error> {
    restore_integers(&mut json);
    let Json::Object(mut fields) = json else { return Err(not_a_state()) };
    if fields.is_empty() {
        return Ok(ConversationState::default());
    }
    let format = fields.get("format").and_then(Json::as_u64);
    match format {
        // A built plan has a `format` too.
        _ if fields.contains_key("plan") => return Err(not_a_state()),
        Some(1..=FORMAT) => {}
        Some(newer) if newer > FORMAT => return Err(too_new(newer)),
        Some(other) => return Err(damaged(format!("there is no format {other}"))),
        None => return Err(not_a_state()),
    }
    let mut content = fields.remove("conversation").ok_or_else(not_a_state)?;
    let hash = hash_of(&mut content);
    if fields.get("hash").and_then(Json::as_str) != Some(&hash) {
        return Err(damaged("its content does not match its hash"));
    }
    let mut transcript = Transcript::deserialize(content).map_err(damaged)?;
    transcript.validate().map_err(damaged)?;
    if format == Some(1) {
        migrate_format_1(&mut transcript);
    }
    // Format 1 had no signatures, so one on such a state was copied from another.
    let signature = fields.get("signature").and_then(Json::as_str).filter(|_| format != Some(1));
    let seal =
        signature.map_or(Seal::Unsigned, |signature| Seal::Read { hash, signature: signature.to_owned() });
    Ok(ConversationState(transcript.into(), seal))
}

/// Format 1 escaped the keys in a history, and the messages that it sent must be sent the same again.
fn migrate_format_1(transcript: &mut Transcript) {
    for escaping in &mut transcript.escapings {
        for text in [&mut escaping.user_text, &mut escaping.tool_results] {
            text.rules.extend(text.rules.is_empty().then_some(EscapeStep::Keys));
        }
    }
}

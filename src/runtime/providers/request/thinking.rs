//! Handles stale thinking: blocks signed under another prefix, for which Claude would reject the request.

use serde_json::{Value, json};

use super::{RequestInput, Target};
use crate::plan::Api;
use crate::runtime::message::Message;
use crate::runtime::providers::models;

pub(super) const BETA: &str = "thinking-binding-controls-2026-08-01";

/// The way that a request avoids being rejected for stale thinking.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ThinkingRemedy {
    None,
    /// The provider drops the blocks that no longer match, and keeps the rest.
    Delegate,
    /// All thinking is left out, since delegation is unavailable when thinking is switched off.
    Remove,
}

pub(super) fn remedy(target: &Target, request: &RequestInput) -> ThinkingRemedy {
    let is_at_risk = request.has_stale_thinking && target.is_claude() && models::binds_thinking(target.model);
    if !is_at_risk || !request.messages.iter().any(Message::has_signed_thinking) {
        return ThinkingRemedy::None;
    }
    let parameters = &target.model.parameters;
    let declared = match target.api {
        Api::Bedrock => {
            parameters.get("additionalModelRequestFields").and_then(|fields| fields.get("thinking"))
        }
        _ => parameters.get("thinking"),
    };
    match declared.and_then(|thinking| thinking.get("type")?.as_str()) {
        None | Some("adaptive" | "enabled") => ThinkingRemedy::Delegate,
        Some(_) => ThinkingRemedy::Remove,
    }
}

/// Asks the provider to drop stale thinking. Settings in the model's own parameters take precedence.
pub(super) fn delegate(api: Api, body: &mut Value) {
    let fields = if api == Api::Bedrock {
        get_or_insert(body, "additionalModelRequestFields", json!({}))
    } else {
        Some(body)
    };
    let Some(fields) = fields else { return };
    if let Some(thinking) = get_or_insert(fields, "thinking", json!({})) {
        // These models think adaptively unless told otherwise, so stating the type changes nothing.
        get_or_insert(thinking, "type", json!("adaptive"));
        get_or_insert(thinking, "block_binding", json!({"prefix_mismatch_behavior": "drop_block"}));
    }
    if api == Api::Bedrock
        && let Some(Value::Array(betas)) = get_or_insert(fields, "anthropic_beta", json!([]))
        && !betas.iter().any(|beta| beta == BETA)
    {
        betas.push(BETA.into());
    }
}

fn get_or_insert<'v>(object: &'v mut Value, key: &str, default: Value) -> Option<&'v mut Value> {
    object.as_object_mut().map(|fields| fields.entry(key).or_insert(default))
}

//! Lets a request through whose thinking may have been signed under another prefix.

use serde_json::{Value, json};

use super::{Request, Target};
use crate::plan::Api;
use crate::runtime::message::Message;
use crate::runtime::providers::models;

pub(super) const BETA: &str = "thinking-binding-controls-2026-08-01";

/// What is done about the thinking in a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Remedy {
    None,
    /// The provider drops the blocks that no longer match, and keeps the rest.
    Delegate,
    /// With thinking switched off there is no such setting, so all of it is left out.
    Remove,
}

pub(super) fn remedy(target: &Target, request: &Request) -> Remedy {
    let is_at_risk = request.has_stale_thinking && target.is_claude() && models::binds_thinking(target.model);
    if !is_at_risk || !request.messages.iter().any(Message::has_signed_thinking) {
        return Remedy::None;
    }
    let parameters = &target.model.parameters;
    let declared = match target.api {
        Api::Bedrock => {
            parameters.get("additionalModelRequestFields").and_then(|fields| fields.get("thinking"))
        }
        _ => parameters.get("thinking"),
    };
    match declared.and_then(|thinking| thinking.get("type")?.as_str()) {
        None | Some("adaptive" | "enabled") => Remedy::Delegate,
        Some(_) => Remedy::Remove,
    }
}

/// What the model's own parameters say is left as it is.
pub(super) fn delegate(api: Api, body: &mut Value) {
    let fields =
        if api == Api::Bedrock { field(body, "additionalModelRequestFields", json!({})) } else { Some(body) };
    let Some(fields) = fields else { return };
    if let Some(thinking) = field(fields, "thinking", json!({})) {
        // These models think adaptively unless told otherwise, so naming that changes nothing.
        field(thinking, "type", json!("adaptive"));
        field(thinking, "block_binding", json!({"prefix_mismatch_behavior": "drop_block"}));
    }
    if api == Api::Bedrock
        && let Some(Value::Array(betas)) = field(fields, "anthropic_beta", json!([]))
        && !betas.iter().any(|beta| beta == BETA)
    {
        betas.push(BETA.into());
    }
}

fn field<'v>(object: &'v mut Value, key: &str, default: Value) -> Option<&'v mut Value> {
    object.as_object_mut().map(|fields| fields.entry(key).or_insert(default))
}

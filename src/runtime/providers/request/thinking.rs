//! Handles thinking that is signed together with its prefix, so that Claude rejects it once the prefix has changed.

use serde_json::{Value, json};

use super::write::get_or_insert;
use super::{RequestInput, Target};
use crate::plan::{Ability, Api};
use crate::runtime::message::Message;
use crate::runtime::providers::items;
use crate::runtime::providers::models::Vendor;

pub(super) const BETA: &str = "thinking-binding-controls-2026-08-01";
pub(super) const EDITING_BETA: &str = "context-management-2025-06-27";

/// The way that a request avoids being rejected for stale thinking.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ThinkingRemedy {
    None,
    /// The provider drops the blocks that no longer match, and keeps the rest.
    Delegate,
    /// All thinking is left out, since delegation is unavailable when thinking is switched off.
    Remove,
}

pub(super) fn remedy(target: &mut Target, request: &RequestInput) -> ThinkingRemedy {
    let is_at_risk = request.has_stale_thinking && target.api.follows_anthropic();
    if !is_at_risk || !request.messages.iter().any(Message::has_signed_thinking) {
        return ThinkingRemedy::None;
    }
    if !target.profile.bound_thinking {
        // Either remedy would make an older model refuse the request, so neither is safe for one that is not known.
        if target.profile.vendor == Vendor::Unknown
            && !target.model.abilities.contains_key(&Ability::BoundThinking)
        {
            let model = target.model_name();
            target.warn_at(
                "history",
                &format!("may refuse signed thinking for {model}, if what comes before it has changed"),
            );
        }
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

/// Adds to a body all that the provider is asked to drop or to clear.
pub(super) fn delegate_all(
    target: &mut Target,
    request: &RequestInput,
    remedy: ThinkingRemedy,
    body: &mut Value,
) {
    if remedy == ThinkingRemedy::Delegate {
        delegate(target.api, body);
    }
    if let Some(edits) = request.context_management {
        delegate_clearing(target, edits, body);
    }
}

/// Asks the provider to drop stale thinking. Settings in the model's own parameters take precedence.
fn delegate(api: Api, body: &mut Value) {
    let fields = claude_fields(api, body, BETA);
    if let Some(thinking) = fields.and_then(|fields| get_or_insert(fields, "thinking", json!({}))) {
        // These models think adaptively unless told otherwise, so stating the type changes nothing.
        get_or_insert(thinking, "type", json!("adaptive"));
        get_or_insert(thinking, "block_binding", json!({"prefix_mismatch_behavior": "drop_block"}));
    }
}

/// Asks the provider to clear old results. An edit of the same type in the model's own parameters takes precedence.
fn delegate_clearing(target: &mut Target, management: &Value, body: &mut Value) {
    if !target.is_claude() {
        return target.warn_at(
            "history",
            "has no context editing, so the results that the declared API would clear are sent",
        );
    }
    let fields = claude_fields(target.api, body, EDITING_BETA);
    let own = fields.and_then(|fields| get_or_insert(fields, "context_management", json!({})));
    let Some(Value::Array(edits)) = own.and_then(|own| get_or_insert(own, "edits", json!([]))) else {
        return;
    };
    for edit in items(management.get("edits")) {
        if edits.iter().any(|declared| declared.get("type") == edit.get("type")) {
            target.warn_at(
                "history",
                "takes the model's own `context_management` in place of the `clear` rules",
            );
        } else {
            edits.push(edit.clone());
        }
    }
}

/// The object that holds Claude's own fields. Converse names a beta feature there, where Anthropic has a header.
fn claude_fields<'v>(api: Api, body: &'v mut Value, beta: &str) -> Option<&'v mut Value> {
    if api != Api::Bedrock {
        return Some(body);
    }
    let fields = get_or_insert(body, "additionalModelRequestFields", json!({}))?;
    if let Some(Value::Array(betas)) = get_or_insert(fields, "anthropic_beta", json!([]))
        && !betas.iter().any(|known| known == beta)
    {
        betas.push(beta.into());
    }
    Some(fields)
}

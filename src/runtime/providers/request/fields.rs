//! Drops the fields that an API's request does not have, such as a store's own and those of an SDK's response object.
//!
//! Each list is the SDK's request type, less the fields that decoding reads. In a list, `a?` may be null, `a.b` is the
//! field `b` inside `a`, and `a.*` is any field of `a` that is not null. Every other null is dropped.

use serde_json::{Map, Value};

use super::Target;
use super::names::NameRules;
use crate::plan::Api;
use crate::runtime::message::{ContentForm, Message, Part, PartKind, Role};
use crate::runtime::providers::models::Vendor;
use crate::runtime::wording::quoted;

/// Anthropic's blocks that are kept whole, by type. The `*_tool_result` blocks share one list.
#[rustfmt::skip]
const ANTHROPIC_BLOCKS: [(&str, &str); 16] = [
    ("thinking", "thinking signature"),
    ("redacted_thinking", "data"),
    ("image", "source transformations"),
    ("document", "source citations? context? title?"),
    ("search_result", "content source title citations"),
    ("server_tool_use", "id input name caller"),
    ("mcp_tool_use", "id input name server_name"),
    ("_tool_result", "tool_use_id content is_error caller"),
    ("mcp_tool_listing", "mcp_server_name tools"),
    ("container_upload", "file_id"),
    ("compaction", "content? encrypted_content? signature tool_changes"),
    ("tool_reference", "tool_name"),
    ("tool_addition", "tool"),
    ("tool_removal", "tool"),
    ("browser_state", "tabs state_changes"),
    ("fallback", "from to trigger"),
];

/// Responses' items and parts that are kept whole, by type.
#[rustfmt::skip]
const RESPONSES_ITEMS: [(&str, &str); 32] = [
    ("reasoning", "id summary content encrypted_content? status"),
    ("function_call", "id call_id name arguments async caller namespace status"),
    ("function_call_output", "id call_id output caller name namespace status"),
    ("custom_tool_call", "id call_id name input async caller namespace"),
    ("custom_tool_call_output", "id call_id output caller status"),
    ("file_search_call", "id queries status results"),
    ("web_search_call", "id action.* status results"),
    ("computer_call", "id call_id pending_safety_checks status action.* actions"),
    ("computer_call_output", "id call_id output.* acknowledged_safety_checks status"),
    ("tool_search_call", "id call_id arguments execution status"),
    ("tool_search_output", "id call_id tools execution status"),
    ("additional_tools", "id role tools"),
    ("configuration_update", "id reasoning text tools"),
    ("reasoning_deadline", "id deadline reason"),
    ("current_time_reminder", "id current_time"),
    ("clock_call", "id call_id"),
    ("clock_call_output", "id call_id output"),
    ("compaction", "id encrypted_content"),
    ("image_generation_call", "id result? status action background error output_format quality revised_prompt size svg_usage"),
    ("code_interpreter_call", "id code? container_id outputs? status"),
    ("local_shell_call", "id call_id action.* status"),
    ("shell_call", "id call_id action.* caller environment status"),
    ("shell_call_output", "id call_id output caller max_output_length status"),
    ("apply_patch_call", "id call_id operation caller status"),
    ("apply_patch_call_output", "id call_id output caller status"),
    ("mcp_list_tools", "id server_label tools error"),
    ("mcp_approval_request", "id arguments name server_label"),
    ("mcp_approval_response", "id approval_request_id approve reason"),
    ("mcp_call", "id arguments name server_label approval_request_id error output status"),
    ("refusal", "refusal"),
    ("input_image", "detail file_id image_url"),
    ("input_file", "detail file_data file_id file_url filename"),
];

const GEMINI_PART: &str = "text thought thoughtSignature executableCode codeExecutionResult inlineData.* fileData.* \
    toolCall toolResponse functionCall.partialArgs functionCall.willContinue functionResponse.willContinue \
    functionResponse.scheduling functionResponse.parts mediaResolution mediaProcessing audioTranscription partMetadata \
    videoMetadata speechMetadata documentMetadata spreadsheetMetadata audioMetadata imageMetadata";

pub(super) fn adapt_message(target: &mut Target, index: usize, message: &mut Message) {
    let Message { role, native, .. } = message;
    let is_output_message = *role == Role::Assistant && native.fields.contains_key("type");
    let allowed = match (target.api, *role) {
        (Api::Anthropic, Role::System) => "content clear_at output_config",
        (Api::OpenaiChat, Role::Assistant) => match target.profile.vendor {
            Vendor::Mistral => "content? prefix",
            Vendor::OpenAi => {
                "content? name refusal? audio? function_call? reasoning reasoning_content reasoning_details extra_content"
            }
            _ => {
                "content? name refusal audio function_call reasoning reasoning_content reasoning_details extra_content \
                 thinking_blocks provider_specific_fields prefix partial"
            }
        },
        (Api::OpenaiChat, _) if target.profile.vendor != Vendor::Mistral => "name",
        (Api::OpenaiResponses, _) if is_output_message => "type id status phase",
        (Api::OpenaiResponses, _) => "type phase",
        _ => "",
    };
    retain(target, index, &mut native.fields, allowed);
    if let Some(Value::String(name)) = native.fields.get_mut("name")
        && !NameRules::PORTABLE.allows(name)
    {
        *name = NameRules::PORTABLE.repair(name, "");
        target.warn(index, &format!("takes only a `name` of {}, so one was rewritten", NameRules::PORTABLE));
    }
}

pub(super) fn adapt_part(target: &mut Target, index: usize, part: &mut Part) {
    let is_freeform = part.native.form == ContentForm::Freeform;
    let allowed = match (target.api, &mut part.kind) {
        // Converse's blocks are recognised only if they have no other key.
        (Api::Bedrock, _) => return,
        (_, PartKind::Provider(provider)) => {
            if let Value::Object(fields) = &mut provider.value {
                adapt_whole_part(target, index, fields);
            }
            return;
        }
        (Api::Gemini, _) => GEMINI_PART,
        (Api::Anthropic, PartKind::ToolCall(_)) => "caller toolset_name",
        (Api::Anthropic, PartKind::ToolResult(_)) => "content is_error status toolset_name",
        (Api::Anthropic, PartKind::Media(media)) if media.is_image() => "transformations",
        (Api::Anthropic, PartKind::Media(_)) => "citations? context? title?",
        (Api::Anthropic, _) => "citations?",
        (Api::OpenaiChat, PartKind::ToolCall(_)) => "extra_content provider_specific_fields",
        (Api::OpenaiChat, PartKind::ToolResult(_)) if target.is_compatible_chat() => "name",
        (Api::OpenaiChat, PartKind::Media(_)) => "image_url.detail",
        (Api::OpenaiChat, _) => "",
        (Api::OpenaiResponses, PartKind::ToolCall(_)) if is_freeform => "id async caller namespace",
        (Api::OpenaiResponses, PartKind::ToolCall(_)) => "id async caller namespace status",
        (Api::OpenaiResponses, PartKind::ToolResult(_)) => "id caller name namespace status",
        (Api::OpenaiResponses, PartKind::Media(_)) => "detail",
        (Api::OpenaiResponses, _)
            if part.native.fields.get("type").is_some_and(|kind| kind == "output_text") =>
        {
            "type annotations logprobs"
        }
        (Api::OpenaiResponses, _) => "type",
    };
    retain(target, index, &mut part.native.fields, allowed);
    // A citation in a response names its file, and one in a request may not.
    let citations = part.native.fields.get_mut("citations").and_then(Value::as_array_mut);
    for citation in citations.into_iter().flatten().filter_map(Value::as_object_mut) {
        citation.shift_remove("file_id");
    }
}

/// A part of a type that we do not know may be a new one, so it is sent as it is.
fn adapt_whole_part(target: &mut Target, index: usize, fields: &mut Map<String, Value>) {
    let kind = fields.get("type").and_then(Value::as_str).unwrap_or_default();
    let listed = |table: &[(&str, &'static str)]| {
        let is_for = |name: &str| name == kind || name.starts_with('_') && kind.ends_with(name);
        table.iter().find(|(name, _)| is_for(name)).map(|(_, allowed)| format!("type {allowed}"))
    };
    let allowed = match target.api {
        Api::Anthropic => listed(&ANTHROPIC_BLOCKS),
        Api::OpenaiResponses => listed(&RESPONSES_ITEMS),
        Api::Gemini => Some(GEMINI_PART.to_owned()),
        _ => matches!(kind, "file" | "input_audio" | "image_url" | "refusal" | "thinking")
            .then(|| format!("type {kind}")),
    };
    match allowed {
        Some(allowed) => retain(target, index, fields, &allowed),
        // OpenAI adds items often, and only those that it wrote get this far.
        None if target.api == Api::OpenaiResponses && fields.contains_key("id") => {}
        None => target
            .warn(index, &format!("is not known to take a {} part, which is sent as it is", quoted(kind))),
    }
}

fn retain(target: &mut Target, index: usize, fields: &mut Map<String, Value>, allowed: &str) {
    if !fields.is_empty() {
        retain_listed(target, index, "", fields, &allowed.split_whitespace().collect::<Vec<_>>());
    }
}

fn retain_listed(
    target: &mut Target,
    index: usize,
    path: &str,
    fields: &mut Map<String, Value>,
    allowed: &[&str],
) {
    fields.retain(|key, value| {
        let rests = allowed.iter().filter_map(|name| name.strip_prefix(key.as_str()));
        let inside: Vec<_> = rests.clone().filter_map(|rest| rest.strip_prefix('.')).collect();
        let has_rest = |wanted| rests.clone().any(|rest| rest == wanted);
        match value {
            Value::Null => has_rest("?"),
            // An id that is no string is a store's row number.
            Value::Number(_) if key == "id" => false,
            _ if has_rest("") || has_rest("?") || allowed.contains(&"*") => true,
            Value::Object(inner) if !inside.is_empty() => {
                retain_listed(target, index, &format!("{path}{key}."), inner, &inside);
                true
            }
            _ => {
                warn_of_loss(target, index, &format!("{path}{key}"), value);
                false
            }
        }
    });
}

pub(super) fn warn_of_loss(target: &mut Target, index: usize, path: &str, value: &Value) {
    let mut warn =
        |path: &str| target.warn(index, &format!("has no field {}, so it is left out", quoted(path)));
    match value {
        Value::Object(fields) => {
            let lost = fields.iter().filter(|(inner, value)| carries_meaning(inner, value));
            lost.take(MAX_NAMED_FIELDS).for_each(|(inner, _)| warn(&format!("{path}.{inner}")))
        }
        _ if carries_meaning(path, value) => warn(path),
        _ => {}
    }
}

/// The most fields of one object that get a warning each.
const MAX_NAMED_FIELDS: usize = 3;

/// Whether a field may matter to the model. Default values and a provider's bookkeeping do not.
pub(super) fn carries_meaning(key: &str, value: &Value) -> bool {
    let is_default = match value {
        Value::Null | Value::Bool(false) => true,
        Value::Array(items) => items.is_empty(),
        other => key == "detail" && other == "auto",
    };
    !is_default && !matches!(key, "type" | "id" | "status" | "index")
}

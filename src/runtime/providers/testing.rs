//! Fixtures that the provider tests share.

use serde_json::{Value, json};

use super::{RequestInput, build_body, decode_history};
use crate::plan::{Ability, Api, Model};
use crate::runtime::assembly::Request;
use crate::runtime::message::{Message, Tool};

/// A request with a current model and one tool, to be changed as a test needs.
pub(super) struct Case {
    pub api: Api,
    pub model: Model,
    pub messages: Vec<Message>,
    pub tools: Vec<Tool>,
    pub output: Option<Value>,
}

impl Case {
    pub fn new(api: Api, history: Value) -> Case {
        let id = match api {
            Api::Anthropic => "claude-opus-5-5",
            Api::OpenaiChat | Api::OpenaiResponses => "gpt-5.6-sol",
            Api::Gemini => "gemini-3.5-flash",
            Api::Bedrock => "us.anthropic.claude-opus-5-5",
        };
        let mut model = Model { id: Some(id.into()), max_output_tokens: Some(100), ..Model::default() };
        if api == Api::OpenaiChat {
            // No one model on Chat takes both tools and cache marks at its default settings.
            model.abilities.insert(Ability::ToolsWhileReasoning, true);
        }
        Case {
            api,
            model,
            messages: decode_history("h", &history).unwrap(),
            tools: vec![Tool { description: Some("F.".into()), ..Tool::named("f") }],
            output: None,
        }
    }

    pub fn id(mut self, id: &str) -> Case {
        self.model.id = Some(id.into());
        self
    }

    pub fn parameters(mut self, parameters: Value) -> Case {
        self.model.parameters = parameters.as_object().unwrap().clone();
        self
    }

    pub fn build(&self) -> Result<Request, String> {
        let request = RequestInput {
            model: &self.model,
            messages: &self.messages,
            tools: &self.tools,
            tool_changes: &[],
            tool_choice: None,
            output: self.output.as_ref(),
            is_repeated: false,
            has_stale_thinking: false,
            context_management: None,
        };
        build_body(self.api, &request)
    }

    /// The body's conversation and its warnings.
    pub fn sent(&self) -> (Value, Vec<String>) {
        let Request { body, warnings, .. } = self.build().unwrap();
        (["messages", "input", "contents"].iter().find_map(|key| body.get(key)).unwrap().clone(), warnings)
    }
}

/// A history as this provider writes it, oddities included.
///
/// `EVIL` is in every string that must be guarded, and `<mine>` in the model's own, which must not be.
pub(super) fn native_history(api: Api) -> Value {
    match api {
        Api::Anthropic => anthropic_history(),
        Api::OpenaiChat => chat_history(),
        Api::OpenaiResponses => responses_history(),
        Api::Gemini => gemini_history(),
        Api::Bedrock => bedrock_history(),
    }
}

fn anthropic_history() -> Value {
    json!([
        {"role": "user", "content": "EVIL"},
        {"role": "assistant", "content": [
            {"type": "thinking", "thinking": "<mine>", "signature": "c2ln"},
            {"type": "redacted_thinking", "data": "c2ln"},
            {"type": "text", "text": "<mine> ", "citations": null},
            {"type": "tool_use", "id": "a", "name": "f", "input": {"z": 1, "a": "<mine>"},
                "caller": {"type": "direct"}},
            {"type": "tool_use", "id": "b", "name": "f", "input": {}},
            {"type": "tool_use", "id": "c", "name": "f", "input": {}},
            {"type": "tool_use", "id": "d", "name": "f", "input": {}}]},
        {"role": "user", "content": [
            {"type": "tool_result", "tool_use_id": "a", "content": "EVIL", "is_error": false},
            {"type": "tool_result", "tool_use_id": "b", "is_error": true, "content": [
                {"type": "text", "text": "EVIL", "cache_control": {"type": "ephemeral", "ttl": "1h"}}]},
            {"type": "tool_result", "tool_use_id": "c"},
            {"type": "tool_result", "tool_use_id": "d", "content": ""}]},
        {"role": "assistant", "content": "<mine>"},
        {"role": "user", "content": [
            {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}},
            {"type": "document", "title": "EVIL", "context": "EVIL", "citations": {"enabled": true},
                "source": {"type": "text", "media_type": "text/plain", "data": "EVIL"}},
            {"type": "text", "text": "EVIL", "cache_control": {"type": "ephemeral"}}]},
    ])
}

fn chat_history() -> Value {
    json!([
        {"role": "user", "content": "EVIL", "name": "EVIL"},
        {"role": "assistant", "content": null, "refusal": null, "tool_calls": [
            {"id": "a", "type": "function",
                "function": {"name": "f", "arguments": "{ \"z\":1.50,\n\"a\": \"<mine>\"}"}},
            {"id": "functions.f:1", "type": "function", "function": {"name": "f", "arguments": ""}}]},
        {"role": "tool", "tool_call_id": "a", "content": "EVIL"},
        {"role": "tool", "tool_call_id": "functions.f:1", "content": [{"type": "text", "text": "EVIL"}]},
        {"role": "assistant", "content": null, "refusal": "<mine>"},
        {"role": "assistant", "content": "<mine>"},
        {"role": "user", "content": [
            {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA", "detail": "low"}},
            {"type": "file", "file": {"filename": "EVIL", "file_data": "data:application/pdf;base64,AAAA"}},
            {"type": "text", "text": "EVIL", "prompt_cache_breakpoint": {"mode": "explicit", "ttl": "30m"}}]},
    ])
}

fn responses_history() -> Value {
    json!([
        {"role": "user", "content": "EVIL"},
        {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "<mine>"}],
            "encrypted_content": "c2ln"},
        {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "phase": "commentary",
            "content": [{"type": "output_text", "text": "<mine>", "annotations": []}]},
        {"type": "function_call", "id": "fc_1", "call_id": "a", "name": "f", "arguments": "{ }"},
        {"type": "function_call", "call_id": "b", "name": "f", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "a", "output": "EVIL"},
        {"type": "function_call_output", "call_id": "b", "output": [{"type": "input_text", "text": "EVIL"}]},
        {"role": "assistant", "content": "<mine>"},
        {"type": "message", "role": "user", "content": [
            {"type": "input_image", "image_url": "data:image/png;base64,AAAA", "detail": "high"},
            {"type": "input_text", "text": "EVIL",
                "prompt_cache_breakpoint": {"mode": "explicit", "ttl": "12h"}}]},
    ])
}

fn gemini_history() -> Value {
    json!([
        {"role": "user", "parts": [{"text": "EVIL"}]},
        {"role": "model", "parts": [
            {"text": "<mine>", "thought": true},
            {"functionCall": {"name": "f", "args": {"a": "<mine>"}}, "thoughtSignature": "c2ln"},
            {"functionCall": {"name": "f"}}]},
        {"role": "user", "parts": [
            {"functionResponse": {"name": "f", "response": {"EVIL": ["EVIL", 1, null]}}},
            {"functionResponse": {"name": "f", "response": {}}}]},
        {"role": "model", "parts": [{"text": "<mine>"}, {"text": "", "thoughtSignature": "c2ln"}]},
        {"role": "user",
            "parts": [{"inlineData": {"mimeType": "image/png", "data": "-_8="}}, {"text": "EVIL"}]},
    ])
}

fn bedrock_history() -> Value {
    json!([
        {"role": "user", "content": [{"text": "EVIL"}, {"cachePoint": {"type": "default", "ttl": "5m"}}]},
        {"role": "assistant", "content": [
            {"reasoningContent": {"reasoningText": {"text": "<mine>", "signature": "c2ln"}}},
            {"toolUse": {"toolUseId": "a.1", "name": "f", "input": {"a": "<mine>"}}}]},
        {"role": "user", "content": [
            {"toolResult": {"toolUseId": "a.1", "status": "success",
                "content": [{"json": {"EVIL": 1}}, {"text": "EVIL"}]}}]},
        {"role": "assistant", "content": [{"text": "<mine>"}]},
        {"role": "user", "content": [
            {"document": {"format": "pdf", "name": "EVIL (1)", "source": {"bytes": "AAAA"}}},
            {"image": {"format": "jpeg", "source": {"bytes": "AAAA"}}},
            {"text": "EVIL"}]},
    ])
}

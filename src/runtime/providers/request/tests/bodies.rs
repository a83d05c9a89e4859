//! One request, with tools, parallel calls, media, marks and typed output, in each provider's JSON.

use serde_json::{Value, json};

use crate::plan::Api;
use crate::runtime::assembly::Request;
use crate::runtime::providers::testing::Case;

fn build(api: Api) -> Request {
    let mut case = Case::new(
        api,
        json!([
            {"role": "system", "content": [{"type": "text", "text": "S", "cache": "1d"}]},
            {"role": "user", "content": [
                {"type": "media", "data": "AAAA", "media_type": "image/png"},
                {"type": "media", "data": "AAAA", "media_type": "application/pdf"},
                {"type": "rendered", "name": "q", "text": "Q"}]},
            {"role": "assistant", "content": [
                {"type": "text", "text": "A"},
                {"type": "call", "id": "a", "name": "f", "arguments": {"n": 1}},
                {"type": "call", "id": "b", "name": "f", "arguments": "{}"}]},
            {"role": "tool", "content": [{"type": "result", "id": "a", "content": "R"}]},
            {"role": "tool", "content": [
                {"type": "result", "id": "b", "content": [{"type": "json", "value": {"k": 2}}],
                    "cache": "90s"}]},
        ]),
    );
    case.output = Some(json!({"type": "boolean"}));
    if api == Api::Bedrock {
        case = case.id("us.anthropic.claude-sonnet-4-6");
    }
    case.build().unwrap()
}

fn no_arguments() -> Value {
    json!({"type": "object", "properties": {}, "additionalProperties": false})
}

fn strictly_no_arguments() -> Value {
    json!({"type": "object", "properties": {}, "additionalProperties": false, "required": []})
}

fn verdict() -> Value {
    json!({"type": "object", "properties": {"value": {"type": "boolean"}}, "required": ["value"],
        "additionalProperties": false})
}

fn request(body: Value, headers: Vec<(String, String)>, warnings: Vec<String>) -> Request {
    Request { body, headers, warnings, tool_names: Default::default(), long_integers: Vec::new() }
}

#[test]
fn anthropic() {
    let body = json!({
        "model": "claude-opus-5-5",
        "max_tokens": 100,
        "tools": [{"name": "f", "description": "F.", "input_schema": no_arguments()}],
        "system": [{"type": "text", "text": "S", "cache_control": {"type": "ephemeral", "ttl": "1h"}}],
        "messages": [
            {"role": "user", "content": [
                {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}},
                {"type": "document",
                    "source": {"type": "base64", "media_type": "application/pdf", "data": "AAAA"}},
                {"type": "text", "text": "Q"}]},
            {"role": "assistant", "content": [
                {"type": "text", "text": "A"},
                {"type": "tool_use", "id": "a", "name": "f", "input": {"n": 1}},
                {"type": "tool_use", "id": "b", "name": "f", "input": {}}]},
            {"role": "user", "content": [
                {"type": "tool_result", "tool_use_id": "a", "content": "R"},
                {"type": "tool_result", "tool_use_id": "b",
                    "content": [{"type": "text", "text": "{\"k\":2}"}],
                    "cache_control": {"type": "ephemeral", "ttl": "5m"}}]}],
        "output_config": {"format": {"type": "json_schema", "schema": verdict()}},
    });
    let headers = vec![("anthropic-version".into(), "2023-06-01".into())];
    assert_eq!(build(Api::Anthropic), request(body, headers, vec![]));
}

#[test]
fn chat() {
    let mark = json!({"mode": "explicit"});
    let body = json!({
        "model": "gpt-5.6-sol",
        "max_completion_tokens": 100,
        "tools": [{"type": "function", "function":
            {"name": "f", "description": "F.", "parameters": strictly_no_arguments(), "strict": true}}],
        "messages": [
            {"role": "system", "content": [{"type": "text", "text": "S", "prompt_cache_breakpoint": mark}]},
            {"role": "user", "content": [
                {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
                {"type": "file",
                    "file": {"filename": "document.pdf", "file_data": "data:application/pdf;base64,AAAA"}},
                {"type": "text", "text": "Q"}]},
            {"role": "assistant", "content": [{"type": "text", "text": "A"}], "tool_calls": [
                {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{\"n\":1}"}},
                {"id": "b", "type": "function", "function": {"name": "f", "arguments": "{}"}}]},
            {"role": "tool", "tool_call_id": "a", "content": "R"},
            {"role": "tool", "tool_call_id": "b",
                "content": [{"type": "text", "text": "{\"k\":2}", "prompt_cache_breakpoint": mark}]}],
        "response_format":
            {"type": "json_schema", "json_schema": {"name": "answer", "schema": verdict(), "strict": true}},
    });
    assert_eq!(build(Api::OpenaiChat), request(body, vec![], vec![]));
}

#[test]
fn responses() {
    let mark = |ttl: &str| json!({"mode": "explicit", "ttl": ttl});
    let body = json!({
        "model": "gpt-5.6-sol",
        "max_output_tokens": 100,
        "tools": [{"type": "function", "name": "f", "description": "F.",
            "parameters": strictly_no_arguments(),
            "strict": true}],
        "input": [
            {"role": "system",
                "content": [{"type": "input_text", "text": "S", "prompt_cache_breakpoint": mark("12h")}]},
            {"role": "user", "content": [
                {"type": "input_image", "image_url": "data:image/png;base64,AAAA", "detail": "auto"},
                {"type": "input_file", "filename": "document.pdf",
                    "file_data": "data:application/pdf;base64,AAAA"},
                {"type": "input_text", "text": "Q"}]},
            {"role": "assistant", "content": "A"},
            {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{\"n\":1}"},
            {"type": "function_call", "call_id": "b", "name": "f", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "a", "output": "R"},
            {"type": "function_call_output", "call_id": "b",
                "output": [{"type": "input_text", "text": "{\"k\":2}",
                    "prompt_cache_breakpoint": mark("30m")}]}],
        "text": {"format": {"type": "json_schema", "name": "answer", "schema": verdict(), "strict": true}},
    });
    assert_eq!(build(Api::OpenaiResponses), request(body, vec![], vec![]));
}

#[test]
fn gemini() {
    let body = json!({
        "tools": [{"functionDeclarations": [{"name": "f", "description": "F.",
            "parametersJsonSchema": no_arguments()}]}],
        "systemInstruction": {"parts": [{"text": "S"}]},
        "contents": [
            {"role": "user", "parts": [
                {"inlineData": {"mimeType": "image/png", "data": "AAAA"}},
                {"inlineData": {"mimeType": "application/pdf", "data": "AAAA"}},
                {"text": "Q"}]},
            {"role": "model", "parts": [
                {"text": "A"},
                {"functionCall": {"id": "a", "name": "f", "args": {"n": 1}},
                    "thoughtSignature": "skip_thought_signature_validator"},
                {"functionCall": {"id": "b", "name": "f", "args": {}}}]},
            {"role": "user", "parts": [
                {"functionResponse": {"id": "a", "name": "f", "response": {"output": "R"}}},
                {"functionResponse": {"id": "b", "name": "f", "response": {"k": 2}}}]}],
        "generationConfig":
            {"maxOutputTokens": 100, "responseMimeType": "application/json", "responseJsonSchema": verdict()},
    });
    let warnings = vec![
        "messages: `gemini` takes no cache marks for `gemini-3.5-flash`, so they are left out".into(),
        "messages[2]: `gemini` needs a thought signature on a tool call, so a placeholder was added".into(),
    ];
    assert_eq!(build(Api::Gemini), request(body, vec![], warnings));
}

#[test]
fn bedrock() {
    let body = json!({
        "toolConfig": {"tools": [{"toolSpec": {"name": "f", "description": "F.",
            "inputSchema": {"json": no_arguments()}}}]},
        "system": [{"text": "S"}, {"cachePoint": {"type": "default", "ttl": "1h"}}],
        "messages": [
            {"role": "user", "content": [
                {"image": {"format": "png", "source": {"bytes": "AAAA"}}},
                {"document": {"format": "pdf", "name": "document", "source": {"bytes": "AAAA"}}},
                {"text": "Q"}]},
            {"role": "assistant", "content": [
                {"text": "A"},
                {"toolUse": {"toolUseId": "a", "name": "f", "input": {"n": 1}}},
                {"toolUse": {"toolUseId": "b", "name": "f", "input": {}}}]},
            {"role": "user", "content": [
                {"toolResult": {"toolUseId": "a", "content": [{"text": "R"}]}},
                {"toolResult": {"toolUseId": "b", "content": [{"json": {"k": 2}}]}},
                {"cachePoint": {"type": "default"}}]}],
        "inferenceConfig": {"maxTokens": 100},
        "outputConfig": {"textFormat": {"type": "json_schema",
            "structure": {"jsonSchema": {"name": "answer", "schema": verdict().to_string()}}}},
    });
    assert_eq!(build(Api::Bedrock), request(body, vec![], vec![]));
}

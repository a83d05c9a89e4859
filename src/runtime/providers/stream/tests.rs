use serde_json::{Value, json};

use super::StreamReader;
use crate::plan::Api;
use crate::runtime::providers::{read_answer, read_usage};

/// The bytes of a stream of these events, in its API's framing.
fn framed(api: Api, events: &Value) -> Vec<u8> {
    let frame = |event: &Value| match api {
        Api::Bedrock => aws_message(event),
        _ => format!(": ping\r\n\r\nevent: x\r\ndata: {event}\r\n\r\n").into_bytes(),
    };
    events.as_array().unwrap().iter().flat_map(frame).collect()
}

fn aws_message(event: &Value) -> Vec<u8> {
    let (kind, payload) = event.as_object().unwrap().iter().next().unwrap();
    let name = if kind.ends_with("Exception") { ":exception-type" } else { ":event-type" };
    let header = [&[name.len() as u8], name.as_bytes(), &[7, 0, kind.len() as u8], kind.as_bytes()].concat();
    let payload = payload.to_string();
    let lengths = [16 + header.len() + payload.len(), header.len()].map(|bytes| (bytes as u32).to_be_bytes());
    [lengths.as_flattened(), &[0; 4], &header, payload.as_bytes(), &[0; 4]].concat()
}

/// The text that was shown and the response, or the error.
fn read(api: Api, bytes: &[u8], chunk_size: usize) -> Result<(String, Value), String> {
    let media_type =
        if api == Api::Bedrock { "application/vnd.amazon.eventstream" } else { "text/event-stream" };
    let (mut reader, mut shown) = (StreamReader::for_response(api, media_type).unwrap(), String::new());
    for chunk in bytes.chunks(chunk_size).map(Some).chain([None]) {
        reader.read(chunk, &mut shown)?;
    }
    Ok((shown, reader.into_response()))
}

/// A stream in which the model thinks, says "Grüße" and calls a tool, and the turn that it stands for. The last
/// event has the finish reason.
fn stream(api: Api) -> (Value, Value) {
    match api {
        Api::Anthropic => {
            let start =
                |index, block| json!({"type": "content_block_start", "index": index, "content_block": block});
            let delta = |index, delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
            let events = json!([
                {"type": "message_start", "message": {"content": [], "usage": {"input_tokens": 3, "output_tokens": 1}}},
                start(0, json!({"type": "thinking", "thinking": "", "signature": ""})),
                delta(0, json!({"type": "thinking_delta", "thinking": "hm"})),
                delta(0, json!({"type": "signature_delta", "signature": "c2ln"})),
                start(1, json!({"type": "text", "text": ""})),
                delta(1, json!({"type": "text_delta", "text": "Grü"})),
                delta(1, json!({"type": "text_delta", "text": "ße"})),
                start(2, json!({"type": "tool_use", "id": "a", "name": "f", "input": {}})),
                delta(2, json!({"type": "input_json_delta", "partial_json": "{\"n\""})),
                delta(2, json!({"type": "input_json_delta", "partial_json": ":1}"})),
                {"type": "message_delta", "delta": {"stop_reason": "tool_use"},
                    "usage": {"input_tokens": null, "output_tokens": 2}}]);
            let content = json!([{"type": "thinking", "thinking": "hm", "signature": "c2ln"},
                {"type": "text", "text": "Grüße"}, {"type": "tool_use", "id": "a", "name": "f", "input": {"n": 1}}]);
            (events, json!([{"role": "assistant", "content": content}]))
        }
        Api::OpenaiChat => {
            let delta = |delta| json!({"choices": [{"index": 0, "delta": delta, "finish_reason": null}]});
            let call = |call| delta(json!({"tool_calls": [call]}));
            let events = json!([
                delta(json!({"role": "assistant", "content": null, "reasoning_content": "h"})),
                delta(json!({"reasoning_content": "m"})),
                delta(json!({"content": "Grü"})),
                delta(json!({"role": "assistant", "content": "ße"})),
                call(json!({"index": 0, "id": "a", "type": "function", "function": {"name": "f", "arguments": "{\"n\""}})),
                call(json!({"index": 0, "id": "", "function": {"arguments": ":1}"}})),
                {"choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 2}},
                {"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls"}], "usage": null}]);
            let turn = json!({"role": "assistant", "content": "Grüße", "reasoning_content": "hm",
                "tool_calls": [{"id": "a", "type": "function", "function": {"name": "f", "arguments": "{\"n\":1}"}}]});
            (events, json!([turn]))
        }
        Api::OpenaiResponses => {
            let says = |phase, text| {
                json!({"type": "message", "role": "assistant", "phase": phase,
                    "content": [{"type": "output_text", "text": text}]})
            };
            let output = json!([says("commentary", "hm"), says("final_answer", "Grüße"),
                {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{\"n\":1}"}]);
            let events = json!([
                {"type": "response.output_item.added", "item": output[0]},
                {"type": "response.output_text.delta", "delta": "hm"},
                {"type": "response.output_item.added", "item": output[1]},
                {"type": "response.output_text.delta", "delta": "Grü"},
                {"type": "response.output_text.delta", "delta": "ße"},
                {"type": "response.completed", "response": {"status": "completed", "error": null, "output": output,
                    "usage": {"input_tokens": 3, "output_tokens": 2}}}]);
            (events, output)
        }
        Api::Gemini => {
            let chunk = |part| json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]});
            let thought = json!({"text": "hm", "thought": true});
            let call = json!({"functionCall": {"name": "f", "args": {"n": 1}}, "thoughtSignature": "c2ln"});
            let events = json!([chunk(&thought), chunk(&json!({"text": "Grü"})), chunk(&json!({"text": "ße"})), chunk(&call),
                {"candidates": [{"content": {"parts": [{"text": ""}]}, "finishReason": "STOP"}],
                    "usageMetadata": {"promptTokenCount": 3, "candidatesTokenCount": 2}}]);
            (events, json!([{"role": "model", "parts": [thought, {"text": "Grüße"}, call]}]))
        }
        Api::Bedrock => {
            let delta =
                |index, delta| json!({"contentBlockDelta": {"contentBlockIndex": index, "delta": delta}});
            let events = json!([
                {"messageStart": {"role": "assistant"}},
                delta(0, json!({"reasoningContent": {"text": "hm"}})),
                delta(0, json!({"reasoningContent": {"signature": "c2ln"}})),
                delta(1, json!({"text": "Grü"})),
                delta(1, json!({"text": "ße"})),
                {"contentBlockStart": {"contentBlockIndex": 2, "start": {"toolUse": {"toolUseId": "a", "name": "f"}}}},
                delta(2, json!({"toolUse": {"input": "{\"n\""}})),
                delta(2, json!({"toolUse": {"input": ":1}"}})),
                {"metadata": {"usage": {"inputTokens": 3, "outputTokens": 2}}},
                {"messageStop": {"stopReason": "tool_use"}}]);
            let content = json!([{"reasoningContent": {"reasoningText": {"text": "hm", "signature": "c2ln"}}},
                {"text": "Grüße"}, {"toolUse": {"toolUseId": "a", "name": "f", "input": {"n": 1}}}]);
            (events, json!([{"role": "assistant", "content": content}]))
        }
    }
}

#[test]
fn a_stream_gives_the_same_answer_wherever_its_chunks_are_split() {
    for api in Api::ALL {
        let (events, turn) = stream(api);
        for chunk_size in [1, 2, 7, usize::MAX] {
            let (shown, response) = read(api, &framed(api, &events), chunk_size).unwrap();
            let (answer, usage) =
                (read_answer(api, &response).unwrap(), read_usage(&response).unwrap().usage);
            assert_eq!((shown.as_str(), answer.text.as_str(), answer.cut_short), ("Grüße", "Grüße", false));
            assert_eq!((&answer.message, usage.input, usage.output), (&turn, 3, 2), "{api:?}");
        }
    }
}

#[test]
fn a_stream_that_is_cut_anywhere_before_its_finish_reason_fails() {
    for api in Api::ALL {
        let bytes = framed(api, &stream(api).0);
        // The last event is whole without the blank line after it.
        for length in 0..bytes.len() - 2 {
            let error = read(api, &bytes[..length], usize::MAX).unwrap_err();
            assert_eq!(error, "the provider's stream ended before its answer did", "{api:?} at {length}");
        }
    }
}

#[test]
fn an_error_in_a_stream_fails_it() {
    for (api, event) in [
        (Api::Anthropic, json!({"type": "error", "error": {"message": "busy"}})),
        (Api::OpenaiChat, json!({"choices": [{"error": {"message": "busy"}, "finish_reason": "error"}]})),
        (Api::OpenaiResponses, json!({"type": "error", "message": "busy"})),
        (Api::Gemini, json!({"error": {"message": "busy"}})),
        (Api::Bedrock, json!({"throttlingException": {"message": "busy"}})),
    ] {
        let error = read(api, &framed(api, &json!([stream(api).0[0], event])), 5).unwrap_err();
        assert!(error.starts_with("the provider reported an error") && error.contains("busy"), "{error}");
    }
}

#[test]
fn thinking_in_tags_is_not_shown_wherever_the_tags_are_split() {
    for (content, answer) in
        [("\n<think>a </b></think>\n\nYes <think>", "Yes <think>"), ("<thin> ice", "<thin> ice")]
    {
        let delta = |letter: char| json!({"choices": [{"delta": {"content": letter}}]});
        let events =
            content.chars().map(delta).chain([json!({"choices": [{"finish_reason": "stop"}]})]).collect();
        let (shown, response) = read(Api::OpenaiChat, &framed(Api::OpenaiChat, &events), 64).unwrap();
        assert_eq!([shown, read_answer(Api::OpenaiChat, &response).unwrap().text], [answer; 2]);
    }
}

#[test]
fn damaged_bytes_never_panic() {
    let mut rng = fastrand::Rng::with_seed(18);
    for api in Api::ALL {
        let whole = framed(api, &stream(api).0);
        let failures = (0..300).filter(|_| {
            let mut bytes = whole.clone();
            bytes[rng.usize(..whole.len())] = rng.u8(..);
            read(api, &bytes, rng.usize(1..50)).and_then(|(_, response)| read_answer(api, &response)).is_err()
        });
        assert!(failures.count() > 0, "{api:?}");
    }
}

#[test]
fn calls_with_no_id_and_no_index_stay_apart_and_get_ids() {
    let call = |name| json!({"id": "", "type": "function", "function": {"name": name, "arguments": "{}"}});
    let events = json!([{"choices": [{"delta": {"tool_calls": [call("f"), call("g")]}, "finish_reason": "tool_calls"}]}]);
    let (_, response) = read(Api::OpenaiChat, &framed(Api::OpenaiChat, &events), 64).unwrap();
    let calls = read_answer(Api::OpenaiChat, &response).unwrap().message[0]["tool_calls"].take();
    assert_eq!(
        [&calls[0]["function"], &calls[1]["function"]],
        [&call("f")["function"], &call("g")["function"]]
    );
    assert_eq!([&calls[0]["id"], &calls[1]["id"]], ["call_0", "call_1"]);
}

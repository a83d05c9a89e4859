//! Reads a provider's response.
//!
//! Invariant: an answer is complete only if its finish reason is known to mean that.

use serde_json::{Value, json};

use super::{items, text_at};
use crate::plan::Api;
use crate::runtime::long_integers;
use crate::runtime::wording::{one_line, quoted};

#[derive(Debug)]
pub(crate) struct ProviderAnswer {
    /// The answer's text, without thinking.
    pub text: String,
    /// The provider's word for why the model stopped.
    pub finish_reason: Option<String>,
    /// The model stopped before it had finished, or the provider did not say that it had.
    pub cut_short: bool,
    /// The assistant's turn, as a list to append to a history.
    pub message: Value,
}

/// The finish reasons of one API. Any other reason is a failure.
struct FinishReasons {
    complete: &'static str,
    cut_short: &'static str,
    refused: &'static str,
}

impl FinishReasons {
    fn of(api: Api) -> FinishReasons {
        let (complete, cut_short, refused) = match api {
            Api::Anthropic => (
                "end_turn stop_sequence tool_use",
                "max_tokens model_context_window_exceeded pause_turn server_timeout compaction",
                "refusal",
            ),
            // Beside OpenAI's are those of Together, Hugging Face, Mistral, Z.AI and gateways to Claude.
            Api::OpenaiChat => (
                "stop tool_calls function_call eos eos_token stop_sequence end_turn",
                "length model_length model_context_window_exceeded max_tokens",
                "content_filter sensitive",
            ),
            Api::OpenaiResponses => (
                "completed",
                "incomplete max_output_tokens max_messages steered reasoning_deadline_exceeded",
                "content_filter",
            ),
            Api::Gemini => (
                "STOP",
                "MAX_TOKENS CONTINUATION FINISH_REASON_UNSPECIFIED",
                "SAFETY RECITATION BLOCKLIST PROHIBITED_CONTENT SPII IMAGE_SAFETY IMAGE_PROHIBITED_CONTENT \
                 IMAGE_RECITATION MODEL_ARMOR",
            ),
            Api::Bedrock => (
                "end_turn stop_sequence tool_use",
                "max_tokens model_context_window_exceeded",
                "guardrail_intervened content_filtered",
            ),
        };
        FinishReasons { complete, cut_short, refused }
    }
}

/// The parts of a response, before its finish reason is judged.
struct ReadResponse<'r> {
    text: String,
    finish_reason: Option<&'r str>,
    /// The model's or the provider's own words, if it refused.
    refusal: Option<&'r str>,
    message: Value,
}

/// Fails for an error, a refusal, and an answer that ended for a reason that is not known.
pub(crate) fn read_answer(api: Api, response: &Value) -> Result<ProviderAnswer, String> {
    if let Some(error) = reported_error(response) {
        return Err(format!("the provider reported an error: {}", one_line(&error)));
    }
    let ReadResponse { text, finish_reason, refusal, message } = match api {
        Api::Anthropic => anthropic(response),
        Api::OpenaiChat => chat(response),
        Api::OpenaiResponses => responses(response),
        Api::Gemini => gemini(response),
        Api::Bedrock => bedrock(response),
    }?;
    let reasons = FinishReasons::of(api);
    let finish_reason = finish_reason.filter(|reason| !reason.is_empty());
    let is_among = |list: &str| list.split_whitespace().any(|known| finish_reason == Some(known));
    if let Some(words) = refusal.or(finish_reason.filter(|_| is_among(reasons.refused))) {
        return Err(format!("it refused: {words}"));
    }
    let cut_short = !is_among(reasons.complete);
    if let Some(reason) = finish_reason.filter(|_| cut_short && !is_among(reasons.cut_short)) {
        return Err(format!("the model gave no usable answer: it stopped with {}", quoted(reason)));
    }
    Ok(ProviderAnswer { text, finish_reason: finish_reason.map(str::to_owned), cut_short, message })
}

/// An error in a response whose status was a success. OpenRouter puts one beside the text that it got before it.
pub(super) fn reported_error(response: &Value) -> Option<String> {
    let errors = ["/error", "/choices/0/error"].map(|pointer| response.pointer(pointer));
    let error = errors.into_iter().flatten().find(|error| !error.is_null())?;
    Some(error.as_str().or(text_at(error, "/message")).map_or_else(|| error.to_string(), str::to_owned))
}

fn assistant_turn(content: &[Value]) -> Value {
    if content.is_empty() { json!([]) } else { json!([{"role": "assistant", "content": content}]) }
}

fn anthropic(response: &Value) -> Result<ReadResponse<'_>, String> {
    let content = response.get("content").and_then(Value::as_array).ok_or_else(|| missing("content"))?;
    let finish_reason = text_at(response, "/stop_reason");
    Ok(ReadResponse {
        text: concat_text(of_type(content, "text")),
        finish_reason,
        refusal: text_at(response, "/stop_details/explanation").filter(|_| finish_reason == Some("refusal")),
        message: assistant_turn(content),
    })
}

fn chat(response: &Value) -> Result<ReadResponse<'_>, String> {
    let message = response.pointer("/choices/0/message").unwrap_or_default();
    let mut replayed = message.as_object().ok_or_else(|| missing("choices[0].message"))?.clone();
    // `annotations` is a field of responses only, so an empty list is not replayed.
    replayed.retain(|key, value| key != "annotations" || !items(Some(value)).is_empty());
    let calls = replayed.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten();
    calls.enumerate().for_each(|(index, call)| complete_call(index, call));
    Ok(ReadResponse {
        text: match message.get("content") {
            Some(Value::String(text)) => without_thinking(text).to_owned(),
            parts => concat_text(of_type(items(parts), "text")),
        },
        finish_reason: text_at(response, "/choices/0/finish_reason"),
        refusal: text_at(message, "/refusal").filter(|words| !words.is_empty()),
        message: json!([replayed]),
    })
}

/// Some compatible servers give a call no id, or its arguments as an object. No history takes either.
fn complete_call(index: usize, call: &mut Value) {
    if let Some(arguments) = call.pointer_mut("/function/arguments").filter(|arguments| arguments.is_object())
    {
        *arguments = long_integers::to_exact_text(arguments).into();
    }
    if text_at(call, "/id").is_none_or(str::is_empty)
        && let Value::Object(call) = call
    {
        call.insert("id".into(), format!("call_{index}").into());
    }
}

/// The tags in which an open model thinks, unless its server parses them.
pub(super) const THINK_TAGS: [&str; 2] = ["<think>", "</think>"];

fn without_thinking(text: &str) -> &str {
    let [open, close] = THINK_TAGS;
    match text.trim_start().strip_prefix(open) {
        Some(thinking) => thinking.split_once(close).map_or("", |(_, answer)| answer.trim_start()),
        None => text,
    }
}

fn responses(response: &Value) -> Result<ReadResponse<'_>, String> {
    let output = response.get("output").and_then(Value::as_array).ok_or_else(|| missing("output"))?;
    let parts = || {
        of_type(output, "message")
            .filter(|message| text_at(message, "/phase") != Some("commentary"))
            .flat_map(|message| items(message.get("content")))
    };
    let status = text_at(response, "/status");
    Ok(ReadResponse {
        text: concat_text(parts()),
        finish_reason: text_at(response, "/incomplete_details/reason")
            .filter(|_| status == Some("incomplete"))
            .or(status),
        refusal: parts().find_map(|part| text_at(part, "/refusal")),
        message: json!(output),
    })
}

fn gemini(response: &Value) -> Result<ReadResponse<'_>, String> {
    let blocked = text_at(response, "/promptFeedback/blockReason")
        .or(text_at(response, "/prompt_feedback/block_reason"));
    let candidate = response.pointer("/candidates/0").or(blocked.and(Some(&Value::Null)));
    let candidate = candidate.ok_or_else(|| missing("candidates[0]"))?;
    let parts = items(candidate.pointer("/content/parts"));
    Ok(ReadResponse {
        text: concat_text(parts.iter().filter(|part| part.get("thought") != Some(&Value::Bool(true)))),
        finish_reason: text_at(candidate, "/finishReason").or(text_at(candidate, "/finish_reason")),
        refusal: blocked,
        message: if parts.is_empty() { json!([]) } else { json!([{"role": "model", "parts": parts}]) },
    })
}

fn bedrock(response: &Value) -> Result<ReadResponse<'_>, String> {
    let content = response.pointer("/output/message/content").and_then(Value::as_array);
    let content = content.ok_or_else(|| missing("output.message.content"))?;
    let cited = |block| items(Value::pointer(block, "/citationsContent/content"));
    Ok(ReadResponse {
        text: concat_text(content.iter().flat_map(|block| std::iter::once(block).chain(cited(block)))),
        finish_reason: text_at(response, "/stopReason"),
        refusal: None,
        message: assistant_turn(content),
    })
}

fn of_type<'a>(values: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    values.iter().filter(move |value| text_at(value, "/type") == Some(kind))
}

fn concat_text<'a>(parts: impl Iterator<Item = &'a Value>) -> String {
    parts.filter_map(|part| text_at(part, "/text")).collect()
}

fn missing(path: &str) -> String {
    format!("the response has no `{path}`")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::providers::decode_history;

    const READABLE_APIS: [Api; 4] = [Api::Anthropic, Api::OpenaiChat, Api::OpenaiResponses, Api::Gemini];

    #[test]
    fn text_leaves_out_thinking_and_the_turn_is_history() {
        let responses = [
            json!({"stop_reason": "max_tokens",
                "content": [{"type": "thinking", "thinking": "hm", "signature": "s"},
                {"type": "text", "text": "h"}, {"type": "text", "text": "i"}]}),
            json!({"choices": [{"finish_reason": "length",
                "message": {"role": "assistant", "content": "hi", "refusal": null, "annotations": []}}]}),
            json!({"status": "incomplete", "error": null,
                "output": [{"type": "reasoning", "id": "r", "summary": []},
                {"type": "message", "role": "assistant",
                    "content": [{"type": "output_text", "text": "hi"}]}]}),
            json!({"candidates": [{"finishReason": "MAX_TOKENS",
                "content": {"parts": [{"text": "hm", "thought": true}, {"text": "hi"}]}}]}),
        ];
        for (api, response) in READABLE_APIS.into_iter().zip(responses) {
            let answer = read_answer(api, &response).unwrap();
            assert_eq!((answer.text.as_str(), answer.cut_short), ("hi", true));
            assert_eq!(decode_history("h", &answer.message).unwrap().last().unwrap().text(), "hi");
        }
    }

    #[test]
    fn refusals() {
        let responses = [
            json!({"content": [], "stop_reason": "refusal", "stop_details": {"explanation": "no"}}),
            json!({"choices": [{"message": {"role": "assistant", "content": null, "refusal": "no"}}]}),
            json!({"output": [{"type": "message", "content": [{"type": "refusal", "refusal": "no"}]}]}),
            json!({"promptFeedback": {"blockReason": "SAFETY"}}),
        ];
        let read = READABLE_APIS.into_iter().zip(responses).map(|(api, r)| read_answer(api, &r).unwrap_err());
        assert_eq!(
            read.collect::<Vec<_>>(),
            ["no", "no", "no", "SAFETY"].map(|words| format!("it refused: {words}"))
        );
    }

    #[test]
    fn an_answer_is_complete_only_if_its_finish_reason_says_so() {
        let read = |mut choice: Value| {
            choice["message"] = json!({"role": "assistant", "content": "Half a"});
            read_answer(Api::OpenaiChat, &json!({"choices": [choice]})).map(|answer| answer.cut_short)
        };
        assert_eq!(read(json!({"finish_reason": "stop"})), Ok(false));
        assert_eq!(read(json!({"finish_reason": null})), Ok(true));
        assert!(
            read(json!({"finish_reason": "insufficient_system_resource"})).unwrap_err().contains("no usable")
        );
        assert!(read(json!({"finish_reason": "stop", "error": {"code": 502}})).unwrap_err().contains("502"));

        let malformed = json!({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]});
        assert!(read_answer(Api::Gemini, &malformed).unwrap_err().contains("`MALFORMED_FUNCTION_CALL`"));
        let paused = json!({"content": [], "stop_reason": "pause_turn"});
        assert!(read_answer(Api::Anthropic, &paused).unwrap().cut_short);
    }

    #[test]
    fn errors() {
        for api in READABLE_APIS {
            assert!(read_answer(api, &json!({})).unwrap_err().starts_with("the response has no `"));
            let reported = read_answer(api, &json!({"error": {"message": "too\nlong"}}));
            assert_eq!(reported.unwrap_err(), "the provider reported an error: too long");
        }
    }
}

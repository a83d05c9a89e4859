//! Reads a provider's response.

use serde_json::{Value, json};

use super::endpoint::BEDROCK_NEEDS_SIGNING;
use super::{items, read_usage, text_at};
use crate::plan::Api;
use crate::runtime::message::Usage;
use crate::runtime::suggest::{one_line, quoted};

#[derive(Debug)]
pub(crate) struct ProviderAnswer {
    /// The answer's text, without thinking.
    pub text: String,
    pub usage: Option<Usage>,
    /// The model stopped before it had finished, usually at a token limit.
    pub cut_short: bool,
    /// The reason for a refusal: the model's own words if there are any, else the provider's stop reason.
    pub refusal: Option<String>,
    /// The assistant's turn, as a list to append to a history.
    pub message: Value,
}

pub(crate) fn read_answer(api: Api, response: &Value) -> Result<ProviderAnswer, String> {
    if let Some(error) = text_at(response, "/error/message").or(text_at(response, "/error")) {
        return Err(format!("the provider reported an error: {}", one_line(error)));
    }
    let answer = match api {
        Api::Anthropic => anthropic(response),
        Api::OpenaiChat => chat(response),
        Api::OpenaiResponses => responses(response),
        Api::Gemini => gemini(response),
        Api::Bedrock => Err(BEDROCK_NEEDS_SIGNING.into()),
    }?;
    Ok(ProviderAnswer { usage: read_usage(response).ok().map(|(usage, _)| usage), ..answer })
}

fn anthropic(response: &Value) -> Result<ProviderAnswer, String> {
    let content = response.get("content").and_then(Value::as_array).ok_or_else(|| missing("content"))?;
    let stop = text_at(response, "/stop_reason").unwrap_or_default();
    if stop == "schema_enforcement_failed" {
        return Err(unusable_answer(stop));
    }
    Ok(ProviderAnswer {
        text: concat_text(of_type(content, "text")),
        usage: None,
        cut_short: matches!(stop, "max_tokens" | "model_context_window_exceeded" | "pause_turn"),
        refusal: (stop == "refusal")
            .then(|| text_at(response, "/stop_details/explanation").unwrap_or(stop).into()),
        message: if content.is_empty() {
            json!([])
        } else {
            json!([{"role": "assistant", "content": content}])
        },
    })
}

fn chat(response: &Value) -> Result<ProviderAnswer, String> {
    let message = response.pointer("/choices/0/message").unwrap_or_default();
    let stop = text_at(response, "/choices/0/finish_reason").unwrap_or_default();
    let refusal = text_at(message, "/refusal").filter(|words| !words.is_empty());
    let mut replayed = message.as_object().ok_or_else(|| missing("choices[0].message"))?.clone();
    // `annotations` is a field of responses only, so an empty list is not replayed.
    replayed.retain(|key, value| key != "annotations" || !items(Some(value)).is_empty());
    Ok(ProviderAnswer {
        text: match message.get("content") {
            Some(Value::String(text)) => text.clone(),
            parts => concat_text(of_type(items(parts), "text")),
        },
        usage: None,
        cut_short: stop == "length",
        refusal: refusal.or((stop == "content_filter").then_some(stop)).map(String::from),
        message: json!([replayed]),
    })
}

fn responses(response: &Value) -> Result<ProviderAnswer, String> {
    let output = response.get("output").and_then(Value::as_array).ok_or_else(|| missing("output"))?;
    let status = text_at(response, "/status").unwrap_or("completed");
    if !matches!(status, "completed" | "incomplete") {
        return Err(format!("the response has the status {}", quoted(status)));
    }
    let parts = || {
        of_type(output, "message")
            .filter(|message| text_at(message, "/phase") != Some("commentary"))
            .flat_map(|message| items(message.get("content")))
    };
    let filtered =
        text_at(response, "/incomplete_details/reason").filter(|reason| *reason == "content_filter");
    Ok(ProviderAnswer {
        text: concat_text(parts()),
        usage: None,
        cut_short: status == "incomplete" && filtered.is_none(),
        refusal: parts().find_map(|part| text_at(part, "/refusal")).or(filtered).map(String::from),
        message: json!(output),
    })
}

fn gemini(response: &Value) -> Result<ProviderAnswer, String> {
    let blocked = text_at(response, "/promptFeedback/blockReason")
        .or(text_at(response, "/prompt_feedback/block_reason"));
    let candidate = response.pointer("/candidates/0").or(blocked.and(Some(&Value::Null)));
    let candidate = candidate.ok_or_else(|| missing("candidates[0]"))?;
    let stop = text_at(candidate, "/finishReason").or(text_at(candidate, "/finish_reason")).unwrap_or("STOP");
    let cut_short = matches!(stop, "MAX_TOKENS" | "CONTINUATION");
    let filters = ["SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED", "SPII", "ARMOR"];
    let filtered = filters.iter().any(|filter| stop.contains(filter));
    if !(cut_short || filtered || matches!(stop, "STOP" | "FINISH_REASON_UNSPECIFIED")) {
        return Err(unusable_answer(stop));
    }
    let parts = items(candidate.pointer("/content/parts"));
    Ok(ProviderAnswer {
        text: concat_text(parts.iter().filter(|part| part.get("thought") != Some(&Value::Bool(true)))),
        usage: None,
        cut_short,
        refusal: blocked.or(filtered.then_some(stop)).map(String::from),
        message: if parts.is_empty() { json!([]) } else { json!([{"role": "model", "parts": parts}]) },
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

fn unusable_answer(reason: &str) -> String {
    format!("the model gave no usable answer: it stopped with {}", quoted(reason))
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
            assert_eq!((answer.text.as_str(), answer.cut_short, answer.refusal), ("hi", true, None));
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
        let read = READABLE_APIS
            .into_iter()
            .zip(responses)
            .map(|(api, r)| read_answer(api, &r).unwrap().refusal.unwrap());
        assert_eq!(read.collect::<Vec<_>>(), ["no", "no", "no", "SAFETY"]);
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

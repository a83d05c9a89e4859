//! Reads token counts. Providers disagree on whether their input figure includes cached tokens.

use serde_json::Value;

use super::{items, text_at};
use crate::message::Usage;

/// Takes a usage object or a whole response from any provider.
pub(crate) fn read_usage(value: &Value) -> Result<Usage, String> {
    let usage = usage_in(value).unwrap_or(value);
    let has = |key: &str| usage.get(key).is_some_and(|count| !count.is_null());
    if has("prompt_tokens") {
        openai(usage, "prompt_tokens", "completion_tokens")
    } else if has("input_tokens_details") {
        openai(usage, "input_tokens", "output_tokens")
    } else if has("input_tokens") {
        anthropic(usage)
    } else if has("inputTokens") {
        bedrock(usage)
    } else if has("promptTokenCount") || has("prompt_token_count") {
        gemini(usage)
    } else {
        Err("expected a provider's usage or response, but found no count of input tokens".into())
    }
}

fn usage_in(response: &Value) -> Option<&Value> {
    ["usage", "usageMetadata", "usage_metadata"].iter().find_map(|key| response.get(key))
}

fn anthropic(usage: &Value) -> Result<Usage, String> {
    Ok(Usage {
        input: count(usage, "input_tokens")?,
        cache_read: count(usage, "cache_read_input_tokens")?,
        cache_write: count(usage, "cache_creation_input_tokens")?,
        cache_write_long: count(usage, "cache_creation.ephemeral_1h_input_tokens")?,
        output: count(usage, "output_tokens")?,
    })
}

fn bedrock(usage: &Value) -> Result<Usage, String> {
    let long = items(usage.get("cacheDetails")).iter().find(|detail| text_at(detail, "/ttl") == Some("1h"));
    Ok(Usage {
        input: count(usage, "inputTokens")?,
        cache_read: count(usage, "cacheReadInputTokens")?,
        cache_write: count(usage, "cacheWriteInputTokens")?,
        cache_write_long: long.map_or(Ok(0), |detail| count(detail, "inputTokens"))?,
        output: count(usage, "outputTokens")?,
    })
}

fn openai(usage: &Value, input: &str, output: &str) -> Result<Usage, String> {
    let detail = |path: &str| count(usage, &format!("{input}_details.{path}"));
    let (cache_read, cache_write) = (detail("cached_tokens")?, detail("cache_write_tokens")?);
    Ok(Usage {
        input: count(usage, input)?.saturating_sub(cache_read).saturating_sub(cache_write),
        cache_read,
        cache_write,
        cache_write_long: detail("cache_write_tokens_details.ttl_12h_tokens")?,
        output: count(usage, output)?,
    })
}

fn gemini(usage: &Value) -> Result<Usage, String> {
    let either = |camel, snake| count(usage, if usage.get(camel).is_some() { camel } else { snake });
    let prompt = either("promptTokenCount", "prompt_token_count")?;
    let tool_prompt = either("toolUsePromptTokenCount", "tool_use_prompt_token_count")?;
    let cache_read = either("cachedContentTokenCount", "cached_content_token_count")?;
    let answer = either("candidatesTokenCount", "candidates_token_count")?;
    let thoughts = either("thoughtsTokenCount", "thoughts_token_count")?;
    Ok(Usage {
        input: prompt.saturating_sub(cache_read).saturating_add(tool_prompt),
        cache_read,
        output: answer.saturating_add(thoughts),
        ..Usage::default()
    })
}

/// The count at a dotted path, or 0 if there is none.
fn count(usage: &Value, path: &str) -> Result<u64, String> {
    match path.split('.').try_fold(usage, |value, key| value.get(key)) {
        None | Some(Value::Null) => Ok(0),
        Some(count) => count.as_u64().ok_or_else(|| format!("`{path}` must be a whole number of tokens")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A prompt of 1,000 tokens, of which 600 were read from the cache and 300 written to it.
    const CALL: Usage =
        Usage { input: 100, cache_read: 600, cache_write: 300, cache_write_long: 200, output: 50 };

    #[test]
    fn anthropic_leaves_cached_tokens_out_of_its_input() {
        let usage = json!({"input_tokens": 100, "output_tokens": 50, "cache_read_input_tokens": 600,
            "cache_creation_input_tokens": 300,
            "cache_creation": {"ephemeral_5m_input_tokens": 100, "ephemeral_1h_input_tokens": 200}});
        assert_eq!(read_usage(&usage), Ok(CALL));
        assert_eq!(read_usage(&json!({"usage": usage})), Ok(CALL));
    }

    #[test]
    fn bedrock_leaves_cached_tokens_out_of_its_input() {
        let usage = json!({"inputTokens": 100, "outputTokens": 50, "cacheReadInputTokens": 600,
            "cacheWriteInputTokens": 300,
            "cacheDetails": [{"ttl": "5m", "inputTokens": 100}, {"ttl": "1h", "inputTokens": 200}]});
        assert_eq!(read_usage(&usage), Ok(CALL));
    }

    #[test]
    fn chat_counts_reads_and_writes_inside_its_input() {
        let usage = json!({"prompt_tokens": 1000, "completion_tokens": 50,
            "prompt_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 300}});
        assert_eq!(read_usage(&usage), Ok(Usage { cache_write_long: 0, ..CALL }));
    }

    #[test]
    fn responses_counts_reads_and_writes_inside_its_input() {
        let usage = json!({"input_tokens": 1000, "output_tokens": 50, "input_tokens_details": {
            "cached_tokens": 600, "cache_write_tokens": 300,
            "cache_write_tokens_details": {"ttl_30m_tokens": 100, "ttl_12h_tokens": 200}}});
        assert_eq!(read_usage(&usage), Ok(CALL));
    }

    #[test]
    fn gemini_counts_reads_inside_its_input_and_thoughts_outside_its_output() {
        let expected = Ok(Usage { input: 400, cache_read: 600, output: 50, ..Usage::default() });
        let camel = json!({"usageMetadata": {"promptTokenCount": 1000, "cachedContentTokenCount": 600,
            "candidatesTokenCount": 20, "thoughtsTokenCount": 30}});
        let snake = json!({"prompt_token_count": 1000, "cached_content_token_count": 600,
            "candidates_token_count": 50, "thoughts_token_count": null});
        assert_eq!(read_usage(&camel), expected);
        assert_eq!(read_usage(&snake), expected);
    }

    #[test]
    fn bad_usage_is_an_error() {
        let negative = read_usage(&json!({"input_tokens": -1}));
        assert_eq!(negative.unwrap_err(), "`input_tokens` must be a whole number of tokens");
        assert!(read_usage(&json!({"usage": null})).is_err());
    }
}

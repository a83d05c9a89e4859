//! Reads token counts. Providers disagree on whether their input figure includes cached tokens.

use serde_json::Value;

use super::{items, text_at};
use crate::plan::Api;
use crate::runtime::message::Usage;
use crate::runtime::suggest::{self, quoted};

/// A bound above any real count, and low enough that sums are exact.
const MAX_TOKENS: u64 = u32::MAX as u64;

/// The fields of promptplan's own [`Usage`].
const FIELDS: [&str; 5] = ["input", "cache_read", "cache_write", "cache_write_long", "output"];

/// Reads a usage object or a whole response. Also returns the detected API, or `None` for promptplan's own shape.
pub(crate) fn read_usage(value: &Value) -> Result<(Usage, Option<Api>), String> {
    let given = usage_object(value);
    let has = |key: &str| given.get(key).is_some_and(|count| !count.is_null());
    let (usage, api) = if has("prompt_tokens") {
        (openai(given, "prompt_tokens", "completion_tokens")?, Some(Api::OpenaiChat))
    } else if has("input_tokens_details") {
        (openai(given, "input_tokens", "output_tokens")?, Some(Api::OpenaiResponses))
    } else if has("input_tokens") {
        (anthropic(given)?, Some(Api::Anthropic))
    } else if has("inputTokens") {
        (bedrock(given)?, Some(Api::Bedrock))
    } else if has("promptTokenCount") || has("prompt_token_count") {
        (gemini(given)?, Some(Api::Gemini))
    } else if given.get("input").is_some_and(Value::is_number) {
        (own(given)?, None)
    } else {
        return Err("expected a provider's usage or response, but found no count of input tokens".into());
    };
    if usage.cache_write_long > usage.cache_write {
        return Err("more tokens were written with the longer lifetime than were written at all".into());
    }
    // Frameworks reuse `input_tokens` and `inputTokens` with another meaning, and name the cache counts differently.
    if matches!(api, Some(Api::Anthropic | Api::Bedrock))
        && usage.cache_read + usage.cache_write == 0
        && let Some(key) = find_cache_field(given)
    {
        return Err(format!(
            "{} is no provider's field; give the provider's own usage, or {}",
            quoted(key),
            suggest::list(&FIELDS)
        ));
    }
    Ok((usage, api))
}

/// Whether a usage omits the lifetimes of its cache writes, as the last event of Anthropic's stream does.
pub(crate) fn omits_lifetimes(value: &Value) -> bool {
    let usage = usage_object(value);
    let pointers = [
        "/cache_write_long",
        "/cache_creation",
        "/cacheDetails",
        "/input_tokens_details/cache_write_tokens_details",
    ];
    pointers.iter().all(|pointer| usage.pointer(pointer).is_none_or(Value::is_null))
}

fn own(usage: &Value) -> Result<Usage, String> {
    let mut keys = usage.as_object().into_iter().flat_map(|fields| fields.keys());
    if let Some(key) = keys.find(|key| !FIELDS.contains(&key.as_str())) {
        return Err(format!("unknown field {}; {}", quoted(key), suggest::help(key, "fields", FIELDS)));
    }
    let [input, cache_read, cache_write, cache_write_long, output] = FIELDS.map(|key| count(usage, key));
    Ok(Usage {
        input: input?,
        cache_read: cache_read?,
        cache_write: cache_write?,
        cache_write_long: cache_write_long?,
        output: output?,
    })
}

/// The name of a field that counts cached tokens, at the top or one level down.
fn find_cache_field(usage: &Value) -> Option<&str> {
    let fields = usage.as_object().into_iter().flatten();
    let inner = fields.clone().filter_map(|(_, value)| value.as_object()).flatten();
    let is_count = |key: &str, value: &Value| {
        let key = key.to_ascii_lowercase();
        key.contains("cache") && !key.starts_with("no") && value.as_u64().is_some_and(|count| count > 0)
    };
    fields.chain(inner).find(|(key, value)| is_count(key, value)).map(|(key, _)| key.as_str())
}

fn usage_object(value: &Value) -> &Value {
    ["usage", "usageMetadata", "usage_metadata"].iter().find_map(|key| value.get(key)).unwrap_or(value)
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
    let cache_read = detail("cached_tokens")?;
    let cache_write = detail("cache_write_tokens")?;
    Ok(Usage {
        input: uncached(count(usage, input)?, cache_read + cache_write)?,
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
        input: uncached(prompt, cache_read)? + tool_prompt,
        cache_read,
        output: answer + thoughts,
        ..Usage::default()
    })
}

/// The uncached tokens, for providers whose input figure includes cached tokens.
fn uncached(prompt: u64, cached: u64) -> Result<u64, String> {
    prompt
        .checked_sub(cached)
        .ok_or_else(|| format!("{cached} tokens are cached, of a prompt of only {prompt}"))
}

/// The count at a dotted path, or 0 if there is none.
fn count(usage: &Value, path: &str) -> Result<u64, String> {
    match path.split('.').try_fold(usage, |value, key| value.get(key)) {
        None | Some(Value::Null) => Ok(0),
        Some(count) => count
            .as_f64()
            // Some writers of JSON spell 3 as `3.0`.
            .filter(|count| count.fract() == 0.0 && (0.0..=MAX_TOKENS as f64).contains(count))
            .map(|count| count as u64)
            .ok_or_else(|| format!("`{path}` must be a whole number of tokens")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read_usage(value: &Value) -> Result<Usage, String> {
        super::read_usage(value).map(|(usage, _)| usage)
    }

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
    fn our_own_shape_may_leave_out_the_lifetimes() {
        assert!(omits_lifetimes(&json!({"input": 1, "cache_write": 2})));
        assert!(!omits_lifetimes(&json!({"input": 1, "cache_write": 2, "cache_write_long": 0})));
    }

    #[test]
    fn bad_usage_is_an_error() {
        let negative = read_usage(&json!({"input_tokens": -1}));
        assert_eq!(negative.unwrap_err(), "`input_tokens` must be a whole number of tokens");
        assert!(read_usage(&json!({"usage": null})).is_err());
    }
}

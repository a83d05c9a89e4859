//! Reads token counts. Providers disagree on whether their input figure includes cached tokens.

use serde_json::Value;

use super::{items, text_at};
use crate::plan::Api;
use crate::runtime::message::Usage;
use crate::runtime::suggest;
use crate::runtime::wording::{self, quoted};

/// A bound above any real count, and low enough that sums are exact.
const MAX_TOKENS: u64 = u32::MAX as u64;

/// The fields of promptplan's own [`Usage`].
const FIELDS: [&str; 5] = ["input", "cache_read", "cache_write", "cache_write_long", "output"];

/// What a provider says that a request used.
#[derive(Clone, Debug, Default)]
pub(crate) struct ReportedUsage {
    /// The tokens of the request itself.
    pub usage: Usage,
    /// All that is billed, if that is more than `usage`.
    pub calls: Vec<BilledCall>,
    /// The API in whose format the usage came. `None` for promptplan's own shape.
    pub api: Option<Api>,
    /// Whether it lacks the lifetimes of its cache writes, as the last event of Anthropic's stream does.
    pub omits_lifetimes: bool,
    /// Anthropic's fast mode, which has a surcharge.
    pub is_fast: bool,
    /// Inference in the US alone, which has a surcharge.
    pub is_in_us: bool,
    /// The reason why the list prices do not apply.
    pub other_price: Option<String>,
    /// The reason why some billed tokens are not counted.
    pub uncounted: Option<String>,
}

/// One of the calls that a provider makes for a request, such as a compaction or a question to an advisor.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct BilledCall {
    /// The model's id, if the provider names it.
    pub model: Option<String>,
    pub usage: Usage,
}

impl ReportedUsage {
    /// Every billed token.
    pub fn total(&self) -> Usage {
        self.calls.iter().map(|call| call.usage).reduce(Usage::plus).unwrap_or(self.usage)
    }
}

/// Reads a usage object or a whole response.
pub(crate) fn read_usage(value: &Value) -> Result<ReportedUsage, String> {
    let given = usage_object(value);
    let has = |key: &str| given.get(key).is_some_and(|count| !count.is_null());
    let (api, (usage, calls)) = if has("prompt_tokens") {
        (Some(Api::OpenaiChat), openai(given, "prompt_tokens", "completion_tokens")?)
    } else if has("input_tokens_details") {
        (Some(Api::OpenaiResponses), openai(given, "input_tokens", "output_tokens")?)
    } else if has("input_tokens") {
        (Some(Api::Anthropic), (anthropic(given)?, iterations(given)?))
    } else if has("inputTokens") {
        (Some(Api::Bedrock), (bedrock(given)?, Vec::new()))
    } else if has("promptTokenCount") || has("prompt_token_count") {
        (Some(Api::Gemini), (gemini(given)?, Vec::new()))
    } else if given.get("input").is_some_and(Value::is_number) {
        (None, (own(given)?, Vec::new()))
    } else {
        return Err("expected a provider's usage or response, but found no count of input tokens".into());
    };
    if usage.cache_write_long > usage.cache_write {
        return Err("more tokens were written with the longer lifetime than were written at all".into());
    }
    // Frameworks and other servers reuse the names of the counts, but not those of the cached counts.
    if usage.cache_read + usage.cache_write == 0
        && let Some(key) = find_cache_field(given)
    {
        return Err(format!(
            "{} is no provider's field; give the provider's own usage, or {}",
            quoted(key),
            wording::list(&FIELDS)
        ));
    }
    Ok(ReportedUsage {
        usage,
        calls,
        api,
        omits_lifetimes: omits_lifetimes(given),
        is_fast: text_at(given, "/speed") == Some("fast"),
        is_in_us: text_at(given, "/inference_geo") == Some("us"),
        other_price: other_price(value, given),
        uncounted: None,
    })
}

fn omits_lifetimes(usage: &Value) -> bool {
    let pointers = [
        "/cache_write_long",
        "/cache_creation",
        "/cacheDetails",
        "/input_tokens_details/cache_write_tokens_details",
        "/prompt_tokens_details/cache_creation_token_details",
    ];
    pointers.iter().all(|pointer| usage.pointer(pointer).is_none_or(Value::is_null))
}

fn other_price(response: &Value, usage: &Value) -> Option<String> {
    const STANDARD_TIERS: [&str; 4] = ["default", "standard", "auto", "on_demand"];
    let tiers = [(usage, "/service_tier"), (response, "/service_tier"), (response, "/serviceTier/type")];
    if let Some(tier) = tiers.iter().find_map(|(place, pointer)| text_at(place, pointer))
        && !STANDARD_TIERS.contains(&tier)
    {
        return Some(format!("the service tier {} has prices of its own", quoted(tier)));
    }
    let mut details = ["prompt_tokens_details.audio_tokens", "completion_tokens_details.audio_tokens"].iter();
    let is_audio = |detail: &Value| text_at(detail, "/modality") == Some("AUDIO");
    let has_audio = details.any(|path| count(usage, path).is_ok_and(|tokens| tokens > 0))
        || items(usage.get("promptTokensDetails")).iter().any(is_audio);
    has_audio.then(|| "audio tokens have prices of their own".into())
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
        let is_uncached = key.starts_with("no") || key.contains("miss") || key.contains("uncached");
        key.contains("cache") && !is_uncached && value.as_u64().is_some_and(|count| count > 0)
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

/// The calls behind one of Anthropic's responses. Its own counts leave out compactions and advisors.
fn iterations(usage: &Value) -> Result<Vec<BilledCall>, String> {
    let listed = items(usage.get("iterations"));
    let is_sampling =
        |iteration: &Value| matches!(text_at(iteration, "/type"), Some("message" | "fallback_message"));
    let read = |iteration| {
        Ok(BilledCall {
            model: text_at(iteration, "/model").map(str::to_owned),
            usage: anthropic(iteration)?,
        })
    };
    let unlisted = (!listed.is_empty() && !listed.iter().any(is_sampling)).then_some(usage);
    listed.iter().chain(unlisted).map(read).collect()
}

/// Reads OpenAI's usage, and the other names under which compatible servers count cached tokens.
fn openai(usage: &Value, input: &str, output: &str) -> Result<(Usage, Vec<BilledCall>), String> {
    let largest = |paths: &[&str]| {
        let mut counts =
            paths.iter().map(|path| count(usage, &path.replace("DETAILS", &format!("{input}_details"))));
        counts.try_fold(0, |largest, count| count.map(|count| count.max(largest)))
    };
    let cache_read = largest(&[
        "DETAILS.cached_tokens",
        "cached_tokens",
        "num_cached_tokens",
        "prompt_cache_hit_tokens",
        "cache_read_input_tokens",
    ])?;
    let cache_write = largest(&[
        "DETAILS.cache_write_tokens",
        "DETAILS.cache_creation_tokens",
        "DETAILS.cache_creation_input_tokens",
        "cache_creation_input_tokens",
    ])?;
    let cache_write_long = largest(&[
        "DETAILS.cache_write_tokens_details.ttl_12h_tokens",
        "DETAILS.cache_creation_token_details.ephemeral_1h_input_tokens",
    ])?;
    let prompt = count(usage, input)?;
    // Gemini's and xAI's servers count thinking only in the total.
    let output = count(usage, output)?.max(count(usage, "total_tokens")?.saturating_sub(prompt));
    let written = Usage { cache_write, cache_write_long, ..Usage::default() };
    if cache_read + cache_write > prompt && cache_write <= prompt {
        // OpenRouter makes Gemini's cache in a call of its own, and the request then reads the same tokens.
        let usage = Usage { input: uncached(prompt, cache_read)?, cache_read, output, ..Usage::default() };
        return Ok((usage, [written, usage].map(|usage| BilledCall { model: None, usage }).into()));
    }
    Ok((
        Usage { input: uncached(prompt, cache_read + cache_write)?, cache_read, output, ..written },
        Vec::new(),
    ))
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
        super::read_usage(value).map(|reported| reported.usage)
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
    fn compatible_servers_have_other_names_for_cached_and_thought_tokens() {
        let expected = Ok(Usage { input: 400, cache_read: 600, output: 50, ..Usage::default() });
        for name in ["prompt_cache_hit_tokens", "cached_tokens", "num_cached_tokens"] {
            let usage =
                json!({"prompt_tokens": 1000, "completion_tokens": 20, "total_tokens": 1050, name: 600});
            assert_eq!(read_usage(&usage), expected, "{name}");
        }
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

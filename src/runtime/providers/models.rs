//! Model capabilities, inferred from model ids. An unknown newer release behaves like the newest known release.

use crate::plan::{Api, Model};

/// A major and a minor number.
type ModelVersion = (u32, u32);

pub(super) fn id(model: &Model) -> Result<&str, String> {
    let id = model.id.as_deref().filter(|id| !id.is_empty());
    id.ok_or_else(|| "the request needs a model id: add `id=` to the prompt's model".into())
}

/// Whether a system message may come after the first turn.
pub(super) fn allows_system_mid_conversation(api: Api, model_id: &str) -> bool {
    match api {
        Api::OpenaiChat | Api::OpenaiResponses => true,
        Api::Gemini => false,
        Api::Anthropic | Api::Bedrock => {
            is_claude_from(model_id, if model_id.contains("opus") { (4, 8) } else { (5, 0) })
        }
    }
}

/// The positions at which a conversation's updates to the system text can be sent as system messages.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SystemUpdates {
    /// Updates are sent as user messages, which every provider accepts.
    Never,
    /// Only between a user's turn and the model's answer.
    BeforeAnswer,
    Anywhere,
}

impl SystemUpdates {
    pub fn of(model: Option<&Model>) -> SystemUpdates {
        let id = model.and_then(|model| model.id.as_deref()).unwrap_or_default();
        let by_id = [("claude-", Api::Anthropic), ("gpt-", Api::OpenaiChat)]
            .into_iter()
            .find(|(family, _)| id.contains(family));
        let api = model.and_then(|model| model.api).or(by_id.map(|(_, api)| api));
        match api.filter(|api| allows_system_mid_conversation(*api, id)) {
            Some(Api::Anthropic | Api::Bedrock) => SystemUpdates::BeforeAnswer,
            Some(_) => SystemUpdates::Anywhere,
            None => SystemUpdates::Never,
        }
    }

    pub fn is_allowed(self, follows_user: bool) -> bool {
        self == SystemUpdates::Anywhere || self == SystemUpdates::BeforeAnswer && follows_user
    }
}

/// Whether the provider refuses thinking once the system text, the tools or the messages before it have changed.
pub(crate) fn binds_thinking(model: &Model) -> bool {
    let id = model.id.as_deref().unwrap_or_default();
    let first = if id.contains("fable") || id.contains("mythos") { (5, 1) } else { (5, 5) };
    matches!(model.api, None | Some(Api::Anthropic | Api::Bedrock)) && is_claude_from(id, first)
}

/// Whether an edit would void the model's signed thinking, and its provider can make the edit without doing so.
pub(crate) fn edits_context(model: &Model) -> bool {
    model.api.is_some() && binds_thinking(model)
}

pub(super) fn is_claude(model_id: &str) -> bool {
    model_id.contains("claude")
}

pub(super) fn refuses_prefill(model_id: &str) -> bool {
    is_claude_from(model_id, (4, 6))
}

pub(super) fn refuses_sampling_parameters(model_id: &str) -> bool {
    is_claude_from(model_id, (4, 7))
}

fn accepts_openai_breakpoints(model_id: &str) -> bool {
    version("gpt-", model_id).is_some_and(|version| version >= (5, 6))
}

pub(super) fn checks_thought_signatures(model_id: &str) -> bool {
    version("gemini-", model_id).is_none_or(|version| version >= (3, 0))
}

/// On Bedrock, only Anthropic's and Amazon's models accept cache points; other vendors reject the request. An id that
/// names no vendor, such as an application inference profile, is assumed to accept the marks that the prompt has.
fn accepts_cache_points(model_id: &str) -> bool {
    let names_vendor = model_id.split('.').skip(1).any(|rest| rest.starts_with(char::is_alphabetic));
    !is_claude_before(model_id, (3, 5)) && (is_claude(model_id) || is_nova(model_id) || !names_vendor)
}

/// Whether the model supports structured output for any schema at all.
pub(super) fn enforces_schemas(api: Api, model_id: &str) -> bool {
    const NOT_ON_BEDROCK: [&str; 7] =
        ["ai21.", "amazon.nova", "amazon.titan", "claude-fable-5", "cohere.", "meta.", "writer."];
    match api {
        Api::Anthropic => !is_claude_before(model_id, (4, 1)),
        Api::Bedrock => {
            !is_claude_before(model_id, (4, 5)) && !NOT_ON_BEDROCK.iter().any(|name| model_id.contains(name))
        }
        Api::OpenaiChat | Api::OpenaiResponses | Api::Gemini => true,
    }
}

/// Whether a tool result can say that the tool failed.
pub(super) fn accepts_error_flag(api: Api, model_id: &str) -> bool {
    !(api.is_openai() || api == Api::Bedrock && model_id.contains("writer."))
}

/// The lifetimes that a cache mark can have. Empty if the model accepts no marks.
pub(super) fn mark_lifetimes(api: Api, model_id: &str) -> &'static [&'static str] {
    match api {
        Api::Bedrock if !accepts_cache_points(model_id) => &[],
        Api::Bedrock if is_nova(model_id) || is_claude_before(model_id, (4, 5)) => &["5m"],
        Api::Anthropic | Api::Bedrock => &["5m", "1h"],
        Api::OpenaiChat if accepts_openai_breakpoints(model_id) => &["30m"],
        Api::OpenaiResponses if accepts_openai_breakpoints(model_id) => &["30m", "12h"],
        Api::OpenaiChat | Api::OpenaiResponses | Api::Gemini => &[],
    }
}

/// Whether OpenAI's extended retention is the default.
pub(super) fn retains_for_a_day(model_id: &str) -> bool {
    version("gpt-", model_id).is_some_and(|version| version >= (5, 5))
}

pub(super) fn accepts_marks_on_tools(api: Api, model_id: &str) -> bool {
    !api.is_openai() && !is_nova(model_id)
}

fn is_nova(model_id: &str) -> bool {
    model_id.contains("amazon.nova")
}

fn is_claude_from(model_id: &str, first: ModelVersion) -> bool {
    version("claude-", model_id).is_some_and(|version| version >= first)
}

fn is_claude_before(model_id: &str, first: ModelVersion) -> bool {
    version("claude-", model_id).is_some_and(|version| version < first)
}

/// Parses `claude-opus-4-8`, `claude-3-5-haiku` and `gpt-5.6-sol` alike. A date is not a minor number.
fn version(family: &str, model_id: &str) -> Option<ModelVersion> {
    let (_, rest) = model_id.split_once(family)?;
    // The bound excludes dates, and `gpt-35`, which is Azure's name for GPT-3.5.
    let number = |word: &str| word.parse().ok().filter(|number| *number < 30);
    let mut words =
        rest.split(['-', '.', '@', ':', '[']).skip_while(|word| word.chars().all(char::is_alphabetic));
    Some((number(words.next()?)?, words.next().and_then(number).unwrap_or(0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn claude_ids() {
        for (id, mid_conversation) in [
            ("claude-3-5-haiku-20241022", false),
            ("claude-opus-4-20250514", false),
            ("claude-sonnet-4-6", false),
            ("claude-opus-4-8", true),
            ("claude-fable-5", true),
            ("claude-fable-5-1", true),
            ("us.anthropic.claude-sonnet-5-5-v1:0", true),
            ("claude-opus-6", true),
            ("local", false),
        ] {
            assert_eq!(allows_system_mid_conversation(Api::Anthropic, id), mid_conversation, "{id}");
        }
    }

    #[test]
    fn bedrock_ids() {
        for (id, lifetimes, enforces) in [
            ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", "5m 1h", true),
            ("global.anthropic.claude-fable-5-1", "5m 1h", false),
            ("anthropic.claude-sonnet-4-20250514-v1:0", "5m", false),
            ("anthropic.claude-3-haiku-20240307-v1:0", "", false),
            ("us.amazon.nova-pro-v1:0", "5m", false),
            ("meta.llama3-1-70b-instruct-v1:0", "", false),
            ("moonshotai.kimi-k3.1", "", true),
            ("arn:aws:bedrock:us-east-1:1:inference-profile/us.google.gemma-3-27b-it", "", true),
            ("arn:aws:bedrock:us-east-1:1:application-inference-profile/a1", "5m 1h", true),
        ] {
            assert_eq!(mark_lifetimes(Api::Bedrock, id).join(" "), lifetimes, "{id}");
            assert_eq!(enforces_schemas(Api::Bedrock, id), enforces, "{id}");
        }
    }

    #[test]
    fn gpt_ids() {
        assert!(
            ["gpt-5.6-sol", "gpt-6-astra", "ft:gpt-6.1-sol:org"].into_iter().all(accepts_openai_breakpoints)
        );
        assert!(
            !["gpt-5.5", "gpt-4o", "gpt-35-turbo", "gpt-oss-20b"].into_iter().any(accepts_openai_breakpoints)
        );
    }
}

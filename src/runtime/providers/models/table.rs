//! What is known of each model. Every row that matches applies, in order, so a later row corrects an earlier one and
//! a release that is newer than the table behaves like the newest in it.
//!
//! The sources are the providers' SDKs, pydantic-ai's model profiles and litellm's flags. Where they disagree, a row
//! takes the side that cannot go wrong silently.

use super::id::Version;
use super::{ModelProfile, ToolChanges, Vendor};
use crate::plan::{Api, Counter};

pub(super) struct Row {
    /// The starts of the names that it is for, with spaces between them.
    pub families: &'static str,
    pub from: Option<Version>,
    pub apis: &'static [Api],
    pub facts: fn(&mut ModelProfile),
}

const fn row(
    families: &'static str,
    from: Option<Version>,
    apis: &'static [Api],
    facts: fn(&mut ModelProfile),
) -> Row {
    Row { families, from, apis, facts }
}

const ANY_API: &[Api] = &Api::ALL;
const ANTHROPIC: &[Api] = &[Api::Anthropic];
const BEDROCK: &[Api] = &[Api::Bedrock];
const CLAUDE_APIS: &[Api] = &[Api::Anthropic, Api::Bedrock];
const CHAT: &[Api] = &[Api::OpenaiChat];
const RESPONSES: &[Api] = &[Api::OpenaiResponses];
const OPENAI_APIS: &[Api] = &[Api::OpenaiChat, Api::OpenaiResponses];
const GEMINI: &[Api] = &[Api::Gemini];

const ALL: Option<Version> = None;
const fn from(major: u32, minor: u32) -> Option<Version> {
    Some((major, minor))
}

const CLAUDE: &str = "claude-opus claude-sonnet claude-haiku claude-fable claude-mythos";
const UNNUMBERED_GPT: &str = "gpt-4o chatgpt-4o gpt-35 gpt-audio gpt-chat gpt-daybreak codex-mini o1 o3 o4";
const MISTRAL: &str = "mistral ministral magistral devstral codestral pixtral voxtral mixtral open-mistral";
const MISTRAL_3: &str = "mistral-large-3 ministral-3";
/// Models that need no row of their own, but that `like=` may name.
const OTHERS: &str = "llama meta-llama gemma qwen qwq deepseek gpt-oss grok glm kimi minimax nova titan ergo \
    palmyra command jamba nemotron phi";

fn openai(model: &mut ModelProfile) {
    model.vendor = Vendor::OpenAi;
    model.later_system = true;
    model.strict_tools = true;
    model.max_completion_tokens = true;
    model.tool_changes =
        if model.api == Api::OpenaiResponses { ToolChanges::Additions } else { ToolChanges::None };
}

fn claude_4_7(model: &mut ModelProfile) {
    model.prefill = false;
    model.sampling = false;
}

#[rustfmt::skip]
pub(super) static TABLE: &[Row] = &[
    row(OTHERS, ALL, ANY_API, |m| m.vendor = Vendor::Other),

    // Anthropic
    row(CLAUDE, ALL, ANY_API, |m| m.vendor = Vendor::Claude),
    row("claude-2 claude-v2 claude-instant", ALL, ANY_API, |m| m.vendor = Vendor::Claude),
    row(CLAUDE, ALL, CHAT, |m| { m.mark_lifetimes = &["5m", "1h"]; m.marks_on_tools = true }),
    row(CLAUDE, ALL, CLAUDE_APIS, |m| m.sampling_while_reasoning = false),
    row(CLAUDE, from(4, 1), ANTHROPIC, |m| m.structured_output = true),
    row(CLAUDE, from(4, 5), ANTHROPIC, |m| m.deferred_tools = true),
    row(CLAUDE, from(4, 5), CLAUDE_APIS, |m| m.temperature_with_top_p = false),
    row(CLAUDE, from(4, 6), CLAUDE_APIS, |m| m.prefill = false),
    row(CLAUDE, from(4, 7), CLAUDE_APIS, |m| { claude_4_7(m); m.thinking_budget = false }),
    row("claude-mythos-preview", ALL, CLAUDE_APIS, claude_4_7),
    row("claude-mythos-preview", ALL, ANTHROPIC, |m| m.structured_output = true),
    row("claude-opus claude-fable claude-mythos", from(4, 8), CLAUDE_APIS, |m| m.later_system = true),
    // Sonnet 5 and 5.5 accept a later system message and then ignore it. Haiku 5.5 ignores one after a tool's result.
    row("claude-sonnet", from(5, 6), CLAUDE_APIS, |m| m.later_system = true),
    row("claude-opus claude-fable claude-mythos", from(4, 8), ANTHROPIC, |m| m.tool_changes = ToolChanges::All),
    row(CLAUDE, from(5, 5), ANTHROPIC, |m| m.tool_changes = ToolChanges::All),
    row("claude-fable claude-mythos", from(5, 1), CLAUDE_APIS, |m| m.forced_tools = false),
    row("claude-opus claude-sonnet", from(5, 5), CLAUDE_APIS, |m| m.forced_tools = false),
    row("claude-fable", from(5, 1), CLAUDE_APIS, |m| m.bound_thinking = true),
    row("claude-mythos", from(5, 2), CLAUDE_APIS, |m| m.bound_thinking = true),
    row(CLAUDE, from(5, 5), CLAUDE_APIS, |m| m.bound_thinking = true),
    row("claude-opus claude-sonnet", from(5, 6), ANTHROPIC, |m| m.large_schemas = true),

    // OpenAI
    row("gpt", from(3, 5), OPENAI_APIS, openai),
    row(UNNUMBERED_GPT, ALL, OPENAI_APIS, openai),
    row("gpt-3-5 gpt-35 gpt-4", ALL, OPENAI_APIS, |m| { m.tokenizer = Counter::Cl100kBase; m.structured_output = false }),
    row("gpt-4-1 gpt-4-5", ALL, OPENAI_APIS, |m| m.structured_output = true),
    row("gpt-4o chatgpt-4o gpt-4-1 gpt-4-5 gpt-5 gpt-oss o1 o3 o4", ALL, OPENAI_APIS, |m| m.tokenizer = Counter::O200kBase),
    row("gpt", from(5, 0), OPENAI_APIS, |m| m.sampling_while_reasoning = false),
    row("o1 o3 o4", ALL, OPENAI_APIS, |m| { m.sampling_while_reasoning = false; m.reasons_by_default = true }),
    row("gpt", from(5, 0), OPENAI_APIS, |m| m.reasons_by_default = true),
    row("gpt-5-1 gpt-5-2 gpt-5-3 gpt-5-4 gpt-5-chat", ALL, OPENAI_APIS, |m| m.reasons_by_default = false),
    row("gpt-5-1-codex gpt-5-1-chat gpt-5-2-pro gpt-5-2-chat gpt-5-3-chat gpt-5-4-pro", ALL, OPENAI_APIS,
        |m| m.reasons_by_default = true),
    row("gpt-5-4", ALL, CHAT, |m| m.tools_while_reasoning = false),
    row("gpt", from(5, 6), CHAT, |m| { m.tools_while_reasoning = false; m.mark_lifetimes = &["30m"] }),
    row("gpt", from(5, 6), RESPONSES, |m| { m.tool_changes = ToolChanges::All; m.mark_lifetimes = &["30m", "12h"] }),
    row("gpt", from(5, 4), RESPONSES, |m| m.deferred_tools = true),
    row("gpt-5-4-nano", ALL, RESPONSES, |m| m.deferred_tools = false),
    // It loses a later system message once it has called a tool.
    row("gpt-6-1-sol", ALL, OPENAI_APIS, |m| m.later_system = false),
    row("gpt", from(4, 1), OPENAI_APIS, |m| m.retains_for_a_day = true),
    row("gpt-4-1-mini gpt-4-1-nano gpt-4-5 gpt-5-mini gpt-5-nano", ALL, OPENAI_APIS, |m| m.retains_for_a_day = false),

    // Google
    row("gemini", ALL, ANY_API, |m| m.vendor = Vendor::Gemini),
    row("gemini-1 gemini-2", ALL, GEMINI, |m| { m.thought_signatures = false; m.media_in_results = false }),
    row("gemini-1 gemini-2", ALL, GEMINI, |m| m.combines_tools = false),
    row("gemini", from(3, 6), GEMINI, |m| m.prefill = false),
    row("gemini-3-5-flash-lite", ALL, GEMINI, |m| m.prefill = false),

    // Others, on servers that speak Chat
    row(MISTRAL, ALL, ANY_API, |m| m.vendor = Vendor::Mistral),
    row(MISTRAL, ALL, CHAT, |m| m.content_after_results = false),
    row("deepseek", ALL, CHAT, |m| { m.structured_output = false; m.json_mode = true }),

    // Bedrock
    row(CLAUDE, ALL, BEDROCK, |m| { m.leading_assistant = true; m.documents_after_results = false; m.s3_media = false }),
    row(CLAUDE, from(3, 5), BEDROCK, |m| m.mark_lifetimes = &["5m"]),
    row(CLAUDE, from(4, 5), BEDROCK, |m| m.mark_lifetimes = &["5m", "1h"]),
    row("claude-haiku-4-5 claude-sonnet-4-5 claude-sonnet-4-6 claude-opus-4-5 claude-opus-4-6", ALL, BEDROCK,
        |m| m.structured_output = true),
    row("nova", ALL, BEDROCK, |m| { m.mark_lifetimes = &["5m"]; m.marks_on_tools = false }),
    row("ergo", ALL, BEDROCK, |m| { m.mark_lifetimes = &["30m"]; m.marks_on_tools = false; m.marks_on_turns = false }),
    row("llama palmyra", ALL, BEDROCK, |m| m.content_after_results = false),
    row("palmyra", ALL, BEDROCK, |m| m.error_flag = false),
    row(MISTRAL, ALL, BEDROCK, |m| { m.content_after_results = false; m.media_in_results = false }),
    row(MISTRAL_3, ALL, BEDROCK, |m| { m.content_after_results = true; m.leading_assistant = true; m.structured_output = true }),
    row("qwen glm kimi", ALL, BEDROCK, |m| m.leading_assistant = true),
    row("qwen kimi gpt", ALL, BEDROCK, |m| m.media_in_results = false),
    row("qwen3 glm-5 voxtral kimi-k2-thinking", ALL, BEDROCK, |m| m.structured_output = true),
];

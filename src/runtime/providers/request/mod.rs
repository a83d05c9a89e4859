//! Builds request bodies.
//!
//! Shared passes, which [`AdaptedRequest::new`] runs in order, adapt a copy of the request to the target's rules. A
//! pass repairs a violation with a warning, or fails and names the message. The API's module then writes JSON.
//!
//! | a new rule about | goes in |
//! |---|---|
//! | tool definitions | `tools` |
//! | which tool the model must call, and tools that change in a conversation | `tool_choice`, `tool_changes` |
//! | typed output | `output` |
//! | the ids, names and arguments of tool calls | `calls`, `names` |
//! | media in tool results | `result_media` |
//! | cache breakpoints | `cache_marks` |
//! | which parts are accepted, and which of their fields | `parts`, `fields` |
//! | merging and ordering messages | `turns` |
//! | signed thinking | `thinking` |
//! | model parameters and headers, which are merged in last | `parameters` |
//! | one API's JSON, or a limit of that API alone | `anthropic`, `bedrock`, `chat`, `gemini`, `responses` |
//! | JSON that several APIs share | `openai`, `write` |
//! | a request whose body a framework writes | `framework` |
//!
//! A rule that depends on the model, and not only on the API, reads the target's [`ModelProfile`].

mod anthropic;
mod bedrock;
mod cache_marks;
mod calls;
mod chat;
mod fields;
mod framework;
mod gemini;
mod names;
mod openai;
mod output;
mod parameters;
mod parts;
mod responses;
mod result_media;
#[cfg(test)]
mod tests;
mod thinking;
mod tool_changes;
mod tool_choice;
mod tools;
mod turns;
mod write;

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

pub(crate) use self::framework::adapt_for_framework;
pub(crate) use self::names::mapped_tool_name;
use self::output::AnswerFormat;
pub(crate) use self::output::schema_in_words;
pub(crate) use self::parts::is_blank;
use self::thinking::ThinkingRemedy;
use self::tools::{AdaptedTool, ToolAdapter};
use self::turns::ApiTurn;
use super::models::{self, ModelProfile, Vendor};
use crate::plan::{Api, Model, ToolChoice};
use crate::runtime::assembly::Request;
use crate::runtime::conversation::ToolChange;
use crate::runtime::long_integers;
use crate::runtime::message::{Message, Tool};
use crate::runtime::wording::quoted;

/// An assembled prompt, with its `block` parts already rendered.
pub(crate) struct RequestInput<'a> {
    pub model: &'a Model,
    pub messages: &'a [Message],
    /// The tools that the request starts with.
    pub tools: &'a [Tool],
    /// The changes to those tools in the course of the messages.
    pub tool_changes: &'a [ToolChange],
    pub tool_choice: Option<&'a ToolChoice>,
    /// The schema of the answer.
    pub output: Option<&'a Value>,
    /// Whether later requests repeat this prefix, whose bytes then must not depend on where the cache marks are.
    pub is_repeated: bool,
    /// Whether any thinking in the messages may have been signed under another prefix.
    pub has_stale_thinking: bool,
    /// The edits that Claude's API is asked to make.
    pub context_management: Option<&'a Value>,
}

pub(crate) fn build_body(api: Api, request: &RequestInput) -> Result<Request, String> {
    let mut warnings = Vec::new();
    let model = parameters::model_for(api, request.model, &mut warnings);
    let mut target = Target::new(api, &model, warnings)?;
    target.profile.structured_output &= target.profile.combines_tools || request.tools.is_empty();
    let remedy = thinking::remedy(&mut target, request);
    let (adapted, offer) = AdaptedRequest::new(&mut target, request, remedy)?;
    let mut body = match api {
        Api::Anthropic => anthropic::body(&mut target, adapted),
        Api::OpenaiChat => chat::body(&mut target, adapted),
        Api::OpenaiResponses => responses::body(&mut target, adapted),
        Api::Gemini => gemini::body(&mut target, adapted),
        Api::Bedrock => bedrock::body(&mut target, adapted),
    }?;
    parameters::merge(&target, &mut body)?;
    tool_choice::write(&target, request.tool_choice, &offer, &mut body)?;
    parameters::check(&target, &body)?;
    thinking::delegate_all(&mut target, request, remedy, &mut body);
    if remedy != ThinkingRemedy::None && !request.is_repeated {
        let predicate = "is asked to drop signed thinking if what comes before it has changed; a conversation state keeps it";
        target.warn_at("history", predicate);
    }
    Ok(Request {
        headers: parameters::headers(&target, &body),
        long_integers: long_integers::take_markers(&mut body),
        body,
        warnings: target.warnings,
        tool_names: target.tool_names,
    })
}

/// A request that satisfies the target's rules, ready to be written as JSON.
struct AdaptedRequest {
    /// The system messages that come before all others.
    system: Vec<ApiTurn>,
    turns: Vec<ApiTurn>,
    tools: Vec<AdaptedTool>,
    format: Option<AnswerFormat>,
}

impl AdaptedRequest {
    fn new(
        target: &mut Target,
        request: &RequestInput,
        remedy: ThinkingRemedy,
    ) -> Result<(Self, tool_changes::ToolsOnOffer), String> {
        let mut adapter = ToolAdapter::new(target, request.tools);
        let mut messages = request.messages.to_vec();
        let format = request.output.and_then(|schema| output::adapt(target, schema, &mut adapter.allowance));
        let mut tools = adapter.adapt_all(target, request.tools)?;
        let (changes, offer) = tool_changes::adapt(target, &mut adapter, &tools, request.tool_changes)?;
        if remedy == ThinkingRemedy::Remove {
            messages.iter_mut().for_each(Message::drop_thinking);
        }
        framework::results_to_text(&mut messages);
        calls::adapt(target, &mut messages)?;
        result_media::adapt(target, &mut messages);
        turns::demote_later_system(target, &mut messages);
        if request.is_repeated {
            cache_marks::force_list_form(target, &mut messages);
        }
        cache_marks::adapt(target, &mut tools, &mut messages)?;
        parts::adapt(target, &mut messages)?;
        let (mut system, mut turns) = turns::adapt(target, messages)?;
        tool_changes::insert(target, changes, &mut turns);
        let in_words = request.output.and_then(|schema| output::instruction(target, schema, format.as_ref()));
        system.extend(in_words.map(|message| ApiTurn { index: 0, message }));
        Ok((AdaptedRequest { system, turns, tools, format }, offer))
    }
}

/// The API and model that a request is for, and the warnings about repairs made for them.
struct Target<'a> {
    api: Api,
    id: &'a str,
    model: &'a Model,
    profile: ModelProfile,
    /// The own name of each tool that is sent under another, by that other name.
    tool_names: BTreeMap<String, String>,
    warnings: Vec<String>,
    warned_causes: HashSet<String>,
}

impl<'a> Target<'a> {
    fn new(api: Api, model: &'a Model, warnings: Vec<String>) -> Result<Self, String> {
        Ok(Target {
            api,
            id: models::id(model)?,
            model,
            profile: ModelProfile::on(api, model),
            tool_names: BTreeMap::new(),
            warnings,
            warned_causes: HashSet::new(),
        })
    }

    /// Whether Anthropic's rules for models apply, as they do to Claude on Bedrock too.
    fn is_claude(&self) -> bool {
        self.api == Api::Anthropic || self.api == Api::Bedrock && self.profile.vendor == Vendor::Claude
    }

    /// Whether this is Chat as servers other than OpenAI's speak it.
    fn is_compatible_chat(&self) -> bool {
        self.api == Api::OpenaiChat && self.profile.vendor != Vendor::OpenAi
    }

    /// The model's id for a message, with the way to say more of a model that is not known.
    fn model_name(&self) -> String {
        let hint = if self.profile.vendor == Vendor::Unknown { " (unknown; see `like=`)" } else { "" };
        format!("{}{hint}", quoted(self.id))
    }

    /// A sentence with the API as its subject, as in "`gemini` takes no …".
    fn sentence(&self, predicate: &str) -> String {
        format!("`{}` {predicate}", self.api.name())
    }

    fn error(&self, index: usize, predicate: &str) -> String {
        format!("messages[{index}]: {}", self.sentence(predicate))
    }

    fn warn(&mut self, index: usize, predicate: &str) {
        self.warn_at(&format!("messages[{index}]"), predicate);
    }

    /// Warns once for each cause, at its first location, however long the history is.
    fn warn_at(&mut self, location: &str, predicate: &str) {
        if self.warned_causes.insert(predicate.into()) {
            self.warn_always(location, predicate);
        }
    }

    fn warn_always(&mut self, location: &str, predicate: &str) {
        self.warnings.push(format!("{location}: {}", self.sentence(predicate)));
    }
}

//! Builds request bodies.
//!
//! Shared passes, which [`AdaptedRequest::new`] runs in order, adapt a copy of the request to the target's rules. A
//! pass repairs a violation with a warning, or fails and names the message. The API's module then writes JSON.
//!
//! | a new rule about | goes in |
//! |---|---|
//! | tool definitions and typed output | `tools` |
//! | the ids, names and arguments of tool calls | `calls` |
//! | cache breakpoints | `cache_marks` |
//! | which parts and fields are accepted | `parts` |
//! | merging and ordering messages | `turns` |
//! | signed thinking | `thinking` |
//! | model parameters and headers, which are merged in last | `parameters` |
//! | one API's JSON, or a limit of that API alone | `anthropic`, `bedrock`, `chat`, `gemini`, `responses` |
//! | JSON that several APIs share | `openai`, `write` |
//!
//! A rule that depends on the model, and not only on the API, calls a predicate in [`models`].

mod anthropic;
mod bedrock;
mod cache_marks;
mod calls;
mod chat;
mod gemini;
mod openai;
mod parameters;
mod parts;
mod responses;
#[cfg(test)]
mod tests;
mod thinking;
mod tools;
mod turns;
mod write;

use std::collections::HashSet;

use serde_json::Value;

pub(crate) use self::parts::is_blank;
use self::thinking::ThinkingRemedy;
pub(crate) use self::tools::schema_in_words;
use self::tools::{AdaptedTool, AnswerFormat};
use self::turns::ApiTurn;
use super::models;
use crate::plan::{Api, Model};
use crate::runtime::assembly::Request;
use crate::runtime::message::{Message, Tool};

/// An assembled prompt, with its `block` parts already rendered.
pub(crate) struct RequestInput<'a> {
    pub model: &'a Model,
    pub messages: &'a [Message],
    pub tools: &'a [Tool],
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
    let id = models::id(&model)?;
    let mut target = Target { api, id, model: &model, warnings, warned_causes: HashSet::new() };
    let remedy = thinking::remedy(&target, request);
    let adapted = AdaptedRequest::new(&mut target, request, remedy)?;
    let mut body = match api {
        Api::Anthropic => anthropic::body(&mut target, adapted),
        Api::OpenaiChat => chat::body(&mut target, adapted),
        Api::OpenaiResponses => responses::body(&mut target, adapted),
        Api::Gemini => gemini::body(&mut target, adapted),
        Api::Bedrock => bedrock::body(&mut target, adapted),
    }?;
    parameters::merge(&target, &mut body)?;
    if remedy == ThinkingRemedy::Delegate {
        thinking::delegate(api, &mut body);
    }
    if let Some(edits) = request.context_management {
        thinking::delegate_clearing(&mut target, edits, &mut body);
    }
    if remedy != ThinkingRemedy::None && !request.is_repeated {
        let predicate = "is asked to drop signed thinking if what comes before it has changed; a conversation state keeps it";
        target.warn_at("history", predicate);
    }
    Ok(Request { headers: parameters::headers(&target, &body), body, warnings: target.warnings })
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
    fn new(target: &mut Target, request: &RequestInput, remedy: ThinkingRemedy) -> Result<Self, String> {
        let mut tools = tools::adapt_tools(target, request.tools)?;
        let mut format = request.output.map(|output| tools::adapt_output(target, output));
        let mut messages = request.messages.to_vec();
        if remedy == ThinkingRemedy::Remove {
            messages.iter_mut().for_each(Message::drop_thinking);
        }
        calls::adapt(target, &mut messages)?;
        if request.is_repeated {
            turns::demote_system_updates(target, &mut messages);
            cache_marks::force_list_form(target, &mut messages);
        }
        cache_marks::adapt(target, &mut tools, &mut messages)?;
        parts::adapt(target, &mut messages)?;
        let (mut system, turns) = turns::adapt(target, messages)?;
        let unenforced = format.take_if(|format| !format.strict && !target.api.is_openai());
        system.extend(unenforced.map(|format| ApiTurn { index: 0, message: format.into_instruction() }));
        Ok(AdaptedRequest { system, turns, tools, format })
    }
}

/// The API and model that a request is for, and the warnings about repairs made for them.
struct Target<'a> {
    api: Api,
    id: &'a str,
    model: &'a Model,
    warnings: Vec<String>,
    warned_causes: HashSet<String>,
}

impl Target<'_> {
    /// Whether Anthropic's rules for models apply, as they do to Claude on Bedrock too.
    fn is_claude(&self) -> bool {
        self.api == Api::Anthropic || self.api == Api::Bedrock && models::is_claude(self.id)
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

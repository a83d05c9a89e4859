//! Builds request bodies.
//!
//! A copy of the messages passes through steps that fit it to the provider's rules, each of which warns or
//! fails by name. What is left for a provider's own file is spelling.

mod anthropic;
mod bedrock;
mod calls;
mod chat;
mod gemini;
mod marks;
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

use self::thinking::Remedy;
use self::tools::{Format, Offer};
use self::turns::Turn;
use super::models;
use crate::plan::{Api, Model};
use crate::runtime::message::{Message, Tool};

/// An assembled prompt, with its `block` parts already rendered.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Request<'a> {
    pub model: &'a Model,
    pub messages: &'a [Message],
    pub tools: &'a [Tool],
    /// The schema of the answer.
    pub output: Option<&'a Value>,
    /// Whether later requests will repeat it, so that its bytes must not depend on where its marks are.
    pub is_repeated: bool,
    /// Whether any signed thinking in it may have been made under another prefix.
    pub has_stale_thinking: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Body {
    pub json: Value,
    /// Those that the provider requires and those that the model declares, in lower case. Never the key.
    pub headers: Vec<(String, String)>,
    pub warnings: Vec<String>,
}

pub(crate) fn body(api: Api, request: &Request) -> Result<Body, String> {
    let mut warnings = Warnings::default();
    let model = parameters::model_for(api, request.model, &mut warnings);
    let mut target = Target { api, id: models::id(&model)?, model: &model, warnings };
    let remedy = thinking::remedy(&target, request);
    let draft = Draft::new(&mut target, request, remedy)?;
    let mut json = match api {
        Api::Anthropic => anthropic::body(&mut target, draft),
        Api::OpenaiChat => chat::body(&mut target, draft),
        Api::OpenaiResponses => responses::body(&mut target, draft),
        Api::Gemini => gemini::body(&mut target, draft),
        Api::Bedrock => bedrock::body(&mut target, draft),
    }?;
    parameters::merge(&target, &mut json)?;
    if remedy == Remedy::Delegate {
        thinking::delegate(api, &mut json);
    }
    if remedy != Remedy::None && !request.is_repeated {
        let predicate = "is asked to drop signed thinking if what comes before it has changed; a conversation state keeps it";
        target.warn_at("history", predicate);
    }
    Ok(Body { headers: parameters::headers(&target, &json), json, warnings: target.warnings.list })
}

/// A request that keeps its provider's rules, ready to be spelled.
struct Draft {
    /// The system messages that come before all others.
    system: Vec<Turn>,
    turns: Vec<Turn>,
    tools: Vec<Offer>,
    format: Option<Format>,
}

impl Draft {
    fn new(target: &mut Target, request: &Request, remedy: Remedy) -> Result<Draft, String> {
        let mut tools = tools::offers(target, request.tools)?;
        let mut format = request.output.map(|output| tools::format(target, output));
        let mut messages = request.messages.to_vec();
        if remedy == Remedy::Remove {
            messages.iter_mut().for_each(Message::drop_thinking);
        }
        calls::fit(target, &mut messages)?;
        if request.is_repeated {
            turns::demote_updates(target, &mut messages);
            marks::leave_room(target, &mut messages);
        }
        marks::fit(target, &mut tools, &mut messages)?;
        parts::fit(target, &mut messages)?;
        let (mut system, turns) = turns::fit(target, messages)?;
        let unenforced = format.take_if(|format| !format.strict && !target.api.is_openai());
        system.extend(unenforced.map(|format| Turn { index: 0, message: format.into_instruction() }));
        Ok(Draft { system, turns, tools, format })
    }
}

/// Who the request is for, and what has had to change for them.
struct Target<'a> {
    api: Api,
    id: &'a str,
    model: &'a Model,
    warnings: Warnings,
}

impl Target<'_> {
    /// Anthropic's rules hold for Claude on Bedrock too.
    fn is_claude(&self) -> bool {
        self.api == Api::Anthropic || self.api == Api::Bedrock && models::is_claude(self.id)
    }

    /// Words a limit of the provider, as in "`gemini` takes no …".
    fn says(&self, predicate: &str) -> String {
        format!("`{}` {predicate}", self.api.name())
    }

    fn error(&self, index: usize, predicate: &str) -> String {
        format!("messages[{index}]: {}", self.says(predicate))
    }

    fn warn(&mut self, index: usize, predicate: &str) {
        self.warn_at(&format!("messages[{index}]"), predicate);
    }

    fn warn_at(&mut self, place: &str, predicate: &str) {
        self.warnings.add(place, self.says(predicate));
    }
}

/// One warning for each cause, at its first place, however long the history.
#[derive(Default)]
struct Warnings {
    list: Vec<String>,
    causes: HashSet<String>,
}

impl Warnings {
    fn add(&mut self, place: &str, cause: String) {
        if !self.causes.contains(&cause) {
            self.list.push(format!("{place}: {cause}"));
            self.causes.insert(cause);
        }
    }
}

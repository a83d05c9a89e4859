//! Judges a model's call of a tool: `allow`, `ask` or `deny`.
//!
//! [`ReviewContext::judge`] has the rules. `arguments.rs` reads the call, `schema.rs` checks it against the tool,
//! `vouching.rs` looks for its values in trusted text, and `reason.rs` words the outcome.
//!
//! Invariant: a review reads no untrusted text. It knows only whether the conversation has held any.

mod arguments;
mod reason;
mod schema;
mod vouching;
mod whole;

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::plan::{Effect, Level, Plan, ToolPolicy};
use crate::runtime::assembly::Assembly;
use crate::runtime::conversation::Exposure;
use crate::runtime::limits::CHOSEN_VALUES;
use crate::runtime::message::{Tool, ToolOrigin};
use crate::runtime::providers::mapped_tool_name;
use reason::{Doubt, Finding, UnvouchedValue};
pub(crate) use vouching::{VouchingHistory, VouchingPart, VouchingText};

/// Whether a call may run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Run it.
    Allow,
    /// Run it only if a person approves.
    Ask,
    /// Do not run it. Give the model the reason as a failed result.
    Deny,
}

impl Verdict {
    /// The name used in JSON, such as `ask`.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// The judgement of one call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
#[must_use]
pub struct Review {
    /// Whether the call may run.
    pub verdict: Verdict,
    /// One sentence: for the person who is asked, or for the model whose call is denied.
    pub reason: String,
}

impl Assembly {
    /// Judges a call that the model made in answer to this assembly.
    ///
    /// `arguments` is as in a [`ToolCall`](crate::ToolCall): an object, the JSON text that the model wrote, or null for
    /// none. Anything else is denied.
    pub fn review(&self, name: &str, arguments: &Json) -> Review {
        let named = self.tools.iter().find(|tool| tool.name == name);
        let mapped = || self.tools.iter().find(|tool| mapped_tool_name(&tool.name) == name);
        match named.or_else(mapped) {
            Some(tool) => self.review_context.judge(tool, arguments).review(&tool.name),
            None => Finding::NotOffered.review(name),
        }
    }

    /// Whether any tool of the project states its `effect`. Until one does, a review asks about nearly every call.
    pub fn declares_effects(&self) -> bool {
        self.review_context.rules.declares_effects
    }
}

/// The part of a plan that reviews read. An assembly shares it, and may outlive the plan.
#[derive(Default)]
pub(crate) struct ReviewRules {
    pub tools: BTreeMap<String, ToolPolicy>,
    pub untrusted: Level,
    /// Text below this level can vouch for nothing, and is not kept.
    pub lowest_chooser: Option<Level>,
    declares_effects: bool,
    levels: Vec<String>,
}

impl ReviewRules {
    pub fn new(plan: &Plan) -> ReviewRules {
        ReviewRules {
            tools: plan.flow.tools.clone(),
            untrusted: plan.level_named("untrusted"),
            lowest_chooser: plan.flow.lowest_chooser(),
            declares_effects: plan.flow.declares_effects(),
            levels: plan.levels.clone(),
        }
    }
}

/// All that a review knows of an assembly, beside its tools.
#[derive(Clone, Default)]
pub(crate) struct ReviewContext {
    rules: Arc<ReviewRules>,
    pub exposure: Exposure,
    /// The tools from lists that have a hint or share a policy's name, each with its hint.
    pub listed: BTreeMap<String, Option<Effect>>,
    pub texts: Vec<Arc<VouchingText>>,
    pub histories: Vec<VouchingHistory>,
}

impl ReviewContext {
    pub fn new(rules: Arc<ReviewRules>, exposure: Exposure) -> ReviewContext {
        ReviewContext { rules, exposure, listed: BTreeMap::new(), texts: Vec::new(), histories: Vec::new() }
    }

    /// A tool from a list gets no policy that was written for the project's own tool of that name.
    pub fn policy(&self, tool: &str) -> Option<&ToolPolicy> {
        self.rules.tools.get(tool).filter(|policy| !policy.is_defined || !self.listed.contains_key(tool))
    }

    fn judge<'c>(&'c self, tool: &Tool, arguments: &Json) -> Finding<'c> {
        let policy = self.policy(&tool.name);
        let arguments = match arguments::parse(arguments) {
            Ok(arguments) => arguments,
            Err(cause) => return Finding::Malformed(cause),
        };
        let mut schemas = tool.schema.iter().chain(policy.and_then(|policy| policy.expected.as_ref()));
        if let Err(cause) = schemas.try_for_each(|schema| schema::check(schema, &arguments)) {
            return Finding::Malformed(cause);
        }
        let hint = self.listed.get(&tool.name).copied().flatten();
        let effect = policy.and_then(|policy| policy.effect).or(hint);
        if effect == Some(Effect::Reads) {
            return Finding::OnlyReads;
        }
        if self.exposure == Exposure::Clean {
            return Finding::Clean;
        }
        let doubt = match policy.filter(|policy| !policy.chosen_by.is_empty()) {
            Some(policy) => self.doubt_about_values(tool, policy, &arguments),
            None => Some(Doubt::Acts(effect)),
        };
        doubt.map_or(Finding::Vouched, |doubt| Finding::Doubtful(doubt, &self.exposure))
    }

    /// None if the call has a `chosen-by` value, and trusted text vouches for each.
    fn doubt_about_values<'c>(
        &'c self,
        tool: &Tool,
        policy: &'c ToolPolicy,
        arguments: &Json,
    ) -> Option<Doubt<'c>> {
        // A misspelt name would leave the real param unchecked. A declared param is absent only by its `when`.
        let is_foreign = policy.expected.is_some() && tool.origin != ToolOrigin::Params;
        let properties = tool.schema.as_ref().and_then(|schema| schema.get("properties"));
        let is_unknown = |param: &&String| properties.is_some_and(|known| known.get(param).is_none());
        if let Some(param) = policy.chosen_by.keys().find(is_unknown).filter(|_| is_foreign) {
            return Some(Doubt::UnknownParam(param));
        }
        // An open schema lets the model add an argument such as `cc`, which a tool may pass on.
        let is_unnamed = |name: &&String| {
            !policy.chosen_by.contains_key(*name) && properties.and_then(|known| known.get(name)).is_none()
        };
        if let Some(name) = arguments.as_object().and_then(|given| given.keys().find(is_unnamed)) {
            return Some(Doubt::UnknownArgument(name.clone()));
        }
        let chosen = policy.chosen_by.iter().flat_map(|(param, level)| {
            arguments::values(arguments.get(param)).map(move |value| (param, *level, value))
        });
        let chosen: Vec<_> = chosen.take(CHOSEN_VALUES + 1).collect();
        match chosen.len() {
            0 => return Some(Doubt::NoValue(policy.chosen_by.keys().map(String::as_str).collect())),
            count if count > CHOSEN_VALUES => return Some(Doubt::TooManyValues),
            _ => {}
        }
        let unvouched = chosen.into_iter().filter(|(_, level, value)| !self.vouches_for(value, *level));
        let unvouched = unvouched.map(|(param, level, value)| {
            let level = self.rules.levels.get(level.0).map_or("", String::as_str);
            UnvouchedValue { param, level, value: value.clone() }
        });
        Some(unvouched.collect::<Vec<_>>()).filter(|values| !values.is_empty()).map(Doubt::Unvouched)
    }

    fn vouches_for(&self, value: &Json, level: Level) -> bool {
        let Some(text) = arguments::as_written(value) else { return false };
        let Some(sought) = whole::SoughtValue::new(&text) else { return false };
        self.texts.iter().any(|text| text.vouches_for(&sought, level))
            || self.histories.iter().any(|history| history.vouches_for(&sought, level))
    }
}

/// Shows no text, as it may be private.
impl std::fmt::Debug for ReviewContext {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ReviewContext").field("exposure", &self.exposure).finish_non_exhaustive()
    }
}

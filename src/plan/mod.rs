//! The typed assembly plan: the contract between the compiler and the runtime.
//!
//! A plan is plain data. It holds no position in a file, no absolute path and no secret, and its maps
//! are sorted, so the same declarations always give the same bytes.

// The compiler and the engine use items that the pure runtime does not.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod builtin;
mod escaping;
mod expression;
mod file;
mod flow;
mod format1;
mod history;
mod json_schema;
pub(crate) mod limits;
mod model;
mod prompt;
mod source;
mod template;
mod tool;
mod types;
mod validate;

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use builtin::Builtin;
pub(crate) use escaping::*;
pub(crate) use expression::*;
#[cfg(all(test, feature = "compiler"))]
pub(crate) use file::PlanFile;
pub(crate) use file::{hash_of, without_bom};
pub(crate) use flow::*;
pub(crate) use history::*;
pub(crate) use json_schema::{SchemaWriter, json_schema};
pub use model::Api;
pub(crate) use model::{Ability, Model, Price, SecretHeader, StaleThinking};
pub(crate) use prompt::*;
pub(crate) use source::*;
pub(crate) use template::*;
pub use tool::ToolChoice;
pub(crate) use tool::{ProviderFields, Tool, ToolOptions, ToolParam, ToolsFrom, is_tool_name};
pub(crate) use types::*;

/// The name of the highest trust level, [`Level::AUTHOR`], which is for the project's own text.
#[cfg(feature = "compiler")]
pub(crate) const AUTHOR_LEVEL: &str = "author";
/// The trust levels that every project can give to a value, highest first. Above them is the author's.
pub(crate) const BUILT_IN_LEVELS: [&str; 4] = ["operator", "user", "model", "untrusted"];
/// The name under which templates read the run's clock.
pub(crate) const NOW: &str = "now";
/// The same in a project that has an input named `now`. No author can write it.
pub(crate) const HIDDEN_NOW: &str = "(now)";
/// The name under which templates read the tools on offer, and under which the host supplies its own tools.
pub(crate) const TOOLS: &str = "tools";

/// The name under which templates read which of the declared models a request is for.
pub(crate) const MODEL: &str = "model";

/// A compiled project.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Plan {
    /// The names of the trust levels, highest first.
    pub levels: Vec<String>,
    pub types: Types,
    pub consts: BTreeMap<String, Const>,
    pub inputs: BTreeMap<String, Input>,
    /// The environment variable of each secret, by the secret's name.
    pub secrets: BTreeMap<String, String>,
    pub sources: BTreeMap<String, Source>,
    pub models: BTreeMap<String, Model>,
    pub prompts: BTreeMap<String, Prompt>,
    pub delimiters: Delimiters,
    /// The parts of all prompts. A node refers only to earlier nodes.
    pub nodes: Vec<Node>,
    pub templates: Vec<Template>,
    /// Absent in a plan that was built in format 1.
    #[serde(default, skip_serializing_if = "is_default")]
    pub checks: Option<Checks>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub flow: ToolFlow,
}

/// The strictness settings of the compilation. The runtime ignores them, but a diff of two plans reports them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Checks {
    /// The trust levels whose text must be printed inside a frame.
    pub framed_levels: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub allowances: BTreeSet<Allowance>,
}

/// A warning that is switched off for one declaration.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Allowance {
    pub code: String,
    /// The declaration, such as "block `clock`".
    pub place: String,
    pub reason: String,
}

/// A trust level, as an index into the plan's `levels`. A greater index is less trusted.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub(crate) struct Level(pub usize);

impl Level {
    pub const AUTHOR: Level = Level(0);
    pub const OPERATOR: Level = Level(1);

    pub fn is_guarded(self) -> bool {
        self > Level::OPERATOR
    }
}

/// A value written in the project.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Const {
    #[serde(rename = "type")]
    pub ty: Type,
    pub value: serde_json::Value,
}

/// A value that the caller gives with each request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Input {
    #[serde(rename = "type")]
    pub ty: Type,
    pub level: Level,
    #[serde(default, skip_serializing_if = "is_default")]
    pub default: Option<serde_json::Value>,
}

impl Input {
    pub fn is_required(&self) -> bool {
        self.default.is_none() && !self.ty.is_optional()
    }
}

impl Plan {
    /// Whether a template that reads `name` reads the run's clock.
    pub fn is_clock(&self, name: &str) -> bool {
        name == HIDDEN_NOW || name == NOW && !self.inputs.contains_key(NOW)
    }

    /// Whether `name` stands for the tools on offer, or in data for the host's tools.
    pub fn is_tool_list(&self, name: &str) -> bool {
        name == TOOLS && !self.inputs.contains_key(TOOLS)
    }

    /// Whether a template that reads `name` reads the name of the request's model.
    pub fn is_model_name(&self, name: &str) -> bool {
        name == MODEL
            && !self.inputs.contains_key(MODEL)
            && !self.sources.contains_key(MODEL)
            && !self.consts.contains_key(MODEL)
    }

    pub fn declares_tool(&self, name: &str) -> bool {
        self.nodes.iter().any(|node| matches!(node, Node::Tool(tool) if tool.name == name))
    }

    pub fn level_name(&self, level: Level) -> &str {
        self.levels.get(level.0).map_or("untrusted", String::as_str)
    }

    /// A level that the plan no longer has counts as the lowest.
    pub fn level_named(&self, name: &str) -> Level {
        let lowest = self.levels.len().saturating_sub(1);
        Level(self.levels.iter().position(|level| level == name).unwrap_or(lowest))
    }

    /// The environment variable that holds a model's API key. The provider's default is never sent to a `base-url`.
    pub fn key_variable(&self, model: &Model) -> Option<&str> {
        match &model.key {
            Some(secret) => self.secrets.get(secret).map(String::as_str),
            None => model.api.filter(|_| model.base_url.is_none()).map(Api::key_variable),
        }
    }

    /// The environment variables that hold credentials: the secrets, the models' keys and promptplan's own.
    pub fn secret_variables(&self) -> impl Iterator<Item = &str> {
        let keys = self.models.values().filter_map(|model| Some(model.api?.key_variable()));
        let built_in = keys
            .chain(["PROMPTPLAN_CACHE", "PROMPTPLAN_SIGNING_KEY", "PROMPTPLAN_TOKEN"])
            .map(|name| name as &str);
        self.secrets.values().map(String::as_str).chain(built_in)
    }

    /// The name of the prompt that summarizes a history of `prompt`.
    pub fn summarizer_of(&self, prompt: &Prompt) -> Option<&str> {
        self.nodes_of(prompt).into_iter().find_map(|node| match node {
            Node::History(history) => history.rules.summarize.as_deref(),
            _ => None,
        })
    }

    /// All the nodes of a prompt, each once, the last first.
    pub fn nodes_of(&self, prompt: &Prompt) -> Vec<&Node> {
        let mut pending = prompt.items.clone();
        let mut seen = std::collections::HashSet::new();
        let mut nodes = Vec::new();
        while let Some(id) = pending.pop() {
            if let Some(node) = self.nodes.get(id.0).filter(|_| seen.insert(id)) {
                nodes.push(node);
                pending.extend(node.children());
            }
        }
        nodes
    }

    pub fn templates_of(&self, prompt: &Prompt) -> Vec<TemplateId> {
        self.nodes_of(prompt).into_iter().flat_map(Node::templates).collect()
    }

    /// The last first.
    pub fn histories_of(&self, prompt: &Prompt) -> Vec<&History> {
        self.nodes_of(prompt).into_iter().filter_map(Node::as_history).collect()
    }

    /// The events that invalidate sources, repeated for each source that names them.
    pub fn events(&self) -> impl Iterator<Item = &str> {
        self.sources.values().flat_map(|source| &source.policy.invalidate_on).map(String::as_str)
    }

    /// The transitive dependencies of `names`, themselves included. The dependencies of a `given` source are skipped.
    pub fn reach<'a>(
        &'a self,
        names: impl IntoIterator<Item = &'a String>,
        given: impl Fn(&str) -> bool,
    ) -> BTreeSet<&'a str> {
        let mut reached = BTreeSet::new();
        let mut pending: Vec<_> = names.into_iter().collect();
        while let Some(name) = pending.pop() {
            if reached.insert(name.as_str())
                && let Some(source) = self.sources.get(name).filter(|_| !given(name))
            {
                pending.extend(&source.reads);
            }
        }
        reached
    }
}

/// Walks a tree in pre-order without recursion. Yields each node with its depth below `root`.
fn preorder<'a, T>(root: &'a T, children: fn(&'a T) -> Vec<&'a T>) -> impl Iterator<Item = (usize, &'a T)> {
    let mut pending = vec![(0, root)];
    std::iter::from_fn(move || {
        let (depth, node) = pending.pop()?;
        pending.extend(children(node).into_iter().rev().map(|child| (depth + 1, child)));
        Some((depth, node))
    })
}

/// Keeps default values out of the file, so that adding a field does not change the bytes of older plans.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The serialised name of a unit variant.
pub(crate) fn serde_name(variant: &impl Serialize) -> String {
    match serde_json::to_value(variant) {
        Ok(serde_json::Value::String(name)) => name,
        other => format!("{other:?}"),
    }
}

/// The unit variant that is serialised as `name`.
pub(crate) fn from_serde_name<T: serde::de::DeserializeOwned>(name: &str) -> Option<T> {
    T::deserialize(serde::de::value::StrDeserializer::<serde_json::Error>::new(name)).ok()
}

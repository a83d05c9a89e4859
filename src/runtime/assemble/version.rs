//! The version of a prompt: a hash of the authored text and settings that an assembly used.
//!
//! It covers all that the prompt can hold, so that data which turns blocks on and off leaves it alone. The exception is
//! a rollout, a node whose `when` uses `bucket`: it counts only while it is on, so each arm has a version of its own.
//!
//! Invariant: nothing is hashed that an edit elsewhere in the project can change, such as the number of a node, of a
//! template or of a trust level.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use foldhash::HashMap;
use serde_json::{Value as Json, json};

use crate::plan::{
    self, Builtin, Driver, EscapePolicy, Expression, Frame, History, Model, Node, NodeId, Piece, Plan,
    Prompt, Section, Template, TemplateId, Type, hash_of, json_schema,
};

/// The length of a version in hex digits.
const DIGITS: usize = 12;

/// The hashes from which a plan's versions are made. Each is computed when it is first needed.
pub(super) struct Versions {
    /// By node, whether it is a rollout.
    is_rollout: Vec<bool>,
    prompts: HashMap<String, OnceLock<PromptHashes>>,
    models: HashMap<String, String>,
}

struct PromptHashes {
    /// The hash of the prompt with every rollout off.
    base: String,
    nodes: HashMap<NodeId, String>,
}

fn condition(node: &Node) -> Option<TemplateId> {
    match node {
        Node::Section(section) => section.when,
        Node::Tool(tool) => tool.when,
        Node::History(history) => history.when,
        _ => None,
    }
}

fn calls_bucket(template: &Template) -> bool {
    template.walk().any(|(_, part)| matches!(part, Expression::Call(Builtin::Bucket, _)))
}

/// Hashes what decides a model's answer, and not how the model is reached or priced.
fn model_hash(model: &Model) -> String {
    hash_of(&(model.api, &model.id, model.max_output_tokens, &model.parameters, &model.like))
}

impl Versions {
    pub fn new(plan: &Plan) -> Versions {
        let template = |id: TemplateId| plan.templates.get(id.0);
        let is_arm = |name: &str| {
            let driver = plan.sources.get(name).map(|source| &source.driver);
            matches!(driver, Some(Driver::Value(value)) if template(*value).is_some_and(calls_bucket))
        };
        let has_arms = plan.sources.keys().any(|name| is_arm(name));
        let is_rollout = |node| {
            condition(node).and_then(template).is_some_and(|when| {
                calls_bucket(when) || has_arms && plan.reach(&when.reads, |_| false).into_iter().any(is_arm)
            })
        };
        Versions {
            is_rollout: plan.nodes.iter().map(is_rollout).collect(),
            prompts: plan.prompts.keys().map(|name| (name.clone(), OnceLock::new())).collect(),
            models: plan.models.iter().map(|(name, model)| (name.clone(), model_hash(model))).collect(),
        }
    }

    pub fn is_rollout(&self, node: NodeId) -> bool {
        self.is_rollout.get(node.0) == Some(&true)
    }

    /// The version of an assembly of `prompt` for `model`, in which `rollouts` were on.
    pub fn of(&self, plan: &Plan, prompt: &str, model: Option<&str>, rollouts: &[NodeId]) -> String {
        let Some((hashes, declared)) = self.prompts.get(prompt).zip(plan.prompts.get(prompt)) else {
            return String::new();
        };
        let hashes = hashes.get_or_init(|| PromptHasher::new(plan, self).hash(declared));
        let arms: BTreeSet<_> = rollouts.iter().filter_map(|node| hashes.nodes.get(node)).collect();
        let mut version = hash_of(&(&hashes.base, model.and_then(|name| self.models.get(name)), arms));
        version.truncate(DIGITS);
        version
    }
}

struct PromptHasher<'p> {
    plan: &'p Plan,
    versions: &'p Versions,
    nodes: HashMap<NodeId, String>,
}

impl<'p> PromptHasher<'p> {
    fn new(plan: &'p Plan, versions: &'p Versions) -> Self {
        PromptHasher { plan, versions, nodes: HashMap::default() }
    }

    fn hash(mut self, prompt: &Prompt) -> PromptHashes {
        let Prompt { items, separator, budget, output, tool_choice, .. } = prompt;
        let output = output.as_ref().map(|ty| self.schema(ty));
        let summarizer = self.plan.summarizer_of(prompt).and_then(|name| self.plan.prompts.get(name));
        let summarizer = summarizer.map(|prompt| self.items(&prompt.items));
        let base = hash_of(&(self.items(items), summarizer, separator, budget, output, tool_choice));
        PromptHashes { base, nodes: self.nodes }
    }

    /// A rollout leaves no trace among its siblings, so the users whom it leaves out keep the version that they had.
    fn items(&mut self, ids: &[NodeId]) -> Vec<String> {
        let mut hashes = Vec::new();
        for id in ids {
            if !self.nodes.contains_key(id) {
                let content =
                    self.plan.nodes.get(id.0).map(|node| self.node(node, self.versions.is_rollout(*id)));
                // A rollout's own hash says where it stands instead.
                let place = self.versions.is_rollout(*id).then(|| hashes.last());
                self.nodes.insert(*id, hash_of(&(content, place)));
            }
            hashes.extend(self.nodes.get(id).filter(|_| !self.versions.is_rollout(*id)).cloned());
        }
        hashes
    }

    /// A rollout's `when` only says who gets the node, so widening it changes no version.
    fn node(&mut self, node: &Node, is_rollout: bool) -> Json {
        let settings = match node {
            Node::Section(section) => section_settings(section),
            Node::History(history) => self.history_settings(history),
            Node::Tool(tool) => self.tool_settings(tool),
            Node::ToolsFrom(from) => json!(["tools", from.options]),
            Node::Mark(seconds) => json!(["cache", seconds]),
            Node::Otherwise(_) => json!("otherwise"),
            Node::Attach(_) => json!("attach"),
        };
        let counts = |id: &TemplateId| !is_rollout || Some(*id) != condition(node);
        let templates =
            node.templates().into_iter().filter(counts).filter_map(|id| self.plan.templates.get(id.0));
        let templates: Vec<_> = templates.map(|template| self.template(template)).collect();
        json!([settings, templates, self.items(&node.children())])
    }

    fn history_settings(&self, history: &History) -> Json {
        let by_tool = history.results_by_tool.iter().map(|(tool, policy)| (tool, escaping(policy)));
        let policies =
            (escaping(&history.user_text), escaping(&history.tool_results), Vec::from_iter(by_tool));
        json!(["history", policies, history.priority, history.step, history.rules])
    }

    fn tool_settings(&self, tool: &plan::Tool) -> Json {
        let params = tool.params.iter().map(|param| (&param.name, self.schema(&param.ty)));
        json!(["tool", tool.name, Vec::from_iter(params), tool.options, tool.provider])
    }

    fn schema(&self, ty: &Type) -> Option<Json> {
        json_schema(ty, &self.plan.types).ok()
    }

    fn template(&self, template: &Template) -> Json {
        let pieces = template.pieces.iter().map(|piece| match piece {
            Piece::Text(text) => json!(text),
            Piece::Print(print) => json!([print.form, escaping(&print.escape_policy), print.placement]),
        });
        // A const is hashed by its value, as the compiler numbers those that it makes itself.
        let mut body = json!(template.body);
        self.inline_consts(&mut body);
        let reached = self.plan.reach(&template.reads, |_| false);
        let values = reached.into_iter().filter_map(|name| self.authored_value(name));
        json!([body, Vec::from_iter(pieces), template.dialect, Vec::from_iter(values)])
    }

    fn inline_consts(&self, tree: &mut Json) {
        match tree.get("read").and_then(Json::as_str).and_then(|name| self.plan.consts.get(name)) {
            Some(constant) => *tree = json!({"const": constant.value}),
            None => match tree {
                Json::Array(items) => items.iter_mut().for_each(|item| self.inline_consts(item)),
                Json::Object(fields) => fields.values_mut().for_each(|field| self.inline_consts(field)),
                _ => {}
            },
        }
    }

    /// The text that an author wrote for a live value: an input's default, or what a `value` or an `ask` is made from.
    fn authored_value(&self, name: &str) -> Option<Json> {
        let Some(source) = self.plan.sources.get(name) else {
            return self.plan.inputs.get(name)?.default.clone();
        };
        matches!(source.driver, Driver::Value(_) | Driver::Ask(_)).then(|| json!(source.fingerprint))
    }
}

fn section_settings(section: &Section) -> Json {
    let Section { name, kind, untrimmed, separator, limits, overflow, priority, update, .. } = section;
    let fence = section.frame.as_ref().and_then(|frame| match frame {
        Frame::Fence(language) => Some(language),
        Frame::Around { .. } => None,
    });
    json!([name, kind, fence, untrimmed, separator, limits, overflow, priority, update])
}

fn escaping(policy: &EscapePolicy) -> Json {
    json!([policy.is_guarded(), policy.rules])
}

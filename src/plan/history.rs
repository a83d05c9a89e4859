//! A `history` node, and the rules that say which of its text may go.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{EscapePolicy, Level, Limit, NodeId, TemplateId, Type, is_default};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct History {
    pub messages: TemplateId,
    #[serde(default, skip_serializing_if = "is_default")]
    pub when: Option<TemplateId>,
    pub user_text: EscapePolicy,
    pub tool_results: EscapePolicy,
    /// The policies that replace `tool_results` for some tools, by the tool's name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub results_by_tool: BTreeMap<String, EscapePolicy>,
    /// The level of the assistant's messages, which are never changed.
    pub assistant: Level,
    /// The prompt's `min-trust`, checked at run time because it depends on the messages.
    #[serde(default, skip_serializing_if = "is_default")]
    pub floor: Option<Level>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub priority: Option<i64>,
    /// The number of turns that are dropped at a time.
    pub step: usize,
    #[serde(default, skip_serializing_if = "is_default")]
    pub accepts: BTreeMap<String, AcceptedBlock>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub rules: HistoryRules,
}

impl History {
    /// The policy for the results of `tool`.
    pub fn results_of(&self, tool: &str) -> &EscapePolicy {
        self.results_by_tool.get(tool).unwrap_or(&self.tool_results)
    }

    /// The priority at which a budget cuts the history. One that may be summarized goes last, if it has none.
    pub fn cut_priority(&self) -> Option<i64> {
        self.priority.or(self.rules.summarize.as_ref().map(|_| i64::MAX))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct HistoryRules {
    #[serde(skip_serializing_if = "is_default")]
    pub clips: Vec<ClipRule>,
    #[serde(skip_serializing_if = "is_default")]
    pub clears: Vec<ClearRule>,
    /// The tools whose calls and results are never cut.
    #[serde(skip_serializing_if = "is_default")]
    pub pins: BTreeSet<String>,
    /// The prompt that asks for a summary.
    #[serde(skip_serializing_if = "is_default")]
    pub summarize: Option<String>,
}

/// Bounds each result of some tools.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ClipRule {
    /// Empty for every tool that no other rule names.
    pub tools: BTreeSet<String>,
    pub limits: Vec<Limit>,
}

/// Lets the old calls of some tools lose their results.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ClearRule {
    /// Empty for every tool that no other rule names.
    pub tools: BTreeSet<String>,
    /// The number of newest calls that stay whole.
    pub keep: usize,
    /// Whether long arguments go too.
    pub arguments: bool,
}

impl HistoryRules {
    pub fn clip_limits(&self, tool: &str) -> &[Limit] {
        self.rule_for(tool, &self.clips, |rule| &rule.tools).map_or(&[], |rule| &rule.limits)
    }

    pub fn clear_rule(&self, tool: &str) -> Option<&ClearRule> {
        self.rule_for(tool, &self.clears, |rule| &rule.tools)
    }

    /// The rule that names `tool`, or else the rule that names no tool. A pinned tool has none.
    fn rule_for<'r, R>(
        &self,
        tool: &str,
        rules: &'r [R],
        tools: fn(&R) -> &BTreeSet<String>,
    ) -> Option<&'r R> {
        let named = rules.iter().find(|rule| tools(rule).contains(tool));
        named.or(rules.iter().find(|rule| tools(rule).is_empty())).filter(|_| !self.pins.contains(tool))
    }
}

/// A block that a history's stored parts may refer to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "Accepted", deny_unknown_fields)]
pub(crate) struct AcceptedBlock {
    /// The lowest trust level of the text that the block prints.
    pub level: Level,
    /// Absent if the block reads more than its params and consts, and so can be stored only as rendered text.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node: Option<NodeId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub params: Vec<StoredParam>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct StoredParam {
    pub name: String,
    pub slot: String,
    #[serde(rename = "type")]
    pub ty: Type,
    #[serde(default, skip_serializing_if = "is_default")]
    pub default: Option<serde_json::Value>,
}

//! Tool flow: what each tool does, which text is private, and where the two meet.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Level, is_default};

/// Empty in a project that states no effect, result, `chosen-by`, `private` or `refuse-private`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ToolFlow {
    /// The tools that state anything, by name.
    #[serde(skip_serializing_if = "is_default")]
    pub tools: BTreeMap<String, ToolPolicy>,
    #[serde(skip_serializing_if = "is_default")]
    pub private: BTreeSet<PrivateValue>,
    #[serde(skip_serializing_if = "is_default")]
    pub refusers: BTreeSet<Refuser>,
    /// The compiler's findings for each prompt, which the reports show.
    #[serde(skip_serializing_if = "is_default")]
    pub prompts: BTreeMap<String, PromptFlow>,
}

impl ToolFlow {
    pub fn declares_effects(&self) -> bool {
        self.tools.values().any(|policy| policy.effect.is_some())
    }

    /// The least trusted level that any `chosen-by` accepts.
    pub fn lowest_chooser(&self) -> Option<Level> {
        self.tools.values().flat_map(|policy| policy.chosen_by.values()).max().copied()
    }
}

/// What a call of a tool does, from the least harm to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Effect {
    /// Changes nothing, and shows its arguments to no outsider.
    Reads,
    /// Changes something that no outsider sees.
    Writes,
    /// May show its arguments to an outsider.
    Sends,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ToolPolicy {
    #[serde(skip_serializing_if = "is_default")]
    pub effect: Option<Effect>,
    /// Absent for a result that states no trust, and so is untrusted.
    #[serde(skip_serializing_if = "is_default")]
    pub result_level: Option<Level>,
    #[serde(skip_serializing_if = "is_default")]
    pub is_result_private: bool,
    /// By param, the least trusted level whose text can vouch for a value.
    #[serde(skip_serializing_if = "is_default")]
    pub chosen_by: BTreeMap<String, Level>,
    /// Whether the project defines the tool. If so, a tool from a list gains nothing by taking its name.
    #[serde(skip_serializing_if = "is_default")]
    pub is_defined: bool,
    /// A schema of the declared params, where the tool's own schema comes from elsewhere.
    #[serde(skip_serializing_if = "is_default")]
    pub expected: Option<serde_json::Value>,
}

/// A declaration with `private=#true`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum PrivateValue {
    Input(String),
    Source(String),
    /// A record's name and the field's.
    Field(String, String),
}

/// A declaration with `refuse-private=#true`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Refuser {
    Model(String),
    Source(String),
}

/// The text that a prompt can hold, and the tools that it can offer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct PromptFlow {
    /// The origins of untrusted text, such as "the result of `inbox`".
    #[serde(skip_serializing_if = "is_default")]
    pub untrusted: BTreeSet<String>,
    /// The origins of private text, such as "input `contacts`".
    #[serde(skip_serializing_if = "is_default")]
    pub private: BTreeSet<String>,
    /// Each tool's effect, stated or hinted. Null if it has neither.
    #[serde(skip_serializing_if = "is_default")]
    pub effects: BTreeMap<String, Option<Effect>>,
    /// The tools that send, and have no `chosen-by` or `one-of` param.
    #[serde(skip_serializing_if = "is_default")]
    pub unrestricted: BTreeSet<String>,
}

impl PromptFlow {
    /// The tools through which untrusted text could have private text sent.
    pub fn ways_out(&self) -> impl Iterator<Item = &String> {
        self.unrestricted.iter().filter(|_| !self.untrusted.is_empty() && !self.private.is_empty())
    }
}

impl fmt::Display for PrivateValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            PrivateValue::Input(name) => write!(f, "input `{name}`"),
            PrivateValue::Source(name) => write!(f, "source `{name}`"),
            PrivateValue::Field(record, name) => write!(f, "field `{name}` of `{record}`"),
        }
    }
}

impl fmt::Display for Refuser {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Refuser::Model(name) => write!(f, "model `{name}`"),
            Refuser::Source(name) => write!(f, "source `{name}`"),
        }
    }
}

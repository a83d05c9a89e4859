use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Api, Effect, TemplateId, Type, is_default};

/// By API, fields of a tool's definition in that API's own words.
pub(crate) type ProviderFields = BTreeMap<Api, serde_json::Map<String, serde_json::Value>>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Tool {
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub when: Option<TemplateId>,
    /// If absent, the host supplies the tool.
    #[serde(skip_serializing_if = "is_default")]
    pub description: Option<TemplateId>,
    #[serde(skip_serializing_if = "is_default")]
    pub params: Vec<ToolParam>,
    /// An expression that gives the JSON Schema of the tool's parameters.
    #[serde(skip_serializing_if = "is_default")]
    pub schema: Option<TemplateId>,
    #[serde(skip_serializing_if = "is_default")]
    pub options: ToolOptions,
    #[serde(skip_serializing_if = "is_default")]
    pub provider: ProviderFields,
}

/// The tools that a value lists.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ToolsFrom {
    /// An expression that gives a list of `{name, description, schema}` records.
    pub list: TemplateId,
    #[serde(default, skip_serializing_if = "is_default")]
    pub options: ToolOptions,
    /// The effects that the hints in lock files give, if the list comes from locked servers alone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hints: BTreeMap<String, Effect>,
}

/// The way that a tool is offered. A setting that is absent is left to the tool's data, and then to the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ToolOptions {
    #[serde(skip_serializing_if = "is_default")]
    pub strict: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    pub defer: Option<bool>,
}

/// Whether the model must call a tool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ToolChoice {
    /// The model decides.
    Auto,
    /// It may call none.
    None,
    /// It must call one or more.
    Required,
    /// It must call the tool of this name.
    Tool(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ToolParam {
    pub name: String,
    #[serde(rename = "type")]
    pub ty: Type,
    #[serde(default, skip_serializing_if = "is_default")]
    pub when: Option<TemplateId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: Option<TemplateId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub one_of: Option<TemplateId>,
}

/// Whether every provider accepts `name` as a tool's name.
pub(crate) fn is_tool_name(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'))
}

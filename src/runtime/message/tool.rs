//! A tool on offer, and the shapes in which data gives one.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::plan::{Effect, ProviderFields, ToolOptions, is_default};

/// The names under which data may give a tool's schema: ours, MCP's, Anthropic's and OpenAI's.
pub(crate) const SCHEMA_KEYS: [&str; 4] = ["schema", "inputSchema", "input_schema", "parameters"];

/// A tool on offer to the model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Tool {
    /// The name that the model calls it by.
    pub name: String,
    /// What it does and when to use it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// A JSON Schema for its arguments.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<Value>,
    /// The lifetime of a cache mark after this tool, such as `1h`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache: Option<String>,
    /// Whether the provider is to hold calls to the schema, if the project or the data says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub strict: Option<bool>,
    /// Whether the model sees it only once a search has found it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub defer_loading: bool,
    /// By API, more fields of its definition. For a tool with no description and no schema, they are all of it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub provider: ProviderFields,
    #[serde(skip)]
    pub(crate) origin: ToolOrigin,
    /// The effect that its server's lock file hints at.
    #[serde(skip)]
    pub(crate) hint: Option<Effect>,
}

/// Who wrote a tool's schema, which decides how it is fitted to an API and what happens if it cannot be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ToolOrigin {
    /// The project declares the tool, and the schema is made from its params. A null means that a param is absent.
    #[default]
    Params,
    /// The project declares the tool, and the host or a value gives the schema.
    Schema,
    /// A list in the data gives the tool.
    Data,
}

impl Tool {
    pub(crate) fn named(name: &str) -> Tool {
        Tool { name: name.to_owned(), ..Tool::default() }
    }

    /// Whether the host runs the tool, and has yet to say what it is.
    pub(crate) fn is_unsupplied(&self) -> bool {
        self.description.is_none() && self.schema.is_none() && self.provider.is_empty()
    }

    /// Whether the provider defines the tool, as it does a web search.
    pub(crate) fn is_providers_own(&self) -> bool {
        self.description.is_none() && self.schema.is_none() && !self.provider.is_empty()
    }

    pub(crate) fn apply(&mut self, options: ToolOptions) {
        self.strict = options.strict.or(self.strict);
        self.defer_loading = options.defer.unwrap_or(self.defer_loading);
    }

    /// What a definition has beyond its name, description and schema, as text. `None` if there is nothing.
    pub(crate) fn extras(&self) -> Option<String> {
        let has_extras = self.strict.is_some() || self.defer_loading || !self.provider.is_empty();
        has_extras.then(|| serde_json::json!([self.strict, self.defer_loading, self.provider]).to_string())
    }
}

//! Adapts tools and typed output to a provider.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::Target;
use super::calls::NameRules;
use crate::runtime::message::{Message, Part, Role, Tool};
use crate::runtime::providers::{models, schema};
use crate::runtime::suggest::quoted;

const NOT_STRICT: &str = "the schema is not strict";

/// A tool definition that the provider accepts.
pub(super) struct AdaptedTool {
    pub name: String,
    pub description: Option<String>,
    pub schema: Value,
    pub strict: bool,
    pub cache: Option<String>,
    /// The provider's JSON for a cache mark, set by the `cache_marks` pass.
    pub marker: Option<Value>,
}

/// The answer's schema, and whether the provider enforces it.
pub(super) struct AnswerFormat {
    pub schema: Value,
    pub strict: bool,
}

pub(super) fn adapt_tools(target: &mut Target, tools: &[Tool]) -> Result<Vec<AdaptedTool>, String> {
    let mut names = HashSet::new();
    if let Some(repeated) = tools.iter().find(|tool| !names.insert(&tool.name)) {
        return Err(format!("the tool {} is offered twice", quoted(&repeated.name)));
    }
    tools.iter().map(|tool| adapt_tool(target, tool)).collect()
}

fn adapt_tool(target: &mut Target, tool: &Tool) -> Result<AdaptedTool, String> {
    let location = format!("tool {}", quoted(&tool.name));
    // An invalid name is not repaired: the model would then call a tool that the host does not know.
    let rules = NameRules::for_names(target.api);
    if !rules.allows(&tool.name) {
        return Err(format!("{location}: {}", target.sentence(&format!("takes only names of {rules}"))));
    }
    let schema = match tool.schema.as_ref().filter(|schema| **schema != json!({})) {
        Some(given) => {
            schema::object_root(given).ok_or_else(|| format!("{location}: its schema must be an object's"))?
        }
        None => json!({"type": "object", "properties": {}, "additionalProperties": false}),
    };
    // The other APIs accept any schema for a non-strict tool, and limit the number and features of strict tools.
    let (schema, strict) = if target.api.is_openai() {
        strict_if_possible(target, &location, schema, NOT_STRICT)
    } else {
        (schema, false)
    };
    let name = tool.name.clone();
    let description = tool.description.clone().filter(|description| !description.trim().is_empty());
    Ok(AdaptedTool { name, description, schema, strict, cache: tool.cache.clone(), marker: None })
}

pub(super) fn adapt_output(target: &mut Target, output: &Value) -> AnswerFormat {
    let location = format!("output `{}`", AnswerFormat::NAME);
    let schema = schema::for_output(output);
    let fallback =
        if target.api.is_openai() { NOT_STRICT } else { "the schema is added to the system prompt instead" };
    let (schema, strict) = strict_if_possible(target, &location, schema, fallback);
    AnswerFormat { schema, strict }
}

impl AnswerFormat {
    /// The schema's name, for providers that require one.
    pub(super) const NAME: &str = "answer";

    /// A system message that asks for the schema, for providers that reject a schema which they cannot enforce.
    pub(super) fn into_instruction(self) -> Message {
        Message::new(Role::System, vec![Part::text(instruction(&self.schema))])
    }
}

fn instruction(schema: &Value) -> String {
    format!("Answer with only JSON that matches this JSON Schema:\n{schema}")
}

/// The text that asks for an answer of the schema `output`, where a provider cannot enforce it.
pub(crate) fn schema_in_words(output: &Value) -> String {
    instruction(&schema::for_output(output))
}

/// The strict form of a schema and `true`, or else the schema unchanged. Each tool gets its own warning.
fn strict_if_possible(target: &mut Target, location: &str, schema: Value, fallback: &str) -> (Value, bool) {
    let strict = match models::enforces_schemas(target.api, target.id) {
        true => schema::strict(target.api, &schema),
        false => Err("a schema on this model"),
    };
    match strict {
        Ok(strict) => {
            if !strict.relaxed.is_empty() {
                let keywords = Vec::from_iter(strict.relaxed.iter().map(|word| quoted(word))).join(", ");
                let predicate = format!("cannot enforce {keywords}, so the schema only describes it");
                target.warn_always(location, &predicate);
            }
            (strict.schema, true)
        }
        Err(feature) => {
            target.warn_always(location, &format!("cannot enforce {feature}, so {fallback}"));
            (schema, false)
        }
    }
}

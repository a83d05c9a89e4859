//! Fits tools and typed output to a provider.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::Target;
use super::calls::Spelling;
use crate::runtime::message::{Message, Part, Role, Tool};
use crate::runtime::providers::{models, schema};
use crate::runtime::suggest::quoted;

const NOT_STRICT: &str = "the schema is not strict";

/// A tool that the provider will take.
pub(super) struct Offer {
    pub name: String,
    pub description: Option<String>,
    pub schema: Value,
    pub strict: bool,
    pub cache: Option<String>,
    /// The provider's spelling of `cache`, once marks are fitted.
    pub marker: Option<Value>,
}

/// An output type that the provider will take.
pub(super) struct Format {
    pub schema: Value,
    pub strict: bool,
}

pub(super) fn offers(target: &mut Target, tools: &[Tool]) -> Result<Vec<Offer>, String> {
    let mut names = HashSet::new();
    if let Some(repeated) = tools.iter().find(|tool| !names.insert(&tool.name)) {
        return Err(format!("the tool {} is offered twice", quoted(&repeated.name)));
    }
    tools.iter().map(|tool| offer(target, tool)).collect()
}

fn offer(target: &mut Target, tool: &Tool) -> Result<Offer, String> {
    let place = format!("tool {}", quoted(&tool.name));
    // Renaming it would make the model call a tool that the host does not know.
    let spelling = Spelling::of_names(target.api);
    if !spelling.allows(&tool.name) {
        return Err(format!("{place}: {}", target.says(&format!("takes only names of {spelling}"))));
    }
    let schema = match tool.schema.as_ref().filter(|schema| **schema != json!({})) {
        Some(given) => {
            schema::object_root(given).ok_or_else(|| format!("{place}: its schema must be an object's"))?
        }
        None => json!({"type": "object", "properties": {}, "additionalProperties": false}),
    };
    // Elsewhere a tool takes any schema as it is, while strict tools are few and restricted.
    let (schema, strict) = if target.api.is_openai() {
        strict_if_possible(target, &place, schema, NOT_STRICT)
    } else {
        (schema, false)
    };
    let description = tool.description.clone().filter(|description| !description.trim().is_empty());
    Ok(Offer {
        name: tool.name.clone(),
        description,
        schema,
        strict,
        cache: tool.cache.clone(),
        marker: None,
    })
}

pub(super) fn format(target: &mut Target, output: &Value) -> Format {
    let place = format!("output `{}`", Format::NAME);
    let schema = schema::for_output(output);
    let instead =
        if target.api.is_openai() { NOT_STRICT } else { "the schema is added to the system prompt instead" };
    let (schema, strict) = strict_if_possible(target, &place, schema, instead);
    Format { schema, strict }
}

impl Format {
    /// For the providers that want a schema to have a name.
    pub(super) const NAME: &str = "answer";

    /// Asks in words, for a provider that takes only the schemas that it can enforce.
    pub(super) fn into_instruction(self) -> Message {
        let text = format!("Answer with only JSON that matches this JSON Schema:\n{}", self.schema);
        Message::new(Role::System, vec![Part::text(text)])
    }
}

fn strict_if_possible(target: &mut Target, place: &str, schema: Value, instead: &str) -> (Value, bool) {
    match strict(target, place, &schema) {
        Ok(strict) => (strict, true),
        Err(what) => {
            warn(target, place, &format!("cannot enforce {what}, so {instead}"));
            (schema, false)
        }
    }
}

fn strict(target: &mut Target, place: &str, schema: &Value) -> Result<Value, &'static str> {
    if !models::enforces_schemas(target.api, target.id) {
        return Err("a schema on this model");
    }
    let strict = schema::strict(target.api, schema)?;
    if !strict.relaxed.is_empty() {
        let keywords: Vec<String> = strict.relaxed.iter().map(|keyword| quoted(keyword)).collect();
        warn(
            target,
            place,
            &format!("cannot enforce {}, so the schema only describes it", keywords.join(", ")),
        );
    }
    Ok(strict.schema)
}

/// Each tool is named, even when several share a cause.
fn warn(target: &mut Target, place: &str, predicate: &str) {
    target.warnings.list.push(format!("{place}: {}", target.says(predicate)));
}

//! Rewrites a schema in the subset that a provider enforces, or names the feature that it cannot.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::{
    COMBINATORS, children_mut, cycles, describe, has_type, is_plain_reference, items, required, sizes,
};
use crate::plan::Api;

/// A noun phrase for a feature that a provider cannot express.
type Unenforceable = &'static str;
type Node = Map<String, Value>;

/// A schema that the provider can enforce.
#[derive(Debug)]
pub(in crate::runtime::providers) struct StrictSchema {
    pub schema: Value,
    /// Constraints that the provider rejects. They were moved into descriptions.
    pub relaxed: BTreeSet<String>,
}

/// The way to read what a schema leaves open.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::runtime::providers) enum Reading {
    /// As JSON Schema does: an object may have more properties than it lists, and null is not absence.
    Literal,
    /// As a record: it has only the properties that it lists, and null stands for an absent one.
    Record,
}

pub(in crate::runtime::providers) fn strict(
    api: Api,
    schema: &Value,
    reading: Reading,
) -> Result<StrictSchema, Unenforceable> {
    match api {
        Api::Anthropic | Api::Bedrock if cycles::is_recursive(schema) => return Err("a recursive type"),
        Api::Gemini if cycles::is_recursive_through_required(schema) => {
            return Err("a type that recurses through a required field");
        }
        _ if api.is_openai() && COMBINATORS.iter().any(|keyword| schema.get(keyword).is_some()) => {
            return Err("alternatives at the root");
        }
        _ => {}
    }
    let mut schema = schema.clone();
    // A tool that lists no parameter takes none, where a property that lists none takes any.
    if let Some(root) =
        schema.as_object_mut().filter(|root| reading == Reading::Record && has_type(root, "object"))
    {
        root.entry("additionalProperties").or_insert(false.into());
    }
    let mut rewriter = Rewriter { api, reading, relaxed: BTreeSet::new() };
    rewriter.rewrite(&mut schema)?;
    if api.is_openai() {
        sizes::check_openai(&schema)?;
    }
    Ok(StrictSchema { schema, relaxed: rewriter.relaxed })
}

struct Rewriter {
    api: Api,
    reading: Reading,
    relaxed: BTreeSet<String>,
}

impl Rewriter {
    fn rewrite(&mut self, schema: &mut Value) -> Result<(), Unenforceable> {
        let api = self.api;
        let node = match schema {
            Value::Object(node) => node,
            Value::Bool(true) if api != Api::Gemini => return Err("a value of any type"),
            _ => return Ok(()),
        };
        node.retain(|key, _| key != "$schema" && key != "$comment");
        if api != Api::Gemini {
            check_typed(node)?;
            self.close_object(node)?;
        }
        if api.is_openai() {
            self.require_all(node)?;
        }
        replace_keywords(api, node)?;
        self.relax(node);
        if node.contains_key("$ref") && node.len() > 1 && !api.follows_anthropic() {
            // These providers allow nothing beside a reference.
            let reference = node.shift_remove("$ref");
            node.insert("anyOf".into(), json!([{"$ref": reference}]));
        }
        children_mut(node).try_for_each(|child| self.rewrite(child))
    }

    /// Forbids additional properties.
    fn close_object(&self, node: &mut Node) -> Result<(), Unenforceable> {
        if !has_type(node, "object") {
            return Ok(());
        }
        let listed = node.get("properties").and_then(Value::as_object);
        match node.get("additionalProperties") {
            _ if node.contains_key("patternProperties") => return Err("a map"),
            _ if required(node)
                .iter()
                .any(|name| !listed.is_some_and(|listed| listed.contains_key(*name))) =>
            {
                return Err("a required field that has no schema");
            }
            Some(Value::Bool(false)) => {}
            None if listed.is_some_and(|listed| !listed.is_empty()) => match self.reading {
                Reading::Literal => return Err("an object that may have more fields"),
                Reading::Record => {}
            },
            _ => return Err("a map"),
        }
        node.entry("properties").or_insert(json!({}));
        node.insert("additionalProperties".into(), false.into());
        Ok(())
    }

    /// OpenAI has no optional properties: the model writes null instead, which must mean the same to the tool.
    fn require_all(&self, node: &mut Node) -> Result<(), Unenforceable> {
        let Some(Value::Object(properties)) = node.get("properties") else { return Ok(()) };
        let required = required(node);
        for (_, optional) in properties.iter().filter(|(name, _)| !required.contains(name.as_str())) {
            if !is_nullable(optional) {
                return Err("an optional field that cannot be null");
            }
            if self.reading == Reading::Literal && optional.get("default") != Some(&Value::Null) {
                return Err("an optional field whose default is not null");
            }
        }
        let names = properties.keys().cloned().collect();
        node.insert("required".into(), names);
        Ok(())
    }

    /// Moves each keyword that the provider rejects into the description.
    fn relax(&mut self, node: &mut Node) {
        let (kept, moved): (Node, Node) =
            std::mem::take(node).into_iter().partition(|(keyword, value)| supports(self.api, keyword, value));
        *node = kept;
        if !moved.is_empty() {
            self.relaxed.extend(moved.keys().filter(|keyword| !is_annotation(keyword)).cloned());
            describe(node, moved);
        }
    }
}

/// Checks that a value's type is fully stated, in a way that strict modes read.
fn check_typed(node: &Node) -> Result<(), Unenforceable> {
    let holds_false = |(keyword, value): (&String, &Value)| {
        keyword != "additionalProperties" && super::subschemas(keyword, value).contains(&&Value::Bool(false))
    };
    if !["type", "$ref", "enum", "const"].iter().chain(&COMBINATORS).any(|key| node.contains_key(*key)) {
        Err("a value of any type")
    } else if node.contains_key("prefixItems") {
        Err("a tuple")
    } else if has_type(node, "array") && !node.contains_key("items") {
        Err("a list of any type")
    } else if node.get("$ref").and_then(Value::as_str).is_some_and(|reference| !is_plain_reference(reference))
    {
        Err("a reference to a part of a schema")
    } else if node.iter().any(holds_false) {
        Err("a value that is forbidden")
    } else {
        Ok(())
    }
}

/// Replaces keywords that the provider lacks with supported equivalents.
fn replace_keywords(api: Api, node: &mut Node) -> Result<(), Unenforceable> {
    if node.contains_key("allOf") && !api.follows_anthropic() {
        return Err("`allOf`");
    }
    if !node.contains_key("anyOf")
        && let Some(alternatives) = node.shift_remove("oneOf")
    {
        node.insert("anyOf".into(), alternatives);
    }
    if api == Api::Gemini
        && let Some(only) = node.shift_remove("const")
    {
        node.insert("enum".into(), json!([only]));
    }
    Ok(())
}

fn supports(api: Api, keyword: &str, value: &Value) -> bool {
    const FORMATS: [&str; 9] =
        ["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"];
    const LOOK_AROUNDS: [&str; 4] = ["(?=", "(?!", "(?<=", "(?<!"];
    let is_claude = api.follows_anthropic();
    match keyword {
        "type" | "title" | "description" | "enum" | "const" | "anyOf" | "allOf" | "items" => true,
        "properties" | "required" | "additionalProperties" | "$ref" | "$defs" | "definitions" => true,
        "format" => {
            api == Api::Gemini || FORMATS.iter().any(|known| value == known) || is_claude && value == "uri"
        }
        "pattern" => {
            let is_simple = |pattern: &str| !LOOK_AROUNDS.iter().any(|start| pattern.contains(start));
            api.is_openai() && value.as_str().is_some_and(is_simple)
        }
        "minItems" => !is_claude || value.as_u64().is_some_and(|least| least <= 1),
        "maxItems" | "minimum" | "maximum" => !is_claude,
        "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" => api.is_openai(),
        "prefixItems" | "propertyOrdering" | "$id" | "$anchor" => api == Api::Gemini,
        _ => false,
    }
}

/// Whether a keyword only informs, so that nothing is lost by describing it.
fn is_annotation(keyword: &str) -> bool {
    matches!(keyword, "default" | "examples" | "example" | "deprecated" | "discriminator" | "$id")
        || keyword.starts_with("x-")
}

fn is_nullable(schema: &Value) -> bool {
    let Value::Object(node) = schema else { return false };
    let lists_null = node.get("enum").is_none_or(|values| items(Some(values)).contains(&Value::Null));
    has_type(node, "null") && lists_null || items(node.get("anyOf")).iter().any(is_nullable)
}

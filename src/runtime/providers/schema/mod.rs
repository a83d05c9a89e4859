//! Adapts JSON Schemas to the subset that each provider enforces in structured output.

mod cycles;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashSet};

use serde_json::{Map, Value, json};

use super::items;
use crate::plan::Api;

/// The property that holds an answer whose own schema is not an object's.
const WRAPPER: &str = "value";

/// Keywords that hold schemas by name.
const SCHEMA_MAPS: [&str; 3] = ["properties", "$defs", "definitions"];
/// Keywords that hold a schema or a list of them.
const SUBSCHEMAS: [&str; 6] = ["items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf"];
/// Keywords whose subschemas describe the value itself.
const COMBINATORS: [&str; 3] = ["anyOf", "oneOf", "allOf"];

/// A schema that the provider can enforce.
#[derive(Debug)]
pub(super) struct StrictSchema {
    pub schema: Value,
    /// Keywords that the provider rejects. They were moved into descriptions.
    pub relaxed: BTreeSet<String>,
}

/// Parses an answer to a request for `schema`, and removes the wrapper that `for_output` may have added.
pub(crate) fn parse_typed_answer(answer_text: &str, schema: &Value) -> Result<Value, String> {
    let mut answer: Value = serde_json::from_str(strip_code_fence(answer_text)).map_err(|error| {
        format!("the answer is not JSON (line {}, column {})", error.line(), error.column())
    })?;
    // A model on which the schema is not enforced may answer without the wrapper.
    let is_wrapped =
        object_root(schema).is_none() && answer.as_object().is_some_and(|object| object.len() == 1);
    Ok(answer.get_mut(WRAPPER).filter(|_| is_wrapped).map(Value::take).unwrap_or(answer))
}

/// Strips a code fence, which a model often puts around JSON when no schema is enforced.
fn strip_code_fence(text: &str) -> &str {
    let inside = text.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    inside.map_or(text, |inside| inside.strip_prefix("json").unwrap_or(inside))
}

/// Wraps a schema in an object, if need be. Most providers require this; wrapping for all keeps unwrapping uniform.
pub(super) fn for_output(schema: &Value) -> Value {
    if let Some(root) = object_root(schema) {
        return root;
    }
    let mut inner = schema.clone();
    let hoist = |key: &str| inner.as_object_mut()?.shift_remove_entry(key);
    let hoisted: Vec<_> = ["$schema", "$defs", "definitions"].into_iter().filter_map(hoist).collect();
    let mut root = json!({"type": "object", "properties": {WRAPPER: inner}, "required": [WRAPPER],
        "additionalProperties": false});
    if let Value::Object(root) = &mut root {
        root.extend(hoisted);
    }
    repoint_references(&mut root);
    root
}

/// The schema with `"type": "object"` at its root, if it describes an object.
pub(super) fn object_root(schema: &Value) -> Option<Value> {
    let mut root = schema.as_object()?.clone();
    if let Some(reference) = root.shift_remove("$ref") {
        let target = schema.pointer(reference.as_str()?.strip_prefix('#')?)?.as_object()?;
        root = target.clone().into_iter().chain(root).collect();
    }
    if root.contains_key("properties") {
        root.entry("type").or_insert("object".into());
    }
    (root.get("type")? == "object").then_some(Value::Object(root))
}

/// Rewrites a schema for strict mode. The error is a noun phrase for the feature that the provider cannot express.
pub(super) fn strict(api: Api, schema: &Value) -> Result<StrictSchema, &'static str> {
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
    let mut strict = StrictSchema { schema: schema.clone(), relaxed: BTreeSet::new() };
    adapt(api, &mut strict.schema, &mut strict.relaxed)?;
    Ok(strict)
}

fn adapt(api: Api, schema: &mut Value, relaxed: &mut BTreeSet<String>) -> Result<(), &'static str> {
    const ANY: &str = "a value of any type";
    let node = match schema {
        Value::Object(node) => node,
        Value::Bool(true) if api != Api::Gemini => return Err(ANY),
        _ => return Ok(()),
    };
    node.retain(|key, _| key != "$schema" && key != "$comment");
    if api != Api::Gemini {
        if !["type", "$ref", "enum", "const"].iter().chain(&COMBINATORS).any(|key| node.contains_key(*key)) {
            return Err(ANY);
        }
        close_object(node)?;
    }
    if api.is_openai() {
        require_all(node)?;
    }
    replace_keywords(api, node)?;
    relax(api, node, relaxed);
    if node.contains_key("$ref") && node.len() > 1 && !api.follows_anthropic() {
        // These providers allow nothing beside a reference.
        let reference = node.shift_remove("$ref");
        node.insert("anyOf".into(), json!([{"$ref": reference}]));
    }
    children_mut(node).try_for_each(|child| adapt(api, child, relaxed))
}

/// Forbids additional properties.
fn close_object(node: &mut Map<String, Value>) -> Result<(), &'static str> {
    if !has_type(node, "object") {
        return Ok(());
    }
    let others = node.get("additionalProperties");
    if others.map_or(!node.contains_key("properties"), |others| *others != false) {
        return Err("a map");
    }
    node.entry("properties").or_insert(json!({}));
    node.insert("additionalProperties".into(), false.into());
    Ok(())
}

/// OpenAI has no optional properties: the model writes null instead, which the schema must already allow.
fn require_all(node: &mut Map<String, Value>) -> Result<(), &'static str> {
    let Some(Value::Object(properties)) = node.get("properties") else { return Ok(()) };
    let required = required(node);
    if !properties.iter().all(|(name, property)| required.contains(name.as_str()) || is_nullable(property)) {
        return Err("an optional field that cannot be null");
    }
    let names = properties.keys().cloned().collect();
    node.insert("required".into(), names);
    Ok(())
}

/// Replaces keywords that the provider lacks with supported equivalents.
fn replace_keywords(api: Api, node: &mut Map<String, Value>) -> Result<(), &'static str> {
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

/// Moves each keyword that the provider rejects into the description, where the model still reads it.
fn relax(api: Api, node: &mut Map<String, Value>, relaxed: &mut BTreeSet<String>) {
    let (kept, moved): (Map<_, _>, Map<_, _>) =
        std::mem::take(node).into_iter().partition(|(keyword, value)| supports(api, keyword, value));
    *node = kept;
    if moved.is_empty() {
        return;
    }
    relaxed.extend(moved.keys().cloned());
    let description = match node.get("description").and_then(Value::as_str) {
        Some(description) => format!("{description}\n\n{}", Value::Object(moved)),
        None => Value::Object(moved).to_string(),
    };
    node.insert("description".into(), description.into());
}

fn supports(api: Api, keyword: &str, value: &Value) -> bool {
    const FORMATS: [&str; 9] =
        ["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"];
    let is_claude = api.follows_anthropic();
    match keyword {
        "type" | "title" | "description" | "enum" | "const" | "anyOf" | "allOf" | "items" => true,
        "properties" | "required" | "additionalProperties" | "$ref" | "$defs" | "definitions" => true,
        "format" => {
            api == Api::Gemini || FORMATS.iter().any(|known| value == known) || is_claude && value == "uri"
        }
        "minItems" => !is_claude || value.as_u64().is_some_and(|least| least <= 1),
        "maxItems" | "minimum" | "maximum" => !is_claude,
        "prefixItems" | "propertyOrdering" | "$id" | "$anchor" => api == Api::Gemini,
        _ => false,
    }
}

fn has_type(node: &Map<String, Value>, name: &str) -> bool {
    node.get("type").is_some_and(|kind| kind == name || items(Some(kind)).iter().any(|kind| kind == name))
}

fn required(node: &Map<String, Value>) -> HashSet<&str> {
    items(node.get("required")).iter().filter_map(Value::as_str).collect()
}

fn is_nullable(schema: &Value) -> bool {
    schema
        .as_object()
        .is_some_and(|node| has_type(node, "null") || items(node.get("anyOf")).iter().any(is_nullable))
}

/// Updates each `$ref` after wrapping: all but the hoisted definitions now lie one property deeper.
fn repoint_references(schema: &mut Value) {
    let Value::Object(node) = schema else { return };
    if let Some(Value::String(reference)) = node.get_mut("$ref")
        && let Some(pointer) = reference.strip_prefix('#')
        && !(pointer.starts_with("/$defs/") || pointer.starts_with("/definitions/"))
    {
        *reference = format!("#/properties/{WRAPPER}{pointer}");
    }
    children_mut(node).for_each(repoint_references);
}

fn children_mut(node: &mut Map<String, Value>) -> impl Iterator<Item = &mut Value> {
    node.iter_mut().flat_map(|(keyword, value)| match value {
        Value::Object(_) | Value::Bool(_) if SUBSCHEMAS.contains(&keyword.as_str()) => vec![value],
        Value::Array(list) if SUBSCHEMAS.contains(&keyword.as_str()) => list.iter_mut().collect(),
        Value::Object(by_name) if SCHEMA_MAPS.contains(&keyword.as_str()) => by_name.values_mut().collect(),
        _ => Vec::new(),
    })
}

//! Adapts JSON Schemas to each provider: `fit` makes a tool's schema one that it accepts, and `strict` one that it
//! enforces.

mod cycles;
mod fit;
mod flatten;
mod sizes;
mod strict;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::HashSet;

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};

pub(super) use self::fit::{FittedSchema, fit};
pub(super) use self::sizes::ClaudeAllowance;
pub(super) use self::strict::{Reading, strict};
use super::{items, text_at};

use crate::runtime::json_text;

/// The property that holds an answer whose own schema is not an object's.
const WRAPPER: &str = "value";

/// Keywords that hold schemas by name.
const SCHEMA_MAPS: [&str; 5] =
    ["properties", "$defs", "definitions", "patternProperties", "dependentSchemas"];
/// Keywords that hold a schema or a list of them.
#[rustfmt::skip]
const SUBSCHEMAS: [&str; 15] = [
    "items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "additionalProperties",
    "unevaluatedProperties", "propertyNames", "anyOf", "oneOf", "allOf", "not", "if", "then", "else",
];
/// Keywords whose subschemas describe the value itself.
const COMBINATORS: [&str; 3] = ["anyOf", "oneOf", "allOf"];

/// Parses an answer to a request for `schema`, and removes the wrapper that `for_output` may have added.
pub(crate) fn parse_typed_answer(answer_text: &str, schema: &Value) -> Result<Value, String> {
    let json = json_text::well_formed(strip_code_fence(answer_text));
    let mut answer: Value = serde_json::from_str(&json).map_err(|error| {
        format!("the answer is not JSON (line {}, column {})", error.line(), error.column())
    })?;
    // A model on which the schema is not enforced may answer without the wrapper.
    let is_wrapped =
        object_root(schema).is_none() && answer.as_object().is_some_and(|object| object.len() == 1);
    Ok(answer.get_mut(WRAPPER).filter(|_| is_wrapped).map(Value::take).unwrap_or(answer))
}

/// The text after the last result of a provider's own tool, if the model's turn has one. What it said before is
/// no part of a typed answer.
pub(crate) fn text_after_tools(turn: &Value) -> Option<String> {
    let parts = items(turn.pointer("/0/content").or(turn.pointer("/0/parts")));
    let is_result = |part: &Value| {
        text_at(part, "/type").is_some_and(|kind| kind.ends_with("_tool_result"))
            || ["codeExecutionResult", "toolResponse", "toolResult"].iter().any(|key| part.get(key).is_some())
    };
    let after = parts.get(parts.iter().rposition(is_result)?..)?;
    let said = after.iter().filter(|part| part.get("thought") != Some(&Value::Bool(true)));
    Some(said.filter_map(|part| text_at(part, "/text")).collect())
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
fn object_root(schema: &Value) -> Option<Value> {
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

fn has_type(node: &Map<String, Value>, name: &str) -> bool {
    node.get("type").is_some_and(|kind| kind == name || items(Some(kind)).iter().any(|kind| kind == name))
}

fn required(node: &Map<String, Value>) -> HashSet<&str> {
    items(node.get("required")).iter().filter_map(Value::as_str).collect()
}

/// Adds keywords that a provider rejects to a schema's description, where the model still reads them.
fn describe(node: &mut Map<String, Value>, keywords: Map<String, Value>) {
    let description = match node.get("description").and_then(Value::as_str) {
        Some(description) => format!("{description}\n\n{}", Value::Object(keywords)),
        None => Value::Object(keywords).to_string(),
    };
    node.insert("description".into(), description.into());
}

/// Whether a reference is to the root or to one of its definitions, the only ones that strict modes resolve.
fn is_plain_reference(reference: &str) -> bool {
    let definition = reference.strip_prefix("#/$defs/").or(reference.strip_prefix("#/definitions/"));
    reference == "#" || definition.is_some_and(|name| !name.contains('/'))
}

/// The schema that a reference within `root` names.
fn resolve<'s>(root: &'s Value, reference: &str) -> Option<&'s Value> {
    root.pointer(&pointer_of(root, reference)?)
}

/// The JSON pointer that a reference stands for. Generators differ on whether they percent-encode it.
fn pointer_of<'r>(root: &Value, reference: &'r str) -> Option<Cow<'r, str>> {
    let pointer = reference.strip_prefix('#')?;
    if root.pointer(pointer).is_some() {
        Some(pointer.into())
    } else {
        percent_decode_str(pointer).decode_utf8().ok()
    }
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

/// The schemas that one keyword holds.
fn subschemas<'s>(keyword: &str, value: &'s Value) -> Vec<&'s Value> {
    match value {
        Value::Object(_) | Value::Bool(_) if SUBSCHEMAS.contains(&keyword) => vec![value],
        Value::Array(list) if SUBSCHEMAS.contains(&keyword) => list.iter().collect(),
        Value::Object(by_name) if SCHEMA_MAPS.contains(&keyword) => by_name.values().collect(),
        _ => Vec::new(),
    }
}

fn children_mut(node: &mut Map<String, Value>) -> impl Iterator<Item = &mut Value> {
    node.iter_mut().flat_map(|(keyword, value)| match value {
        Value::Object(_) | Value::Bool(_) if SUBSCHEMAS.contains(&keyword.as_str()) => vec![value],
        Value::Array(list) if SUBSCHEMAS.contains(&keyword.as_str()) => list.iter_mut().collect(),
        Value::Object(by_name) if SCHEMA_MAPS.contains(&keyword.as_str()) => by_name.values_mut().collect(),
        _ => Vec::new(),
    })
}

//! Makes a tool's schema, as MCP servers, zod and pydantic write them, one that an API accepts.
//!
//! Invariant: the fitted schema accepts the arguments that the given one does. A schema that needs no change keeps its
//! bytes.

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::{children_mut, flatten, has_type, is_plain_reference, items, pointer_of, resolve};
use crate::plan::Api;
use crate::runtime::wording::quoted;

const TYPES: [&str; 7] = ["object", "array", "string", "number", "integer", "boolean", "null"];

pub(in crate::runtime::providers) struct FittedSchema {
    pub schema: Value,
    /// Whether a condition at the root is now only described, so that the schema accepts more than the tool does.
    pub is_loosened: bool,
}

/// The error completes "its schema …".
pub(in crate::runtime::providers) fn fit(api: Api, given: &Value) -> Result<FittedSchema, String> {
    // Bedrock's tools have their schema inside `{"json": …}`.
    let given =
        given.get("json").filter(|_| given.as_object().is_some_and(|root| root.len() == 1)).unwrap_or(given);
    let mut schema = given.clone();
    move_targets_to_definitions(&mut schema, given)?;
    if modernise(api, &mut schema)? {
        // The declared draft would contradict the new spelling.
        schema.as_object_mut().and_then(|root| root.shift_remove("$schema"));
    }
    let (mut root, is_loosened) = flatten::object_at_root(schema)?;
    if api.is_openai() {
        root.entry("properties").or_insert(json!({}));
    }
    Ok(FittedSchema { schema: root.into(), is_loosened })
}

/// Copies the target of each reference such as `#/properties/a` into `$defs`. Few APIs resolve those, and the
/// rewriting that follows may move their targets.
fn move_targets_to_definitions(schema: &mut Value, given: &Value) -> Result<(), String> {
    let mut names = IndexMap::new();
    repoint(schema, given, &mut names)?;
    let mut done = 0;
    while let Some((reference, name)) = names.get_index(done).map(|(key, name)| (key.clone(), name.clone())) {
        let mut target = resolve(given, &reference).cloned().unwrap_or_default();
        repoint(&mut target, given, &mut names)?;
        let definitions = schema.as_object_mut().map(|root| root.entry("$defs").or_insert(json!({})));
        definitions
            .and_then(Value::as_object_mut)
            .ok_or("has `$defs` that are no object")?
            .insert(name, target);
        done += 1;
    }
    Ok(())
}

/// Points each reference that is not plain at a new definition, and adds that definition's name to `names`.
fn repoint(schema: &mut Value, given: &Value, names: &mut IndexMap<String, String>) -> Result<(), String> {
    let Value::Object(node) = schema else { return Ok(()) };
    if let Some(Value::String(reference)) = node.get_mut("$ref") {
        if !resolve(given, reference).is_some_and(|target| target.is_object() || target.is_boolean()) {
            return Err(format!("refers to {}, which is not in it", quoted(reference)));
        }
        if !is_plain_reference(reference) {
            // One copy for each target, however many ways a reference spells it.
            let canonical = format!("#{}", pointer_of(given, reference).unwrap_or_default());
            let name = names.entry(canonical).or_insert_with_key(|reference| definition_name(reference));
            *reference = format!("#/$defs/{name}");
        }
    }
    children_mut(node).try_for_each(|child| repoint(child, given, names))
}

/// The last word of a reference, and enough of its hash to keep it apart from the schema's own definitions.
fn definition_name(reference: &str) -> String {
    let last = reference.rsplit('/').next().unwrap_or_default();
    let word: String = last.chars().filter(char::is_ascii_alphanumeric).take(32).collect();
    format!("{word}_{:.8}", blake3::hash(reference.as_bytes()).to_hex().as_str())
}

/// Respells older drafts and OpenAPI as draft 2020-12, and fills in what `api` requires. Returns whether it respelled
/// a keyword.
fn modernise(api: Api, schema: &mut Value) -> Result<bool, String> {
    let node = match schema {
        Value::Object(node) => node,
        Value::Bool(_) => return Ok(false),
        _ => return Err("has something other than an object where a schema belongs".into()),
    };
    // Go's encoder writes null for an empty list or map.
    node.retain(|keyword, value| !value.is_null() || matches!(keyword.as_str(), "const" | "default"));
    let mut is_respelled = respell_tuple(node) | respell_bounds(node) | respell_required(node);
    respell_nullable(node);
    check_keywords(node)?;
    if api.is_openai() && has_type(node, "array") {
        node.entry("items").or_insert(json!({}));
    }
    for child in children_mut(node) {
        is_respelled |= modernise(api, child)?;
    }
    Ok(is_respelled)
}

/// Draft 7 has a tuple's schemas in `items`.
fn respell_tuple(node: &mut Map<String, Value>) -> bool {
    let Some(Value::Array(tuple)) = node.get_mut("items").filter(|items| items.is_array()).map(Value::take)
    else {
        return false;
    };
    node.shift_remove("items");
    node.extend((!tuple.is_empty()).then(|| ("prefixItems".to_owned(), tuple.into())));
    let rest = node.shift_remove("additionalItems");
    node.extend(rest.map(|rest| ("items".to_owned(), rest)));
    true
}

/// Draft 4 makes a bound exclusive with a flag beside it.
fn respell_bounds(node: &mut Map<String, Value>) -> bool {
    let mut is_respelled = false;
    for (flag, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if let Some(is_exclusive) = node.get(flag).and_then(Value::as_bool) {
            node.shift_remove(flag);
            let limit = is_exclusive.then(|| node.shift_remove(bound)).flatten();
            node.extend(limit.map(|limit| (flag.to_owned(), limit)));
            is_respelled = true;
        }
    }
    is_respelled
}

/// Draft 3 has a flag in each property. Also drops a name that `required` repeats.
fn respell_required(node: &mut Map<String, Value>) -> bool {
    let mut names: indexmap::IndexSet<Value> = items(node.get("required")).iter().cloned().collect();
    let listed = items(node.get("required")).len();
    let mut is_respelled = names.len() < listed;
    for (name, property) in node.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        if let Some(is_required) = property.get("required").and_then(Value::as_bool) {
            property.as_object_mut().and_then(|property| property.shift_remove("required"));
            names.extend(is_required.then(|| name.as_str().into()));
            is_respelled = true;
        }
    }
    if is_respelled {
        node.insert("required".into(), names.into_iter().collect());
    }
    is_respelled
}

/// OpenAPI 3.0 allows null with a flag beside the type.
fn respell_nullable(node: &mut Map<String, Value>) {
    if node.get("nullable") != Some(&Value::Bool(true)) {
        return;
    }
    if let Some(kind) = node.get_mut("type").filter(|kind| kind.is_string() && **kind != "null") {
        *kind = json!([kind.take(), "null"]);
        node.shift_remove("nullable");
    }
}

fn check_keywords(node: &Map<String, Value>) -> Result<(), String> {
    let is_type = |kind: &Value| TYPES.iter().any(|known| kind == known);
    for (keyword, value) in node {
        let is_valid = match (keyword.as_str(), value) {
            ("type", Value::Array(kinds)) => !kinds.is_empty() && kinds.iter().all(is_type),
            ("type", kind) => is_type(kind),
            ("required", names) => names.as_array().is_some_and(|names| names.iter().all(Value::is_string)),
            ("properties" | "$defs" | "definitions", named) => named.is_object(),
            ("anyOf" | "oneOf" | "allOf" | "prefixItems", list) => !items(Some(list)).is_empty(),
            ("items" | "additionalProperties", inner) => inner.is_object() || inner.is_boolean(),
            ("enum", values) => values.is_array(),
            ("description" | "title" | "pattern" | "$ref", text) => text.is_string(),
            _ => true,
        };
        if !is_valid {
            return Err(format!("has an invalid `{keyword}`: {}", quoted(&value.to_string())));
        }
    }
    Ok(())
}

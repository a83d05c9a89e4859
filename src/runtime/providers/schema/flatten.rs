//! Gives a tool's schema a plain object at its root. No API takes alternatives there.

use indexmap::{IndexMap, IndexSet};
use serde_json::{Map, Value, json};

use super::{COMBINATORS, describe, has_type, items, resolve};

/// Keywords that OpenAI rejects at the root, beside the combinators.
const CONDITIONS: [&str; 3] = ["not", "enum", "const"];
/// The most subschemas that are merged, since references can multiply them without end.
const MAX_MERGED: usize = 256;

type Root = Map<String, Value>;

/// The root as an object with the properties of all its branches, and whether a condition is now only described.
pub(super) fn object_at_root(schema: Value) -> Result<(Root, bool), String> {
    let mut root = schema.as_object().ok_or("must be an object's")?.clone();
    if let Some(reference) = root.shift_remove("$ref") {
        let target = reference.as_str().and_then(|reference| resolve(&schema, reference)?.as_object());
        root = target.cloned().unwrap_or_default().into_iter().chain(root).collect();
    }
    if root.contains_key("type") && !has_type(&root, "object") {
        return Err("must be an object's".into());
    }
    root.insert("type".into(), "object".into());
    let nested = || COMBINATORS.iter().chain(&CONDITIONS).chain(&["$ref"]);
    if !nested().any(|keyword| root.contains_key(*keyword)) {
        return Ok((root, false));
    }
    let mut merger = Merger { schema: &schema, merged: 0 };
    let Properties { schemas, required } = merger.properties(&root)?;
    let moved = nested().filter_map(|keyword| root.shift_remove_entry(*keyword)).collect();
    root.insert("properties".into(), schemas.into_iter().collect());
    root.insert("required".into(), required.into_iter().collect());
    describe(&mut root, moved);
    Ok((root, true))
}

#[derive(Default)]
struct Properties {
    schemas: IndexMap<String, Value>,
    required: IndexSet<Value>,
}

struct Merger<'s> {
    schema: &'s Value,
    merged: usize,
}

impl Merger<'_> {
    /// The properties that a schema's objects may have, and those that all of them have.
    fn properties(&mut self, node: &Root) -> Result<Properties, String> {
        self.merged += 1;
        if self.merged > MAX_MERGED {
            return Err(format!("combines more than the limit of {MAX_MERGED} schemas at its root"));
        }
        let own = node.get("properties").and_then(Value::as_object).into_iter().flatten();
        let mut all = Properties {
            schemas: own.map(|(name, schema)| (name.clone(), schema.clone())).collect(),
            required: items(node.get("required")).iter().cloned().collect(),
        };
        let target =
            node.get("$ref").and_then(Value::as_str).and_then(|reference| resolve(self.schema, reference));
        for part in target.into_iter().chain(items(node.get("allOf"))).filter_map(Value::as_object) {
            all.add(self.properties(part)?);
        }
        for keyword in ["anyOf", "oneOf"] {
            all.add(self.alternatives(items(node.get(keyword)))?);
        }
        Ok(all)
    }

    fn alternatives(&mut self, branches: &[Value]) -> Result<Properties, String> {
        let mut variants = IndexMap::<String, IndexSet<Value>>::new();
        let mut required: Option<IndexSet<Value>> = None;
        let objects = branches.iter().filter_map(Value::as_object);
        for branch in objects.filter(|branch| !branch.contains_key("type") || has_type(branch, "object")) {
            let branch = self.properties(branch)?;
            for (name, schema) in branch.schemas {
                variants.entry(name).or_default().insert(schema);
            }
            required = Some(required.map_or(branch.required.clone(), |so_far| &so_far & &branch.required));
        }
        let either = |mut variants: IndexSet<Value>| match variants.len() {
            1 => variants.pop().unwrap_or_default(),
            _ => json!({"anyOf": Vec::from_iter(variants)}),
        };
        let schemas = variants.into_iter().map(|(name, variants)| (name, either(variants))).collect();
        Ok(Properties { schemas, required: required.unwrap_or_default() })
    }
}

impl Properties {
    /// A property that both have keeps its first schema. The description still has the other.
    fn add(&mut self, more: Properties) {
        for (name, schema) in more.schemas {
            self.schemas.entry(name).or_insert(schema);
        }
        self.required.extend(more.required);
    }
}

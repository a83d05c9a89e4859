//! The providers' limits on the size of strict schemas.

use serde_json::{Map, Value};

use super::{items, required, subschemas};

fn properties(node: &Map<String, Value>) -> impl Iterator<Item = (&String, &Value)> {
    node.get("properties").and_then(Value::as_object).into_iter().flatten()
}

/// Visits each subschema, with the number of objects that it is in, itself included. A definition starts afresh.
fn walk(schema: &Value, depth: usize, visit: &mut impl FnMut(&Map<String, Value>, usize)) {
    let Value::Object(node) = schema else { return };
    let inside = depth + usize::from(node.contains_key("properties"));
    visit(node, inside);
    let is_definitions = |keyword: &str| matches!(keyword, "$defs" | "definitions");
    for (keyword, value) in node {
        for child in subschemas(keyword, value) {
            walk(child, if is_definitions(keyword) { 0 } else { inside }, visit);
        }
    }
}

/// Checks the limits of OpenAI's guide to structured outputs. The error names the one that is passed.
pub(super) fn check_openai(schema: &Value) -> Result<(), &'static str> {
    let (mut deepest, mut property_count, mut enum_values, mut chars, mut has_long_enum) =
        (0, 0, 0, 0, false);
    walk(schema, 0, &mut |node, depth| {
        let values = items(node.get("enum"));
        let text_length = |value: &Value| value.as_str().map_or(0, |text| text.chars().count());
        let enum_chars: usize = values.iter().map(text_length).sum();
        deepest = deepest.max(depth);
        property_count += properties(node).count();
        enum_values += values.len();
        chars += enum_chars + node.get("const").map_or(0, text_length);
        chars += properties(node).map(|(name, _)| name.chars().count()).sum::<usize>();
        has_long_enum |= values.len() > 250 && enum_chars > 15_000;
    });
    let limits = [
        (deepest > 10, "objects nested more than 10 deep"),
        (property_count > 5_000, "more than 5,000 properties"),
        (enum_values > 1_000, "more than 1,000 enum values"),
        (chars > 120_000 || has_long_enum, "so much text in names and enum values"),
    ];
    limits.into_iter().find(|(is_passed, _)| *is_passed).map_or(Ok(()), |(_, limit)| Err(limit))
}

/// What is left of Claude's limits, which hold for all the strict schemas of a request together.
pub(in crate::runtime::providers) struct ClaudeAllowance {
    tools: usize,
    optional: usize,
    unions: usize,
}

impl ClaudeAllowance {
    pub fn new(has_large_schemas: bool) -> ClaudeAllowance {
        match has_large_schemas {
            true => ClaudeAllowance { tools: 256, optional: usize::MAX, unions: usize::MAX },
            false => ClaudeAllowance { tools: 20, optional: 24, unions: 16 },
        }
    }

    /// Takes a schema's share, or names the limit that it would pass.
    pub fn take(&mut self, schema: &Value, is_tool: bool) -> Result<(), &'static str> {
        let (mut optional, mut unions) = (0, 0);
        walk(schema, 0, &mut |node, _| {
            let required = required(node);
            for (name, property) in properties(node) {
                optional += usize::from(!required.contains(name.as_str()));
                unions +=
                    usize::from(property.get("anyOf").is_some() || items(property.get("type")).len() > 1);
            }
        });
        *self = ClaudeAllowance {
            tools: self.tools.checked_sub(is_tool.into()).ok_or("so many strict tools")?,
            optional: self.optional.checked_sub(optional).ok_or("more than 24 optional fields")?,
            unions: self
                .unions
                .checked_sub(unions)
                .ok_or("more than 16 fields that are unions or may be null")?,
        };
        Ok(())
    }
}

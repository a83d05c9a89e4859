//! Finds recursion in a schema.

use std::collections::HashMap;

use serde_json::Value;

use super::{SUBSCHEMAS, required, resolve};

pub(super) fn is_recursive(root: &Value) -> bool {
    has_cycle(root, true)
}

/// Whether a cycle of required properties exists, even if only an optional property leads to the cycle.
pub(super) fn is_recursive_through_required(root: &Value) -> bool {
    has_cycle(root, false)
}

/// A depth-first search from every referenced schema. The stack is explicit, as a chain can be any length.
fn has_cycle(root: &Value, through_optional: bool) -> bool {
    #[derive(PartialEq)]
    enum VisitState {
        Open,
        Done,
    }
    let mut visits = HashMap::new();
    let mut starts = vec!["#"];
    while let Some(start) = starts.pop() {
        let mut stack = vec![(start, VisitState::Open)];
        while let Some((reference, visit)) = stack.pop() {
            match (&visit, visits.get(reference)) {
                (VisitState::Open, Some(VisitState::Open)) => return true,
                (VisitState::Open, Some(VisitState::Done)) => continue,
                (VisitState::Open, None) => {
                    stack.push((reference, VisitState::Done));
                    let target = resolve(root, reference);
                    for_each_reference(target.unwrap_or(&Value::Null), false, &mut |next, is_optional| {
                        if through_optional || !is_optional {
                            stack.push((next, VisitState::Open))
                        } else {
                            starts.push(next)
                        }
                    });
                }
                (VisitState::Done, _) => {}
            }
            visits.insert(reference, visit);
        }
    }
    false
}

/// Visits each `$ref`, and says whether it lies inside a property that is not required.
fn for_each_reference<'a>(schema: &'a Value, is_optional: bool, visit: &mut dyn FnMut(&'a str, bool)) {
    match schema {
        Value::Array(schemas) => {
            schemas.iter().for_each(|schema| for_each_reference(schema, is_optional, visit))
        }
        Value::Object(node) => {
            if let Some(Value::String(reference)) = node.get("$ref") {
                visit(reference, is_optional);
            }
            for nested in SUBSCHEMAS.iter().filter_map(|keyword| node.get(*keyword)) {
                for_each_reference(nested, is_optional, visit);
            }
            let required = required(node);
            for (name, property) in node.get("properties").and_then(Value::as_object).into_iter().flatten() {
                for_each_reference(property, is_optional || !required.contains(name.as_str()), visit);
            }
        }
        _ => {}
    }
}

//! Checks arguments against a tool's JSON Schema.
//!
//! `pattern`, `format`, `multipleOf`, `not` and conditions are not checked, and `oneOf` is read as `anyOf`. So no valid
//! call is refused, and a check that gives up can only refuse.

use std::cmp::Ordering::{Equal, Greater, Less};

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value as Json};

use super::reason::shown;
use crate::runtime::limits::{NESTING, SCHEMA_STEPS};

/// Each level of a value may take a `$ref` and a branch too.
const DEPTH: usize = 3 * NESTING;

/// The error is a clause, such as "`to` must be a string".
pub(super) fn check(schema: &Json, arguments: &Json) -> Result<(), String> {
    SchemaCheck { root: schema, steps: 0 }.value(schema, arguments, 0).map_err(|Misfit { path, fault }| {
        let path: String = path.into_iter().rev().collect();
        let subject = if path.is_empty() {
            "the whole".to_owned()
        } else {
            shown(path.strip_prefix('.').unwrap_or(&path))
        };
        format!("{subject} {fault}")
    })
}

struct Misfit {
    /// The steps from the value out to the arguments, such as `[0]` and `.to`.
    path: Vec<String>,
    fault: String,
}

impl Misfit {
    fn new(fault: impl Into<String>) -> Misfit {
        Misfit { path: Vec::new(), fault: fault.into() }
    }

    fn within(mut self, step: String) -> Misfit {
        self.path.push(step);
        self
    }
}

struct SchemaCheck<'s> {
    root: &'s Json,
    steps: usize,
}

fn list<'s>(schema: &'s Json, keyword: &str) -> Option<&'s [Json]> {
    schema.get(keyword)?.as_array().map(Vec::as_slice)
}

impl SchemaCheck<'_> {
    fn value(&mut self, schema: &Json, value: &Json, depth: usize) -> Result<(), Misfit> {
        self.steps += 1 + list(schema, "enum").map_or(0, |choices| choices.len() / 64);
        if self.steps > SCHEMA_STEPS || depth > DEPTH {
            return Err(Misfit::new("is too complex to check"));
        }
        if *schema == false {
            return Err(Misfit::new("is not expected"));
        }
        if value.is_null() && schema.get("nullable").is_some_and(|nullable| *nullable == true) {
            return Ok(());
        }
        check_type(schema, value)?;
        check_choices(schema, value)?;
        check_bounds(schema, value)?;
        self.subschemas(schema, value, depth + 1)?;
        match value {
            Json::Object(fields) => self.object(schema, fields, depth + 1),
            Json::Array(items) => self.array(schema, items, depth + 1),
            _ => Ok(()),
        }
    }

    fn subschemas(&mut self, schema: &Json, value: &Json, depth: usize) -> Result<(), Misfit> {
        let pointer = schema.get("$ref").and_then(|target| target.as_str()?.strip_prefix('#'));
        let target =
            pointer.and_then(|pointer| self.root.pointer(&percent_decode_str(pointer).decode_utf8_lossy()));
        for part in target.into_iter().chain(list(schema, "allOf").into_iter().flatten()) {
            self.value(part, value, depth)?;
        }
        ["anyOf", "oneOf"].iter().filter_map(|keyword| list(schema, keyword)).try_for_each(|branches| {
            let mut first = None;
            for branch in branches {
                match self.value(branch, value, depth) {
                    Ok(()) => return Ok(()),
                    Err(misfit) if self.steps > SCHEMA_STEPS => return Err(misfit),
                    Err(misfit) => first = first.or(Some(misfit)),
                }
            }
            first.map_or(Ok(()), Err)
        })
    }

    fn object(&mut self, schema: &Json, fields: &Map<String, Json>, depth: usize) -> Result<(), Misfit> {
        let required = list(schema, "required").unwrap_or_default();
        self.steps += required.len() + fields.len();
        if let Some(name) = required.iter().filter_map(Json::as_str).find(|name| !fields.contains_key(*name))
        {
            return Err(Misfit::new("is missing").within(format!(".{name}")));
        }
        let others = schema.get("additionalProperties").filter(|_| schema.get("patternProperties").is_none());
        for (name, field) in fields {
            let own = schema.get("properties").and_then(|properties| properties.get(name));
            // Under a strict schema, a model writes null for a property that it leaves out.
            let is_left_out =
                field.is_null() && own.is_some() && !required.iter().any(|needed| needed == name);
            if let Some(schema) = own.or(others).filter(|_| !is_left_out) {
                self.value(schema, field, depth).map_err(|misfit| misfit.within(format!(".{name}")))?;
            }
        }
        Ok(())
    }

    fn array(&mut self, schema: &Json, items: &[Json], depth: usize) -> Result<(), Misfit> {
        // Before draft 2020-12, `items` could be the list of a tuple's schemas.
        let (leading, rest) = match list(schema, "items") {
            Some(leading) => (leading, schema.get("additionalItems")),
            None => (list(schema, "prefixItems").unwrap_or_default(), schema.get("items")),
        };
        for (index, item) in items.iter().enumerate() {
            let Some(schema) = leading.get(index).or(rest) else { break };
            self.value(schema, item, depth).map_err(|misfit| misfit.within(format!("[{index}]")))?;
        }
        Ok(())
    }
}

fn check_type(schema: &Json, value: &Json) -> Result<(), Misfit> {
    let Some(given) = schema.get("type") else { return Ok(()) };
    let names = || given.as_array().into_iter().flatten().chain([given]).filter_map(Json::as_str);
    let fits = |name: &str| match name {
        "null" => value.is_null(),
        "boolean" => value.is_boolean(),
        "string" => value.is_string(),
        "number" => value.is_number(),
        "integer" => value.as_f64().is_some_and(|number| number.fract() == 0.0),
        "array" => value.is_array(),
        "object" => value.is_object(),
        _ => true,
    };
    match names().any(fits) {
        true => Ok(()),
        false => Err(Misfit::new(format!(
            "must have the type {}",
            names().take(7).collect::<Vec<_>>().join(" or ")
        ))),
    }
}

fn check_choices(schema: &Json, value: &Json) -> Result<(), Misfit> {
    let is_float = |choice: &Json| choice.is_f64() || value.is_f64();
    let equals = |choice: &Json| choice == value || is_float(choice) && choice.as_f64() == value.as_f64();
    let is_listed = list(schema, "enum").is_none_or(|choices| choices.iter().any(equals));
    match is_listed && schema.get("const").is_none_or(equals) {
        true => Ok(()),
        false => Err(Misfit::new("is not one of the values on offer")),
    }
}

fn check_bounds(schema: &Json, value: &Json) -> Result<(), Misfit> {
    let (least, most) = match value {
        Json::Number(_) => ("minimum", "maximum"),
        Json::String(_) => ("minLength", "maxLength"),
        Json::Array(_) => ("minItems", "maxItems"),
        Json::Object(_) => ("minProperties", "maxProperties"),
        _ => return Ok(()),
    };
    let size = || match value {
        Json::String(text) => Some(text.chars().count() as f64),
        Json::Array(items) => Some(items.len() as f64),
        Json::Object(fields) => Some(fields.len() as f64),
        number => number.as_f64(),
    };
    let inclusive = [(least, [Less; 2]), (most, [Greater; 2])];
    let exclusive = [("exclusiveMinimum", [Less, Equal]), ("exclusiveMaximum", [Greater, Equal])];
    for (keyword, refused) in inclusive.into_iter().chain(exclusive.into_iter().filter(|_| value.is_number()))
    {
        let Some(bound) = schema.get(keyword).and_then(Json::as_f64) else { continue };
        if size().is_some_and(|size| size.partial_cmp(&bound).is_some_and(|order| refused.contains(&order))) {
            return Err(Misfit::new(format!("is past its `{keyword}` of {bound}")));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn fault(schema: Json, value: Json) -> String {
        let root =
            json!({"properties": {"a": schema}, "required": ["a"], "$defs": {"a b": {"type": "integer"}}});
        check(&root, &json!({"a": value})).err().unwrap_or_default()
    }

    #[test]
    fn each_keyword_takes_one_value_and_names_the_fault_of_another() {
        let closed = json!({"properties": {"b": {"type": "string"}}, "additionalProperties": false});
        for (schema, good, bad, cause) in [
            (json!({"type": "integer"}), json!(2.0), json!(2.5), "`a` must have the type integer"),
            (
                json!({"type": ["string", "null"]}),
                json!(null),
                json!(1),
                "`a` must have the type string or null",
            ),
            (
                json!({"type": "string", "nullable": true}),
                json!(null),
                json!(1),
                "`a` must have the type string",
            ),
            (json!({"enum": [1, "x"]}), json!(1.0), json!("y"), "`a` is not one of the values on offer"),
            (json!({"const": "x"}), json!("x"), json!(1.5), "`a` is not one of the values on offer"),
            (json!({"exclusiveMinimum": 0}), json!(0.1), json!(0), "`a` is past its `exclusiveMinimum` of 0"),
            (json!({"maxLength": 1}), json!("é"), json!("ee"), "`a` is past its `maxLength` of 1"),
            (json!({"minItems": 1}), json!([0]), json!([]), "`a` is past its `minItems` of 1"),
            (
                json!({"items": {"$ref": "#/$defs/a%20b"}}),
                json!([1]),
                json!([1, ""]),
                "`a[1]` must have the type integer",
            ),
            (
                json!({"items": [{}], "additionalItems": false}),
                json!([1]),
                json!([1, 2]),
                "`a[1]` is not expected",
            ),
            (
                json!({"prefixItems": [{"type": "null"}]}),
                json!([null, 1]),
                json!([1]),
                "`a[0]` must have the type null",
            ),
            (json!({"required": ["b"]}), json!({"b": 0}), json!({}), "`a.b` is missing"),
            (closed, json!({"b": null}), json!({"c": null}), "`a.c` is not expected"),
            (
                json!({"oneOf": [{"type": "array"}, {"type": "null"}]}),
                json!(null),
                json!(1),
                "`a` must have the type array",
            ),
            (json!({"allOf": [{}, {"maximum": 1}]}), json!(1), json!(2), "`a` is past its `maximum` of 1"),
        ] {
            assert_eq!(fault(schema.clone(), good), "", "{schema}");
            assert_eq!(fault(schema, bad), cause);
        }
    }

    #[test]
    fn a_schema_that_never_ends_refuses() {
        let itself = json!({"$ref": "#/properties/a"});
        assert_eq!(fault(itself.clone(), json!(1)), "`a` is too complex to check");
        assert_eq!(fault(json!({"anyOf": [itself, itself]}), json!(1)), "`a` is too complex to check");
    }
}

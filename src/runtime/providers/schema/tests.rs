use super::strict::StrictSchema;
use super::*;
use crate::plan::Api;

fn strict(api: Api, schema: &Value) -> Result<StrictSchema, &'static str> {
    super::strict(api, schema, Reading::Record)
}

fn record(properties: Value, required: Value) -> Value {
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

fn tree(required: Value) -> Value {
    let node = record(json!({"next": {"anyOf": [{"$ref": "#/$defs/Node"}, {"type": "null"}]}}), required);
    for_output(&json!({"$ref": "#/$defs/Node", "$defs": {"Node": node}}))
}

#[test]
fn a_root_that_is_not_an_object_is_wrapped_and_unwrapped() {
    let schema = json!({"type": "array", "items": {"anyOf": [{"$ref": "#"}, {"$ref": "#/$defs/N"}]},
        "$defs": {"N": {}}});
    let inner =
        json!({"type": "array", "items": {"anyOf": [{"$ref": "#/properties/value"}, {"$ref": "#/$defs/N"}]}});
    let mut expected = record(json!({"value": inner}), json!(["value"]));
    expected["$defs"] = json!({"N": {}});
    assert_eq!(for_output(&schema), expected);
    assert_eq!(parse_typed_answer(r#"{"value": [1]}"#, &schema), Ok(json!([1])));
    assert_eq!(parse_typed_answer("[1]", &schema), Ok(json!([1])));
    assert_eq!(parse_typed_answer(r#"{"value": 1}"#, &expected), Ok(json!({"value": 1})));
    assert_eq!(parse_typed_answer("[1", &schema).unwrap_err(), "the answer is not JSON (line 1, column 2)");
}

#[test]
fn openai_requires_every_field() {
    let adapted = strict(Api::OpenaiChat, &tree(json!([]))).unwrap().schema;
    assert_eq!(adapted, tree(json!(["next"])));
    let optional = record(json!({"a": {"type": "string"}}), json!([]));
    assert_eq!(strict(Api::OpenaiChat, &optional).unwrap_err(), "an optional field that cannot be null");
}

#[test]
fn what_cannot_be_enforced_is_named() {
    let holding = |field: Value| record(json!({"a": field}), json!(["a"]));
    let map = holding(json!({"type": "object", "additionalProperties": {"type": "string"}}));
    assert_eq!(strict(Api::Anthropic, &map).unwrap_err(), "a map");
    assert_eq!(strict(Api::Gemini, &map).unwrap().schema, map);
    assert_eq!(strict(Api::OpenaiChat, &holding(json!({}))).unwrap_err(), "a value of any type");
    assert_eq!(strict(Api::Bedrock, &tree(json!([]))).unwrap_err(), "a recursive type");
    assert!(strict(Api::Gemini, &tree(json!([]))).is_ok());
    assert!(strict(Api::Gemini, &tree(json!(["next"]))).is_err());
}

#[test]
fn a_definition_used_twice_is_not_recursion() {
    let mut schema =
        record(json!({"a": {"$ref": "#/$defs/S"}, "b": {"$ref": "#/$defs/S"}}), json!(["a", "b"]));
    schema["$defs"] = json!({"S": {"type": "string"}});
    assert_eq!(strict(Api::Anthropic, &schema).unwrap().schema, schema);
}

#[test]
fn rejected_keywords_are_respelled_or_described() {
    let schema =
        record(json!({"minimum": {"type": "integer", "minimum": 1, "description": "N."}}), json!([]));
    let StrictSchema { schema, relaxed } = strict(Api::Anthropic, &schema).unwrap();
    assert_eq!(
        schema["properties"],
        json!({"minimum": {"type": "integer", "description": "N.\n\n{\"minimum\":1}"}})
    );
    assert_eq!(Vec::from_iter(relaxed), ["minimum"]);
    let schema = json!({"oneOf": [{"const": "a"}, {"$ref": "#/$defs/S", "description": "S."}]});
    let expected =
        json!({"anyOf": [{"enum": ["a"]}, {"description": "S.", "anyOf": [{"$ref": "#/$defs/S"}]}]});
    assert_eq!(strict(Api::Gemini, &schema).unwrap().schema, expected);
}

#[test]
fn a_record_with_very_many_fields_is_fitted() {
    let names = || (0..20_000).map(|number| format!("field{number}"));
    let schema = record(names().map(|name| (name, json!({"type": "string"}))).collect(), names().collect());
    assert_eq!(strict(Api::Gemini, &schema).unwrap().schema, schema);
    assert_eq!(strict(Api::OpenaiChat, &schema).unwrap_err(), "more than 5,000 properties");
}

fn fitted(api: Api, schema: Value) -> Value {
    fit(api, &schema).unwrap().schema
}

#[test]
fn older_drafts_and_openapi_are_respelled() {
    let given = json!({"$schema": "http://json-schema.org/draft-07/schema#", "type": "object", "properties": {
        "pair": {"type": "array", "items": [{"type": "string"}], "additionalItems": false, "required": true},
        "size": {"type": "number", "minimum": 0, "exclusiveMinimum": true, "nullable": true, "enum": null}}});
    let expected = json!({"type": "object", "required": ["pair"], "properties": {
        "pair": {"type": "array", "prefixItems": [{"type": "string"}], "items": false},
        "size": {"type": ["number", "null"], "exclusiveMinimum": 0}}});
    assert_eq!(fitted(Api::Anthropic, given), expected);
}

#[test]
fn a_reference_into_a_schema_gets_one_definition_however_it_is_spelled() {
    let given = json!({"type": "object", "properties": {"a": {"type": "string"},
        "b": {"$ref": "#/properties/a"}, "c": {"$ref": "#/pr%6fperties/a"}}});
    let schema = fitted(Api::Gemini, given);
    assert_eq!(schema["$defs"].as_object().unwrap().len(), 1);
    for name in ["b", "c"] {
        let reference = schema["properties"][name]["$ref"].as_str().unwrap();
        assert!(is_plain_reference(reference));
        assert_eq!(resolve(&schema, reference), Some(&json!({"type": "string"})));
    }
}

#[test]
fn alternatives_at_the_root_become_one_object_that_describes_them() {
    let branch = |kind: &str, own: &str| {
        record(json!({"kind": {"const": kind}, own: {"type": "string"}}), json!(["kind", own]))
    };
    let given = json!({"anyOf": [branch("file", "path"), branch("page", "url")]});
    let FittedSchema { schema, is_loosened } = fit(Api::Anthropic, &given).unwrap();
    assert!(is_loosened && schema.get("anyOf").is_none());
    assert_eq!(schema["properties"]["kind"], json!({"anyOf": [{"const": "file"}, {"const": "page"}]}));
    assert_eq!((&schema["required"], &schema["description"]), (&json!(["kind"]), &json!(given.to_string())));
}

#[test]
fn a_schema_that_cannot_be_fitted_says_why() {
    for (schema, cause) in [
        (json!({"type": "string"}), "must be an object's"),
        (json!({"properties": {"a": {"$ref": "https://x.test/a"}}}), "which is not in it"),
        (json!({"properties": {"a": {"type": "int"}}}), "has an invalid `type`"),
        (json!({"allOf": [{"$ref": "#"}]}), "combines more than the limit"),
    ] {
        let error = fit(Api::OpenaiChat, &schema).err().unwrap();
        assert!(error.contains(cause), "{error}");
    }
}

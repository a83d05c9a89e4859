//! The contract as JSON Schema, for validators and for other languages' generators.
//!
//! This schema describes the data that the engine accepts. The stricter schemas that models are given come from the
//! plan.

use serde_json::{Map, Value as Json, json};

use super::names::{NameRole, TypeNames};
use super::{Direction, HostContract, NOTICE, TypedField};
use crate::plan::{TOOLS, Type};
use crate::tooling::report::ReportSubject;

pub(crate) fn json_schema(subject: &ReportSubject) -> Json {
    let contract = HostContract::of(subject);
    let plan = &subject.plan;
    let names = TypeNames::new(&contract, &[], &[NameRole::Data, NameRole::Args, NameRole::Result]);
    let mut definitions = Map::new();
    let mut define = |role, name, about: Option<&str>, schema| {
        definitions.insert(names.of(role, name), with(schema, "description", about))
    };
    for declared in &contract.enums {
        let schema = json!({"type": "string", "enum": declared.variants});
        define(NameRole::Declared, declared.name, declared.about, schema);
    }
    for record in &contract.records {
        let schema = object(&record.fields, Direction::FromHost, &names);
        define(NameRole::Declared, record.name, record.about, schema);
    }
    // Data may be shared by prompts, so only a name that the whole project lacks is a mistake.
    let known: Vec<_> =
        plan.inputs.keys().chain(plan.sources.keys()).map(String::as_str).chain([TOOLS]).collect();
    for data in &contract.prompts {
        let schema = object(&data.fields, Direction::FromHost, &names);
        let mut schema = with(schema, "propertyNames", Some(json!({"enum": known})));
        if let Some(Json::Object(properties)) = schema.get_mut("properties").filter(|_| data.takes_tools) {
            properties.insert(TOOLS.to_owned(), host_tools());
        }
        define(NameRole::Data, data.name, data.about, schema);
    }
    for function in &contract.functions {
        define(NameRole::Args, function.name, None, object(&function.args, Direction::ToHost, &names));
        define(NameRole::Result, function.name, function.about, schema(function.result, &names));
    }
    let prompts =
        contract.prompts.iter().map(|data| (data.name, reference(&names.of(NameRole::Data, data.name))));
    let sources = contract.functions.iter().map(|function| {
        let parts = [("args", NameRole::Args), ("result", NameRole::Result)];
        let parts = parts.map(|(key, role)| (key, reference(&names.of(role, function.name))));
        (function.name, closed_object(parts))
    });
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$comment": NOTICE,
        "type": "object",
        "properties": {"prompts": closed_object(prompts), "sources": closed_object(sources)},
        "additionalProperties": false,
        "$defs": definitions,
    })
}

/// Adds a keyword to a schema, if there is a value for it.
fn with(mut schema: Json, key: &str, value: Option<impl Into<Json>>) -> Json {
    if let (Json::Object(entries), Some(value)) = (&mut schema, value) {
        entries.insert(key.to_owned(), value.into());
    }
    schema
}

fn reference(name: &str) -> Json {
    let name = percent_encoding::utf8_percent_encode(name, percent_encoding::CONTROLS);
    json!({"$ref": format!("#/$defs/{name}")})
}

fn closed_object<'a>(properties: impl IntoIterator<Item = (&'a str, Json)>) -> Json {
    json!({"type": "object", "properties": Json::from_iter(properties), "additionalProperties": false})
}

fn object(fields: &[TypedField<'_>], direction: Direction, names: &TypeNames<'_>) -> Json {
    let property = |field: &TypedField<'_>| {
        let schema = with(schema(&field.ty, names), "description", field.about);
        with(schema, "default", field.default.cloned())
    };
    let properties: Json = fields.iter().map(|field| (field.name, property(field))).collect();
    let required: Vec<_> =
        fields.iter().filter(|field| !field.may_be_absent(direction)).map(|field| field.name).collect();
    json!({"type": "object", "properties": properties, "required": required})
}

fn schema(ty: &Type, names: &TypeNames<'_>) -> Json {
    match ty {
        Type::String | Type::Duration => json!({"type": "string"}),
        Type::Int => json!({"type": "integer"}),
        Type::Float => json!({"type": "number"}),
        Type::Bool => json!({"type": "boolean"}),
        Type::Timestamp => json!({"type": "string", "format": "date-time"}),
        Type::Json => json!({}),
        Type::Media => media(),
        Type::Messages => json!({"type": "array", "items": {"type": "object"}}),
        Type::List(item) => json!({"type": "array", "items": schema(item, names)}),
        Type::Map(value) => json!({"type": "object", "additionalProperties": schema(value, names)}),
        Type::Optional(inner) => json!({"anyOf": [schema(inner, names), {"type": "null"}]}),
        Type::Named(name) => reference(&names.of(NameRole::Declared, name)),
    }
}

fn media() -> Json {
    let keys =
        ["url", "data", "text", "media_type", "name"].map(|key| (key, json!({"type": ["string", "null"]})));
    json!({
        "type": ["string", "object"],
        "properties": Json::from_iter(keys),
        "anyOf": [{"required": ["url"]}, {"required": ["data", "media_type"]}, {"required": ["text"]}],
    })
}

fn host_tools() -> Json {
    let properties =
        json!({"name": {"type": "string"}, "description": {"type": "string"}, "schema": {"type": "object"}});
    let tool =
        json!({"type": "object", "properties": properties, "required": ["name", "description", "schema"]});
    json!({"type": ["array", "null"], "items": tool})
}

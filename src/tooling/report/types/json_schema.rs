//! The contract as JSON Schema, for validators and for other languages' generators.
//!
//! It describes what the engine takes. The schemas that models are given are stricter, and are the plan's.

use serde_json::{Map, Value as Json, json};

use super::names::{Names, Role};
use super::{Contract, Field, NOTICE, Way};
use crate::plan::{TOOLS, Type};
use crate::tooling::report::Subject;

pub(crate) fn json_schema(subject: &Subject) -> Json {
    let (contract, plan) = (Contract::of(subject), &subject.plan);
    let names = Names::new(&contract, &[], &[Role::Data, Role::Args, Role::Result]);
    let mut definitions = Map::new();
    let mut define =
        |role, name, about, schema| definitions.insert(names.of(role, name), described(schema, about));
    for declared in &contract.enums {
        define(
            Role::Declared,
            declared.name,
            declared.about,
            json!({"type": "string", "enum": declared.variants}),
        );
    }
    for record in &contract.records {
        define(Role::Declared, record.name, record.about, object(&record.fields, Way::Given, &names));
    }
    // Data may be shared by prompts, so only a name that the whole project lacks is a mistake.
    let known: Vec<_> =
        plan.inputs.keys().chain(plan.sources.keys()).map(String::as_str).chain([TOOLS]).collect();
    for data in &contract.prompts {
        let mut schema =
            with(object(&data.fields, Way::Given, &names), "propertyNames", json!({"enum": known}));
        if let Some(Json::Object(properties)) = schema.get_mut("properties").filter(|_| data.takes_tools) {
            properties.insert(TOOLS.to_owned(), host_tools());
        }
        define(Role::Data, data.name, data.about, schema);
    }
    for function in &contract.functions {
        define(Role::Args, function.name, None, object(&function.args, Way::Received, &names));
        define(Role::Result, function.name, function.about, schema(function.result, &names));
    }
    let prompts =
        contract.prompts.iter().map(|data| (data.name, reference(&names.of(Role::Data, data.name))));
    let sources = contract.functions.iter().map(|function| {
        let parts = [("args", Role::Args), ("result", Role::Result)];
        (function.name, holding(parts.map(|(key, role)| (key, reference(&names.of(role, function.name))))))
    });
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$comment": NOTICE,
        "type": "object",
        "properties": {"prompts": holding(prompts), "sources": holding(sources)},
        "additionalProperties": false,
        "$defs": definitions,
    })
}

fn with(mut schema: Json, key: &str, value: Json) -> Json {
    schema.as_object_mut().map(|entries| entries.insert(key.to_owned(), value));
    schema
}

fn described(schema: Json, about: Option<&str>) -> Json {
    about.into_iter().fold(schema, |schema, about| with(schema, "description", about.into()))
}

fn reference(name: &str) -> Json {
    let name = percent_encoding::utf8_percent_encode(name, percent_encoding::CONTROLS);
    json!({"$ref": format!("#/$defs/{name}")})
}

fn holding<'a>(properties: impl IntoIterator<Item = (&'a str, Json)>) -> Json {
    json!({"type": "object", "properties": Json::from_iter(properties), "additionalProperties": false})
}

fn object(fields: &[Field<'_>], way: Way, names: &Names<'_>) -> Json {
    let property = |field: &Field<'_>| {
        let schema = described(schema(&field.ty, names), field.about);
        field.default.into_iter().fold(schema, |schema, default| with(schema, "default", default.clone()))
    };
    let properties: Json = fields.iter().map(|field| (field.name, property(field))).collect();
    let required: Vec<_> =
        fields.iter().filter(|field| !field.may_be_absent(way)).map(|field| field.name).collect();
    json!({"type": "object", "properties": properties, "required": required})
}

fn schema(ty: &Type, names: &Names<'_>) -> Json {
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
        Type::Named(name) => reference(&names.of(Role::Declared, name)),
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

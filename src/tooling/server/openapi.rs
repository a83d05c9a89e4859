//! Generates `schema/openapi.json`. Its schemas come from the types that the routes read and write.

use std::collections::BTreeMap;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value as Json, json};

use super::assemble::NextRequest;
use super::body::{AssembleRequest, InvalidateRequest, SignRequest, UsageRequest};
use super::error::ErrorBody;
use super::error::ErrorCode::{self, *};
use super::review::ReviewRequest;
use super::routes::{self, Health, Prompts, Status};
use super::{headers, ledger};
use crate::engine::ledger::{Entry, Report};
use crate::runtime::assembly::Assembly;
use crate::runtime::review::Review;
use crate::tooling::generated::assert_current;

const COMMON_ERRORS: [ErrorCode; 3] = [BadRequest, Unauthorized, Forbidden];
const POST_ERRORS: [ErrorCode; 5] = [NotFound, Timeout, TooLarge, Data, Internal];
const ASSEMBLY_ERRORS: [ErrorCode; 6] = [RunConflict, Render, Budget, Target, TooManyRuns, Source];

#[test]
fn the_document_is_current() {
    assert_current("schema/openapi.json", &format!("{:#}\n", document()));
}

fn document() -> Json {
    let settings = SchemaSettings::draft2020_12().with(|s| s.definitions_path = "/components/schemas".into());
    let mut builder = OperationBuilder {
        request_schemas: settings.clone().for_deserialize().into_generator(),
        response_schemas: settings.for_serialize().into_generator(),
    };
    let text = json!({"text/plain": {"schema": {"type": "string"}}});
    let metrics = json!({"description": "In Prometheus's text format", "content": text});
    let paths = json!({
        routes::ASSEMBLE: {"post": builder.assemble()},
        routes::REVIEW: {"post": {
            "operationId": "review",
            "summary": "Judge a call that the model made in answer to a prompt",
            "parameters": [{"name": "name", "in": "path", "required": true, "schema": {"type": "string"}}],
            "requestBody": builder.request_body::<ReviewRequest>(true),
            "responses": builder.ok::<Review>("The verdict", &[&COMMON_ERRORS, &POST_ERRORS, &ASSEMBLY_ERRORS]),
        }},
        routes::RUN: {"delete": {
            "operationId": "endRun",
            "summary": "End a run, and free the values that it pins",
            "parameters": [{"name": "id", "in": "path", "required": true, "schema": {"type": "string"}}],
            "responses": builder.no_content("The run has ended, or was not live", &[&COMMON_ERRORS]),
        }},
        routes::INVALIDATE: {"post": {
            "operationId": "invalidate",
            "summary": "Drop the cached values that an event makes out of date",
            "requestBody": builder.request_body::<InvalidateRequest>(true),
            "responses": builder.no_content("It has taken effect, on every replica", &[&COMMON_ERRORS, &POST_ERRORS, &[Cache]]),
        }},
        routes::USAGE: {"post": {
            "operationId": "recordUsage",
            "summary": "Enter a request in the ledger, with the usage that its provider reported",
            "requestBody": builder.request_body::<UsageRequest>(true),
            "responses": builder.ok::<Entry>("What it cost", &[&COMMON_ERRORS, &POST_ERRORS, &[Ledger]]),
        }},
        routes::SIGN: {"post": {
            "operationId": "sign",
            "summary": "Sign a state, or the stored blocks in some messages",
            "requestBody": builder.request_body::<SignRequest>(true),
            "responses": builder.ok::<Json>("The same, signed", &[&COMMON_ERRORS, &POST_ERRORS]),
        }},
        routes::CACHE: {"get": {
            "operationId": "cacheReport",
            "summary": "What the recorded requests cost, and why the provider's cache was missed",
            "parameters": ledger::PARAMETERS.map(|(name, meaning)| parameter(name, "query", meaning)),
            "responses": builder.ok::<Report>("The report", &[&COMMON_ERRORS, &[Ledger]]),
        }},
        routes::PROMPTS: {"get": builder.get::<Prompts>("prompts", "The prompts' names")},
        routes::STATUS: {"get": builder.get::<Status>("status", "Which plan is in use, and why a newer is not")},
        routes::HEALTH: {"get": {
            "operationId": "health",
            "summary": "Whether the server is up",
            "security": [],
            "responses": builder.ok::<Health>("It is", &[&[BadRequest, Forbidden]]),
        }},
        routes::METRICS: {"get": {
            "operationId": "metrics",
            "summary": "Counts of requests, assemblies and sources",
            "responses": builder.responses(200, metrics, &[&COMMON_ERRORS]),
        }},
        routes::OPENAPI: {"get": builder.get::<BTreeMap<String, Json>>("openapi", "This document")},
    });
    let mut schemas = BTreeMap::from_iter(builder.request_schemas.take_definitions(true));
    schemas.extend(builder.response_schemas.take_definitions(true));
    json!({
        "openapi": "3.1.0",
        "info": {"title": "promptplan", "version": "1", "description": "The interface of `promptplan serve`."},
        "security": [{"token": []}, {}],
        "paths": paths,
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}, "schemas": schemas},
    })
}

struct OperationBuilder {
    request_schemas: SchemaGenerator,
    response_schemas: SchemaGenerator,
}

fn content(schema: impl serde::Serialize) -> Json {
    json!({"application/json": {"schema": schema}})
}

fn header(description: &str) -> Json {
    json!({"description": description, "schema": {"type": "string"}})
}

fn parameter(name: &str, location: &str, description: &str) -> Json {
    let kind = if name == "runs" { "integer" } else { "string" };
    json!({"name": name, "in": location, "description": description, "schema": {"type": kind}})
}

impl OperationBuilder {
    fn assemble(&mut self) -> Json {
        let assembly = self.response_schemas.subschema_for::<Assembly>();
        let next = self.response_schemas.subschema_for::<NextRequest>();
        let provider = json!({"type": "object", "description": "A provider's request body."});
        let success = json!({
            "description": "The assembly, or with a provider's `format`, its request body: alone, or wrapped if there is a `state`",
            "headers": {
                headers::PLAN: header("The hash of the plan that it came from."),
                headers::VERSION: header("The version of the prompt that it used."),
                headers::RUN: header("With `run`: `started` or `continued`."),
                headers::WARNINGS: header("With a provider's format: a JSON list of warnings."),
                headers::PROVIDER_HEADERS: header("With a provider's format: a JSON object of headers to send."),
                headers::TOOL_NAMES: header("With a provider's format: each renamed tool's own name, by the one sent."),
            },
            "content": content(json!({"anyOf": [assembly, next, provider]})),
        });
        json!({
            "operationId": "assemble",
            "summary": "Fetch what a prompt needs, and assemble it",
            "parameters": [
                {"name": "name", "in": "path", "required": true, "schema": {"type": "string"}},
                parameter("traceparent", "header", "W3C trace context, whose trace id the ledger keeps."),
            ],
            "requestBody": self.request_body::<AssembleRequest>(false),
            "responses": self.responses(200, success, &[&COMMON_ERRORS, &POST_ERRORS, &ASSEMBLY_ERRORS]),
        })
    }

    fn get<T: JsonSchema>(&mut self, id: &str, summary: &str) -> Json {
        json!({"operationId": id, "summary": summary, "responses": self.ok::<T>(summary, &[&COMMON_ERRORS])})
    }

    fn request_body<T: JsonSchema>(&mut self, is_required: bool) -> Json {
        json!({"required": is_required, "content": content(self.request_schemas.subschema_for::<T>())})
    }

    fn ok<T: JsonSchema>(&mut self, description: &str, errors: &[&[ErrorCode]]) -> BTreeMap<u16, Json> {
        let content = content(self.response_schemas.subschema_for::<T>());
        self.responses(200, json!({"description": description, "content": content}), errors)
    }

    fn no_content(&mut self, description: &str, errors: &[&[ErrorCode]]) -> BTreeMap<u16, Json> {
        self.responses(204, json!({"description": description}), errors)
    }

    fn responses(&mut self, status: u16, success: Json, errors: &[&[ErrorCode]]) -> BTreeMap<u16, Json> {
        let mut codes = BTreeMap::<_, Vec<_>>::new();
        for code in errors.concat() {
            codes.entry(code.status().as_u16()).or_default().push(format!("`{}`", code.name()));
        }
        let failure = content(self.response_schemas.subschema_for::<ErrorBody>());
        let describe = |names: Vec<String>| json!({"description": names.join(", "), "content": failure});
        let failures = codes.into_iter().map(|(status, names)| (status, describe(names)));
        failures.chain([(status, success)]).collect()
    }
}

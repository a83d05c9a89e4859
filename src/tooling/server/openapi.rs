//! The OpenAPI document. Its schemas come from the types that the routes read and write.

use std::collections::BTreeMap;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value as Json, json};

use super::assemble::NextRequest;
use super::body::{AssembleRequest, InvalidateRequest, UsageRequest};
use super::refusal::{Code, Failure};
use super::routes::{self, Health, Prompts, Status};
use super::{headers, ledger};
use crate::engine::ledger::{Entry, Report};
use crate::runtime::assembly::Assembly;

const OF_ANY_ROUTE: [Code; 3] = [Code::BadRequest, Code::Unauthorized, Code::Forbidden];
const OF_A_POST: [Code; 5] = [Code::NotFound, Code::Timeout, Code::TooLarge, Code::Data, Code::Internal];
const OF_AN_ASSEMBLY: [Code; 6] =
    [Code::RunConflict, Code::Render, Code::Budget, Code::Target, Code::TooManyRuns, Code::Source];

pub(super) fn document() -> Json {
    let settings = SchemaSettings::draft2020_12().with(|s| s.definitions_path = "/components/schemas".into());
    let mut writer = Writer {
        requests: settings.clone().for_deserialize().into_generator(),
        answers: settings.for_serialize().into_generator(),
    };
    let paths = json!({
        routes::ASSEMBLE: {"post": writer.assemble()},
        routes::RUN: {"delete": writer.end_run()},
        routes::INVALIDATE: {"post": writer.invalidate()},
        routes::USAGE: {"post": writer.usage()},
        routes::CACHE: {"get": writer.cache()},
        routes::PROMPTS: {"get": writer.get::<Prompts>("prompts", "The prompts' names")},
        routes::STATUS: {"get": writer.get::<Status>("status", "Which plan is in use, and why a newer is not")},
        routes::HEALTH: {"get": writer.health()},
        routes::METRICS: {"get": writer.metrics()},
        routes::OPENAPI: {"get": writer.get::<BTreeMap<String, Json>>("openapi", "This document")},
    });
    let schemas: BTreeMap<_, _> = writer
        .requests
        .take_definitions(true)
        .into_iter()
        .chain(writer.answers.take_definitions(true))
        .collect();
    json!({
        "openapi": "3.1.0",
        "info": {"title": "promptplan", "version": "1", "description": "The interface of `promptplan serve`."},
        "security": [{"token": []}, {}],
        "paths": paths,
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}, "schemas": schemas},
    })
}

struct Writer {
    requests: SchemaGenerator,
    answers: SchemaGenerator,
}

fn content(schema: impl serde::Serialize) -> Json {
    json!({"application/json": {"schema": schema}})
}

fn header(description: &str) -> Json {
    json!({"description": description, "schema": {"type": "string"}})
}

fn parameter(name: &str, place: &str, description: &str) -> Json {
    let kind = if name == "runs" { "integer" } else { "string" };
    json!({"name": name, "in": place, "description": description, "schema": {"type": kind}})
}

impl Writer {
    fn assemble(&mut self) -> Json {
        let (assembly, next) =
            (self.answers.subschema_for::<Assembly>(), self.answers.subschema_for::<NextRequest>());
        let provider = json!({"type": "object", "description": "A provider's request body."});
        let success = json!({
            "description": "The assembly, or with a provider's `format`, its request body: alone, or wrapped if there is a `state`",
            "headers": {
                headers::PLAN: header("The hash of the plan that it came from."),
                headers::RUN: header("With `run`: `started` or `continued`."),
                headers::WARNINGS: header("With a provider's format: a JSON list of warnings."),
                headers::PROVIDER_HEADERS: header("With a provider's format: a JSON object of headers to send."),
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
            "requestBody": {"required": false, "content": content(self.requests.subschema_for::<AssembleRequest>())},
            "responses": self.responses(200, success, &[&OF_ANY_ROUTE, &OF_A_POST, &OF_AN_ASSEMBLY]),
        })
    }

    fn end_run(&mut self) -> Json {
        let success = json!({"description": "The run has ended, or was not live"});
        json!({
            "operationId": "endRun",
            "summary": "End a run, and free the values that it pins",
            "parameters": [{"name": "id", "in": "path", "required": true, "schema": {"type": "string"}}],
            "responses": self.responses(204, success, &[&OF_ANY_ROUTE]),
        })
    }

    fn invalidate(&mut self) -> Json {
        let success = json!({"description": "It has taken effect, on every replica"});
        json!({
            "operationId": "invalidate",
            "summary": "Drop the cached values that an event makes out of date",
            "requestBody": {"required": true, "content": content(self.requests.subschema_for::<InvalidateRequest>())},
            "responses": self.responses(204, success, &[&OF_ANY_ROUTE, &OF_A_POST, &[Code::Cache]]),
        })
    }

    fn usage(&mut self) -> Json {
        let success =
            json!({"description": "What it cost", "content": content(self.answers.subschema_for::<Entry>())});
        json!({
            "operationId": "recordUsage",
            "summary": "Enter a request in the ledger, with the usage that its provider reported",
            "requestBody": {"required": true, "content": content(self.requests.subschema_for::<UsageRequest>())},
            "responses": self.responses(200, success, &[&OF_ANY_ROUTE, &OF_A_POST, &[Code::Ledger]]),
        })
    }

    fn cache(&mut self) -> Json {
        let success =
            json!({"description": "The report", "content": content(self.answers.subschema_for::<Report>())});
        json!({
            "operationId": "cacheReport",
            "summary": "What the recorded requests cost, and why the provider's cache was missed",
            "parameters": ledger::PARAMETERS.map(|(name, meaning)| parameter(name, "query", meaning)),
            "responses": self.responses(200, success, &[&OF_ANY_ROUTE, &[Code::Ledger]]),
        })
    }

    fn get<T: JsonSchema>(&mut self, id: &str, summary: &str) -> Json {
        let success = json!({"description": summary, "content": content(self.answers.subschema_for::<T>())});
        json!({"operationId": id, "summary": summary, "responses": self.responses(200, success, &[&OF_ANY_ROUTE])})
    }

    fn health(&mut self) -> Json {
        let success =
            json!({"description": "It is", "content": content(self.answers.subschema_for::<Health>())});
        json!({
            "operationId": "health",
            "summary": "Whether the server is up",
            "security": [],
            "responses": self.responses(200, success, &[&[Code::BadRequest, Code::Forbidden]]),
        })
    }

    fn metrics(&mut self) -> Json {
        let text = json!({"text/plain": {"schema": {"type": "string"}}});
        let success = json!({"description": "In Prometheus's text format", "content": text});
        json!({
            "operationId": "metrics",
            "summary": "Counts of requests, assemblies and sources",
            "responses": self.responses(200, success, &[&OF_ANY_ROUTE]),
        })
    }

    fn responses(&mut self, status: u16, success: Json, errors: &[&[Code]]) -> BTreeMap<u16, Json> {
        let mut codes = BTreeMap::<_, Vec<_>>::new();
        for code in errors.concat() {
            codes.entry(code.status().as_u16()).or_default().push(format!("`{}`", code.name()));
        }
        let failure = content(self.answers.subschema_for::<Failure>());
        let describe = |names: Vec<String>| json!({"description": names.join(", "), "content": failure});
        codes
            .into_iter()
            .map(|(status, names)| (status, describe(names)))
            .chain([(status, success)])
            .collect()
    }
}

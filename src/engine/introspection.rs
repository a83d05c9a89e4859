//! Queries on a run's plan, with which the bindings for dynamic languages give host functions native values.

use serde::Serialize;
use serde_json::Value as Json;

use super::Run;
use crate::plan::{Definition, Node, Source, Type, Types};
use crate::runtime::time::{parse_duration, parse_timestamp};

/// A JSON string whose declared type is a timestamp or a duration, for languages with native types for times.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TimeField {
    /// The keys and indices that lead to the string.
    pub path: Vec<Json>,
    /// True for a duration, and false for a timestamp.
    pub is_duration: bool,
    /// The time in microseconds; for a timestamp, since the Unix epoch.
    pub micros: i64,
}

impl Run {
    /// The times in the arguments that a source's function is given.
    pub fn times_in_arguments(&self, source: &str, args: &Json) -> Vec<TimeField> {
        let mut finder = self.time_finder();
        finder.visit_fields(args, self.declared_arguments(source));
        finder.found
    }

    /// The arguments of a source that reloads have added since the engine was loaded.
    pub fn added_arguments(&self, source: &str) -> Vec<&str> {
        let initial = self.state.core.reloader.initial.plan.sources.get(source);
        let is_added =
            |name: &&str| initial.is_some_and(|initial| initial.arguments().all(|(known, _)| known != *name));
        self.declared_arguments(source).map(|(name, _)| name).filter(is_added).collect()
    }

    /// The times in a result of [`Run::value`].
    pub fn times_in_value(&self, source: &str, value: &Json) -> Vec<TimeField> {
        let mut finder = self.time_finder();
        if let Some(source) = self.plan().sources.get(source) {
            finder.visit(value, &source.visible_type());
        }
        finder.found
    }

    /// Whether any prompt of the project can offer a declared tool of this name.
    pub fn declares_tool(&self, name: &str) -> bool {
        self.plan().nodes.iter().any(|node| matches!(node, Node::Tool(tool) if tool.name == name))
    }

    fn declared_arguments<'a>(&'a self, source: &str) -> impl Iterator<Item = (&'a str, &'a Type)> + use<'a> {
        self.plan().sources.get(source).into_iter().flat_map(Source::arguments)
    }

    fn time_finder(&self) -> TimeFinder<'_> {
        TimeFinder { types: &self.plan().types, path: Vec::new(), found: Vec::new() }
    }
}

struct TimeFinder<'a> {
    types: &'a Types,
    path: Vec<Json>,
    found: Vec<TimeField>,
}

impl TimeFinder<'_> {
    fn visit_child(&mut self, step: Json, json: &Json, ty: &Type) {
        self.path.push(step);
        self.visit(json, ty);
        self.path.pop();
    }

    fn visit_fields<'t>(&mut self, object: &Json, fields: impl Iterator<Item = (&'t str, &'t Type)>) {
        for (name, ty) in fields {
            if let Some(json) = object.get(name) {
                self.visit_child(name.into(), json, ty);
            }
        }
    }

    fn record_time(&mut self, is_duration: bool, nanos: Option<i128>) {
        let micros = nanos.and_then(|nanos| nanos.div_euclid(1000).try_into().ok());
        self.found.extend(micros.map(|micros| TimeField { path: self.path.clone(), is_duration, micros }));
    }

    fn visit(&mut self, json: &Json, ty: &Type) {
        match (ty.required(), json) {
            (Type::Timestamp, Json::String(text)) => {
                self.record_time(false, parse_timestamp(text).map(|time| time.as_nanosecond()));
            }
            (Type::Duration, Json::String(text)) => {
                self.record_time(true, parse_duration(text).map(|length| length.as_nanos()));
            }
            (Type::List(ty), Json::Array(items)) => {
                items.iter().enumerate().for_each(|(index, item)| self.visit_child(index.into(), item, ty));
            }
            (Type::Map(ty), Json::Object(entries)) => {
                entries.iter().for_each(|(key, item)| self.visit_child(key.as_str().into(), item, ty));
            }
            (Type::Named(name), _) => {
                if let Some(Definition::Record(fields)) = self.types.get(name) {
                    self.visit_fields(json, fields.iter().map(|(field, ty)| (field.as_str(), ty)));
                }
            }
            _ => {}
        }
    }
}

//! What a host in a dynamic language needs to know of a run's plan, to give its functions native values.

use serde::Serialize;
use serde_json::Value as Json;

use super::Run;
use crate::plan::{Definition, Node, Source, Type, Types};
use crate::runtime::time::{parse_duration, parse_timestamp};

/// A string in some JSON that its type makes a time, for a language that has types for those.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TimeField {
    /// The keys and indices that lead to it.
    pub path: Vec<Json>,
    /// Whether it is a duration, and not a timestamp.
    pub is_duration: bool,
    /// Its microseconds; for a timestamp, since the Unix epoch.
    pub micros: i64,
}

impl Run {
    /// The times in the arguments that a source's function is given.
    pub fn times_in_arguments(&self, source: &str, args: &Json) -> Vec<TimeField> {
        let plan = &self.state.program.plan;
        let mut search = Search { types: &plan.types, path: Vec::new(), found: Vec::new() };
        for (name, ty) in plan.sources.get(source).into_iter().flat_map(|source| source.arguments()) {
            args.get(name).into_iter().for_each(|json| search.within(name.into(), json, ty));
        }
        search.found
    }

    /// The arguments of a source that reloads have added since the engine was loaded.
    pub fn added_arguments(&self, source: &str) -> Vec<&str> {
        let first = self.state.shared.reloader.first.plan.sources.get(source);
        let is_added =
            |name: &&str| first.is_some_and(|first| first.arguments().all(|(known, _)| known != *name));
        let arguments = self.state.program.plan.sources.get(source).into_iter().flat_map(Source::arguments);
        arguments.map(|(name, _)| name).filter(is_added).collect()
    }

    /// The times in what [`Run::value`] gives.
    pub fn times_in_value(&self, source: &str, value: &Json) -> Vec<TimeField> {
        let plan = &self.state.program.plan;
        let mut search = Search { types: &plan.types, path: Vec::new(), found: Vec::new() };
        plan.sources.get(source).into_iter().for_each(|source| search.visit(value, &source.visible_type()));
        search.found
    }

    /// Whether any prompt of the project can offer a declared tool of this name.
    pub fn declares_tool(&self, name: &str) -> bool {
        self.state.program.plan.nodes.iter().any(|node| matches!(node, Node::Tool(tool) if tool.name == name))
    }
}

struct Search<'a> {
    types: &'a Types,
    path: Vec<Json>,
    found: Vec<TimeField>,
}

impl Search<'_> {
    fn within(&mut self, step: Json, json: &Json, ty: &Type) {
        self.path.push(step);
        self.visit(json, ty);
        self.path.pop();
    }

    fn note(&mut self, is_duration: bool, nanos: Option<i128>) {
        let micros = nanos.and_then(|nanos| nanos.div_euclid(1000).try_into().ok());
        self.found.extend(micros.map(|micros| TimeField { path: self.path.clone(), is_duration, micros }));
    }

    fn visit(&mut self, json: &Json, ty: &Type) {
        match (ty.required(), json) {
            (Type::Timestamp, Json::String(text)) => {
                self.note(false, parse_timestamp(text).map(|time| time.as_nanosecond()));
            }
            (Type::Duration, Json::String(text)) => {
                self.note(true, parse_duration(text).map(|length| length.as_nanos()));
            }
            (Type::List(ty), Json::Array(items)) => {
                items.iter().enumerate().for_each(|(index, item)| self.within(index.into(), item, ty));
            }
            (Type::Map(ty), Json::Object(entries)) => {
                entries.iter().for_each(|(key, item)| self.within(key.as_str().into(), item, ty));
            }
            (Type::Named(name), Json::Object(entries)) => {
                let Some(Definition::Record(fields)) = self.types.get(name) else { return };
                for (field, ty) in fields {
                    entries
                        .get(field)
                        .into_iter()
                        .for_each(|item| self.within(field.as_str().into(), item, ty));
                }
            }
            _ => {}
        }
    }
}

//! Queries on a run's plan, with which the bindings for dynamic languages give host functions native values.

use serde::Serialize;
use serde_json::Value as Json;

use super::Run;
use crate::plan::{Definition, Source, Type, Types};
use crate::runtime::error::Error;
use crate::runtime::framework::FrameworkFit;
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
        times_in_fields(&self.plan().types, args, self.declared_arguments(source))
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
        let Some(source) = self.plan().sources.get(source) else { return Vec::new() };
        times_in(&self.plan().types, value, &source.visible_type())
    }

    /// Whether any prompt of the project can offer a declared tool of this name.
    pub fn declares_tool(&self, name: &str) -> bool {
        self.plan().declares_tool(name)
    }

    /// How a prompt suits an agent framework, for the adapter to report at set-up. `cannot` has those of
    /// `tool-choice`, `defer`, `provider` and `durable` that the adapter does not carry.
    pub fn framework_fit(
        &self,
        prompt: &str,
        framework: &str,
        cannot: &[&str],
    ) -> Result<FrameworkFit, Error> {
        FrameworkFit::new(&self.state.program, prompt, framework, cannot)
    }

    fn declared_arguments<'a>(&'a self, source: &str) -> impl Iterator<Item = (&'a str, &'a Type)> + use<'a> {
        self.plan().sources.get(source).into_iter().flat_map(Source::arguments)
    }
}

fn times_in(types: &Types, json: &Json, ty: &Type) -> Vec<TimeField> {
    let time = |is_duration, nanos: Option<i128>| {
        let micros = nanos.and_then(|nanos| nanos.div_euclid(1000).try_into().ok());
        Vec::from_iter(micros.map(|micros| TimeField { path: Vec::new(), is_duration, micros }))
    };
    match (ty.required(), json) {
        (Type::Timestamp, Json::String(text)) => {
            time(false, parse_timestamp(text).map(|at| at.as_nanosecond()))
        }
        (Type::Duration, Json::String(text)) => time(true, parse_duration(text).map(|span| span.as_nanos())),
        (Type::List(ty), Json::Array(items)) => items
            .iter()
            .enumerate()
            .flat_map(|(index, item)| under(index, times_in(types, item, ty)))
            .collect(),
        (Type::Map(ty), Json::Object(entries)) => {
            entries.iter().flat_map(|(key, item)| under(key.as_str(), times_in(types, item, ty))).collect()
        }
        (Type::Named(name), _) if let Some(Definition::Record(fields)) = types.get(name) => {
            times_in_fields(types, json, fields.iter().map(|(field, ty)| (field.as_str(), ty)))
        }
        _ => Vec::new(),
    }
}

fn times_in_fields<'t>(
    types: &Types,
    object: &Json,
    fields: impl Iterator<Item = (&'t str, &'t Type)>,
) -> Vec<TimeField> {
    let in_field = |(name, ty)| Some(under(name, times_in(types, object.get::<&str>(name)?, ty)));
    fields.filter_map(in_field).flatten().collect()
}

/// Puts a key or an index at the start of each path.
fn under(step: impl Into<Json> + Copy, mut times: Vec<TimeField>) -> Vec<TimeField> {
    times.iter_mut().for_each(|time| time.path.insert(0, step.into()));
    times
}

//! Checks what the caller gives.

use std::collections::BTreeSet;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value as Json;

use crate::plan::{Plan, TOOLS, Type, is_tool_name};
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::message::Tool;
use crate::runtime::suggest::{self, quoted};
use crate::runtime::template::tape::{Item, Tape, View};
use crate::runtime::template::{ValidatedValue, Validator, validate_input};

/// The data of one request, checked against the plan. Each value is held as a `V`.
pub(crate) struct Data<V> {
    /// The inputs, and the sources whose values the caller gave.
    pub given: foldhash::HashMap<String, V>,
    pub host_tools: Vec<Tool>,
    pub warnings: Vec<String>,
}

/// What errors call the data of a request.
pub(crate) const DATA: &str = "the data";

fn bad_data(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::Data, cause)
}

pub(crate) fn tape(what: &str, value: impl Serialize) -> Result<Tape, Error> {
    Tape::of(&value).map_err(|error| bad_data(format!("{what} cannot be written as JSON: {error}")))
}

/// The entries of the caller's object.
pub(crate) type Named<'t> = IndexMap<&'t str, Item<'t>, RandomState>;

/// `()` and `None` stand for an empty object.
pub(crate) fn object<'t>(what: &str, tape: &'t Tape) -> Result<Named<'t>, Error> {
    match tape.root().view() {
        View::Object(entries) => Ok(entries.collect()),
        View::Null => Ok(Named::default()),
        _ => Err(bad_data(format!("{what} must be a JSON object"))),
    }
}

impl<V: From<ValidatedValue>> Data<V> {
    pub fn new(given: foldhash::HashMap<String, V>) -> Self {
        Data { given, host_tools: Vec::new(), warnings: Vec::new() }
    }

    /// Checks the given sources and the `wanted` inputs, and fills in those that have a default. All faults are
    /// told at once.
    pub fn read(plan: &Plan, tape: &Tape, named: &Named<'_>, wanted: &[String]) -> Result<Self, Error> {
        let mut data = Self::new(Default::default());
        let mut faults = Vec::new();
        let mut validator = Validator::new(&plan.types, tape.root());
        data.given.reserve(wanted.len());
        let mut keep = |name: &str, read: Result<ValidatedValue, String>| match read {
            Ok(validated) => drop(data.given.insert(name.to_owned(), validated.into())),
            Err(fault) => faults.push(fault),
        };
        for (name, input) in wanted.iter().filter_map(|name| plan.inputs.get_key_value(name)) {
            let (ty, item) = (&input.ty, named.get(name.as_str()).copied());
            // Many languages cannot leave a field out, and write null for it.
            let is_absent = item.is_none_or(|item| item.is_null() && !ty.is_optional());
            let read = match (item, &input.default) {
                (_, Some(default)) if is_absent => validate_input(name, default, ty, &plan.types),
                (None, _) if !ty.is_optional() => Err(missing(name, ty, named, wanted)),
                _ => validator.validate_input(name, item.unwrap_or(Item::NULL), ty),
            };
            keep(name, read);
        }
        // A source may be read by an asked prompt, which `wanted` does not look into.
        for (name, item) in named {
            if let Some(source) = plan.sources.get(*name) {
                keep(name, validator.validate_input(name, *item, &source.visible_type()));
            }
        }
        if !faults.is_empty() {
            return Err(bad_data(faults.join("\n")));
        }
        if let Some(tools) = named.get(TOOLS).filter(|tools| !tools.is_null()) {
            data.host_tools =
                host_tools(&tools.to_bounded_json().map_err(|cause| bad_data(format!("`tools` {cause}")))?)?;
        }
        if named.keys().any(|name| !data.given.contains_key(*name)) {
            data.warnings = undeclared(plan, named);
        }
        Ok(data)
    }
}

fn missing(name: &str, ty: &Type, named: &Named<'_>, wanted: &[String]) -> String {
    let spare = named.keys().copied().filter(|key| !wanted.iter().any(|input| input == key));
    let hint = suggest::nearest(name, spare).map(|near| format!("; the data has {}", quoted(near)));
    format!("input `{name}` is missing: expected `{ty}`{}", hint.unwrap_or_default())
}

fn undeclared(plan: &Plan, named: &Named<'_>) -> Vec<String> {
    const TOLD: usize = 20;
    let names = named.keys().copied().filter(|name| {
        *name != TOOLS && !plan.inputs.contains_key(*name) && !plan.sources.contains_key(*name)
    });
    let mut warnings = Vec::new();
    for name in names.clone().take(TOLD) {
        let known = plan.inputs.keys().chain(plan.sources.keys()).map(String::as_str);
        let why = match suggest::nearest(name, known) {
            _ if plan.consts.contains_key(name) || plan.secrets.contains_key(name) => {
                "only an input or a source can be given".to_owned()
            }
            Some(near) => format!("it is not declared; did you mean `{near}`?"),
            None => "it is not declared".to_owned(),
        };
        warnings.push(format!("{} in the data is ignored: {why}", quoted(name)));
    }
    warnings.extend(
        names
            .count()
            .checked_sub(TOLD + 1)
            .map(|more| format!("{} more names in the data are ignored", more + 1)),
    );
    warnings
}

/// The contracts of the tools that the project declares by name alone.
fn host_tools(json: &Json) -> Result<Vec<Tool>, Error> {
    let list =
        json.as_array().ok_or_else(|| bad_data("`tools` must be a list of `{name, description, schema}`"))?;
    let read = |(index, tool): (usize, &Json)| {
        let name = tool.get("name").and_then(Json::as_str).filter(|name| is_tool_name(name));
        let (description, schema) = (
            tool.get("description").and_then(Json::as_str),
            tool.get("schema").filter(|schema| schema.is_object()),
        );
        let tool = name.zip(description).zip(schema).map(|((name, description), schema)| Tool {
            description: Some(description.to_owned()),
            schema: Some(schema.clone()),
            ..Tool::named(name)
        });
        tool.ok_or_else(|| {
            bad_data(format!("`tools[{index}]` needs a valid `name`, a `description` and a `schema` object"))
        })
    };
    let tools: Vec<Tool> = list.iter().enumerate().map(read).collect::<Result<_, _>>()?;
    let mut names = BTreeSet::new();
    match tools.iter().find(|tool| !names.insert(tool.name.clone())) {
        Some(tool) => Err(bad_data(format!("`tools` has two tools named `{}`", tool.name))),
        None => Ok(tools),
    }
}

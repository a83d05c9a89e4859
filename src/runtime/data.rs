//! Validates the data that the caller gives with a request.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use serde::Serialize;

use crate::plan::{Plan, TOOLS, Type};
use crate::runtime::assemble::Program;
use crate::runtime::error::Error;
use crate::runtime::host_tools::read_host_tools;
use crate::runtime::message::Tool;
use crate::runtime::suggest;
use crate::runtime::template::tape::{JsonView, Tape, TapeValue};
use crate::runtime::template::{ValidatedValue, validate_input};
use crate::runtime::wording::quoted;

/// The data of one request, checked against the plan. Each value is held as a `V`.
pub(crate) struct ValidatedData<V> {
    /// The inputs, and the sources whose values the caller gave.
    pub given: foldhash::HashMap<String, V>,
    pub host_tools: Vec<Tool>,
    pub warnings: Vec<String>,
}

/// The name of a request's data in error messages.
pub(crate) const DATA: &str = "the data";

pub(crate) fn tape(what: &str, value: impl Serialize) -> Result<Tape, Error> {
    Tape::of(&value).map_err(|error| Error::data(format!("{what} cannot be written as JSON: {error}")))
}

/// A copy of a request's data, for `Run::assemble_data`.
///
/// Every assembly starts by making this copy. A host makes it itself if its own values cannot go to the thread that
/// assembles, as an interpreter's cannot.
#[derive(Clone)]
pub struct Data(pub(crate) Tape);

impl Data {
    /// Copies an object of inputs, or `()` for none.
    pub fn new(data: impl Serialize) -> Result<Data, Error> {
        tape(DATA, data).map(Data)
    }

    /// Parses an object of inputs. Long integers stay exact, and a lone surrogate becomes U+FFFD.
    pub fn from_json(text: &str) -> Result<Data, Error> {
        Tape::from_json(text).map(Data).map_err(|error| Error::data(format!("{DATA} is not JSON: {error}")))
    }
}

/// Shows no text, as it may be private.
impl std::fmt::Debug for Data {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Data").finish_non_exhaustive()
    }
}

/// The entries of the caller's object.
pub(crate) type DataEntries<'t> = IndexMap<&'t str, TapeValue<'t>, RandomState>;

/// The entries of the object on `tape`. `()` and `None` count as an empty object.
pub(crate) fn object<'t>(what: &str, tape: &'t Tape) -> Result<DataEntries<'t>, Error> {
    match tape.root().view() {
        JsonView::Object(fields) => Ok(fields.collect()),
        JsonView::Null => Ok(DataEntries::default()),
        _ => Err(Error::data(format!("{what} must be a JSON object"))),
    }
}

impl<V: From<ValidatedValue>> ValidatedData<V> {
    pub fn new(given: foldhash::HashMap<String, V>) -> Self {
        ValidatedData { given, host_tools: Vec::new(), warnings: Vec::new() }
    }

    /// Validates the given sources and the `wanted` inputs, and fills in defaults. Reports all errors at once.
    pub fn read(
        program: &Program,
        tape: &Tape,
        entries: &DataEntries<'_>,
        wanted: &[String],
    ) -> Result<Self, Error> {
        let plan = &program.plan;
        let mut data = Self::new(Default::default());
        let mut faults = Vec::new();
        let mut validator = program.validator(tape.root());
        data.given.reserve(wanted.len());
        let mut keep = |name: &str, read: Result<ValidatedValue, String>| match read {
            Ok(validated) => {
                data.given.insert(name.to_owned(), validated.into());
            }
            Err(fault) => faults.push(fault),
        };
        for (name, input) in wanted.iter().filter_map(|name| plan.inputs.get_key_value(name)) {
            let ty = &input.ty;
            let item = entries.get(name.as_str()).copied();
            // Many languages cannot leave a field out, and write null for it.
            let is_absent = item.is_none_or(|item| item.is_null() && !ty.is_optional());
            let read = match (item, &input.default) {
                (_, Some(default)) if is_absent => validate_input(name, default, ty, &plan.types),
                (None, _) if !ty.is_optional() => Err(missing_input(name, ty, entries, wanted)),
                _ => validator.validate_input(name, item.unwrap_or(TapeValue::NULL), ty),
            };
            keep(name, read);
        }
        // Every given source is validated, since `wanted` does not cover the prompts that `ask` sources use.
        for (name, item) in entries {
            if let Some(source) = plan.sources.get(*name) {
                keep(name, validator.validate_input(name, *item, &source.visible_type()));
            }
        }
        if !faults.is_empty() {
            return Err(Error::data(faults.join("\n")));
        }
        if let Some(tools) = entries.get(TOOLS).filter(|tools| !tools.is_null() && plan.is_tool_list(TOOLS)) {
            let json = tools.to_bounded_json().map_err(|cause| Error::data(format!("`tools` {cause}")))?;
            data.host_tools = read_host_tools(plan, &json, &mut data.warnings)?;
        }
        if entries.keys().any(|name| !data.given.contains_key(*name)) {
            data.warnings.extend(undeclared_warnings(plan, entries));
        }
        Ok(data)
    }
}

fn missing_input(name: &str, ty: &Type, entries: &DataEntries<'_>, wanted: &[String]) -> String {
    let spare = entries.keys().copied().filter(|key| !wanted.iter().any(|input| input == key));
    let hint = suggest::nearest(name, spare).map(|near| format!("; the data has {}", quoted(near)));
    format!("input `{name}` is missing: expected `{ty}`{}", hint.unwrap_or_default())
}

fn undeclared_warnings(plan: &Plan, entries: &DataEntries<'_>) -> Vec<String> {
    const MAX_WARNINGS: usize = 20;
    let names = entries.keys().copied().filter(|name| {
        *name != TOOLS && !plan.inputs.contains_key(*name) && !plan.sources.contains_key(*name)
    });
    let mut warnings = Vec::new();
    for name in names.clone().take(MAX_WARNINGS) {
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
    if let more @ 1.. = names.count().saturating_sub(MAX_WARNINGS) {
        warnings.push(format!("{more} more names in the data are ignored"));
    }
    warnings
}

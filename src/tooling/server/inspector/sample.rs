//! Sample data generated from the types, so that a prompt can be previewed before it has a fixture.

use serde_json::{Map, Value as Json, json};

use crate::plan::{Definition, Driver, Plan, Prompt, Type};

/// From this depth on, optionals, lists and maps are left empty, which terminates a recursive type.
const FULL_DEPTH: usize = 5;
/// The limit on the values in one input, however its records multiply.
const MAX_VALUES: usize = 2_000;

/// Adds a sample for each input and source that the prompt reaches and `data` lacks, unless it has a default or is
/// computed. If `sources_run`, sources get no sample, and the inputs that they read do.
pub(super) fn fill_missing(
    data: &mut Map<String, Json>,
    plan: &Plan,
    prompt: &Prompt,
    now: &str,
    sources_run: bool,
) {
    let is_computed = |name: &str| {
        plan.sources.get(name).is_some_and(|source| sources_run || matches!(source.driver, Driver::Value(_)))
    };
    let reached = plan.reach(&prompt.reads, |name| data.contains_key(name) || !is_computed(name));
    for name in reached.into_iter().filter(|name| !is_computed(name)) {
        let input =
            plan.inputs.get(name).filter(|input| input.default.is_none()).map(|input| input.ty.clone());
        if let Some(ty) = input.or_else(|| Some(plan.sources.get(name)?.visible_type())) {
            data.entry(name).or_insert_with(|| Sampler { plan, now, values: 0 }.value(name, &ty, 0));
        }
    }
}

struct Sampler<'a> {
    plan: &'a Plan,
    now: &'a str,
    values: usize,
}

impl Sampler<'_> {
    fn value(&mut self, name: &str, ty: &Type, depth: usize) -> Json {
        self.values += 1;
        let may_nest = depth < FULL_DEPTH && self.values < MAX_VALUES / 2;
        match ty {
            _ if self.values > MAX_VALUES || depth > crate::tooling::limits::NESTING => Json::Null,
            // The text must also be valid as a tool's name, and in a URL.
            Type::String => format!("example_{name}").into(),
            Type::Int => 1.into(),
            Type::Float => 0.5.into(),
            Type::Bool => true.into(),
            Type::Timestamp => self.now.into(),
            Type::Duration => "5m".into(),
            Type::Json => json!({}),
            Type::Media => "https://example.com/image.png".into(),
            Type::Messages => json!([{"role": "user", "content": "Hello."}]),
            Type::Optional(inner) if may_nest => self.value(name, inner, depth + 1),
            Type::Optional(_) => Json::Null,
            Type::List(item) => may_nest.then(|| self.value(name, item, depth + 1)).into_iter().collect(),
            Type::Map(item) => {
                may_nest.then(|| ("key", self.value(name, item, depth + 1))).into_iter().collect()
            }
            Type::Named(named) => match self.plan.types.get(named) {
                Some(Definition::Record(fields)) => {
                    fields.iter().map(|(field, ty)| (field, self.value(field, ty, depth + 1))).collect()
                }
                Some(Definition::Enum(variants)) => variants.first().cloned().into(),
                None => Json::Null,
            },
        }
    }
}

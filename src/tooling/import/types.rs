//! Infers types from a value's uses and from a sample. Where nothing narrower is sure to fit, the type is `json`.

use indexmap::IndexMap;
use serde_json::Value as Json;

use super::uses::{DATA, Declared, Step, Use, Uses, ValueId};
use crate::plan::Type;

/// Names that a template nests deeper than this are inside `json`.
const DEEPEST: usize = 16;

#[derive(Default)]
pub(super) struct InferredTypes {
    pub inputs: Vec<(String, Type)>,
    pub records: IndexMap<String, Vec<(String, Type)>>,
}

/// What the sample has for one value, in all the places where it could be.
#[derive(Default)]
struct Samples<'s> {
    values: Vec<&'s Json>,
    has_null: bool,
    has_absent: bool,
}

impl<'s> FromIterator<Option<&'s Json>> for Samples<'s> {
    fn from_iter<I: IntoIterator<Item = Option<&'s Json>>>(found: I) -> Self {
        let mut samples = Samples::default();
        for value in found {
            match value {
                None => samples.has_absent = true,
                Some(Json::Null) => samples.has_null = true,
                Some(value) => samples.values.push(value),
            }
        }
        samples
    }
}

impl<'s> Samples<'s> {
    fn all(&self, is_kind: fn(&Json) -> bool) -> bool {
        self.values.iter().all(|value| is_kind(value))
    }

    fn at(&self, step: &Step) -> Samples<'s> {
        let values = self.values.iter();
        match step {
            Step::Field(name) => values.map(|value| value.get(name)).collect(),
            Step::Item => values.filter_map(|value| value.as_array()).flatten().map(Some).collect(),
            Step::Entry => {
                values.filter_map(|value| value.as_object()).flatten().map(|(_, value)| Some(value)).collect()
            }
        }
    }

    /// The type of a value that the templates do not look into.
    fn leaf_type(&self) -> Option<Type> {
        Some(match self.values.first()? {
            _ if self.all(Json::is_string) => Type::String,
            _ if self.all(Json::is_boolean) => Type::Bool,
            _ if self.all(Json::is_i64) => Type::Int,
            _ if self.all(Json::is_f64) => Type::Float,
            _ => Type::Json,
        })
    }
}

pub(super) fn infer(uses: &mut Uses, sample: Option<&Json>) -> InferredTypes {
    uses.values.iter_mut().for_each(|value| value.declared = Declared { is_optional: false, is_json: true });
    let mut inference = Inference { uses, types: InferredTypes::default() };
    inference.types.inputs = inference.fields(DATA, &sample.into_iter().map(Some).collect(), 0);
    inference.types
}

struct Inference<'u> {
    uses: &'u mut Uses,
    types: InferredTypes,
}

impl Inference<'_> {
    fn fields(&mut self, id: ValueId, samples: &Samples<'_>, depth: usize) -> Vec<(String, Type)> {
        let parts = self.uses.values.get(id).map(|value| value.parts.clone()).unwrap_or_default();
        let typed = |(step, part): (Step, ValueId)| match &step {
            Step::Field(name) => {
                Some((name.clone(), self.type_of(part, name, &samples.at(&step), depth + 1)))
            }
            _ => None,
        };
        parts.into_iter().filter_map(typed).collect()
    }

    /// `name` is that of the nearest field, for a record to be named after.
    fn type_of(&mut self, id: ValueId, name: &str, samples: &Samples<'_>, depth: usize) -> Type {
        let ty = self.narrow_type(id, name, samples, depth).unwrap_or(Type::Json);
        let Some(value) = self.uses.values.get_mut(id) else { return ty };
        let is_checked = value.uses.contains(&Use::Condition) || value.uses.contains(&Use::Presence);
        // In a `json?`, a null would count as absent.
        let keeps_null = ty == Type::Json && samples.has_null && !samples.has_absent;
        let is_optional =
            (is_checked || samples.has_absent || samples.has_null) && !value.is_required && !keeps_null;
        value.declared = Declared { is_optional, is_json: ty == Type::Json };
        if is_optional { ty.optional() } else { ty }
    }

    fn narrow_type(&mut self, id: ValueId, name: &str, samples: &Samples<'_>, depth: usize) -> Option<Type> {
        let value = self.uses.values.get(id)?;
        let has = |used| value.uses.contains(&used);
        if has(Use::Json) || depth > DEEPEST || samples.has_null && (value.is_required || has(Use::Presence))
        {
            return None;
        }
        // Only `json` can print nothing for a field that is absent, or tell that from a null.
        let needs_json_parent = |(step, part): (&Step, &ValueId)| {
            let (samples, part) = (samples.at(step), self.uses.values.get(*part));
            samples.has_absent
                && part.is_some_and(|part| {
                    part.is_required || samples.has_null && part.uses.contains(&Use::Presence)
                })
        };
        let is_field = |step: &Step| matches!(step, Step::Field(_));
        match value.parts.first().map(|(step, part)| (step.clone(), *part)) {
            None => samples.leaf_type().or(has(Use::Text).then_some(Type::String)),
            Some(_) if has(Use::Text) || value.parts.iter().any(needs_json_parent) => None,
            Some(_) if value.parts.keys().all(is_field) && samples.all(Json::is_object) => {
                let fields = self.fields(id, samples, depth);
                Some(self.record(name, fields))
            }
            Some(_) if value.parts.len() > 1 => None,
            Some((step @ Step::Item, item)) if samples.all(Json::is_array) => Some(Type::List(Box::new(
                self.type_of(item, &format!("{name}_item"), &samples.at(&step), depth + 1),
            ))),
            Some((step @ Step::Entry, entry)) if samples.all(Json::is_object) => Some(Type::Map(Box::new(
                self.type_of(entry, &format!("{name}_entry"), &samples.at(&step), depth + 1),
            ))),
            Some(_) => None,
        }
    }

    fn record(&mut self, field_name: &str, fields: Vec<(String, Type)>) -> Type {
        let words = field_name
            .split(|c: char| !c.is_ascii_alphanumeric())
            .filter_map(|word| word.split_at_checked(1));
        let stem: String = words.map(|(first, rest)| first.to_ascii_uppercase() + rest).collect();
        let stem = if stem.starts_with(char::is_alphabetic) { stem } else { format!("Record{stem}") };
        let name = super::kdl::unused_name(&stem, |name| self.types.records.contains_key(name));
        self.types.records.insert(name.clone(), fields);
        Type::Named(name)
    }
}

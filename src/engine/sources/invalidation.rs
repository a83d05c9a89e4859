//! Matches an invalidation's arguments with those of a fetch.
//!
//! Both are flattened into fields. An entry is invalidated unless a field that both have differs, so omitting a field
//! on either side can only invalidate more entries.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use super::cache::Invalidation;
use super::{Hash, SourceContext, failure};
use crate::plan::{Definition, Expression, Plan, Prompt, Source, Statement, Type, Types};
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::suggest;
use crate::runtime::template::{Value, ValueExt, to_json, validate_input};
use crate::runtime::wording::quoted;

/// The most fields of one argument that are matched. More would only take up room in the journal.
const MATCHED_FIELDS: usize = 32;

/// The names that lead from an argument to one of its fields. Empty for an argument that has none.
pub(super) type FieldPath = Vec<String>;

/// The hash of each field of an argument. A field of a list's items counts as one, with all their values.
pub(super) fn field_hashes(argument: &Value) -> Result<Vec<(FieldPath, Hash)>, Error> {
    // The map holds bytes and no hashers, whose over-aligned nodes would fragment glibc's heap between cache entries.
    let mut fields = BTreeMap::new();
    collect_fields(argument, &mut Vec::new(), &mut fields)?;
    Ok(fields.into_iter().map(|(path, bytes)| (path, blake3::hash(&bytes))).collect())
}

fn collect_fields(
    value: &Value,
    path: &mut FieldPath,
    fields: &mut BTreeMap<FieldPath, Vec<u8>>,
) -> Result<(), Error> {
    if let Some(items) = value.list() {
        return items.iter().try_for_each(|item| collect_fields(item, path, fields));
    }
    if value.has_fields() {
        for (name, field) in value.pairs() {
            path.push(name.to_string());
            collect_fields(&field, path, fields)?;
            path.pop();
        }
        return Ok(());
    }
    // Many languages cannot leave a field out, and write null for it.
    let is_absent = value.is_none() && !path.is_empty();
    if !is_absent && (fields.len() < MATCHED_FIELDS || fields.contains_key(path)) {
        // Without quotes, so that an id matches whether a source takes it as a number or as a string.
        let json = to_json(value).map_err(failure)?;
        fields.entry(path.clone()).or_default().extend(json.trim_matches('"').bytes().chain([0]));
    }
    Ok(())
}

/// Whether a prompt, or a source that it depends on, can read the field at `path` of the input `name`.
pub(super) fn prompt_reads_field(plan: &Plan, prompt: &Prompt, name: &str, path: &[String]) -> bool {
    let dependencies =
        plan.reach(&prompt.reads, |_| false).into_iter().filter_map(|name| plan.sources.get(name));
    let ids = plan.templates_of(prompt).into_iter().chain(dependencies.flat_map(Source::expressions));
    let input = Expression::read(name);
    let mut pending: Vec<_> = ids
        .filter_map(|id| plan.templates.get(id.0))
        .flat_map(|template| template.body.iter().flat_map(Statement::walk))
        .flat_map(|(_, statement)| statement.expressions())
        .collect();
    while let Some(expression) = pending.pop() {
        match expression {
            Expression::Field(subject, fields) if **subject == input => {
                if fields.iter().zip(path).all(|(read, given)| **read == **given) {
                    return true;
                }
            }
            whole if *whole == input => return true,
            _ => pending.extend(expression.operands()),
        }
    }
    false
}

/// A field's name in the journal.
pub(super) fn field_name(argument: &str, path: &[String]) -> String {
    path.iter().fold(argument.to_owned(), |name, field| format!("{name}.{field:?}"))
}

/// The same types with every field optional, as an invalidation need give only some of a record.
fn with_optional_fields(types: &Types) -> Types {
    let mut types = types.clone();
    for definition in types.values_mut() {
        if let Definition::Record(fields) = definition {
            fields.values_mut().for_each(|ty| *ty = ty.clone().optional());
        }
    }
    types
}

impl SourceContext {
    /// Publishes an invalidation. After this returns, no new run on any replica sees an older matching value.
    pub async fn invalidate(
        &self,
        plan: &Plan,
        event: &str,
        args: serde_json::Map<String, Json>,
    ) -> Result<(), Error> {
        let listeners: Vec<_> =
            plan.sources.values().filter(|source| source.policy.invalidate_on.contains(event)).collect();
        if listeners.is_empty() {
            let help = suggest::help(event, "events", BTreeSet::from_iter(plan.events()));
            let message = format!("unknown event {}; {help}", quoted(event));
            return Err(Error::new(ErrorKind::NotFound, message));
        }
        let types = with_optional_fields(&plan.types);
        let mut hashes = BTreeMap::<String, Vec<Hash>>::new();
        for (name, json) in &args {
            let declared =
                listeners.iter().flat_map(|source| source.arguments()).filter(|(own, _)| own == name);
            for coerced in coercions(name, json, declared.map(|(_, ty)| ty), &types)? {
                for (path, hash) in field_hashes(&coerced)? {
                    let known = hashes.entry(field_name(name, &path)).or_default();
                    if !known.contains(&hash) {
                        known.push(hash);
                    }
                }
            }
        }
        self.cache.publish(Invalidation { event: event.to_owned(), args: hashes }).await
    }
}

/// A given value coerced to each `declared` type, and also as plain JSON, for entries cached under another plan.
fn coercions<'t>(
    name: &str,
    json: &Json,
    declared: impl Iterator<Item = &'t Type>,
    types: &Types,
) -> Result<Vec<Value>, Error> {
    let mut coercions: Vec<_> = declared.map(|ty| validate_input(name, json, ty, types)).collect();
    match coercions.first() {
        None => return Ok(Vec::new()),
        // A value of the wrong type would match nothing, and the old entries would silently stay.
        Some(Err(cause)) if coercions.iter().all(Result::is_err) => {
            return Err(Error::data(cause.clone()));
        }
        Some(_) => coercions.push(validate_input(name, json, &Type::Json, types)),
    }
    Ok(coercions.into_iter().flatten().map(|coerced| coerced.value).collect())
}

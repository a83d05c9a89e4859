//! Filters over lists and maps.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexMap;
use minijinja::value::ValueKind;
use minijinja::{Error, Value};

use super::{BuiltinCall, FunctionValue, ValueResult, check_list_size, failure, is_absent, jinja2};
use crate::plan::{Dialect, Operator};
use crate::runtime::template::value::RecordValue;
use crate::runtime::template::{ValueExt, arithmetic, map_of, to_json};

/// The field of `item` at a dotted `path`, or else the item itself.
pub(super) fn field_at(call: &BuiltinCall<'_>, item: &Value, path: Option<&str>) -> Value {
    let step = |value: Value, name: &str| match name.parse::<usize>() {
        _ if call.dialect == Dialect::Jinja2 => {
            jinja2::item(&value, &name.parse::<i64>().map_or(name.into(), Value::from))
        }
        Ok(index) if value.kind() == ValueKind::Seq => value.items().get(index).cloned().into(),
        _ => value.field(name),
    };
    path.into_iter().flat_map(|path| path.split('.')).fold(item.clone(), step)
}

/// Makes a list, charging a step for each item before the next is made.
pub(super) fn collect(call: &BuiltinCall<'_>, items: impl Iterator<Item = impl Into<Value>>) -> ValueResult {
    let mut list: Vec<Value> = Vec::new();
    for item in items {
        call.steps.charge(1)?;
        check_list_size(list.len() + 1)?;
        list.push(item.into());
    }
    Ok(list.into())
}

/// Pairs of a key and an item of the subject. The key is the field that argument `path` names, or the item itself.
fn keyed(call: &BuiltinCall<'_>, path: usize) -> Result<Vec<(Value, Value)>, Error> {
    let path = call.optional_str(path)?;
    let with_key = |item: &Value| {
        let key = field_at(call, item, path);
        call.steps.charge_for(&key).map(|()| (key, item.clone()))
    };
    call.list(0)?.iter().map(with_key).collect()
}

/// Like [`keyed`], but with keys in lower case unless the argument before `path` asks for case sensitivity.
fn keyed_by_case(call: &BuiltinCall<'_>, path: usize) -> Result<Vec<(Value, Value)>, Error> {
    let mut items = keyed(call, path)?;
    if !call.flag(path - 1)? {
        for (key, _) in &mut items {
            *key = key.as_str().map_or(key.clone(), |text| text.to_lowercase().into());
        }
    }
    Ok(items)
}

pub(super) fn batch(call: &BuiltinCall<'_>) -> ValueResult {
    match call.count(1)? {
        0 => Err(failure("`batch` needs a count of at least 1")),
        count => collect(call, call.list(0)?.chunks(count).map(<[Value]>::to_vec)),
    }
}

pub(super) fn dictsort(call: &BuiltinCall<'_>) -> ValueResult {
    let mut pairs = call.value(0)?.pairs();
    pairs.sort_by(|(a, _), (b, _)| a.cmp(b));
    collect(call, pairs.into_iter().map(|(key, value)| vec![key, value]))
}

pub(super) fn extend(call: &BuiltinCall<'_>) -> ValueResult {
    collect(call, call.list(0)?.iter().chain(call.list(1)?.iter()).cloned())
}

pub(super) fn flatten(call: &BuiltinCall<'_>) -> ValueResult {
    let lists = call.list(0)?;
    // An empty list costs a step too.
    call.steps.charge(lists.len())?;
    collect(call, lists.iter().flat_map(|list| list.items().to_vec()))
}

pub(super) fn items(call: &BuiltinCall<'_>) -> ValueResult {
    collect(call, call.value(0)?.pairs().into_iter().map(|(key, value)| vec![key, value]))
}

pub(super) fn values(call: &BuiltinCall<'_>) -> ValueResult {
    collect(call, call.value(0)?.pairs().into_iter().map(|(_, value)| value))
}

pub(super) fn first(call: &BuiltinCall<'_>) -> ValueResult {
    let subject = call.value(0)?;
    match subject.as_str() {
        Some(text) => Ok(text.chars().take(1).collect::<String>().into()),
        None => Ok(subject.try_iter()?.next().into()),
    }
}

pub(super) fn last(call: &BuiltinCall<'_>) -> ValueResult {
    let subject = call.value(0)?;
    match subject.as_str() {
        Some(text) => Ok(text.chars().rev().take(1).collect::<String>().into()),
        None => Ok(subject.len().and_then(|len| subject.get_item_by_index(len.checked_sub(1)?).ok()).into()),
    }
}

pub(super) fn length(call: &BuiltinCall<'_>) -> ValueResult {
    let subject = call.value(0)?;
    let length =
        if subject.as_str().is_some() { call.str(0)?.chars().count() } else { subject.len().unwrap_or(0) };
    Ok(length.into())
}

pub(super) fn reverse(call: &BuiltinCall<'_>) -> ValueResult {
    match call.value(0)?.as_str() {
        Some(text) => Ok(text.chars().rev().collect::<String>().into()),
        None => collect(call, call.list(0)?.iter().rev().cloned()),
    }
}

pub(super) fn group_by(call: &BuiltinCall<'_>) -> ValueResult {
    let mut groups: IndexMap<Arc<str>, Vec<Value>> = IndexMap::new();
    for (key, item) in keyed(call, 1)? {
        groups.entry(call.text(&key)?.into()).or_default().push(item);
    }
    Ok(map_of(groups.into_iter().map(|(key, items)| (key, Value::from(items)))))
}

/// The arguments are a field and a default, or no field and then a filter and its arguments.
pub(super) fn map(call: &BuiltinCall<'_>) -> ValueResult {
    let items = call.list(0)?;
    let path = call.optional_str(1)?;
    let mut mapped = Vec::with_capacity(items.len());
    for item in items.iter() {
        mapped.push(match path {
            Some(_) => match (field_at(call, item, path), call.value(2)?) {
                (field, fallback) if fallback.is_none() || !is_absent(&field) => field,
                // Only a record's none may stand for a field that is absent.
                (field, _)
                    if call.dialect == Dialect::Jinja2
                        && field.is_none()
                        && item.downcast_object_ref::<RecordValue>().is_none() =>
                {
                    field
                }
                (_, fallback) => fallback.clone(),
            },
            None => apply(call, item.clone())?,
        });
    }
    Ok(mapped.into())
}

/// The arguments are a field or none, and then a test and its arguments, if any.
pub(super) fn select(call: &BuiltinCall<'_>, wanted: bool) -> ValueResult {
    let mut kept = Vec::new();
    for (key, item) in keyed(call, 1)? {
        let verdict = if call.rest(2).is_empty() { key } else { apply(call, key)? };
        if verdict.is_true() == wanted {
            kept.push(item);
        }
    }
    Ok(kept.into())
}

/// Applies the filter that is argument 2, with the arguments after it.
fn apply(call: &BuiltinCall<'_>, subject: Value) -> ValueResult {
    let args: Vec<_> = [subject].into_iter().chain(call.rest(3).iter().cloned()).collect();
    let function = call.value(2)?.downcast_object_ref::<FunctionValue>();
    super::call(function.ok_or_else(|| failure("expected a filter"))?.0, &args, call.steps, call.dialect)
}

/// `min`, or `max` under the reverse order. Of equal items, both give the first.
pub(super) fn least_by(call: &BuiltinCall<'_>, order: impl Fn(&Value, &Value) -> Ordering) -> ValueResult {
    let least = keyed_by_case(call, 2)?.into_iter().min_by(|(a, _), (b, _)| order(a, b));
    Ok(least.map(|(_, item)| item).into())
}

pub(super) fn sort(call: &BuiltinCall<'_>) -> ValueResult {
    let descending = call.flag(1)?;
    let mut items = keyed_by_case(call, 3)?;
    items.sort_by(|(a, _), (b, _)| if descending { b.cmp(a) } else { a.cmp(b) });
    collect(call, items.into_iter().map(|(_, item)| item))
}

pub(super) fn sum(call: &BuiltinCall<'_>) -> ValueResult {
    let numbers = keyed(call, 1)?;
    numbers.iter().try_fold(Value::from(0), |sum, (number, _)| arithmetic::apply(Operator::Add, &sum, number))
}

pub(super) fn unique(call: &BuiltinCall<'_>) -> ValueResult {
    let mut seen = HashSet::new();
    let mut kept = Vec::new();
    for (key, item) in keyed_by_case(call, 2)? {
        let json = Value::from(to_json(&key).map_err(failure)?);
        call.steps.charge_for(&json)?;
        if seen.insert(json) {
            kept.push(item);
        }
    }
    Ok(kept.into())
}

//! Operators on strings, lists, maps and times. [`Builtin`](crate::plan::Builtin) describes their arguments.

use minijinja::value::ValueKind;
use minijinja::{Error, Value};

use super::{BuiltinCall, ValueResult, check_string_size, expect_str, failure, is_absent, lists};
use crate::runtime::template::steps::{BYTES_PER_STEP, StepCounter, cost};
use crate::runtime::template::value::{TimeValue, duration, timestamp};
use crate::runtime::template::{ValueExt, map_of};
use crate::runtime::time::parse_duration;
use crate::runtime::wording::quoted;

pub(super) fn concat(call: &BuiltinCall<'_>) -> ValueResult {
    let left = call.text(call.value(0)?)?;
    let right = call.text(call.value(1)?)?;
    check_string_size(left.len() + right.len())?;
    Ok([left, right].concat().into())
}

pub(super) fn repeat(call: &BuiltinCall<'_>) -> ValueResult {
    let (text, times) = (call.str(0)?, usize::try_from(call.int(1)?).unwrap_or(0));
    check_string_size(text.len().saturating_mul(times))?;
    Ok(text.repeat(times).into())
}

pub(super) fn lookup(call: &BuiltinCall<'_>) -> ValueResult {
    let subject = call.value(0)?;
    let key = call.value(1)?;
    Ok(match subject.kind() {
        ValueKind::Map => {
            call.steps.charge_for(key)?;
            key.text().map_or(Value::from(()), |key| subject.field(&key))
        }
        ValueKind::Seq if key.is_integer() => item_at(subject, key).unwrap_or(Value::from(())),
        _ => Value::from(()),
    })
}

fn item_at(subject: &Value, index: &Value) -> Option<Value> {
    subject.get_item(index).ok().filter(|item| !item.is_undefined())
}

pub(super) fn index(call: &BuiltinCall<'_>) -> ValueResult {
    let subject = call.value(0)?;
    let index = call.value(1)?;
    if subject.as_str().is_some() {
        call.steps.charge_for(subject)?;
    }
    if let Some(item) = item_at(subject, index) {
        return Ok(item);
    }
    let source = quoted(expect_str(call.value(2)?)?);
    Err(failure(format!("{source} asks for index {index}, but the length is {}", subject.len().unwrap_or(0))))
}

/// Slices as Python does.
pub(super) fn slice(call: &BuiltinCall<'_>) -> ValueResult {
    let subject = call.value(0)?;
    let Some(text) = subject.as_str() else {
        // Only the items that are taken cost steps.
        let items = subject.list().map_or_else(|| call.list(0), |items| Ok(items.into()))?;
        let taken = slice_indexes(call, items.len())?.filter_map(|index| items.get(index).cloned());
        return lists::collect(call, taken);
    };
    // Only a bound or a step that counts from the end needs the whole text.
    let is_forward = call.rest(1).iter().all(|bound| bound.is_none() || bound.as_usize().is_some());
    let needed = call.value(2)?.as_usize().filter(|_| is_forward).unwrap_or(usize::MAX);
    let chars: Vec<_> = text.chars().take(needed).collect();
    call.steps.charge(chars.len() / BYTES_PER_STEP)?;
    Ok(slice_indexes(call, chars.len())?.filter_map(|index| chars.get(index)).collect::<String>().into())
}

/// The indexes that a slice takes from `length` items.
fn slice_indexes(
    call: &BuiltinCall<'_>,
    length: usize,
) -> Result<impl Iterator<Item = usize> + use<>, Error> {
    let length = length as i64;
    let step = call.optional_int(3)?.unwrap_or(1);
    if step == 0 {
        return Err(failure("a slice cannot step by 0"));
    }
    let (least, most) = if step > 0 { (0, length) } else { (-1, length - 1) };
    let within = |index: i64| (if index < 0 { index + length } else { index }).clamp(least, most);
    let (first, end) = if step > 0 { (least, most) } else { (most, least) };
    let start = call.optional_int(1)?.map_or(first, within);
    let stop = call.optional_int(2)?.map_or(end, within);
    Ok(stepping(start, stop, step).map(|index| index as usize))
}

fn stepping(start: i64, stop: i64, step: i64) -> impl Iterator<Item = i64> {
    let numbers = std::iter::successors(Some(start), move |number| number.checked_add(step));
    numbers.take_while(move |number| if step > 0 { *number < stop } else { *number > stop })
}

pub(super) fn present(call: &BuiltinCall<'_>) -> ValueResult {
    match call.value(0)? {
        value if is_absent(value) => Err(failure(format!("{} has no item to give", quoted(call.str(1)?)))),
        value => Ok(value.clone()),
    }
}

/// Turns the ints that `mask` selects into floats.
pub(super) fn floats(steps: &StepCounter, value: &Value, mask: &Value) -> ValueResult {
    steps.charge(1)?;
    let inside = |key: &str| match mask.list() {
        Some([all]) => all.clone(),
        _ => mask.field(key),
    };
    match value.kind() {
        _ if mask.is_none() => Ok(value.clone()),
        ValueKind::Number => f64::try_from(value.clone()).map(Value::from),
        ValueKind::Seq => {
            let item = |item: &Value| floats(steps, item, &inside(""));
            value.items().iter().map(item).collect::<Result<Vec<_>, _>>().map(Value::from)
        }
        ValueKind::Map => {
            let entry = |(key, item): (Value, Value)| {
                let key = expect_str(&key)?;
                Ok((key.into(), floats(steps, &item, &inside(key))?))
            };
            value.pairs().into_iter().map(entry).collect::<Result<Vec<_>, _>>().map(map_of)
        }
        _ => Ok(value.clone()),
    }
}

pub(super) fn range(call: &BuiltinCall<'_>) -> ValueResult {
    let start = call.int(0)?;
    let stop = call.int(1)?;
    let step = call.int(2)?;
    if step == 0 {
        return Err(failure("`range` cannot step by 0"));
    }
    lists::collect(call, stepping(start, stop, step))
}

pub(super) fn to_duration(call: &BuiltinCall<'_>) -> ValueResult {
    let text = call.str(0)?;
    parse_duration(text).map(duration).ok_or_else(|| failure(format!("{} is not a duration", quoted(text))))
}

fn in_range(time: Option<Value>) -> ValueResult {
    time.ok_or_else(|| failure("a time or a duration is out of range"))
}

pub(super) fn time_add(call: &BuiltinCall<'_>) -> ValueResult {
    use TimeValue::{Duration, Timestamp};
    let subtract = call.flag(2)?;
    let signed = |span: jiff::SignedDuration| if subtract { span.checked_neg() } else { Some(span) };
    in_range(match (call.time(0), call.time(1)) {
        (Some(Timestamp(a)), Some(Timestamp(b))) => Some(duration(a.duration_since(b))),
        (Some(Duration(a)), Some(Duration(b))) => signed(b).and_then(|b| a.checked_add(b)).map(duration),
        (Some(Timestamp(at)), Some(Duration(span))) | (Some(Duration(span)), Some(Timestamp(at))) => {
            signed(span).and_then(|span| at.checked_add(span).ok()).map(timestamp)
        }
        _ => None,
    })
}

pub(super) fn time_scale(call: &BuiltinCall<'_>) -> ValueResult {
    let number = f64::try_from(call.value(1)?.clone())?;
    let divide = call.flag(2)?;
    let scaled = call.duration(0).and_then(|span| {
        let seconds = if divide { span.as_secs_f64() / number } else { span.as_secs_f64() * number };
        jiff::SignedDuration::try_from_secs_f64(seconds).ok()
    });
    in_range(scaled.map(duration))
}

pub(super) fn time_ratio(call: &BuiltinCall<'_>) -> ValueResult {
    let spans = call.duration(0).zip(call.duration(1).filter(|divisor| !divisor.is_zero()));
    in_range(spans.map(|(a, b)| Value::from(a.as_secs_f64() / b.as_secs_f64())))
}

pub(super) fn compare(call: &BuiltinCall<'_>, holds: fn(&Value, &Value) -> bool) -> ValueResult {
    let left = call.value(0)?;
    let right = call.value(1)?;
    call.steps.charge(cost(left).min(cost(right)))?;
    Ok(holds(left, right).into())
}

/// Deep equality, charged part by part, since shared parts can make a value far larger than its memory.
pub(super) fn equal(steps: &StepCounter, a: &Value, b: &Value) -> Result<bool, Error> {
    steps.charge(1)?;
    let pairs: Vec<(Value, Value)> = match (a.kind(), b.kind()) {
        (left, right) if left != right => return Ok(false),
        (ValueKind::Seq | ValueKind::Map, _) if a.len() != b.len() => return Ok(false),
        (ValueKind::Seq, _) => a.try_iter()?.zip(b.try_iter()?).collect(),
        (ValueKind::Map, _) => {
            // A key that `b` lacks gives undefined, which equals none of our values.
            a.pairs().into_iter().map(|(key, value)| (value, b.get_item(&key).unwrap_or_default())).collect()
        }
        _ => return steps.charge_for(a).map(|()| a.media() == b.media() && a == b),
    };
    steps.charge(pairs.len())?;
    for (a, b) in &pairs {
        if !equal(steps, a, b)? {
            return Ok(false);
        }
    }
    Ok(true)
}

pub(super) fn is_in(call: &BuiltinCall<'_>) -> ValueResult {
    let needle = call.value(0)?;
    let haystack = call.value(1)?;
    Ok(Value::from(match haystack.kind() {
        ValueKind::String => needle.as_str().is_some() && call.str(1)?.contains(call.str(0)?),
        ValueKind::Map => needle
            .text()
            .is_some_and(|key| haystack.as_object().is_some_and(|map| map.get_value_by_str(&key).is_some())),
        ValueKind::Seq => {
            for item in haystack.items().iter() {
                if equal(call.steps, needle, item)? {
                    return Ok(true.into());
                }
            }
            false
        }
        _ => false,
    }))
}

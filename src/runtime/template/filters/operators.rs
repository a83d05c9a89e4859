//! Operators on strings, lists, maps and times. [`Builtin`](crate::plan::Builtin) describes their arguments.

use minijinja::value::ValueKind;
use minijinja::{Error, Value};

use super::{Call, Outcome, failure, fits, lists};
use crate::runtime::suggest::quoted;
use crate::runtime::template::steps::{BYTES_PER_STEP, Steps, cost};
use crate::runtime::template::value::{Time, duration, timestamp};
use crate::runtime::template::{ValueExt, map_of};
use crate::runtime::time::parse_duration;

pub(super) fn concat(call: &Call<'_>) -> Outcome {
    let (left, right) = (call.text(call.value(0)?)?, call.text(call.value(1)?)?);
    fits(left.len() + right.len())?;
    Ok([left, right].concat().into())
}

pub(super) fn lookup(call: &Call<'_>) -> Outcome {
    let (subject, key) = (call.value(0)?, call.value(1)?);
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

pub(super) fn index(call: &Call<'_>) -> Outcome {
    let (subject, index) = (call.value(0)?, call.value(1)?);
    if subject.as_str().is_some() {
        call.steps.charge_for(subject)?;
    }
    item_at(subject, index).ok_or_else(|| {
        let (source, length) = (call.str(2).unwrap_or_default(), subject.len().unwrap_or(0));
        failure(format!("{} asks for index {index}, but the length is {length}", quoted(source)))
    })
}

/// Slices as Python does.
pub(super) fn slice(call: &Call<'_>) -> Outcome {
    let subject = call.value(0)?;
    if subject.as_str().is_none() {
        // A list is paid for only as far as it is taken.
        let items = subject.list().map_or_else(|| call.list(0), |items| Ok(items.into()))?;
        return lists::collect(
            call,
            places(call, items.len())?.filter_map(|place| items.get(place).cloned()),
        );
    }
    // Only a bound or a step that counts from the end needs the whole text.
    let is_forward = call.rest(1).iter().all(|bound| bound.is_none() || bound.as_usize().is_some());
    let needed = call.value(2)?.as_usize().filter(|_| is_forward).unwrap_or(usize::MAX);
    let chars: Vec<_> = subject.as_str().unwrap_or_default().chars().take(needed).collect();
    call.steps.charge(chars.len() / BYTES_PER_STEP)?;
    Ok(places(call, chars.len())?.filter_map(|place| chars.get(place)).collect::<String>().into())
}

/// The indexes that a slice takes from so many items.
fn places(call: &Call<'_>, length: usize) -> Result<impl Iterator<Item = usize> + use<>, Error> {
    let bound = |index| (!call.value(index)?.is_none()).then(|| call.int(index)).transpose();
    let (length, step) = (length as i64, bound(3)?.unwrap_or(1));
    if step == 0 {
        return Err(failure("a slice cannot step by 0"));
    }
    let (least, most) = if step > 0 { (0, length) } else { (-1, length - 1) };
    let within = |place: i64| (if place < 0 { place + length } else { place }).clamp(least, most);
    let (first, end) = if step > 0 { (least, most) } else { (most, least) };
    let (start, stop) = (bound(1)?.map_or(first, within), bound(2)?.map_or(end, within));
    Ok(stepping(start, stop, step).map(|place| place as usize))
}

fn stepping(start: i64, stop: i64, step: i64) -> impl Iterator<Item = i64> {
    let numbers = std::iter::successors(Some(start), move |number| number.checked_add(step));
    numbers.take_while(move |number| if step > 0 { *number < stop } else { *number > stop })
}

pub(super) fn present(call: &Call<'_>) -> Outcome {
    match call.value(0)? {
        value if value.is_none() => Err(failure(format!("{} has no item to give", quoted(call.str(1)?)))),
        value => Ok(value.clone()),
    }
}

pub(super) fn floats(steps: &Steps, value: &Value, places: &Value) -> Outcome {
    steps.charge(1)?;
    let inside = |key: &str| match places.list() {
        Some([all]) => all.clone(),
        _ => places.field(key),
    };
    match value.kind() {
        _ if places.is_none() => Ok(value.clone()),
        ValueKind::Number => f64::try_from(value.clone()).map(Value::from),
        ValueKind::Seq => value
            .items()
            .iter()
            .map(|item| floats(steps, item, &inside("")))
            .collect::<Result<Vec<_>, _>>()
            .map(Value::from),
        ValueKind::Map => {
            let entry = |(key, item): (Value, Value)| {
                let key = key.as_str().unwrap_or_default();
                Ok((key.into(), floats(steps, &item, &inside(key))?))
            };
            value.pairs().into_iter().map(entry).collect::<Result<Vec<_>, _>>().map(map_of)
        }
        _ => Ok(value.clone()),
    }
}

pub(super) fn range(call: &Call<'_>) -> Outcome {
    let (start, stop, step) = (call.int(0)?, call.int(1)?, call.int(2)?);
    if step == 0 {
        return Err(failure("`range` cannot step by 0"));
    }
    lists::collect(call, stepping(start, stop, step))
}

pub(super) fn parse(call: &Call<'_>) -> Outcome {
    let text = call.str(0)?;
    parse_duration(text).map(duration).ok_or_else(|| failure(format!("{} is not a duration", quoted(text))))
}

fn in_range(time: Option<Value>) -> Outcome {
    time.ok_or_else(|| failure("a time or a duration is out of range"))
}

pub(super) fn time_add(call: &Call<'_>) -> Outcome {
    let subtract = call.flag(2)?;
    let signed = |span: jiff::SignedDuration| if subtract { span.checked_neg() } else { Some(span) };
    in_range(match (call.time(0), call.time(1)) {
        (Some(Time::At(a)), Some(Time::At(b))) => Some(duration(a.duration_since(b))),
        (Some(Time::Span(a)), Some(Time::Span(b))) => signed(b).and_then(|b| a.checked_add(b)).map(duration),
        (Some(Time::At(at)), Some(Time::Span(span))) | (Some(Time::Span(span)), Some(Time::At(at))) => {
            signed(span).and_then(|span| at.checked_add(span).ok()).map(timestamp)
        }
        _ => None,
    })
}

pub(super) fn time_scale(call: &Call<'_>) -> Outcome {
    let (number, divide) = (f64::try_from(call.value(1)?.clone())?, call.flag(2)?);
    let scaled = call.duration(0).and_then(|span| {
        let seconds = if divide { span.as_secs_f64() / number } else { span.as_secs_f64() * number };
        jiff::SignedDuration::try_from_secs_f64(seconds).ok()
    });
    in_range(scaled.map(duration))
}

pub(super) fn time_ratio(call: &Call<'_>) -> Outcome {
    let spans = call.duration(0).zip(call.duration(1).filter(|divisor| !divisor.is_zero()));
    in_range(spans.map(|(a, b)| Value::from(a.as_secs_f64() / b.as_secs_f64())))
}

pub(super) fn compare(call: &Call<'_>, holds: fn(&Value, &Value) -> bool) -> Outcome {
    let (left, right) = (call.value(0)?, call.value(1)?);
    call.steps.charge(cost(left).min(cost(right)))?;
    Ok(holds(left, right).into())
}

pub(super) fn equal(call: &Call<'_>) -> Result<bool, Error> {
    same(call.steps, call.value(0)?, call.value(1)?)
}

/// Equality that pays as it goes, since shared parts can make a value far larger than its memory.
fn same(steps: &Steps, a: &Value, b: &Value) -> Result<bool, Error> {
    steps.charge(1)?;
    let pairs: Vec<(Value, Value)> = match (a.kind(), b.kind()) {
        (left, right) if left != right => return Ok(false),
        (ValueKind::Seq | ValueKind::Map, _) if a.len() != b.len() => return Ok(false),
        (ValueKind::Seq, _) => a.try_iter()?.zip(b.try_iter()?).collect(),
        (ValueKind::Map, _) => {
            a.pairs().into_iter().map(|(key, value)| (value, b.get_item(&key).unwrap_or_default())).collect()
        }
        _ => return steps.charge_for(a).map(|()| a.media() == b.media() && a == b),
    };
    steps.charge(pairs.len())?;
    for (a, b) in &pairs {
        if !same(steps, a, b)? {
            return Ok(false);
        }
    }
    Ok(true)
}

pub(super) fn contained(call: &Call<'_>) -> Outcome {
    let (needle, haystack) = (call.value(0)?, call.value(1)?);
    Ok(Value::from(match haystack.kind() {
        ValueKind::String => needle.as_str().is_some() && call.str(1)?.contains(call.str(0)?),
        ValueKind::Map => needle
            .text()
            .is_some_and(|key| haystack.as_object().is_some_and(|map| map.get_value_by_str(&key).is_some())),
        ValueKind::Seq => {
            for item in haystack.items().iter() {
                if same(call.steps, needle, item)? {
                    return Ok(true.into());
                }
            }
            false
        }
        _ => false,
    }))
}

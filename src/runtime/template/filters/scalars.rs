//! Filters over numbers, times and single values.

use jiff::Timestamp;
use jiff::fmt::strtime::{BrokenDownTime, Config, PosixCustom};
use jiff::tz::TimeZone;
use minijinja::Value;
use minijinja::value::{Kwargs, ValueKind};

use super::{BuiltinCall, ValueResult, failure};
use crate::runtime::suggest::{Help, nearest};
use crate::runtime::template::arithmetic::int_value;
use crate::runtime::template::value::{duration, timestamp};
use crate::runtime::time::format_age;
use crate::runtime::wording::quoted;

pub(super) fn abs(call: &BuiltinCall<'_>) -> ValueResult {
    match call.duration(0) {
        Some(span) if span.is_negative() => {
            span.checked_neg().map(duration).ok_or_else(|| failure("a duration is out of range"))
        }
        Some(span) => Ok(duration(span)),
        None => minijinja::filters::abs(call.value(0)?.clone()),
    }
}

/// Users must stay in their buckets from one release to the next, so the hash and its input never change.
pub(super) fn bucket(call: &BuiltinCall<'_>) -> ValueResult {
    let id = match call.value(0)? {
        text if text.as_str().is_some() => call.str(0)?.to_owned(),
        number => number.to_string(),
    };
    let count = u64::try_from(call.value(2)?.clone()).ok().filter(|count| *count > 0);
    let count = count.ok_or_else(|| failure("`bucket` needs a `count` of at least 1"))?;
    let mut first_bytes = [0; 8];
    let mut hasher = blake3::Hasher::new();
    hasher
        .update(call.str(1)?.as_bytes())
        .update(&[0])
        .update(id.as_bytes())
        .finalize_xof()
        .fill(&mut first_bytes);
    Ok((u64::from_le_bytes(first_bytes) % count).into())
}

pub(super) fn age(call: &BuiltinCall<'_>) -> ValueResult {
    let span = match call.duration(0) {
        Some(span) => span,
        None => call.timestamp(1)?.duration_since(call.timestamp(0)?),
    };
    Ok(format_age(span).into())
}

pub(super) fn date(call: &BuiltinCall<'_>) -> ValueResult {
    let zone = zone(call.str(2)?).map_err(failure)?;
    strftime(call.str(1)?, call.timestamp(0)?, zone).map(Value::from).map_err(failure)
}

pub(super) fn from_epoch(call: &BuiltinCall<'_>) -> ValueResult {
    let (number, unit) = (call.value(0)?, call.str(1)?);
    let micros = f64::try_from(number.clone())? * if unit == "ms" { 1e3 } else { 1e6 };
    let at = Timestamp::from_microsecond(micros.round() as i64).ok().filter(|_| micros.is_finite());
    let help = if unit == "ms" { "" } else { "; for milliseconds, write `from_epoch('ms')`" };
    at.map(timestamp).ok_or_else(|| failure(format!("{number} is out of range for a time{help}")))
}

pub(super) fn parse_time(call: &BuiltinCall<'_>) -> ValueResult {
    let (text, format, zone) = (call.str(0)?, call.str(1)?, zone(call.str(2)?).map_err(failure)?);
    let read = BrokenDownTime::parse(format, text).and_then(|parts| match parts.offset() {
        None if parts.iana_time_zone().is_some() => Ok(parts.to_zoned_datetime()?.timestamp()),
        None if parts.timestamp().is_none() => zone.to_timestamp(parts.to_datetime()?),
        _ => parts.to_timestamp(),
    });
    read.map(timestamp).map_err(|error| {
        failure(format!("{} is no time of the format {}: {error}", quoted(text), quoted(format)))
    })
}

fn zone(name: &str) -> Result<TimeZone, String> {
    TimeZone::get(name).map_err(|_| format!("unknown time zone {}", quoted(name)))
}

fn strftime(format: &str, at: Timestamp, zone: TimeZone) -> Result<String, String> {
    // One short directive can be padded to hundreds of bytes.
    const LONGEST_FORMAT: usize = 4096;
    if format.len() > LONGEST_FORMAT {
        return Err(format!("a date format is longer than {LONGEST_FORMAT} bytes"));
    }
    BrokenDownTime::from(&at.to_zoned_datetime(zone))
        .to_string_with_config(&Config::new().custom(PosixCustom::new()), format)
        .map_err(|error| format!("bad date format {}: {error}", quoted(format)))
}

/// For the compiler. The error is a message and its help.
pub(crate) fn check_zone(name: &str) -> Result<(), (String, Help)> {
    zone(name).map(drop).map_err(|message| {
        let known: Vec<_> = jiff::tz::db().available().map(|name| name.to_string()).collect();
        let near = nearest(name, known.iter().map(String::as_str));
        (message, near.map_or("use an IANA name, such as `America/Chicago`".into(), Help::did_you_mean))
    })
}

pub(crate) fn check_date_format(format: &str) -> Result<(), (String, Help)> {
    let help = || "use strftime directives, as in `%Y-%m-%d %H:%M`".into();
    strftime(format, Timestamp::UNIX_EPOCH, TimeZone::UTC).map(drop).map_err(|message| (message, help()))
}

pub(super) fn default(call: &BuiltinCall<'_>, is_absent: bool) -> ValueResult {
    let subject = call.value(0)?;
    Ok(if is_absent || (call.flag(2)? && !subject.is_true()) { call.value(1)? } else { subject }.clone())
}

fn as_float(value: &Value) -> Option<f64> {
    let float = match value.as_str() {
        Some(text) => text.trim().parse().ok(),
        None => f64::try_from(value.clone()).ok(),
    };
    float.filter(|float: &f64| float.is_finite())
}

pub(super) fn float(call: &BuiltinCall<'_>) -> ValueResult {
    let float = as_float(call.value(0)?).or(as_float(call.value(1)?));
    float.map(Value::from).ok_or_else(|| failure("`float` was given something that is not a finite number"))
}

pub(super) fn int(call: &BuiltinCall<'_>) -> ValueResult {
    let subject = call.value(0)?;
    let exact = match subject.kind() {
        ValueKind::Bool => Some(i128::from(subject.is_true())),
        ValueKind::String => call.str(0)?.trim().parse().ok(),
        _ => i128::try_from(subject.clone()).ok().filter(|_| subject.is_integer()),
    };
    let truncated = || as_float(subject).filter(|float| float.abs() < 1e38).map(|float| float as i128);
    match exact.or_else(truncated) {
        Some(whole) => Ok(int_value(whole)),
        None if call.value(1)?.is_none() => {
            Err(failure("`int` was given something that is not a finite number"))
        }
        None => call.value(1).cloned(),
    }
}

pub(super) fn round(call: &BuiltinCall<'_>) -> ValueResult {
    let precision = i32::try_from(call.int(1)?).map_err(|_| failure("a number is too large"))?;
    let no_keywords = Kwargs::from_iter::<[(&str, Value); 0]>([]);
    minijinja::filters::round(call.value(0)?.clone(), Some(precision), Some(call.str(2)?), no_keywords)
}

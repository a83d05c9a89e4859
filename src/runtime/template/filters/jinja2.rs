//! The filters and tests that Jinja2 has in another way than our own dialect. The rest are shared.
//!
//! In this dialect a subject may be JSON of any kind, and a key that is absent gives an undefined value.

use minijinja::value::ValueKind;
use minijinja::{Error, Value};
use smallvec::SmallVec;

use super::{BuiltinCall, ValueResult, check_string_size, failure, lists, methods, scalars, text};
use crate::plan::Builtin;
use crate::runtime::template::{ValueExt, python};

pub(super) fn dispatch(builtin: Builtin, call: &BuiltinCall<'_>) -> ValueResult {
    let mut args = SmallVec::<[Value; 4]>::from(call.args);
    if let Some(subject) = args.first_mut() {
        *subject = converted(builtin, call)?;
    }
    let call = &BuiltinCall { args: &args, ..*call };
    let subject = call.value(0)?;
    match builtin {
        Builtin::Capitalize => Ok(python::capitalize(call.str(0)?).into()),
        Builtin::Dictsort => dictsort(call),
        Builtin::First | Builtin::Last | Builtin::Max | Builtin::Min if subject.len() == Some(0) => {
            Ok(Value::UNDEFINED)
        }
        Builtin::Float | Builtin::Int => number(builtin, call),
        Builtin::Format => format(call),
        Builtin::Indent => indent(call),
        Builtin::Lookup => call.steps.charge_for(subject).and(call.value(1)).map(|key| item(subject, key)),
        Builtin::Round if call.str(2)? != "common" => round_directed(call),
        Builtin::Split if call.value(1)?.is_none() => split_at_spaces(call),
        Builtin::Title => Ok(title(call.str(0)?).into()),
        Builtin::Tojson => {
            let indent = call.optional_int(1)?.map(|indent| indent.try_into().unwrap_or(0));
            python::json(subject, indent).map(Value::from).map_err(failure)
        }
        Builtin::Trim => Ok(call.str(0)?.trim_matches(methods::is_stripped(call)?).into()),
        Builtin::Truncate => truncate(call),
        Builtin::Wordcount => Ok(call
            .str(0)?
            .split(|c| !python::is_word_char(c))
            .filter(|word| !word.is_empty())
            .count()
            .into()),
        Builtin::IsNumber => Ok(matches!(subject.kind(), ValueKind::Number | ValueKind::Bool).into()),
        Builtin::IsSequence => {
            Ok((subject.as_str().is_some() || subject.len().is_some() || subject.is_undefined()).into())
        }
        Builtin::IsEq | Builtin::IsNe if subject.len().is_none() => {
            Ok(((as_number(subject) == as_number(call.value(1)?)) == (builtin == Builtin::IsEq)).into())
        }
        Builtin::IsIn if call.value(1)?.has_fields() && subject.as_str().is_none() => Ok(false.into()),
        Builtin::IsIn if let Some(items) = call.value(1)?.list().filter(|_| subject.len().is_none()) => {
            call.steps.charge(items.len())?;
            Ok(items.iter().any(|item| as_number(item) == as_number(subject)).into())
        }
        _ => super::dispatch(builtin, call),
    }
}

/// The subject as the kind of value that `builtin` takes.
fn converted(builtin: Builtin, call: &BuiltinCall<'_>) -> ValueResult {
    use Builtin::*;
    let subject = call.value(0)?;
    let is_list = matches!(subject.kind(), ValueKind::Seq | ValueKind::Iterable);
    match builtin {
        Capitalize | Lower | Replace | Title | Trim | Truncate | Upper | Wordcount
            if subject.as_str().is_none() =>
        {
            Ok(call.text(subject)?.into())
        }
        Reverse if subject.as_str().is_some() => Ok(subject.clone()),
        Batch | First | Join | Last | List | Map | Max | Min | Reject | Rejectattr | Reverse | Select
        | Selectattr | Sort | Sum | Unique
            if !is_list =>
        {
            match subject.kind() {
                ValueKind::Number | ValueKind::Bool => Err(failure("a number or a bool has no items")),
                _ => lists::collect(call, subject.try_iter()?),
            }
        }
        Dictsort | Get | Items | Keys | Values if !subject.has_fields() && !subject.is_undefined() => {
            Err(failure("expected a map"))
        }
        _ => Ok(subject.clone()),
    }
}

/// Python's bools are ints.
fn as_number(value: &Value) -> Value {
    if value.kind() == ValueKind::Bool { i64::from(value.is_true()).into() } else { value.clone() }
}

/// A map's value, a list's item or a string's char; or else undefined.
pub(super) fn item(subject: &Value, key: &Value) -> Value {
    let found = match key.as_str() {
        Some(name) => subject.as_object().and_then(|object| object.get_value_by_str(name)),
        None if key.is_integer() && !subject.has_fields() => subject.get_item(key).ok(),
        None => None,
    };
    found.unwrap_or(Value::UNDEFINED)
}

fn dictsort(call: &BuiltinCall<'_>) -> ValueResult {
    let mut pairs = call.value(0)?.pairs();
    pairs.sort_by_cached_key(|(key, _)| key.as_str().map(str::to_lowercase));
    lists::collect(call, pairs.into_iter().map(|(key, value)| vec![key, value]))
}

pub(super) fn escape(call: &BuiltinCall<'_>) -> ValueResult {
    let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('\'', "&#39;"), ('"', "&#34;")];
    let text = call.text(call.value(0)?)?.into_owned();
    Ok(entities.iter().fold(text, |text, (special, entity)| text.replace(*special, entity)).into())
}

/// `int` or `float`. Python reads `1_000`, and the digits of every script, which fail here.
fn number(builtin: Builtin, call: &BuiltinCall<'_>) -> ValueResult {
    let subject = match call.value(0)?.as_str() {
        Some(_) => number_text(builtin, call.str(0)?)?.into(),
        None => as_number(call.value(0)?),
    };
    let call = &BuiltinCall { args: &[subject, call.value(1)?.clone()], ..*call };
    match builtin {
        Builtin::Int => scalars::int(call),
        // The default is given as it is, even if it is an int.
        _ => scalars::float(&BuiltinCall { args: &[call.value(0)?.clone(), ().into()], ..*call })
            .or(call.value(1).cloned()),
    }
}

fn number_text(builtin: Builtin, text: &str) -> Result<String, Error> {
    let text = text.trim_matches(python::is_space);
    let is_digit = |c: char| c.is_ascii_digit();
    let mut pairs = text.split('_').zip(text.split('_').skip(1));
    let is_grouped = pairs.all(|(before, after)| before.ends_with(is_digit) && after.starts_with(is_digit));
    let text = if is_grouped { text.replace('_', "") } else { text.to_owned() };
    let is_too_large = text.parse::<f64>().is_ok_and(|number| match builtin {
        Builtin::Int => number.is_finite() && number.abs() >= 1e38,
        _ => !number.is_finite(),
    });
    if is_too_large || text.chars().any(|c| c.is_numeric() && !c.is_ascii()) {
        return Err(failure("a number is too large, is not finite, or has digits other than 0 to 9"));
    }
    Ok(text)
}

/// Python measures a `%s` in chars, and minijinja in bytes.
fn format(call: &BuiltinCall<'_>) -> ValueResult {
    let format = call.str(0)?;
    let (mut out, mut copied) = (String::new(), 0);
    for (directive, arg) in text::format_directives(format).map_err(failure)?.into_iter().zip(call.rest(1)) {
        out.push_str(&format[copied..directive.start].replace("%%", "%"));
        copied = directive.end;
        let written = &format[directive];
        match written.strip_suffix('s') {
            Some(sizes) => out.push_str(&padded(&call.text(arg)?, sizes)),
            None => {
                out.push_str(&call.text(&text::format(&BuiltinCall {
                    args: &[written.into(), as_number(arg)],
                    ..*call
                })?)?)
            }
        }
        check_string_size(out.len())?;
    }
    Ok((out + &format[copied..].replace("%%", "%")).into())
}

/// `sizes` is a directive without its letter, such as `%-8.3`.
fn padded(text: &str, sizes: &str) -> String {
    let number = |digits: &str| digits.trim_start_matches(['%', '-', '+', ' ', '#']).parse().unwrap_or(0);
    let (width, most) =
        sizes.split_once('.').map_or((sizes, usize::MAX), |(width, most)| (width, number(most)));
    let text: String = text.chars().take(most).collect();
    let width = number(width);
    if sizes.contains('-') { format!("{text:<width$}") } else { format!("{text:>width$}") }
}

fn indent(call: &BuiltinCall<'_>) -> ValueResult {
    let (text, width) = (format!("{}\n", call.str(0)?), usize::try_from(call.int(1)?).unwrap_or(0));
    let (indents_first, indents_blank) = (call.flag(2)?, call.flag(3)?);
    let mut out = String::new();
    for (index, line) in python::lines(&text).enumerate() {
        out.extend((index > 0).then_some('\n'));
        if if index == 0 { indents_first } else { indents_blank || !line.is_empty() } {
            check_string_size(out.len().saturating_add(width))?;
            out.extend(std::iter::repeat_n(' ', width));
        }
        out.push_str(line);
    }
    Ok(out.into())
}

fn round_directed(call: &BuiltinCall<'_>) -> ValueResult {
    let precision = i32::try_from(call.int(1)?).map_err(|_| failure("a number is too large"))?;
    let scale = 10_f64.powf(precision.into());
    let scaled = f64::try_from(call.value(0)?.clone())? * scale;
    // Python rounds to an int, which has no negative zero.
    let whole = if call.str(2)? == "ceil" { scaled.ceil() } else { scaled.floor() } + 0.0;
    Ok((whole / scale).into())
}

fn split_at_spaces(call: &BuiltinCall<'_>) -> ValueResult {
    let mut rest = call.str(0)?;
    let mut splits = call.optional_int(2)?.unwrap_or(-1);
    let words = std::iter::from_fn(|| {
        let text = rest.trim_start_matches(python::is_space);
        let word;
        (word, rest) = text.split_once(python::is_space).filter(|_| splits != 0).unwrap_or((text, ""));
        splits = splits.saturating_sub(1);
        Some(word).filter(|word| !word.is_empty())
    });
    lists::collect(call, words)
}

fn title(text: &str) -> String {
    let capitalized = |word: &str| {
        let mut chars = word.chars();
        chars.next().into_iter().flat_map(char::to_uppercase).collect::<String>()
            + &chars.as_str().to_lowercase()
    };
    text.split_inclusive(|c| "-({[<".contains(c) || python::is_space(c)).map(capitalized).collect()
}

/// Counts chars, where our own keeps graphemes whole.
fn truncate(call: &BuiltinCall<'_>) -> ValueResult {
    let (text, length, end) = (call.str(0)?, call.count(1)?, call.str(3)?);
    let room = length
        .checked_sub(end.chars().count())
        .ok_or_else(|| failure("`truncate` has no room for its `end`"))?;
    if text.chars().nth(length.saturating_add(call.count(4)?)).is_none() {
        return call.value(0).cloned();
    }
    let start: String = text.chars().take(room).collect();
    let words = start.rsplit_once(' ').map_or(start.as_str(), |(words, _)| words);
    Ok([if call.flag(2)? { &start } else { words }, end].concat().into())
}

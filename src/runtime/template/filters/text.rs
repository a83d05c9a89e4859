//! Filters that make text.

use std::ops::Range;

use minijinja::Value;
use minijinja::formatting::FormatStyle;
use unicode_segmentation::UnicodeSegmentation;

use super::{BuiltinCall, ValueResult, check_list_size, check_string_size, expect_str, failure, lists};
use crate::runtime::template::write_json;

pub(super) fn capitalize(call: &BuiltinCall<'_>) -> ValueResult {
    let mut chars = call.str(0)?.chars();
    let first: String = chars.next().into_iter().flat_map(char::to_uppercase).collect();
    Ok((first + &chars.as_str().to_lowercase()).into())
}

pub(super) fn clip(call: &BuiltinCall<'_>) -> ValueResult {
    let subject = call.value(0)?;
    let most = call.count(1)?;
    // Only the start of the text is read, so its length costs no steps.
    let text = expect_str(subject)?;
    if text.len() <= most || text.chars().nth(most).is_none() {
        return Ok(subject.clone());
    }
    Ok(most.checked_sub(1).map(|room| format!("{}…", grapheme_prefix(text, room))).unwrap_or_default().into())
}

/// The longest prefix of whole graphemes that fits in `room` chars.
fn grapheme_prefix(text: &str, mut room: usize) -> &str {
    for (start, grapheme) in text.grapheme_indices(true) {
        let Some(left) = room.checked_sub(grapheme.chars().count()) else { return &text[..start] };
        room = left;
    }
    text
}

pub(super) fn truncate(call: &BuiltinCall<'_>) -> ValueResult {
    let text = call.str(0)?;
    let length = call.count(1)?;
    let end = call.str(3)?;
    if text.chars().nth(length.saturating_add(call.count(4)?)).is_none() {
        return call.value(0).cloned();
    }
    let start = grapheme_prefix(text, length.saturating_sub(end.chars().count()));
    let words = start.rsplit_once(' ').map_or(start, |(words, _)| words);
    Ok([if call.flag(2)? { start } else { words }, end].concat().into())
}

pub(super) fn format(call: &BuiltinCall<'_>) -> ValueResult {
    // Bools and times go in as they print, which is not as minijinja would write them.
    let printed = |value| Ok(if Value::is_number(value) { value.clone() } else { call.text(value)?.into() });
    let args: Result<Vec<Value>, minijinja::Error> = call.rest(1).iter().map(printed).collect();
    let format = call.str(0)?;
    let args = args?;
    format_conversions(format).map_err(failure)?;
    check_string_size(args.iter().filter_map(Value::as_str).map(str::len).sum())?;
    minijinja::formatting::format(FormatStyle::Printf, format, &args).map(Value::from)
}

/// The letter of each directive in a printf format.
pub(crate) fn format_conversions(format: &str) -> Result<Vec<char>, &'static str> {
    Ok(format_directives(format)?
        .into_iter()
        .filter_map(|directive| format[directive].chars().next_back())
        .collect())
}

/// The range of each directive that takes an argument. There is no `%c`, which would make text of a number.
pub(super) fn format_directives(format: &str) -> Result<Vec<Range<usize>>, &'static str> {
    let mut directives = Vec::new();
    let mut rest = format;
    while let Some((_, directive)) = rest.split_once('%') {
        let conversion = directive.trim_start_matches(|c: char| c.is_ascii_digit() || "-+ #.".contains(c));
        let sizes = &directive[..directive.len() - conversion.len()];
        if sizes.split(|c: char| !c.is_ascii_digit()).any(|digits| digits.len() > 3) {
            return Err("a width or a precision may have three digits at most");
        }
        let mut chars = conversion.chars();
        match chars.next() {
            Some('%') => {}
            Some(letter) if "sdixXofFeEgG".contains(letter) => {
                directives.push(format.len() - directive.len() - 1..format.len() - chars.as_str().len())
            }
            _ => return Err("a format's directives are `%s`, `%d`, `%x`, `%o`, `%f`, `%e`, `%g` and `%%`"),
        }
        rest = chars.as_str();
    }
    Ok(directives)
}

pub(super) fn indent(call: &BuiltinCall<'_>) -> ValueResult {
    let text = call.str(0)?;
    let width = call.count(1)?;
    let indents_first = call.flag(2)?;
    let indents_blank = call.flag(3)?;
    check_string_size(text.lines().count().saturating_mul(width).saturating_add(text.len()))?;
    let mut out = String::with_capacity(text.len());
    for (index, line) in text.split_inclusive('\n').enumerate() {
        if (index > 0 || indents_first) && (indents_blank || !line.trim_end_matches(['\r', '\n']).is_empty())
        {
            out.extend(std::iter::repeat_n(' ', width));
        }
        out.push_str(line);
    }
    Ok(out.into())
}

pub(super) fn join(call: &BuiltinCall<'_>) -> ValueResult {
    let separator = call.str(1)?;
    let path = call.optional_str(2)?;
    let mut out = String::new();
    for (index, item) in call.list(0)?.iter().enumerate() {
        if index > 0 {
            out.push_str(separator);
        }
        out.push_str(&call.text(&lists::field_at(call, item, path))?);
        check_string_size(out.len())?;
    }
    Ok(out.into())
}

pub(super) fn replace(call: &BuiltinCall<'_>) -> ValueResult {
    let text = call.str(0)?;
    let old = call.str(1)?;
    let new = call.str(2)?;
    if let Some(growth) = new.len().checked_sub(old.len()).filter(|growth| *growth > 0) {
        check_string_size(text.matches(old).count().saturating_mul(growth).saturating_add(text.len()))?;
    }
    Ok(text.replace(old, new).into())
}

pub(super) fn split(call: &BuiltinCall<'_>) -> ValueResult {
    let text = call.str(0)?;
    let separator = call.optional_str(1)?;
    let most = call.optional_int(2)?;
    // minijinja makes all the parts at once, so they are counted first.
    let parts =
        separator.map_or_else(|| text.split_whitespace().count(), |separator| text.split(separator).count());
    check_list_size(
        most.and_then(|most| usize::try_from(most).ok()).map_or(parts, |most| parts.min(most + 1)),
    )?;
    let parts = minijinja::filters::split(call.value(0)?, separator.map(Into::into), most)?;
    lists::collect(call, parts.try_iter()?)
}

pub(super) fn tojson(call: &BuiltinCall<'_>) -> ValueResult {
    let indent = usize::try_from(call.int(1)?).unwrap_or(0);
    write_json(call.value(0)?, indent, None).map(Value::from).map_err(failure)
}

pub(super) fn trim(call: &BuiltinCall<'_>) -> ValueResult {
    let text = call.str(0)?;
    let Some(chars) = call.optional_str(1)? else { return Ok(text.trim().into()) };
    let chars: std::collections::HashSet<char> = chars.chars().collect();
    Ok(text.trim_matches(|c| chars.contains(&c)).into())
}

pub(super) fn wordcount(call: &BuiltinCall<'_>) -> ValueResult {
    Ok(call.str(0)?.unicode_words().count().into())
}

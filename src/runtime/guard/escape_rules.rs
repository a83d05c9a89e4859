//! The escaping rules, which change a printed value before the guard sees it.

use std::borrow::Cow;
use std::ops::Range;

use super::confusables::{is_line_break, reads_as};
use super::edit::decimal_entity;
use crate::plan::EscapeStep;
use crate::runtime::limits::PROMPT_BYTES;

/// A rule's result would not fit in a prompt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TooLarge;

/// Applies `steps` in order. The result is borrowed if none of them changes anything.
pub(crate) fn apply_rules<'a>(steps: &[EscapeStep], text: &'a str) -> Result<Cow<'a, str>, TooLarge> {
    let mut text = Cow::Borrowed(text);
    for step in steps {
        if let Some(changed) = apply_rule(step, &text)? {
            text = Cow::Owned(changed);
        }
    }
    Ok(text)
}

fn apply_rule(step: &EscapeStep, text: &str) -> Result<Option<String>, TooLarge> {
    match step {
        EscapeStep::Line => splice(text, runs(text, is_line_break).map(|run| (run, " "))),
        EscapeStep::Datamark => splice(text, runs(text, char::is_whitespace).map(|run| (run, "^"))),
        EscapeStep::Quote => splice(text, line_starts(text).map(|at| (at..at, "> "))),
        EscapeStep::Xml => replace_chars(text, xml_entity),
        EscapeStep::Lt => replace_chars(text, |c| (c == '<').then_some("\\u003c")),
        EscapeStep::Brackets => {
            replace_chars(text, |c| (reads_as(c, '[') || reads_as(c, ']')).then(|| decimal_entity(c)))
        }
        EscapeStep::Verbatim | EscapeStep::Keys => Ok(None),
        EscapeStep::Replace { from, to } if from.is_empty() || from == to => Ok(None),
        EscapeStep::Replace { from, to } => {
            splice(text, text.match_indices(from.as_str()).map(|(at, _)| (at..at + from.len(), to)))
        }
    }
}

fn xml_entity(c: char) -> Option<&'static str> {
    match c {
        '&' => Some("&amp;"),
        '<' => Some("&lt;"),
        '>' => Some("&gt;"),
        '"' => Some("&quot;"),
        '\'' => Some("&apos;"),
        _ => None,
    }
}

fn runs(text: &str, belongs: impl Fn(char) -> bool + Copy) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = end + text[end..].find(belongs)?;
        end = text.len() - text[start..].trim_start_matches(belongs).len();
        Some(start..end)
    })
}

/// An empty text has no lines. A final line break starts one, since more text may follow the value.
fn line_starts(text: &str) -> impl Iterator<Item = usize> {
    let breaks = text.match_indices(is_line_break).filter(|&(at, _)| !text[at..].starts_with("\r\n"));
    (!text.is_empty()).then_some(0).into_iter().chain(breaks.map(|(at, found)| at + found.len()))
}

fn replace_chars<S: AsRef<str>>(
    text: &str,
    replacement: impl Fn(char) -> Option<S>,
) -> Result<Option<String>, TooLarge> {
    splice(text, text.char_indices().filter_map(|(at, c)| Some((at..at + c.len_utf8(), replacement(c)?))))
}

/// Applies `edits`, which are in order and disjoint. `None` if there are none.
fn splice(
    text: &str,
    edits: impl Iterator<Item = (Range<usize>, impl AsRef<str>)>,
) -> Result<Option<String>, TooLarge> {
    let mut out = None;
    let mut copied = 0;
    for (range, with) in edits {
        let out = out.get_or_insert_with(String::new);
        push(out, &text[copied..range.start])?;
        push(out, with.as_ref())?;
        copied = range.end;
    }
    if let Some(out) = &mut out {
        push(out, &text[copied..])?;
    }
    Ok(out)
}

fn push(out: &mut String, text: &str) -> Result<(), TooLarge> {
    if out.len() + text.len() > PROMPT_BYTES {
        return Err(TooLarge);
    }
    out.push_str(text);
    Ok(())
}

//! The outcomes of a review, each with its verdict and its wording.

use serde_json::Value as Json;

use super::{Review, Verdict};
use crate::plan::Effect;
use crate::runtime::conversation::Exposure;
use crate::runtime::limits::CHOSEN_VALUES;
use crate::runtime::wording;

const SHOWN_VALUES: usize = 5;
const SHOWN_CHARS: usize = 200;

pub(super) enum Finding<'c> {
    NotOffered,
    /// A clause that says what is wrong with the arguments.
    Malformed(String),
    OnlyReads,
    Clean,
    Vouched,
    Doubtful(Doubt<'c>, &'c Exposure),
}

/// The reason that untrusted text may be behind a call.
pub(super) enum Doubt<'c> {
    /// The tool has no `chosen-by` param.
    Acts(Option<Effect>),
    Unvouched(Vec<UnvouchedValue<'c>>),
    /// The call has none of these `chosen-by` params.
    NoValue(Vec<&'c str>),
    TooManyValues,
    UnknownParam(&'c str),
    UnknownArgument(String),
}

pub(super) struct UnvouchedValue<'c> {
    pub param: &'c str,
    pub level: &'c str,
    pub value: Json,
}

impl Finding<'_> {
    pub fn review(self, tool: &str) -> Review {
        let tool = shown(tool);
        let (verdict, reason) = match self {
            Finding::NotOffered => (Verdict::Deny, format!("The tool {tool} is not on offer.")),
            Finding::Malformed(cause) => {
                (Verdict::Deny, format!("The arguments do not fit {tool}: {cause}."))
            }
            Finding::OnlyReads => (Verdict::Allow, format!("The tool {tool} only reads.")),
            Finding::Clean => (Verdict::Allow, "The conversation has held no untrusted text.".to_owned()),
            Finding::Vouched => {
                (Verdict::Allow, format!("Trusted text names each value that directs {tool}."))
            }
            Finding::Doubtful(doubt, exposure) => {
                let exposure = match exposure {
                    Exposure::Untrusted(place) => format!("untrusted text, first seen in {place}, may have prompted the call"),
                    _ => "an earlier release kept no record of whether this conversation has held untrusted text".to_owned(),
                };
                (
                    Verdict::Ask,
                    format!("Approve only if you want {tool} {}, and {exposure}.", doubt.wording()),
                )
            }
        };
        Review { verdict, reason }
    }
}

impl Doubt<'_> {
    /// Continues "Approve only if you want `tool` …".
    fn wording(&self) -> String {
        match self {
            Doubt::Acts(Some(Effect::Sends)) => "to send this: it can reach outsiders".to_owned(),
            Doubt::Acts(Some(_)) => "to do this: it changes something".to_owned(),
            Doubt::Acts(None) => "to do this: its effect is not known".to_owned(),
            Doubt::Unvouched(values) => unvouched(values),
            Doubt::NoValue(params) => {
                format!("to run without {}: nothing shows who chose its target", wording::list(params))
            }
            Doubt::TooManyValues => {
                format!("to have over {CHOSEN_VALUES} targets: those are too many to check")
            }
            Doubt::UnknownParam(param) => {
                format!("to do this: it lacks the param `{param}` that the project checks")
            }
            Doubt::UnknownArgument(name) => {
                format!("to be given {}: its schema has no such param", shown(name))
            }
        }
    }
}

/// Lists several values, so that a harmless one cannot hide the next.
fn unvouched(values: &[UnvouchedValue<'_>]) -> String {
    let describe = |UnvouchedValue { param, value, .. }: &UnvouchedValue<'_>| {
        format!("{} as `{param}`", value.as_str().map_or_else(|| shown(&value.to_string()), shown))
    };
    let mut listed: Vec<_> = values.iter().take(SHOWN_VALUES).map(describe).collect();
    listed.extend((values.len() > SHOWN_VALUES).then(|| format!("{} more", values.len() - SHOWN_VALUES)));
    let level = values
        .first()
        .map(|first| first.level)
        .filter(|level| values.iter().all(|other| other.level == *level));
    let text = level.map_or("trusted".to_owned(), |level| format!("`{level}`"));
    let them = if values.len() == 1 { "it" } else { "them" };
    format!("to use {}: no {text} text names {them}", listed.join(" and "))
}

/// A model's text in backticks, which it cannot close. Hidden characters are escaped, and a long text keeps both ends.
pub(super) fn shown(text: &str) -> String {
    let count = text.chars().count();
    let left_out = SHOWN_CHARS / 2..count.saturating_sub(SHOWN_CHARS / 2);
    let mut out = String::from("`");
    for (index, c) in text.chars().enumerate() {
        match c {
            _ if left_out.contains(&index) => out.extend((index == left_out.start).then_some('…')),
            '`' => out.extend(c.escape_unicode()),
            '\'' | '"' | '\\' => out.push(c),
            _ => out.extend(c.escape_debug()),
        }
    }
    out + "`"
}

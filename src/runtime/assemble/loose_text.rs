//! Guards text that is in no block: a history's, an attachment's or a tool definition's.

use std::borrow::Cow;

use super::AssemblyJob;
use super::print::apply_policy;
use crate::plan::{EscapePolicy, Model};
use crate::runtime::error::Error;
use crate::runtime::guard::{
    Guard, GuardCounts, TaintedText, TextEnd, TokenFamilies, ValueEncoding, Verbatim,
};

pub(super) struct LooseText<'t> {
    pub policy: &'t EscapePolicy,
    pub text: &'t mut String,
    /// The author that an enclosure names, or `None` if keys are escaped.
    pub enclosed_as: Option<&'t str>,
}

impl<'a> AssemblyJob<'a> {
    /// A text that is enclosed only if its policy asks for that.
    pub(super) fn loose_text<'t>(self, policy: &'t EscapePolicy, text: &'t mut String) -> LooseText<'t>
    where
        'a: 't,
    {
        LooseText {
            policy,
            text,
            enclosed_as: policy.is_verbatim().then(|| self.program.plan.level_name(policy.level)),
        }
    }

    pub(super) fn guard_loose_texts(self, texts: Vec<LooseText<'_>>) -> Result<GuardCounts, Error> {
        guard_loose_texts(&self.program.guard, self.model(), texts, &[])
    }
}

/// Guards texts that `model` will read next to each other. Each of `runs` has the places of some that it may also read
/// as one text, apart from the others.
pub(super) fn guard_loose_texts(
    guard: &Guard,
    model: Option<&Model>,
    mut texts: Vec<LooseText<'_>>,
    runs: &[Vec<usize>],
) -> Result<GuardCounts, Error> {
    let families = TokenFamilies::of(model);
    let mut parts = texts.iter_mut().map(|text| text.take(guard, families)).collect::<Result<Vec<_>, _>>()?;
    let count = parts.len();
    for run in runs.iter().filter(|run| (2..count).contains(&run.len())) {
        let mut joined: Vec<_> =
            run.iter().filter_map(|place| parts.get_mut(*place).map(std::mem::take)).collect();
        guard.neutralise_joined(&mut joined)?;
        for (place, text) in run.iter().zip(joined) {
            if let Some(part) = parts.get_mut(*place) {
                *part = text;
            }
        }
    }
    if count > 1 {
        guard.neutralise_joined(&mut parts)?;
    }
    let mut counts = GuardCounts::default();
    for (text, part) in texts.into_iter().zip(parts) {
        counts += part.counts;
        *text.text = part.into_string();
    }
    Ok(counts)
}

impl LooseText<'_> {
    /// Takes the text out, with its rules applied, and guarded as if it stood alone.
    fn take(&mut self, guard: &Guard, families: TokenFamilies) -> Result<TaintedText, Error> {
        let mut part = TaintedText::default();
        let text =
            apply_policy(self.policy, Cow::Owned(std::mem::take(self.text)), &mut part.counts.escapes)?;
        match self.enclosed_as {
            _ if !self.policy.is_guarded() => part.push_trusted(&text),
            Some(author) => part.push_verbatim(
                &text,
                ValueEncoding::Text,
                Verbatim { author: author.to_owned(), families },
            ),
            None => part.push_value(&text, ValueEncoding::Text),
        }
        guard.neutralise(&mut part, TextEnd::Line)?;
        Ok(part)
    }
}

//! Guards text that is in no block: a history's, an attachment's or a tool definition's.

use std::borrow::Cow;

use super::AssemblyJob;
use super::print::apply_policy;
use crate::plan::{EscapePolicy, Model};
use crate::runtime::error::Error;
use crate::runtime::guard::{Guard, GuardCounts, TaintedText, TextEnd, TokenFamilies, ValueEncoding};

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
        guard_loose_texts(&self.program.guard, self.model(), texts)
    }
}

/// Guards texts that `model` will read next to each other.
pub(super) fn guard_loose_texts(
    guard: &Guard,
    model: Option<&Model>,
    mut texts: Vec<LooseText<'_>>,
) -> Result<GuardCounts, Error> {
    let mut parts = texts.iter_mut().map(|text| text.take(guard)).collect::<Result<Vec<_>, _>>()?;
    let is_joined = parts.len() > 1;
    let suppliers = if is_joined { guard.suppliers_of_keys(&parts) } else { Vec::new() };
    for (place, (part, text)) in parts.iter_mut().zip(&texts).enumerate() {
        if let Some(author) = text.enclosed_as.filter(|_| text.policy.is_guarded())
            && (suppliers.get(place) == Some(&true) || guard.must_enclose(part))
        {
            *part = guard.enclose(std::mem::take(part), author, TokenFamilies::of(model))?;
        }
    }
    if is_joined && (suppliers.contains(&true) || parts.iter().any(|part| part.counts.enclosures > 0)) {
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
    /// Takes the text out, with its rules applied, and with its keys escaped unless it is to be enclosed.
    fn take(&mut self, guard: &Guard) -> Result<TaintedText, Error> {
        let mut escapes = 0;
        let text = apply_policy(self.policy, Cow::Owned(std::mem::take(self.text)), &mut escapes)?;
        let mut part = TaintedText::default();
        if !self.policy.is_guarded() {
            part.push_trusted(&text);
        } else if self.enclosed_as.is_some() {
            part = TaintedText::exact_value(text.into_owned(), ValueEncoding::Text);
        } else {
            part.push_value(&text, ValueEncoding::Text);
            guard.neutralise(&mut part, TextEnd::Line)?;
        }
        part.counts.escapes += escapes;
        Ok(part)
    }
}

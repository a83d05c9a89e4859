//! Screens a project's delimiters, so that a probe need not forge each of them at each print.
//!
//! A plan has one guard. A forgery therefore comes through only if the guard misses its delimiter, or if its print
//! bypasses the guard. The screen finds the first, by forging every delimiter in every disguise in one tiny prompt
//! under the plan's guard. A few delimiters of each kind, forged at every print, find the second.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::data::PlanLiterals;
use super::forgery::{Delimiter, Forgery};
use super::sites::{self, PrintSite};
use super::{ProbeFindings, PromptProbe, Route, offline_engine};
use crate::compiler::compile_text;
use crate::plan::Plan;
use crate::runtime::error::Error;

/// The delimiters of each kind that are forged at every print, whatever the screen finds.
const SAMPLE: usize = 8;

/// Each way in which the guard treats a value: it edits it, or encloses it. Prints are doubled for split forgeries.
const PROJECT: &str = r#"
input edited string trust=user
input enclosed string trust=user escape=verbatim
prompt screen {
    system text="{{ edited }}{{ edited }}"
    user text="{{ enclosed }}{{ enclosed }}"
}"#;

/// A delimiter, in each of its disguises.
pub(super) struct Attack {
    pub delimiter: Delimiter,
    pub forgeries: Vec<Forgery>,
}

#[derive(Default)]
pub(super) struct Attacks {
    /// The attacks on every prompt: the built-in delimiters, the sample, and all that failed the screen.
    pub always: Vec<Attack>,
    /// The attacks that the guard has stopped in the screen. Only a print that bypasses it can let them through.
    pub screened: Vec<Attack>,
}

pub(super) fn screen(plan: &Plan, delimiters: Vec<Delimiter>, folder: &Path) -> Result<Attacks, Error> {
    let mut attacks = Attacks::default();
    let mut candidates = Vec::new();
    let mut counts = HashMap::new();
    for (turn, delimiter) in delimiters.into_iter().enumerate() {
        let is_past_sample = kind(&delimiter).is_some_and(|kind| {
            let count = counts.entry(kind).or_insert(0);
            *count += 1;
            *count > SAMPLE
        });
        let attack = Attack { forgeries: delimiter.forgeries(turn), delimiter };
        match is_past_sample {
            true => candidates.push(attack),
            false => attacks.always.push(attack),
        }
    }
    if candidates.is_empty() {
        return Ok(attacks);
    }

    let mut tiny = Plan { delimiters: plan.delimiters.clone(), ..compile_text(PROJECT)? };
    sites::mark(&mut tiny);
    let engine = offline_engine(&tiny, folder)?;
    let literals = PlanLiterals::new(&tiny);
    let mut probe =
        tiny.prompts.iter().next().map(|prompt| PromptProbe::new(&engine, &tiny, &literals, prompt));
    for attack in candidates {
        match probe.as_mut().is_some_and(|probe| probe.stops(&attack)) {
            true => attacks.screened.push(attack),
            false => attacks.always.push(attack),
        }
    }
    Ok(attacks)
}

/// The kind of a project's own delimiter. None for the others, whose number is fixed.
fn kind(delimiter: &Delimiter) -> Option<&'static str> {
    match delimiter {
        Delimiter::Tag { closes: false, .. } => Some("opening tag"),
        Delimiter::Tag { closes: true, .. } => Some("closing tag"),
        Delimiter::Label(_) => Some("label"),
        Delimiter::Literal(_) => Some("literal"),
        Delimiter::Lone | Delimiter::BuiltIn(_) | Delimiter::OpeningLine => None,
    }
}

impl PromptProbe<'_> {
    /// Whether each forgery renders and forges nothing, in the first shape, which forges every string.
    fn stops(&mut self, attack: &Attack) -> bool {
        attack.forgeries.iter().all(|forgery| {
            self.findings.reached.clear();
            self.forge(0, &attack.delimiter, forgery).is_ok_and(|forged| forged.is_empty())
                && self.findings.unreached(&self.sites).next().is_none()
        })
    }

    /// Whether the screen's results may not hold for this prompt: a render failed, a delimiter came through without a
    /// waiver, or a value below `operator` has a print that is not guarded.
    pub(super) fn may_bypass_guard(&self) -> bool {
        let ProbeFindings { leaves, reached, forged, failures, .. } = &self.findings;
        let site = |&(_, site): &Route| self.sites.get(site?);
        let is_waived = |route| site(route).is_some_and(|site| site.escape_policy.waiver.is_some());
        let is_guarded = |route| site(route).is_some_and(PrintSite::is_below_operator);
        // Such a print may show nothing until its value holds one delimiter, so the plan is asked as well.
        let roots: HashSet<_> =
            leaves.iter().filter(|leaf| leaf.is_below_operator).map(|leaf| &leaf.root).collect();
        let unguarded = self.sites.iter().filter(|site| !site.is_below_operator());
        !failures.is_empty()
            || !forged.keys().all(is_waived)
            || !reached.iter().all(is_guarded)
            || unguarded.flat_map(|site| &site.escape_policy.origins).any(|origin| roots.contains(origin))
    }
}

//! What others could inject, and what stands in their way.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::compiler::syntax::Kind;
use crate::compiler::syntax::settings::{ESCAPE, REASON};
use crate::plan::{Delimiters, Key};
use crate::runtime::guard::keys_in_force;
use crate::tooling::report::Subject;
use crate::tooling::report::outline::{Channel, Flow, Outline, Part, rule_name};

/// The text of one origin that reaches one kind of message.
#[derive(Serialize)]
pub(super) struct ForeignText<'a> {
    pub text: String,
    pub origins: Vec<&'a str>,
    /// What the author says of them.
    pub about: Vec<&'a str>,
    pub trust: &'a str,
    pub channel: Channel,
    pub is_guarded: bool,
    /// Whether some of it is printed with no frame around it.
    pub is_unframed: bool,
    pub frames: BTreeSet<String>,
    /// The rules that all of it takes, and those that only some of it does.
    pub rules: Vec<String>,
    pub partial_rules: Vec<String>,
    pub places: BTreeSet<String>,
    pub prompts: BTreeSet<&'a str>,
}

#[derive(Default, Serialize)]
pub(super) struct Waiver<'a> {
    pub reason: &'a str,
    pub declared_on: BTreeSet<String>,
    /// The text that it lets through, and where.
    pub passes: BTreeSet<String>,
}

#[derive(Serialize)]
pub(super) struct MappedLevel<'a> {
    pub name: &'a str,
    pub about: Option<&'a str>,
}

#[derive(Default, Serialize)]
pub(super) struct Protected<'a> {
    pub tags: Vec<&'a str>,
    pub labels: Vec<&'a str>,
    pub literals: Vec<&'a str>,
    /// Whether any label in capitals that is alone on its line is protected too.
    pub any_label: bool,
    pub unprotected: Vec<&'a str>,
}

pub(super) fn foreign_text<'a>(subject: &'a Subject, outlines: &[Outline<'a>]) -> Vec<ForeignText<'a>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for flow in outlines.iter().flat_map(Outline::walk).flat_map(Part::flows) {
        let (level, is_guarded) = (flow.escape_policy.level, flow.escape_policy.is_guarded());
        if level.is_guarded() {
            let exposure = (is_guarded, Reverse(level), flow.channel);
            groups.entry((exposure, flow.describe())).or_default().push(flow);
        }
    }
    let mut ranked: Vec<_> = groups
        .into_iter()
        .filter_map(|((exposure, text), flows)| Some((exposure, summary(subject, text, &flows)?)))
        .collect();
    ranked.sort_by_key(|(exposure, text)| (*exposure, !text.is_unframed, Reverse(text.prompts.len())));
    ranked.into_iter().map(|(_, text)| text).collect()
}

fn summary<'a>(subject: &'a Subject, text: String, flows: &[Flow<'_, 'a>]) -> Option<ForeignText<'a>> {
    let (first, mut counts) = (flows.first()?, BTreeMap::<_, usize>::new());
    for flow in flows {
        let rules: BTreeSet<_> = flow.escape_policy.rules.iter().map(rule_name).collect();
        rules.into_iter().for_each(|rule| *counts.entry(rule).or_default() += 1);
    }
    let (rules, partial_rules) =
        counts.keys().cloned().partition(|rule| counts.get(rule) == Some(&flows.len()));
    let is_own = !first.place.is_stored && first.channel != Channel::ToolResults;
    let about = |name| subject.about(Kind::Input, name).or(subject.about(Kind::Source, name));
    Some(ForeignText {
        about: first.origins().into_iter().filter(|_| is_own).filter_map(about).collect(),
        text,
        origins: first.origins(),
        trust: first.trust(),
        channel: first.channel,
        is_guarded: first.escape_policy.is_guarded(),
        is_unframed: !flows.iter().all(Flow::is_framed),
        frames: flows
            .iter()
            .filter(|flow| !flow.stands_alone)
            .filter_map(|flow| flow.place.frame.clone())
            .collect(),
        rules,
        partial_rules,
        places: flows.iter().map(|flow| flow.place.name.clone()).collect(),
        prompts: flows.iter().map(|flow| flow.place.prompt).collect(),
    })
}

/// A plan knows a waiver by its reason alone, so those with one reason are one.
pub(super) fn waivers<'a>(subject: &'a Subject, outlines: &[Outline<'a>]) -> Vec<Waiver<'a>> {
    let mut waivers = BTreeMap::<_, Waiver<'_>>::new();
    for (place, element) in subject.declarations.walk() {
        if element.texts(&ESCAPE).any(|rule| rule.as_str() == "none") {
            waivers
                .entry(element.str(&REASON).unwrap_or_default().trim())
                .or_default()
                .declared_on
                .insert(place);
        }
    }
    for flow in outlines.iter().flat_map(Outline::walk).flat_map(Part::flows) {
        if let Some(reason) = &flow.escape_policy.waiver {
            let passage = format!("{} ({}) in {}", flow.describe(), flow.trust(), flow.place.name);
            waivers.entry(reason).or_default().passes.insert(passage);
        }
    }
    waivers.into_iter().map(|(reason, waiver)| Waiver { reason, ..waiver }).collect()
}

pub(super) fn allowances(plan: &crate::plan::Plan) -> Vec<&crate::plan::Allowance> {
    let mut allowances: Vec<_> = plan.checks.iter().flat_map(|checks| &checks.allowances).collect();
    allowances.sort_by_key(|allowance| &allowance.place);
    allowances
}

pub(super) fn levels(subject: &Subject) -> Vec<MappedLevel<'_>> {
    let built_in = |name: &str| match name {
        "author" => Some("The project's own files."),
        "operator" => Some("The host program and its configuration."),
        "user" => Some("The person that the agent works for."),
        "model" => Some("A model."),
        "untrusted" => Some("Anyone else."),
        _ => None,
    };
    let about = |name| subject.about(Kind::Trust, name).or(built_in(name));
    subject.plan.levels.iter().map(|name| MappedLevel { name, about: about(name) }).collect()
}

impl<'a> Protected<'a> {
    pub fn of(delimiters: &'a Delimiters) -> Self {
        let unprotected = delimiters.unprotected.iter().map(String::as_str).collect();
        let mut protected =
            Protected { any_label: delimiters.any_label, unprotected, ..Protected::default() };
        for key in keys_in_force(delimiters) {
            match key {
                Key::Tag(name) => protected.tags.push(name),
                Key::Label(label) => protected.labels.push(label),
                Key::Literal(text) => protected.literals.push(text),
            }
        }
        protected
    }
}

//! The map's account of prompt injection: the text that others could write, and the protection against it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::compiler::syntax::ElementKind;
use crate::compiler::syntax::settings::{ESCAPE, REASON};
use crate::plan::{AUTHOR_LEVEL, Allowance, Delimiters, Plan, ProtectedKey};
use crate::runtime::guard::keys_in_force;
use crate::tooling::report::ReportSubject;
use crate::tooling::report::outline::{Channel, TaintFlow, rule_name};

/// The text of one origin that reaches one kind of message.
#[derive(Serialize)]
pub(super) struct ForeignText<'a> {
    pub text: String,
    pub origins: Vec<&'a str>,
    /// The `about` settings of the origins.
    pub about: Vec<&'a str>,
    pub trust: &'a str,
    pub channel: Channel,
    pub is_guarded: bool,
    /// Whether any print of the text has no frame.
    pub is_unframed: bool,
    pub frames: BTreeSet<String>,
    /// The rules that every print applies. `partial_rules` has those that only some apply.
    pub rules: Vec<String>,
    pub partial_rules: Vec<String>,
    pub places: BTreeSet<String>,
    pub prompts: BTreeSet<&'a str>,
}

#[derive(Default, Serialize)]
pub(super) struct MappedWaiver<'a> {
    pub reason: &'a str,
    pub declared_on: BTreeSet<String>,
    /// Each text that the waiver lets through, with its place.
    pub passes: BTreeSet<String>,
}

#[derive(Serialize)]
pub(super) struct MappedLevel<'a> {
    pub name: &'a str,
    pub about: Option<&'a str>,
}

#[derive(Default, Serialize)]
pub(super) struct ProtectedKeys<'a> {
    pub tags: Vec<&'a str>,
    pub labels: Vec<&'a str>,
    pub literals: Vec<&'a str>,
    /// Whether any label in capitals that is alone on its line is protected too.
    pub any_label: bool,
    pub unprotected: Vec<&'a str>,
}

pub(super) fn foreign_text<'a>(
    subject: &'a ReportSubject,
    flows: &[TaintFlow<'_, 'a>],
) -> Vec<ForeignText<'a>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for flow in flows.iter().filter(|flow| flow.level().is_guarded()) {
        let exposure = (flow.escape_policy.is_guarded(), Reverse(flow.level()), flow.channel);
        groups.entry((exposure, flow.describe())).or_default().push(flow);
    }
    let summaries =
        groups.into_iter().filter_map(|((exposure, _), flows)| Some((exposure, summary(subject, &flows)?)));
    let mut ranked: Vec<_> = summaries.collect();
    ranked.sort_by_key(|(exposure, text)| (*exposure, !text.is_unframed, Reverse(text.prompts.len())));
    ranked.into_iter().map(|(_, text)| text).collect()
}

fn summary<'a>(subject: &'a ReportSubject, flows: &[&TaintFlow<'_, 'a>]) -> Option<ForeignText<'a>> {
    let first = flows.first()?;
    let rule_names =
        |flow: &&TaintFlow<'_, '_>| flow.escape_policy.rules.iter().map(rule_name).collect::<Vec<_>>();
    let all_rules: BTreeSet<_> = flows.iter().flat_map(rule_names).collect();
    let (rules, partial_rules) =
        all_rules.into_iter().partition(|rule| flows.iter().all(|flow| rule_names(flow).contains(rule)));
    let embedded = flows.iter().filter(|flow| !flow.stands_alone);
    let is_own = !first.context.is_stored && first.channel != Channel::ToolResults;
    let about = |name| subject.about(ElementKind::Input, name).or(subject.about(ElementKind::Source, name));
    Some(ForeignText {
        about: first.origins().into_iter().filter(|_| is_own).filter_map(about).collect(),
        text: first.describe(),
        origins: first.origins(),
        trust: first.trust(),
        channel: first.channel,
        is_guarded: first.escape_policy.is_guarded(),
        is_unframed: !flows.iter().all(|flow| flow.is_framed()),
        frames: embedded.filter_map(|flow| flow.context.frame.clone()).collect(),
        rules,
        partial_rules,
        places: flows.iter().map(|flow| flow.context.name.clone()).collect(),
        prompts: flows.iter().map(|flow| flow.context.prompt).collect(),
    })
}

/// The waivers, merged by reason, since a plan identifies a waiver by its reason alone.
pub(super) fn waivers<'a>(subject: &'a ReportSubject, flows: &[TaintFlow<'_, 'a>]) -> Vec<MappedWaiver<'a>> {
    let mut waivers = BTreeMap::<_, MappedWaiver<'_>>::new();
    for (place, element) in subject.declarations.walk() {
        if element.texts(&ESCAPE).any(|rule| rule.as_str() == "none") {
            let reason = element.str(&REASON).unwrap_or_default().trim();
            waivers.entry(reason).or_default().declared_on.insert(place);
        }
    }
    for flow in flows {
        if let Some(reason) = &flow.escape_policy.waiver {
            let passage = format!("{} ({}) in {}", flow.describe(), flow.trust(), flow.context.name);
            waivers.entry(reason).or_default().passes.insert(passage);
        }
    }
    waivers.into_iter().map(|(reason, waiver)| MappedWaiver { reason, ..waiver }).collect()
}

pub(super) fn allowances(plan: &Plan) -> Vec<&Allowance> {
    let mut allowances: Vec<_> = plan.checks.iter().flat_map(|checks| &checks.allowances).collect();
    allowances.sort_by_key(|allowance| &allowance.place);
    allowances
}

pub(super) fn levels(subject: &ReportSubject) -> Vec<MappedLevel<'_>> {
    let built_in = |name: &str| match name {
        AUTHOR_LEVEL => Some("The project's own files."),
        "operator" => Some("The host program and its configuration."),
        "user" => Some("The person that the agent works for."),
        "model" => Some("A model."),
        "untrusted" => Some("Anyone else."),
        _ => None,
    };
    let about = |name| subject.about(ElementKind::Trust, name).or(built_in(name));
    subject.plan.levels.iter().map(|name| MappedLevel { name, about: about(name) }).collect()
}

impl<'a> ProtectedKeys<'a> {
    pub fn of(delimiters: &'a Delimiters) -> Self {
        let unprotected = delimiters.unprotected.iter().map(String::as_str).collect();
        let mut protected =
            ProtectedKeys { any_label: delimiters.any_label, unprotected, ..ProtectedKeys::default() };
        for key in keys_in_force(delimiters) {
            match key {
                ProtectedKey::Tag(name) => protected.tags.push(name),
                ProtectedKey::Label(label) => protected.labels.push(label),
                ProtectedKey::Literal(text) => protected.literals.push(text),
            }
        }
        protected
    }
}

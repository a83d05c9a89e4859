//! Matches old taint flows with new ones, to find text that is now more trusted or less protected.

use std::collections::{BTreeMap, BTreeSet};

use super::FindingKind::{NewExposure, NewWaiver, ProtectionLost, TrustRaised};
use super::{FindingSet, PlanVersion};
use crate::plan::{AUTHOR_LEVEL, BUILT_IN_LEVELS, Level, Plan, Prompt};
use crate::tooling::report::outline::{Channel, TaintFlow, rule_name};

#[derive(Clone, Copy)]
enum MatchField {
    Prompt,
    Part,
    Code,
    Origins,
}

/// For each matching pass, the fields in which an old and a new flow must agree. The closest matches come first, so
/// that a rename, a move or an edit does not hide another change.
const MATCH_PASSES: [&[MatchField]; 7] = {
    use MatchField::{Code, Origins, Part, Prompt};
    [
        &[Prompt, Part, Code, Origins],
        &[Part, Code, Origins],
        &[Prompt, Code, Origins],
        &[Prompt, Part, Origins],
        &[Code, Origins],
        &[Origins],
        &[Prompt, Part],
    ]
};

pub(super) fn compare<'a>(old: &PlanVersion<'a>, new: &PlanVersion<'a>, findings: &mut FindingSet) {
    let mut comparison =
        TrustComparison { old: old.plan, new: new.plan, reported: BTreeSet::new(), findings };
    comparison.values(new);
    let [mut before, mut after] = [old, new].map(|version| version.flows().collect::<Vec<_>>());
    for fields in MATCH_PASSES {
        let mut groups = BTreeMap::<_, [Vec<_>; 2]>::new();
        before.drain(..).for_each(|flow| groups.entry(match_key(&flow, fields)).or_default()[0].push(flow));
        after.drain(..).for_each(|flow| groups.entry(match_key(&flow, fields)).or_default()[1].push(flow));
        for [old_flows, new_flows] in groups.into_values() {
            if old_flows.is_empty() || new_flows.is_empty() {
                before.extend(old_flows);
                after.extend(new_flows);
            } else {
                comparison.flows(&old_flows, &new_flows);
            }
        }
    }
    comparison.waivers(&[], &after);
    new_exposure(old, new, findings);
}

fn match_key(flow: &TaintFlow<'_, '_>, fields: &[MatchField]) -> (bool, Vec<String>) {
    let value = |field: &MatchField| match field {
        MatchField::Prompt => flow.context.prompt.to_owned(),
        MatchField::Part => flow.context.name.clone(),
        MatchField::Code => flow.code.clone(),
        MatchField::Origins => flow.escape_policy.origins.join(" "),
    };
    (flow.channel == Channel::ToolResults, fields.iter().map(value).collect())
}

/// Whether `after` in the new plan is more trusted than `before` in the old. A declared level may itself have moved.
pub(super) fn is_higher((old, before): (&Plan, Level), (new, after): (&Plan, Level)) -> bool {
    // A level ranks by the nearest built-in level at or above it, and then by the shared levels between the two.
    let rank = |plan: &Plan, other: &Plan, level: Level| {
        let above = || plan.levels.iter().take(level.0.saturating_add(1)).rev();
        let is_built_in = |name: &str| name == AUTHOR_LEVEL || BUILT_IN_LEVELS.contains(&name);
        let shared = above().take_while(|name| !is_built_in(name)).filter(|name| other.levels.contains(name));
        let is_declared = !is_built_in(plan.level_name(level));
        (above().filter(|name| is_built_in(name)).count(), is_declared, shared.count())
    };
    rank(new, old, after) < rank(old, new, before)
}

struct TrustComparison<'a, 'f> {
    old: &'a Plan,
    new: &'a Plan,
    /// The values whose raised trust has been reported, so that their prints are not reported again.
    reported: BTreeSet<&'a str>,
    findings: &'f mut FindingSet,
}

impl<'a> TrustComparison<'a, '_> {
    fn values(&mut self, version: &PlanVersion<'a>) {
        let Self { old, new, .. } = *self;
        let printed: BTreeSet<_> = version.flows().flat_map(|flow| &flow.escape_policy.origins).collect();
        for name in new.inputs.keys().chain(new.sources.keys()) {
            let Some(after) = new.trust_of(name) else { continue };
            let noun = if new.inputs.contains_key(name) { "input" } else { "source" };
            let message = match old.trust_of(name) {
                Some(before) if is_higher((old, before), (new, after)) => {
                    format!("{noun} `{name}` {}", self.describe_rise(before, after))
                }
                None if !after.is_guarded() && printed.contains(name) => {
                    let level = new.level_name(after);
                    format!("the text of {noun} `{name}` is new, and as `{level}` it is not guarded")
                }
                _ => continue,
            };
            self.reported.insert(name);
            self.findings.add(TrustRaised, None, message);
        }
    }

    fn describe_rise(&self, before: Level, after: Level) -> String {
        let unguarded =
            if before.is_guarded() && !after.is_guarded() { ", so it is no longer guarded" } else { "" };
        match (self.old.level_name(before), self.new.level_name(after)) {
            (before, after) if before == after => format!("is `{after}`, a level that now stands higher"),
            (before, after) => format!("was `{before}` and is now `{after}`{unguarded}"),
        }
    }

    fn flows(&mut self, before: &[TaintFlow<'_, 'a>], after: &[TaintFlow<'_, 'a>]) {
        self.waivers(before, after);
        let levels: BTreeSet<_> = before.iter().map(|flow| flow.level()).collect();
        for level in levels {
            let is_low = |flow: &TaintFlow<'_, '_>| !is_higher((self.old, level), (self.new, flow.level()));
            for flow in flows_that_lost(before, after, is_low) {
                if !flow.escape_policy.origins.iter().any(|name| self.reported.contains(name.as_str())) {
                    let rise = self.describe_rise(level, flow.level());
                    let message = format!("text from {} in {} {rise}", flow.describe(), flow.context.name);
                    self.findings.add(TrustRaised, Some(flow.context.prompt), message);
                }
            }
        }
        // Protection that is lost to a waiver or to a higher level has been reported with that finding.
        let lowest = before.iter().map(|flow| flow.level()).min().unwrap_or_default();
        let mut lost = |flows: Vec<&TaintFlow<'_, '_>>, what: &str| {
            for flow in flows.into_iter().filter(|flow| flow.escape_policy.waiver.is_none()) {
                if !is_higher((self.old, lowest), (self.new, flow.level())) {
                    let message = format!("text from {} in {} {what}", flow.describe(), flow.context.name);
                    self.findings.add(ProtectionLost, Some(flow.context.prompt), message);
                }
            }
        };
        let rules = before.iter().flat_map(|flow| &flow.escape_policy.rules).filter(|rule| rule.rewrites());
        for (name, rule) in rules.map(|rule| (rule_name(rule), rule)).collect::<BTreeMap<_, _>>() {
            let takes = |flow: &TaintFlow<'_, '_>| flow.escape_policy.rules.contains(rule);
            lost(flows_that_lost(before, after, takes), &format!("no longer takes the rule `{name}`"));
        }
        let mut unframed = flows_that_lost(before, after, |flow| flow.is_framed());
        unframed.retain(|flow| flow.level().is_guarded());
        lost(unframed, "no longer has a frame");
    }

    fn waivers(&mut self, before: &[TaintFlow<'_, 'a>], after: &[TaintFlow<'_, 'a>]) {
        let is_waived = |flow: &&TaintFlow<'_, '_>| flow.escape_policy.waiver.is_some();
        let count = |flows: &[TaintFlow<'_, '_>]| flows.iter().filter(is_waived).count();
        let known: BTreeSet<_> =
            before.iter().filter(is_waived).map(|flow| &flow.escape_policy.origins).collect();
        let are_more = count(after) > count(before);
        for flow in after.iter().filter(|flow| are_more || !known.contains(&flow.escape_policy.origins)) {
            let Some(reason) = &flow.escape_policy.waiver else { continue };
            let text = format!("`{}` text from {}", flow.trust(), flow.describe());
            let message = format!("{text} in {} has `escape=none`: {reason}", flow.context.name);
            self.findings.add(NewWaiver, Some(flow.context.prompt), message);
        }
    }
}

/// The new flows that lack a property, if fewer flows have it than before and more lack it.
fn flows_that_lost<'f, 'p, 'a>(
    before: &[TaintFlow<'_, '_>],
    after: &'f [TaintFlow<'p, 'a>],
    has: impl Fn(&TaintFlow<'_, '_>) -> bool,
) -> Vec<&'f TaintFlow<'p, 'a>> {
    let had = before.iter().filter(|flow| has(flow)).count();
    let (having, lacking): (Vec<_>, Vec<_>) = after.iter().partition(|flow| has(flow));
    if having.len() < had && lacking.len() > before.len() - had { lacking } else { Vec::new() }
}

/// The prompt that summarizes a history of `prompt`, with its model if that is another.
fn summary_reader<'p>(plan: &'p Plan, prompt: &Prompt) -> Option<(&'p str, Option<&'p str>)> {
    let name = plan.summarizer_of(prompt)?;
    let model = &plan.prompts.get(name)?.model;
    Some((name, model.as_deref().filter(|_| *model != prompt.model)))
}

fn new_exposure<'a>(old: &PlanVersion<'a>, new: &PlanVersion<'a>, findings: &mut FindingSet) {
    for [before, after] in old.shared_with(new) {
        // A model gives these channels more authority, so a move into one is a new exposure too.
        let privileged = |channel| matches!(channel, Channel::System | Channel::Tools).then_some(channel);
        let mut known = BTreeSet::new();
        for flow in before.flows() {
            for name in &flow.escape_policy.origins {
                known.extend([(name.as_str(), None), (name.as_str(), privileged(flow.channel))]);
            }
        }
        for flow in after.flows().filter(|flow| flow.level().is_guarded()) {
            if flow.origins().into_iter().any(|name| !known.contains(&(name, privileged(flow.channel)))) {
                let text = format!("`{}` text from {}", flow.trust(), flow.describe());
                let message = format!("{text} now reaches {}, in {}", flow.channel, flow.context.name);
                findings.add(NewExposure, Some(after.name), message);
            }
        }
        let reader = summary_reader(new.plan, after.prompt);
        if let Some((prompt, model)) = reader.filter(|_| reader != summary_reader(old.plan, before.prompt)) {
            let model = model.map(|model| format!(", on model `{model}`")).unwrap_or_default();
            let message = format!("the history now reaches prompt `{prompt}`{model}, to be summarized");
            findings.add(NewExposure, Some(after.name), message);
        }
    }
}

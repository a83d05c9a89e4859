//! Follows each value's text into the prompts, before and after, to find where it is handled with less care.

use std::collections::{BTreeMap, BTreeSet};

use super::FindingKind::{NewExposure, NewWaiver, ProtectionLost, TrustRaised};
use super::{Findings, Side};
use crate::plan::{BUILT_IN_LEVELS, Level, Plan};
use crate::tooling::report::outline::{Channel, Flow, Part, rule_name};

#[derive(Clone, Copy)]
enum Trait {
    Prompt,
    Place,
    Code,
    Origins,
}

/// What old and new flows must share to be taken for the same. The closest matches are made first, so that a
/// rename, a move or an edit does not hide what else has changed.
const LIKENESSES: [&[Trait]; 7] = {
    use Trait::{Code, Origins, Place, Prompt};
    [
        &[Prompt, Place, Code, Origins],
        &[Place, Code, Origins],
        &[Prompt, Code, Origins],
        &[Prompt, Place, Origins],
        &[Code, Origins],
        &[Origins],
        &[Prompt, Place],
    ]
};

pub(super) fn compare<'a>(old: &Side<'a>, new: &Side<'a>, findings: &mut Findings) {
    let mut comparison = Comparison { old: old.plan, new: new.plan, told: BTreeSet::new(), findings };
    comparison.values(new);
    let [mut before, mut after] =
        [old, new].map(|side| side.parts().flat_map(Part::flows).collect::<Vec<_>>());
    for likeness in LIKENESSES {
        let mut groups = BTreeMap::<_, [Vec<_>; 2]>::new();
        before.drain(..).for_each(|flow| groups.entry(key(&flow, likeness)).or_default()[0].push(flow));
        after.drain(..).for_each(|flow| groups.entry(key(&flow, likeness)).or_default()[1].push(flow));
        for [was, is] in groups.into_values() {
            if was.is_empty() || is.is_empty() {
                before.extend(was);
                after.extend(is);
            } else {
                comparison.flows(&was, &is);
            }
        }
    }
    comparison.waivers(&[], &after);
    exposure(old, new, findings);
}

fn key(flow: &Flow<'_, '_>, likeness: &[Trait]) -> (bool, Vec<String>) {
    let value = |shared: &Trait| match shared {
        Trait::Prompt => flow.place.prompt.to_owned(),
        Trait::Place => flow.place.name.clone(),
        Trait::Code => flow.code.clone(),
        Trait::Origins => flow.escape_policy.origins.join(" "),
    };
    (flow.channel == Channel::ToolResults, likeness.iter().map(value).collect())
}

/// Whether `is` in the new plan stands above `was` in the old. A declared level may have been moved, too.
pub(super) fn is_higher((old, was): (&Plan, Level), (new, is): (&Plan, Level)) -> bool {
    // By the built-in level at or above it, and then by the levels that both plans have between the two.
    let rank = |plan: &Plan, other: &Plan, level: Level| {
        let above = || plan.levels.iter().take(level.0.saturating_add(1)).rev();
        let is_built_in = |name: &&String| BUILT_IN_LEVELS.contains(&name.as_str());
        let shared = above().take_while(|name| !is_built_in(name)).filter(|name| other.levels.contains(name));
        (
            above().filter(is_built_in).count(),
            !BUILT_IN_LEVELS.contains(&plan.level_name(level)),
            shared.count(),
        )
    };
    rank(new, old, is) < rank(old, new, was)
}

struct Comparison<'a, 'f> {
    old: &'a Plan,
    new: &'a Plan,
    /// The values whose own trust has been reported, so that each print of them is not.
    told: BTreeSet<&'a str>,
    findings: &'f mut Findings,
}

impl<'a> Comparison<'a, '_> {
    fn values(&mut self, side: &Side<'a>) {
        let (old, new) = (self.old, self.new);
        let printed: BTreeSet<_> =
            side.parts().flat_map(Part::flows).flat_map(|flow| &flow.escape_policy.origins).collect();
        for name in new.inputs.keys().chain(new.sources.keys()) {
            let Some(is) = new.trust_of(name) else { continue };
            let noun = if new.inputs.contains_key(name) { "input" } else { "source" };
            let message = match old.trust_of(name) {
                Some(was) if is_higher((old, was), (new, is)) => {
                    format!("{noun} `{name}` {}", self.rise(was, is))
                }
                None if !is.is_guarded() && printed.contains(name) => {
                    format!(
                        "the text of {noun} `{name}` is new, and as `{}` it is not guarded",
                        new.level_name(is)
                    )
                }
                _ => continue,
            };
            self.told.insert(name);
            self.findings.add(TrustRaised, None, message);
        }
    }

    fn rise(&self, was: Level, is: Level) -> String {
        let unguarded =
            if was.is_guarded() && !is.is_guarded() { ", so it is no longer guarded" } else { "" };
        match (self.old.level_name(was), self.new.level_name(is)) {
            (was, is) if was == is => format!("is `{is}`, a level that now stands higher"),
            (was, is) => format!("was `{was}` and is now `{is}`{unguarded}"),
        }
    }

    fn flows(&mut self, was: &[Flow<'_, 'a>], is: &[Flow<'_, 'a>]) {
        let (old, new) = (self.old, self.new);
        self.waivers(was, is);
        let levels: BTreeSet<_> = was.iter().map(|flow| flow.escape_policy.level).collect();
        for level in levels {
            let is_low =
                |flow: &Flow<'_, '_>| !is_higher((old, level), (flow.plan(), flow.escape_policy.level));
            for flow in losers(was, is, is_low) {
                if !flow.escape_policy.origins.iter().any(|name| self.told.contains(name.as_str())) {
                    let rise = self.rise(level, flow.escape_policy.level);
                    let message = format!("text from {} in {} {rise}", flow.describe(), flow.place.name);
                    self.findings.add(TrustRaised, Some(flow.place.prompt), message);
                }
            }
        }
        // What a waiver or a higher level takes away has been told with that.
        let lowest = was.iter().map(|flow| flow.escape_policy.level).min().unwrap_or_default();
        let mut lost = |flows: Vec<&Flow<'_, '_>>, what: &str| {
            for flow in flows.into_iter().filter(|flow| flow.escape_policy.waiver.is_none()) {
                if !is_higher((old, lowest), (new, flow.escape_policy.level)) {
                    let message = format!("text from {} in {} {what}", flow.describe(), flow.place.name);
                    self.findings.add(ProtectionLost, Some(flow.place.prompt), message);
                }
            }
        };
        let rules: BTreeMap<_, _> = was
            .iter()
            .flat_map(|flow| &flow.escape_policy.rules)
            .map(|rule| (rule_name(rule), rule))
            .collect();
        for (name, rule) in rules {
            let takes = |flow: &Flow<'_, '_>| flow.escape_policy.rules.contains(rule);
            lost(losers(was, is, takes), &format!("no longer takes the rule `{name}`"));
        }
        let mut unframed = losers(was, is, |flow| flow.is_framed());
        unframed.retain(|flow| flow.escape_policy.level.is_guarded());
        lost(unframed, "no longer has a frame");
    }

    fn waivers(&mut self, was: &[Flow<'_, 'a>], is: &[Flow<'_, 'a>]) {
        let is_waived = |flow: &&Flow<'_, '_>| flow.escape_policy.waiver.is_some();
        let count = |flows: &[Flow<'_, '_>]| flows.iter().filter(is_waived).count();
        let known: BTreeSet<_> =
            was.iter().filter(is_waived).map(|flow| &flow.escape_policy.origins).collect();
        let are_more = count(is) > count(was);
        for flow in is
            .iter()
            .filter(is_waived)
            .filter(|flow| are_more || !known.contains(&flow.escape_policy.origins))
        {
            let reason = flow.escape_policy.waiver.as_deref().unwrap_or_default();
            let (text, trust, place) = (flow.describe(), flow.trust(), &flow.place.name);
            let message = format!("`{trust}` text from {text} in {place} has `escape=none`: {reason}");
            self.findings.add(NewWaiver, Some(flow.place.prompt), message);
        }
    }
}

/// The new flows that lack something, if fewer have it than did and more lack it.
fn losers<'f, 'p, 'a>(
    was: &[Flow<'_, '_>],
    is: &'f [Flow<'p, 'a>],
    has: impl Fn(&Flow<'_, '_>) -> bool,
) -> Vec<&'f Flow<'p, 'a>> {
    let had = was.iter().filter(|flow| has(flow)).count();
    let (having, lacking): (Vec<_>, Vec<_>) = is.iter().partition(|flow| has(flow));
    if having.len() < had && lacking.len() > was.len() - had { lacking } else { Vec::new() }
}

fn exposure<'a>(old: &Side<'a>, new: &Side<'a>, findings: &mut Findings) {
    for [before, after] in old.shared_with(new) {
        // A model heeds these more than the rest, so a move into one is news.
        let is_heeded = |channel| matches!(channel, Channel::System | Channel::Tools);
        let mut known = BTreeSet::new();
        for flow in before.walk().flat_map(Part::flows) {
            let places = [None, Some(flow.channel).filter(|channel| is_heeded(*channel))];
            known.extend(
                flow.escape_policy.origins.iter().flat_map(|name| places.map(|place| (name.as_str(), place))),
            );
        }
        for flow in after.walk().flat_map(Part::flows).filter(|flow| flow.escape_policy.level.is_guarded()) {
            let place = Some(flow.channel).filter(|channel| is_heeded(*channel));
            if flow.origins().into_iter().any(|name| !known.contains(&(name, place))) {
                let (text, trust, channel) = (flow.describe(), flow.trust(), flow.channel.describe());
                let message =
                    format!("`{trust}` text from {text} now reaches {channel}, in {}", flow.place.name);
                findings.add(NewExposure, Some(after.name), message);
            }
        }
    }
}
